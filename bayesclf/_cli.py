"""The ``bayesclf`` command."""

import argparse
import json
import sys
from collections.abc import Sequence

import pandas as pd
from sklearn import datasets

from bayesclf._estimators.presets import LogisticRegression
from bayesclf._study.compare import compare
from bayesclf.errors import _listing

_EXAMPLES = {
    "breast-cancer": datasets.load_breast_cancer,
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="bayesclf", description="Probabilistic classification.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    study = commands.add_parser("compare", help="score every engine on the same folds")
    source = study.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", metavar="FILE", help="a CSV file with a header")
    source.add_argument("--example", choices=_EXAMPLES, help="use a bundled data set")
    study.add_argument("--target", metavar="COLUMN", help="the column to predict")
    study.add_argument("--folds", type=int, default=5, help="cross-validation folds (default 5)")
    study.add_argument("--seed", type=int, default=0, help="fixes folds and draws (default 0)")
    study.add_argument("--json", action="store_true", help="print the result as JSON")
    try:
        return _compare(parser.parse_args(argv))
    except (ValueError, OSError) as error:
        print(f"bayesclf: error: {error}", file=sys.stderr)
        return 2


def _compare(args: argparse.Namespace) -> int:
    if args.example:
        bundle = _EXAMPLES[args.example](as_frame=True)
        X, y = bundle.data, bundle.target_names[bundle.target]
    else:
        X = pd.read_csv(args.file)
        if args.target not in X:
            raise ValueError(f"--target is {args.target!r}; the columns are {_listing(X, 40)}.")
        y = X.pop(args.target)
    study = compare(
        LogisticRegression(missing="impute"), X, y, cv=args.folds, random_state=args.seed
    )
    if args.json:
        table = json.loads(study.table.reset_index().to_json(orient="records"))
        print(json.dumps({"verdict": study.verdict, "table": table}, indent=2))
    else:
        print(study)
    return 0 if study.best else 1
