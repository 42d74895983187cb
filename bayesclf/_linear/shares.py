"""Which of a linear model's weights belong to which of the user's columns."""

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.terms.additive import Chosen
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.columns import Numeric, Run
from bayesclf._tables.encoding import Encoder


def column_shares(terms: Terms, encoder: Encoder) -> dict[tuple[int, ...], Array]:
    """The places of the weights, for each column and then each set of columns that interact."""
    sizes = [len(outputs) for outputs in encoder.outputs()]
    source = np.repeat(np.arange(len(sizes)), sizes).tolist()
    found: dict[tuple[int, ...], list[int]] = {(j,): [] for j in range(len(sizes))}
    for term, at in terms:
        if isinstance(term, Numeric):
            for k in range(term.size):
                found[source[term.start + k],].append(at.start + k)
            continue
        assert isinstance(term, Chosen | Run)
        key = term.sources if isinstance(term, Chosen) else (source[term.start],)
        found.setdefault(key, []).extend(range(at.start, at.stop))
    return {key: np.array(places, dtype=int) for key, places in found.items()}
