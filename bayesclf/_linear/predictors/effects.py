"""A table of each group's effects."""

import numpy as np
import pandas as pd

from bayesclf._base import check_number
from bayesclf._core.predictor import Predictor
from bayesclf._linear.predictors.scores import Scores
from bayesclf.errors import UnsupportedError


def group_effects(predictor: Predictor, prob: float, classes: list[object] | None) -> pd.DataFrame:
    check_number("prob", prob, above=0, below=1)
    if not isinstance(predictor, Scores) or not predictor.groups:
        raise UnsupportedError(
            "This model has no groups. A formula gives them, as in 'y ~ x + (1 | group)'."
        )
    frames = []
    for term, group in predictor.groups:
        own = predictor.posterior.of_sites(group.sites)
        axes = {"group": [group.name], "level": term.levels, "term": group.effects}
        axes |= {"class": classes or []} if predictor.likelihood.n_scores > 1 else {}
        labels = [pd.Index(list(axis), dtype=object) for axis in axes.values()]
        values = [
            predictor.likelihood.unit
            * np.stack([sites[name] for name in group.sites], axis=1).ravel()
            for sites in (own.estimate, *own.marginals(prob))
        ]
        index = pd.MultiIndex.from_product(labels, names=list(axes))
        frames.append(
            pd.DataFrame(np.transpose(values), index, ["estimate", "sd", "lower", "upper"])
        )
    return pd.concat(frames)
