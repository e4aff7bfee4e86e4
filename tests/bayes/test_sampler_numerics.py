"""The sampler's parts, against ArviZ, finite differences, enumeration and known distributions."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from oracles import hooks
from oracles.cases import CASES
from scipy import special, stats

import ordmix as om
from ordmix.inference import laplace, nuts
from ordmix.inference.chain_statistics import compute_chain_statistics
from ordmix.inference.kernels.programs import bind_kernel
from ordmix.inference.label_switching import find_matching_orders
from ordmix.inference.log_density import build_log_density, evaluate_log_density
from ordmix.inference.preconditioning import (
    build_diagonal_preconditioner,
    build_laplace_preconditioner,
    estimate_preconditioner,
)

COVARIANCE = np.array([[9, 2.4, 0], [2.4, 1, 0.1], [0, 0.1, 0.5]])


def bind_python_density(function):
    """`function(x)` returns the log density and its gradient."""

    def write_gradient(x, gradient):
        value, slope = function(x)
        if gradient is not None:
            gradient[:] = slope
        return value

    return lambda x, gradient: [bind_kernel(write_gradient, x, gradient)]


def build_log_gamma_density(shape):
    return bind_python_density(lambda x: ((shape * x - np.exp(x)).sum(), shape - np.exp(x)))


class PythonSubmodel:
    """A submodel with its density program hidden."""

    def __init__(self, submodel):
        self.size, self.compute_density = submodel.size, submodel.compute_density
        self.initialize_estimate = submodel.initialize_estimate


@pytest.mark.parametrize("shape", [(4, 200), (2, 51), (1, 30), (3, 10)])
def test_chain_statistics_equal_arviz(shape):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(*shape, 70))
    draws = noise + rng.uniform(-1, 1, 70) * np.roll(noise, 1, axis=1)
    draws[..., :10], draws[..., 10:20] = noise[..., :10].cumsum(axis=1), noise[..., 10:20].round()
    draws[0, :, 20:30] *= 3
    r_hat, ess = compute_chain_statistics(draws)
    assert_allclose(ess, array_stats.ess(draws.transpose(2, 0, 1)))
    if shape[0] > 1:
        assert_allclose(r_hat, array_stats.rhat(draws.transpose(2, 0, 1)))


def test_matching_orders_equal_enumeration():
    rng = np.random.default_rng(0)
    reference = rng.random((3, 2, 4))
    tables = reference + rng.normal(0, 0.4, (200, 3, 2, 4))
    orders = find_matching_orders(tables, reference, np.array([True, False, True, True]))
    candidates = [order for order in permutations(range(4)) if order[1] == 1]
    for index, table in enumerate(tables):
        expected = min(candidates, key=lambda order: np.square(table[..., order] - reference).sum())
        assert tuple(orders.get(index, range(4))) == expected
    assert 10 < len(orders) < 190


def test_preconditioner_recovers_a_normal_covariance():
    draws = np.random.default_rng(0).multivariate_normal([1, 2, 3], COVARIANCE, 200)
    gradients = ([1, 2, 3] - draws) @ np.linalg.inv(COVARIANCE)
    density = bind_python_density(lambda x: (0.0, -x / COVARIANCE.diagonal()))
    fitted = estimate_preconditioner(
        build_laplace_preconditioner(density, np.zeros(3)), draws, gradients
    )
    axes = fitted.scale[:, None] * fitted.factor
    assert fitted.warp is None
    assert_allclose(axes @ axes.T, COVARIANCE, rtol=0.03, atol=0.02)
    assert_allclose(fitted.mean, [1, 2, 3], atol=0.01)


@pytest.mark.parametrize("is_dense", [True, False])
def test_warp_removes_skew_and_keeps_density_exact(is_dense):
    rng, density = np.random.default_rng(0), build_log_gamma_density(1.0)
    draws = np.log(rng.exponential(size=(2_000, 3)))
    start = build_diagonal_preconditioner(np.zeros(3), 1.0)
    start = build_laplace_preconditioner(density, np.zeros(3)) if is_dense else start
    fitted = estimate_preconditioner(start, draws, 1 - np.exp(draws))
    assert np.abs(stats.skew(fitted.whiten_points(draws))).max() < 0.2 < -stats.skew(draws).max()

    z, steps = 2 * rng.normal(size=(5, 3)), 1e-5 * np.eye(3)
    target = fitted.transform_density(density)
    values, gradients = evaluate_log_density(target, z)
    log_jacobians = []
    for point, gradient in zip(z, gradients, strict=True):
        upper, lower = (evaluate_log_density(target, point + s, False)[0] for s in (steps, -steps))
        assert_allclose(gradient, (upper - lower) / 2e-5, rtol=1e-5)
        jacobian = fitted.transform_points(point + steps) - fitted.transform_points(point - steps)
        log_jacobians.append(np.linalg.slogdet(jacobian)[1])
    expected = evaluate_log_density(density, fitted.transform_points(z)).values + log_jacobians
    assert np.ptp(values - expected) < 1e-6
    assert_allclose(fitted.whiten_points(fitted.transform_points(z)), z, atol=1e-3)


def test_constant_draws_leave_every_direction_open():
    start = build_laplace_preconditioner(build_log_gamma_density(1.0), np.zeros(3))
    fitted = estimate_preconditioner(start, np.ones((100, 3)), np.ones((100, 3)))
    assert np.linalg.svd(fitted.scale[:, None] * fitted.factor, compute_uv=False).min() > 0.05


def test_laplace_weights_correct_a_skewed_posterior():
    """The mode of log(Gamma(20)) is 0.11 standard deviations above its mean."""
    rng, density = np.random.default_rng(0), build_log_gamma_density(20.0)
    proposal = build_laplace_preconditioner(density, np.full(4, np.log(20)))
    result = laplace.approximate_posterior(
        density, proposal, 4_000, rng, stop_if_unreliable=True, progress=False
    )
    deviation = special.polygamma(1, 20) ** 0.5
    assert result.is_reliable
    assert result.x.mean() == pytest.approx(special.digamma(20), abs=0.025 * deviation)
    assert result.x.std() == pytest.approx(deviation, rel=0.02)
    assert stats.skew(result.x.ravel()) == pytest.approx(-0.23, abs=0.08)


def test_submodel_without_program_gives_the_same_draws():
    model, answers, roles = CASES["odds additive"]
    density = hooks.Density(model, answers, **roles)
    compiled = density._optimum.mixture
    python = replace(compiled, measurement=PythonSubmodel(compiled.measurement))
    preconditioner = build_laplace_preconditioner(build_log_density(compiled), density.mode)
    settings = nuts.ChainSettings(draws=5, chains=2, tune=20)
    draws = [
        nuts.run_chains(
            build_log_density(m), preconditioner, None, settings, np.random.default_rng(0)
        ).x
        for m in (compiled, python)
    ]
    assert_allclose(*draws, atol=1e-6)


def test_exception_in_density_stops_the_chains():
    def raise_after_start(x):
        if np.abs(x).max() > 1:
            raise ArithmeticError("outside the box")
        return -x @ x / 2, -x

    preconditioner = build_diagonal_preconditioner(np.zeros(2), 1.0)
    settings = nuts.ChainSettings(draws=1_000_000, chains=3, tune=20)
    with pytest.raises(ArithmeticError, match="outside the box"):
        nuts.run_chains(
            bind_python_density(raise_after_start),
            preconditioner,
            None,
            settings,
            np.random.default_rng(0),
        )


def test_native_density_sums_all_chunks():
    model = om.OrdinalMixture(2, effects="cluster", calibration=None)
    answers = np.random.default_rng(0).integers(0, 6, (9_000, 90))
    answers[::2] = np.minimum(answers[::2], answers[1::2])
    assert hooks.count_chunks(model, answers) > 1
    density = hooks.Density(model, answers)
    log_density, point = build_log_density(density._optimum.mixture), density.mode[None] + 0.1
    value, gradient = density(point[0], jacobian=True)
    assert_allclose(evaluate_log_density(log_density, point).gradients[0], gradient)
    assert evaluate_log_density(log_density, point, with_gradients=False).values == pytest.approx(
        value
    )
