"""How far `compare`'s verdict can be trusted.

python examples/benchmarks/verdicts.py equal            how often equal candidates are told apart
python examples/benchmarks/verdicts.py seeds [TABLE...]  the recommendation under ten seeds
"""

import sys
from collections import Counter

import datasets
import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

import bayesclf as bc

# rows, columns for each candidate, and the slope of each column
CASES = [(100, 2, 0.8), (100, 10, 0.0), (500, 10, 0.3), (2000, 2, 0.8), (2000, 20, 0.0)]


class Discriminant(ClassifierMixin, BaseEstimator):
    """Fisher's, on every second column. It is quick enough to be fitted 100,000 times."""

    def __init__(self, first: int) -> None:
        self.first = first

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Discriminant":
        own, self.classes_ = X[:, self.first :: 2], np.array([0, 1])
        means = np.array([own[y == k].mean(axis=0) for k in (0, 1)])
        self.slopes_ = np.linalg.solve(np.cov((own - means[y]).T), means[1] - means[0])
        self.intercept_ = special.logit(y.mean()) - means.mean(axis=0) @ self.slopes_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = X[:, self.first :: 2] @ self.slopes_ + self.intercept_
        return special.expit(np.outer(scores, [-1, 1]))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


def are_told_apart(rows: int, columns: int, slope: float, seed: int) -> bool:
    """The two candidates see different columns of one kind, so they are equally good."""
    X = (rng := np.random.default_rng(seed)).normal(size=(rows, 2 * columns))
    y = (rng.logistic(size=rows) < slope * X.sum(axis=1)).astype(int)
    models = {"even": Discriminant(0), "odd": Discriminant(1)}
    return "It beats" in bc.compare(models, X, y, random_state=seed, progress=False).verdict


def recommendations(name: str) -> Counter[str | None]:
    model, (X, y), engines = bc.LogisticRegression(), datasets.load(name), ["ml", "map", "auto"]
    return Counter(
        bc.compare(model, X, y, inference=engines, random_state=seed, progress=False).recommended
        for seed in range(10)
    )


if __name__ == "__main__":
    if sys.argv[1] == "equal":
        for case in CASES:
            print(case, np.mean([are_told_apart(*case, seed) for seed in range(300)]), flush=True)
    else:
        for name in sys.argv[2:] or datasets.BINARY + datasets.MULTICLASS:
            print(name, dict(recommendations(name)), flush=True)
