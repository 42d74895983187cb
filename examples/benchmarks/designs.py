"""Simulated tables with fixed true effects, on which a shrinking prior's intervals tend to fail."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

import bayesclf as bc

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Table:
    """``truth`` holds the effects to cover, by their names in ``summary``."""

    X: pd.DataFrame
    log_odds: Array
    truth: dict[str, float]
    options: dict[str, str] = field(default_factory=dict)  # of the estimator
    is_sparse: bool = False
    base: float = 0.0  # the intercept of every class but the first
    by_class: Array | None = None  # (rows, 3): more of each class's score


def intervals(design: Callable[[Generator], Table], classes: int, seed: int) -> pd.DataFrame:
    """The default's 95% intervals beside the truth. A third class has the opposite effects."""
    table = design(rng := np.random.default_rng([seed, classes]))
    signs = np.array([0, 1, -1][:classes])
    scores = np.outer(table.log_odds, signs) + table.base * (signs != 0)
    if table.by_class is not None:
        scores += table.by_class[:, :classes]
    y = np.zeros(1, dtype=int)
    while len(np.unique(y)) < classes:
        y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    X = sparse.csr_array(table.X) if table.is_sparse else table.X
    model = bc.LogisticRegression(random_state=seed).set_params(**table.options).fit(X, y)
    truth = pd.Series(table.truth)
    if classes == 3:
        truth = pd.concat([truth.rename(partial(_of_class, k)) * signs[k] for k in (1, 2)])
    return model.summary(reference=0).loc[truth.index].assign(truth=truth)


def _of_class(k: int, name: str) -> str:
    return f"{name}[{k}]"


def _normal(rng: Generator, rows: int, columns: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


def _levels(codes: NDArray[np.integer]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [f"l{k}" for k in range(codes.max() + 1)])


def _coin(rng: Generator, log_odds: Array) -> Array:
    return 1.0 * (log_odds + rng.logistic(size=len(log_odds)) > 0)


def _linear(X: pd.DataFrame, effects: Array, base: float = 0.0) -> Table:
    return Table(X, X.to_numpy() @ effects, dict(zip(X.columns, effects, strict=True)), base=base)


def sites(rng: Generator, **options: str) -> Table:
    """A treatment that does nothing is commoner at the sites whose outcomes are better."""
    site = np.arange(1000) // 10
    effects = rng.normal(size=100)[site]
    X = pd.DataFrame({"t": _coin(rng, 2 * effects), "site": _levels(site)})
    return Table(X, effects, {"t": 0.0}, options)


def confounded(rng: Generator) -> Table:
    X = _normal(rng, 1000, 40)
    common = X.sum(axis=1).to_numpy() / np.sqrt(40)
    return Table(X.assign(t=_coin(rng, 2 * common)), 0.8 * common, {"t": 0.0})


def thin(rng: Generator, levels: int = 150, **options: str) -> Table:
    x, pair = rng.normal(size=2 * levels), np.arange(2 * levels) // 2
    X = pd.DataFrame({"x": x, "g": _levels(pair)})
    return Table(X, x + 1.5 * rng.normal(size=levels)[pair], {"x": 1.0}, options)


def pairs(rng: Generator) -> Table:
    """As ``(1 | g)`` says, a pair has an effect on each class. Any two differ with an sd of 1.5."""
    x, pair = rng.normal(size=30_000), np.arange(30_000) // 2
    effects = 1.5 / np.sqrt(2) * rng.normal(size=(15_000, 3))
    X = pd.DataFrame({"x": x, "g": _levels(pair)})
    return Table(X, x, {"x": 1.0}, {"formula": "~ x + (1 | g)"}, by_class=effects[pair])


def alternating(rng: Generator, rows: int, columns: int, size: float) -> Table:
    return _linear(_normal(rng, rows, columns), size * (-1.0) ** np.arange(columns))


def rare(rng: Generator, is_sparse: bool = False) -> Table:
    X = _normal(rng, 300, 11).assign(x10=1.0 * (rng.random(300) < 0.06))
    effects = np.append(0.1 * (-1.0) ** np.arange(10), 2.0)
    return Table(X, X.to_numpy() @ effects, {"x10": 2.0}, is_sparse=is_sparse, base=-1.5)


def crossed(rng: Generator) -> Table:
    """The column of interest belongs mostly to the first factor's levels."""
    codes = np.array([rng.permutation(np.arange(6800) % 1700) for _ in "abc"])
    x = rng.normal(size=1700)[codes[0]] + 0.3 * rng.normal(size=6800)
    effects = sum(0.7 * rng.normal(size=1700)[own] for own in codes)
    X = pd.DataFrame({"x": x} | dict(zip("abc", map(_levels, codes), strict=True)))
    return Table(X, 0.5 * x + effects, {"x": 0.5})


def balanced(rng: Generator) -> Table:
    X = _normal(rng, 2000, 10)
    noise = dict.fromkeys(X.columns[1:], 0.0)
    return Table(X, X.x0.to_numpy(), noise, {"class_weight": "balanced"}, base=-4.7)


def ordinary(rng: Generator, common: float = 0.0) -> Table:
    """``common`` is the correlation between the columns."""
    X = np.sqrt(1 - common) * _normal(rng, 300, 6) + np.sqrt(common) * rng.normal(size=(300, 1))
    return _linear(X, np.array([1, -0.5, 0.5, 0.25, 0, 0]))


def arms(rng: Generator) -> Table:
    """Three arms, whose mix follows the quality of 40 centres."""
    centre = np.arange(600) // 15
    quality = rng.normal(size=40)[centre]
    arm = np.digitize(1.5 * quality + rng.logistic(size=600), [-1, 1])
    X = pd.DataFrame({"arm": _levels(arm), "centre": _levels(centre)})
    return Table(X, quality + 0.5 * (arm == 2), {"arm[l1]": 0.0, "arm[l2]": 0.5})


def neighbours(rng: Generator) -> Table:
    """Twenty columns, each correlated 0.9 with the next, of which three matter."""
    root = np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(*2 * [np.arange(20)])))
    X = (_normal(rng, 150, 20) @ root.T).add_prefix("x")
    return _linear(X, np.bincount([3, 10, 16], [1, -1, 0.5], 20))


