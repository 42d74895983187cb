"""What each command does."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pandas as pd
from sklearn import datasets

from bayesclf._cli import models
from bayesclf._cli.files import Options
from bayesclf._cli.new_rows import read_labelled_rows, read_new_rows
from bayesclf._cli.output import write_csv, write_json
from bayesclf._cli.predictors import Choices
from bayesclf._cli.spelling import find
from bayesclf._cli.tables import Dataset, read_training
from bayesclf._store.archive import load, save
from bayesclf._structured.perceptron import Perceptron
from bayesclf._study import compare as study_module
from bayesclf._study import evaluation
from bayesclf._study.candidates import fit_describing
from bayesclf._study.splits import forward_folds
from bayesclf._tables.formula.formula import Formula
from bayesclf._types import Label
from bayesclf._workflow.classifier import Classifier

EXAMPLES = {
    "breast-cancer": datasets.load_breast_cancer,
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
}


def compare(args: Namespace) -> int:
    _check_output(args.report, args.file)
    models.model_names(args)  # a wrong one is refused before the file is read
    if args.time and args.groups:
        raise ValueError("--time and --groups ask for different folds. Choose one.")
    if args.time and args.repeats not in (None, 1):
        raise ValueError("--time fixes the folds, so --repeats has nothing to draw afresh.")
    data = _dataset(args, args.groups, args.time)
    positive = _positive(args, data)
    if data.times is not None and data.y is None:
        raise ValueError(
            "--time needs a row for each outcome, and not counts in p(successes, trials)."
        )
    study = study_module.compare(
        models.compared(args, data),
        data.X,
        data.y,
        cv=args.folds if data.times is None else forward_folds(data.times, args.folds),
        repeats="auto" if args.repeats is None else args.repeats,
        groups=data.groups,
        train_sizes=args.train_sizes,
        n_jobs=args.jobs,
        random_state=args.seed,
        sample_weight=data.weights,
    )
    study = replace(study, _curved="--models additive boosting")
    if args.json:
        about = {"verdict": study.verdict, "best": study.best, "recommended": study.recommended}
        write_json(
            about | {"notes": data.notes}, table=study.table.reset_index(), scores=study.scores
        )
    else:
        print(study)
        if args.train_sizes:
            curves = study.scores.pivot_table("log_loss", "candidate", "size", sort=False)
            print("\nLog-loss by training rows", curves.round(4).to_string(), sep="\n")
    if args.report:
        source = args.example or Path(args.file).name
        title = f"{data.conventions.get('target') or 'Classes'} in {source}"
        study.to_html(args.report, title=title, notes=data.notes, positive=positive)
        _say([f"Wrote {args.report}."])
    return 1 if study.best is None else 0


def fit(args: Namespace) -> int:
    _check_output(args.out, args.file)
    data = _dataset(args, None, None)
    positive = _positive(args, data)
    if data.y is None and positive == 0:
        raise ValueError(
            "The formula describes its successes. For the others, change its left side."
        )
    model = models.fitted_one(args, data)
    model = fit_describing(
        model, data.X, data.y, None if data.y is None else positive, data.weights
    )
    model._conventions = data.conventions  # so that predict reads numbers as fit did
    save(model, args.out)
    if hasattr(model, "kernel_") or (args.model == "svm" and model.inference_._is_point):
        print(f"Classes: {', '.join(map(str, model.classes_))}", *model._subject(None), sep="\n")
        if hasattr(model, "coef_") and len(model.coef_) == 1:
            names = ["intercept", *model.coef_names_]
            print(pd.Series([*model.intercept_, *model.coef_[0]], names).to_string())
    else:
        with pd.option_context("display.max_rows", 200):
            print(model.summary())
    print(model.diagnostics_, model.check().message, sep="\n")
    _say([f"Wrote {args.out}."])
    return 0


def evaluate(args: Namespace) -> int:
    for source in (args.file, args.model):
        _check_output(args.report, source)
    model = _classifier(args.model)
    data = read_labelled_rows(args.file, _options(args), model, args.target, args.weight)
    _say(data.notes)
    labels = model.classes_.tolist()
    positive = None if args.positive is None else find(args.positive, labels, "label")
    costs = _costs(args, labels)
    found = evaluation.evaluate(model, data.X, data.y, costs=costs, sample_weight=data.weights)
    if args.json:
        confusion = {"classes": labels, "confusion": found.confusion.to_numpy().tolist()}
        tables = {"table": found.table.reset_index(), "by_class": found.by_class.reset_index()}
        write_json(confusion | {"notes": data.notes}, **tables)
    else:
        print(found)
    if args.report:
        title = f"{Path(args.model).name} on {Path(args.file).name}"
        found.to_html(args.report, title=title, notes=data.notes, positive=positive)
        _say([f"Wrote {args.report}."])
    return 0


def predict(args: Namespace) -> int:
    model = _classifier(args.model)
    rows = read_new_rows(args.file, _options(args), model, args.id)
    _say(rows.notes)
    X, labels = rows.X, model.classes_.tolist()
    columns = [] if rows.ids is None else [(str(rows.ids.name), rows.ids.to_numpy())]
    columns.append(("prediction", model.predict(X)))
    costs = _costs(args, labels)
    if isinstance(model, Classifier) and hasattr(model, "predict_proba"):
        lower, upper = model.predict_proba_interval(X, args.prob)
        for name, values in (("p", model.predict_proba(X)), ("lower", lower), ("upper", upper)):
            columns += [(f"{name}[{label}]", values[:, k]) for k, label in enumerate(labels)]
        if costs or args.abstain_cost is not None:
            decisions = model.decide(X, costs, args.abstain_cost)
            columns += [(name, own.to_numpy()) for name, own in decisions.items()]
    elif costs or args.abstain_cost is not None:
        raise ValueError("Costs need probabilities, and this model gives none.")
    write_csv(columns, rows.filled)
    return 0


def _classifier(path: str) -> Classifier | Perceptron:
    if not isinstance(model := load(path), Classifier | Perceptron):
        raise ValueError(f"{path} holds a {type(model).__name__}, which classifies no table.")
    return model


def _costs(args: Namespace, labels: list[Label]) -> dict[tuple[Label, Label], float] | None:
    given = args.cost or []
    return {
        (find(a, labels, "label"), find(b, labels, "label")): _cost(c) for a, b, c in given
    } or None


def _cost(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"--cost takes TRUE PREDICTED COST, and {text!r} is no number.") from None


def _options(args: Namespace) -> Options:
    return Options(args.decimal, args.encoding, args.sheet, args.missing_values)


def _dataset(args: Namespace, groups: str | None, time: str | None) -> Dataset:
    source, target = args.file, args.target
    if args.example:
        bundle = EXAMPLES[args.example](as_frame=True)
        source = bundle.data.assign(target=bundle.target_names[bundle.target])
        target = target or "target"
    formula = None if args.formula is None else Formula.read(args.formula)
    choices = Choices(args.drop, args.keep, args.categorical, args.numeric)
    weight = args.weight or args.sampling_weight
    data = read_training(source, _options(args), target, choices, groups, weight, time, formula)
    _say(data.notes)
    if args.sampling_weight and data.weights is not None:  # for the scores, and the other models
        return replace(data, weights=data.weights / data.weights[data.weights > 0].mean())
    return data


def _positive(args: Namespace, data: Dataset) -> Label | None:
    labels = [0, 1] if data.y is None else sorted(data.y.unique().tolist())
    if args.positive is not None and len(labels) != 2:
        raise ValueError(f"--positive needs two classes, and the target has {len(labels)}.")
    return None if args.positive is None else find(args.positive, labels, "label")


def _check_output(path: str | None, source: str | None) -> None:
    """Before the long work, and not after."""
    if path is None:
        return
    if os.path.isdir(path) or not Path(path).absolute().parent.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if source and os.path.exists(path) and os.path.samefile(path, source):
        raise ValueError(f"{path} is an input file, and writing there would destroy it.")


def _say(notes: list[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)
