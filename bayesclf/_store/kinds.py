"""The classes that a model file may name. These names, and the classes' fields, are the format.

Renaming or removing a field needs a new format version and a migration in ``archive.py``.
"""

from typing import Any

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
from bayesclf.kernels._features import KernelFeatures

ESTIMATORS: dict[str, Any] = {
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
SETTINGS: dict[str, Any] = {
    f"{module.__name__.split('.')[-1]}.{name}": getattr(module, name)
    for module in (inference, kernels, losses, priors, structures)
    for name in module.__all__
    if name not in ("Features", "check_mercer")
} | {"losses.hard margin": losses._HardMargin}

# Frozen dataclasses of plain arrays.
RECORDS: dict[str, Any] = {
    "encoder": encoding.Encoder,
    "encoder.factor": encoding.Factor,
    "encoder.items": items.Items,
    "encoder.inputs": items.Inputs,
    "encoder.gram": items.GramRows,
    "encoder.families": Columns,
    "design": Design,
    "basis": basis.Basis,
    "basis.rows": basis.RowSpace,
    "basis.kernel": KernelFeatures,
    "response.binary": response.Binary,
    "response.softmax": joint.Softmax,
    "response.hinge": joint.JointHinge,
    "response.normal": response.Continuous,
    "posterior": Posterior,
    "diagnostics": results.Diagnostics,
    "dual": results.Dual,
    "conditions": Conditions,
    "gaussian": gaussian.Gaussian,
    "covariance.full": gaussian.Full,
    "covariance.blocks": gaussian.Blocks,
    "law.beta": laws.Beta,
    "law.dirichlet": laws.Dirichlet,
    "law.gamma": laws.Gamma,
    "law.normal inverse gamma": laws.NormalInverseGamma,
    "law.regression": RegressionLaw,
    "predictor.coin": coin.CoinPredictor,
    "predictor.linear": LinearPredictor,
    "predictor.scores": LinearScores,
    "predictor.regression": RegressionPredictor,
    "predictor.naive bayes": NaiveBayesPredictor,
    "predictor.program": user.UserPredictor,
    "predictor.support": support.SupportPredictor,
    "predictor.ovr": combined.OneVsRest,
    "predictor.ovo": combined.OneVsOne,
    "predictor.dag": combined.DecisionDag,
    "predictor.calibrated": combined.Calibrated,
    "model.coin": coin.CoinModel,
    "model.linear": LinearModel,
    "model.regression": RegressionModel,
    "model.naive bayes": NaiveBayesModel,
    "model.program": user.UserModel,
    "model.support": support.SupportModel,
    "priors": prior.PriorSpec,
    "priors.by column": prior.ColumnPriors,
    "training": Training,
} | {f"family.{name}": family for name, family in FAMILIES.items()}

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
