"""The base of all kernels, and the operations that keep a kernel valid."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from bayesclf._base import Array, Configured, Matrix, check_number, same
from bayesclf._tables.blocks import BLOCK_CELLS, check_size, map_rows, row_blocks, threaded
from bayesclf._tables.items import Inputs
from bayesclf._types import Auto, Block, TableLike

AUTO: Final = "auto"


@dataclass(frozen=True)
class Plan:
    """A kernel's open parameters, as logs of their ratios to the rule's values.

    ``widths`` are the sds of their Normal hyperpriors.
    """

    widths: list[float]
    build: Callable[[Array], "Kernel"]

    @property
    def by_rule(self) -> "Kernel":
        return self.build(np.zeros(len(self.widths)))


class Kernel(Configured):
    """A subclass writes ``gram``, and gets blocks, a diagonal and the algebra."""

    def gram(self, X: Block, Z: Block) -> Array:
        """(rows of X, rows of Z), for one block of X."""
        raise NotImplementedError(f"{type(self).__name__} must define gram(X, Z).")

    def diagonal(self, X: Block) -> Array:
        """k(x, x) for each row."""
        return map_rows(lambda X: np.diag(self.gram(X, X)).copy(), X, width=250_000)

    def __call__(self, X: TableLike, Z: TableLike | None = None) -> Array:
        """Any "auto" is set by its rule, from ``Z``."""
        self._validate()
        inputs = Inputs.learn(X if Z is None else Z)
        X = inputs.read(X)
        Z = X if Z is None else inputs.read(Z)
        return self._plan(Z, np.ones(Z.shape[0])).by_rule._blocked(X, Z)

    def _blocked(self, X: Matrix, Z: Matrix) -> Array:
        n, m = X.shape[0], Z.shape[0]
        check_size(n * m, f"A Gram matrix of {n:,} by {m:,}", "Use a low rank.")
        return map_rows(self._against(Z), X, m)

    def _times(self, X: Matrix, Z: Matrix, right: Array) -> Array:
        """k(X, Z) @ right, without the whole Gram matrix."""
        against, result = self._against(Z), np.empty((X.shape[0], right.shape[1]))

        def fill(rows: slice) -> None:
            result[rows] = against(X[rows]) @ right

        blocks = row_blocks(X.shape[0], Z.shape[0], cells=BLOCK_CELLS // 2)
        list((threaded if self._is_built_in else map)(fill, blocks))
        return result

    def _against(self, Z: Matrix, single: bool = False) -> Callable[[Matrix], Array]:
        """k(·, Z) for blocks of rows, checked to be finite. ``single`` allows float32."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram_of = self._prepared(Z, single)

        def checked(X: Matrix) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                if np.isfinite((gram := gram_of(X)).sum()):
                    return gram
            raise ValueError(f"{self!r} gives NaN or infinity on these rows. Rescale the columns.")

        return checked

    def _suits_single(self, X: Matrix) -> bool:
        """Whether it has a float32 form, good to about 1e-6 on every pair of these rows."""
        return False

    def _prepared(self, Z: Matrix, single: bool) -> Callable[[Matrix], Array]:
        """``gram``, with any work on Z alone done once."""
        return lambda X: self.gram(X, Z)

    @property
    def _children(self) -> list["Kernel"]:
        values = self.get_params(deep=False).values()
        flat = [
            v for value in values for v in (value if isinstance(value, list | tuple) else [value])
        ]
        return [value for value in flat if isinstance(value, Kernel)]

    @property
    def _is_built_in(self) -> bool:
        """Whether it runs none of the user's code, which may not be safe on threads."""
        own = type(self).__module__.startswith("bayesclf.") and not hasattr(self, "function")
        return own and all(child._is_built_in for child in self._children)

    @property
    def _known_valid(self) -> bool:
        """Whether it is positive semi-definite by construction."""
        return bool(self._children) and all(child._known_valid for child in self._children)

    def _validate(self) -> None:
        for child in self._children:
            child._validate()

    def _copy(self) -> "Kernel":
        """A copy that shares the user's functions, which a model file knows by their identity."""
        parts = [self]
        shared: dict[int, Any] = {}
        for part in parts:
            parts += part._children
            values = part.get_params(deep=False).values()
            shared |= {id(v): v for v in values if callable(v) and not isinstance(v, Kernel)}
        return copy.deepcopy(self, shared)

    def _compact(self, Z: Matrix) -> Matrix:
        """As much of training rows as ``gram`` needs of its second argument, as a copy."""
        return Z.copy()

    def _plan(self, X: Matrix, weights: Array) -> Plan:
        return Plan([], lambda offsets: self)

    def _imbalance(self, X: Matrix, weights: Array) -> float:
        """The largest ratio of sds between columns that it takes in their own units."""
        return max((child._imbalance(X, weights) for child in self._children), default=1.0)

    def _gradient(self, plan: Plan, offsets: Array, X: Matrix, gram: Array, slope: Array) -> Array:
        """Σ slope ∘ ∂gram / ∂offsets."""
        steps = 1e-6 * np.eye(len(offsets))
        return np.array(
            [np.vdot(slope, plan.build(offsets + h)._blocked(X, X) - gram) / 1e-6 for h in steps]
        )

    def __add__(self, other: "Kernel | float | Auto") -> "Kernel":
        terms = [k if isinstance(k, Sum) else Sum([k]) for k in (self, _as_kernel(other))]
        return Sum([k for t in terms for k in t.kernels], [w for t in terms for w in t._weights])

    def __mul__(self, other: "Kernel | float | Auto") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else Sum([self], [other])

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> "Kernel":
        return Power(self, exponent)

    def exp(self) -> "Kernel":
        """exp(k(x, x'))."""
        return Exp(self)

    def scaled_by(self, function: Callable[..., ArrayLike]) -> "Kernel":
        """f(x) k(x, x') f(x'), where ``function`` gives a number for each of some rows."""
        return ScaledBy(self, function)

    def on(self, columns: Sequence[int]) -> "Kernel":
        """This kernel on some columns alone, by their positions in the encoded matrix."""
        return OnColumns(self, columns)


