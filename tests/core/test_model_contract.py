"""What holds for every model, with every option."""

import copy
import pickle
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import cases, hooks, mixture
from oracles.cases import BINARY, EVEN, RAGGED, build_case
from pandas.testing import assert_frame_equal

import ordmix as om

#: Models that are more than a mixture of their public tables, or that need reading options.
EXTENDED_CASES = {
    "continuous": build_case(
        om.LatentRank(3, ability="continuous"), RAGGED, "labels", "weights", blank=0.1
    ),
    "continuous with covariates": build_case(
        om.LatentRank(3, ability="continuous"), BINARY, "covariates"
    ),
    "continuous fields": build_case(om.Biclustering(3, 2, ability="continuous"), BINARY),
    "blocks": build_case(
        om.LatentRank(3, ability="discrete", item_blocks=[["Q1", "Q3"]]), EVEN, blank=0.1
    ),
    "calibrated": build_case(om.OrdinalMixture(3), RAGGED, "labels", blank=0.1),
    "calibrated classes": build_case(om.LatentClass(2, label_error=0.05), EVEN, "labels"),
}
NOMINAL_ITEMS = {"mixed items": ["Q2", "Q5"]}
PLAIN_CASES = cases.CASES | {
    "mixed items": build_case(cases.Mixture(2), RAGGED, "labels", "covariates", blank=0.1)
}
CASES = PLAIN_CASES | EXTENDED_CASES
every_case = pytest.mark.parametrize("name", CASES)
plain_cases = pytest.mark.parametrize("name", PLAIN_CASES)

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning", "error::ordmix.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::ordmix.IdentificationWarning"),
]
TABLES = ("profiles", "parameters", "distribution", "classification_table")
SCALARS = ("log_likelihood", "objective", "n_parameters", "aic", "bic", "icl", "relative_entropy")


def encode_answers(name, answers):
    return om.Responses(answers, nominal=NOMINAL_ITEMS[name]) if name in NOMINAL_ITEMS else answers


def fit_answers(name, answers, roles, **settings):
    return CASES[name].model.fit(encode_answers(name, answers), **roles, **settings)


@cache
def fit_case(name, method="map"):
    model, answers, roles = CASES[name]
    if method == "ml":  # which refuses a prior
        model = replace(model, prior=type(model.prior)())
    return model.fit(encode_answers(name, answers), **roles, method=method)


def select_case_rows(name, rows):
    """The case's answers and roles for these rows, with a new index."""
    _, answers, roles = CASES[name]

    def select_rows(x):
        return x[rows] if isinstance(x, np.ndarray) else x.iloc[rows].reset_index(drop=True)

    return select_rows(answers), {role: select_rows(values) for role, values in roles.items()}


