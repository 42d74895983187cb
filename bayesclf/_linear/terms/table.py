"""The terms of a table: one for each of the user's columns."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesclf._linear.prior import PriorSpec, assign
from bayesclf._linear.terms.base import Term, Terms
from bayesclf._linear.terms.columns import Numeric
from bayesclf._linear.terms.factor import AgainstFirst, Levels, TwoLevels
from bayesclf._tables.encoding import Encoder


def table_terms(encoder: Encoder, spec: PriorSpec, is_sparse: bool) -> tuple[Encoder, Terms]:
    """And the encoder that also marks the unseen levels of the factors that model them.

    A stated prior is on each coefficient, so under one a factor is plain columns.
    """
    family, priors = assign(spec, encoder), [None, *spec.named.values()]
    factor_of = np.full(len(family), -1)
    if spec.by_terms:
        for j, span in encoder.factor_spans().items():
            factor_of[span] = np.where(family[span] == 0, j, -1)
    changes = np.flatnonzero((np.diff(family) != 0) | (np.diff(factor_of) != 0)) + 1
    edges, terms, marked = [0, *changes.tolist(), len(family)], list[Term](), list[int]()
    for start, stop in pairwise(edges):
        if start == stop or (j := int(factor_of[start])) < 0:
            terms.append(
                Numeric(start, stop, is_sparse, prior=priors[family[start]] if stop else None)
            )
            continue
        first, *later = encoder.factors[j].level_names(encoder.columns[j])
        if spec.intercept is None or stop - start < len(later):
            terms.append(AgainstFirst(start, stop))
            continue
        mark, name = len(family) + len(marked), f"{encoder.columns[j]}[(unseen)]"
        marked.append(j)
        terms.append(
            Levels(start, stop, mark, first, name)
            if len(later) > 1
            else TwoLevels(start, stop, mark, name)
        )
    return replace(encoder, marks_unseen=tuple(marked)), Terms(tuple(terms))
