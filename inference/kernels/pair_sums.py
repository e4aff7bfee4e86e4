"""Sums over the rows that gave each pair of answers: the two-way tables of all item pairs."""

from collections.abc import Iterator

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.simd import Lanes, allocate_aligned_rows, load_vector, store_vector

#: Columns that one pass sums. The width is fixed, so that the kernel is compiled once.
PASS_WIDTH = 8
_LANES = (0,) * PASS_WIDTH


def iter_pair_sums(
    codes: IntArray, values: FloatArray, category_count: int
) -> Iterator[FloatArray]:
    """For each item j, the sums of `values` by (category of j, item - j, category, column).

    Only the items from j on are included. `values` is (row, column). A pass skips the rows whose
    values in its columns are all 0.
    """
    codes = np.require(codes, np.int8, ["C", "W"])
    column_count, passes = values.shape[1], []
    for first in range(0, column_count, PASS_WIDTH):
        block = values[:, first : first + PASS_WIDTH]
        rows = np.flatnonzero(block.any(axis=1))
        padded = np.zeros((len(rows), PASS_WIDTH))
        padded[:, : block.shape[1]] = block[rows]
        passes.append((rows, padded))
    for item in range(codes.shape[1]):
        sums = [_sum_pairs(codes, item, *inputs, category_count, _LANES) for inputs in passes]
        yield np.concatenate(sums, axis=-1)[:, :, 1:, :column_count]


@jit_compile
def _sum_pairs(
    codes: IntArray,
    item: int,
    rows: IntArray,
    values: FloatArray,
    category_count: int,
    lanes: Lanes,
) -> FloatArray:
    """The second category axis starts with a slot for blanks, which avoids a branch."""
    item_count, stride = codes.shape[1] - item, category_count + 1
    sums = allocate_aligned_rows(category_count * item_count * stride, len(lanes))
    sums[:] = 0.0
    for i in range(len(rows)):
        answers = codes[rows[i], item:]
        if answers[0] >= 0:
            vector, offset = load_vector(values, i, lanes), answers[0] * item_count * stride + 1
            for other in range(item_count):
                cell = offset + other * stride + answers[other]
                store_vector(sums, cell, load_vector(sums, cell, lanes) + vector)
    return sums.reshape(category_count, item_count, stride, len(lanes))
