"""What every page shares: its template, its numbers and its pictures."""

import base64
import io
import os
import platform
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata

import numpy as np

from bayesclf._base import Array
from bayesclf._replacing import replacing
from bayesclf._types import Label
from bayesclf.errors import _listing

_PACKAGES = ("bayesclf", "numpy", "scipy", "pandas", "scikit-learn", "jax", "numpyro")


def filled(template: str, notes: Iterable[str], **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesclf._study.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    versions = {"Python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    listed = [notes] if isinstance(notes, str) else list(notes)
    return environment.get_template(template).render(values, notes=listed, versions=versions)


def write(path: str | os.PathLike[str], page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def described_label(positive: Label | None, classes: Sequence[Label], counts: Array) -> Label:
    """The class that a page is about: ``positive``, or else 1 of 0 and 1, or else the rarest."""
    if positive is not None and (len(classes) != 2 or positive not in classes):
        raise ValueError(
            f"The positive class must be one of two; got {positive!r}, and the classes are "
            f"{_listing(classes)}."
        )
    if positive is not None or list(classes) == [0, 1]:
        return classes[classes.index(1 if positive is None else positive)]
    return classes[-1 - int(np.where(counts > 0, counts, np.inf)[::-1].argmin())]


def _number(value: float, spec: str = ".3g") -> str:
    return "–" if np.isnan(value) else format(value, spec).replace("-", "−")


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "unknown"


def svg(draw: Callable[..., object], height: float = 3.8) -> str:
    """A picture as a data address. It bypasses pyplot, so no window or notebook shows it."""
    from matplotlib import style
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    # The browser sets the text, since its fonts cover scripts that Matplotlib's do not.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "bayesclf"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((4.5, height - 0.55))  # the labels go around it
        draw(ax=figure.add_axes((0, 0, 1, 1)))
        figure.savefig(buffer, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
