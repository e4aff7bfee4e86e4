"""Each second step equals a literal transcription of its formula, and its errors a jackknife's."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.optimize import minimize
from scipy.special import softmax

import ordmix as om
from ordmix.analysis.estimates import compute_share_intervals
from ordmix.inference.forward_backward import ChainTables, run_forward_backward


def compute_likelihoods(fit, answers):
    ones = fit.profiles.xs(1, level="category").loc[answers.columns].to_numpy()
    values = answers.to_numpy()[:, :, None]
    return np.where(np.isnan(values), 1, np.where(values == 1, ones, 1 - ones)).prod(axis=1)


def run_analyses(fit, study, first_wave=None):
    columns = study.columns
    first_wave = fit.responses if first_wave is None else first_wave
    return {
        "groups": fit.compare_groups(columns["group"]),
        "odds": fit.regress_membership(columns[["x", "group"]]),
        "means": fit.estimate_outcome(columns["outcome"]),
        "shares": fit.estimate_outcome(columns["group"]),
        "transitions": fit.estimate_transitions([first_wave, study.later[200:]]),
    }


def test_group_shares_equal_em_with_fixed_profiles(fit, study):
    table, likelihoods = fit.compare_groups("group"), compute_likelihoods(fit, study.answers)
    for name in "abc":
        rows, shares = likelihoods[study.columns["group"] == name], np.full(3, 1 / 3)
        for _ in range(300):
            shares = (rows * shares / (rows @ shares)[:, None]).mean(axis=0)
        assert_allclose(table.loc[name, "estimate"], shares, atol=1e-5)
        assert (table.loc[name, "n_people"] == len(rows)).all()


def test_outcome_means_equal_bch_formula(fit, study):
    membership, outcome = fit.membership.to_numpy(), study.columns["outcome"].to_numpy()
    assigned = np.eye(3)[membership.argmax(axis=1)]
    errors = membership.T @ assigned / membership.sum(axis=0)[:, None]
    weights = assigned @ np.linalg.inv(errors)
    table = fit.estimate_outcome("outcome")
    assert_allclose(table["estimate"], outcome @ weights / weights.sum(axis=0), atol=1e-5)
    assert table["wald_df"].eq(2).all()
    assert table["wald_p_value"].max() < 1e-20
    shares = fit.estimate_outcome("group").xs("b", level="level")["estimate"]
    is_b = (study.columns["group"] == "b").to_numpy()
    assert_allclose(shares, is_b @ weights / weights.sum(axis=0), atol=1e-5)


def test_odds_ratios_maximize_two_step_likelihood(fit, study):
    x, is_late = study.columns["x"] * 10 + 50, (study.columns["school"] > 5).to_numpy()
    design = np.column_stack([np.ones(len(x)), x, is_late, x * is_late])
    likelihoods, whitening = compute_likelihoods(fit, study.answers), np.linalg.qr(design, "r")
    whitening = np.linalg.inv(whitening)

    def compute_loss(values):
        priors = softmax(np.insert(design @ whitening @ values.reshape(4, 2), 1, 0, axis=1), 1)
        return -np.log((priors * likelihoods).sum(axis=1)).sum()

    expected = whitening @ minimize(compute_loss, np.zeros(8), tol=1e-7).x.reshape(4, 2)
    covariates = pd.DataFrame({"x": x, "late": np.where(is_late, "yes", "no")})
    table = fit.regress_membership(covariates, reference=2, interactions=["x:late"])
    assert table.index.unique("term").tolist() == ["intercept", "x", "late[yes]", "x:late[yes]"]
    assert table.index.unique(0).tolist() == [1, 3]
    assert_allclose(table["log_odds"], expected.T.ravel(), atol=2e-3)
    assert_allclose(table["estimate"], np.exp(table["log_odds"]))
    assert table["wald_df"].tolist() == [0, 2, 2, 2] * 2


def test_transitions_equal_em_with_people_missing_from_waves(fit, study):
    third = study.draw_answers(study.classes)
    waves = [study.answers[100:], study.later[:-300].sample(frac=1, random_state=0), third[::2]]
    first, second, last = (compute_likelihoods(fit, w.reindex(third.index)) for w in waves)
    initial, matrices = np.full(3, 1 / 3), np.full((2, 3, 3), 1 / 3)
    likelihoods = np.einsum("ia,ib,ic->iabc", first, second, last).reshape(-1, 27)
    for _ in range(600):
        prior = np.einsum("a,ab,bc->abc", initial, *matrices).ravel()
        counts = (prior * (likelihoods.T @ (1 / (likelihoods @ prior)))).reshape(3, 3, 3)
        pairs = np.array([counts.sum(axis=2), counts.sum(axis=0)])
        initial, matrices = counts.sum(axis=(1, 2)), pairs / pairs.sum(axis=2, keepdims=True)
    table = fit.estimate_transitions(dict(zip([2019, 2020, 2021], waves, strict=True)))
    assert table.index.unique("wave").tolist() == [2020, 2021]
    assert_allclose(table["estimate"], matrices.ravel(), atol=2e-3)
    assert_allclose(table["movers"][::9], 1 - pairs.trace(0, 1, 2) / len(third), atol=2e-3)
    assert table["n_people"][::9].tolist() == [1_100, 600]


def test_no_true_change_gives_no_movers(fit, study):
    retest = study.draw_answers(study.classes)
    table = fit.estimate_transitions([study.answers, retest])
    assert (fit.predict(retest).idxmax(axis=1) != fit.assignments).mean() > 0.15
    assert table["movers"].eq(0).all()
    assert_allclose(table["unrestricted_estimate"], np.eye(3).ravel(), atol=0.04)
    assert table["movers_upper"].between(0.005, 0.08).all()


@pytest.mark.parametrize("seed", range(5))
def test_forward_backward_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    n_waves, size = rng.integers(2, 5), rng.integers(2, 4)
    tables = ChainTables(
        rng.dirichlet(np.ones(size)), rng.dirichlet(np.ones(size), (n_waves - 1, size))
    )
    likelihoods, weights = rng.random((n_waves, size, 7)), rng.random(7)
    paths = np.array(list(itertools.product(range(size), repeat=n_waves)))
    joint = tables.initial[paths[:, 0], None] * likelihoods[range(n_waves), paths].prod(axis=1)
    joint *= tables.transitions[range(n_waves - 1), paths[:, :-1], paths[:, 1:]].prod(1)[:, None]
    posterior, indicators = joint / joint.sum(axis=0), np.eye(size)[paths]
    result = run_forward_backward(tables, likelihoods, weights)
    assert_allclose(result.log_likelihood, np.log(joint.sum(axis=0)))
    assert_allclose(result.membership, np.einsum("pwc,pi->wci", indicators, posterior))
    counts = np.einsum("pwa,pwb,p->wab", indicators[:, :-1], indicators[:, 1:], posterior @ weights)
    assert_allclose(result.gradient.transitions * tables.transitions, counts)


def test_design_errors_equal_infinitesimal_jackknife_of_both_steps(fit_classes, study):
    """Each PSU's influence is measured by changing its weight, and repeating both steps."""
    schools, weights = study.columns["school"].to_numpy(), 1 + study.columns["x"].gt(0).to_numpy()

    def read_wave(weights):
        return om.Responses(study.answers, weights=weights, weight_type="sampling", psu=schools)

    def run_both_steps(weights):
        return run_analyses(fit_classes(read_wave(weights)), study)

    tables, step = run_both_steps(weights), 0.05
    changed = [run_both_steps(weights * (1 + step * (schools == psu))) for psu in range(12)]
    for name, table in tables.items():
        influence = np.array([(each[name] - table)["estimate"] / step for each in changed])
        expected = np.sqrt(12 * influence.var(axis=0, ddof=1))
        assert_allclose(table["std_error"], expected, rtol=0.08, err_msg=name)


