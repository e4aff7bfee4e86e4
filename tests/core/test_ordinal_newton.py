"""The ordinal M-step's sparse Newton system, against a dense one from finite differences."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ordmix as om
from ordmix.models.ordinal.links import LINKS
from ordmix.models.ordinal.measurement import OrdinalMeasurement, Structure


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("structure", list(itertools.product((True, False), repeat=3)), ids=str)
@pytest.mark.parametrize(("sizes", "class_count"), [((4, 2, 3), 3), ((3, 3), 1), ((5,), 2)])
def test_step_near_the_maximum_equals_dense_newton_step(link, structure, sizes, class_count):
    measurement = OrdinalMeasurement(
        np.array(sizes), class_count, LINKS[link], Structure(*structure), om.MixturePrior(), True
    )
    rng, identity = np.random.default_rng(0), np.eye(measurement.size)
    maximum = rng.normal(0, 0.3, measurement.size)
    counts = 1e10 * measurement.compute_density(maximum, False).estimate.table
    x = maximum + rng.normal(0, 1e-6, measurement.size)

    def compute_gradient(point):
        return measurement.compute_density(point, False).gradient(counts)

    hessian = np.array([compute_gradient(x + h) - compute_gradient(x - h) for h in 1e-5 * identity])
    estimate = measurement.m_step(counts, measurement.compute_density(x, False).estimate)
    step = measurement.compute_coordinates(estimate) - x
    gradient = compute_gradient(x)
    assert_allclose(-hessian @ step / 2e-5, gradient, atol=2e-4 * np.abs(gradient).max())
