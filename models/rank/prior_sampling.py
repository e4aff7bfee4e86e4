"""Random profiles from the discrete rank model's prior, for PyMC's prior predictive sampling."""

import math

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.models.rank.constraint_graph import build_constraint_graph
from ordmix.models.rank.measurement import RankMeasurement
from ordmix.models.rank.transform import EdgeArrays, Layout, constrain_nodes, fill_table

_ITERATION_COUNT = 30


def draw_boundaries(measurement: RankMeasurement, rng: np.random.Generator) -> FloatArray:
    """Draw the probabilities (boundary, rank).

    A graded item's prior has no closed form. Its nested coordinates are nearly independent, so a
    short Metropolis run for each item converges.
    """
    smoothing, draws = measurement.smoothing, list[FloatArray]()
    for size in measurement.n_categories[measurement.n_categories > 0].tolist():
        nodes, edges, nesting, rise_power, _ = build_constraint_graph(
            (size,), size, measurement.nodes.shape[1], measurement.monotone
        )
        if len(measurement.rise_power):
            rise_power = measurement.rise_power[sum(len(draw) for draw in draws) :][: size - 1]
        step_size = 2.4 / math.sqrt((1 + smoothing) / 2)
        steps = rng.normal(0, step_size, (_ITERATION_COUNT, nodes.size))
        thresholds = -rng.exponential(size=steps.shape)
        layout = *nesting, nodes, rise_power
        draws.append(_run_metropolis(layout, edges[:4], smoothing, steps, thresholds)[nodes])
    return np.concatenate(draws)


@jit_compile
def _run_metropolis(
    layout: Layout, edges: EdgeArrays, smoothing: float, steps: FloatArray, thresholds: FloatArray
) -> FloatArray:
    """Return the last node values. A step is accepted if its log ratio exceeds its threshold."""
    x, values, cells = (
        np.zeros(steps.shape[1]),
        np.zeros(steps.shape[1] + 2),
        np.zeros(len(edges[0])),
    )
    log_density = -math.inf
    for iteration in range(len(steps)):
        for n in range(len(x)):
            previous = x[n]
            x[n] += steps[iteration, n]
            proposed = constrain_nodes(layout, 1.0, x, values)
            proposed += fill_table(edges, smoothing, values, cells)
            if proposed > log_density + thresholds[iteration, n]:
                log_density = proposed
            else:
                x[n] = previous
    constrain_nodes(layout, 1.0, x, values)
    return values
