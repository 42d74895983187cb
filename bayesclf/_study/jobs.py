"""Many fits, in parallel and with progress."""

from collections.abc import Callable, Sequence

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