class Constant(Kernel):
    """The same ``value`` for every pair. The rule for "auto" is 1."""

    _known_valid = True

    def __init__(self, value: float | Auto = 1.0) -> None:
        self.value = value

    def _validate(self) -> None:
        if not same(self.value, AUTO):
            check_number("Constant's value, unless it is 'auto',", self.value, at_least=0)

    def _plan(self, X: Matrix, weights: Array) -> Plan:
        if self.value != AUTO:
            return super()._plan(X, weights)
        return Plan([3.0], lambda offsets: Constant(float(np.exp(offsets[0]))))

    def gram(self, X: Block, Z: Block) -> Array:
        return np.full((X.shape[0], Z.shape[0]), float(self.value))


def _as_kernel(value: Any) -> Kernel:
    return value if isinstance(value, Kernel) else Constant(value)


def _joined(
    plans: list[Plan], own: list[float], build: Callable[[list[Kernel], Array], Kernel]
) -> Plan:
    ends = np.cumsum([len(plan.widths) for plan in plans])

    def assemble(offsets: Array) -> Kernel:
        *parts, rest = np.split(offsets, ends)
        return build([plan.build(part) for plan, part in zip(plans, parts, strict=True)], rest)

    return Plan([width for plan in plans for width in plan.widths] + own, assemble)


