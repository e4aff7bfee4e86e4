"""Convert item probabilities to cell probabilities, and cell counts back to item counts.

`patterns` defines blocks and cells.
"""

import math

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.simd import Lanes, broadcast_scalar, load_vector, store_vector

type Layout = tuple[IntArray, IntArray, IntArray, IntArray]  # `PackedPatterns[:4]`


@jit_compile
def build_lookup_table(
    table: FloatArray, layout: Layout, use_logs: bool, cell_table: FloatArray, lanes: Lanes
) -> None:
    """Fill in every cell's probability in every class, or its log, an item at a time."""
    radix, n_categories, block_items, block_cells = layout
    factor = np.zeros((1, len(lanes)))
    for block in range(len(block_items) - 1):
        start, size = block_cells[block], 1
        store_vector(cell_table, start, broadcast_scalar(0.0 if use_logs else 1.0, lanes))
        for j in range(block_items[block], block_items[block + 1]):
            for k in range(radix[j] - 1, -1, -1):
                for r in range(table.shape[2]):
                    probability = table[j, k, r] if k < n_categories[j] else 1.0
                    factor[0, r] = math.log(probability) if use_logs else probability
                new = load_vector(factor, 0, lanes)
                for cell in range(start, start + size):
                    old = load_vector(cell_table, cell, lanes)
                    store_vector(cell_table, cell + k * size, old + new if use_logs else old * new)
            size *= radix[j]


@jit_compile
def marginalize_cell_counts(
    cell_counts: FloatArray, layout: Layout, rows_per_item: int, counts: FloatArray, lanes: Lanes
) -> None:
    """Sum the cells' counts into the items', marginalising one item of a block at a time."""
    radix, n_categories, block_items, block_cells = layout
    sums = np.empty((1, len(lanes)))
    for block in range(len(block_items) - 1):
        start = block_cells[block]
        size = block_cells[block + 1] - start
        for j in range(block_items[block + 1] - 1, block_items[block] - 1, -1):
            size //= radix[j]
            for k in range(radix[j]):
                partial_sum = broadcast_scalar(0.0, lanes)
                for cell in range(start, start + size):
                    count = load_vector(cell_counts, cell + k * size, lanes)
                    partial_sum = partial_sum + count
                    if k:
                        store_vector(
                            cell_counts, cell, load_vector(cell_counts, cell, lanes) + count
                        )
                store_vector(sums, 0, partial_sum)
                if k < n_categories[j]:
                    for r in range(counts.shape[1]):
                        counts[j * rows_per_item + k, r] = sums[0, r]
