"""EM detects an M-step that lowers the objective."""

import numpy as np
import pytest
from oracles.cases import simulate_survey

import ordmix as om
from ordmix.inference.mixture import Mixture


@pytest.mark.parametrize("model", [om.LatentRank(3), om.OrdinalMixture(3)], ids=repr)
@pytest.mark.parametrize("n_starts", [1, None])
@pytest.mark.parametrize("noise", [1.0, 0.02])
def test_incorrect_m_step_raises(model, n_starts, noise, monkeypatch):
    rng, step = np.random.default_rng(0), Mixture.run_iteration

    def run_noisy_iteration(self, counts, *estimates):
        return step(self, counts * rng.lognormal(0, noise, counts.shape), *estimates)

    monkeypatch.setattr(Mixture, "run_iteration", run_noisy_iteration)
    with pytest.raises(RuntimeError, match="plain EM step lowered the objective"):
        model.fit(simulate_survey()[0], n_starts=n_starts)


@pytest.mark.parametrize("model", [om.LatentRank(3), om.OrdinalMixture(3)], ids=repr)
@pytest.mark.parametrize("method", ["map", "ml"])
def test_rounding_error_is_convergence(model, method):
    fit = model.fit(simulate_survey()[0], method=method, n_starts=1, tolerance=1e-300)
    assert fit.stop_reason == "converged"
