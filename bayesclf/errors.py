"""The errors and warnings of bayesclf.

Non-convergence uses scikit-learn's ``ConvergenceWarning``.
"""

import inspect
import os
import warnings
from collections.abc import Iterable

__all__ = ["DataWarning", "InferenceWarning", "SeparationWarning", "UnsupportedError"]


class UnsupportedError(ValueError):
    """This combination of model, engine and options cannot work."""


class SeparationWarning(UserWarning):
    """Some columns predict the label perfectly, so the likelihood has no maximum."""


class InferenceWarning(UserWarning):
    """A number is missing, or less reliable than it looks."""


class DataWarning(UserWarning):
    """The data were read in a way that may not be what was meant."""


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line outside this package, which is the one the user can change."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _listing(items: Iterable[object], most: int = 8) -> str:
    """Quote items for a message, and count those that do not fit."""
    texts = [repr(getattr(item, "item", lambda item=item: item)()) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
