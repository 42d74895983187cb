"""What a fit says about its parameters."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from bayesclf._base import T, check_number
from bayesclf._coin.estimator import BetaBinomial
from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._tables.levels import level_text
from bayesclf._types import Keyed
from bayesclf._workflow.estimator import Estimator
from bayesclf.errors import _listing
from bayesclf.plots._canvas import GUIDE, axes, by_name, legend, line, literal, points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 100


def coin(model: BetaBinomial, *, ax: "Axes | None" = None) -> "Axes":
    """A fitted ``BetaBinomial``'s prior, likelihood and exact posterior, and three estimates of p.

    The likelihood is scaled to unit area. An estimate that is not unique is left out.
    """
    if not isinstance(model, BetaBinomial):
        raise ValueError(f"coin needs a fitted bayesclf.BetaBinomial; got {model!r}.")
    check_is_fitted(model)
    heads, tails = model.successes_, model.trials_ - model.successes_
    a, b = model.a + heads, model.b + tails
    curves = {
        "prior": (model.a, model.b),
        "likelihood (scaled)": (heads + 1, tails + 1),
        "posterior": (a, b),
    }
    ax, entries, top = axes(ax), [], 0.0
    for k, (name, counts) in enumerate(curves.items()):
        law = stats.beta(*counts)
        even = np.linspace(0.002, 0.998, 499)
        # Many flips make a peak narrower than an even grid's step.
        peak = law.mean() + law.std() * np.linspace(-6, 6, 241)
        p = np.union1d(even, peak[(peak > 0) & (peak < 1)])
        entries.append((ax.plot(p, law.pdf(p), **line(2 - k) | {"marker": ""})[0], name))
        top = max(top, law.pdf(p).max() if min(counts) >= 1 else 2 * law.pdf(law.mean()))
    estimates = {
        "ML": _mode(heads + 1, tails + 1),
        "MAP": _mode(a, b),
        "posterior mean": a / (a + b),
    }
    for k, (name, at) in enumerate(estimates.items()):
        if at is not None:
            height = stats.beta.pdf(at, *curves["posterior" if k else "likelihood (scaled)"])
            look = points((1, 0, 6)[k]) | {"markersize": 7, "markevery": [1], "linewidth": 0.8}
            stem = ax.plot([at, at], [0, min(height, top)], clip_on=False, **look)[0]
            entries.append((stem, f"{name} = {at:.3g}"))
    ax.set(xlim=(0, 1), ylim=(0, 1.08 * top), ylabel="density")
    ax.set_xlabel(f"probability of success, after {heads:,} in {model.trials_:,} trials")
    legend(ax, entries, beside=True)
    return ax


def _mode(a: float, b: float) -> float | None:
    if a > 1 and b > 1:
        return (a - 1) / (a + b - 2)
    return None if a == b or max(a, b) < 1 else float(a > b)


def coefficients(
    models: Estimator | Keyed[object, Estimator],
    *,
    names: str | Iterable[str] | None = None,
    prob: float = 0.95,
    exponentiate: bool = False,
    per_sd: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Estimates and ``prob`` intervals from ``summary()``, side by side, in the user's units.

    Parameters
    ----------
    models : a fitted model, or a dict of them by name, such as one per engine.
    names : the rows of ``summary()`` to draw, in order. The default is all but the intercepts.
    exponentiate : draw odds ratios, on a log axis. Rows that are no coefficients are left out.
    per_sd : scale each coefficient to one sd of its column, or to the step of a two-valued one.
    """
    check_number("prob", prob, above=0, below=1)
    named = by_name(models, "summary", "a fitted bayesclf model")
    for name, model in named.items():
        check_is_fitted(model)
        if hasattr(model, "kernel_"):
            raise ValueError(f"{name!r} is a kernel model, which has no coefficients.")
    if len({tuple(m.classes_.tolist()) for m in named.values() if hasattr(m, "classes_")}) > 1:
        raise ValueError("The models' classes_ differ, so their coefficients cannot be compared.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is no interval")  # the legend says so
        frames = {name: model.summary(prob) for name, model in named.items()}
    for name, model in named.items() if exponentiate or per_sd else ():
        frames[name] = _rescaled(model, frames[name], per_sd, exponentiate)
    known = list(dict.fromkeys(row for frame in frames.values() for row in frame.index))
    if names is None:
        names = [row for row in known if row.partition("[")[0] != "intercept"] or known
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [row for row in names if row not in known]:
        raise ValueError(f"names has {_listing(unknown)}; the parameters are {_listing(known)}.")
    if not 0 < len(names) <= _MOST_ROWS:
        raise ValueError(
            f"One picture holds 1 to {_MOST_ROWS} coefficients, not {len(names):,}. Choose some "
            "with names=[...]."
        )
    rows = {name: frame[~frame.index.duplicated()].reindex(names) for name, frame in frames.items()}
    ax = intervals(rows, ax, null=float(exponentiate))
    if exponentiate:
        log_axis(ax)
    first = next(iter(named.values()))
    binary = hasattr(first, "coef_") and len(getattr(first, "classes_", ())) == 2
    about = f" for class {literal(first.classes_[1])}" if binary else ""
    is_logit = all(getattr(model, "link", "logit") == "logit" for model in named.values())
    what = ("odds ratio" if is_logit else "exp(estimate)") if exponentiate else "estimate"
    ax.set_xlabel(f"{what}{' per sd' * per_sd}{about}, with {100 * prob:g}% interval")
    return ax


def _rescaled(
    model: Estimator, frame: pd.DataFrame, per_sd: bool, exponentiate: bool
) -> pd.DataFrame:
    """The rows of the coefficients."""
    estimate = model._fitted().estimate()
    if "coef" not in estimate:
        raise ValueError(f"{type(model).__name__} has no coefficients to rescale.")
    sites = sorted(estimate, key=lambda site: site != "intercept")
    sizes = np.cumsum([0, *(np.size(estimate[site]) for site in sites)])
    at, coef = sizes[sites.index("coef")], estimate["coef"]
    frame = frame.iloc[at : at + coef.size][["estimate", "lower", "upper"]]
    if per_sd and isinstance(model, LinearEstimator):
        frame = frame.mul(model._spreads().repeat(coef.size // len(coef)), axis=0)
    return np.exp(frame) if exponentiate else frame


def log_axis(ax: "Axes") -> None:
    """With ticks that read as plain ratios."""
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 0.9 else ()
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if steps else ticker.MaxNLocator(6))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def intervals(
    frames: dict[T, pd.DataFrame], ax: "Axes | None", null: float | None = 0.0, widest: int = 30
) -> "Axes":
    """Frames of ``estimate``, ``lower`` and ``upper`` on one index, which reads downward."""
    index = next(iter(frames.values())).index
    ax = axes(ax, 1.4 + len(index) * (0.2 + 0.08 * len(frames)))
    if null is not None:
        ax.axvline(null, **GUIDE)
    entries = []
    for k, (name, frame) in enumerate(frames.items()):
        at = np.arange(len(index)) + 0.7 * ((k + 0.5) / len(frames) - 0.5)
        ax.hlines(at, frame["lower"], frame["upper"], color=points(k)["color"])
        dots = ax.plot(frame["estimate"].to_numpy(), at, linestyle="", **points(k))[0]
        entries.append((dots, f"{name} (no interval)" if frame["lower"].isna().all() else name))
    ax.set_yticks(range(len(index)), [literal(level_text(name), widest) for name in index])
    ax.set_ylim(len(index) - 0.5, -0.5)
    if len(frames) > 1:
        legend(ax, entries, beside=True)
    return ax
