"""Probabilistic classification: one generative model, fitted by any of six engines.

The public interface is the names in ``__all__``. Modules and members whose names start with an
underscore are private, and may change in any release.
"""

from bayesclf import errors, inference, kernels, losses, plots, priors, structures
from bayesclf._additive.estimator import AdditiveClassifier
from bayesclf._coin.estimator import BetaBinomial
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._linear.estimators.pooling import pool
from bayesclf._linear.estimators.presets import SVM, LogisticRegression
from bayesclf._linear.estimators.regression import LinearRegression
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._store.archive import load, save
from bayesclf._structured.perceptron import Perceptron
from bayesclf._structured.svm import StructuredSVM
from bayesclf._study.across import Benchmark, compare_across
from bayesclf._study.compare import compare
from bayesclf._study.evaluation import Evaluation, evaluate
from bayesclf._study.simulation import Simulation, simulate
from bayesclf._study.study import Study
from bayesclf._tables.labels import expand_counts
from bayesclf._workflow.functions import bayes_factor, prior_predictive

__version__ = "0.2.0"

__all__ = [
    "SVM",
    "AdditiveClassifier",
    "Benchmark",
    "BetaBinomial",
    "Evaluation",
    "LinearRegression",
    "LogisticRegression",
    "LossClassifier",
    "NaiveBayes",
    "NumPyroClassifier",
    "OrdinalRegression",
    "Perceptron",
    "Simulation",
    "StructuredSVM",
    "Study",
    "bayes_factor",
    "compare",
    "compare_across",
    "errors",
    "evaluate",
    "expand_counts",
    "inference",
    "kernels",
    "load",
    "losses",
    "plots",
    "pool",
    "prior_predictive",
    "priors",
    "save",
    "simulate",
    "structures",
]
