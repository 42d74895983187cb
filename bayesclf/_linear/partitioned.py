"""A linear model's encoder on Dask data, and what such data cannot do."""

from bayesclf._linear.prior import PriorSpec
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.partitions import refuse
from bayesclf._workflow.classifier import Labelled
from bayesclf._workflow.partitioned import Partitioned, common_orders
from bayesclf.inference import Engine
from bayesclf.losses import Loss

_Learned = tuple[
    Encoder, float, dict[int, list[object]]
]  # with its rows' weight and category orders


def require_sums(loss: Loss, spec: PriorSpec, engine: Engine, others: dict[str, bool]) -> None:
    """Refuse a fit that is more than sums over the rows. ``others`` are further reasons, by name."""
    obstacles = others | {
        f"{engine!r}": engine._needs_covariance or engine.backend != "auto",
        f"{loss!r}": not loss.likelihood,
        "This prior": engine._uses_prior and not all(prior._gaussian for prior in spec.families),
    }
    if any(obstacles.values()):
        raise refuse(next(what for what, found in obstacles.items() if found))


def learn_encoder(data: Partitioned, categorical: object, missing: str) -> Encoder:
    def learn(part: Labelled) -> _Learned:
        encoder = Encoder.learn(part.table, part.weights, categorical, missing, partial=True)
        return encoder, part.weights.sum(), part.table.orders

    def merge(a: _Learned, b: _Learned) -> _Learned:
        weight, orders = a[1] + b[1], common_orders(a[2], b[2])
        return a[0].merged(b[0], b[1] / weight, orders), weight, orders

    return data.parts.map(learn).fold(merge)[0]
