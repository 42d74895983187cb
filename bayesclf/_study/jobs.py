"""Many fits, in parallel and with progress."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from bayesclf._base import T, check_option
from bayesclf._progress import counting_steps, progress_bar
from bayesclf._types import Auto


def run_all(tasks: Sequence[Callable[[], T]], n_jobs: int | None, progress: bool | Auto) -> list[T]:
    """Under scikit-learn's settings. Never on threads, which would record each other's warnings."""
    check_option("progress", progress, ("auto", True, False))
    backend = "loky" if getattr(get_active_backend()[0], "uses_threads", False) else None
    results = []
    with progress_bar(progress, "Fitting", len(tasks)) as bar:
        for result in Parallel(n_jobs, backend, "generator")(
            delayed(_quietly)(task) for task in tasks
        ):
            results.append(result)
            bar.update()
    return results


def _quietly(task: Callable[[], T]) -> T:
    with counting_steps(None):
        return task()


def count_notes(by_job: Iterable[Iterable[str]]) -> dict[str, int]:
    """The first message of each kind, with the number of jobs that gave that kind.

    Messages of one kind start alike, but for their numbers.
    """
    first, counts = dict[str, str](), Counter[str]()
    for notes in by_job:
        kinds = {re.sub(r"\d+", "0", note)[:40]: " ".join(note.split()) for note in notes}
        first = first | {kind: note for kind, note in kinds.items() if kind not in first}
        counts.update(kinds.keys())
    return {note: counts[kind] for kind, note in first.items()}
