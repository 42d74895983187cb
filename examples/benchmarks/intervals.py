"""How often 95% intervals cover fixed true values: ``python examples/benchmarks/intervals.py``."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import bayesclf as bc

REPEATS = 1000
SIZES = [(1000, 0.03, 20), (300, 0.06, 10)]  # rows, the share exposed, and weak columns


def covered(
    prior: str, rows: int, share: float, columns: int, levels: int, seed: int
) -> list[float]:
    """The rare effect's estimate and whether it is covered, then the share of weak effects that are."""
    rng, weak = np.random.default_rng(seed), 0.1 * (-1.0) ** np.arange(columns)
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    exposed = rng.random(rows) < share
    y = -1.5 + 2 * exposed + X @ weak + rng.logistic(size=rows) > 0
    common = np.array(list("abcdefghijk"))[rng.integers(levels - 1, size=rows)]
    X["kind"] = 1.0 * exposed if levels == 2 else np.where(exposed, "rare", common)
    table = bc.LogisticRegression(prior).fit(X, y).summary()
    rare, others = table.iloc[-1], table.iloc[1 : 1 + columns]
    inside = (others.lower < weak) & (weak < others.upper)
    return [rare.estimate, rare.lower < 2 < rare.upper, inside.mean()]


if __name__ == "__main__":
    cases = [
        (p, *size, levels) for p in ("auto", "weak") for size in SIZES for levels in (2, 4, 12)
    ]
    seeds = range(10_000, 10_000 + REPEATS)  # not those on which the default was chosen
    means = [
        np.mean(Parallel(-1)(delayed(covered)(*case, s) for s in seeds), axis=0) for case in cases
    ]
    index = pd.MultiIndex.from_tuples(cases, names=["prior", "rows", "share", "columns", "levels"])
    print(pd.DataFrame(means, index, ["estimate", "covered", "weak covered"]).round(3).to_string())