def test_frequency_weights_equal_repeated_rows(fit_classes, study):
    counts = 1 + np.arange(len(study.answers)) % 2
    weighted = run_analyses(fit_classes(study.answers, weights=counts), study)
    rows = np.arange(len(counts)).repeat(counts)
    for name in "answers", "columns", "later":
        setattr(study, name, getattr(study, name).iloc[rows].reset_index(drop=True))
    study.later = study.later[100:]  # the first 200 people are now 300 rows
    for name, table in run_analyses(fit_classes(study.answers), study).items():
        assert_frame_equal(table, weighted[name], rtol=5e-3, atol=1e-4, check_dtype=False)


def test_scale_of_sampling_weights_changes_nothing(fit_classes, study):
    weights = np.exp(study.columns["x"].to_numpy() / 3)
    fits = [fit_classes(study.answers, weights=weights * scale) for scale in (1e-3, 77.7)]
    # The waves have no weights of their own, so they take the fit's.
    first, second = (run_analyses(fit, study, study.answers) for fit in fits)
    for name, table in first.items():
        assert_frame_equal(table, second[name], rtol=1e-3, atol=1e-5)
    assert_frame_equal(first["transitions"], run_analyses(fits[0], study)["transitions"])


def test_group_within_one_psu_has_error_of_its_people(fit_classes, fit, study):
    schools = study.columns["school"]
    clustered = fit_classes(om.Responses(study.answers, psu=schools)).compare_groups(schools)
    assert_allclose(clustered["std_error"], fit.compare_groups(schools)["std_error"], rtol=0.15)


