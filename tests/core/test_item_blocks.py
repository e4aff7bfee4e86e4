"""Blocks of dependent items, against enumeration and known truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ordmix as om
from ordmix.cli import main
from ordmix.models.item_block import ItemBlock

PARTS = ["Q1", "Q2", "Q3", "Q4"]


def simulate_test(row_count=800, item_count=16, testlet_sd=2.0, seed=0):
    """A two-parameter logistic test whose first four items share a second ability."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(row_count, 1)) * rng.lognormal(0, 0.3, item_count)
    logits += rng.normal(size=item_count)
    logits[:, : len(PARTS)] += rng.normal(0, testlet_sd, (row_count, 1))
    answers = (rng.logistic(size=logits.shape) < logits).astype(int)
    return pd.DataFrame(answers, columns=[f"Q{j + 1}" for j in range(item_count)])


def enumerate_answers(fit):
    return pd.DataFrame(list(itertools.product(*fit.coding.categories)), columns=fit.coding.items)


@pytest.fixture(scope="module", params=["ranks", "clusters"])
def small_fit(request):
    """Five graded items, of which Q3 runs against Q1 in the clusters' block."""
    answers, _ = om.LatentRank(3).simulate(300, n_items=5, n_categories=3)
    answers = answers.mask(np.random.default_rng(0).random(answers.shape) < 0.1)
    blocks = [["Q3", "Q1", "Q4"]]
    if request.param == "ranks":
        return om.LatentRank(3, item_blocks=blocks).fit(answers)
    return om.OrdinalMixture(2, item_blocks=blocks).fit(answers.assign(Q3=2 - answers["Q3"]))


@settings(max_examples=20)
@given(st.lists(st.integers(2, 4), min_size=2, max_size=4), st.integers(0, 99))
def test_conditional_probabilities_match_enumeration(sizes, seed):
    rng = np.random.default_rng(seed)
    weights = tuple(rng.dirichlet(np.ones(size)) for size in sizes)
    block = ItemBlock(np.arange(len(sizes)), np.zeros(len(sizes), bool), weights)
    codes = np.array(list(itertools.product(*map(range, sizes))))
    products = np.prod([w[x] for w, x in zip(weights, codes.T, strict=True)], axis=0)
    sums = codes.sum(axis=1)
    expected = products / np.bincount(sums, products)[sums]
    assert_allclose(np.exp(block.compute_log_conditionals(codes)), expected)

    partial = codes[[rng.integers(len(codes))]]
    partial[0, 0] = -1
    matches = (codes[:, 1:] == partial[:, 1:]).all(axis=1)
    _, likelihoods = block.compute_partial_likelihoods(partial)
    assert_allclose(likelihoods[0], np.bincount(sums, expected * matches), atol=1e-15)


def test_estimated_weights_reproduce_the_answers_given_their_sums():
    codes = simulate_test(5_000)[PARTS].to_numpy()
    block = ItemBlock.from_codes(
        np.arange(4), np.zeros(4, bool), np.full(4, 2), codes, np.ones(len(codes))
    )
    sum_shares = np.bincount(codes.sum(axis=1))[:, None] / len(codes)
    expected = [table[1, 0] for table in block.compute_marginals(sum_shares)]
    assert_allclose(expected, codes.mean(axis=0), atol=2e-4)


def test_likelihood_is_a_distribution_whose_margins_are_the_profiles(small_fit):
    answers = enumerate_answers(small_fit)
    probabilities = np.exp(small_fit.score(answers))
    assert probabilities.sum() == pytest.approx(1)
    joint = small_fit.predict(answers).mul(probabilities, axis=0)
    for item in answers:
        margins = joint.groupby(answers[item]).sum() / joint.sum()
        assert_allclose(margins, small_fit.profiles.loc[item], atol=1e-9)
    assert small_fit.score(small_fit.responses).sum() == pytest.approx(small_fit.log_likelihood)


def test_partly_answered_block_is_summed_out(small_fit):
    answers = enumerate_answers(small_fit)
    completions = answers[(answers[["Q1", "Q2", "Q5"]] == [2, 0, 1]).all(axis=1)]
    partial = completions.head(1).assign(Q3=np.nan, Q4=np.nan)
    probabilities = np.exp(small_fit.score(completions))
    assert np.exp(small_fit.score(partial)).item() == pytest.approx(probabilities.sum())
    expected = probabilities @ small_fit.predict(completions) / probabilities.sum()
    assert_allclose(small_fit.predict(partial).iloc[0], expected)


def test_simulated_answers_follow_the_likelihood(small_fit):
    answers = enumerate_answers(small_fit)
    columns = ["Q1", "Q3", "Q4"]
    expected = np.exp(small_fit.score(answers)).groupby([answers[c] for c in columns]).sum()
    simulated = small_fit.simulate(40_000).answers.value_counts(columns, normalize=True)
    assert_allclose(simulated.reindex(expected.index, fill_value=0), expected, atol=0.007)


