"""The default rank model on people whose ability is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.ability import simulate_test
from scipy import special

import ordmix as om
from ordmix.estimation.ranks import continuous
from ordmix.estimation.ranks.rise_prior import compute_rise_exponent
from ordmix.estimation.state import get_state
from ordmix.models.rank.measurement import RankMeasurement

TEST = simulate_test(1500)
GRADED = (2, 4, 3, 5, 2, 3, 4, 2)


@pytest.fixture(scope="module")
def fit():
    return om.LatentRank(4).fit(TEST.answers)


def test_stated_accuracy_is_true_and_discrete_accuracy_is_not(fit):
    discrete = om.LatentRank(4, ability="discrete").fit(TEST.answers, n_starts=1)
    assert (fit.ability, discrete.ability) == ("continuous", "discrete")
    assert fit.accuracy == pytest.approx((fit.assignments == TEST.get_ranks(4)).mean(), abs=0.03)
    assert discrete.accuracy > (discrete.assignments == TEST.get_ranks(4)).mean() + 0.05
    assert_allclose(fit.proportions, 0.25, atol=1e-12)
    assert (np.diff(fit.boundary_profiles) > 0).all()
    assert fit.findings() == ()


@pytest.mark.filterwarnings("ignore:Items with one answer")
def test_small_groups_are_calibrated():
    tests = [simulate_test(40, seed=seed) for seed in range(30)]
    fits = [om.LatentRank(3).fit(test.answers) for test in tests]
    hits = [
        (fit.assignments == test.get_ranks(3)).mean() for fit, test in zip(fits, tests, strict=True)
    ]
    assert np.mean([fit.accuracy for fit in fits]) == pytest.approx(np.mean(hits), abs=0.04)


def test_memberships_and_likelihood_follow_from_node_table():
    answers = simulate_test(120, GRADED, blank=0.1).answers
    fit = om.LatentRank(3, ability="continuous", item_blocks=None).fit(answers)
    scorer = get_state(fit).scorer
    joint = np.tile(scorer.scale.weights, (len(answers), 1))
    for row, item in np.argwhere(fit.responses.codes >= 0):
        joint[row] *= scorer.table[item, fit.responses.codes[row, item]]
    assert fit.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert_allclose(fit.membership, joint @ scorer.class_map / joint.sum(axis=1, keepdims=True))
    optimum = get_state(fit).optimum
    assert np.abs(optimum.mixture.compute_log_posterior(optimum.coordinates)[1]).max() < 1e-2


def test_count_follows_items_and_not_people():
    counts = [om.LatentRank().fit(TEST.answers.iloc[:size]).model.n_ranks for size in (100, 1500)]
    assert counts == [3, 3]
    assert om.LatentRank().fit(simulate_test(100, (4,) * 60).answers).model.n_ranks >= 6


def test_noise_gets_one_rank_and_an_explanation():
    noise = np.random.default_rng(0).integers(2, size=(200, 20))
    with pytest.warns(om.IdentificationWarning, match="do not tell people apart"):
        assert om.LatentRank().fit(noise).model.n_ranks == 1


@pytest.mark.parametrize("count", [2, 3, 4])
def test_discrete_ranks_are_detected_and_counted(count):
    answers, _ = om.LatentRank(count).simulate(1000, n_items=30)
    fit = om.LatentRank().fit(answers, n_starts=1)
    papers = om.LatentRank(count, ability="discrete", item_blocks=None).fit(answers, n_starts=1)
    assert (fit.ability, fit.model.n_ranks) == ("discrete", count)
    assert fit.membership.equals(papers.membership)


def test_weight_equals_repeated_row():
    answers, weights = simulate_test(100, GRADED).answers, 1 + np.arange(100) % 3
    weighted = om.LatentRank(3).fit(answers, weights=weights)
    repeated = om.LatentRank(3).fit(
        answers.loc[answers.index.repeat(weights)].reset_index(drop=True)
    )
    assert weighted.ability == "continuous"
    assert_allclose(weighted.profiles, repeated.profiles, atol=1e-9)


@pytest.mark.parametrize("random_labels", [False, True])
def test_known_ranks_have_probability_one(random_labels):
    labels = pd.Series(TEST.get_ranks(3)).where(TEST.answers.index < 200)
    fit = om.LatentRank(random_labels=random_labels).fit(TEST.answers, labels=labels)
    assert (fit.ability, fit.model.n_ranks) == ("continuous", 3)
    assert (fit.membership.to_numpy()[np.arange(200), TEST.get_ranks(3)[:200] - 1] == 1).all()
    # Bayes's rule joins the likelihoods with and without the label.
    known = TEST.answers[:200]
    ratios = np.exp(fit.score(known, labels=labels[:200]) - fit.score(known))
    own = fit.predict(known).to_numpy()[np.arange(200), TEST.get_ranks(3)[:200] - 1]
    assert_allclose(ratios, own * (1 if random_labels else 3))


@pytest.mark.parametrize("options", [{}, {"ability": "discrete"}, {"proportions": "estimated"}])
def test_covariates_never_change_a_rank(options):
    answers, rng = TEST.answers[:500], np.random.default_rng(0)
    covariates = pd.DataFrame({"coin": rng.integers(2, size=500), "age": TEST.abilities[:500]})
    model = om.LatentRank(3, **options)
    plain, fit = (
        model.fit(answers, n_starts=1),
        model.fit(answers, covariates=covariates, n_starts=1),
    )
    assert_allclose(fit.membership, plain.membership, atol=1e-12)
    assert_allclose(fit.predict(answers), plain.membership, atol=1e-12)
    assert fit.log_likelihood > plain.log_likelihood + 50
    assert fit.score(answers, covariates=covariates).sum() == pytest.approx(fit.log_likelihood)


def test_covariate_effect_is_the_shift_of_mean_ability(tmp_path):
    is_treated = np.arange(800) % 2
    test = simulate_test(800, mean=0.6 * (is_treated - 0.5))
    fit = om.LatentRank(4).fit(test.answers, covariates=pd.DataFrame({"treated": is_treated}))
    effect = fit.parameters.loc["covariate_effect"].loc["treated"]
    assert effect["lower"] < 0.6 / np.hypot(1, 0.3) < effect["upper"]
    assert effect["std_error"] == pytest.approx(2 / np.sqrt(800 * 0.8), rel=0.2)
    fit.save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").predict(test.answers).equals(fit.predict(test.answers))


def simulate_booklets(shift, overlap):
    """Three groups of 200, each with 10 items and `overlap` of the next group's."""
    groups = np.arange(600) // 200
    test = simulate_test(600, (2,) * (30 + overlap), mean=shift * (groups - 1))
    items = np.arange(30 + overlap) - 10 * groups[:, None]
    return test.answers, test.answers.where((items >= 0) & (items < 10 + overlap)), groups