def skewed(rng: Generator) -> Table:
    """Log-normal columns and a rare outcome."""
    return _linear(np.exp(_normal(rng, 400, 8)), 0.3 * (-1.0) ** np.arange(8), base=-3.0)


def separating(rng: Generator) -> Table:
    """So few rows that the exposed often share one class."""
    X = _normal(rng, 60, 3).assign(x2=1.0 * (np.arange(60) < 15))
    return Table(X, X.to_numpy() @ [0.5, -0.5, 3.0], {"x2": 3.0})


def outlier(rng: Generator) -> Table:
    """One level in thirty differs from the rest."""
    level = np.arange(600) // 20
    X = _normal(rng, 600, 2).assign(kind=_levels(level))
    return Table(X, 0.5 * X.x0.to_numpy() + 2.0 * (level == 29), {"kind[l29]": 2.0}, base=-1.0)


Design = Callable[[Generator], Table]

# The default's method was chosen on these.
KNOWN: dict[str, Design] = {
    "sites": sites,
    "sites-formula": partial(sites, formula="~ t + site"),
    "confounded": confounded,
    "thin": thin,
    "thin-formula": partial(thin, levels=500, formula="~ x + g"),
    "strong": partial(alternating, rows=200, columns=50, size=1.0),
    "stronger": partial(alternating, rows=100, columns=10, size=3.0),
    "rare": rare,
    "rare-sparse": partial(rare, is_sparse=True),
    "balanced": balanced,
    "ordinary": ordinary,
    "ordinary-correlated": partial(ordinary, common=0.4),
}
LARGE: dict[str, Design] = {
    "wide": partial(alternating, rows=4000, columns=3100, size=0.05),
    "crossed": crossed,
    "pairs": pairs,
}
# These played no part in that choice.
OTHERS: dict[str, Design] = {
    design.__name__: design for design in (arms, neighbours, skewed, separating, outlier)
}
