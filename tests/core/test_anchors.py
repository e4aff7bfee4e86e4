"""Anchored profiles stay exactly as given, and impossible ones are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import mixture
from oracles.cases import BINARY, RAGGED, build_anchor_table, simulate_survey

import ordmix as om

METHODS = ("map", "ml", "gtm")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("monotone", [True, False])
def test_graded_anchors_hold_exactly_and_count_no_parameters(method, monotone):
    answers, anchors = (
        simulate_survey(sizes=RAGGED, blank=0.1)[0].iloc[:, ::-1],
        build_anchor_table(),
    )
    fit = om.LatentRank(3, monotone=monotone, anchors=anchors).fit(answers, method=method)
    assert (fit.profiles.loc[anchors.index].to_numpy() == anchors.to_numpy()).all()
    free = om.LatentRank(3, ability="discrete").fit(answers[["Q3", "Q4", "Q5"]], method=method)
    assert fit.n_parameters == free.n_parameters
    assert fit.test_profile.is_monotonic_increasing
    logs, _ = mixture.score_rows(fit.profiles, 1 / 3, answers)
    assert fit.log_likelihood == pytest.approx(logs.sum())


@pytest.mark.parametrize("method", METHODS)
def test_binary_anchors_stay_fixed_on_conflicting_data(method):
    """Free ranks are not sorted: the anchors say which is which."""
    anchors = pd.DataFrame([[0.9, 0.5, 0.1], [0.8, 0.5, 0.3]], ["Q3", "Q1"])
    fit = om.LatentRank(3, monotone=False, anchors=anchors).fit(
        simulate_survey(sizes=BINARY)[0], method=method
    )
    assert (fit.item_profiles.loc[anchors.index].to_numpy() == anchors.to_numpy()).all()
    assert fit.test_profile.is_monotonic_decreasing


@pytest.mark.parametrize("method", METHODS)
def test_fully_anchored_fit_equals_predict(method, tmp_path):
    old = om.LatentRank(3, ability="discrete").fit(simulate_survey(sizes=RAGGED)[0], method=method)
    old.save(tmp_path / "model.json")
    answers, _ = simulate_survey(50, RAGGED, seed=1)
    new = om.LatentRank(3, anchors=om.load(tmp_path / "model.json")).fit(answers, method=method)
    assert new.n_parameters == 0
    assert new.profiles.equals(old.profiles)
    assert_allclose(new.membership, old.predict(answers), atol=1e-12)


def test_anchors_equate_higher_ability_group():
    answers, truth = simulate_survey(3_000, (2, 3) * 12)
    first, abler = answers.iloc[:1_500, :16], answers.iloc[1_500:, 8:][truth[1_500:] > 1]
    old = om.LatentRank(3).fit(first)
    new = om.LatentRank(3, anchors=old, proportions="estimated").fit(abler)
    assert (new.assignments == truth[abler.index]).mean() > 0.9
    assert_allclose(new.proportions, [0, 0.5, 0.5], atol=0.05)


def test_an_anchor_keeps_categories_that_the_new_group_did_not_use():
    answers, anchors = simulate_survey(sizes=RAGGED)[0], build_anchor_table()
    fit = om.LatentRank(3, anchors=anchors).fit(answers.assign(Q1=1, Q2=answers["Q2"].clip(1, 2)))
    assert fit.profiles.loc[["Q1", "Q2"]].equals(anchors)


def test_anchored_measurements_keep_the_old_cuts():
    """With cuts of its own, a heavier group would look just like the old one."""
    rng = np.random.default_rng(0)
    sizes = pd.DataFrame(rng.normal(size=(400, 6)) + 2 * rng.integers(2, size=(400, 1))).add_prefix(
        "m"
    )
    old = om.LatentRank(2).fit(om.Responses(sizes, quantiles=3))
    heavier = sizes + 1.5
    new = om.LatentRank(2, anchors=old).fit(om.Responses(heavier, quantiles=3))
    assert_allclose(new.membership, old.predict(heavier), atol=1e-12)


@pytest.mark.parametrize(
    ("anchors", "message"),
    [
        ({"Q1": [0.5, 0.4, 0.9]}, "'Q1' falls"),
        ({"Q1": [0.0, 0.4, 0.9]}, "'Q1' needs a probability"),
        ({"Q1": [0.1, 0.4, 1.0]}, "'Q1' needs a probability"),
        ({"Q1": [0.1, np.nan, 0.9]}, "'Q1' needs a probability"),
        ({"Q1": [10, 40, 90]}, "'Q1' needs a probability"),
        ({"Q1": ["a", "b", "c"]}, "only probabilities"),
        ({"Q1": [0.1, 0.9]}, "2 ranks, not 3"),
        ({"Q1": [0.1, 0.4, 0.9], "Q9": [0.1, 0.4, 0.9]}, "Q9"),
        ({"Q2": [0.1, 0.4, 0.9]}, "4 categories"),
        ({}, "at least one item"),
        (build_anchor_table() * 0.9, "sum to 1"),
        (build_anchor_table().rename({3: 7}, level="category"), "Q2"),
        (pd.concat([build_anchor_table()] * 2), "only once"),
    ],
)
def test_invalid_anchors_raise_errors(anchors, message):
    with pytest.raises(ValueError, match=message):
        om.LatentRank(3, anchors=anchors).fit(simulate_survey(sizes=RAGGED)[0])


def test_graded_anchor_requires_monotone_boundaries():
    anchors = build_anchor_table()
    anchors.iloc[2:, 2] = [0.3, 0.02, 0.03, 0.65]
    with pytest.raises(ValueError, match="'Q2' falls"):
        om.LatentRank(3, anchors=anchors)


def test_som_rejects_anchors():
    with pytest.raises(ValueError, match="`anchors`"):
        om.LatentRank(3, anchors=build_anchor_table()).fit(
            simulate_survey(sizes=RAGGED)[0], method="som"
        )


def test_anchor_table_without_cuts_raises_value_error():
    values = np.random.default_rng(0).normal(size=(200, 1)) + np.random.default_rng(1).normal(
        size=(200, 4)
    )
    old = om.LatentRank(2).fit(om.read_responses(values, quantiles=3))
    with pytest.raises(ValueError, match="do not say where 0 was cut"):
        om.LatentRank(2, anchors=old.profiles).fit(om.read_responses(values + 1, quantiles=3))
