"""Format 1: the names that a file may use, and the object that each stands for today.

Only this module ties a file's names to the package's own.
"""

from bayesclf import inference, kernels, losses, priors, structures
from bayesclf._analysis.duals import Conditions
from bayesclf._data import encoding, items
from bayesclf._data.design import Design
from bayesclf._estimators.coin import BetaBinomial
from bayesclf._estimators.loss import LossClassifier
from bayesclf._estimators.naive_bayes import NaiveBayes
from bayesclf._estimators.perceptron import Perceptron
from bayesclf._estimators.presets import SVM, LogisticRegression
from bayesclf._estimators.regression import LinearRegression
from bayesclf._estimators.structured import StructuredSVM
from bayesclf._estimators.user import NumPyroClassifier
from bayesclf._fitting.fit import Training
from bayesclf._models import coin, support, user
from bayesclf._models.linear import basis, combined, prior
from bayesclf._models.linear.model import LinearModel
from bayesclf._models.linear.predictor import LinearPredictor
from bayesclf._models.linear.regression import RegressionModel
from bayesclf._models.linear.regression_predictor import RegressionPredictor
from bayesclf._models.linear.scores import LinearScores
from bayesclf._models.naive_bayes.columns import FAMILIES, Columns
from bayesclf._models.naive_bayes.model import NaiveBayesModel, NaiveBayesPredictor
from bayesclf._posterior import gaussian, laws, results
from bayesclf._posterior.posterior import Posterior
from bayesclf._posterior.regression import RegressionLaw
from bayesclf._problems import joint, response
from bayesclf._store.values import Kind
from bayesclf.kernels._features import KernelFeatures

ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        BetaBinomial,
        LinearRegression,
        LogisticRegression,
        LossClassifier,
        NaiveBayes,
        NumPyroClassifier,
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

# Frozen dataclasses of plain arrays.
RECORDS = {
    "encoder": Kind(encoding.Encoder, "columns factors medians flagged"),
    "encoder.factor": Kind(encoding.Factor, "levels shares"),
    "encoder.items": Kind(items.Items, ""),
    "encoder.inputs": Kind(items.Inputs, "encoder labels"),
    "encoder.gram": Kind(items.GramRows, "n_training diagonal needs_diagonal"),
    "encoder.families": Kind(Columns, "names families levels container"),
    "design": Kind(Design, "matrix shift"),
    "basis": Kind(basis.Basis, "center multiplier intercept lift"),
    "basis.rows": Kind(basis.RowSpace, "center multiplier span mix kept"),
    "basis.kernel": Kind(KernelFeatures, "kernel centres mix note"),
    "response.binary": Kind(response.Binary, "loss"),
    "response.softmax": Kind(joint.Softmax, "loss n_classes n_scores"),
    "response.hinge": Kind(joint.JointHinge, "loss n_classes n_scores"),
    "response.normal": Kind(response.Continuous, "noise"),
    "posterior": Kind(
        Posterior,
        "estimate diagnostics point sd gaussian draws positions sample_stats laws tempered dual seed",
    ),
    "diagnostics": Kind(
        results.Diagnostics,
        "engine solver converged n_iter objective history duality_gap r_hat ess divergences notes",
    ),
    "dual": Kind(results.Dual, "coef alpha margins norm"),
    "conditions": Kind(Conditions, "rows classifier alpha margins tolerance"),
    "gaussian": Kind(gaussian.Gaussian, "mean covariance joint_log_volume"),
    "covariance.full": Kind(gaussian.Full, "root"),
    "covariance.blocks": Kind(gaussian.Blocks, "roots"),
    "law.beta": Kind(laws.Beta, "site a b"),
    "law.dirichlet": Kind(laws.Dirichlet, "site counts"),
    "law.gamma": Kind(laws.Gamma, "site shape rate"),
    "law.normal inverse gamma": Kind(laws.NormalInverseGamma, "sites loc count shape scale"),
    "law.regression": Kind(RegressionLaw, "loc covariance intercept noise shape scale mode_count"),
    "predictor.coin": Kind(coin.CoinPredictor, "posterior"),
    "predictor.linear": Kind(LinearPredictor, "posterior response basis rest_scale n_columns"),
    "predictor.scores": Kind(LinearScores, "posterior response basis rest_scale n_columns"),
    "predictor.regression": Kind(RegressionPredictor, "posterior scores center unit dof width"),
    "predictor.naive bayes": Kind(NaiveBayesPredictor, "posterior model"),
    "predictor.program": Kind(user.UserPredictor, "posterior class_count function"),
    "predictor.support": Kind(support.SupportPredictor, "posterior kernel vectors coef"),
    "predictor.ovr": Kind(combined.OneVsRest, "posterior parts class_count"),
    "predictor.ovo": Kind(combined.OneVsOne, "posterior parts class_count"),
    "predictor.dag": Kind(combined.DecisionDag, "posterior parts class_count"),
    "predictor.calibrated": Kind(combined.Calibrated, "posterior inner temperature"),
    "model.coin": Kind(coin.CoinModel, "a b"),
    "model.linear": Kind(
        LinearModel,
        "response spec prior working basis anchor names scale breadth rest_scale features",
    ),
    "model.regression": Kind(
        RegressionModel,
        "response spec prior working basis anchor names scale breadth rest_scale features "
        "center unit infers_noise uses_prior",
    ),
    "model.naive bayes": Kind(
        NaiveBayesModel, "columns families counts class_concentration shares"
    ),
    "model.program": Kind(user.UserModel, "function n_classes improper observed"),
    "model.support": Kind(support.SupportModel, "kernel dual_scale response intercept X features"),
    "priors": Kind(prior.PriorSpec, "named rest intercept is_mapping"),
    "priors.by column": Kind(prior.ColumnPriors, "families which loc scale"),
    "training": Kind(Training, "X y weights model engine posterior parts"),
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
    "file conventions": "_conventions",
}
