"""The current format: the names that a file may use, and the object that each stands for.

Only this module ties a file's names to the package's own.
"""

from bayesclf import inference, kernels, losses, priors, structures
from bayesclf._additive.estimator import AdditiveClassifier
from bayesclf._additive.predictor import AdditivePredictor, Contrasts
from bayesclf._coin import model as coin
from bayesclf._coin.estimator import BetaBinomial
from bayesclf._core import gaussian, laws, posterior, results
from bayesclf._gaps import coding
from bayesclf._gaps.law import Law
from bayesclf._gaps.margin import Margin
from bayesclf._linear import basis, prior
from bayesclf._linear.densities.conjugate import RegressionLaw
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._linear.estimators.presets import SVM, LogisticRegression
from bayesclf._linear.estimators.regression import LinearRegression
from bayesclf._linear.factors import block_sparse
from bayesclf._linear.factors.tied import Widened
from bayesclf._linear.fitting.conditions import Conditions
from bayesclf._linear.hyperprior import InverseGamma, LogNormal
from bayesclf._linear.likelihoods import binary, joint, normal, ordinal
from bayesclf._linear.models import support
from bayesclf._linear.models.model import Model, Scales
from bayesclf._linear.predictors.by_class import ByClass
from bayesclf._linear.predictors.classes import Classes
from bayesclf._linear.predictors.numbers import Numbers
from bayesclf._linear.predictors.scaling import Scaling
from bayesclf._linear.terms import additive, factor
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.columns import Numeric
from bayesclf._linear.terms.group import Group
from bayesclf._linear.terms.kernel import KernelTerm
from bayesclf._linear.terms.smooth import Smooth
from bayesclf._linear.terms.spread import Spread
from bayesclf._linear.updating.belief import Belief
from bayesclf._linear.updating.order import Forecast
from bayesclf._multiclass import predictors as combined
from bayesclf._naive_bayes.columns import FAMILIES, Columns
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._naive_bayes.model import NaiveBayesModel, NaiveBayesPredictor
from bayesclf._naive_bayes.unlabelled import PartlyLabelled
from bayesclf._programs import model as user
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._programs.inputs import Call, Inputs
from bayesclf._programs.predictor import UserPredictor
from bayesclf._programs.program import UserProgram
from bayesclf._store.values import Kind
from bayesclf._structured.perceptron import Perceptron
from bayesclf._structured.svm import StructuredSVM
from bayesclf._tables import encoding, items, seen
from bayesclf._tables.design import Design
from bayesclf._tables.formula.aliasing import Cells
from bayesclf._tables.formula.coding import Block
from bayesclf._tables.formula.encoder import FormulaEncoder, GroupColumns, SmoothColumns
from bayesclf._tables.formula.orthogonal import Recoding
from bayesclf._tables.formula.syntax import Node
from bayesclf._tables.formula.variables import Variables
from bayesclf._workflow.imputation import mixture
from bayesclf._workflow.imputation.gaps import Gaps
from bayesclf._workflow.prevalence import Reweighted
from bayesclf._workflow.training import Training
from bayesclf.kernels._features import KernelFeatures

ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        AdditiveClassifier,
        BetaBinomial,
        LinearRegression,
        LogisticRegression,
        LossClassifier,
        NaiveBayes,
        NumPyroClassifier,
        OrdinalRegression,
        Perceptron,
        StructuredSVM,
        SVM,
    )
}

# Arguments, under their public names.
SETTINGS: dict[str, type] = {
    f"{module.__name__.split('.')[-1]}.{name}": getattr(module, name)
    for module in (inference, kernels, losses, priors, structures)
    for name in module.__all__
    if name not in ("Features", "check_mercer")
} | {"losses.hard margin": losses._HardMargin}

_POSTERIOR = "estimate diagnostics seed"
_SCORES = "posterior terms likelihood basis residual_scale by_moments scaling"
_MODEL = "terms likelihood spec encoded prior anchor scales basis working residual_scale"
_NAIVE_BAYES = "columns families counts class_concentration shares"

