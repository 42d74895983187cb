"""The models that the commands know by name."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier

from bayesclf._additive.estimator import AdditiveClassifier
from bayesclf._base import check_option
from bayesclf._cli.spelling import find, key, plain_number
from bayesclf._cli.tables import Dataset
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._linear.estimators.presets import SVM, LogisticRegression
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._study.candidates import candidates
from bayesclf._types import Label
from bayesclf.kernels import RBF
from bayesclf.priors import Jeffreys

# Each scales the columns itself: by its prior, or by RBF's rule.
MODELS: dict[str, Callable[..., BaseEstimator]] = {
    "logistic": partial(LogisticRegression, missing="impute"),
    "additive": AdditiveClassifier,
    "ordinal": partial(OrdinalRegression, missing="impute"),
    "naive-bayes": NaiveBayes,
    "svm": partial(SVM, standardize=True, probability=True, missing="impute"),
    "kernel-svm": partial(SVM, kernel=RBF(), probability=True, missing="impute"),
    "kernel-logistic": partial(LogisticRegression, kernel=RBF(), missing="impute"),
}
BASELINES: dict[str, Callable[..., BaseEstimator]] = {
    "boosting": partial(HistGradientBoostingClassifier, early_stopping=True)
}
PRIORS = {"auto": "auto", "weak": "weak", "jeffreys": Jeffreys()}
_STATED = "logistic", "ordinal"  # the models that take a formula and a prior


def model_names(args: Namespace) -> list[str]:
    """Those that ``compare`` tries beside logistic regression."""
    given, known = split_names(args.models), [*MODELS, *BASELINES]
    for name in given:
        check_option("model", name, [*known, "all"])
    chosen = {*given, "ordinal"} if args.order else set(given)
    chosen |= set(known) - {"ordinal"} if "all" in given else set()
    return [name for name in known[1:] if name in chosen]


def compared(args: Namespace, data: Dataset) -> dict[str, BaseEstimator]:
    engines = split_names(args.inference or []) or None
    others = {name: _model(name, args, data) for name in model_names(args)}
    return candidates(_model("logistic", args, data), engines, args.seed) | others


def fitted_one(args: Namespace, data: Dataset) -> BaseEstimator:
    for flag, is_given, names in (
        ("--formula", args.formula, _STATED),
        ("--prior", args.prior != "auto", _STATED),
        (
            "--sampling-weight",
            args.sampling_weight,
            (*_STATED, "svm", "kernel-svm", "kernel-logistic"),
        ),
        ("--order", args.order, ("ordinal",)),
    ):
        if is_given and args.model not in names:
            raise ValueError(f"{flag} needs --model {' or '.join(names)}, and not {args.model}.")
    model = _model(args.model, args, data)
    return model.set_params(inference=args.inference, random_state=args.seed)


def _model(name: str, args: Namespace, data: Dataset) -> BaseEstimator:
    model = {**MODELS, **BASELINES}[name]()
    if args.missing and hasattr(model, "missing"):
        model.set_params(missing=args.missing)
    if args.sampling_weight and hasattr(model, "weighting"):
        model.set_params(weighting="sampling")
    if name in _STATED:
        model.set_params(formula=args.formula, prior=PRIORS[args.prior])
    return model.set_params(order=_order(args.order, data)) if name == "ordinal" else model


def _order(given: list[str] | None, data: Dataset) -> list[Label] | None:
    if data.y is None or (not given and data.y.dtype != object):
        return None
    if not given:
        raise ValueError(
            "The labels are text, so an ordinal model needs --order LOWEST ... HIGHEST."
        )
    labels = data.y.unique().tolist()
    spelled = {form for label in labels for form in (key(label), plain_number(label))} - {None}
    return [
        find(text, labels, "label") if {key(text), plain_number(text)} & spelled else text
        for text in given
    ]


def split_names(names: list[str]) -> list[str]:
    return [name.strip().lower().replace("_", "-") for text in names for name in text.split(",")]
