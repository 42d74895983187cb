"""How a fit comes about: what is minimised, how fast, and how hard it is regularised."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.base import BaseEstimator

from bayesclf._base import check_option, generator
from bayesclf._tables.labels import count_rows, read_labels
from bayesclf._types import Folds, Keyed, RandomState, TableLike, Target
from bayesclf._workflow.estimator import Fitted
from bayesclf.losses import Loss, LossArgument, _resolve
from bayesclf.plots._canvas import GUIDE, axes, by_name, legend, line, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USUAL = ("zero_one", "hinge", "logistic", "squared_hinge", "exponential", "sigmoid")


def losses(
    losses: LossArgument | Sequence[LossArgument] | Mapping[str, LossArgument] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Losses against the margin y·f, from -3 to 3. One that is not symmetric is drawn for y = +1.

    ``losses`` holds names or objects of ``bayesclf.losses``, or is a dict of them by label.
    """
    given = _USUAL if losses is None else [losses] if isinstance(losses, str | Loss) else losses
    pairs = given.items() if isinstance(given, Mapping) else [(loss, loss) for loss in given]
    named = [(str(name).removesuffix("()"), _resolve(loss)) for name, loss in pairs]
    if not named:
        raise ValueError("losses is empty. Pass names such as ['hinge', 'logistic'].")
    margin = np.arange(-600, 601) / 200
    ax, entries = axes(ax), []
    ax.axvline(0, **GUIDE)
    for k, (name, loss) in enumerate(named):
        values = loss(np.ones_like(margin), margin)
        entries.append((ax.plot(margin, values, markevery=(25 * k % 150, 150), **line(k))[0], name))
    ax.set(xlim=(-3, 3), ylim=(-0.1, 4), xlabel="margin y·f", ylabel="loss")
    legend(ax, entries)
    return ax


def convergence(models: Fitted | Keyed[object, Fitted], *, ax: "Axes | None" = None) -> "Axes":
    """Each fit's objective above the lowest that any reached, by iteration, on a log scale.

    ``models`` is a fitted model, or a dict of them by name. They should share their data, loss and
    prior, so that they minimise the same thing. A gap below rounding error is drawn at that level.
    """
    named = by_name(models, "diagnostics_", "a fitted bayesclf model")
    for name, model in named.items():
        if model.diagnostics_.r_hat is not None or not len(model.diagnostics_.history):
            raise ValueError(
                f"{name!r} was not fitted by an optimiser, so it has no objective to follow. For "
                "MCMC, see check() or ArviZ's trace plot."
            )
    histories = {name: model.diagnostics_.history for name, model in named.items()}
    least = min(np.nanmin(history) for history in histories.values())
    floor = 1e-14 * max(abs(least), 1.0)
    ax, entries = axes(ax), []
    for k, (name, history) in enumerate(histories.items()):
        gaps = np.maximum(history - least, floor)
        entries.append((ax.plot(gaps, markevery=1 + len(gaps) // 15, **line(k))[0], name))
    ax.set(yscale="log", xlabel="iteration", ylabel="objective above the lowest reached")
    if max(map(len, histories.values())) > 100:
        ax.set_xscale("symlog", linthresh=10)  # Newton's few steps stay visible beside thousands
        ax.set_xlim(left=0)
    else:
        ax.locator_params(axis="x", integer=True)
    legend(ax, entries)
    return ax


def validation_curve(
    model: BaseEstimator,
    X: TableLike,
    y: Target,
    *,
    param_name: str,
    param_range: ArrayLike,
    measure: Literal["log_loss", "accuracy"] = "log_loss",
    cv: int | Folds = 5,
    groups: Target | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    ax: "Axes | None" = None,
) -> "Axes":
    """Training and held-out scores against one parameter: their mean and range over the folds.

    Both are poor where the model underfits, and they part where it overfits.

    Parameters
    ----------
    param_name, param_range : such as "prior__scale", "kernel__gamma" or "C", and numbers to try.
    measure : "log_loss", or "accuracy", which needs no probabilities.
    cv, groups : a number of stratified folds or a scikit-learn splitter, and rows not to split.
    n_jobs : parallel fits, as in joblib.
    random_state : fixes the folds.
    """
    from sklearn.metrics import log_loss, make_scorer

    check_option("measure", measure, ("log_loss", "accuracy"))
    if not hasattr(model, "get_params") or param_name not in model.get_params():
        raise ValueError(
            f"{model!r} has no parameter {param_name!r}. A nested one needs its object: "
            "'prior__scale' needs prior=Normal(1.0), and 'kernel__gamma' needs kernel=RBF()."
        )
    if measure == "log_loss" and not hasattr(model, "predict_proba"):
        raise ValueError(f"{model!r} gives no probabilities. Pass measure='accuracy'.")
    values = np.asarray(param_range)
    numeric = values.ndim == 1 and values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not numeric or len(values) < 2:
        raise ValueError(f"param_range must be two or more finite numbers; got {param_range!r}.")
    values, y = np.sort(values), read_labels(y, count_rows(X))
    if isinstance(cv, int | np.integer):
        drawn = int(generator(random_state).integers(2**31))
        seed = random_state if isinstance(random_state, int | np.integer) else drawn
        kind = "StratifiedKFold" if groups is None else "StratifiedGroupKFold"
        cv = getattr(model_selection, kind)(cv, shuffle=True, random_state=seed)
    scorer = make_scorer(log_loss, response_method="predict_proba", labels=np.unique(y))
    found = model_selection.validation_curve(
        model,
        X,
        y,
        param_name=param_name,
        param_range=values.tolist(),
        groups=groups,
        cv=cv,
        scoring=scorer if measure == "log_loss" else measure,
        n_jobs=n_jobs,
        error_score="raise",
    )
    ax, entries = axes(ax), []
    for k, (name, scores) in enumerate(zip(("training", "held out"), found, strict=True)):
        ends = scores.min(axis=1), scores.max(axis=1)
        ax.fill_between(values, *ends, color=line(k)["color"], alpha=0.12, linewidth=0)
        entries.append((ax.plot(values, scores.mean(axis=1), **line(k))[0], name))
    best = values[(np.argmin if measure == "log_loss" else np.argmax)(found[1].mean(axis=1))]
    entries.append((ax.axvline(best, **GUIDE), f"best: {best:.3g}"))
    ax.set(xlabel=literal(param_name), ylabel=measure.replace("_", "-"))
    if values[-1] > 20 * values[0] > 0:
        ax.set_xscale("log")
    legend(ax, entries)
    return ax
