"""Design-based errors, tests and posteriors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.latent_class import Likelihood, compute_design_covariance, simulate_nominal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import linalg, stats

import ordmix as om
from ordmix.estimation.survey_design import DesignVariance

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ordmix.DataWarning")
ROW_COUNT = 1_200
ANSWERS, TRUTH, _ = simulate_nominal(ROW_COUNT, (3, 2, 2, 3, 2), (0.6, 0.4), blank=0.03)
RNG = np.random.default_rng(0)
WEIGHTS = RNG.lognormal(0, 0.5, ROW_COUNT) * TRUTH.to_numpy()
# Ordering by class puts similar people in one PSU. Strata have 2, 3 and 4 PSUs.
UNITS = np.argsort(np.argsort(TRUTH.to_numpy() + RNG.normal(size=ROW_COUNT))) * 36 // ROW_COUNT
STRATA = RNG.permutation(np.repeat(np.arange(12), [2, 3, 4] * 4))[UNITS]
INFLUENCE = RNG.normal(size=(ROW_COUNT, 3)) + TRUTH.to_numpy()[:, None]


def build_design(**options):
    return DesignVariance.from_responses(om.Responses(ANSWERS, **options))


def fit_design(scale=1.0, **options):
    data = om.Responses(ANSWERS, weights=scale * WEIGHTS, **options)
    return om.LatentClass(2).fit(data, method="ml", tolerance=1e-13)


@pytest.mark.parametrize(
    "options", [{}, {"strata": STRATA}, {"psu": UNITS}, {"strata": STRATA, "psu": UNITS}], ids=list
)
def test_errors_are_the_sandwich(options):
    fit, weights = fit_design(**options), WEIGHTS / WEIGHTS.mean()
    oracle = Likelihood(fit)
    strata, psu = options.get("strata", 0 * UNITS), options.get("psu", np.arange(ROW_COUNT))
    totals = oracle.compute_scores(ANSWERS) * weights[:, None]
    meat = compute_design_covariance(totals, strata, psu)
    bread = np.linalg.inv(oracle.compute_information(ANSWERS, weights))
    errors = np.sqrt(np.diag(bread @ meat @ bread))

    p, error, _, upper = fit.parameters.loc[("proportion", 1)]
    assert error == pytest.approx(errors[-1], rel=1e-3)
    assert_allclose(fit.estimate_profiles()["std_error"][:4], errors[:4], rtol=1e-3)
    t = stats.t.ppf(0.975, len(set(psu)) - len(set(strata)))
    assert np.log(upper / (1 - upper) * (1 - p) / p) == pytest.approx(t * error / (p * (1 - p)))
    count = fit.compute_information_criteria()["design_n_parameters"]
    assert count == pytest.approx(np.trace(bread @ meat), rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": 1.0 + UNITS % 3},
        {"strata": STRATA},
        {"weights": WEIGHTS * (UNITS % 5 > 0)},
        {"weights": WEIGHTS, "strata": STRATA},
        {"weights": WEIGHTS, "strata": STRATA, "psu": UNITS},
    ],
    ids=list,
)
def test_covariance_does_not_depend_on_how_it_is_accumulated(options):
    design = build_design(**options)
    contrasts = design.compute_contrasts(INFLUENCE)
    blocks = [(rows, INFLUENCE[rows]) for rows in np.array_split(np.arange(ROW_COUNT), 7)]
    assert_allclose(design.accumulate_covariance(blocks), contrasts.T @ contrasts)


def build_replicate_factors(method, strata, psu):
    """(row, replicate) factors of the weights."""
    if method == "jackknife":
        sizes = pd.Series(psu).groupby(strata).transform("nunique").to_numpy()
        columns = [
            np.where(strata == strata[psu == unit][0], (psu != unit) * sizes / (sizes - 1), 1)
            for unit in np.unique(psu)
        ]
        return np.column_stack(columns)
    signs = linalg.hadamard(32)[:, 1 + strata].T * np.where(psu % 2, 1, -1)[:, None]
    return 1 + {"brr": 1.0, "fay": 0.5}[method] * signs


@pytest.mark.parametrize("method", ["jackknife", "brr", "fay"])
def test_replicate_weights_give_the_variance_of_their_design(method):
    strata = STRATA if method == "jackknife" else UNITS // 2
    replicates = WEIGHTS[:, None] * build_replicate_factors(method, strata, UNITS)
    design = build_design(weights=WEIGHTS, replicate_weights=replicates)
    expected = compute_design_covariance(INFLUENCE * design.weights[:, None], strata, UNITS)
    assert_allclose(design.compute_covariance(INFLUENCE), expected)
    assert design.degrees_of_freedom == 36 - len(set(strata))
    if method == "fay":
        given = build_design(weights=WEIGHTS, replicate_weights=replicates, replicate_scale=1 / 4)
        assert_allclose(given.compute_covariance(INFLUENCE), 2 * expected)


def test_psu_codes_are_nested_in_strata_and_a_single_psu_is_not_centered():
    nested = build_design(weights=WEIGHTS, strata=UNITS // 2, psu=UNITS % 2)
    totals = INFLUENCE * nested.weights[:, None]
    expected = compute_design_covariance(totals, UNITS // 2, UNITS)
    assert_allclose(nested.compute_covariance(INFLUENCE), expected)

    merged = np.maximum(UNITS, 1)
    single = build_design(weights=WEIGHTS, strata=UNITS // 2, psu=merged)
    others = compute_design_covariance(
        totals[merged > 1], *(x[merged > 1] for x in (UNITS // 2, UNITS))
    )
    own = totals[merged == 1].sum(axis=0)
    assert_allclose(single.compute_covariance(INFLUENCE), others + np.outer(own, own))
    assert "1 with one PSU" in single.describe_units()


def test_wald_test_is_the_adjusted_f_test():
    design, estimate = build_design(weights=WEIGHTS, strata=STRATA, psu=UNITS), np.ones(3)
    statistic, df, p_value = design.compute_wald_test(estimate, np.diag([1.0, 0.5, 0.25]))
    assert (statistic, df) == (pytest.approx(7), 3)
    assert p_value == pytest.approx(stats.f.sf(7 * 22 / (24 * 3), 3, 22))


def test_nothing_depends_on_the_scale_of_sampling_weights(tmp_path):
    first, second = (fit_design(scale, strata=STRATA, psu=UNITS) for scale in (1e-3, 5e4))
    assert_frame_equal(first.parameters, second.parameters)
    assert_frame_equal(first.compute_goodness_of_fit(), second.compute_goodness_of_fit())
    assert_frame_equal(first.local_dependence(), second.local_dependence())
    assert_series_equal(first.compute_information_criteria(), second.compute_information_criteria())

    effect = np.mean(WEIGHTS**2) / np.mean(WEIGHTS) ** 2
    penalty = effect * first.n_parameters * np.log(ROW_COUNT / effect)
    assert first.bic == pytest.approx(penalty - 2 * first.log_likelihood)
    first.save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").bic == first.bic


def test_duplicated_people_add_no_evidence_within_a_psu():
    answers = ANSWERS.fillna(0)
    single = om.Responses(answers, psu=np.arange(ROW_COUNT))
    rows = np.arange(ROW_COUNT).repeat(4)
    repeated = om.Responses(answers.iloc[rows].reset_index(drop=True), psu=rows)
    first, second = (om.LatentClass(2).fit(data, method="ml") for data in (single, repeated))
    assert_frame_equal(first.parameters, second.parameters, rtol=1e-3)
    tests = (fit.compute_goodness_of_fit()[["statistic", "p_value"]] for fit in (first, second))
    assert_frame_equal(*tests, rtol=0.05)
    with pytest.raises(ValueError, match=r"n_replicates=9.*`psu`"):
        second.compute_goodness_of_fit(9)


def test_posterior_has_the_design_based_spread():
    data = om.Responses(ANSWERS, weights=WEIGHTS, strata=STRATA, psu=UNITS)
    posterior = om.LatentClass(2).sample(data, progress=False)
    errors = posterior.parameters["std_error"]
    assert (errors / posterior.fit.parameters["std_error"]).median() == pytest.approx(1.05, abs=0.1)
    simple = om.Responses(ANSWERS, weights=WEIGHTS / WEIGHTS.mean(), weight_type="frequency")
    naive = om.LatentClass(2).fit(simple).parameters["std_error"]
    assert errors["proportion", 1] > 1.5 * naive["proportion", 1]
    assert_allclose(np.sqrt(np.diag(posterior.compute_covariance())), errors)

    renamed = posterior.rename_classes({1: "many"})
    assert renamed.idata["posterior"]["class"].values.tolist() == ["many", 2]
    assert_allclose(renamed.estimate_profiles(), posterior.parameters.loc["probability"])
    with pytest.warns(om.OrdmixWarning, match="too narrow"):
        om.LatentClass(2).to_pymc(data)
