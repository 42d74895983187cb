"""A table of each group's effects."""

import numpy as np
import pandas as pd

from bayesclf._base import check_number
from bayesclf._core.predictor import Predictor
from bayesclf._linear.predictors.scores import Scores
from bayesclf._workflow.imputation.mixture import parts_of
from bayesclf._workflow.imputation.rules import pooled_marginals
from bayesclf.errors import UnsupportedError


def group_effects(predictor: Predictor, prob: float, classes: list[object] | None) -> pd.DataFrame:
    check_number("prob", prob, above=0, below=1)
    parts = [own for own in parts_of(predictor) if isinstance(own, Scores) and own.groups]
    if not parts:
        raise UnsupportedError(
            "This model has no groups. A formula gives them, as in 'y ~ x + (1 | group)'."
        )
    frames, predictor = [], parts[0]
    for term, group in predictor.groups:
        own = [part.posterior.of_sites(group.sites) for part in parts]
        estimates, marginals = (
            [each.estimate for each in own],
            [each.marginals(prob) for each in own],
        )
        estimate = {
            name: np.mean([sites[name] for sites in estimates], axis=0) for name in group.sites
        }
        spread = pooled_marginals(estimates, marginals, own[0].point, prob)
        axes = {"group": [group.name], "level": term.levels, "term": group.effects}
        axes |= {"class": classes or []} if predictor.likelihood.n_scores > 1 else {}
        labels = [pd.Index(list(axis), dtype=object) for axis in axes.values()]
        values = [
            predictor.likelihood.unit
            * np.stack([sites[name] for name in group.sites], axis=1).ravel()
            for sites in (estimate, *spread)
        ]
        index = pd.MultiIndex.from_product(labels, names=list(axes))
        frames.append(
            pd.DataFrame(np.transpose(values), index, ["estimate", "sd", "lower", "upper"])
        )
    return pd.concat(frames)
