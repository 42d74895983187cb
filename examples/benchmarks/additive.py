"""Held-out log-loss and fit time of ``AdditiveClassifier()`` beside boosting, on raw tables.

Run ``python examples/benchmarks/additive.py [GROUP ...]``. Each ratio of losses is ours over the
peer's, so below 1 is in our favour. The ratio of times is CatBoost's over ours.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from datasets import MULTICLASS, load_frame
from measure import peak_bytes, report, timed
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from uci import load_uci

import bayesclf as bc

GROUPS = {
    # The method was chosen on these,
    "development": "Pima.te Wells credit_data attrition biopsy birthwt Mroz spam7 cells mlc_churn "
    "OJ HMDA SwissLabor kyphosis",
    # and not on these.
    "other": "breast_cancer Default ICU Caravan Arrests HealthInsurance SmokeBan Contraception "
    "lending_club wa_churn taxi Wage",
    "multiclass": " ".join(MULTICLASS[:-1]),
    # Tables from UCI, where interactions matter more. The method was chosen on these,
    "uci": "hypothyroid german ionosphere page-blocks kc1 segment splice car yeast1 movement_libras",
    # and not on these.
    "uci-other": "australian balance bupa contraceptive dermatology haberman mammographic pc1 "
    "saheart spectfheart vehicle1 vowel",
}
HELD = 0.85, 1.18  # so that no one table decides a mean


def models(X: pd.DataFrame) -> dict[str, Callable[[], BaseEstimator]]:
    factors = list(X.select_dtypes("category"))
    return {
        "ours": partial(bc.AdditiveClassifier, progress=False),
        "linear": partial(bc.LogisticRegression, missing="indicate"),
        "catboost": partial(
            CatBoostClassifier, cat_features=factors, verbose=False, allow_writing_files=False
        ),
        "hist": HistGradientBoostingClassifier,
    }


def compared(group: str) -> Iterator[dict[str, object]]:
    for name in GROUPS[group].split():
        X, y = (load_uci if group.startswith("uci") else load_frame)(name)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", bool]), "category"))
        folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
        loss, seconds = {}, {}
        for label, model in models(X).items():
            fits = [timed(partial(model().fit, X.iloc[rows], y[rows]), 1) for rows, _ in folds]
            seconds[label] = np.mean([time for time, _ in fits])
            loss[label] = np.mean(
                [
                    log_loss(y[rows], fitted.predict_proba(X.iloc[rows]))
                    for (_, fitted), (_, rows) in zip(fits, folds, strict=True)
                ]
            )
        ratios = {f"{k} ratio": loss["ours"] / value for k, value in loss.items() if k != "ours"}
        times = {f"{label} s": seconds[label] for label in ("ours", "hist")}
        yield {"data": name, "loss": loss["ours"], **ratios, **times} | {
            "held catboost ratio": np.clip(ratios["catboost ratio"], *HELD),
            "time ratio": seconds["catboost"] / seconds["ours"],
        }


def tall() -> Iterator[dict[str, object]]:
    """200,000 rows by 30 columns: generated ones, and the 7 of Fertility."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 30))
    score = np.sin(2 * X[:, :10]).sum(axis=1) / 2 + (X[:, 10] > 0.5) * (X[:, 11] < 0) * 2
    for name, data in {
        "generated": (X, rng.logistic(size=len(X)) < score),
        "Fertility": load_frame("Fertility"),
    }.items():
        fit = partial(bc.AdditiveClassifier(progress=False).fit, *data)
        yield {"data": name, "seconds": timed(fit, 1)[0], "MB": peak_bytes(fit) / 1e6}


if __name__ == "__main__":
    for group in sys.argv[1:] or [*GROUPS, "tall"]:
        report(group, tall() if group == "tall" else compared(group))
