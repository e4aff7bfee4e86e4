"""Item curves over a grid of abilities: their table, gradient and Fisher information.

An item's boundaries share one increasing function f of the ability z:

    logit P(answer >= k | z) = threshold[k] + f(z),    log f'(z) = basis(z) @ (shared + own)

The coordinate vector holds `shared`, then for each item its `own` coefficients, its mean
threshold, and the logarithms of the gaps between its thresholds. f has mean 0 over the central
half of the nodes: the data determine f there, so the thresholds hardly depend on its tails.
"""

import math
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile

_MAX_LOGIT = 100.0  # keeps every probability positive


class CurveLayout(NamedTuple):
    """The constant arrays that the kernels read."""

    offsets: IntArray  # (item + 1,) each item's first coordinate; an anchored item has none
    basis: FloatArray  # (term, interval) of the log slope between neighboring nodes
    spacing: FloatArray  # (interval,) distances between neighboring nodes
    anchored_table: FloatArray  # (item, category, node), zero for the free items


@jit_compile
def compute_curve_table(layout: CurveLayout, x: FloatArray, table: FloatArray) -> None:
    """Fill `table`, (item, category, node), with the answer probabilities at `x`."""
    offsets, basis, spacing, anchored_table = layout
    n_terms, (n_items, width, n_nodes) = len(basis), table.shape
    increments, odds = np.empty(n_nodes - 1), np.empty(n_nodes)
    thresholds, upper = np.empty(width), np.empty(n_nodes)
    for item in range(n_items):
        n_boundaries = max(offsets[item + 1] - offsets[item] - n_terms, 0)
        for k in range(n_boundaries + 1 if n_boundaries else 0, width):
            for node in range(n_nodes):
                table[item, k, node] = anchored_table[item, k, node]
        if not n_boundaries:
            continue
        own = x[offsets[item] : offsets[item + 1]]
        _compute_increments(basis, spacing, x, own, increments)
        _compute_inverse_odds(increments, odds)
        _compute_thresholds(own[n_terms:], thresholds)
        upper[:] = 1.0
        for k in range(n_boundaries):
            # The difference of two logistic functions, as a product that cannot cancel.
            factor = -math.expm1(-math.exp(own[n_terms + k])) if k else 1.0
            scale = math.exp(-min(max(thresholds[k], -_MAX_LOGIT), _MAX_LOGIT))
            for node in range(n_nodes):
                boundary = 1.0 / (1.0 + scale * odds[node])
                table[item, k, node] = factor * upper[node] * boundary * scale * odds[node]
                upper[node] = boundary
        for node in range(n_nodes):
            table[item, n_boundaries, node] = upper[node]


