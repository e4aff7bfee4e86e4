"""The search, threads, large data, and what a point fit imports."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import hooks, mixture
from oracles.cases import CASES, select_first_labels, simulate_covariates, simulate_survey

import ordmix as om
from ordmix.inference.initialization import Initializer
from ordmix.inference.kernels import threads
from ordmix.inference.split_merge import rank_moves


@pytest.mark.parametrize(
    "model",
    [
        om.LatentRank(3, ability="discrete", covariate_effects="free"),
        om.OrdinalMixture(3, unlabelled_weight=1, calibration=None),
    ],
    ids=repr,
)
def test_fit_is_independent_of_thread_count(model, monkeypatch):
    answers, truth = simulate_survey(12_000, (6,) * 64, blank=0.05, gap=0.5)
    roles = {
        "labels": select_first_labels(truth, 0.1),
        "covariates": simulate_covariates(truth)[["site"]],
    }
    assert hooks.count_chunks(model, answers, **roles) > 1
    fits = []
    for n_threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", n_threads)
        fit = model.fit(answers, **roles, n_starts=4, progress=False)
        fits.append((fit.history, fit.starts, fit.profiles, fit.membership))
    for one, two in zip(*fits, strict=True):
        assert np.array_equal(one, two)

    logs, membership = mixture.score_rows(
        fit.profiles, mixture.compute_row_proportions(fit, **roles), answers, roles["labels"]
    )
    assert fit.log_likelihood == pytest.approx(logs.sum(), abs=1e-5)
    assert_allclose(fit.membership, membership, atol=1e-8)


@pytest.mark.parametrize(("quota", "setting", "expected"), [(1, "", 1), (2, "8", 2), (2, "1", 1)])
def test_thread_count_respects_cpu_quota(quota, setting, expected, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr("joblib.cpu_count", lambda: quota)
    monkeypatch.setattr(threads, "_count_usable_cpus", threads._count_usable_cpus.__wrapped__)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads.get_thread_count() == expected


def test_concurrent_fits_equal_sequential_fits(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    large = om.Responses(simulate_survey(12_000, (6,) * 64)[0])
    jobs = [case.fit for case in CASES.values()][::2]
    jobs += [lambda: om.LatentRank(3).fit(large, n_starts=1)] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: job().profiles, jobs))
    for job, profiles in zip(jobs, together, strict=True):
        assert job().profiles.equals(profiles)


@pytest.mark.parametrize("model", [om.LatentRank(3), om.OrdinalMixture(3)], ids=repr)
def test_subsample_search_reaches_full_data_optimum(model):
    answers, truth = simulate_survey(90_000, (3,) * 20, gap=1)
    data = om.Responses(
        answers,
        labels=select_first_labels(truth, 0.01),
        covariates=simulate_covariates(truth)[["site"]],
    )
    assert hooks.uses_subsample(model, data)
    searched, direct = model.fit(data, n_starts=2, progress=False), model.fit(data, n_starts=1)
    assert searched.converged
    assert searched.n_people == 90_000
    assert searched.objective == pytest.approx(direct.objective, abs=1e-3)
    assert_allclose(searched.profiles, direct.profiles, atol=1e-4)


def test_search_finds_clusters_with_equal_total_scores():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 600, p=[0.4, 0.3, 0.2, 0.1])
    answers = rng.random((600, 16)) < np.where(np.arange(16) // 4 == truth[:, None], 0.9, 0.15)
    model = om.OrdinalMixture(4)
    from_truth = model.fit(answers, labels=truth + 1).score(answers).sum()
    for seed in range(3):
        fit = model.fit(answers, random_seed=seed)
        assert fit.log_likelihood > from_truth
        assert fit.objective >= model.fit(answers, n_starts=1).objective - 1e-6
        assert fit.n_reached == (fit.starts["objective"] > fit.objective - 0.03).sum()


def test_best_ranked_move_splits_a_merged_class_and_removes_a_duplicate():
    rng = np.random.default_rng(0)
    profiles = np.where(np.arange(16)[:, None] // 4 == np.arange(4), 0.9, 0.1)
    answers = 1 * (rng.random((800, 16)) < profiles.T[rng.integers(4, size=800)])
    density = hooks.Density(om.LatentClass(4, calibration=None), answers)
    mixture, state = density._optimum.mixture, density._optimum.state
    merged = profiles @ [[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0.5], [0, 0, 0, 0.5]]
    table = np.stack([1 - merged, merged], axis=1)
    state = mixture.e_step(state.measurement._replace(table=table), state.structural)
    removed, split, tilt = rank_moves(mixture.patterns, state, Initializer(mixture).scores, 1)[0]
    assert (removed in (0, 1), split) == (True, 3)
    assert (np.sign(tilt[8:] * tilt[8]) == [1] * 4 + [-1] * 4).all()


@pytest.mark.parametrize("proportions", ["equal", "estimated"])
def test_conjugate_gradients_reach_the_optimum_of_dense_newton(proportions, monkeypatch):
    answers, truth = simulate_survey(600)
    covariates = simulate_covariates(truth).assign(level=[f"s{row % 12}" for row in range(600)])
    model = om.LatentRank(3, proportions=proportions, covariate_effects="free")
    dense = model.fit(answers, covariates=covariates, n_starts=1)
    monkeypatch.setattr("ordmix.models.proportions._MAX_DENSE_SIZE", 0)
    iterative = model.fit(answers, covariates=covariates, n_starts=1)
    assert iterative.history != dense.history
    assert iterative.objective == pytest.approx(dense.objective, abs=1e-5)


def test_seed_reproduces_search_and_preserves_global_rng():
    answers, model = simulate_survey()[0], om.LatentRank(5, ability="discrete")
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [model.fit(answers, random_seed=seed).starts for seed in (4, 4, 5)]
    assert runs[0].equals(runs[1])
    assert not runs[0].equals(runs[2])
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    alone = [model.fit(answers, n_starts=1, random_seed=seed).profiles for seed in (4, 5)]
    assert alone[0].equals(alone[1])


@pytest.mark.parametrize("method", ["map", "ml", "gtm"])
def test_iteration_limit_is_not_convergence(method):
    with pytest.warns(om.ConvergenceWarning, match="`max_iterations`") as caught:
        fit = om.LatentRank(4).fit(simulate_survey()[0], method=method, max_iterations=3)
    assert (fit.converged, fit.stop_reason) == (False, "iteration limit")
    assert caught[0].filename == __file__
    assert "did not converge" in fit.summary()


def test_point_fit_imports_no_heavy_library(tmp_path):
    script = """
import sys
import ordmix as om
answers, _ = om.LatentRank(2).simulate(100, n_items=5, n_categories=3)
for model in om.LatentRank(2), om.OrdinalMixture(2):
    fit = model.fit(answers)
    fit.membership, fit.parameters, fit.summary(), fit.save("model.json")
    om.load("model.json").predict(answers)
    fit.report("report.html")
heavy = "pymc pytensor nutpie arviz arviz_stats xarray matplotlib".split()
heavy += ["scipy.stats", "scipy.optimize"]
print([name for name in heavy if name in sys.modules])
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.strip() == "[]", run.stderr
