"""A fit's marginal likelihood and its trustworthiness, both of which return to the training rows."""

from bayesclf._core.results import Check, Evidence
from bayesclf._workflow.training import Training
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
    evidence = engine._evidence(problem, training.posterior)
    if not training.posterior.diagnostics.converged:
        _warn("This fit did not converge, so its evidence may be off.", InferenceWarning)
    return evidence
