"""Claims about linear contrasts of the parameters. Their text is parsed, and never run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from bayesclf._base import Array, check_number
from bayesclf._core.predictor import Predictor
from bayesclf._core.wald import DeltaMethod
from bayesclf._tables.formula.syntax import COMPARISONS, Node, error_at, parse, suggestion
from bayesclf._workflow.estimates import Estimates, with_draws
from bayesclf._workflow.frames import COLUMNS, Summary, interval_name
from bayesclf._workflow.summary import Coords, Layout

_SIDES = {">": 1.0, ">=": 1.0, "<": -1.0, "<=": -1.0}


@dataclass(frozen=True)
class Claim:
    """Its left side less its right: a weight for each parameter, and last a constant.

    ``side`` is the sign that this is claimed to have, or NaN for none.
    """

    contrast: Array
    side: float

    @classmethod
    def read(cls, given: object, names: list[str]) -> Self:
        if not isinstance(given, str):
            raise ValueError(f"Each claim must be text, such as 'a - b > 0'; got {given!r}.")
        left, node = parse(text := _quoted(given, names))
        if left is not None:
            raise error_at(text, left.at, "A claim has no '~'. Write it as in 'a - b > 0'.")
        if (node := node.bare).kind in COMPARISONS:
            contrast = _linear(text, node.parts[0], names) - _linear(text, node.parts[1], names)
        else:
            contrast = _linear(text, node, names)
        if not contrast[:-1].any():
            raise error_at(text, node.at, "This claim depends on no parameter.")
        return cls(contrast, _SIDES.get(node.kind, np.nan))


def judge(predictor: Predictor, coords: Coords, texts: Sequence[str], prob: float) -> Summary:
    check_number("prob", prob, above=0, below=1)
    if not texts:
        raise ValueError(
            "hypothesis needs a claim, such as 'a - b > 0', in the names of summary()."
        )
    layout = Layout.of(predictor, coords)
    claims = [Claim.read(text, layout.names) for text in texts]
    contrasts, sides = np.array([c.contrast for c in claims]), np.array([c.side for c in claims])
    found = _contrasts(predictor, layout, contrasts[:, :-1].T).mapped(
        lambda v: v + contrasts[:, -1]
    )
    table = found.described(np.positive, prob)
    lines = [f"Each claim's left side less its right. {interval_name(bool(found.delta), prob)}."]
    if found.delta is None:
        probability = np.mean(np.heaviside(sides * found.draws, 0.5), axis=0)
    else:
        probability = special.ndtr(sides * found.estimate / found.scale())
        lines.append("For a point estimate, the probability is 1 minus the one-sided p-value.")
    frame = Summary(table, pd.Index(texts, name="claim"), COLUMNS)
    return frame.assign(probability=probability).noted(lines)


def _contrasts(predictor: Predictor, layout: Layout, weights: Array) -> Estimates:
    """``weights`` are (parameters, claims)."""
    used, delta = weights.any(axis=1), DeltaMethod() if predictor.posterior.point else None
    weights, estimate = weights[used], layout.flat(predictor.estimate())[used]
    if (drawn := with_draws(predictor, delta)) is None:
        return Estimates(estimate @ weights, np.full((1, weights.shape[1]), np.nan), delta)
    draws = layout.flat(drawn.sample(), leading=1)[:, used]
    if (still := np.ptp(draws, axis=0) == 0).any():
        raise ValueError(
            f"The fit has no covariance for {np.array(layout.names)[used][still][0].item()!r}, so "
            "it can judge no claim about that. Its column may be constant. If not, fit a posterior."
        )
    return Estimates(estimate @ weights, draws @ weights, delta)


def _quoted(text: str, names: list[str]) -> str:
    """With back-quotes around such names as race[2] and a:b, and with = as ==."""
    odd = [name for name in names if name in text and re.search(r"[\[(:|]", name)]
    odd = [rf"(?<![\w.]){re.escape(name)}(?![\w.])" for name in sorted(odd, key=len, reverse=True)]
    odd.append(r"[\w.]+\[[^\]`]*\]")  # a wrong level, which then gets its message

    def spelled(match: re.Match[str]) -> str:
        return "==" if match[0] == "=" else f"`{match[0].strip('`')}`"

    return re.sub("|".join(["`[^`]+`", *odd, "(?<![<>=!])=(?!=)"]), spelled, text)


def _linear(text: str, node: Node, names: list[str]) -> Array:
    node, found = node.bare, np.zeros(len(names) + 1)
    if node.kind == "name":
        if (count := names.count(node.text)) != 1:
            hint = "Rename a column." if count else suggestion(node.text, names, "parameters")
            fault = "several rows" if count else "no row"
            raise error_at(text, node.at, f"summary() has {fault} {node.text!r}. {hint}")
        found[names.index(node.text)] = 1
        return found
    if node.kind == "number" and np.isfinite(float(node.text)):
        found[-1] = float(node.text)
        return found
    if node.kind in ("+", "-", "*", "/"):
        left, right = [found, *(_linear(text, part, names) for part in node.parts)][-2:]
        if node.kind in ("+", "-"):
            return left + right if node.kind == "+" else left - right
        if node.kind == "*" and not left[:-1].any():
            return left[-1] * right
        if not right[:-1].any() and (node.kind == "*" or right[-1]):
            return left * right[-1] if node.kind == "*" else left / right[-1]
    raise error_at(
        text,
        node.at,
        "A claim is one comparison of sums of summary()'s names, each of which may be multiplied or "
        "divided by a number, as in 'a + 2 * b > 0'.",
    )
