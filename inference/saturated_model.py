"""The saturated model, against which G2 and X2 measure a fit."""

import math
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.patterns import Patterns

#: With blanks, the saturated model is fitted by EM if the complete table has at most these cells.
MAX_CELLS = 4_096
_MAX_COMPLETIONS = 200_000  # (pattern, compatible cell) pairs
_TOLERANCE = 1e-7  # of the log-likelihood's gain in one EM step
_MAX_ITERATIONS = 5_000


class SaturatedModel(NamedTuple):
    """Each pattern's probability under the saturated model, and the size of that model."""

    log_probabilities: FloatArray  # (pattern,)
    parameter_count: float
    cell_count: float  # of all the tables together
    splits_blanks: bool = False  # whether each pattern of blanks has its own table


def fit_saturated_model(patterns: Patterns) -> SaturatedModel:
    """Rows with different labels form separate tables.

    Rows with blanks are completed by EM, which is valid for answers missing at random. If the
    table is too large for that, each pattern of blanks forms a table of its own.
    """
    is_used = patterns.weights > 0
    codes, weights = patterns.codes[is_used], patterns.weights[is_used]
    sizes, is_answered = patterns.packed.n_categories, codes >= 0
    tables = np.unique(patterns.labels[is_used], return_inverse=True)[1]
    log_probabilities, table_count = np.zeros(len(patterns)), int(tables.max()) + 1

    cell_count = math.prod(sizes[:64].tolist())
    if (
        not is_answered.all()
        and cell_count * table_count <= MAX_CELLS
        and np.where(is_answered, 1, sizes).prod(axis=1).sum() <= _MAX_COMPLETIONS
    ):
        probabilities, parameter_count = _fit_incomplete_tables(codes, weights, tables, sizes)
        log_probabilities[is_used] = np.log(probabilities)
        cell_count *= table_count
        return SaturatedModel(log_probabilities, parameter_count, cell_count)

    first_rows = np.unique(tables, return_index=True)[1]
    if not is_answered.all():
        keys = np.column_stack([tables.view(np.uint8).reshape(-1, 8), np.packbits(is_answered, 1)])
        _, first_rows, tables = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
    log_probabilities[is_used] = np.log(weights / np.bincount(tables, weights)[tables])
    with np.errstate(over="ignore"):
        total = float(np.where(is_answered[first_rows], sizes, 1.0).prod(axis=1).sum())
    return SaturatedModel(log_probabilities, total - len(first_rows), total, not is_answered.all())


def compute_chi_squares(
    weights: FloatArray, saturated: FloatArray, fitted: FloatArray
) -> tuple[float, float]:
    """G2 and X2, from each pattern's log probability under the two models.

    With r the ratio of those probabilities, X2 is `sum(weight * (r - 1))`. On complete rows that
    is Pearson's statistic, the empty cells included; with blanks it has G2's limit distribution.
    """
    is_used = weights > 0
    weights, log_ratios = weights[is_used], (saturated - fitted)[is_used]
    with np.errstate(over="ignore"):
        return float(2 * weights @ log_ratios), float(weights @ np.expm1(log_ratios))


def _fit_incomplete_tables(
    codes: IntArray, weights: FloatArray, tables: IntArray, sizes: IntArray
) -> tuple[FloatArray, float]:
    """The patterns' probabilities by EM, and the number of parameters that the rows identify."""
    strides = np.cumprod([1, *sizes])
    rows, cells = np.arange(len(codes)), tables * strides[-1] + np.maximum(codes, 0) @ strides[:-1]
    for item, size in enumerate(sizes):
        is_blank = codes[rows, item] < 0
        filled = (cells[is_blank, None] + strides[item] * np.arange(1, size)).ravel()
        rows, cells = np.append(rows, rows[is_blank].repeat(size - 1)), np.append(cells, filled)
    table_sizes = np.bincount(tables, weights)
    probabilities = _run_em(rows, cells, weights, table_sizes.repeat(strides[-1]), strides[-1])

    # A set of items has identified interactions if some row of the table answered all of them.
    bits = 1 << np.arange(len(sizes))
    subsets = np.arange(1, 1 << len(sizes))
    interactions = np.where(subsets[:, None] & bits, sizes - 1, 1).prod(axis=1)
    is_identified = np.zeros((len(table_sizes), len(subsets)), bool)
    for key in np.unique(tables << len(sizes) | (codes >= 0) @ bits).tolist():
        is_identified[key >> len(sizes)] |= (subsets & key) == subsets
    return probabilities, float((is_identified @ interactions).sum())


@jit_compile
def _run_em(
    rows: IntArray, cells: IntArray, weights: FloatArray, table_sizes: FloatArray, cell_count: int
) -> FloatArray:
    """Row `rows[n]` is compatible with cell `cells[n]`. Returns each row's probability."""
    cell_probabilities = np.full(len(table_sizes), 1 / cell_count)
    probabilities, factors = np.empty(len(weights)), np.empty(len(table_sizes))
    previous = -math.inf
    for _ in range(_MAX_ITERATIONS):
        probabilities[:], factors[:] = 0.0, 0.0
        for n in range(len(rows)):
            probabilities[rows[n]] += cell_probabilities[cells[n]]
        log_likelihood = 0.0
        for i in range(len(weights)):
            log_likelihood += weights[i] * math.log(probabilities[i])
        if log_likelihood - previous < _TOLERANCE:
            break
        previous = log_likelihood
        for n in range(len(rows)):
            factors[cells[n]] += weights[rows[n]] / probabilities[rows[n]]
        for cell in range(len(factors)):
            updated = cell_probabilities[cell] * factors[cell] / table_sizes[cell]
            cell_probabilities[cell] = updated if updated > 1e-200 else 0.0  # no slow subnormals
    return probabilities
