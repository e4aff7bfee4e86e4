"""Posteriors of models that combine features, after renaming and loading."""

import numpy as np
import pandas as pd
import pytest
from oracles.ability import simulate_test

import ordmix as om

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ordmix.ConvergenceWarning")]

SAMPLING = {"draws": 20, "chains": 2, "tune": 40}
NAMES = {1: "low", 2: "middle", 3: "high"}


def simulate_with_age(person_count):
    answers, abilities = simulate_test(person_count, (2,) * 9)
    ages = abilities + np.random.default_rng(1).normal(size=person_count)
    return answers, pd.DataFrame({"age": ages})


def test_discrete_ranks_with_covariates_can_be_sampled():
    answers, ages = simulate_with_age(200)
    posterior = om.LatentRank(3, ability="discrete").sample(answers, covariates=ages, **SAMPLING)
    assert posterior.parameters.loc["covariate_effect", "lower"].item() > 0
    pd.testing.assert_frame_equal(posterior.predict(answers), posterior.membership)

    columns = posterior.rename_classes(NAMES).person_table().filter(like="p_at_least_").columns
    assert columns.tolist() == ["p_at_least_middle", "p_at_least_high"]


def test_loaded_posterior_keeps_its_standard_errors_and_tests(tmp_path):
    answers, ages = simulate_with_age(300)
    is_older = ages["age"] > 0
    answers = answers.astype(float)
    answers.loc[is_older, "Q1":"Q3"] = answers.loc[~is_older, "Q7":"Q9"] = np.nan
    labels = pd.Series([1, 2, 3], ages["age"].sort_values().index[[0, 150, -1]])
    posterior = om.LatentRank(3).sample(
        answers, labels=labels.reindex(answers.index), covariates=ages, **SAMPLING
    )
    posterior = posterior.rename_classes(NAMES)
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    for compute_table in (
        lambda result: result.compare_groups(["a", "b"] * 150),
        lambda result: result.compute_goodness_of_fit(0),
        lambda result: result.fit_indices(),
    ):
        pd.testing.assert_frame_equal(compute_table(loaded), compute_table(posterior), rtol=1e-4)
    assert "prior" in loaded.to_arviz(["prior"])
