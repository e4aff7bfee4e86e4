"""`Biclustering` against enumeration, a literal likelihood and known truth."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, xlogy

import ordmix as om
from ordmix.cli import main
from ordmix.models.fields import partition

MODEL = om.Biclustering(3, 3)
ANSWERS, RANKS = MODEL.simulate(400, n_items=12)
FIELDS = [1] * 4 + [2] * 4 + [3] * 4


def simulate_blocks(probabilities, n_people=500, items_per_field=5, seed=0, shares=None):
    """Draw binary answers from P(1) by (field, class)."""
    rng, probabilities = np.random.default_rng(seed), np.asarray(probabilities)
    classes = rng.choice(probabilities.shape[1], n_people, p=shares)
    by_item = probabilities.repeat(items_per_field, axis=0)[:, classes].T
    return pd.DataFrame(1 * (rng.random(by_item.shape) < by_item)).add_prefix("Q")


def list_groups(fields):
    return sorted(sorted(group.index) for _, group in fields.groupby(fields, observed=True))


@pytest.mark.parametrize("monotone", [True, False])
def test_log_likelihood_matches_definition_with_blanks_and_graded_items(monotone):
    answers = MODEL.simulate(200, n_items=9, n_categories=4).answers.astype(float)
    answers = answers.mask(np.random.default_rng(0).random(answers.shape) < 0.2)
    fit = om.Biclustering(3, 3, monotone).fit(answers, method="ml", n_starts=2)
    first_items = fit.fields.drop_duplicates()
    by_field = {field: fit.profiles.loc[item] for item, field in first_items.items()}
    terms = np.full((len(answers), 3), -np.log(3))
    for item, column in answers.items():
        profile = np.log(by_field[fit.fields[item]])
        terms += profile.reindex(column.fillna(-1).astype(int), fill_value=0.0).to_numpy()
    assert fit.log_likelihood == pytest.approx(logsumexp(terms, axis=1).sum())
    assert_allclose(fit.membership, np.exp(terms - logsumexp(terms, axis=1, keepdims=True)))
    assert fit.n_parameters == 3 * 3 * 3
    assert fit.fields.tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert not monotone or (np.diff(fit.boundary_profiles) >= 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_search_finds_best_of_all_partitions(seed):
    probabilities = np.sort(np.random.default_rng(seed).uniform(0.1, 0.9, (6, 2)))
    answers = om.Responses(simulate_blocks(probabilities, 80, items_per_field=1, seed=seed))
    best = max(
        om.Biclustering(2, fields=dict(zip(answers.items, (0, *others), strict=True)))
        .fit(answers, method="ml", n_starts=1)
        .log_likelihood
        for others in itertools.product((0, 1), repeat=5)
        if any(others)
    )
    found = om.Biclustering(2, 2).fit(answers, method="ml", n_starts=5)
    assert found.log_likelihood == pytest.approx(best, abs=1e-3)


def test_one_field_for_each_item_is_latent_rank_model():
    fit = om.Biclustering(3, 12).fit(ANSWERS, method="ml", n_starts=1)
    expected = om.LatentRank(3).fit(ANSWERS, method="ml", n_starts=1)
    assert_allclose(fit.profiles, expected.profiles, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_partition_respects_constraints_and_is_local_optimum(seed):
    rng = np.random.default_rng(seed)
    counts, scales = rng.gamma(1, 9, (10, 3, 2)), np.array([3] * 7 + [2] * 3)
    counts[7:, 2], counts[rng.integers(10), :, 0] = 0, 0
    constraints = partition.PartitionConstraints(
        scales, np.array([0, 1, 0] + [-1] * 7), 3 + seed % 5
    )

    def score_partition(fields):
        pooled = np.stack([counts[fields == field].sum(axis=0) for field in set(fields)])
        totals = pooled.sum(axis=1)
        return xlogy(pooled, pooled).sum() - xlogy(totals, totals).sum()

    fields = partition.partition_items(counts, constraints)
    assert fields[:3].tolist() == [0, 1, 0]
    assert set(fields) == set(range(constraints.field_count))
    assert not set(fields[:7]) & set(fields[7:])
    _, score, changes = partition.refine_partition(counts, fields, *constraints)
    assert score == pytest.approx(score_partition(fields))
    for item, field in np.argwhere(np.isfinite(changes)):
        moved = np.where(np.arange(10) == item, field, fields)
        assert score_partition(moved) - score == pytest.approx(changes[item, field])
        assert changes[item, field] < 1e-6


@pytest.mark.parametrize(
    ("probabilities", "monotone", "shares"),
    [
        (0.15 + 0.7 * np.tri(3, 4).clip(0, 1)[:, ::-1], True, None),
        (0.15 + 0.7 * np.eye(4, 3), False, [0.6, 0.3, 0.1]),
    ],
)
def test_both_numbers_are_chosen(probabilities, monotone, shares):
    answers = simulate_blocks(probabilities, shares=shares)
    fit = om.Biclustering(monotone=monotone).fit(answers)
    assert (fit.model.n_fields, fit.model.n_ranks) == probabilities.shape
    assert list_groups(fit.fields) == sorted(map(sorted, answers.columns.to_numpy().reshape(-1, 5)))
    assert fit.field_selection["criterion"].idxmin() == probabilities.shape[::-1]


def test_continuous_ability_states_its_true_accuracy():
    rng = np.random.default_rng(0)
    ability, difficulty = rng.normal(size=(2_000, 1)), np.repeat([-1.0, 0.0, 1.0], 5)
    answers = 1 * (1.5 * (ability - difficulty) + rng.logistic(size=(2_000, 15)) > 0)
    true_ranks = pd.qcut(ability[:, 0], 3, labels=False) + 1
    covariates = pd.DataFrame({"age": ability[:, 0] + rng.normal(size=2_000)})
    fit = om.Biclustering(3, 3).fit(answers, n_starts=1)
    assert (fit.ability, fit.fields.tolist()) == ("continuous", [1] * 5 + [2] * 5 + [3] * 5)
    assert fit.accuracy == pytest.approx((fit.assignments == true_ranks).mean(), abs=0.025)
    assert_allclose(fit.item_profiles, fit.field_profiles.loc[fit.fields.tolist()])
    with_age = om.Biclustering(3, 3).fit(answers, n_starts=1, covariates=covariates)
    assert_allclose(with_age.membership, fit.membership, atol=1e-6)
    assert with_age.field_membership.equals(fit.field_membership)


@pytest.mark.slow
@pytest.mark.parametrize("ability", ["discrete", "continuous"])
def test_posterior_shares_profiles_within_fields(ability, tmp_path):
    model = om.Biclustering(3, ability=ability)
    fit, posterior = model.fit(ANSWERS), model.sample(ANSWERS, chains=2)
    assert posterior.fields.tolist() == FIELDS
    assert_allclose(posterior.field_profiles, fit.field_profiles, atol=0.02)
    assert_allclose(posterior.item_profiles, posterior.field_profiles.loc[FIELDS])
    posterior.save(tmp_path / "posterior.nc")
    assert om.load(tmp_path / "posterior.nc").field_membership.equals(fit.field_membership)


def test_separated_steps_of_graded_items_are_discrete():
    rng = np.random.default_rng(0)
    is_high = rng.integers(6, size=(500, 1)) > np.arange(5).repeat(6)
    fit = om.Biclustering(6, 5).fit(rng.binomial(3, 0.15 + 0.7 * is_high), n_starts=3)
    assert fit.ability == "discrete"


def test_fixed_field_without_answers_is_left_out():
    model = om.Biclustering(3, fields={"empty": ["Q0"], "easy": ["Q1"]})
    with pytest.warns(om.DataWarning, match="Q0"):
        fit = model.fit(ANSWERS.assign(Q0=np.nan), n_starts=1)
    assert fit.field_profiles.index.tolist() == ["easy", "field 1", "field 2"]


def test_fixed_fields_hold_against_the_data():
    fit = om.Biclustering(3, 3, fields={"odd": ["Q1", "Q12"], "Q5": "middle"}).fit(ANSWERS)
    assert fit.fields[["Q1", "Q12", "Q5", "Q6"]].tolist() == ["odd", "odd", "middle", "middle"]
    assert fit.field_profiles.index.tolist() == ["odd", "middle", "field 1"]
    assert fit.field_membership.loc["Q12", "odd"] == 1

    numbered = om.Biclustering(3, 3, fields={"Q1": 3, "Q12": 1, "Q2": None}).fit(ANSWERS)
    assert numbered.fields.tolist() == FIELDS[::-1]
    assert numbered.field_membership.idxmax(axis=1).tolist() == FIELDS[::-1]
    refitted = om.Biclustering(3, fields=numbered.fields).fit(ANSWERS)
    assert refitted.model.n_fields == 3
    assert_allclose(refitted.profiles, numbered.profiles, atol=1e-3)


def test_unused_category_does_not_shift_the_others():
    answers = MODEL.simulate(400, n_items=12, n_categories=4).answers
    answers["Q1"] = answers["Q1"].mask(answers["Q1"] == 1)
    answers[["B1", "B2"]] = ANSWERS[["Q1", "Q2"]]
    fit = om.Biclustering(3, 4).fit(answers, n_starts=2)
    assert list_groups(fit.fields)[:2] == [["B1", "B2"], ["Q1", "Q2", "Q3", "Q4"]]
    assert fit.profiles.loc["Q1"].equals(fit.profiles.loc["Q2"])
    assert fit.profiles.loc["B1"].index.tolist() == [0, 1]
    assert fit.log_likelihood == pytest.approx(fit.score(answers).sum())


def test_item_between_two_fields_has_uncertain_membership():
    profiles = np.repeat([[0.4, 0.9], [0.25, 0.75], [0.1, 0.6]], [5, 1, 5], axis=0)
    fit = om.Biclustering(2, 2).fit(simulate_blocks(profiles, 300, items_per_field=1, seed=1))
    certainty = fit.field_membership.max(axis=1)
    assert_allclose(fit.field_membership.sum(axis=1), 1)
    assert certainty["Q5"] < 0.95 < certainty.drop("Q5").min()


def test_saved_fit_keeps_its_fields(tmp_path):
    fit = om.Biclustering(3, fields={"Q1": "easy"}).fit(ANSWERS)
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert loaded.model == fit.model
    for name in "fields", "field_membership", "field_profiles", "field_selection":
        assert getattr(loaded, name).equals(getattr(fit, name))
    assert loaded.predict(ANSWERS).equals(fit.predict(ANSWERS))
    assert "Fields of items" in loaded.report(tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n_fields": 0}, ValueError, "`n_fields`"),
        ({"n_fields": 13}, ValueError, "12 items can fill at most 12"),
        ({"n_fields": 1, "fields": {"Q1": 1, "Q2": 2}}, ValueError, "`fields` names 2"),
        ({"n_fields": 2, "fields": {"a": list(ANSWERS)}}, ValueError, "at most 1, given `fields`"),
        ({"fields": {"Q99": 1}}, ValueError, "`fields` names 'Q99'"),
        ({"fields": {"a": ["Q1"], "b": ["Q1"]}}, ValueError, "'Q1' in both 'a' and 'b'"),
        ({"fields": {"Q1": 0.5}}, TypeError, "text or a whole number"),
        ({"fields": FIELDS}, TypeError, "dict.zip"),
    ],
)
def test_invalid_arguments_raise(arguments, error, message):
    with pytest.raises(error, match=message):
        om.Biclustering(3, **arguments).fit(ANSWERS)


def test_unrelated_scales_cannot_share_a_field():
    words = pd.Categorical.from_codes(ANSWERS["Q1"] + ANSWERS["Q2"], ["low", "mid", "top"], True)
    answers = ANSWERS.assign(words=words)
    assert ["words"] in list_groups(om.Biclustering(3, 2).fit(answers, n_starts=2).fields)
    with pytest.raises(ValueError, match="need at least 2"):
        om.Biclustering(3, 1).fit(answers)
    with pytest.raises(ValueError, match="unrelated scales"):
        om.Biclustering(3, fields={"a": ["Q1", "words"]}).fit(answers)


def test_array_plot_shows_sorted_answers():
    answers = ANSWERS.sample(frac=1, axis=1, random_state=0)
    fit = MODEL.fit(answers)
    given, ordered = (
        axes.collections[0].get_array() for axes in om.plots.plot_answer_array(fit).axes[:2]
    )
    assert (given == answers.to_numpy()).all()
    in_top_rank = answers.loc[fit.assignments == 3, fit.fields.sort_values(kind="stable").index]
    assert_allclose(ordered[: len(in_top_rank)].mean(axis=0), in_top_rank.mean())
    titles = [axes.get_title() for axes in om.plots.plot_field_profiles(fit).axes]
    assert titles == ["Field 1", "Field 2", "Field 3"]
    with pytest.raises(TypeError, match="LatentRank has no fields"):
        om.plots.plot_answer_array(om.LatentRank(2).fit(answers))


def test_command_writes_fields_to_every_output(tmp_path):
    ANSWERS.to_csv(tmp_path / "exam.csv", index=False)
    options = ["--ranks", "3", "--fixed-fields", "<b>x=Q1:Q3", "--xlsx", "--out", str(tmp_path)]
    assert not main(["bicluster", str(tmp_path / "exam.csv"), *options])
    expected = ["<b>x"] * 4 + ["field 1"] * 4 + ["field 2"] * 4
    assert pd.read_csv(tmp_path / "items.csv")["field"].tolist() == expected
    assert (
        pd.read_excel(tmp_path / "tables.xlsx", "Fields", engine="openpyxl")["field"].tolist()
        == expected
    )
    assert json.loads((tmp_path / "model.json").read_text())["model"]["n_fields"] == 3
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
