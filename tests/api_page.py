"""``python -m tests.api_page`` writes docs/api.md from the signatures and docstrings."""

import inspect
import re
from pathlib import Path

import bayesclf as bc

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """# API reference

Every public name. `help(name)` describes each argument and attribute. Estimators also have
scikit-learn's `get_params`, `set_params` and `score`.

`SVM` and `LogisticRegression` are `LossClassifier`s. Below, *classifiers* are `AdditiveClassifier`,
`LossClassifier`, `NaiveBayes`, `NumPyroClassifier` and `OrdinalRegression`.
"""
CLASSIFIERS = set(re.findall(r"`(\w+)`", HEAD.partition("*classifiers*")[2]))


def call(name, thing):
    parameters = inspect.signature(thing).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(plain)}".replace(repr(bc.losses.np), "np")


def row(name, thing, *more):
    is_property = isinstance(thing, property)
    text = (inspect.getdoc(thing) or "").split("\n\n")[0].replace("\n", " ").replace("``", "`")
    cells = [f"`{name if is_property else call(name, thing)}`", text, *more]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(title, rows, *more):
    columns = ["Name", "What it is", *more]
    return "\n".join(
        [f"## {title}\n", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *rows, ""]
    )


def members(classes):
    """Each method once, beside the classes that have it."""
    owners = {}
    for kind in classes:
        for name in dir(kind):
            member = getattr(kind, name)
            function = member.fget if isinstance(member, property) else member
            is_ours = inspect.isfunction(function) and function.__module__.startswith("bayesclf")
            if is_ours and not name.startswith("_") and not name.endswith("_params"):
                owners.setdefault(row(name, member), []).append(kind.__name__)
    return [f"{text} {', '.join(briefly(names))} |" for text, names in sorted(owners.items())]


def briefly(names):
    if set(names) >= CLASSIFIERS:
        return ["Classifiers", *(name for name in names if name not in CLASSIFIERS)]
    return names


def page():
    public = {name: getattr(bc, name) for name in bc.__all__}
    classes = [
        thing for thing in public.values() if inspect.isclass(thing) and thing is not bc.Study
    ]
    functions = {name: thing for name, thing in public.items() if inspect.isfunction(thing)}
    parts = [
        HEAD,
        table("Estimators", [row(kind.__name__, kind) for kind in classes]),
        table(
            "Methods",
            members([kind for kind in classes if kind not in (bc.SVM, bc.LogisticRegression)]),
            "Of",
        ),
        table("Functions", [row(*item) for item in functions.items()]),
        table("`Study`", [text.removesuffix(" Study |") for text in members([bc.Study])]),
    ]
    for title, module in public.items():
        if inspect.ismodule(module):
            things = [(name, getattr(module, name)) for name in module.__all__]
            rows = [
                f"| `{name}` | {thing.__doc__} |" if module is bc.errors else row(name, thing)
                for name, thing in things
            ]
            parts.append(table(f"`bc.{title}`", rows))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
