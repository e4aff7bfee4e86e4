"""Ranks that are bands of a continuous ability: groups, outcomes and waves differ within a band."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, ndtri
from scipy.stats import multivariate_normal

import ordmix as om
from ordmix.inference.ability_transitions import AbilityTransitions
from ordmix.inference.forward_backward import ChainTables
from ordmix.inference.latent_space import LatentSpace
from ordmix.models.ability_scale import AbilityScale

N_PEOPLE, N_ITEMS, CUTS = 12_000, 16, ndtri([1 / 3, 2 / 3])


def draw_answers(ability, seed, shifts=0.0):
    slopes, intercepts = np.resize([1.0, 1.5, 2.0], N_ITEMS), np.linspace(-1.5, 1.5, N_ITEMS)
    probabilities = expit(ability[:, None] * slopes + intercepts + shifts)
    is_right = np.random.default_rng(seed).random(probabilities.shape) < probabilities
    return pd.DataFrame(is_right.astype(int)).add_prefix("q")


@pytest.fixture(scope="module")
def people():
    rng, group = np.random.default_rng(0), np.arange(N_PEOPLE) % 2
    ability = (group - 0.5) + np.sqrt(0.75) * rng.normal(size=N_PEOPLE)
    later = 0.3 + 0.85 * ability + 0.5 * rng.normal(size=N_PEOPLE)
    frame = pd.DataFrame({"group": group, "ability": ability, "later": later})
    return frame.assign(rank=CUTS.searchsorted(ability), noise=rng.normal(size=N_PEOPLE))


@pytest.fixture(scope="module")
def fit(people):
    answers = draw_answers(people["ability"].to_numpy(), 1)
    return om.LatentRank(3, ability="continuous", item_blocks=None).fit(answers)


def assert_within_errors(table, expected):
    assert (abs(table["estimate"] - np.ravel(expected)) < 3 * table["std_error"]).all()


def test_group_shares_are_not_shrunk(fit, people):
    expected = pd.crosstab(people["group"], people["rank"], normalize="index").to_numpy()
    table = fit.compare_groups(people["group"])
    assert_allclose(table["estimate"], expected.ravel(), atol=0.012)
    assert abs(fit.membership.groupby(people["group"]).mean().to_numpy() - expected).max() > 0.025
    assert not fit.check_invariance(people["group"])["flagged"].any()


@pytest.mark.parametrize("column", ["ability", "rank"])
def test_outcome_means_whether_smooth_or_stepped(fit, people, column):
    outcome = people[column] + 0.3 * people["noise"]
    table = fit.estimate_outcome(outcome)
    assert_within_errors(table, outcome.groupby(people["rank"]).mean())
    assert table["std_error"].max() < 0.04


def test_covariate_has_one_ordered_effect(fit, people):
    table = fit.regress_membership(people[["group"]]).xs("group", level="term")
    counts = pd.crosstab(people["rank"], people["group"]).to_numpy()
    odds_ratios = counts[1:, 1] / counts[1:, 0] / (counts[0, 1] / counts[0, 0])
    assert_within_errors(table, odds_ratios)
    assert table["wald_df"].eq(1).all()


def test_transitions_match_the_true_ranks(fit, people):
    later = people["later"].to_numpy()
    table = fit.estimate_transitions([fit.responses, draw_answers(later, 2)[1_000:]])
    expected = pd.crosstab(people["rank"], CUTS.searchsorted(later), normalize="index")
    assert_allclose(table["estimate"], np.ravel(expected), atol=0.025)


def test_sparse_large_changes_give_true_share_of_movers(fit, people):
    ability = people["ability"].to_numpy()[:4_000]
    later = np.where(np.arange(4_000) % 10 < 3, people["noise"][:4_000], ability)
    table = fit.estimate_transitions([fit.responses.take(slice(4_000)), draw_answers(later, 6)])
    movers = np.mean(CUTS.searchsorted(ability) != CUTS.searchsorted(later))
    assert table["movers"].iloc[0] == pytest.approx(movers, abs=0.06)


def test_retest_has_no_movers(fit, people):
    retest = draw_answers(people["ability"].to_numpy()[:2_000], 3)
    table = fit.estimate_transitions([fit.responses.take(slice(2_000)), retest])
    assert table["movers"].eq(0).all()
    assert table["change_p_value"].gt(0.01).all()


def test_class_joint_equals_bivariate_normal():
    scale = AbilityScale.from_grid(32).with_bands(3)
    model = AbilityTransitions(
        LatentSpace(scale.class_map, scale.weights, scale.abilities, True), 1
    )
    joint = model.compute_class_joint(np.append([0.3, 0.8, 0.4, 0.0], np.zeros(6)))[0]
    covariance = np.array([[1, 0.8], [0.8, 0.64]]) + np.diag([0, 0.16])
    normal = multivariate_normal([0.0, 0.3], covariance)
    expected = [[normal.cdf([first, second]) for second in CUTS] for first in CUTS]
    assert_allclose(joint.cumsum(axis=0).cumsum(axis=1)[:2, :2], expected, atol=1e-3)


def test_chain_gradient_equals_finite_differences():
    scale, rng = AbilityScale.from_grid(12).with_bands(3), np.random.default_rng(0)
    space = LatentSpace(scale.class_map, scale.weights, scale.abilities, True)
    model = AbilityTransitions(space, 3)
    parameters = model.initialize_parameters() + rng.normal(0, 0.05, 18)
    weights = ChainTables(rng.random(12), rng.random((3, 12, 12)))
    expected = approx_fprime(
        parameters, lambda x: sum(map(np.vdot, model.build_tables(x), weights, strict=True))
    )
    assert_allclose(model.backpropagate_gradient(parameters, weights), expected, atol=1e-5)


def test_drift_test_uses_each_anchors_saved_sample_size(people, tmp_path):
    ability = people["ability"].to_numpy()
    earlier = draw_answers(ability[:1_500], 4).iloc[:, :10].astype(float)
    earlier.loc[100:, "q4"] = np.nan
    om.LatentRank(3).fit(earlier).save(tmp_path / "earlier.json")
    model = om.LatentRank(3, anchors=om.load(tmp_path / "earlier.json"), proportions="estimated")
    assert model.anchors.sample_sizes == (1_500,) * 4 + (100,) + (1_500,) * 5

    fit = model.fit(draw_answers(ability[-3_000:] + 0.4, 5, 0.7 * (np.arange(N_ITEMS) == 7)))
    table, pooled_size = fit.anchor_drift(), fit.anchor_drift(n_anchor_people=1_500)
    assert table.index[table["flagged"]].tolist() == ["q7"]
    assert table.loc["q7", "p_value"] == pytest.approx(pooled_size.loc["q7", "p_value"])
    assert np.log(pooled_size.loc["q4", "p_value"]) < 5 * np.log(table.loc["q4", "p_value"])
    assert not fit.anchor_drift(n_anchor_people=30)["flagged"].any()
    with pytest.raises(ValueError, match="`n_anchor_people` must be above 0"):
        fit.anchor_drift(0)
