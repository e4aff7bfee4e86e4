"""Sums over the rows of each group, over each row's answers, and by answer. All skip blanks."""

import math

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.simd import (
    Lanes,
    allocate_aligned_rows,
    broadcast_scalar,
    load_vector,
    store_vector,
)

# Columns are summed in blocks of one vector. With two widths, a kernel is compiled at most twice.
_NARROW_LANES, _WIDE_LANES = (0,) * 4, (0,) * 32


@jit_compile
def _accumulate_products(
    left: FloatArray, right: FloatArray, groups: IntArray, sums: FloatArray
) -> None:
    for row in range(len(groups)):
        group = groups[row]
        for a in range(left.shape[1]):
            factor = left[row, a]
            for b in range(right.shape[1]):
                sums[group, a, b] += factor * right[row, b]


def sum_products_by_group(
    left: FloatArray, right: FloatArray, groups: IntArray, n_groups: int
) -> FloatArray:
    """Return `left[rows].T @ right[rows]` for the rows of each group, (group, a, b)."""
    sums = np.zeros((n_groups, left.shape[1], right.shape[1]))
    _accumulate_products(
        np.ascontiguousarray(left), np.ascontiguousarray(right), groups.astype(np.intp), sums
    )
    return sums


def sum_by_group(
    weights: FloatArray, values: FloatArray, groups: IntArray, n_groups: int
) -> FloatArray:
    """Return `weights[rows] @ values[rows]` for the rows of each group, (group, column)."""
    return sum_products_by_group(weights[:, None], values, groups, n_groups)[:, 0]


def sum_by_row(codes: IntArray, values: FloatArray) -> FloatArray:
    """Sum `values`, (item, category, column), over each row's answers: (row, column)."""
    item_count, category_count, column_count = values.shape
    lanes = _choose_lanes(column_count)
    width = -(-column_count // len(lanes)) * len(lanes)
    table = allocate_aligned_rows(item_count * category_count, width)
    table[:, :column_count] = values.reshape(len(table), column_count)
    table[:, column_count:] = 0.0
    sums = np.empty((len(codes), width))
    _accumulate_by_row(np.require(codes, np.int8, ["C", "W"]), table, category_count, sums, lanes)
    return np.ascontiguousarray(sums[:, :column_count])


def sum_by_answer(codes: IntArray, values: FloatArray, category_count: int) -> FloatArray:
    """Sum `values`, (row, ...), over the rows that gave each answer: (item, category, ...)."""
    column_count = math.prod(values.shape[1:])
    flat = np.require(values.reshape(len(values), column_count), float, ["C", "W"])
    sums = np.empty((codes.shape[1] * category_count, column_count))
    codes = np.require(codes, np.int8, ["C", "W"])
    _accumulate_by_answer(codes, flat, category_count, sums, _choose_lanes(column_count))
    return sums.reshape(codes.shape[1], category_count, *values.shape[1:])


def _choose_lanes(column_count: int) -> Lanes:
    return _NARROW_LANES if column_count <= 2 * len(_NARROW_LANES) else _WIDE_LANES


@jit_compile
def _accumulate_by_row(
    codes: IntArray, table: FloatArray, category_count: int, sums: FloatArray, lanes: Lanes
) -> None:
    block_count = table.shape[1] // len(lanes)
    for block in range(block_count):
        for row in range(len(codes)):
            total = broadcast_scalar(0.0, lanes)
            for item in range(codes.shape[1]):
                if codes[row, item] >= 0:
                    cell = item * category_count + codes[row, item]
                    total = total + load_vector(table, cell * block_count + block, lanes)
            store_vector(sums, row * block_count + block, total)


@jit_compile
def _accumulate_by_answer(
    codes: IntArray, values: FloatArray, category_count: int, sums: FloatArray, lanes: Lanes
) -> None:
    """The last row of `totals` holds the zero-padded block of the current row of `values`."""
    cell_count = len(sums)
    totals = allocate_aligned_rows(cell_count + 1, len(lanes))
    for first in range(0, values.shape[1], len(lanes)):
        width = min(len(lanes), values.shape[1] - first)
        totals[:] = 0.0
        for row in range(len(codes)):
            for column in range(width):
                totals[cell_count, column] = values[row, np.uint64(first + column)]
            vector = load_vector(totals, cell_count, lanes)
            for item in range(codes.shape[1]):
                if codes[row, item] >= 0:
                    cell = item * category_count + codes[row, item]
                    store_vector(totals, cell, load_vector(totals, cell, lanes) + vector)
        for cell in range(cell_count):
            for column in range(width):
                sums[cell, first + column] = totals[cell, column]
