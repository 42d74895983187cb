"""The command line's options."""

from argparse import ArgumentParser
from importlib.metadata import version

from bayesclf._cli import commands, models
from bayesclf.inference import _BY_NAME

_FILE = "a CSV, TSV, Excel, Parquet or LIBSVM file"
_WEIGHT = "how many times each row counts"
_ENGINES = ["auto", *_BY_NAME]


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="bayesclf",
        description="Compare, fit and use probabilistic classifiers on a table.",
        epilog="Try: bayesclf compare --example breast-cancer",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"bayesclf {version('bayesclf')}")
    subcommands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> ArgumentParser:
        epilog = f"Example: bayesclf {name} {example}"
        sub = subcommands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        sub.set_defaults(run=getattr(commands, name))
        return sub

    compare = command(
        "compare",
        "Score models and engines on the same held-out rows.",
        "loans.xlsx --target status --report out.html",
    )
    _training(compare)
    add = compare.add_argument
    add(
        "--models",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help=f"also try: {', '.join([*models.MODELS, *models.BASELINES][1:])}, or all",
    )
    add(
        "--inference",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"logistic regression's engines (default: all): {', '.join(_ENGINES[:-1])}",
    )
    add("--folds", type=int, default=5, metavar="N", help="cross-validation folds (default 5)")
    add("--repeats", type=int, metavar="N", help="sets of folds (default: up to 10, for few rows)")
    add("--groups", metavar="COLUMN", help="keep rows with the same value in the same fold")
    add("--time", metavar="COLUMN", help="predict each period from the earlier rows alone")
    add(
        "--train-sizes",
        nargs="+",
        type=float,
        metavar="SIZE",
        help="rows or shares, for learning curves",
    )
    add("--jobs", type=int, metavar="N", help="fits to run at once; -1 for every core")
    _results(compare)

    fit = command(
        "fit",
        "Fit one model to all rows, print its summary and save it.",
        "loans.csv --target status --out loans.bclf",
    )
    _training(fit)
    fit.add_argument("--out", required=True, metavar="MODEL", help="the model file to write")
    fit.add_argument("--model", choices=models.MODELS, default="logistic", help="default: logistic")
    fit.add_argument("--inference", choices=_ENGINES, default="auto", help="default: auto")

    evaluate = command(
        "evaluate",
        "Score a saved model on new labelled rows.",
        "loans.bclf later.csv --cost bad good 5 --report out.html",
    )
    _using(evaluate)
    add = evaluate.add_argument
    add("--target", metavar="COLUMN", help="the true labels (default: the column that was fitted)")
    add("--positive", metavar="LABEL", help="the class that the report ranks the rows by")
    add("--weight", metavar="COLUMN", help=_WEIGHT)
    _results(evaluate)

    predict = command(
        "predict",
        "Write a CSV of labels, probabilities and intervals, a row per row.",
        "loans.bclf new.csv --id customer --cost bad good 5",
    )
    _using(predict)
    add = predict.add_argument
    add("--id", metavar="COLUMN", help="copy this column to the output")
    add(
        "--prob",
        type=float,
        default=0.95,
        metavar="P",
        help="the intervals' probability (default 0.95)",
    )
    add("--abstain-cost", type=float, metavar="COST", help="abstain where deciding would cost more")
    return top


def _using(command: ArgumentParser) -> None:
    command.add_argument(
        "model", metavar="MODEL", help="a file written by fit, or by bayesclf.save"
    )
    command.add_argument("file", metavar="FILE", help=_FILE)
    command.add_argument(
        "--cost",
        nargs=3,
        action="append",
        metavar=("TRUE", "PREDICTED", "COST"),
        help="the cost of one kind of mistake (default 1); may be repeated",
    )
    _reading(command)


def _results(command: ArgumentParser) -> None:
    command.add_argument("--report", metavar="PAGE", help="also write a self-contained HTML report")
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _training(command: ArgumentParser) -> None:
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", metavar="FILE", help=_FILE)
    source.add_argument(
        "--example", choices=commands.EXAMPLES, help="use a bundled data set instead"
    )
    command.add_argument(
        "--target", metavar="COLUMN", help="the column to predict (not for LIBSVM)"
    )
    command.add_argument(
        "--positive", metavar="LABEL", help="the class that the coefficients describe"
    )
    command.add_argument(
        "--seed", type=int, default=0, metavar="N", help="fixes folds and draws (default 0)"
    )
    add = command.add_argument
    add("--formula", help="the target and the terms, such as 'ill ~ s(age) + dose + (1 | ward)'")
    add("--prior", choices=models.PRIORS, default="auto", help="of logistic and ordinal regression")
    add("--order", nargs="+", metavar="LABEL", help="the classes of an ordinal model, lowest first")
    add("--missing", choices=("impute", "indicate", "drop"), help="what to do about gaps")
    add = command.add_mutually_exclusive_group().add_argument
    add("--weight", metavar="COLUMN", help=_WEIGHT)
    add(
        "--sampling-weight",
        metavar="COLUMN",
        help="a survey's weights, whose scale does not matter",
    )
    columns = command.add_argument_group("choosing columns")
    for name, text in (
        ("--drop", "leave these out"),
        ("--keep", "use these even if they look like IDs, dates or free text"),
        ("--categorical", "treat these as categories, even if they hold numbers"),
        ("--numeric", "treat these as numbers, even if they look like codes, IDs or dates"),
    ):
        columns.add_argument(
            name, nargs="+", action="extend", default=[], metavar="COLUMN", help=text
        )
    _reading(command)


def _reading(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading the file").add_argument
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, '.' or ',' (default: detect)",
    )
    add(
        "--encoding", metavar="NAME", help="such as cp1251 (default: UTF-8, UTF-16 or Windows-1252)"
    )
    add(
        "--missing-values",
        nargs="*",
        action="extend",
        metavar="TEXT",
        help="what marks a gap, besides an empty cell (default: NA, null, ? and the like)",
    )
    add(
        "--sheet",
        metavar="NAME",
        help="the Excel sheet (default: the first visible one that has the columns)",
    )