class Sum(Kernel):
    """Σ weight_j k_j. ``weights`` is None for ones, a sequence, or "auto" for all or any of them.

    The rule for "auto" gives the terms equal shares of a mean k(x, x) of 1.
    """

    def __init__(
        self,
        kernels: Sequence[Kernel],
        weights: Auto | Sequence[float | Auto] | Array | None = None,
    ) -> None:
        self.kernels = kernels
        self.weights = weights

    @property
    def _weights(self) -> list[Any]:
        if self.weights is None or isinstance(self.weights, str):
            return [self.weights or 1.0] * len(self.kernels)
        return list(self.weights)

    def _validate(self) -> None:
        super()._validate()
        if not len(self.kernels) == len(self._children) == len(self._weights) > 0:
            raise ValueError("Sum takes a list of kernels, and a weight for each.")
        for weight in self._weights:
            if weight != AUTO:
                check_number("A kernel's weight, unless it is 'auto',", weight, at_least=0)

    def gram(self, X: Block, Z: Block) -> Array:
        return reduce(
            np.add, (w * k.gram(X, Z) for w, k in zip(self._weights, self.kernels, strict=True))
        )

    def diagonal(self, X: Block) -> Array:
        return reduce(
            np.add, (w * k.diagonal(X) for w, k in zip(self._weights, self.kernels, strict=True))
        )

    def _plan(self, X: Matrix, weights: Array) -> Plan:
        plans, given = [kernel._plan(X, weights) for kernel in self.kernels], self._weights
        sizes = {
            j: np.average(np.abs(plans[j].by_rule.diagonal(X)), weights=weights) * len(plans) or 1.0
            for j, weight in enumerate(given)
            if weight == AUTO
        }

        def build(kernels: list[Kernel], offsets: Array) -> Kernel:
            found = {j: float(np.exp(u) / sizes[j]) for j, u in zip(sizes, offsets, strict=True)}
            return Sum(kernels, [found.get(j, weight) for j, weight in enumerate(given)])

        return _joined(plans, [10.0] * len(sizes), build)  # wide, so that a term can vanish


class Product(Kernel):
    """k₁ k₂."""

    def __init__(self, first: Kernel, second: Kernel) -> None:
        self.first = first
        self.second = second

    def gram(self, X: Block, Z: Block) -> Array:
        return self.first.gram(X, Z) * self.second.gram(X, Z)

    def diagonal(self, X: Block) -> Array:
        return self.first.diagonal(X) * self.second.diagonal(X)

    def _plan(self, X: Matrix, weights: Array) -> Plan:
        plans = [kernel._plan(X, weights) for kernel in self._children]
        return _joined(plans, [], lambda kernels, _: Product(*kernels))


class _Wrapper(Kernel):
    kernel: Kernel

    def _inputs(self, X: Matrix) -> Matrix:
        return X

    def _outputs(self, values: Array) -> Array:
        return values

    def gram(self, X: Block, Z: Block) -> Array:
        return self._outputs(self.kernel.gram(self._inputs(X), self._inputs(Z)))

    def diagonal(self, X: Block) -> Array:
        return self._outputs(self.kernel.diagonal(self._inputs(X)))

    def _imbalance(self, X: Matrix, weights: Array) -> float:
        return self.kernel._imbalance(self._inputs(X), weights)

    def _plan(self, X: Matrix, weights: Array) -> Plan:
        inner, own = self.kernel._plan(self._inputs(X), weights), self.get_params(deep=False)
        return Plan(inner.widths, lambda u: type(self)(**own | {"kernel": inner.build(u)}))


class Power(_Wrapper):
    """k to a whole, non-negative power."""

    def __init__(self, kernel: Kernel, exponent: int) -> None:
        self.kernel = kernel
        self.exponent = exponent

    def _validate(self) -> None:
        super()._validate()
        check_number("A kernel's exponent", self.exponent, at_least=0, whole=True)

    def _outputs(self, values: Array) -> Array:
        return values**self.exponent


class Exp(_Wrapper):
    """exp(k)."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def _outputs(self, values: Array) -> Array:
        return np.exp(values)


class OnColumns(_Wrapper):
    """k on the columns at these positions."""

    def __init__(self, kernel: Kernel, columns: Sequence[int]) -> None:
        self.kernel = kernel
        self.columns = columns

    def _inputs(self, X: Matrix) -> Matrix:
        for column in self.columns:
            check_number("A kernel's column", column, at_least=0, below=X.shape[-1], whole=True)
        return X[:, list(self.columns)]


class ScaledBy(_Wrapper):
    """f(x) k(x, x') f(x')."""

    def __init__(self, kernel: Kernel, function: Callable[..., ArrayLike]) -> None:
        self.kernel = kernel
        self.function = function

    def _factors(self, X: Matrix) -> Array:
        return np.asarray(self.function(X), dtype=float).reshape(X.shape[0])

    def gram(self, X: Block, Z: Block) -> Array:
        return self._factors(X)[:, None] * self.kernel.gram(X, Z) * self._factors(Z)

    def diagonal(self, X: Block) -> Array:
        return self._factors(X) ** 2 * self.kernel.diagonal(X)
