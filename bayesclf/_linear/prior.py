"""A user's ``prior`` argument, as a location and a scale for each column."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.linalg import inverse_root
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf.errors import DataWarning, UnsupportedError, _listing, _warn
from bayesclf.priors import Flat, HalfNormal, Jeffreys, Normal, Orthogonal, Prior, TermScales

REST = "*"
WEAK = 2.5

# The ``prior`` argument of a linear model.
PriorArgument = Prior | Literal["auto", "weak"] | Mapping[str, Prior | Literal["auto", "weak"]]
ScalePriorArgument = HalfNormal | Literal["auto"] | Mapping[str, HalfNormal | Literal["auto"]]


@dataclass(frozen=True)
class PriorSpec:
    """The priors that a user asked for. ``default`` is None where its scales are to be learned."""

    named: dict[Any, Prior]
    default: Prior | None
    intercept: Prior | None  # None without an intercept
    is_mapping: bool = False
    may_pool: bool = False  # the default stands in for "auto" in a formula that is yet to be read

    @classmethod
    def read(
        cls, prior: object, intercept_prior: object, fit_intercept: bool, weak: float = WEAK
    ) -> "PriorSpec":
        """``weak`` is the scale that "weak" stands for."""
        is_mapping = isinstance(prior, Mapping)
        given = {
            key: Orthogonal(weak) if mentions_weak(value) else value
            for key, value in (prior if isinstance(prior, Mapping) else {REST: prior}).items()
        }
        default_prior = given.pop(REST, "auto")
        default_prior = (
            None
            if isinstance(default_prior, str) and default_prior == "auto"
            else _checked("prior", default_prior, True)
        )
        named = {key: _checked(f"prior[{key!r}]", value) for key, value in given.items()}
        if intercept_prior is not None and not fit_intercept:
            raise ValueError("intercept_prior is given, but fit_intercept is False.")
        intercept = Flat() if intercept_prior is None else intercept_prior
        intercept = _checked("intercept_prior", intercept)
        others = [*named.values(), intercept]
        if any(isinstance(p, TermScales) for p in others):
            raise UnsupportedError(
                "TermScales covers whole tables. Give it as prior, or under '*'."
            )
        if any(p._joint for p in others) or (
            isinstance(default_prior, Jeffreys) and (named or intercept._proper)
        ):
            raise UnsupportedError(
                "Jeffreys covers all coefficients and the intercept at once, and no prior that ties "
                "coefficients together can be given by name or to the intercept."
            )
        return cls(named, default_prior, intercept if fit_intercept else None, is_mapping)

    @property
    def families(self) -> list[Prior]:
        given = [self.default or Normal(), *self.named.values(), self.intercept]
        return [prior for prior in given if prior is not None]

    @property
    def by_terms(self) -> bool:
        """Whether the default prior is on terms, and not on each coefficient."""
        return self.default is None or isinstance(self.default, TermScales)

    def without_priors(self) -> "PriorSpec":
        return PriorSpec({}, Flat(), self.intercept and Flat())

    def by_columns(self) -> "PriorSpec":
        """For columns of which none contains another, where ``Orthogonal`` is a plain Normal."""

        def plain(prior: Prior) -> Prior:
            return Normal(prior.scale, standardize=True) if isinstance(prior, Orthogonal) else prior

        named = {name: plain(prior) for name, prior in self.named.items()}
        return replace(self, named=named, default=self.default and plain(self.default))

    def transformed(self, loc: float, scale: float, shift: float) -> "PriorSpec":
        """For a target in other units: ``loc`` and ``scale`` multiply, and the intercept shifts."""

        if (loc, scale, shift) == (1, 1, 0):
            return self

        def moved(prior: Any, shift: float = 0.0) -> Any:
            if prior is None or not prior._proper or prior._hierarchical:
                return prior
            prior = copy.copy(prior)
            prior.loc, prior.scale = prior.loc * loc + shift, prior.scale * scale
            return prior

        named = {name: moved(prior) for name, prior in self.named.items()}
        return replace(
            self, named=named, default=moved(self.default), intercept=moved(self.intercept, shift)
        )

    def reported(self, learned: Prior) -> Prior | dict[str, Prior]:
        """The argument that gives the same fit without learning anything."""
        default_prior = self.default or learned
        return {**self.named, REST: default_prior} if self.is_mapping else default_prior


@dataclass(frozen=True)
class ColumnPriors:
    """Column j has ``families[family[j]]``, ``loc[j]`` and ``scale[j]``. Family 0 is the default.

    Each column of ``shared``, times one more standard normal, is added to that family's weights.
    """

    families: tuple[Prior, ...]
    family: Array
    loc: Array
    scale: Array
    shared: Array | None = None

    @property
    def proper(self) -> Array:
        return np.array([family._proper for family in self.families])[self.family]

    @property
    def precision(self) -> Array:
        """That of a Normal with the same scale; zero where the prior is improper."""
        return self.proper / self.scale**2

    @cached_property
    def _lower(self) -> Array:
        roots = np.empty((0, 0)) if self.shared is None else self.shared / self.scale[:, None]
        return np.linalg.cholesky(np.eye(roots.shape[1]) + roots.T @ roots)

    @cached_property
    def ties(self) -> Array | None:
        """U, for which the whole precision is diag(``precision``) - U Uᵀ."""
        if self.shared is None:
            return None
        return self.shared / self.scale[:, None] ** 2 @ inverse_root(self._lower)

    def learned_pull(self, weights: Array) -> Array:
        """The precision of family 0, times ``weights`` (columns, scores)."""
        pull = (self.precision * (self.family == 0))[:, None] * weights
        return pull if self.ties is None else pull - self.ties @ (self.ties.T @ weights)

    @property
    def log_peak(self) -> float:
        peaks = np.array([family._log_peak() for family in self.families])[self.family]
        own = np.sum(peaks - np.log(self.scale), where=self.proper)
        return float(own - np.log(self._lower.diagonal()).sum())

    def log_shape(self, changes: Array) -> Array:
        """The log density less ``log_peak``, of (draws, columns, outputs) away from ``loc``."""
        u = changes / self.scale[:, None]
        parts = (own._log_shape(u[:, self.family == k]) for k, own in enumerate(self.families))
        tied = 0.0 if self.ties is None else np.sum((self.ties.T @ changes) ** 2, axis=(1, 2)) / 2
        return np.sum([*parts], axis=0) + tied

    @property
    def used(self) -> list[Prior]:
        return [self.families[k] for k in np.unique(self.family)]

    def rescaled(self, by_weight: Array | float, by_direction: Array) -> "ColumnPriors":
        """With the scales of family 0 multiplied."""
        shared = self.shared * by_direction if by_direction.size else self.shared
        return replace(
            self, scale=self.scale * by_weight ** (1.0 * (self.family == 0)), shared=shared
        )


def read_scale_prior(scale_prior: object) -> dict[str, HalfNormal | None]:
    """By name, always with one for the rest. None stands for "auto"."""
    named = scale_prior if isinstance(scale_prior, Mapping) else {REST: scale_prior}
    found: dict[str, HalfNormal | None] = {}
    for key, prior in {REST: "auto", **named}.items():
        if isinstance(prior, str) and prior == "auto":
            found[key] = None
            continue
        if not isinstance(prior, HalfNormal):
            raise ValueError(
                "scale_prior must be 'auto', a bayesclf.priors.HalfNormal, or a dict of them by "
                f"group or smooth; got {prior!r}."
            )
        prior._validate()
        found[key] = prior
    return found


def mentions_weak(prior: object) -> bool:
    given = prior.values() if isinstance(prior, Mapping) else [prior]
    return any(isinstance(value, str) and value == "weak" for value in given)


def leaves_rest_auto(prior: object) -> bool:
    rest = prior.get(REST, "auto") if isinstance(prior, Mapping) else prior
    return isinstance(rest, str) and rest == "auto"


def weak_for_auto(prior: object) -> object:
    """With "weak" wherever "auto" is written or implied."""
    if isinstance(prior, list):
        return [weak_for_auto(part) for part in prior]
    if isinstance(prior, Mapping):
        return {REST: "weak"} | {key: weak_for_auto(value) for key, value in prior.items()}
    return "weak" if isinstance(prior, str) and prior == "auto" else prior


def assign(spec: PriorSpec, encoder: Encoder | FormulaEncoder) -> Array:
    """Each matrix column's family: 0 for the rest, else 1 + its place among the named priors."""
    columns, names = encoder.columns, encoder.names
    family_of = np.zeros(len(names), dtype=int)
    if not spec.named:
        return family_of
    sizes = [len(group) for group in encoder.outputs()]
    ends = np.cumsum(sizes)
    # A numeric column's name does not cover its indicator of gaps, which has other units.
    spans = {c: slice(end - size, end) for c, size, end in zip(columns, sizes, ends, strict=True)}
    spans |= {name: slice(j, j + 1) for j, name in enumerate(names)}
    if unknown := [key for key in spec.named if key not in spans]:
        raise ValueError(
            f"prior names {_listing(unknown)}, but the known names are {_listing(spans, 40)} "
            f"and {REST!r} for the rest. The intercept's prior is intercept_prior."
        )
    widest_first = sorted(enumerate(spec.named, 1), key=lambda item: item[1] not in columns)
    for family, key in widest_first:
        family_of[spans[key]] = family
    return family_of


def warn_if_unlike(sd: Array, names: Sequence[str]) -> None:
    """A shared scale suits columns of one kind, such as word counts."""
    top = int(sd.argmax())
    others = np.linalg.norm(np.delete(sd, top) / (sd[top] or 1.0))
    if 0 < others < 0.1:
        _warn(
            f"Sparse columns share one prior scale, and {names[top]!r} is so much larger than the "
            "rest that they are shrunk to almost nothing. Rescale it, or pass a dense matrix.",
            DataWarning,
        )


def _checked(name: str, prior: Any, may_be_auto: bool = False) -> Prior:
    if not isinstance(prior, Prior):
        options = "'auto', 'weak', a dict by column name, or " if may_be_auto else ""
        raise ValueError(
            f"{name} must be {options}an object of bayesclf.priors, such as Normal(1.0); "
            f"got {prior!r}."
        )
    prior._validate()
    return prior
