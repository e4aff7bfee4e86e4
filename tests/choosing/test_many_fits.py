"""The same seed gives the same results, wherever the fits run."""

import os
import threading
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import ordmix as om
from ordmix import parallel


def compute_results(**options):
    data, truth = om.LatentRank(3).simulate(200, n_items=8, n_categories=3)
    models = [om.LatentRank(2), om.LatentRank(3), om.OrdinalMixture(2)]
    options |= {"random_seed": 7, "n_starts": 3}
    selection = om.select(models, data, criterion="cv", n_folds=2, **options)
    test = om.bootstrap_test(models[0], data, n_replicates=4, **options)
    accuracy = om.label_accuracy(models[1], data, labels=truth, n_folds=2, **options)
    return [
        selection.table,
        selection.best.membership,
        selection.fits[-1].parameters,
        pd.DataFrame(test.replicates),
        accuracy.confusion,
    ]


def assert_same_as_serial(found):
    for one, other in zip(found, compute_results(n_jobs=1), strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_threads():
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert threading.get_ident() not in parallel.run_all([threading.get_ident] * 4)
        found = compute_results()
    assert_same_as_serial(found)


def test_processes():
    assert_same_as_serial(compute_results(n_jobs=2))
    with joblib.parallel_config(n_jobs=2):
        assert os.getpid() not in parallel.run_all([os.getpid] * 4)


def test_a_local_dask_cluster():
    from distributed import Client, LocalCluster

    # The scheduler serves its health page even without a dashboard: keep that on loopback too.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert set(parallel.run_all([os.getpid] * 4)) <= set(client.run(os.getpid).values())
        found = compute_results()
    assert_same_as_serial(found)


def test_only_long_jobs_start_workers(monkeypatch):
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 2)
    tasks = [os.getpid] * 6
    assert set(parallel.run_all(tasks)) == {os.getpid()}
    assert os.getpid() not in parallel.run_all(tasks, n_cells=10**6)
    squares = parallel.run_all([partial(np.square, n) for n in range(70)], n_cells=10**6)
    assert squares == [n * n for n in range(70)]
    assert set(parallel.run_all(tasks, n_cells=10**8)) == {os.getpid()}
    with joblib.parallel_config(backend="sequential"):
        assert set(parallel.run_all(tasks, n_cells=10**6)) == {os.getpid()}


def test_default_worker_count_follows_cpu_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(parallel.run_all([os.getpid] * 6, n_cells=10**6)) == {os.getpid()}


def test_a_task_s_error_reaches_the_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        parallel.run_all([partial(int, "x")] * 2, n_jobs=2)