@jit_compile
def differentiate_curves(
    layout: CurveLayout,
    x: FloatArray,
    table: FloatArray,
    counts: FloatArray,
    gradient: FloatArray,
    information: FloatArray,
) -> None:
    """Fill `gradient` with that of `sum(counts * log(table))` in `x`, where `table` is `x`'s.

    Unless `information` is empty, also fill its (item, coordinate, coordinate) upper triangles with
    a positive semidefinite approximation of the negative Hessian in each item's coordinates.
    """
    offsets, basis, spacing, _ = layout
    n_terms, (n_items, width, n_nodes) = len(basis), table.shape
    increments, tail_residuals = np.empty(n_nodes - 1), np.empty(n_nodes - 1)
    boundary, node_residuals = np.empty(n_nodes), np.empty(n_nodes)
    weights, threshold_gradient = np.empty((width, n_nodes)), np.empty(width)
    jacobian, gap_curvature = np.empty((n_terms, n_nodes)), np.empty(width)
    gradient[:n_terms] = 0.0
    for item in range(n_items):
        first = offsets[item]
        n_boundaries = offsets[item + 1] - first - n_terms
        if n_boundaries <= 0:
            continue
        own = x[first : offsets[item + 1]]
        boundary[:], node_residuals[:] = 0.0, 0.0
        # Up to a term in the gaps, each boundary is a logistic regression of its two categories.
        for k in range(n_boundaries - 1, -1, -1):
            total = 0.0
            for node in range(n_nodes):
                boundary[node] += table[item, k + 1, node]
                size = counts[item, k, node] + counts[item, k + 1, node]
                residual = counts[item, k + 1, node] - size * boundary[node]
                weights[k, node] = size * boundary[node] * max(1.0 - boundary[node], 0.0)
                node_residuals[node] += residual
                total += residual
            threshold_gradient[k] = total

        _compute_increments(basis, spacing, x, own, increments)
        total, tail = threshold_gradient[:n_boundaries].sum(), 0.0
        for interval in range(n_nodes - 2, -1, -1):
            tail += node_residuals[interval + 1]
            if n_nodes // 4 <= interval + 1 < n_nodes - n_nodes // 4:
                tail -= total / (n_nodes - 2 * (n_nodes // 4))
            tail_residuals[interval] = tail * increments[interval]
        for term in range(n_terms):
            value = 0.0
            for interval in range(n_nodes - 1):
                value += basis[term, interval] * tail_residuals[interval]
            gradient[first + term] = value
            gradient[term] += value
        gradient[first + n_terms], tail = total, 0.0
        for k in range(n_boundaries - 1, 0, -1):
            gap, size = math.exp(own[n_terms + k]), counts[item, k].sum()
            tail += threshold_gradient[k] - total / n_boundaries
            ratio = gap / math.expm1(gap)
            gradient[first + n_terms + k] = size * ratio - gap * tail
            gap_curvature[k] = size * ratio * (ratio + gap) + max(-gradient[first + n_terms + k], 0)

        if len(information):
            _fill_slope_information(
                basis,
                increments,
                tail_residuals,
                weights[:n_boundaries],
                jacobian,
                information[item],
            )
            _fill_threshold_information(
                own[n_terms:], weights, jacobian, gap_curvature, information[item]
            )


@jit_compile
def compute_normal_log_prior(precision: FloatArray, x: FloatArray) -> float:
    """Return the log density of independent centered normal coordinates, without its constant."""
    log_prior = 0.0
    for index in range(len(x)):
        log_prior -= 0.5 * precision[index] * x[index] ** 2
    return log_prior


@jit_compile
def add_normal_gradient(precision: FloatArray, x: FloatArray, gradient: FloatArray) -> None:
    for index in range(len(x)):
        gradient[index] -= precision[index] * x[index]


@jit_compile
def _compute_increments(
    basis: FloatArray, spacing: FloatArray, shared: FloatArray, own: FloatArray, out: FloatArray
) -> None:
    """The increase of f over each interval."""
    out[:] = 0.0
    for term in range(len(basis)):
        coefficient = shared[term] + own[term]
        for interval in range(len(out)):
            out[interval] += coefficient * basis[term, interval]
    for interval in range(len(out)):
        out[interval] = spacing[interval] * math.exp(out[interval])


@jit_compile
def _accumulate_centered(increments: FloatArray, out: FloatArray) -> None:
    """Cumulative sums from 0, minus their mean over the central nodes."""
    start, total, out[0] = len(out) // 4, 0.0, 0.0
    for interval in range(len(increments)):
        out[interval + 1] = out[interval] + increments[interval]
    for node in range(start, len(out) - start):
        total += out[node]
    for node in range(len(out)):
        out[node] -= total / (len(out) - 2 * start)


@jit_compile
def _compute_inverse_odds(increments: FloatArray, out: FloatArray) -> None:
    """exp(-f) at each node."""
    _accumulate_centered(increments, out)
    for node in range(len(out)):
        out[node] = math.exp(-min(max(out[node], -_MAX_LOGIT), _MAX_LOGIT))


@jit_compile
def _compute_thresholds(coordinates: FloatArray, out: FloatArray) -> None:
    """Decreasing thresholds from their mean and their log gaps."""
    n_boundaries = len(coordinates)
    out[0] = total = 0.0
    for k in range(1, n_boundaries):
        out[k] = out[k - 1] - math.exp(coordinates[k])
        total += out[k]
    for k in range(n_boundaries):
        out[k] += coordinates[0] - total / n_boundaries


@jit_compile
def _fill_slope_information(
    basis: FloatArray,
    increments: FloatArray,
    tail_residuals: FloatArray,
    weights: FloatArray,
    jacobian: FloatArray,
    information: FloatArray,
) -> None:
    """Fill `jacobian`, (term, node), with f's derivatives, and the slope terms' information."""
    n_terms, n_nodes = jacobian.shape
    scratch = np.zeros((3, n_nodes))
    node_weights, weighted, curvature = scratch[0], scratch[1], scratch[2, :-1]
    for k in range(len(weights)):
        for node in range(n_nodes):
            node_weights[node] += weights[k, node]
    for a in range(n_terms):
        for interval in range(n_nodes - 1):
            curvature[interval] = basis[a, interval] * increments[interval]
        _accumulate_centered(curvature, jacobian[a])
        for node in range(n_nodes):
            weighted[node] = jacobian[a, node] * node_weights[node]
        for interval in range(n_nodes - 1):  # the curvature of exp, where it is concave
            curvature[interval] = basis[a, interval] * max(-tail_residuals[interval], 0.0)
        for b in range(a + 1):
            value = weighted[-1] * jacobian[b, -1]
            for node in range(n_nodes - 1):
                value += weighted[node] * jacobian[b, node] + curvature[node] * basis[b, node]
            information[b, a] = value


@jit_compile
def _fill_threshold_information(
    coordinates: FloatArray,
    weights: FloatArray,
    jacobian: FloatArray,
    gap_curvature: FloatArray,
    information: FloatArray,
) -> None:
    """Fill the columns of the mean threshold and the log gaps.

    Threshold i has the derivative `gap[k] * (share[k] - (i >= k))` in log gap k, where `share[k]`
    is the fraction of the thresholds from k on. So every entry is a tail sum over the thresholds.
    """
    n_boundaries, (n_terms, n_nodes) = len(coordinates), jacobian.shape
    tails = np.zeros((n_boundaries + 1, n_terms + 2))  # the last two: the weights' sum; the gap
    for k in range(n_boundaries - 1, -1, -1):
        for term in range(n_terms):
            value = 0.0
            for node in range(n_nodes):
                value += weights[k, node] * jacobian[term, node]
            tails[k, term] = tails[k + 1, term] + value
        tails[k, n_terms] = tails[k + 1, n_terms] + weights[k].sum()
        tails[k, -1] = math.exp(coordinates[k]) if k else 0.0
    for row in range(n_terms + 1):
        information[row, n_terms] = tails[0, row]
    for k in range(1, n_boundaries):
        gap, share, column = tails[k, -1], 1.0 - k / n_boundaries, n_terms + k
        for row in range(n_terms + 1):
            information[row, column] = gap * (share * tails[0, row] - tails[k, row])
        for i in range(1, k + 1):
            other_share = 1.0 - i / n_boundaries
            value = share * (other_share * tails[0, n_terms] - tails[i, n_terms])
            value += (1.0 - other_share) * tails[k, n_terms]
            information[n_terms + i, column] = gap * tails[i, -1] * value
        information[column, column] += gap_curvature[k]