def test_unequal_booklets_keep_their_differences(tmp_path):
    complete, linked, groups = simulate_booklets(1.2, 5)
    expected = om.LatentRank(5).fit(complete).assignments.groupby(groups).mean()
    fit = om.LatentRank(5).fit(linked)
    assert_allclose(fit.assignments.groupby(groups).mean(), expected, atol=0.35)
    (finding,) = fit.findings()
    assert "3 different booklets" in finding
    assert "booklet 2 (Q11 to Q25; 200 people)" in finding
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert loaded.score(linked).sum() == pytest.approx(fit.log_likelihood)
    assert loaded.predict(linked).equals(fit.membership)
    fit.report(tmp_path / "report.html")
    assert "Q11 to Q25" in (tmp_path / "report.html").read_text()


def test_equal_booklets_and_random_blanks_share_one_distribution():
    for answers in simulate_booklets(0.0, 5)[1], simulate_test(300, (2,) * 6, blank=0.3).answers:
        assert get_state(om.LatentRank(3).fit(answers)).scorer.population_design is None


def test_unlinked_booklets_get_a_leading_warning():
    with pytest.warns(om.DataWarning, match="no item in common"):
        fit = om.LatentRank(3).fit(simulate_booklets(1.0, 0)[1])
    assert "no item in common" in str(fit.warnings[0])


def test_equated_group_gets_its_own_distribution(fit, tmp_path):
    fit.save(tmp_path / "old.json")
    test = simulate_test(1500, seed=1, mean=0.8)
    answers = test.answers.rename(columns={f"Q{index}": f"N{index}" for index in range(9, 21)})
    new = om.LatentRank(anchors=om.load(tmp_path / "old.json")).fit(answers)
    expected = np.diff(special.ndtr(special.ndtri(np.linspace(0, 1, 5)) - 0.8))
    assert new.ability == "continuous"
    assert_allclose(new.proportions, expected, atol=0.04)
    assert new.accuracy == pytest.approx((new.assignments == test.get_ranks(4)).mean(), abs=0.04)
    assert new.parameters.loc["ability_mean", "estimate"].item() == pytest.approx(0.8, abs=0.12)
    new.save(tmp_path / "new.json")
    assert om.load(tmp_path / "new.json").model == new.model


