"""The PyMC graph and the sampler of a continuous ability."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.ability import simulate_test
from pymc.model.transform.conditioning import remove_value_transforms

import ordmix as om
from ordmix.estimation.state import get_state

SIZES = (2, 4, 3, 2, 3, 2)


def build_equating_case():
    """Anchors, known ranks, weights, a covariate and two booklets."""
    anchors = om.LatentRank(3, ability="continuous").fit(simulate_test(200, SIZES).answers)
    test, rows = simulate_test(120, SIZES, seed=1), np.arange(120)
    answers = test.answers.rename(columns={"Q2": "Q7", "Q4": "Q8"}).astype(float)
    answers.iloc[:60, :2] = answers.iloc[60:, -2:] = np.nan
    roles = {
        "labels": pd.Series(test.get_ranks(3)).where(rows % 10 == 0),
        "weights": 1 + rows % 2,
        "covariates": pd.DataFrame({"age": test.abilities.round()}),
    }
    return om.LatentRank(anchors=anchors), answers, roles


def build_discrete_case():
    test = simulate_test(120, SIZES)
    roles = {"covariates": pd.DataFrame({"age": test.abilities.round()})}
    return om.LatentRank(3, proportions="estimated"), test.answers, roles


def build_binary_case():
    return om.LatentRank(3, ability="continuous"), simulate_test(80, (2,) * 5).answers, {}


@pytest.mark.parametrize("build", [build_binary_case, build_equating_case, build_discrete_case])
def test_pymc_density_equals_compiled_density(build):
    model, answers, roles = build()
    optimum = get_state(model.fit(answers, **roles)).optimum
    pymc_model, mixture = model.to_pymc(answers, **roles), optimum.mixture
    untransformed = remove_value_transforms(pymc_model)
    compute_logp = untransformed.compile_logp(mode="FAST_COMPILE")
    for seed in range(2):
        x = optimum.coordinates + np.random.default_rng(seed).normal(
            0, 0.1, len(optimum.coordinates)
        )
        estimates = (density.estimate for density in mixture.compute_densities(x))
        values = optimum.specification.compute_variables(optimum.problem, mixture, *estimates)
        point = {variable.name: values[variable.name] for variable in pymc_model.free_RVs}
        assert sum(np.size(value) for value in point.values()) == len(x)
        assert compute_logp(point) == pytest.approx(mixture.compute_log_posterior(x)[0], rel=1e-10)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ordmix.ConvergenceWarning")
def test_posterior_agrees_with_fit_and_survives_saving(tmp_path):
    test = simulate_test(300, (2, 3) * 5)
    covariates = pd.DataFrame({"group": test.abilities + np.arange(300) % 3 > 1}).astype(int)
    posterior = om.LatentRank(3).sample(test.answers, covariates=covariates, draws=300, chains=2)
    assert posterior.ability == "continuous"
    assert_allclose(posterior.membership, posterior.fit.membership, atol=0.08)
    assert_allclose(posterior.predict(test.answers), posterior.membership)
    estimates = [result.parameters.loc["covariate_effect"] for result in (posterior, posterior.fit)]
    assert estimates[0].iloc[0, 0] == pytest.approx(estimates[1].iloc[0, 0], abs=0.1)
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    assert_allclose(loaded.membership, posterior.membership)
    assert loaded.parameters.equals(posterior.parameters)
