"""What a linear model cannot do on Dask data."""

from bayesclf._linear.prior import PriorSpec
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.partitions import refuse
from bayesclf.inference import Engine
from bayesclf.losses import Loss


def require_sums(
    loss: Loss | None,
    spec: PriorSpec,
    engine: Engine,
    formula: Formula | None,
    kernel: object,
    missing: str,
) -> None:
    """Refuse a fit that is more than sums over the rows."""
    is_drawn = loss is None and engine._name == "laplace"  # a regression's goes through NumPyro
    obstacles = {
        "A kernel": kernel is not None,
        "A group or a smooth": formula is not None and formula.has_effects,
        "center() or scale()": formula is not None and formula.learns_constants,
        f"missing={missing!r}": missing != "error",
        f"{engine!r}": engine._needs_covariance or engine.backend != "auto" or is_drawn,
        f"{loss!r}": loss is not None and not loss.likelihood,
        "This prior": engine._uses_prior and not all(prior._gaussian for prior in spec.families),
    }
    if any(obstacles.values()):
        raise refuse(next(what for what, found in obstacles.items() if found))
