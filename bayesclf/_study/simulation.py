"""Whether estimates are biased and intervals cover, by refitting to outcomes of known truth."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from bayesclf._base import Array, check_number, check_option, generator
from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._study.candidates import candidates
from bayesclf._study.curves import Function
from bayesclf._study.jobs import count_notes, run_all
from bayesclf._study.program_truth import ProgramTruth
from bayesclf._study.truth import Stated, Truth
from bayesclf._study.verdict import plain_names
from bayesclf._types import Auto, Keyed, RandomState, TableLike
from bayesclf._workflow.frames import Summary
from bayesclf.errors import SeparationWarning, UnsupportedError, _listing
from bayesclf.inference import InferenceArgument
from bayesclf.plots._parameters import intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.95
_MEASURES = {
    "bias": ("bias", 0.0),
    "rmse": ("root mean squared error", 0.0),
    "coverage": ("coverage of the 95% interval", _LEVEL),
    "width": ("width of the 95% interval", 0.0),
}


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """How each engine's estimates fell around the truth.

    Attributes
    ----------
    table : a row per engine and parameter. It has the ``truth``; the ``bias``, ``rmse``, and the 95%
        interval's ``coverage`` and mean ``width``, each with its Monte Carlo error (``bias_se`` and
        so on); and how many fits ``failed``, of which so many were ``separated``. Failed fits are
        left out of the other columns, and a fit with no interval is left out of the interval's.
    estimates : a row per engine, repeat and parameter, with ``estimate``, ``lower`` and ``upper``.
    """

    table: pd.DataFrame
    estimates: pd.DataFrame
    _names: dict[str, str]

    def plot(
        self,
        measure: Literal["bias", "rmse", "coverage", "width"] = "bias",
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw one measure by parameter and engine, with two Monte Carlo errors."""
        check_option("measure", measure, _MEASURES)
        value, reach = self.table[measure], 2 * self.table[f"{measure}_se"]
        frame = pd.DataFrame({"estimate": value, "lower": value - reach, "upper": value + reach})
        text, null = _MEASURES[measure]
        drawn = intervals({own: frame.loc[name] for name, own in self._names.items()}, ax, null)
        drawn.set_xlabel(f"{text}, ± 2 Monte Carlo errors")
        return drawn

    def _shown(self) -> pd.DataFrame:
        return self.table[[name for name in self.table if not name.endswith("_se")]]

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> str:
        return self._shown()._repr_html_() + "<p>The Monte Carlo errors are in table.</p>"


def simulate(
    model: LinearEstimator | NumPyroClassifier,
    X: TableLike,
    truth: Keyed[str, ArrayLike | Function],
    *,
    inference: InferenceArgument | Sequence[InferenceArgument] | None = None,
    repeats: int = 200,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool | Auto = "auto",
) -> Simulation:
    """Draw outcomes from true values on the rows ``X``, refit, and measure bias and coverage.

    Every engine gets the same data sets. Groups get new effects in each.

    Parameters
    ----------
    model : a ``LogisticRegression``, an ``OrdinalRegression`` or a ``LinearRegression``, with or
        without a formula; or a ``NumPyroClassifier``. A generative program also draws the columns
        that it observes.
    truth : a value for each row of the model's ``summary``, by its name. In place of its rows, a
        smooth takes a function, as in ``{"s(x)": np.sin}``. More than two unordered classes are
        measured against the first that it names. A program's site may be stated whole, as an array.
    inference : the engines to run. The default is all that the model supports.
    n_jobs, progress : as for ``compare``.

    Examples
    --------
    >>> import bayesclf as bc
    >>> X, truth = np.linspace(-2, 2, 100)[:, None], {"intercept": 0, "x0": 1}
    >>> simulate(bc.LogisticRegression(), X, truth, inference="ml", repeats=20).table.index.tolist()
    [('ml', 'intercept'), ('ml', 'x0')]
    """
    check_number("repeats", repeats, at_least=2, whole=True)
    is_linear = isinstance(model, LinearEstimator) and model.kernel is None
    if not (is_linear or isinstance(model, NumPyroClassifier)) or model._no_likelihood():
        raise UnsupportedError(
            "simulate needs a NumPyroClassifier, or a LogisticRegression, OrdinalRegression or "
            f"LinearRegression with no kernel, whose coefficients can be stated; got {model!r}."
        )
    if not isinstance(truth, Mapping | pd.Series):
        raise ValueError(f"truth must be a dict by the names of summary's rows; got {truth!r}.")
    stated = dict(truth.items())
    if isinstance(model, OrdinalRegression) and model.order is None:
        model = clone(model).set_params(order=_order(stated))
    source = (
        Truth.of(model, X, stated)
        if isinstance(model, LinearEstimator)
        else ProgramTruth.of(model, X, stated)
    )
    named = candidates(model, inference, 0)
    seeds = generator(random_state).integers(2**31, size=repeats).tolist()
    jobs = [(name, seed) for name in named for seed in seeds]
    tasks = [partial(_attempt, named[name], source, seed) for name, seed in jobs]
    results, true = run_all(tasks, n_jobs, progress), pd.Series(source.values, dtype=float)
    runs = {name: results[k * repeats : (k + 1) * repeats] for k, name in enumerate(named)}
    tables = {
        name: _measures(own, true.to_numpy()).set_axis(true.index) for name, own in runs.items()
    }
    notes = [
        f"{name}: {count} of {repeats} fits. {note}"
        for name, own in runs.items()
        for note, count in Counter(count_notes(run.notes for run in own)).most_common(3)
    ]
    index = pd.MultiIndex.from_product(
        [list(named), range(repeats), true.index], names=["engine", "repeat", "parameter"]
    )
    table = Summary(pd.concat(tables, names=["engine", "parameter"]))
    return Simulation(
        table.noted(
            [f"{repeats:,} data sets of {source.table.shape[0]:,} rows."], [*source.notes, *notes]
        ),
        pd.DataFrame(
            np.vstack([run.values for run in results]), index, ["estimate", "lower", "upper"]
        ),
        plain_names(named),
    )


