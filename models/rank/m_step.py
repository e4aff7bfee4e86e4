"""The rank model's M-step: for each item, maximise `sum(weight * log(gap))` over its nodes.

An edge's weight is its expected count plus the prior's barrier. The problem is concave, and the
barrier keeps its solution inside the constraints; as the barrier tends to 0, that solution becomes
the constrained maximum likelihood. Primal-dual Newton steps solve it for any number of categories.
"""

import math

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.linear_solvers import solve_banded

_MAX_STEPS = 60
_TOLERANCE = 1e-5  # on a full Newton step's predicted improvement; about its square remains


@jit_compile
def maximize_item_objectives(
    upper: IntArray,
    lower: IntArray,
    cell: IntArray,
    barrier: FloatArray,
    item_edges: IntArray,
    item_nodes: IntArray,
    counts: FloatArray,
    smoothing: float,
    start: FloatArray,
    start_dual_variables: FloatArray,
    base_table: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, float]:
    """Return the node values, the edges' dual variables, the table and the log prior.

    An edge's dual variable is `weight / gap` at the solution.
    """
    values, dual_variables, table = start.copy(), start_dual_variables.copy(), base_table.copy()
    flat_counts, flat_table, n_ranks = counts.ravel(), table.ravel(), counts.shape[2]
    weights, inverse_gaps = np.empty(len(upper)), np.empty(len(upper))
    dual_steps = np.empty(len(upper))
    bands, step = np.empty((counts.shape[1] * n_ranks, counts.shape[1])), np.empty(counts[0].size)
    log_prior = 0.0
    for item in range(len(item_edges) - 1):
        edges = range(item_edges[item], item_edges[item + 1])
        first, size = item_nodes[item], item_nodes[item + 1] - item_nodes[item]
        width = min(size // n_ranks, n_ranks)
        for e in edges:
            weights[e] = smoothing * barrier[e] + (flat_counts[cell[e]] if cell[e] >= 0 else 0.0)

        extra_barrier = 0.0  # temporary, while a constraint truncates the steps
        for _ in range(_MAX_STEPS if size else 0):
            for n in range(size):
                step[n] = 0.0
                for d in range(width + 1):
                    bands[n, d] = 0.0
            for e in edges:
                inverse_gaps[e] = 1.0 / (values[upper[e]] - values[lower[e]])
                gradient_term = (weights[e] + extra_barrier) * inverse_gaps[e]
                hessian_term = dual_variables[e] * inverse_gaps[e]
                a, b = upper[e] - first, lower[e] - first
                if a >= 0:
                    step[a] += gradient_term
                    bands[a, 0] += hessian_term
                if b >= 0:
                    step[b] -= gradient_term
                    bands[b, 0] += hessian_term
                if a >= 0 and b >= 0:
                    bands[min(a, b), abs(a - b)] -= hessian_term
            solve_banded(bands, step, size, width)

            improvement = gap_decrease = dual_decrease = 0.0
            for e in edges:
                a, b = upper[e] - first, lower[e] - first
                change = (step[a] if a >= 0 else 0.0) - (step[b] if b >= 0 else 0.0)
                gradient_term = (weights[e] + extra_barrier) * inverse_gaps[e]
                dual_steps[e] = gradient_term - dual_variables[e] * (1.0 + change * inverse_gaps[e])
                improvement += gradient_term * change
                gap_decrease = max(gap_decrease, -change * inverse_gaps[e])
                dual_decrease = max(dual_decrease, -dual_steps[e] / dual_variables[e])
            length, dual_length = min(1.0, 0.99 / gap_decrease), min(1.0, 0.99 / dual_decrease)
            for n in range(size):
                values[first + n] += length * step[n]
            for e in edges:
                dual_variables[e] += dual_length * dual_steps[e]
            if (
                improvement < _TOLERANCE
                and extra_barrier < smoothing
                and min(length, dual_length) == 1.0
            ):
                break
            extra_barrier = 0.0 if length == 1.0 else 0.01 * min(improvement, 1.0) / size
            extra_barrier = extra_barrier if extra_barrier > smoothing else 0.0

        product = 1.0
        for e in edges:
            gap = values[upper[e]] - values[lower[e]]
            if cell[e] >= 0:
                flat_table[cell[e]] = gap
            product *= gap if barrier[e] else 1.0
            if product < 1e-200:
                log_prior, product = log_prior + math.log(product), 1.0
        log_prior += math.log(product)
    return values, dual_variables, table, smoothing * log_prior
