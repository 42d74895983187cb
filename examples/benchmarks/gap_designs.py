"""Simulated tables with gaps and fixed true effects. In each, t follows z and does nothing itself."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special

import bayesclf as bc

Array = NDArray[np.float64]
Case = tuple[pd.DataFrame, str | None, dict[str, float]]  # the table with y, a formula, the truth

ROWS = 1000


def _coin(rng: Generator, log_odds: Array) -> Array:
    return 1.0 * (rng.logistic(size=len(log_odds)) < log_odds)


def _with_gaps(rng: Generator, frame: pd.DataFrame, column: str, by: str | None) -> pd.DataFrame:
    """35% of the column: at random, or 15% and 55% by another's two values."""
    chances = 0.35 if by is None else 0.15 + 0.4 * frame[by]
    return frame.assign(**{column: frame[column].mask(rng.random(len(frame)) < chances)})


def confounder(rng: Generator, by: str | None, is_factor: bool = False) -> Case:
    z = rng.normal(size=ROWS)
    z = np.digitize(z, special.ndtri([1 / 3, 2 / 3])) - 1.0 if is_factor else z
    frame = pd.DataFrame({"t": _coin(rng, 1.5 * z), "z": z, "y": _coin(rng, 1.5 * z)})
    if is_factor:
        frame["z"] = frame["z"].map({-1: "low", 0: "middle", 1: "high"})
    return _with_gaps(rng, frame, "z", by), None, {"t": 0.0}


def interaction(rng: Generator) -> Case:
    t = _coin(rng, 1.5 * (z := rng.normal(size=ROWS)))
    frame = pd.DataFrame({"t": t, "z": z, "y": _coin(rng, z - t * z)})
    return _with_gaps(rng, frame, "z", "y"), "y ~ t * z", {"t": 0.0, "t:z": -1.0}


def curve(rng: Generator) -> Case:
    t = _coin(rng, 1.5 * (z := rng.normal(size=ROWS)))
    frame = pd.DataFrame({"t": t, "z": z, "y": _coin(rng, z + 0.5 * z**2 - 0.5)})
    return _with_gaps(rng, frame, "z", "t"), "y ~ t + z + I(z**2)", {"t": 0.0, "I(z**2)": 0.5}


def groups(rng: Generator) -> Case:
    """Half of z's variance lies between 50 groups."""
    g = np.arange(ROWS) % 50
    z = (rng.normal(size=50)[g] + rng.normal(size=ROWS)) / np.sqrt(2)
    y = _coin(rng, 1.5 * z + 0.7 * rng.normal(size=50)[g])
    frame = pd.DataFrame({"t": _coin(rng, 1.5 * z), "z": z, "g": g, "y": y})
    return _with_gaps(rng, frame, "z", "y"), "y ~ t + z + (1 | g)", {"t": 0.0}


def five(rng: Generator) -> Case:
    """Five correlated confounders, one skewed and one two-valued, each with gaps."""
    Z = (rng.normal(size=(ROWS, 5)) + rng.normal(size=(ROWS, 1))) / np.sqrt(2)
    Z[:, 3], Z[:, 4] = np.exp(Z[:, 3] / 2) - 1, Z[:, 4] > 0
    frame, score = pd.DataFrame(Z).add_prefix("z"), 0.45 * Z.sum(axis=1)
    frame = frame.assign(t=_coin(rng, score), y=_coin(rng, score))
    for j, by in enumerate([None, "t", "y", "t", "y"]):
        frame = _with_gaps(rng, frame, f"z{j}", by)
    return frame, None, {"t": 0.0}


DESIGNS: dict[str, Callable[[Generator], Case]] = {
    f"{'factor' if is_factor else 'number'}-by-{by or 'chance'}": partial(
        confounder, by=by, is_factor=is_factor
    )
    for is_factor in (False, True)
    for by in (None, "t", "y")
} | {design.__name__: design for design in (interaction, curve, groups, five)}


def intervals(name: str, seed: int, missing: str = "impute") -> pd.DataFrame:
    """The default's 95% intervals beside the truth. Groups take Laplace's method, for its speed."""
    frame, formula, truth = DESIGNS[name](np.random.default_rng(seed))
    model = bc.LogisticRegression(formula=formula, random_state=seed)
    model.set_params(
        missing=missing, inference=bc.inference.Laplace(nodes=1) if "g" in frame else "auto"
    )
    model.fit(frame.drop(columns="y"), frame["y"])
    return model.summary().loc[list(truth)].assign(truth=list(truth.values()))
