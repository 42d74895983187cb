"""What Laplace and VI share: a Gaussian as a posterior, and its check by importance weights."""

import numpy as np

from bayesclf._base import Array
from bayesclf._data.blocks import row_blocks
from bayesclf._posterior.gaussian import Gaussian
from bayesclf._posterior.posterior import CHAINS, DRAWS, Posterior
from bayesclf._posterior.results import Check, Diagnostics
from bayesclf._problems.linear import Linear
from bayesclf._problems.problem import Density, Problem
from bayesclf._solvers.mixing import pareto_k
from bayesclf._solvers.quadrature import normal_nodes
from bayesclf.inference._engine import Engine

_CHECK_DRAWS = 8000


class GaussianEngine(Engine):
    def _posterior(
        self,
        density: Density,
        gaussian: Gaussian,
        diagnostics: Diagnostics,
        rng: np.random.Generator,
    ) -> Posterior:
        if isinstance(density, Linear):  # its sites are linear, so the Gaussian says it all
            estimate = {k: v[0] for k, v in density.sites(gaussian.mean[None]).items()}
            return Posterior(estimate, diagnostics, gaussian=gaussian)
        half = normal_nodes(4096, density.size)[: CHAINS * DRAWS // 2]
        noise = rng.permutation(np.vstack([half, -half]))
        sites = density.sites(gaussian.mean + gaussian.covariance.color(noise))
        estimate = {name: values.mean(axis=0) for name, values in sites.items()}
        draws = {k: v.reshape(CHAINS, DRAWS, *v.shape[1:]) for k, v in sites.items()}
        return Posterior(estimate, diagnostics, gaussian=gaussian, draws=draws)

    def _log_weights(self, problem: Problem, posterior: Posterior) -> Array:
        """log p(data, θ) - log q(θ) at fresh draws from the Gaussian q."""
        assert posterior.gaussian is not None
        density, rng, parts = self._density(problem), posterior.rng(1), []
        for block in row_blocks(_CHECK_DRAWS, density.size):
            xs, log_density = posterior.gaussian.sample(rng, block.stop - block.start)
            parts.append(problem.log_normaliser - density.values(xs) - log_density)
        return np.nan_to_num(np.concatenate(parts), nan=-1e300, neginf=-1e300)

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        log_weights = self._log_weights(problem, posterior)
        k, weights = pareto_k(log_weights), np.exp(log_weights - log_weights.max())
        efficiency = weights.mean() ** 2 / np.mean(weights**2)
        # k sees only the weights' upper tail. A Gaussian that is far too wide has a harmless
        # tail, but wastes most of its draws; and nearly equal weights have a meaningless k.
        ok = efficiency >= 0.9 or (k <= 0.7 and efficiency >= 0.25)
        figures = f"Pareto k is {k:.2f}, and {efficiency:.0%} of its draws are effective"
        if ok:
            return Check(True, f"The Gaussian is close to the posterior: {figures}.", k)
        return Check(
            False,
            f"The Gaussian differs from the posterior: {figures} (a good fit has k below 0.7 and "
            "25% or more). Its intervals and evidence may be off. Use inference='mcmc'.",
            k,
        )
