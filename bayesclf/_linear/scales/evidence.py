"""The marginal likelihood of a model whose scales are learned."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import interpolate, special

from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.results import Evidence
from bayesclf._linear.models.data import InMemory
from bayesclf._linear.models.model import Model
from bayesclf._linear.scales.path import SEPARATING, ScalePath
from bayesclf._workflow.training import Training
from bayesclf.errors import InferenceWarning, UnsupportedError, _warn
from bayesclf.inference import Laplace

_SWEEPS = 3


def over_scales(training: Training, model: Model) -> Evidence:
    """∫ p(data | scale) p(scale).

    The path's evidence gives the integrand's shape. The engine's own is then found at five scales
    across the bulk of it, and the difference between the two is interpolated.
    """
    data = InMemory.of(model.terms, training.X, training.y, training.weights)
    most, model = MOST_DENSE * (model.basis.lift is not None), model.in_columns(data.moments)
    is_laplace = isinstance(training.engine, Laplace)
    # Terms' scales that have no spread were learned from Laplace's cavities, and so are here too.
    by_ep = not is_laplace and (model.scales.multipliers is None or model.scales.spread > 0)
    path = ScalePath(model, data.rows(model), 1e-4 if is_laplace else 1e-2, by_ep)
    start, step = np.log(model.scales.common * model.scales.score_sd), 0.3
    heights: dict[float, float] = {}
    for steps in (range(60), range(-1, -60, -1)):
        for u in start + step * np.array(steps):
            heights[u] = path.log_posterior(u, _SWEEPS)
            if not heights[u] > max(heights.values()) - 12:
                break
    peak = max(heights, key=heights.__getitem__)
    if path.flat_intercepts > 1 and peak > max(start, np.log(SEPARATING)) + 3:
        raise UnsupportedError(
            "The evidence keeps growing with the prior's scale, since the classes are separated and "
            "their intercepts are flat. Give an intercept_prior, or a prior with a scale."
        )
    knots = sorted(u for u, height in heights.items() if np.isfinite(height))
    grid, width = np.linspace(knots[0], knots[-1], 2001, retstep=True)
    logs = interpolate.CubicSpline(knots, [heights[u] for u in knots])(grid)
    mass = special.softmax(logs)
    sd = np.sqrt(mass @ (grid - mass @ grid) ** 2)
    nodes = mass @ grid + sd * np.array([-2.5, -1.2, 0.0, 1.2, 2.5])

    found, converged, rng = [], [], training.posterior.rng(3)
    for u in nodes:
        at_node = data.restated(path.solve(u, _SWEEPS).model, most)
        problem = at_node.bind_rows(data.rows(at_node))
        with warnings.catch_warnings():  # they would speak of fits that the user never sees
            warnings.simplefilter("ignore")
            posterior = training.engine._run(problem, rng)
        found.append(training.engine._evidence(problem, posterior))
        converged.append(posterior.diagnostics.converged)
    gaps = [e.value - path.solve(u).log_evidence for e, u in zip(found, nodes, strict=True)]
    logs += interpolate.PchipInterpolator(nodes, gaps)(np.clip(grid, nodes[0], nodes[-1]))
    shares = np.array([special.softmax(logs) @ np.interp(grid, nodes, at) for at in np.eye(5)])
    if shares @ converged < 0.9:
        _warn(
            "The fits at some scales did not converge, so the evidence may be off.",
            InferenceWarning,
        )
    se = float(np.linalg.norm(shares * [e.se for e in found]))
    return replace(found[0], value=float(special.logsumexp(logs) + np.log(width)), se=se)
