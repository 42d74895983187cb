"""Held-out log-loss of ``LogisticRegression()`` over that of a tuned ``LogisticRegressionCV``.

Run ``python examples/benchmarks/default_prior.py [GROUP ...]``. A ratio below 1 is in our favour.
"""

import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
from datasets import BINARY, MULTICLASS, OTHER_BINARY, OTHER_MULTICLASS, TEXT, load
from joblib import Parallel, delayed
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesclf as bc

GROUPS = {"binary": BINARY, "small": BINARY, "multiclass": MULTICLASS, "text": TEXT}
GROUPS |= {"other": OTHER_BINARY, "other-small": OTHER_BINARY, "other-multiclass": OTHER_MULTICLASS}


def peer(X: Any) -> Any:
    """tf-idf columns stay as they are, which suits the peer better than scaling them."""
    tuned = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    return tuned if sparse.issparse(X) else make_pipeline(StandardScaler(), tuned)


def splits(group: str, X: Any, y: Any) -> Any:
    if not group.endswith("small"):
        return StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    rows = 150 if np.bincount(y).min() < 0.1 * len(y) else 60
    return StratifiedShuffleSplit(
        10, train_size=rows, test_size=len(y) - rows, random_state=0
    ).split(X, y)


def losses(X: Any, y: Any, train: Any, test: Any) -> dict[str, float]:
    ours = bc.LogisticRegression().fit(X[train], y[train])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tuned = peer(X).fit(X[train], y[train])
    return {
        "ours": log_loss(y[test], ours.predict_proba(X[test]), labels=ours.classes_),
        "peer": log_loss(y[test], tuned.predict_proba(X[test]), labels=ours.classes_),
    }


def main(groups: list[str]) -> None:
    for group in groups:
        rows = {}
        for name in GROUPS[group]:
            X, y = load(name)
            folds = Parallel(-1)(delayed(losses)(X, y, *split) for split in splits(group, X, y))
            rows[name] = pd.DataFrame(folds).mean()
        table = pd.DataFrame(rows).T.assign(ratio=lambda t: t.ours / t.peer)
        print(table.round(4).to_string())
        print(f"{group}: geometric mean ratio {stats.gmean(table.ratio):.4f}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(GROUPS))
