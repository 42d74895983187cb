"""How often the default's 95% intervals cover fixed true values, and how wide they are.

Run ``python examples/benchmarks/intervals.py [--tables N] [--classes K] [NAME ...]``.
"""

import argparse

import numpy as np
from designs import KNOWN, LARGE, OTHERS, intervals
from joblib import Parallel, delayed

DESIGNS = KNOWN | OTHERS | LARGE


def scored(name: str, classes: int, seed: int) -> list[float]:
    """The share of one table's effects that are covered, and the intervals' mean width."""
    rows = intervals(DESIGNS[name], classes, seed)
    inside = (rows.lower < rows.truth) & (rows.truth < rows.upper)
    return [inside.mean(), (rows.upper - rows.lower).mean()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DESIGNS))
    parser.add_argument("--tables", type=int, help="by default 200, and 40 of the largest")
    parser.add_argument("--classes", type=int, choices=(2, 3), help="by default both")
    args = parser.parse_args()
    print(f"{'design':20} classes  covered  median width")
    for name in args.names or DESIGNS:
        count = args.tables or (40 if name in LARGE else 200)
        seeds = range(10_000, 10_000 + count)  # not those on which the default was chosen
        for classes in [args.classes] if args.classes else (2, 3):
            covered, widths = np.transpose(
                Parallel(-1)(delayed(scored)(name, classes, seed) for seed in seeds)
            )
            print(
                f"{name:20} {classes:7} {covered.mean():8.3f} {np.median(widths):13.3f}", flush=True
            )
