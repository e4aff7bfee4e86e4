"""The curve kernels, the ability distribution and the bands, against independent answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles.ability import compute_item_table, simulate_test
from scipy import optimize, special, stats

import ordmix as om
from ordmix.estimation.state import get_state
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.rank.curves import CurveMeasurement

GRID = AbilityScale.from_grid(32)


def build_curves(category_counts):
    table = np.zeros((len(category_counts), max(category_counts), len(GRID.abilities)))
    return CurveMeasurement(np.array(category_counts), table, GRID.abilities)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 6), min_size=1, max_size=4), st.integers(0, 2**30))
def test_table_matches_oracle_and_increases(category_counts, seed):
    curves = build_curves(category_counts)
    estimate = curves.build_estimate(np.random.default_rng(seed).normal(0, 0.4, curves.size))
    values = curves.get_variables(estimate)
    gaps = np.split(values["log_threshold_gap"], np.cumsum(np.array(category_counts) - 2))
    for item, count in enumerate(category_counts):
        coefficients = values["shared_log_slope"] + values["item_log_slope"][item]
        threshold = values["mean_threshold"][item]
        expected = compute_item_table(GRID.abilities, coefficients, threshold, gaps[item])
        assert_allclose(estimate.table[item, :count], expected, atol=1e-12)
        assert not estimate.table[item, count:].any()
    assert (np.diff(estimate.table.cumsum(axis=1), axis=2) <= 1e-12).all()


def test_m_step_reaches_numerical_maximum():
    curves, rng = build_curves([2, 4, 3]), np.random.default_rng(0)
    truth = curves.build_estimate(rng.normal(0, 0.3, curves.size)).table
    counts = rng.poisson(400 * truth * GRID.weights).astype(float)

    def compute_loss(x):
        estimate = curves.build_estimate(x)
        return -special.xlogy(counts, estimate.table).sum() - estimate.log_prior

    estimate = curves.initialize_estimate()
    for _ in range(4):
        estimate = curves.m_step(counts, estimate)
    expected = optimize.minimize(compute_loss, np.zeros(curves.size), method="BFGS")
    assert compute_loss(estimate.parameters) == pytest.approx(expected.fun, abs=1e-5)
    assert_allclose(estimate.parameters, expected.x, atol=2e-3)


def test_gradient_matches_finite_differences():
    """With graded, anchored and free items, known ranks, a covariate and a free population."""
    sizes = (2, 4, 3, 2, 3, 2)
    anchors = om.LatentRank(3, ability="continuous").fit(simulate_test(200, sizes).answers)
    test = simulate_test(150, sizes, seed=1, blank=0.1)
    answers = test.answers.rename(columns={"Q2": "Q7", "Q4": "Q8"})
    labels = np.where(np.arange(150) < 20, test.get_ranks(3), np.nan)
    model = om.LatentRank(anchors=anchors, random_labels=True)
    optimum = get_state(model.fit(answers, labels=labels, covariates=test.abilities)).optimum
    x = optimum.coordinates + np.random.default_rng(0).normal(0, 0.1, len(optimum.coordinates))
    compute = optimum.mixture.compute_log_posterior
    steps = 1e-5 * np.eye(len(x))
    expected = [(compute(x + step)[0] - compute(x - step)[0]) / 2e-5 for step in steps]
    assert_allclose(compute(x)[1], expected, atol=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(1, 50), st.sampled_from([32, 64]), st.floats(0.001, 0.999), st.integers(1, 10**7)
)
def test_bands_have_exactly_equal_shares(rank_count, node_count, reliability, person_count):
    scale = AbilityScale.from_grid(node_count).with_bands(rank_count, reliability, person_count)
    assert_allclose(scale.weights @ scale.class_map, 1 / rank_count, atol=1e-12)
    assert_allclose(scale.class_map.sum(axis=1), 1)
    assert scale.class_map.min() >= 0
    assert (np.diff(scale.abilities * scale.weights @ scale.class_map) > 0).all()


@pytest.mark.parametrize("rank_count", [2, 3, 5, 7])
def test_band_probabilities_match_normal_integrals(rank_count):
    """For a normal likelihood, whose posterior is normal too."""
    class_map, error = GRID.with_bands(rank_count).class_map, 0.4
    limits = special.ndtri(np.linspace(0, 1, rank_count + 1))
    for observed in np.linspace(-2, 2, 9):
        posterior = GRID.weights * stats.norm.pdf(observed, GRID.abilities, error)
        exact = stats.norm(observed / (1 + error**2), error / np.hypot(1, error))
        assert_allclose(
            posterior @ class_map / posterior.sum(), np.diff(exact.cdf(limits)), atol=0.01
        )
