"""What the pictures share: axes, series told apart without colour, and text that stays text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Okabe and Ito's palette, less its faint yellow. The lengths are coprime, so 63 series differ.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "o^sDvPX<>"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}


def axes(ax: Any, height: float = 4.4) -> Any:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one Matplotlib Axes, or None; got {type(ax).__name__}.")
    return ax


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def points(k: int) -> dict[str, Any]:
    return {"color": colour(k), "marker": MARKERS[k % len(MARKERS)], "markersize": 5}


def line(k: int) -> dict[str, Any]:
    return points(k) | {"linestyle": DASHES[k % len(DASHES)], "linewidth": 1.5}


def band(ax: "Axes", frame: pd.DataFrame, look: dict[str, Any], alpha: float = 0.2) -> "Line2D":
    """A frame's ``estimate`` along its index, shaded from ``lower`` to ``upper``."""
    ends = frame["lower"], frame["upper"]
    ax.fill_between(frame.index, *ends, color=look["color"], alpha=alpha, linewidth=0)
    look = look | {"marker": ""}
    return ax.plot(frame.index, frame["estimate"], **look)[0]


def literal(text: Any, most: int = 40) -> str:
    """A user's text on one line, cut in the middle if long, and never read as mathtext."""
    from matplotlib import rcParams

    shown = "".join(c if c.isprintable() else " " for c in str(text))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"
    return shown.replace("$", r"\$") if rcParams["text.parse_math"] else shown


def legend(ax: Any, entries: list[tuple[Any, Any]], beside: bool = False) -> None:
    """A legend of (artist, label). A long one goes beside the axes, where it hides nothing."""
    if not entries:
        return
    outside = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    place = outside if beside or len(entries) > 8 else {"loc": "best"}
    # Labels are set afterwards because Matplotlib may drop those that start with an underscore.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["?"] * len(entries),
        fontsize="small",
        ncols=1 + (len(entries) - 1) // 20,
        **place,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set_text(literal(label))


def by_name(models: Any, needs: str, kind: str) -> dict[Any, Any]:
    """One model or a dict of them as a dict, each having the attribute ``needs``."""
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    if not named:
        raise ValueError(f"models is empty. Pass {kind}, or a dict of them by name.")
    for name, model in named.items():
        if not hasattr(model, needs):
            raise ValueError(f"{name!r} has no {needs}. Pass {kind}, or a dict of them by name.")
    return named
