"""Reading a CSV of 190 MB beside pandas, and how often ordinary tables raise a false alarm.

Run ``python examples/benchmarks/reading.py``. Each reader runs in a process of its own.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import BINARY, MULTICLASS, TABLES, load_frame
from sklearn.model_selection import StratifiedKFold

import bayesclf as bc

READERS = {
    "pandas": "pandas.read_csv(path)",
    "bayesclf": "read_training(path, Options(), 'label', None, [], [], [])",
}
SCRIPT = """
import resource, sys, time, pandas
from bayesclf._cli.tables import Options, read_training
path, start = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def write_table(path: Path, n: int = 1_200_000) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 16)).round(5)).add_prefix("x")
    table["count"], table["income"] = rng.poisson(3, n), rng.lognormal(8, 1, n).round(2)
    for name, levels in {
        "town": ["Zürich", "Bern"],
        "plan": list("abc"),
        "label": ["no", "yes"],
    }.items():
        table[name] = rng.choice(levels, n)
    table.assign(x0=table.x0.mask(table.x1 > 2)).to_csv(path, index=False)


def reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder) / "large.csv")
        print(f"{path.stat().st_size / 1e6:.0f} MB")
        for name, call in READERS.items():
            command = [sys.executable, "-c", SCRIPT.format(call), str(path)]
            runs = [subprocess.check_output(command).split() for _ in range(3)]
            print("{}: {:.1f} s, {:.2f} GB".format(name, *np.median(np.array(runs, float), axis=0)))


def false_alarms() -> None:
    """Of values far from the others, over five folds of each table."""
    names, raised = list(dict.fromkeys([*BINARY, *MULTICLASS, *TABLES])), []
    for name in names:
        X, y = load_frame(name)
        for fold, (train, test) in enumerate(
            StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
        ):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                model = bc.LogisticRegression("weak", inference="map")
                model.fit(X.iloc[train], y[train]).predict(X.iloc[test])
            raised += [
                (name, fold, str(w.message)[:100]) for w in caught if " at row " in str(w.message)
            ]
    print(*raised, f"{len(raised)} alarms in {5 * len(names)} fits and predictions", sep="\n")


if __name__ == "__main__":
    reading()
    false_alarms()
