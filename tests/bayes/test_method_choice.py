"""`sample` changes its method after a failed run, and approximates only where that holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.cases import Mixture, simulate_survey

import ordmix as om
from ordmix.estimation import sampling
from ordmix.estimation.mcmc_diagnostics import Diagnostics
from ordmix.inference import nuts

pytestmark = pytest.mark.slow
PASSED = Diagnostics(r_hat=1.001, ess=2_000, divergences=0, chains=4)
SLOW = PASSED._replace(r_hat=1.018)
DIVERGENT = PASSED._replace(divergences=1)
MODEL = Mixture(2, effects="cluster + item")


@pytest.fixture
def sample_with_diagnostics(monkeypatch):
    """Replace each run's diagnostics. Return the runs' arguments, and the posterior."""

    def run_sampling(*diagnostics, **options):
        runs, remaining, run_chains = [], iter(diagnostics), nuts.run_chains

        def record_run(*arguments):
            runs.append((arguments[1], arguments[3]))
            return run_chains(*arguments)

        monkeypatch.setattr(sampling, "compute_diagnostics", lambda _: next(remaining))
        monkeypatch.setattr(nuts, "run_chains", record_run)
        post = MODEL.sample(simulate_survey(n_classes=2, gap=3)[0], chains=1, tune=60, **options)
        return *zip(*runs, strict=True), post

    return run_sampling


def test_slow_mixing_is_retried_in_new_coordinates(sample_with_diagnostics):
    preconditioners, settings, post = sample_with_diagnostics(SLOW, PASSED)
    assert not np.array_equal(preconditioners[0].scale, preconditioners[1].scale)
    assert [each.thin for each in settings] == [1, 2]
    assert post.idata["posterior"].sizes["draw"] == 1_000
    assert not post.warnings


def test_divergences_change_the_integrator_and_are_then_reported(sample_with_diagnostics):
    with pytest.warns(om.ConvergenceWarning, match="diverged"):
        _, settings, _ = sample_with_diagnostics(DIVERGENT, DIVERGENT, DIVERGENT)
    assert [(each.thin, each.assumes_normal) for each in settings] == [(1, True), *[(1, False)] * 2]
    assert [each.target_accept for each in settings] == pytest.approx([0.8, 0.95, 0.9875])


def test_given_draws_mean_one_run(sample_with_diagnostics):
    with pytest.warns(om.ConvergenceWarning, match="disagree"):
        _, settings, _ = sample_with_diagnostics(SLOW, draws=100)
    assert len(settings) == 1


def test_auto_keeps_an_approximation_that_matches_nuts(monkeypatch, tmp_path):
    answers, _ = simulate_survey(3_000, n_classes=2, gap=3)
    exact = MODEL.sample(answers)
    monkeypatch.setattr(sampling, "_MIN_APPROXIMATED_PATTERNS", 0)
    approximate = MODEL.sample(answers)
    assert exact.pareto_k is None
    assert approximate.pareto_k < 0.7
    estimates, expected = approximate.parameters, exact.parameters
    assert ((estimates - expected)["estimate"].abs() < 0.1 * expected["std_error"]).all()
    assert_allclose(estimates.eval("upper - lower"), expected.eval("upper - lower"), rtol=0.1)
    assert "Laplace" in approximate.summary()
    approximate.save(tmp_path / "posterior.nc")
    assert om.load(tmp_path / "posterior.nc").pareto_k == approximate.pareto_k


def test_unreliable_approximation_is_rejected_or_reported(monkeypatch):
    model, answers = om.LatentRank(4, ability="discrete"), simulate_survey(60)[0]
    monkeypatch.setattr(sampling, "_MIN_APPROXIMATED_PATTERNS", 0)
    assert model.sample(answers, chains=1, draws=500).pareto_k is None
    with pytest.warns(om.ConvergenceWarning, match="Pareto k.*method='nuts'"):
        model.sample(answers, method="laplace", draws=100)
