"""Timing two things side by side."""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy import stats


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The median seconds of some runs, and the last result."""
    seconds = []
    for _ in range(repeats):
        time.sleep(0.1)  # lets the other side's BLAS threads stop spinning
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def peak_bytes(work: Callable[[], Any]) -> int:
    """The most that Python and NumPy hold at once during a run, beyond what they held before."""
    tracemalloc.start()
    try:
        timed(work, 1)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def least_ess(draws: NDArray[np.floating]) -> float:
    """The least bulk or tail ESS, of draws (chains, draws, parameters)."""
    chains = np.moveaxis(draws, -1, 0).astype(float)
    bulk = array_stats.ess(chains, method="bulk")
    return float(min(bulk.min(), array_stats.ess(chains, method="tail", prob=(0.05, 0.95)).min()))


def report(title: str, rows: Iterable[dict[str, Any]]) -> None:
    """Each row has a ``data`` name, and columns whose names end in "ratio"."""
    table = pd.DataFrame(rows).set_index("data")
    means = {
        name: round(float(stats.gmean(table[name])), 2) for name in table if name.endswith("ratio")
    }
    print(
        title,
        table.to_string(float_format="{:.3g}".format),
        f"geometric means: {means}\n",
        sep="\n",
        flush=True,
    )