# Frozen dataclasses of plain arrays.
RECORDS = {
    "encoder": Kind(encoding.Encoder, "columns factors medians flagged marks_unseen"),
    "encoder.factor": Kind(encoding.Factor, "levels shares is_flag"),
    "encoder.items": Kind(items.Items, ""),
    "encoder.inputs": Kind(items.Inputs, "encoder labels"),
    "encoder.program": Kind(Inputs, "encoder as_codes"),
    "encoder.gram": Kind(items.GramRows, "n_training diagonal needs_diagonal"),
    "encoder.families": Kind(Columns, "names families levels container guessed"),
    "encoder.formula": Kind(
        FormulaEncoder,
        "variables inputs terms n_hidden intercept extras offsets groups smooths aliased cells "
        "repeated",
    ),
    "formula.variables": Kind(Variables, "formula numbers factors constants"),
    "formula.cells": Kind(Cells, "factors seen numbers"),
    "formula.recoding": Kind(Recoding, "matrix units tied"),
    "formula.node": Kind(Node, "kind text at parts"),
    "formula.block": Kind(Block, "label names levels numbers factors cells"),
    "formula.group": Kind(GroupColumns, "name levels code start effects correlated columns keys"),
    "formula.smooth": Kind(SmoothColumns, "name x by k centred"),
    "seen": Kind(seen.Seen, "outcome counts fitted ranges"),
    "seen.ranges": Kind(seen.Ranges, "columns low high typical twins"),
    "terms": Kind(Terms, "parts recoding offset n_slopes"),
    "term.numeric": Kind(Numeric, "start stop shares_unit prior"),
    "term.against first": Kind(factor.AgainstFirst, "start stop prior"),
    "term.levels": Kind(factor.Levels, "start stop unseen first_name unseen_name prior"),
    "term.two levels": Kind(factor.TwoLevels, "start stop unseen unseen_name prior"),
    "term.kernel": Kind(KernelTerm, "basis n_inputs prior"),
    "term.group": Kind(Group, "levels code start n_effects spread"),
    "term.pooled": Kind(factor.Pooled, "start stop prior"),
    "term.empty cells": Kind(factor.EmptyCells, "start stop prior"),
    "term.smooth": Kind(Smooth, "x by knots heights center spread"),
    "spread": Kind(Spread, "name count units prior_scales effects correlated centring"),
    "term.curve": Kind(additive.Curve, "name inputs count prior"),
    "term.rule": Kind(additive.Rule, "name inputs means prior"),
    "term.surface": Kind(additive.Surface, "name inputs metric basis trend prior"),
    "contrasts": Kind(Contrasts, "labels changes typical"),
    "piecewise": Kind(additive.Piecewise, "source columns knots heights"),
    "scales": Kind(
        Scales, "common multipliers score_sd hyperprior guarded directions typical_direction spread"
    ),
    "hyperprior.log-normal": Kind(LogNormal, "spread typical"),
    "hyperprior.inverse gamma": Kind(InverseGamma, "shape typical power"),
    "scaling": Kind(Scaling, "center sd"),
    "design": Kind(Design, "matrix shift"),
    "basis": Kind(basis.Basis, "center multiplier intercept lift"),
    "basis.rows": Kind(basis.RowSpace, "center multiplier span mix kept"),
    "basis.kernel": Kind(KernelFeatures, "kernel centres mix note"),
    "likelihood.binary": Kind(binary.Binary, "loss"),
    "likelihood.softmax": Kind(joint.Softmax, "loss n_classes n_scores shape refines"),
    "likelihood.hinge": Kind(joint.JointHinge, "loss n_classes n_scores shape"),
    "likelihood.normal": Kind(normal.Continuous, "noise center unit typical_sd"),
    "likelihood.ordinal": Kind(ordinal.Ordinal, "loss ranks spread cutpoints"),
    "posterior.point": Kind(posterior.Point, f"{_POSTERIOR} sd gaussian dual laws deviations"),
    "posterior.gaussian": Kind(posterior.GaussianPosterior, f"{_POSTERIOR} gaussian tempered"),
    "posterior.draws": Kind(posterior.Draws, f"{_POSTERIOR} draws positions sample_stats gaussian"),
    "posterior.closed form": Kind(posterior.ClosedForm, f"{_POSTERIOR} laws"),
    "posterior.mixed": Kind(posterior.Mixed, f"{_POSTERIOR} layout"),
    "diagnostics": Kind(
        results.Diagnostics,
        "engine solver converged n_iter objective history duality_gap r_hat ess divergences notes",
    ),
    "dual": Kind(results.Dual, "coef alpha margins norm"),
    "conditions": Kind(Conditions, "rows classifier alpha margins tolerance"),
    "gaussian": Kind(gaussian.Gaussian, "mean covariance joint_log_volume"),
    "covariance.full": Kind(gaussian.Full, "root"),
    "covariance.blocks": Kind(gaussian.Blocks, "roots"),
    "covariance.arrow": Kind(gaussian.Arrow, "columns"),
    "covariance.bordered": Kind(block_sparse.Bordered, "levels border whole_log_volume"),
    "covariance.by class": Kind(ByClass, "roots"),
    "covariance.widened": Kind(Widened, "base extra axes whole_log_volume"),
    "covariance.drawn": Kind(gaussian.Drawn, "sample"),
    "covariance.sample": Kind(gaussian.Sample, "scatter log_volume error"),
    "covariance.levels": Kind(block_sparse.Levels, "start shift blocks directions narrowing"),
    "law.beta": Kind(laws.Beta, "site a b"),
    "law.dirichlet": Kind(laws.Dirichlet, "site counts"),
    "law.gamma": Kind(laws.Gamma, "site shape rate"),
    "law.normal inverse gamma": Kind(laws.NormalInverseGamma, "sites loc count shape scale"),
    "law.regression": Kind(RegressionLaw, "loc covariance intercept noise shape scale mode_count"),
    "predictor.coin": Kind(coin.CoinPredictor, "posterior"),
    "predictor.classes": Kind(Classes, _SCORES),
    "predictor.additive": Kind(AdditivePredictor, f"{_SCORES} shown"),
    "predictor.numbers": Kind(Numbers, f"{_SCORES} law"),
    "predictor.naive bayes": Kind(NaiveBayesPredictor, "posterior model"),
    "predictor.program": Kind(UserPredictor, "posterior program answers shift"),
    "program": Kind(UserProgram, "call n_classes codes axes latent recorded dims coords probes"),
    "program.call": Kind(Call, "function kwargs inputs"),
    "predictor.support": Kind(
        support.SupportPredictor, "posterior kernel vectors coef n_inputs offset"
    ),
    "predictor.ovr": Kind(combined.OneVsRest, "posterior parts class_count"),
    "predictor.ovo": Kind(combined.OneVsOne, "posterior parts class_count"),
    "predictor.dag": Kind(combined.DecisionDag, "posterior parts class_count"),
    "predictor.calibrated": Kind(combined.Calibrated, "posterior inner temperature"),
    "predictor.reweighted": Kind(Reweighted, "posterior inner shift"),
    "predictor.class mixture": Kind(mixture.ClassMixture, "posterior parts"),
    "predictor.number mixture": Kind(mixture.NumberMixture, "posterior parts"),
    "model.coin": Kind(coin.CoinModel, "a b"),
    "model.linear": Kind(Model, f"{_MODEL} uses_prior"),
    "model.naive bayes": Kind(NaiveBayesModel, _NAIVE_BAYES),
    "model.naive bayes, partly labelled": Kind(PartlyLabelled, _NAIVE_BAYES),
    "model.program": Kind(user.UserModel, "program improper described counts"),
    "model.support": Kind(
        support.SupportModel, "kernel dual_scale likelihood intercept X features n_inputs offset"
    ),
    "priors": Kind(prior.PriorSpec, "named default intercept is_mapping"),
    "priors.by column": Kind(prior.ColumnPriors, "families family loc scale shared"),
    "training": Kind(Training, "X y weights model engine posterior parts is_stale completions"),
    "gaps": Kind(Gaps, "cells law shares count"),
    "gaps.cells": Kind(coding.Cells, "names levels groups"),
    "gaps.coding": Kind(coding.Coding, "cells margins means"),
    "gaps.margin": Kind(Margin, "values shares is_number is_group"),
    "gaps.law": Kind(Law, "coding mean precision links"),
    "belief": Kind(Belief, "precision pull constant"),
    "forecast": Kind(Forecast, "directions mean sd"),
} | {
    f"family.{name}": Kind(
        family, "columns concentration stats" + " levels" * (name == "categorical")
    )
    for name, family in FAMILIES.items()
}

# What a fitted estimator holds beside its public attributes: the name in the file, and in memory.
PARTS = {
    "predictor": "_predictor",
    "encoder": "_encoder",
    "model": "_model",
    "column labels": "_labels",
    "coefficient names": "_names",
    "scale was learned": "_learned",
    "classes are centred": "_centred",
    "binary tasks": "_tasks",
    "conditions": "_conditions",
    "training": "_training",
    "belief": "_belief",
    "forecast": "_forecast",
    "seen": "_seen",
    "gaps": "_gaps",
    "prevalence": "_prevalence",
    "importances": "_importances",
    "file conventions": "_conventions",
}