def test_group_of_one_person_has_wide_valid_intervals(fit, study):
    table = fit.compare_groups(study.columns.index.to_series())
    assert len(table) == 3 * len(study.columns)
    assert_allclose(table["estimate"].groupby("group").sum(), 1)
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    assert (table["upper"] - table["lower"]).between(0.6, 1).all()


def test_share_interval_without_noise_is_wilsons():
    from statsmodels.stats.proportion import proportion_confint

    counts = np.arange(21)
    smoothed = (counts + 0.5) / 21
    variances = smoothed * (1 - smoothed) / 20
    bounds = compute_share_intervals(counts / 20, smoothed, variances, np.array(20.0), 1.959964)
    assert_allclose(bounds, proportion_confint(counts, 20, method="wilson"), atol=1e-6)


def test_fully_labelled_rows_give_observed_values(study):
    labels, columns = pd.Series(study.classes, study.columns.index), study.columns
    fit = om.LatentClass(3).fit(study.answers, labels=labels)
    expected = pd.crosstab(columns["group"], labels, normalize="index").to_numpy().ravel()
    assert_allclose(fit.compare_groups(columns["group"])["estimate"], expected, atol=1e-5)
    means = fit.estimate_outcome(columns["outcome"])
    assert_allclose(means["estimate"], columns["outcome"].groupby(labels).mean())
    assert_allclose(means["std_error"], columns["outcome"].groupby(labels).sem(), rtol=0.01)


def test_labels_in_one_class_do_not_bias_group_shares(study):
    labels = pd.Series(study.classes, study.columns.index).where(study.classes == 2)
    labels[:30] = study.classes[:30]
    fit = om.LatentClass(3, unlabelled_weight=1, calibration=None).fit(study.answers, labels=labels)
    expected = pd.crosstab(study.columns["group"], study.classes, normalize="index")
    shares = fit.compare_groups(study.columns["group"])["estimate"]
    assert_allclose(shares, expected.to_numpy().ravel(), atol=0.04)


@pytest.mark.slow
def test_posterior_agrees_with_its_point_fit(study):
    posterior = om.LatentClass(3).sample(study.answers, draws=1_000, chains=2, progress=False)
    expected = run_analyses(posterior.fit, study)
    for name, table in run_analyses(posterior, study).items():
        differences = (table - expected[name])["estimate"].abs()
        assert (differences < 0.3 * table["std_error"]).all()
        assert_allclose(table["std_error"], expected[name]["std_error"], rtol=0.1)
    assert not posterior.check_invariance(study.columns["group"])["flagged"].any()
