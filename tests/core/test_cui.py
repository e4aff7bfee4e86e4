"""The ordinal mixture against its paper's likelihood, and against statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import cui
from oracles.cases import (
    EFFECTS,
    EVEN,
    LINKS,
    RAGGED,
    select_first_labels,
    simulate_covariates,
    simulate_survey,
)
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ordmix as om

NAMES = {1: "well", 2: "ill", 3: "poorly"}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("sizes", [(4,) * 5, RAGGED], ids=["shared", "ragged"])
def test_the_reported_parameters_maximise_the_papers_likelihood(link, effects, sizes):
    answers, truth = simulate_survey(900, sizes, blank=0.05, gap=1.5)
    labels = select_first_labels(truth, 0.4).map(NAMES)
    cutpoints = "item" if sizes == RAGGED else "shared"
    model = om.OrdinalMixture(3, link=link, effects=effects, cutpoints=cutpoints)
    fit = model.fit(answers, labels=labels, method="ml")
    literal = cui.Likelihood(fit, answers, labels)

    assert literal(literal.estimate) == pytest.approx(fit.log_likelihood, abs=1e-8)
    assert np.abs(literal.compute_gradient()).max() < 0.02
    assert fit.n_parameters == literal.find_free_directions().shape[1]
    sums = literal.build_constraints() @ literal.estimate
    assert_allclose(sums, sums.round(), atol=1e-10)
    assert sums[:2] == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("share", "random_labels"), [(0, False), (0.3, True), (1, False)])
def test_map_reports_the_likelihood_without_the_prior(link, share, random_labels):
    answers, truth = simulate_survey()
    labels = select_first_labels(truth, share)
    model = om.OrdinalMixture(3, link=link, effects="cluster + item", random_labels=random_labels)
    fit = model.fit(answers, labels=labels if share else None)
    literal = cui.Likelihood(fit, answers, labels)
    assert literal(literal.estimate) == pytest.approx(fit.log_likelihood, abs=1e-8)


@pytest.mark.parametrize(
    ("link", "effects", "sizes", "share"),
    [
        ("proportional-odds", "cluster * item", (3,) * 4, 0.2),
        ("proportional-odds", "cluster + item", (2, 4, 3, 3), 0),
        ("stereotype", "cluster + item", (4,) * 4, 0),
        ("adjacent-category", "cluster + item", (3,) * 4, 0.2),
    ],
)
def test_standard_errors_are_those_of_the_literal_likelihood(link, effects, sizes, share):
    answers, truth = simulate_survey(500, sizes, n_classes=2, blank=0.05)
    labels = select_first_labels(truth, share) if share else None
    fit = om.OrdinalMixture(2, link=link, effects=effects).fit(answers, labels=labels, method="ml")
    table = fit.parameters
    expected = cui.Likelihood(fit, answers, labels).compute_standard_errors()
    assert_allclose(table["std_error"], expected, rtol=2e-3, atol=1e-6)

    effect = table.loc["cluster_effect"]
    assert_allclose(effect["upper"] - effect["estimate"], 1.959964 * effect["std_error"], rtol=1e-5)
    assert_allclose(effect["estimate"] - effect["lower"], 1.959964 * effect["std_error"], rtol=1e-5)
    assert table.loc["proportion"].eval("0 < lower < estimate < upper < 1").all()


def test_one_cluster_is_an_ordinal_regression():
    answers, _ = simulate_survey(250, (4,) * 4, n_classes=1, blank=0.1)
    fit = om.OrdinalMixture(1).fit(answers, method="ml")
    cells = answers.melt().dropna()
    dummies = pd.get_dummies(cells["variable"]).to_numpy(float)
    sum_coded = dummies[:, :-1] - dummies[:, -1:]
    other = OrderedModel(cells["value"].to_numpy(), sum_coded, distr="logit")
    result = other.fit(method="newton", disp=False)

    gaps = np.exp(result.params[4:])  # statsmodels holds the first cutpoint, then log gaps
    jacobian = np.zeros((7, 6))
    jacobian[:3, 3:], jacobian[3:, :3] = np.tri(3) * [1, *gaps], [*np.eye(3), [-1, -1, -1]]
    estimates = [*np.cumsum([result.params[3], *gaps]), *jacobian[3:, :3] @ result.params[:3]]
    errors = np.sqrt(np.diag(jacobian @ result.cov_params() @ jacobian.T))
    table = fit.parameters.loc[["cutpoint", "item_effect"]]
    assert fit.log_likelihood == pytest.approx(result.llf, abs=1e-6)
    assert_allclose(table["estimate"], estimates, atol=1e-5)
    assert_allclose(table["std_error"], errors, rtol=1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_simulated_parameters_are_recovered(link):
    interaction = np.outer([-0.3, 0.5, -0.2], [1, -1, 0, 0.5, -0.5, 0])
    truth = {
        "cutpoint": [-1.0, 0.2, 1.3],
        "cluster_effect": [-2, 0, 2],
        "item_effect": [-1.2, -0.5, 0.3, 1.0, 0.4, 0],
        "interaction": interaction.ravel(),
        "proportion": [0.5, 0.3, 0.2],
    } | ({"score": [0, 0.2, 0.7, 1]} if link == "stereotype" else {})
    model = om.OrdinalMixture(3, link=link)
    answers, classes = model.simulate(
        20_000,
        cutpoints=truth["cutpoint"],
        cluster_effect=truth["cluster_effect"],
        item_effect=truth["item_effect"],
        interaction=interaction,
        scores=truth.get("score"),
        proportions=truth["proportion"],
    )
    table = model.fit(answers, labels=select_first_labels(classes, 0.1), n_starts=1).parameters
    assert table["std_error"].max() < 0.15
    for name, values in truth.items():
        rows = table.loc[name]
        assert (np.abs(rows["estimate"] - values) <= 4 * rows["std_error"] + 1e-9).all(), name


@pytest.mark.parametrize("link", LINKS)
def test_clusters_without_labels_rise_in_effect_and_in_answers(link):
    answers, _ = simulate_survey(400, (3,) * 8)
    fit = om.OrdinalMixture(3, link=link).fit(answers)
    assert fit.parameters.loc["cluster_effect", "estimate"].is_monotonic_increasing
    assert fit.test_profile.is_monotonic_increasing


def test_labelled_clusters_are_never_reordered():
    answers, truth = simulate_survey(600, (3,) * 10)
    shuffled = truth.map({1: 3, 2: 1, 3: 2})
    fit = om.OrdinalMixture(3).fit(answers, labels=select_first_labels(shuffled, 0.05))
    assert (fit.assignments == shuffled).mean() > 0.85


def test_there_may_be_more_clusters_than_labels():
    answers, truth = simulate_survey(600, (3,) * 10)
    fit = om.OrdinalMixture(3).fit(answers, labels=select_first_labels(truth).map({2: "middling"}))
    names = truth.map({1: "cluster 2", 2: "middling", 3: "cluster 3"})
    assert (fit.assignments == names).mean() > 0.85


def test_proportions_come_from_the_unlabelled_rows_unless_labels_are_random():
    answers, truth = simulate_survey(600, (3,) * 10)
    labels = truth.where((truth == 1) & (truth.index % 4 > 0))
    for random_labels, counted in (False, labels.isna()), (True, truth > 0):
        model = om.OrdinalMixture(3, random_labels=random_labels)
        fit = model.fit(answers, labels=labels, method="ml")
        assert_allclose(fit.proportions, fit.membership[counted].mean(), atol=1e-4)


@pytest.mark.parametrize("model", [om.OrdinalMixture(3), om.LatentRank(3, proportions="estimated")])
def test_with_every_row_labelled_proportions_are_the_label_shares(model):
    answers, truth = simulate_survey()
    fit = model.fit(answers, labels=truth)
    assert_allclose(fit.proportions, truth.value_counts(normalize=True).sort_index())
    assert fit.assignments.tolist() == truth.tolist()


@pytest.mark.parametrize(
    "model",
    [om.OrdinalMixture(3), om.LatentRank(3, proportions="estimated", covariate_effects="free")],
)
def test_covariates_of_known_classes_are_a_multinomial_logit(model):
    answers, truth = simulate_survey(500)
    covariates = simulate_covariates(truth)
    fit = model.fit(answers, labels=truth, covariates=covariates, method="ml")
    design = np.column_stack([np.ones(500), covariates["age"], covariates["site"] == "south"])
    result = MNLogit(truth.to_numpy(), design).fit(disp=False)

    centre = (np.eye(3) - 1 / 3)[:, 1:]  # from contrasts with the first class to a zero sum
    covariance = result.cov_params().reshape(2, 3, 2, 3)
    errors = [np.sqrt(np.diag(centre @ covariance[:, t, :, t] @ centre.T)) for t in (1, 2)]
    table = fit.parameters.loc["covariate_effect"]
    assert_allclose(table["estimate"], (result.params[1:] @ centre.T).ravel(), atol=1e-5)
    assert_allclose(table["std_error"], np.ravel(errors), rtol=1e-3)


def test_a_covariates_unit_and_origin_change_only_its_effect():
    answers, truth = simulate_survey()
    age, model = simulate_covariates(truth)[["age"]], om.OrdinalMixture(3, effects="cluster + item")
    years, days = model.fit(answers, covariates=age), model.fit(answers, covariates=365 * age + 7e5)
    assert_allclose(years.membership, days.membership, atol=1e-5)
    effects = [fit.parameters.loc["covariate_effect"] for fit in (years, days)]
    assert_allclose(effects[0], 365 * effects[1], atol=1e-5)


def test_predict_needs_the_covariates_and_uses_them():
    answers, truth = simulate_survey()
    frame = answers.join(simulate_covariates(truth))
    fit = om.OrdinalMixture(3, effects="cluster").fit(frame, covariates=["age", "site"])
    assert_allclose(fit.predict(frame), fit.membership, atol=1e-12)
    assert_allclose(fit.predict(frame.iloc[[5]]), fit.membership.iloc[[5]], atol=1e-12)
    assert (fit.predict(frame.assign(age=frame["age"] + 10))[3] > fit.membership[3]).all()
    with pytest.raises(ValueError, match="age"):
        fit.predict(answers)
    with pytest.raises(ValueError, match="east"):
        fit.predict(frame.assign(site="east"))


@pytest.mark.parametrize("method", ["map", "ml"])
def test_an_unidentified_fit_says_so_instead_of_printing_errors(method):
    """Three classes on four binary items: 14 parameters, 15 frequencies, yet rank 13."""
    answers, _ = simulate_survey(2_000, (2,) * 4)
    with warnings.catch_warnings(action="ignore"):
        fit = om.OrdinalMixture(3).fit(answers, method=method)
    with pytest.warns(om.IdentificationWarning, match="not identified"):
        assert fit.parameters["std_error"].isna().any()


def test_auto_shares_cutpoints_only_among_like_items():
    for sizes, word, n_cutpoints in (EVEN, "shared", 2), (RAGGED, "own", 9):
        fit = om.OrdinalMixture(2).fit(simulate_survey(sizes=sizes)[0])
        assert word in fit.summary()
        assert len(fit.parameters.loc["cutpoint"]) == n_cutpoints
