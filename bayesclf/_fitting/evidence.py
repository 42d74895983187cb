"""A fit's marginal likelihood and its trustworthiness, both of which return to the training rows."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import interpolate, special

from bayesclf._fitting.fit import Training
from bayesclf._fitting.scale import SEPARATING, ScalePath
from bayesclf._models.linear.model import LinearModel
from bayesclf._posterior.results import Check, Evidence
from bayesclf.errors import InferenceWarning, UnsupportedError, _listing, _warn


def check(training: Training) -> Check:
    if training.parts:
        return min(map(check, training.parts), key=lambda part: part.ok)
    found = training.posterior.diagnostics
    if not found.converged:
        return Check(False, " ".join(found.notes))
    return training.engine._check(training.problem(), training.posterior)


def log_evidence(training: Training) -> Evidence:
    if training.parts:
        raise UnsupportedError("Separate binary fits are not one model, so they have no evidence.")
    model, engine, problem = training.model, training.engine, training.problem()
    if model.improper and not engine._is_point:
        raise UnsupportedError(
            f"The prior on {_listing(model.improper)} is improper, so the evidence is not defined. "
            "Use a proper prior such as Normal."
        )
    if isinstance(model, LinearModel) and model.learns_scale and not engine._is_point:
        return _over_scales(training, model)
    evidence = engine._evidence(problem, training.posterior)
    if not training.posterior.diagnostics.converged:
        _warn("This fit did not converge, so its evidence may be off.", InferenceWarning)
    return evidence


def _over_scales(training: Training, model: LinearModel) -> Evidence:
    """∫ p(data | scale) p(scale).

    Laplace's evidence gives the integrand's shape. The engine's own is then found at five scales
    across the bulk of it, and the difference between the two is interpolated.
    """
    path = ScalePath(model, model.rows(training.X, training.y, training.weights), tol=1e-4)
    start, step = np.log(model.scale * model.breadth), 0.3
    heights: dict[float, float] = {}
    for steps in (range(60), range(-1, -60, -1)):
        for u in start + step * np.array(steps):
            heights[u] = path.log_evidence(u) + path.log_hyperprior(u)
            if not heights[u] > max(heights.values()) - 12:
                break
    peak = max(heights, key=heights.__getitem__)
    if path.spare_intercepts and peak > max(start, np.log(SEPARATING)) + 3:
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
        problem = path.at(u).bind_rows(path.rows)
        with warnings.catch_warnings():  # they would speak of fits that the user never sees
            warnings.simplefilter("ignore")
            posterior = training.engine._run(problem, rng)
        found.append(training.engine._evidence(problem, posterior))
        converged.append(posterior.diagnostics.converged)
    gaps = [e.value - path.log_evidence(u) for e, u in zip(found, nodes, strict=True)]
    logs += interpolate.PchipInterpolator(nodes, gaps)(np.clip(grid, nodes[0], nodes[-1]))
    shares = np.array([special.softmax(logs) @ np.interp(grid, nodes, at) for at in np.eye(5)])
    if shares @ converged < 0.9:
        _warn(
            "The fits at some scales did not converge, so the evidence may be off.",
            InferenceWarning,
        )
    se = float(np.linalg.norm(shares * [e.se for e in found]))
    return replace(found[0], value=float(special.logsumexp(logs) + np.log(width)), se=se)
