"""What the sites of a NumPyro trace say about a model."""

from typing import TYPE_CHECKING, Any

from bayesclf.errors import UnsupportedError, _listing

if TYPE_CHECKING:
    from jax.typing import ArrayLike
    from numpyro.distributions import Distribution


def unwrapped(law: "Distribution") -> "Distribution":
    """A distribution without the wrappers that plates and masks add."""
    import numpyro.distributions as dist

    while isinstance(law, dist.ExpandedDistribution | dist.MaskedDistribution | dist.Independent):
        law = law.base_dist
    return law


def masks(law: "Distribution") -> "list[ArrayLike]":
    """Those among its wrappers."""
    import numpyro.distributions as dist

    if law is unwrapped(law):
        return []
    return ([law._mask] if isinstance(law, dist.MaskedDistribution) else []) + masks(law.base_dist)


def improper_sites(trace: dict[str, Any]) -> list[str]:
    import numpyro.distributions as dist

    def is_flat(law: "Distribution") -> bool:
        if isinstance(law, dist.MaskedDistribution) and law._mask is False:
            return True
        return isinstance(law, dist.ImproperUniform) or (
            unwrapped(law) is not law and is_flat(law.base_dist)
        )

    latent = {k: s for k, s in trace.items() if s["type"] == "sample" and not s["is_observed"]}
    return [name for name, site in latent.items() if is_flat(site["fn"])]


def require_proper_sites(trace: dict[str, Any]) -> None:
    if improper := improper_sites(trace):
        raise UnsupportedError(
            f"Nothing can be drawn from the improper prior on {_listing(improper)}."
        )


def class_count(law: Any, site: str = "y") -> int:
    import numpyro.distributions as dist

    if isinstance(law, dist.BernoulliLogits | dist.BernoulliProbs):
        return 2
    if isinstance(law, dist.CategoricalLogits | dist.CategoricalProbs):
        return (law.logits if isinstance(law, dist.CategoricalLogits) else law.probs).shape[-1]
    raise ValueError(
        f"The site {site!r} must be Bernoulli or Categorical, not {type(law).__name__}."
    )
