"""What a model's loss, priors and terms allow, which is known before any data."""

from bayesclf._core.problem import Traits
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import JOINT_FORMS
from bayesclf._linear.prior import PriorSpec
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.losses import Loss
from bayesclf.priors import Jeffreys, Normal


def traits_of(loss: Loss | None, spec: PriorSpec, has_effects: bool = False) -> Traits:
    """A regression has no ``loss``. ``has_effects`` says that some term's sds are parameters."""
    families = spec.families
    funnel = any(prior._hierarchical for prior in families)
    smooth = all(prior._smooth for prior in families)
    if loss is None:
        conjugate = all(prior._gaussian for prior in families) and not has_effects
        return Traits(
            conjugate,
            smooth=smooth,
            gaussian_shape=False,
            funnel=funnel,
            has_effects=has_effects,
            no_propagation="a Normal outcome's rows are Gaussian already, so it has nothing to match",
        )
    if not loss._fittable:
        raise UnsupportedError(
            f"{loss!r} is flat almost everywhere, so no engine can fit it. Its smooth stand-in is "
            "'sigmoid', and its convex one 'hinge'."
        )
    hard = "a hard margin is a constraint, and needs its penalty" if loss._hard else None
    unbounded = loss.bounded and not all(prior._proper for prior in families)
    improper = "a bounded loss needs proper priors, intercept_prior included" if unbounded else None
    return Traits(
        likelihood=loss.likelihood,
        smooth=loss.smooth and smooth,
        local=not loss.convex,
        gaussian_shape=not (funnel or has_effects),
        funnel=funnel,
        no_posterior=hard or improper,
        has_effects=has_effects,
        no_likelihood_mode=hard,
        known_by_mode=isinstance(spec.default, Jeffreys),
        no_propagation=_no_propagation(loss, spec, has_effects),
    )


def _no_propagation(loss: Loss, spec: PriorSpec, has_effects: bool) -> str | None:
    if has_effects:
        return more_than_scores("the sds of groups and smooths")
    if not all(prior._gaussian for prior in spec.families):
        return "it needs Normal or flat priors"
    return None if loss.convex else "it needs a convex loss"


def more_than_scores(parameters: str) -> str:
    return f"it matches each row's scores, which leaves out {parameters}"


def class_likelihood(loss: Loss, n_classes: int, spec: PriorSpec) -> Likelihood:
    if n_classes == 2:
        return Binary(loss)
    if type(loss) not in JOINT_FORMS:
        raise UnsupportedError(
            f"{loss!r} has no joint multiclass form, and y has {n_classes} classes. Use "
            "multiclass='ovr'."
        )
    if shifted := [prior for prior in spec.families if prior.loc != 0]:
        raise UnsupportedError(
            f"{_listing(shifted)} has a non-zero loc, which would move every class's score alike "
            "and so do nothing. It needs two classes."
        )
    # A Gaussian looks the same in any orthonormal basis, so it can do without the score that all
    # classes share. Other priors act on each class's own coefficient.
    rotatable = all(prior._gaussian or isinstance(prior, Jeffreys) for prior in spec.families)
    if not rotatable and not all(
        p._proper for p in [spec.default or Normal(), *spec.named.values()]
    ):
        raise UnsupportedError("With many classes, Flat can be mixed only with Normal priors.")
    return JOINT_FORMS[type(loss)](loss, n_classes, n_classes - rotatable)
