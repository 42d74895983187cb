"""What Laplace, EP and VI share: a Gaussian as a posterior, and its check."""

import math
from dataclasses import replace

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.density import Density
from bayesclf._core.drift import Drifts
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import CHAINS, Draws, GaussianPosterior, Posterior
from bayesclf._core.problem import Problem
from bayesclf._core.results import Check, Diagnostics, Evidence
from bayesclf._numerics.mixing import pareto_k
from bayesclf._tables.blocks import map_sites, row_blocks
from bayesclf.errors import InferenceWarning
from bayesclf.inference._engine import Engine, Notes

_LEAST_DRAWS = 200  # for the check's importance weights


def gaussian_of(posterior: Posterior) -> Gaussian:
    assert isinstance(posterior, GaussianPosterior | Draws)
    assert posterior.gaussian is not None
    return posterior.gaussian


class GaussianEngine(Engine):
    def _posterior(
        self,
        density: Density,
        gaussian: Gaussian,
        diagnostics: Diagnostics,
        rng: np.random.Generator,
    ) -> Posterior:
        if density.linear_sites:
            return GaussianPosterior(density.sites_at(gaussian.mean), diagnostics, gaussian)
        notes = Notes(diagnostics.notes + density.notes)
        if doubt := density.doubt(gaussian):
            notes.warn(doubt, InferenceWarning)
        diagnostics = replace(diagnostics, notes=tuple(notes))
        count = CHAINS * density.draws
        half = density.unpaired_noise(count // 2)
        mirrored, nodes = np.divmod(rng.permutation(count), count // 2)

        def drawn(block: slice) -> Sites:
            noise = half[nodes[block]] * (1 - 2 * mirrored[block, None])
            return density.sites(gaussian.mean + gaussian.covariance.color(noise))

        sites = map_sites(drawn, count, density.size)
        estimate = {name: values.mean(axis=0) for name, values in sites.items()}
        draws = {k: v.reshape(CHAINS, density.draws, *v.shape[1:]) for k, v in sites.items()}
        return Draws(estimate, diagnostics, draws, gaussian=gaussian)

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        gaussian = gaussian_of(posterior)
        volume, error = gaussian.log_volume()
        volume += len(gaussian.mean) / 2 * np.log(2 * np.pi)
        value = problem.log_normaliser - posterior.diagnostics.objective + volume
        return Evidence(float(value), error, self._name)

    def _log_weights(
        self, problem: Problem, density: Density, posterior: Posterior, most: float = math.inf
    ) -> Array:
        """log p(data, θ) - log q(θ) at fresh draws from the Gaussian q."""
        gaussian, rng, parts = gaussian_of(posterior), posterior.rng(1), []
        for block in row_blocks(int(min(2 * CHAINS * density.draws, most)), density.size):
            xs, log_density = gaussian.sample(rng, block.stop - block.start)
            parts.append(problem.log_normaliser - density.judged_values(gaussian, xs) - log_density)
        return np.nan_to_num(np.concatenate(parts), nan=-1e300, neginf=-1e300)

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        density, gaussian = self._density(problem), gaussian_of(posterior)
        count = max(_LEAST_DRAWS, density.most_judged)
        log_weights = self._log_weights(problem, density, posterior, count)
        k, weights = pareto_k(log_weights), np.exp(log_weights - log_weights.max())
        efficiency = (
            weights.mean() ** 2 / np.mean(weights**2) if log_weights.max() > -1e300 else 0.0
        )
        figures = f"Pareto k is {k:.2f}, and {efficiency:.0%} of its draws are effective"
        if doubt := density.doubt(gaussian):
            return Check(False, f"{doubt} {figures}.", k)
        # k sees only the weights' upper tail. A Gaussian that is far too wide has a harmless
        # tail, but wastes most of its draws; and nearly equal weights have a meaningless k.
        if efficiency >= 0.95:
            return _verdict(True, figures, k)
        if (drifts := density.short_run(gaussian, posterior.rng(2))) is not None:
            return _verdict(*_judged(drifts), k)
        if efficiency >= 0.9 or (k <= 0.7 and efficiency >= 0.25):
            return _verdict(True, figures, k)
        return _verdict(False, f"{figures} (a good fit has k below 0.7 and 25% or more)", k)


def _judged(drifts: Drifts) -> tuple[bool, str]:
    if not min(drifts.scores.ess, drifts.parameters.ess) >= 50:
        return False, "a sampler that started in it could hardly move"
    (shift, factor), (most_shift, most_factor) = drifts.scores.typical, drifts.parameters.worst
    ok = shift <= 0.3 and factor <= 1.2 and most_shift <= 0.5 and most_factor <= 1.5
    figures = (
        f"a short sampler run moves a typical row's score by {shift:.2f} sd and changes its sd by "
        f"a factor of {factor:.2f}, and the worst parameter's by {most_shift:.2f} and "
        f"{most_factor:.2f}"
    )
    return ok, figures + " (a good fit is within 0.3 and 1.2, and 0.5 and 1.5)" * (not ok)


def _verdict(ok: bool, figures: str, k: float) -> Check:
    if ok:
        return Check(True, f"The Gaussian is close to the posterior: {figures}.", k)
    return Check(
        False,
        f"The Gaussian differs from the posterior: {figures}. Its intervals and evidence may be "
        "off. Use inference='mcmc'.",
        k,
    )
