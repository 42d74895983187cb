"""Progress on standard error, for work that turns out to be long."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Literal, ParamSpec, TypeVar

from tqdm import tqdm

_DELAY = 5.0  # seconds

P = ParamSpec("P")
T = TypeVar("T")
Progress = bool | Literal["auto"]


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, where a bar can be redrawn and erased."""
    return bool(sys.stderr) and (sys.stderr.isatty() or "ipykernel" in sys.modules)


@contextmanager
def progress_bar(
    progress: Progress, title: str, total: int | None = None, unit: str = "it"
) -> Iterator[tqdm]:
    """Under "auto" it appears once the work has taken a few seconds.

    A file or a pipe gets no bar: one line at the end under True, and nothing under "auto".
    """
    # Left unstated, tqdm takes ``disable`` from the environment's TQDM_DISABLE.
    silence = {} if progress and None not in _solving.get() else {"disable": True}
    is_watched, delay = _is_watched(), _DELAY if progress == "auto" else 0
    with tqdm(
        total=total,
        desc=title,
        unit=unit,
        delay=delay if is_watched else math.inf,
        mininterval=0.2,
        leave=False,
        **silence,
    ) as bar:
        yield bar
        if progress != "auto" and not (is_watched or bar.disable) and sys.stderr:
            elapsed = tqdm.format_interval(bar.format_dict["elapsed"])
            print(f"{title}: done in {elapsed}", file=sys.stderr)


class _Steps:
    """A count of the solvers' steps. Most fits are short, so the bar is made only when it is due."""

    def __init__(self, title: str, stack: ExitStack) -> None:
        self._title, self._stack, self._due = title, stack, time.monotonic() + _DELAY
        self._bar: tqdm | None = None

    def advance(self) -> None:
        if self._bar is None and time.monotonic() >= self._due and _is_watched():
            self._bar = self._stack.enter_context(progress_bar(True, self._title, unit=" steps"))
        if self._bar is not None:
            self._bar.update()


_solving: ContextVar[tuple[_Steps | None, ...]] = ContextVar("solving", default=())


@contextmanager
def counting_steps(title: str | None) -> Iterator[None]:
    """Show each ``count_step`` within, once that has taken long. None silences all progress within."""
    with ExitStack() as stack:
        steps = None if title is None else _Steps(title, stack)
        stack.callback(_solving.reset, _solving.set((*_solving.get(), steps)))
        yield


def count_step() -> None:
    """A solver calls this once an iteration. The outermost count gets it."""
    counts = _solving.get()
    if counts and None not in counts and counts[0] is not None:
        counts[0].advance()


def shows_progress(method: Callable[P, T]) -> Callable[P, T]:
    """For an estimator's method. It is silent if the estimator's engine was told to be."""

    @wraps(method)
    def counted(*args: P.args, **kwargs: P.kwargs) -> T:
        is_wanted = getattr(getattr(args[0], "inference", None), "progress", True)
        with counting_steps(f"{type(args[0]).__name__}.{method.__name__}" if is_wanted else None):
            return method(*args, **kwargs)

    return counted
