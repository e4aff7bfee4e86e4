"""`LatentClass`, and nominal items in `OrdinalMixture`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.cases import select_first_labels, simulate_covariates, simulate_survey
from oracles.latent_class import Likelihood, build_values_data, simulate_nominal
from pandas.testing import assert_frame_equal

import ordmix as om
from ordmix.selection import select_upwards

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SIZES = (3, 4, 2, 5, 3, 4)


def permute_codes(answers, items, seed):
    rng = np.random.default_rng(seed)
    mappings = {
        item: dict(enumerate(rng.permutation(int(answers[item].max()) + 1))) for item in items
    }
    return answers.assign(**{item: answers[item].map(mappings[item]) for item in items}), mappings


def test_values_data_give_the_published_estimates():
    """Goodman (1974), with the standard errors of Stata's SEM example 50g."""
    fit = om.LatentClass(2).fit(build_values_data(), method="ml")
    assert fit.log_likelihood == pytest.approx(-504.4677, abs=5e-5)
    assert fit.n_parameters == 9
    assert_allclose(fit.proportions, [0.7208, 0.2792], atol=5e-5)
    assert fit.parameters.loc[("proportion", 1), "std_error"] == pytest.approx(0.0580926, abs=2e-6)

    second = fit.estimate_profiles().xs((2, 1), level=["category", "class"])
    p = second["estimate"]
    assert_allclose(np.log(p / (1 - p)), [0.9128742, -0.7099072, -0.6014307, -1.880142], atol=1e-4)
    errors = second["std_error"] / (p * (1 - p))
    assert_allclose(errors, [0.1974695, 0.2249096, 0.2123096, 0.3337665], atol=5e-5)


def test_maximum_likelihood_is_a_stationary_point_with_blanks():
    answers, truth, _ = simulate_nominal(1_500, SIZES, (0.6, 0.4), blank=0.15)
    fit = om.LatentClass(2).fit(answers, method="ml", tolerance=1e-14)
    oracle = Likelihood(fit)
    assert np.abs(oracle.compute_scores(answers).sum(axis=0)).max() < 1e-3
    assert (fit.assignments == truth).mean() > 0.85


def test_map_adds_the_prior_pseudo_counts():
    answers, truth, _ = simulate_nominal(60, SIZES)
    model = om.LatentClass(3, prior=om.ClassPrior(smoothing=24), calibration=None)
    counts = pd.crosstab(answers["Q2"], truth) + 24 / (3 * 4)
    assert_allclose(model.fit(answers, labels=truth).profiles.loc["Q2"], counts / counts.sum())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_mixed", [False, True])
def test_recoding_nominal_items_changes_no_result(is_mixed, seed):
    """Too many classes give the likelihood several optima, so the starts must be invariant too."""
    answers, truth = simulate_survey(250, (3, 4, 4, 5, 3, 4), blank=0.05, seed=seed)
    nominal = ["Q2", "Q4", "Q5"] if is_mixed else list(answers)
    recoded, mappings = permute_codes(answers, nominal, seed)
    model = om.OrdinalMixture(4) if is_mixed else om.LatentClass(4)
    options = [{}, {"n_starts": 1}, {"labels": select_first_labels(truth)}][seed]
    first, second = (
        model.fit(om.Responses(table, nominal=nominal), **options) for table in (answers, recoded)
    )
    assert second.log_likelihood == pytest.approx(first.log_likelihood, abs=1e-6)
    assert_allclose(second.starts["objective"], first.starts["objective"], atol=0.01)
    profiles = first.profiles.loc["Q4"].rename(mappings["Q4"]).sort_index()
    assert_allclose(second.profiles.loc["Q4"], profiles, atol=1e-6)
    for name in "person_table", "item_table", "distances", "fit_indices", "score_by_class":
        assert_frame_equal(getattr(second, name)(), getattr(first, name)(), atol=1e-4, obj=name)
    pairs = (fit.local_dependence().sort_index() for fit in (first, second))
    assert_frame_equal(*pairs, atol=1e-5)
    assert_allclose(second.boundary_profiles, first.boundary_profiles, atol=1e-6)
    assert_allclose(second.compute_goodness_of_fit(0), first.compute_goodness_of_fit(0), rtol=1e-4)
    assert second.findings() == first.findings()
    assert second.summary() == first.summary()