def _order(truth: Stated) -> list[str]:
    """The classes that the cutpoints' names, such as "Low|Medium", lie between."""
    names = [name for name in truth if "|" in name and not name.startswith(("sd(", "cor("))]
    if not names:
        raise ValueError(
            "truth has no cutpoints, such as 'Low|Medium', so the classes are unknown."
        )
    for name in names:
        check_number(f"truth[{name!r}]", truth[name])
    names.sort(key=lambda name: cast(float, truth[name]))
    return list(dict.fromkeys(part for name in names for part in name.split("|")))


@dataclass(frozen=True)
class _Run:
    values: Array  # (parameters, 3); NaN where the fit failed
    is_separated: bool
    notes: list[str]


def _attempt(model: LinearEstimator, source: Truth | ProgramTruth, seed: int) -> _Run:
    names = list(source.values)
    values, notes = np.full((len(names), 3), np.nan), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            fitted = clone(model).set_params(random_state=seed, keep_data=False)
            table = source.estimates(
                fitted.fit(*source.sample(np.random.default_rng(seed))), _LEVEL
            )
            found = table.reindex(names).to_numpy()
            # A sampler that falls short of its checks still gives an estimate, and its warning counts.
            if fitted.diagnostics_.converged or fitted.diagnostics_.engine == "mcmc":
                values = found
            if lacking := [name for name in names if name not in table.index]:
                notes.append(f"The outcomes lacked a class, which left no {_listing(lacking)}.")
        except ValueError as error:  # as when a data set has only one class
            notes.append(f"Failed: {error}")
    said = [own for own in caught if issubclass(own.category, UserWarning)]
    is_separated = any(own.category is SeparationWarning for own in said)
    return _Run(values, is_separated, notes + [str(own.message) for own in said])


def _measures(runs: list[_Run], truth: Array) -> pd.DataFrame:
    estimate, lower, upper = np.transpose([run.values for run in runs], (2, 0, 1))
    failed = np.isnan(estimate)
    by_run = {
        "bias": estimate - truth,
        "rmse": (estimate - truth) ** 2,
        "coverage": np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper)),
        "width": upper - lower,
    }
    table = pd.DataFrame({"truth": truth})
    for name, values in by_run.items():
        kept = pd.DataFrame(values).mask(failed)
        table[name], table[f"{name}_se"] = kept.mean(), kept.sem()
    table["rmse"] **= 0.5
    table["rmse_se"] /= 2 * table["rmse"]
    return table.assign(failed=failed.sum(axis=0), separated=sum(run.is_separated for run in runs))
