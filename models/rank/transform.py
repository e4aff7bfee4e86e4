"""Unconstrained coordinates of the discrete rank model, for NUTS and for standard errors.

Each node is a logistic fraction of the interval between its bounds. The highest rank comes first,
then the lowest, then midpoints, so that the fractions are almost independent given the data.

A prior that is flat in the nodes favours steep profiles more with every added rank, and empties the
end ranks. So the prior is a density of a profile's lowest value, its highest, and the proportion of
that *rise* in each step. The log Jacobian is of those quantities: that of the nodes, minus
`(rank_count - 2) * log(rise)` for each item. A graded item divides that term evenly among its
boundaries; `rise_power` holds each boundary's exponent.
"""

import math
from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile

#: Each node in order, its lower bound, and its two upper bounds; then `nodes` and `rise_power`.
type Layout = tuple[IntArray, IntArray, IntArray, IntArray, IntArray, FloatArray]

#: Each edge's upper and lower node, its cell of the table or -1, and its weight in the prior.
type EdgeArrays = tuple[IntArray, IntArray, IntArray, FloatArray]


@jit_compile
def constrain_nodes(layout: Layout, jacobian: float, x: FloatArray, values: FloatArray) -> float:
    """Write the node values at `x`, then 1 and 0. Return `jacobian` times the log Jacobian."""
    node, lower, upper, other_upper, nodes, rise_power = layout
    values[-2], values[-1], log_jacobian = 1.0, 0.0, 0.0
    for n in range(len(x)):
        low, high = values[lower[n]], min(values[upper[n]], values[other_upper[n]])
        odds = math.exp(-x[n])
        fraction = 1.0 / (1.0 + odds)
        values[node[n]] = low + fraction * (high - low)
        log_jacobian += math.log((high - low) * fraction * fraction * odds)
    for b in range(len(rise_power)):
        log_jacobian -= rise_power[b] * math.log(values[nodes[b, -1]] - values[nodes[b, 0]])
    return jacobian * log_jacobian if jacobian else 0.0


@jit_compile
def backpropagate_nodes(
    layout: Layout,
    jacobian: float,
    values: FloatArray,
    node_gradient: FloatArray,
    gradient: FloatArray,
) -> None:
    """Write the `gradient` in `x`, with `jacobian` log Jacobians. Overwrites `node_gradient`."""
    node, lower, upper, other_upper, nodes, rise_power = layout
    for b in range(len(rise_power)):
        rise_term = jacobian * rise_power[b] / (values[nodes[b, -1]] - values[nodes[b, 0]])
        node_gradient[nodes[b, -1]] -= rise_term
        node_gradient[nodes[b, 0]] += rise_term
    for n in range(len(node) - 1, -1, -1):
        bound = upper[n] if values[upper[n]] < values[other_upper[n]] else other_upper[n]
        width = values[bound] - values[lower[n]]
        fraction, slope = (values[node[n]] - values[lower[n]]) / width, node_gradient[node[n]]
        gradient[n] = slope * width * fraction * (1 - fraction) + jacobian * (1 - 2 * fraction)
        node_gradient[bound] += slope * fraction + jacobian / width
        node_gradient[lower[n]] += slope * (1 - fraction) - jacobian / width


def unconstrain_nodes(layout: Layout, values: Any, xp: Any = np) -> Any:
    """Invert `constrain_nodes`. `xp` is NumPy or `pytensor.tensor`."""
    node, lower, upper, other_upper, *_ = layout
    high = xp.minimum(values[upper], values[other_upper])
    return xp.log((values[node] - values[lower]) / (high - values[node]))


@jit_compile
def fill_table(edges: EdgeArrays, smoothing: float, values: FloatArray, cells: FloatArray) -> float:
    """Write each edge's gap to its cell of the flattened table, and return the log prior."""
    upper, lower, cell, barrier = edges
    log_prior = 0.0
    for e in range(len(upper)):
        gap = values[upper[e]] - values[lower[e]]
        if cell[e] >= 0:
            cells[cell[e]] = gap
        if barrier[e] > 0:
            log_prior += smoothing * math.log(gap)
    return log_prior


@jit_compile
def fill_node_gradient(
    edges: EdgeArrays,
    smoothing: float,
    values: FloatArray,
    counts: FloatArray,
    node_gradient: FloatArray,
) -> None:
    """Write the gradient of `sum(counts * log(cells))` and of the log prior in the node values."""
    upper, lower, cell, barrier = edges
    node_gradient.fill(0.0)
    for e in range(len(upper)):
        weight = smoothing * barrier[e] + (counts[cell[e]] if cell[e] >= 0 else 0.0)
        slope = weight / (values[upper[e]] - values[lower[e]])
        node_gradient[upper[e]] += slope
        node_gradient[lower[e]] -= slope
