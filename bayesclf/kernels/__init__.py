"""Kernels, called as ``k(X, Z)`` for the Gram matrix (rows of X, rows of Z).

Sums, products, non-negative multiples, whole powers, ``k.exp()`` and ``k.scaled_by(f)`` of valid
kernels are valid. A parameter set to "auto" is learned by the evidence where the loss is a
likelihood, and otherwise set by the rule that its kernel states.

>>> from bayesclf.kernels import RBF, Linear
>>> (2 * RBF(0.5) + Linear())([[0.0], [1.0]]).round(3)
array([[2.   , 1.213],
       [1.213, 3.   ]])
"""

from bayesclf.kernels._algebra import (
    Constant,
    Exp,
    Kernel,
    OnColumns,
    Power,
    Product,
    ScaledBy,
    Sum,
)
from bayesclf.kernels._features import Features, check_mercer
from bayesclf.kernels._given import Function, Pairwise, Precomputed
from bayesclf.kernels._vector import RBF, ChiSquared, Laplacian, Linear, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "ChiSquared",
    "Constant",
    "Exp",
    "Features",
    "Function",
    "Kernel",
    "Laplacian",
    "Linear",
    "OnColumns",
    "Pairwise",
    "Polynomial",
    "Power",
    "Precomputed",
    "Product",
    "ScaledBy",
    "Sigmoid",
    "Sum",
    "check_mercer",
]
