"""Probabilistic classification: one generative model, fitted by any of six engines.

The public interface is the names in ``__all__``. Modules and members whose names start with an
underscore are private, and may change in any release.
"""

from bayesclf import errors, inference, kernels, losses, plots, priors, structures
from bayesclf._data.labels import expand_counts
from bayesclf._estimators.coin import BetaBinomial
from bayesclf._estimators.functions import bayes_factor, prior_predictive
from bayesclf._estimators.loss import LossClassifier
from bayesclf._estimators.naive_bayes import NaiveBayes
from bayesclf._estimators.perceptron import Perceptron
from bayesclf._estimators.presets import SVM, LogisticRegression
from bayesclf._estimators.regression import LinearRegression
from bayesclf._estimators.structured import StructuredSVM
from bayesclf._estimators.user import NumPyroClassifier
from bayesclf._store.archive import load, save
from bayesclf._study.compare import compare
from bayesclf._study.study import Study

__version__ = "0.1.0"

__all__ = [
    "SVM",
    "BetaBinomial",
    "LinearRegression",
    "LogisticRegression",
    "LossClassifier",
    "NaiveBayes",
    "NumPyroClassifier",
    "Perceptron",
    "StructuredSVM",
    "Study",
    "bayes_factor",
    "compare",
    "errors",
    "expand_counts",
    "inference",
    "kernels",
    "load",
    "losses",
    "plots",
    "prior_predictive",
    "priors",
    "save",
    "structures",
]
