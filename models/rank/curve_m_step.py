"""The M-step of the item curves: Gauss-Newton steps on all items and their shared coefficients."""

import math

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.models.rank.curve_kernels import (
    CurveLayout,
    compute_curve_table,
    compute_normal_log_prior,
    differentiate_curves,
)

_MAX_NEWTON_STEPS = 25
_MAX_HALVINGS = 20
_MAX_STEP = 1.5  # in any coordinate
_SAFE_STEP = 0.05  # below this the quadratic model holds, and the line search is skipped


@jit_compile
def maximize_curves(
    layout: CurveLayout,
    precision: FloatArray,
    counts: FloatArray,
    start: FloatArray,
    start_table: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the coordinates that maximize the expected log posterior, and their table."""
    x, table, objective = start.copy(), start_table.copy(), math.nan
    for _ in range(_MAX_NEWTON_STEPS):
        step = _compute_newton_step(layout, precision, counts, x, table)
        largest = np.abs(step).max()
        if largest < _SAFE_STEP:
            x += step
            compute_curve_table(layout, x, table)
            break
        if math.isnan(objective):
            objective = _compute_objective(precision, counts, x, table)
        step *= min(1.0, _MAX_STEP / largest)
        for _ in range(_MAX_HALVINGS):
            compute_curve_table(layout, x + step, table)
            candidate = _compute_objective(precision, counts, x + step, table)
            if candidate >= objective:
                break
            step *= 0.5
        else:
            compute_curve_table(layout, x, table)
            break
        x += step
        objective = candidate
    return x, table


@jit_compile
def compute_curve_variances(
    layout: CurveLayout, precision: FloatArray, counts: FloatArray, x: FloatArray, table: FloatArray
) -> FloatArray:
    """The Laplace variance of each item coordinate, given `counts` and the shared coefficients."""
    offsets, variances = layout.offsets, np.zeros(len(x))
    information = _compute_derivatives(layout, counts, x, table)[1]
    solution = np.empty(information.shape[1])
    for item in range(len(information)):
        first, size = offsets[item], offsets[item + 1] - offsets[item]
        _factorize_matrix(information[item], precision[first:], size)
        for index in range(size):
            solution[:] = 0.0
            solution[index] = 1.0
            _solve_factorized(information[item], solution, size)
            variances[first + index] = solution[index]
    return variances


@jit_compile
def _compute_derivatives(
    layout: CurveLayout, counts: FloatArray, x: FloatArray, table: FloatArray
) -> tuple[FloatArray, FloatArray]:
    size = len(layout.basis) + table.shape[1] - 1
    gradient, information = np.empty(len(x)), np.empty((len(table), size, size))
    differentiate_curves(layout, x, table, counts, gradient, information)
    return gradient, information


@jit_compile
def _compute_objective(
    precision: FloatArray, counts: FloatArray, x: FloatArray, table: FloatArray
) -> float:
    objective = compute_normal_log_prior(precision, x)
    flat_counts, flat_table = counts.ravel(), table.ravel()
    for cell in range(len(flat_counts)):
        if flat_counts[cell] > 0.0:
            objective += flat_counts[cell] * math.log(flat_table[cell])
    return objective


@jit_compile
def _compute_newton_step(
    layout: CurveLayout, precision: FloatArray, counts: FloatArray, x: FloatArray, table: FloatArray
) -> FloatArray:
    """Solve the arrow-shaped system by its Schur complement on the shared coefficients.

    In terms of each item's total coefficients, `shared + own`, only the prior couples the items.
    """
    offsets, n_terms = layout.offsets, len(layout.basis)
    step, information = _compute_derivatives(layout, counts, x, table)
    couplings = np.zeros((len(table), n_terms, information.shape[1]))
    complement = np.zeros((n_terms, n_terms))
    for term in range(n_terms):
        step[term] = -precision[term] * x[term]
    for item in range(len(table)):
        first, size = offsets[item], offsets[item + 1] - offsets[item]
        if not size:
            continue
        for index in range(first, first + size):
            step[index] -= precision[index] * x[index]
        _factorize_matrix(information[item], precision[first:], size)
        _solve_factorized(information[item], step[first:], size)
        for a in range(n_terms):
            own_precision = precision[first + a]
            couplings[item, a, a] = own_precision
            _solve_factorized(information[item], couplings[item, a], size)
            step[a] += own_precision * (x[first + a] + step[first + a])
            complement[a, a] += own_precision
            for b in range(a + 1):
                complement[b, a] -= precision[first + b] * couplings[item, a, b]
    _factorize_matrix(complement, precision, n_terms)
    _solve_factorized(complement, step, n_terms)
    for item in range(len(table)):
        first, size = offsets[item], offsets[item + 1] - offsets[item]
        for a in range(n_terms if size else 0):
            step[first + a] -= step[a]
            for index in range(size):
                step[first + index] += couplings[item, a, index] * step[a]
    return step


@jit_compile
def _factorize_matrix(matrix: FloatArray, diagonal: FloatArray, size: int) -> None:
    """Overwrite the upper triangle, plus `diagonal`, with its LDL factors and inverse pivots."""
    for pivot in range(size):
        matrix[pivot, pivot] = 1.0 / (matrix[pivot, pivot] + diagonal[pivot])
        for row in range(pivot + 1, size):
            factor = matrix[pivot, row] * matrix[pivot, pivot]
            for column in range(row, size):
                matrix[row, column] -= factor * matrix[pivot, column]


@jit_compile
def _solve_factorized(matrix: FloatArray, right: FloatArray, size: int) -> None:
    for pivot in range(size):
        factor = right[pivot] * matrix[pivot, pivot]
        for row in range(pivot + 1, size):
            right[row] -= factor * matrix[pivot, row]
    for row in range(size - 1, -1, -1):
        value = right[row]
        for column in range(row + 1, size):
            value -= matrix[row, column] * right[column]
        right[row] = value * matrix[row, row]
