"""Goodness of fit, the covariance, the criteria and class names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.cases import CASES, select_first_labels, simulate_covariates, simulate_survey
from oracles.latent_class import Likelihood, build_values_data, simulate_nominal
from scipy import optimize, special, stats

import ordmix as om
from ordmix.estimation.linearization import linearize_fit
from ordmix.estimation.state import get_state
from ordmix.inference import limited_information
from ordmix.inference.covariance import compute_jacobian
from ordmix.inference.information import MixtureDerivatives

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_nominal(row_count=1_500, sizes=(3, 2, 2, 3), blank=0.0, seed=0):
    answers, _, _ = simulate_nominal(row_count, sizes, (0.6, 0.4), blank, seed)
    return answers, om.LatentClass(2).fit(answers, method="ml", n_starts=1, tolerance=1e-13)


@pytest.mark.parametrize("method", ["class pairs", "scores", "differences"])
@pytest.mark.parametrize("name", ["rank anchored", "stereotype ragged", "adjacent", "classes"])
def test_information_equals_differences_of_the_gradient(name, method, monkeypatch):
    monkeypatch.setattr(MixtureDerivatives, "_estimate_costs", lambda _: {method: 0})
    linearization = linearize_fit(get_state(CASES[name].fit(n_starts=1)))
    expected = compute_observed_information(
        lambda x: linearization.mixture.compute_log_posterior(x)[1], linearization.coordinates
    )
    assert_allclose(linearization.information[0], expected, atol=1e-5)


def test_influence_is_the_derivative_in_a_row_weight():
    answers, fit = fit_nominal(blank=0.1)
    linearization = linearize_fit(get_state(fit))
    weights = np.ones(len(answers))
    weights[7] = 1.01
    data = om.Responses(answers, weights=weights, weight_type="frequency", nominal=True)
    changed = om.LatentClass(2).fit(data, method="ml", n_starts=1, tolerance=1e-15)
    difference = get_state(changed).optimum.coordinates - linearization.coordinates
    influence = linearization.compute_influence(np.eye(len(difference)))
    assert_allclose(influence[7], difference / 0.01, rtol=0.02, atol=2e-4)
    assert_allclose(linearization.compute_influence(np.eye(len(difference))[:2]), influence[:, :2])


def test_covariance_is_the_inverse_of_the_observed_information():
    answers, fit = fit_nominal(blank=0.1)
    expected = np.linalg.inv(Likelihood(fit).compute_information(answers, np.ones(len(answers))))
    free = [
        ("probability", f"{item}:{code}:{r}")
        for item, codes in zip(fit.coding.items, fit.coding.categories, strict=True)
        for code in codes[:-1]
        for r in (1, 2)
    ] + [("proportion", 1)]
    covariance = fit.compute_covariance()
    assert_allclose(covariance.loc[free, free], expected, rtol=1e-3, atol=1e-7)
    assert_allclose(np.sqrt(np.diag(covariance)), fit.parameters["std_error"])
    assert_allclose(fit.estimate_profiles(), fit.parameters.loc["probability"])


@pytest.mark.parametrize("item_blocks", [None, [["Q1", "Q2"]]])
def test_profile_errors_of_known_classes_are_binomial(item_blocks):
    answers, truth = simulate_survey(2_000, (2,) * 4, n_classes=2, gap=1)
    model = om.LatentRank(1, ability="discrete", item_blocks=item_blocks)
    profiles = model.fit(answers[truth == 1], method="ml").estimate_profiles()
    p = profiles["estimate"]
    assert_allclose(profiles["std_error"], np.sqrt(p * (1 - p) / (truth == 1).sum()), rtol=0.01)


def test_values_data_give_the_published_fit_statistics():
    fit = om.LatentClass(2).fit(build_values_data(), method="ml")
    table = fit.compute_goodness_of_fit()
    assert_allclose(table["statistic"], [2.720, 2.720, 1.0663], atol=5e-4)
    # Margins of order two cannot identify the proportions of two classes, so Delta has rank 8.
    assert table["df"].tolist() == [6, 6, 2]
    assert_allclose(table["p_value"], stats.chi2.sf(table["statistic"], table["df"]))
    assert fit.adjusted_bic == pytest.approx(2 * 504.4677 + 9 * np.log(218 / 24), abs=1e-3)
    assert fit.caic == pytest.approx(fit.bic + 9)
    assert fit.compute_information_criteria()["caic"] == fit.caic


@pytest.mark.parametrize("blank", [0.0, 0.2])
def test_m2_equals_its_definition(blank):
    answers, fit = fit_nominal(blank=blank)
    statistic, df = Likelihood(fit).compute_m2(answers)
    m2 = fit.compute_goodness_of_fit().loc["m2"]
    assert (m2["statistic"], m2["df"]) == (pytest.approx(statistic, rel=1e-5), df)


def test_g2_with_blanks_is_the_likelihood_ratio_against_the_saturated_model():
    answers, fit = fit_nominal(sizes=(2,) * 4, blank=0.2)
    counts = answers.dropna(how="all").fillna(-1).value_counts()
    rows, cells = np.array(counts.index.tolist())[:, None], Likelihood(fit).list_patterns()
    is_compatible = ((rows == cells.to_numpy()) | (rows < 0)).all(axis=2)
    saturated = optimize.minimize(
        lambda logits: -counts @ np.log(is_compatible @ special.softmax(logits)), np.zeros(16)
    )
    g2 = fit.compute_goodness_of_fit().loc["g2"]
    assert g2["statistic"] == pytest.approx(2 * (-saturated.fun - fit.log_likelihood), abs=1e-3)
    assert g2["df"] == 15 - 9


def test_booklets_lose_the_degrees_of_freedom_of_unobserved_interactions():
    answers, _, _ = simulate_nominal(3_000, (2,) * 5, (0.6, 0.4))
    answers.loc[::2, "Q1"], answers.loc[1::2, "Q5"] = np.nan, np.nan
    table = om.LatentClass(2).fit(answers, method="ml").compute_goodness_of_fit()
    assert table.loc["g2", "df"] == (15 + 15 - 7) - 11
    assert (table["p_value"] > 0.01).all()


def test_statistics_of_a_true_model_have_their_expected_means():
    tables = [fit_nominal(800, blank=0.15, seed=s)[1].compute_goodness_of_fit() for s in range(60)]
    ratios = pd.concat([table["statistic"] / table["df"] for table in tables], axis=1)
    assert_allclose(ratios.mean(axis=1), 1, atol=0.2)


def test_statistics_allow_for_blanks_that_depend_on_another_answer():
    ratios = []
    for seed in range(120):
        answers, _, _ = simulate_nominal(1_500, (3, 2, 2, 3), (0.6, 0.4), seed=seed)
        is_skipped = (answers["Q1"] == 0) & (np.random.default_rng([seed, 1]).random(1_500) < 0.7)
        answers["Q4"] = answers["Q4"].mask(is_skipped)
        table = om.LatentClass(2).fit(answers, n_starts=1).compute_goodness_of_fit()
        ratios.append(table["statistic"] / table["df"])
    assert_allclose(np.mean(ratios, axis=0), 1, atol=0.25)
    assert om.LatentClass(1).fit(answers).compute_goodness_of_fit()["p_value"].max() < 1e-6


def test_sparse_table_gets_a_bootstrap_that_detects_a_missing_class():
    answers, _, _ = simulate_nominal(400, (3,) * 6, blank=0.02)
    true, too_small = (om.LatentClass(count).fit(answers) for count in (3, 1))
    assert true.compute_goodness_of_fit(0)["p_value"].isna().tolist() == [True, True, False]
    assert (true.compute_goodness_of_fit(19)["p_value"] > 0.05).all()
    table = too_small.compute_goodness_of_fit()
    assert table["n_replicates"].tolist() == [199, 199, 0]
    assert (table["p_value"] < 0.02).all()


def test_m2_keeps_the_nearest_pairs_above_its_limit(monkeypatch):
    monkeypatch.setattr(limited_information, "MAX_MARGINS", 8 + 7 + 6)
    answers, _, _ = simulate_nominal(500, (2,) * 8)
    assert om.LatentClass(1).fit(answers).compute_goodness_of_fit(0).loc["m2", "df"] == 7 + 6


def test_overall_fit_says_that_it_is_descriptive():
    assert "descriptive" in repr(CASES["rank"].fit().overall_fit())


def test_tables_that_need_an_optimum_say_so(tmp_path):
    answers, _ = simulate_survey()
    with pytest.raises(ValueError, match=r"compute_goodness_of_fit.*'gtm'"):
        om.LatentRank(3).fit(answers, method="gtm").compute_goodness_of_fit()
    om.LatentClass(2).fit(answers).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="saved model"):
        om.load(tmp_path / "model.json").estimate_profiles()


@pytest.mark.parametrize("model", [om.LatentRank(3), om.OrdinalMixture(3), om.LatentClass(3)])
def test_renamed_classes_change_only_names(model, tmp_path):
    answers, truth = simulate_survey(sizes=(3,) * 7)
    roles = {"labels": select_first_labels(truth), "covariates": simulate_covariates(truth)}
    fit, names = model.fit(answers, **roles), {1: "low", 3: "a:1"}
    renamed = fit.rename_classes(names)
    assert fit.classes.tolist() == [1, 2, 3]
    assert renamed.assignments.tolist() == [names.get(x, x) for x in fit.assignments]
    assert renamed.responses.labels.tolist()[:60] == [names.get(x, x) for x in truth[:60]]
    assert renamed.profiles.equals(fit.profiles.rename(columns=names))
    assert_allclose(renamed.parameters, fit.parameters)
    roles["labels"] = roles["labels"].map(lambda x: names.get(x, x))
    assert_allclose(renamed.predict(answers, **roles), fit.membership)
    assert "p_low" in renamed.person_table()
    assert "a:1" in renamed.report(tmp_path / "report.html").read_text()

    fit.save(tmp_path / "before.json")
    renamed.save(tmp_path / "after.json")
    for loaded in (
        om.load(tmp_path / "after.json"),
        om.load(tmp_path / "before.json").rename_classes(names),
    ):
        assert loaded.classes.equals(renamed.classes)
        assert loaded.parameters.index.tolist() == renamed.parameters.index.tolist()


@pytest.mark.parametrize(
    ("mapping", "message"),
    [({4: "x"}, "keys 4"), ({1: 2}, "must differ"), ({1: ""}, "new name ''"), (["a"], "a dict")],
)
def test_invalid_mapping_raises(mapping, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CASES["rank"].fit(n_starts=1).rename_classes(mapping)


def compute_observed_information(compute_gradient, x):
    """Minus the Hessian, from differences of the exact gradient."""
    hessian = compute_jacobian(compute_gradient, x)
    return -(hessian + hessian.T) / 2