def assert_same_fit(one, other, tolerance=1e-6):
    for name in SCALARS:
        assert getattr(one, name) == pytest.approx(getattr(other, name), abs=100 * tolerance), name
    for name in TABLES:
        assert_frame_equal(getattr(one, name), getattr(other, name), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("method", ["map", "ml"])
@plain_cases
def test_likelihood_and_memberships_match_the_definition(name, method):
    (model, answers, roles), fit = CASES[name], fit_case(name, method)
    labels, weights = roles.get("labels"), roles.get("weights", np.ones(len(answers)))
    proportions = mixture.compute_row_proportions(fit, **roles)
    logs, membership = mixture.score_rows(
        fit.profiles, proportions, answers, labels, model.random_labels
    )

    assert fit.log_likelihood == pytest.approx(weights @ logs, abs=1e-7)
    assert_allclose(fit.membership, membership, atol=1e-9)
    given = {role: roles.get(role) for role in ("labels", "covariates")}
    assert_allclose(fit.score(answers, **given), logs, atol=1e-9)
    assert_allclose(fit.predict(answers, **given), membership, atol=1e-9)
    deviance = -2 * weights @ logs
    assert fit.aic == pytest.approx(deviance + 2 * fit.n_parameters)
    assert fit.bic == pytest.approx(deviance + np.log(weights.sum()) * fit.n_parameters)
    entropy = -weights @ (membership * np.log(membership + 1e-300)).sum(axis=1)
    assert fit.icl == pytest.approx(fit.bic + 2 * entropy)


@every_case
def test_probabilities_sum_to_one_over_all_patterns(name):
    fit, covariates = fit_case(name), CASES[name].roles.get("covariates")
    patterns = pd.DataFrame(product(*fit.coding.categories), columns=fit.coding.items)
    if covariates is not None:
        covariates = covariates.iloc[[0] * len(patterns)].reset_index(drop=True)
    assert np.exp(fit.score(patterns, covariates=covariates)).sum() == pytest.approx(1, abs=1e-12)
    assert_allclose(fit.profiles.groupby("item").sum(), 1, atol=1e-12)
    assert fit.proportions.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("method", ["map", "ml"])
@plain_cases
def test_em_never_lowers_its_objective(name, method):
    fit = fit_case(name, method)
    assert fit.converged
    assert (np.diff(fit.history) >= 0).all()
    assert fit.history[-1] == pytest.approx(fit.objective, abs=1e-8)
    assert fit.objective >= fit.starts["objective"].max() - 1e-8


@plain_cases
def test_objective_is_monotone_in_max_iterations(name):
    """Judged by the fits themselves, and not by the history that they report."""
    with pytest.warns(om.ConvergenceWarning):
        fits = [
            fit_answers(name, *CASES[name][1:], n_starts=1, max_iterations=n)
            for n in (1, 2, 3, 5, 8, 13, 40)
        ]
    assert (np.diff([fit.objective for fit in fits]) >= -1e-9).all()
    assert not fits[0].converged


@plain_cases
def test_ml_log_likelihood_is_at_least_that_of_map(name):
    assert fit_case(name, "ml").log_likelihood >= fit_case(name).log_likelihood - 1e-6
    assert fit_case(name, "ml").objective == pytest.approx(
        fit_case(name, "ml").log_likelihood, abs=1e-3
    )


@pytest.mark.parametrize("jacobian", [False, True])
@every_case
def test_gradients_match_finite_differences(name, jacobian):
    model, answers, roles = CASES[name]
    density, rng = (
        hooks.Density(model, encode_answers(name, answers), **roles),
        np.random.default_rng(0),
    )
    x = density.mode + rng.normal(0, 0.3, len(density.mode))
    steps = 1e-5 * np.eye(len(x))
    differences = [
        (density(x + h, jacobian)[0] - density(x - h, jacobian)[0]) / 2e-5 for h in steps
    ]
    assert_allclose(density(x, jacobian)[1], differences, rtol=1e-5, atol=1e-5)
    if name != "continuous with covariates":  # whose curves are fitted without the covariates
        assert np.abs(density(density.mode, False)[1]).max() < 1e-3


@every_case
def test_frequency_weights_equal_repeated_rows(name):
    _, answers, roles = CASES[name]
    counts = np.arange(len(answers)) % 3
    counts[-1] = 5
    weighted = fit_answers(name, answers, roles | {"weights": counts})
    rows = np.repeat(np.arange(len(answers)), counts)
    answers, roles = select_case_rows(name, rows)
    repeated = fit_answers(name, answers, roles | {"weights": None})
    assert_same_fit(weighted, repeated, 1e-4)
    assert_allclose(weighted.membership.iloc[rows], repeated.membership, atol=1e-4)


@every_case
def test_fit_is_invariant_to_row_order(name):
    rows = np.random.default_rng(0).permutation(len(CASES[name].answers))
    answers, roles = select_case_rows(name, rows)
    shuffled = fit_answers(name, answers, roles)
    assert_same_fit(shuffled, fit_case(name), 1e-4)
    assert_allclose(shuffled.membership, fit_case(name).membership.iloc[rows], atol=1e-4)


@every_case
def test_empty_rows_are_ignored_and_unassigned(name):
    n_people = len(CASES[name].answers)
    answers, roles = select_case_rows(name, np.r_[:n_people, :40])
    answers = answers.where(pd.Series(answers.index < n_people), axis=0)
    fit = fit_answers(name, answers, roles)
    assert_same_fit(fit, fit_case(name), 1e-4)
    assert fit.assignments.isna().tolist() == [False] * n_people + [True] * 40
    assert fit.membership.iloc[n_people:].isna().all(axis=None)


@every_case
def test_predictions_do_not_depend_on_batch_size(name):
    fit = fit_case(name)

    def predict(rows):
        answers, roles = select_case_rows(name, rows)
        answers = answers.iloc[:, ::-1].assign(remark="text")
        return fit.predict(answers, covariates=roles.get("covariates")).to_numpy()

    batches = [predict(rows) for rows in np.split(np.arange(300), [1, 2, 40])]
    assert_allclose(np.vstack(batches), predict(np.arange(300)), atol=1e-13)


@every_case
def test_a_saved_or_pickled_fit_predicts_exactly_as_before(name, tmp_path):
    (model, answers, roles), fit = CASES[name], fit_case(name)
    fit.save(tmp_path / "model.json")
    given = {role: roles.get(role) for role in ("labels", "covariates")}
    for other in om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert other.model == model
        assert hash(other.model) == hash(model)
        assert other.predict(answers, **given).equals(fit.predict(answers, **given))
        assert other.score(answers, **given).equals(fit.score(answers, **given))
        for table in "profiles", "parameters", "proportions", "classification_table", "starts":
            assert getattr(other, table).equals(getattr(fit, table)), table
        assert [getattr(other, x) for x in SCALARS] == [getattr(fit, x) for x in SCALARS]
        assert other.summary().splitlines()[:8] == fit.summary().splitlines()[:8]


@every_case
def test_simulation_matches_the_fitted_tables(name):
    fit = fit_case(name)
    answers, classes = fit.simulate(20_000)
    assert_allclose(classes.value_counts(normalize=True)[fit.classes], fit.proportions, atol=0.015)
    for item in answers:
        proportions = pd.crosstab(answers[item], classes, normalize="columns")
        assert_allclose(proportions, fit.profiles.loc[item], atol=0.04)


@every_case
def test_inputs_and_outputs_are_not_aliased(name):
    case = copy.deepcopy(CASES[name])
    fit = fit_answers(name, case.answers, case.roles)
    assert case.answers.equals(CASES[name].answers)
    case.answers.iloc[:] = 0
    if "weights" in case.roles:
        case.roles["weights"][:] = 1
    for table in fit.profiles, fit.membership, fit.proportions, fit.classification_table:
        table.iloc[:] = 0.0
    assert_same_fit(fit, fit_case(name), 1e-12)
    assert fit.membership.equals(fit_case(name).membership)
    assert fit.proportions.equals(fit_case(name).proportions)


@pytest.mark.parametrize("name", EXTENDED_CASES)
def test_fitted_rows_score_as_new_rows_do(name):
    (_, answers, roles), fit = CASES[name], fit_case(name)
    given = {role: roles.get(role) for role in ("labels", "covariates")}
    weights = roles.get("weights", np.ones(len(answers)))
    assert fit.log_likelihood == pytest.approx(weights @ fit.score(answers, **given), abs=1e-7)
    assert_allclose(fit.predict(answers, **given), fit.membership, atol=1e-9)


@every_case
def test_standard_tables_agree_with_the_fit(name):
    fit = fit_case(name)
    profiles, covariance = fit.estimate_profiles(), fit.compute_covariance()
    assert_allclose(profiles["estimate"], fit.profiles.to_numpy().ravel())
    assert profiles["estimate"].between(profiles["lower"], profiles["upper"]).all()
    assert_allclose(np.sqrt(np.diag(covariance)), fit.parameters["std_error"], atol=1e-8)
    tests = fit.compute_goodness_of_fit(n_replicates=2)
    assert (tests["statistic"] >= 0).all()
    assert tests["p_value"][:2].between(0, 1).all()
    renamed = fit.rename_classes({fit.classes[0]: "first"})
    assert_allclose(renamed.estimate_profiles(), profiles)
    assert renamed.person_table()["p_first"].equals(fit.membership.iloc[:, 0].rename("p_first"))