def test_simulation_has_dependence_within_ranks(fit):
    """Its people vary within a band, so a refit is continuous and as accurate as stated."""
    answers, ranks = fit.simulate(3000)
    assert (fit.person_table(answers)["rank"] == ranks).mean() == pytest.approx(
        fit.accuracy, abs=0.03
    )
    assert om.LatentRank(4).fit(answers).ability == "continuous"


def test_two_bands_raise_no_flags():
    """Checks that conditioned on the bands would find the ability within them."""
    fit = om.LatentRank(2).fit(simulate_test(2000, (4,) * 12).answers)
    assert not fit.local_dependence()["flagged"].any()
    assert fit.person_table()["unlikely_pattern"].mean() == pytest.approx(0.05, abs=0.015)
    assert fit.item_table()["misfit"].max() < 0.02


def test_subsampled_pilot_and_fine_grid_agree_with_default(fit, monkeypatch):
    monkeypatch.setattr(continuous, "_SAMPLE_SIZE", 500)
    monkeypatch.setattr(continuous, "_MAX_COARSE_RANKS", 1)
    other = om.LatentRank(4).fit(TEST.answers, n_starts=2)
    assert len(get_state(other).scorer.scale.abilities) == 64
    assert len(other.starts) == 2
    assert_allclose(other.membership, fit.membership, atol=0.03)


def test_selection_follows_resolution():
    selection = om.select([om.LatentRank(count) for count in range(1, 6)], TEST.answers[:400])
    assert selection.best.model == om.LatentRank(3)
    assert "continuous" in selection.note
    test = om.bootstrap_test(om.LatentRank(2), TEST.answers[:100], n_replicates=1, n_starts=1)
    assert test.null.ability == test.alternative.ability == "discrete"
    with pytest.raises(ValueError, match="discrete ranks"):
        om.bootstrap_test(om.LatentRank(2, ability="continuous"), TEST.answers)


@pytest.mark.parametrize(
    ("arguments", "method", "name"),
    [
        ({"monotone": False}, "map", "monotone"),
        ({"proportions": "estimated"}, "map", "proportions"),
        ({"anchors": {"Q1": [0.2, 0.8]}}, "map", "anchors"),
        ({"covariate_effects": "free"}, "map", "covariate_effects"),
        ({"prior": om.RankPrior(smoothing=1)}, "map", "smoothing"),
        ({}, "gtm", "method"),
        ({}, "ml", "method"),
    ],
)
def test_discrete_arguments_select_discrete_ranks_or_raise(arguments, method, name):
    answers = TEST.answers[:100]
    assert om.LatentRank(2, **arguments).fit(answers, method=method).ability == "discrete"
    with pytest.raises(ValueError, match=name):
        om.LatentRank(2, ability="continuous", **arguments).fit(answers, method=method)


def test_rise_exponent_recovers_a_known_prior():
    """Binary profiles from the sampling prior with the exponent 4, in its Dirichlet form."""
    rng, item_count = np.random.default_rng(0), 4000
    lowest, rise, _ = rng.dirichlet([1.5, 2 * 1.5 + 4, 1.5], item_count).T
    shares = np.column_stack(
        [np.zeros(item_count), rng.beta(1.5, 1.5, item_count), np.ones(item_count)]
    )
    measurement = RankMeasurement(np.full(item_count, 2), np.zeros((item_count, 2, 3)), True, 0.5)
    values = measurement.centre.copy()
    values[measurement.nodes] = lowest[:, None] + rise[:, None] * shares
    assert compute_rise_exponent(measurement, values) == pytest.approx(4, abs=0.4)


def test_decision_columns(fit):
    table, membership = fit.person_table(), fit.membership
    assert_allclose(table["expected_rank"], membership @ [1, 2, 3, 4])
    assert_allclose(table["p_at_least_3"], membership[3] + membership[4])
    assert "p_at_least_1" not in table


@pytest.mark.parametrize("ability", ["continuous", "discrete"])
def test_flat_item_is_flagged_and_easy_sharp_item_is_not(ability):
    noise = np.random.default_rng(1).logistic(size=(2, 1500))
    answers = TEST.answers.assign(
        Q21=(0.15 * TEST.abilities + noise[0] > 0) * 1,
        Q22=(1.7 * TEST.abilities + noise[1] > -5.5) * 1,
    )
    fit = om.LatentRank(3, ability=ability).fit(answers, n_starts=1)
    assert np.ptp(fit.item_profiles.loc["Q22"]) < 0.1
    assert "Item 'Q21' hardly tells the ranks apart." in fit.findings()
    assert_allclose(fit.item_table()["discrimination"][-2:], [0.15, 1.7], rtol=0.35, atol=0.1)