def test_words_need_no_order():
    answers, _, _ = simulate_nominal(400, SIZES)
    words = answers.map(dict(enumerate(["tram", "bus", "car", "walk", "bike"])).get)
    fit, reference = om.LatentClass(2).fit(words), om.LatentClass(2).fit(answers)
    assert_allclose(fit.predict(words), reference.membership, atol=1e-7)
    assert select_upwards(om.LatentClass(1), words, last=2).best.bic == pytest.approx(fit.bic)


def test_scores_leave_out_nominal_items():
    answers, _ = simulate_survey(sizes=(3, 3, 4, 3, 3), blank=0.1)
    fit = om.OrdinalMixture(2).fit(om.Responses(answers, nominal=["Q3"]))
    ordinal = om.OrdinalMixture(2).fit(answers.drop(columns="Q3").dropna(how="all"))
    assert fit.n_parameters == ordinal.n_parameters + 2 * 3
    assert_allclose(fit.person_table()["total_score"], answers.drop(columns="Q3").sum(axis=1))
    columns = ["classical_difficulty", "item_rest_correlation"]
    assert_frame_equal(fit.item_table()[columns].dropna(), ordinal.item_table()[columns])
    assert fit.item_profiles.isna().all(axis=1).tolist() == [False, False, True, False, False]
    assert "Q3" not in fit.fit_indices().index
    assert "total_score" not in om.LatentClass(2).fit(answers).person_table()


def test_nominal_item_recovers_a_profile_that_no_ordinal_link_has():
    answers, truth = simulate_survey(3_000, (3,) * 6, n_classes=2, gap=3)
    expected = np.array([[0.1, 0.45], [0.8, 0.1], [0.1, 0.45]])
    uniform = np.random.default_rng(0).random((len(truth), 1))
    answers["mode"] = (uniform > expected.cumsum(axis=0).T[truth - 1, :-1]).sum(axis=1)
    fit = om.OrdinalMixture(2).fit(om.Responses(answers, nominal=["mode"]))
    assert_allclose(fit.profiles.loc["mode"], expected, atol=0.04)


def test_dependence_of_nominal_items_is_flagged_only_where_it_exists():
    answers, _, _ = simulate_nominal(1_500, SIZES)
    assert not om.LatentClass(3).fit(answers).local_dependence()["flagged"].any()
    # A cyclic shift has almost no correlation of the codes.
    is_copied = np.random.default_rng(1).random(len(answers)) < 0.3
    answers["Q6"] = answers["Q6"].mask(is_copied, answers["Q2"].map({0: 1, 1: 3, 2: 0, 3: 2}))
    pairs = om.LatentClass(3).fit(answers).local_dependence()
    assert pairs.index[pairs["flagged"]].tolist() == [("Q2", "Q6")]


def test_class_count_is_chosen_and_classes_run_from_the_largest():
    answers, _, _ = simulate_nominal(2_000, SIZES * 2)
    fit = om.LatentClass().fit(answers)
    assert fit.model.n_classes == 3
    assert_allclose(fit.proportions, [0.5, 0.3, 0.2], atol=0.04)


def test_simulation_follows_given_profiles():
    answers, truth, _ = simulate_nominal(300, SIZES)
    fit = om.LatentClass(3).fit(answers, covariates=simulate_covariates(truth))
    simulated, classes = om.LatentClass().simulate(20_000, profiles=fit.profiles)
    observed = pd.crosstab(simulated["Q4"], classes, normalize="columns")
    assert_allclose(observed, fit.profiles.loc["Q4"], atol=0.02)
    with pytest.raises(ValueError, match=r"'Q1'.*sum to 1"):
        om.LatentClass().simulate(10, profiles=2 * fit.profiles)
    with pytest.raises(ValueError, match="`n_classes` is 2"):
        om.LatentClass(2).simulate(10, profiles=fit.profiles)


@pytest.mark.parametrize(
    ("model", "nominal", "message"),
    [
        (om.LatentRank(3), ["Q2"], "needs ordered answers, but 'Q2'"),
        (om.OrdinalMixture(2), True, "LatentClass"),
        (om.OrdinalMixture(2, item_blocks=[["Q1", "Q2"]]), ["Q2"], "'Q2', but `nominal`"),
    ],
)
def test_model_that_needs_an_order_rejects_nominal_items(model, nominal, message):
    with pytest.raises(ValueError, match=message):
        model.fit(om.Responses(simulate_survey()[0], nominal=nominal))
