"""The public interface as plain data.

``python -m tests.release.interface COMMIT`` records a release's.
"""

import argparse
import inspect
import json
import sys
from pathlib import Path

import bayesclf as bc
from bayesclf._cli.arguments import parser
from tests.store.zoo import ZOO, fitted

FOLDER = Path(__file__).parent


def signatures():
    """By dotted name: each parameter as [name, kind, default], or None for what is not called."""
    found = {}

    def visit(path, thing):
        if inspect.ismodule(thing):
            for name in thing.__all__:
                visit(f"{path}.{name}", getattr(thing, name))
            return
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        found[path] = _parameters(thing) if callable(thing) and not is_error else None
        for name in dir(thing) if inspect.isclass(thing) else ():
            owner = next(kind for kind in thing.__mro__ if name in vars(kind))
            member = getattr(thing, name)
            is_ours = owner.__module__.startswith("bayesclf") and not name.endswith("_request")
            if is_ours and (name == "__call__" or not name.startswith("_")):
                found[f"{path}.{name}"] = _parameters(member) if callable(member) else None

    visit("bayesclf", bc)
    return found


def _parameters(function):
    def shown(default):
        if default is inspect.Parameter.empty:
            return "required"
        return default.__name__ if inspect.ismodule(default) else repr(default)

    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, shown(p.default)] for p in parameters]


def flags():
    """By command and flag: how many values it takes, its default, and whether it is required."""
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{command} {flag}": [action.nargs, repr(action.default), action.required]
        for command, own in commands.choices.items()
        for action in own._actions
        for flag in action.option_strings or [action.dest]
    }


def attributes(name):
    """A fitted model's public attributes, each with its shape."""
    state = vars(fitted(name))
    public = [key for key in state if key.endswith("_") and not key.startswith("_")]
    return {key: list(getattr(state[key], "shape", ())) for key in public}


def write(path, sections):
    """JSON with an entry a line."""

    def lines(entries):
        return ",\n".join(f"{json.dumps(key)}: {json.dumps(item)}" for key, item in entries.items())

    parts = [f'"{title}": {{\n{lines(entries)}\n}}' for title, entries in sections.items()]
    with open(path, "x") as file:  # a release's record is never written again
        file.write("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    fits = {name: attributes(name) for name in ZOO}
    record = {"signatures": signatures(), "flags": flags(), "attributes": fits}
    write(FOLDER / f"interface-{sys.argv[1]}.json", record)
