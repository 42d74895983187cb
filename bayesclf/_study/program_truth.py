"""Data drawn from a user's program, at stated true values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from bayesclf._base import Array, Sites
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._programs.model import log_prior_at
from bayesclf._programs.program import UserProgram
from bayesclf._study.truth import Sample, require_names
from bayesclf._tables.table import Table
from bayesclf._types import TableLike
from bayesclf._workflow.estimator import Estimator
from bayesclf._workflow.summary import row_names
from bayesclf.errors import UnsupportedError, _listing


@dataclass(frozen=True)
class ProgramTruth:
    """A data set has new labels, and new cells in the ``columns`` that each site of x observes."""

    table: Table
    program: UserProgram
    matrix: Array
    columns: dict[str, Array]
    sites: Sites
    values: dict[str, float]  # what each fit should find

    notes = ()

    @classmethod
    def of(cls, model: NumPyroClassifier, X: TableLike, truth: Mapping[str, object]) -> Self:
        from bayesclf._programs.layout import read_program
        from bayesclf._programs.survey import observed_columns

        table, call, matrix = model._unfitted(X)
        program, trace = read_program(call, matrix, np.zeros(len(matrix), dtype=int))
        observed, columns = observed_columns(program), {}
        assert call.inputs is not None
        plain = np.isin(call.inputs.names, table.names)
        for name in program.observed:
            if isinstance(at := observed.get(name, ""), str) or not plain[at].all():
                raise UnsupportedError(
                    f"simulate draws new columns at the site {name!r}, which must therefore observe "
                    "them as they stand: not through a factor, indicators or a transformation."
                )
            columns[name] = at
        by_row, names = {*program.axes, *program.recorded}, dict[str, list[str]]()
        for name, site in trace.items():
            if name not in by_row and not site.get("is_observed"):
                names[name] = row_names(name, site["shape"], program.dims.get(name), program.coords)
        shapes = {k: trace[k]["shape"] for k in names if trace[k]["type"] == "sample"}
        sites = _read(truth, shapes, names)
        densities = log_prior_at(program, {k: v[None] for k, v in sites.items()}, matrix)
        if impossible := [name for name, own in densities.items() if not own[0] > -np.inf]:
            raise ValueError(f"The truth is outside the support of {_listing(impossible)}.")
        source = cls(table, program, matrix, columns, sites, {})
        found = source._drawn(0)[1]
        for name, own in names.items():
            source.values.update(zip(own, found[name].ravel().tolist(), strict=True))
        return source

    def _drawn(self, seed: int) -> tuple[Array, Sites]:
        from bayesclf._core.compiled import evaluated
        from bayesclf._programs.gaps import without_gaps
        from bayesclf._programs.simulation import forwards

        data = {"X": without_gaps(self.program, self.matrix)["X"]}
        run = partial(forwards, self.program, self.columns)
        return evaluated(
            run, data, self.program.kept("forwards"), sites=self.sites, seed=np.array(seed)
        )

    def sample(self, rng: np.random.Generator) -> Sample:
        """A gap stays a gap."""
        (X, values), inputs = self._drawn(int(rng.integers(2**31))), self.program.call.inputs
        if not self.columns or inputs is None:
            return self.table, values["y"], None
        drawn = inputs.restore(np.where(np.isnan(self.matrix), np.nan, X))
        names = self.table.names
        cells = {
            name: drawn[name].array if name in drawn else self.table.column(j).array
            for j, name in enumerate(names)
        }
        return Table(pd.DataFrame(cells), names), values["y"], None

    def estimates(self, fitted: Estimator, prob: float) -> pd.DataFrame:
        return fitted.summary(prob)[["estimate", "lower", "upper"]]


def _read(
    truth: Mapping[str, object],
    shapes: Mapping[str, tuple[int, ...]],
    names: Mapping[str, list[str]],
) -> Sites:
    """A site is stated whole, or by its rows of ``summary``. Deterministic ones follow from those."""
    derived = {key for name, own in names.items() if name not in shapes for key in (name, *own)}
    keys = {name: [name] if name in truth else names[name] for name in shapes}
    require_names([k for k in truth if k not in derived], [k for own in keys.values() for k in own])
    sites = {}
    for name, shape in shapes.items():
        try:
            given = (
                truth[name] if name in truth else np.reshape([truth[k] for k in keys[name]], shape)
            )  # type: ignore[arg-type]
            sites[name] = np.broadcast_to(np.array(given, dtype=float), shape)
        except (TypeError, ValueError):
            raise ValueError(f"truth[{name!r}] must be numbers of shape {shape}.") from None
    return sites
