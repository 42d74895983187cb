"""A linear problem in the coordinates u of a sampler: x = center + root u."""

from collections.abc import Callable

import numpy as np

from bayesclf._base import Array
from bayesclf._problems.linear import Linear
from bayesclf.losses import MarginLoss

Batched = Callable[[Array], Array]  # of (chains, size)


def whitened(linear: Linear, center: Array, root: Array) -> tuple[Batched, Batched]:
    """The energy and its gradient.

    For a margin loss on dense rows, the whitening and the labels' signs are folded into the design
    once, and the gradient is in float32. The energy, which decides what is accepted, stays exact.
    """
    rows, loss = linear.rows, linear.response.loss
    if linear.shape[1] > 1 or rows.design.shift is not None or not isinstance(loss, MarginLoss):
        return (
            lambda us: linear.values(center + us @ root.T),
            lambda us: linear.gradients(center + us @ root.T) @ root,
        )
    signed = (2.0 * rows.y - 1)[:, None] * rows.design.matrix
    at_center, forth = signed @ center, np.ascontiguousarray((signed @ root).T)
    rough_center, rough_forth = at_center.astype(np.float32), forth.astype(np.float32)
    back = np.ascontiguousarray(forth.T * rows.weights[:, None], dtype=np.float32)
    base, slope = linear.penalty(center)
    pull, stiffness = slope @ root, root.T @ linear.add_prior(np.zeros_like(root)) @ root
    weights = None if np.all(rows.weights == 1) else rows.weights

    def energy(us: Array) -> Array:
        margins = us @ forth
        margins += at_center
        return loss._total(margins, weights) + base + ((us @ stiffness / 2 + pull) * us).sum(axis=1)

    def gradient(us: Array) -> Array:
        margins = us.astype(np.float32) @ rough_forth
        margins += rough_center
        slopes = loss.margin_slope(margins).astype(np.float32, copy=False)
        return slopes @ back + (us @ stiffness + pull)

    return energy, gradient
