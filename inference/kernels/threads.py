"""The thread pool that runs the starts of a search, or else the chunks of an E-step."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache

import numba

_IS_IN_TASK = ContextVar("is_in_task", default=False)


def get_thread_count() -> int:
    """Return the smallest of `OMP_NUM_THREADS`, `NUMBA_NUM_THREADS` and the usable CPU count.

    joblib and Dask set `OMP_NUM_THREADS` in their workers. A task of `map_in_threads` has one.
    """
    if _IS_IN_TASK.get():
        return 1
    limit, setting = int(numba.config.NUMBA_NUM_THREADS), os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdigit():
        limit = min(limit, int(setting))
    return min(limit, _count_usable_cpus()) if limit > 1 else 1


def run_chunks_in_threads(function: Callable[[int, int], object], n_chunks: int) -> None:
    """Call `function(start, stop)` on consecutive ranges of chunks, one range per thread."""
    n_ranges = min(get_thread_count(), n_chunks) if n_chunks > 1 else 1
    edges = [index * n_chunks // n_ranges for index in range(n_ranges + 1)]
    pool = _get_pool(os.getpid())
    futures = [pool.submit(function, edges[i], edges[i + 1]) for i in range(1, n_ranges)]
    function(edges[0], edges[1])
    for future in futures:
        future.result()


def map_in_threads[T](function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
    """Call `function` on each index in a thread of its own, with the caller's `np.errstate`."""
    if len(indices) == 1:
        return [function(indices[0])]

    def run_task(index: int) -> T:
        _IS_IN_TASK.set(True)
        return function(index)

    pool = _get_pool(os.getpid())
    futures = [pool.submit(copy_context().run, run_task, index) for index in indices[1:]]
    return [copy_context().run(run_task, indices[0]), *(future.result() for future in futures)]


@cache
def _count_usable_cpus() -> int:
    """Count CPUs within the affinity mask and a container's cgroup quota."""
    import joblib  # 0.1 s, which a fit to small data does not pay

    return int(joblib.cpu_count())


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process: threads do not survive a fork."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="ordmix")