def test_saved_blocks_score_as_before(small_fit, tmp_path):
    small_fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert (loaded.item_blocks, loaded.model) == (small_fit.item_blocks, small_fit.model)
    assert_allclose(loaded.predict(small_fit.responses), small_fit.membership, atol=1e-12)
    assert_allclose(loaded.profiles, small_fit.profiles, atol=1e-12)


def test_reversed_item_in_a_block_does_not_cancel_its_partner():
    answers, _ = om.LatentRank(2).simulate(400, n_items=6, n_categories=3)
    model = om.OrdinalMixture(2, item_blocks=[["Q1", "Q2"]], cutpoints="item")
    mirrored = model.fit(answers.assign(Q2=2 - answers["Q2"]))
    assert_allclose(mirrored.membership, model.fit(answers).membership, atol=1e-5)


def test_default_finds_the_parts_of_a_question():
    answers = simulate_test()
    fit, plain = om.LatentRank(3).fit(answers), om.LatentRank(3, item_blocks=None).fit(answers)
    assert (fit.item_blocks, plain.item_blocks) == ([PARTS], [])
    assert "Q1 + Q2 + Q3 + Q4" in fit.summary()
    assert fit.item_table().index.tolist() == answers.columns.tolist()
    assert fit.log_likelihood > plain.log_likelihood
    assert fit.accuracy < plain.accuracy


def test_independent_items_and_the_papers_estimators_get_no_block():
    for seed in range(5):
        assert om.LatentRank(3).fit(simulate_test(testlet_sd=0, seed=seed)).item_blocks == []
    assert om.LatentRank(3).fit(simulate_test(), method="ml", n_starts=1).item_blocks == []


def test_items_that_rise_at_the_same_discrete_rank_are_no_block():
    profiles = np.where(np.arange(4) > np.arange(18)[:, None] // 6, 0.85, 0.15)
    answers, _ = om.LatentRank(4).simulate(600, profiles=profiles)
    fit = om.LatentRank().fit(answers)
    assert (fit.item_blocks, len(fit.classes)) == ([], 4)


@pytest.mark.parametrize("ability", ["continuous", "discrete"])
def test_anchors_bring_their_blocks(ability, tmp_path):
    answers = simulate_test()
    old = om.LatentRank(3, ability=ability).fit(answers)
    new = om.LatentRank(anchors=old).fit(answers.rename(columns={"Q16": "new"}))
    assert old.item_blocks == new.item_blocks == [PARTS]
    assert_allclose(new.profiles.loc[PARTS], old.profiles.loc[PARTS], atol=0.01)
    assert (new.assignments == old.assignments).mean() > 0.97
    assert not new.anchor_drift()["flagged"].any()
    new.save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").model == new.model
    assert om.LatentRank(anchors=old).fit(answers.drop(columns="Q1")).item_blocks == []


@pytest.mark.slow
def test_posterior_with_blocks_is_per_item_and_saves(tmp_path):
    answers = simulate_test(400, 10)
    with pytest.warns(om.ConvergenceWarning):
        posterior = om.LatentRank(3, item_blocks=[PARTS]).sample(answers, draws=60, chains=2)
    assert_allclose(
        posterior.item_profiles.loc[PARTS], posterior.fit.item_profiles.loc[PARTS], atol=0.04
    )
    assert posterior.loo().elpd == pytest.approx(posterior.fit.log_likelihood, rel=0.03)
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    assert loaded.item_blocks == [PARTS]
    assert_allclose(loaded.membership, posterior.membership)


@pytest.mark.parametrize(
    ("blocks", "error", "message"),
    [
        (["Q1", "Q2"], TypeError, "lists of items"),
        ([["Q1"]], ValueError, "needs 2 to"),
        ([["Q1", "Q2"], ["Q2", "Q3"]], ValueError, "'Q2' more than once"),
        ([["Q1", "Q99"]], ValueError, "'Q99'"),
        ([["Q5", "Q6"]], ValueError, "No row answers all"),
    ],
)
def test_invalid_blocks_raise_an_error_that_names_the_cause(blocks, error, message):
    answers = simulate_test(100).astype(float)
    answers.loc[:49, "Q5"] = answers.loc[50:, "Q6"] = np.nan
    with pytest.raises(error, match=message):
        om.LatentRank(2, item_blocks=blocks).fit(answers)


@pytest.mark.parametrize(
    ("option", "expected"), [("none", []), ("Q1:Q3;Q7,Q9", [PARTS[:3], ["Q7", "Q9"]])]
)
def test_command_line_gives_or_disables_blocks(option, expected, tmp_path):
    simulate_test(300).to_csv(tmp_path / "exam.csv", index=False)
    arguments = ["rank", str(tmp_path / "exam.csv"), "--ranks", "3", "--item-blocks", option]
    assert main([*arguments, "--out", str(tmp_path / "out")]) == 0
    assert om.load(tmp_path / "out" / "model.json").item_blocks == expected
