"""Many fits at once. Each task carries its own seed, so where it runs changes nothing."""

from collections.abc import Callable, Sequence
from itertools import batched
from numbers import Integral

from ordmix.common.progress import create_progress_bar
from ordmix.inference.kernels.threads import get_thread_count

_MIN_CELLS_PER_TASK = 10_000  # a smaller fit takes about as long as one of this size
_MIN_PARALLEL_CELLS = 3_000_000  # over all tasks: several times the cost of starting processes
_MAX_PARALLEL_TASK_CELLS = 5_000_000  # such a fit uses every core alone, and is costly to copy
_TASKS_PER_WORKER = 16  # between updates of the progress bar


def run_all[T](
    tasks: Sequence[Callable[[], T]],
    *,
    n_jobs: int | None = None,
    n_cells: int = 0,
    title: str = "Fitting",
    progress: bool = False,
) -> list[T]:
    """Call every task, and return the results in order.

    Parameters
    ----------
    n_jobs
        joblib's number of workers; -1 is one for each core. By default an active
        `joblib.parallel_config` decides. Without one, only many or large tasks start workers,
        as many as the CPU limit allows.
    n_cells
        The size of the data in a task.
    """
    is_count = isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool) and n_jobs != 0
    if n_jobs is not None and not is_count:
        raise ValueError(f"`n_jobs` must be a number of workers, or -1 for all, not {n_jobs!r}.")
    import joblib

    worker_count = joblib.effective_n_jobs(n_jobs)
    is_long = len(tasks) * max(n_cells, _MIN_CELLS_PER_TASK) >= _MIN_PARALLEL_CELLS
    if n_jobs is None and worker_count == 1 and is_long and n_cells < _MAX_PARALLEL_TASK_CELLS:
        worker_count = min(get_thread_count(), len(tasks))
    batch_size = 1 if worker_count == 1 else _TASKS_PER_WORKER * worker_count
    results: list[T] = []
    # Memory-mapped arrays would be read-only, and would tie the results to temporary files.
    with (
        joblib.Parallel(worker_count, max_nbytes=None) as parallel,
        create_progress_bar(title, "fits", total=len(tasks), show=progress) as bar,
    ):
        for batch in batched(tasks, batch_size, strict=False):
            results += parallel(joblib.delayed(task)() for task in batch)
            bar.update(len(batch))
    return results
