"""The E-step on rows in their given order, each with its own prior, and its derivative.

PyMC needs one log-likelihood for each row, and may replace the rows between calls. So nothing is
deduplicated here, and every row has one cell for each block of equally many items.
"""

import math

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.lookup_tables import build_lookup_table, marginalize_cell_counts
from ordmix.inference.kernels.simd import (
    Lanes,
    allocate_aligned_rows,
    broadcast_scalar,
    load_vector,
    store_vector,
    sum_lanes,
)

MAX_CATEGORIES = 254  # a block's digits, a missing answer included, must fit in one byte

_MAX_BLOCK_CELLS = 256
_UNDERFLOW = 1e-280


@jit_compile
def encode_rows(codes: IntArray, category_count: IntArray) -> tuple[IntArray, IntArray]:
    """Return the cells (row, block), and the digits per item: 0 if any code is out of range."""
    (row_count, item_count), missing_digit = codes.shape, category_count.item()
    if missing_digit > MAX_CATEGORIES:
        raise ValueError("`table` has more than 254 categories, so it needs a static shape.")
    flat_codes, digits = codes.ravel(), np.zeros(codes.size + 8, np.uint8)
    has_missing = has_invalid = 0
    for index in range(codes.size):
        code = flat_codes[index]
        has_missing |= code < 0
        has_invalid |= (code < -1) | (code >= missing_digit)
        digits[index] = missing_digit if code < 0 else code

    radix = 0 if has_invalid else max(missing_digit + has_missing, 2)
    _, _, block_items, block_cells = _build_layout(row_count, item_count, missing_digit, radix)
    cells = np.empty((row_count, len(block_items) - 1), np.uint32)
    for block in range(cells.shape[1]):
        # One multiplication of eight bytes leaves sum(digit[j] * radix^j) in byte `length - 1`.
        length, multiplier = block_items[block + 1] - block_items[block], 0
        for j in range(length):
            multiplier += radix**j << 8 * (length - 1 - j)
        for i in range(row_count):
            start, word = np.uint64(i * item_count + block_items[block]), 0
            for j in range(8):
                word |= np.int64(digits[start + np.uint64(j)]) << 8 * j  # type: ignore[assignment]
            cells[i, block] = block_cells[block] + ((word * multiplier >> 8 * (length - 1)) & 255)
    return cells, np.asarray(radix)


@jit_compile
def compute_row_likelihoods(
    lanes: Lanes,
    table: FloatArray,
    prior: FloatArray,
    codes: IntArray,
    cells: IntArray,
    radix: IntArray,
) -> tuple[FloatArray, FloatArray]:
    """Return each row's log-likelihood, and its memberships, padded to the width of `lanes`.

    `prior` has one row, or one for each row of `codes`. An impossible row gets minus infinity.
    """
    (row_count, block_count), (item_count, category_count, class_count) = cells.shape, table.shape
    if codes.shape[1] != item_count or prior.shape[1] != class_count or class_count > len(lanes):
        raise ValueError("The value, `table` and `proportions` disagree on the items or classes.")
    if len(prior) != 1 and len(prior) != row_count:
        raise ValueError("`proportions` must have one row, or one row for each person.")
    layout = _build_layout(row_count, item_count, category_count, radix.item())
    cell_table = allocate_aligned_rows(layout[3][-1], len(lanes))
    build_lookup_table(table.copy(), layout, False, cell_table, lanes)
    padded_prior = np.zeros((len(prior), len(lanes)))
    for g in range(len(prior)):
        for r in range(class_count):
            padded_prior[g, r] = prior[g, r]

    log_likelihood, membership = np.empty(row_count), np.empty((row_count, len(lanes)))
    for i in range(row_count):
        product = load_vector(padded_prior, min(i, len(prior) - 1), lanes)
        for block in range(block_count):
            product = product * load_vector(cell_table, cells[i, block], lanes)
        log_likelihood[i] = sum_lanes(product)
        store_vector(membership, i, product * broadcast_scalar(1 / log_likelihood[i], lanes))
    for i in range(row_count):
        if block_count and log_likelihood[i] >= _UNDERFLOW:
            log_likelihood[i] = math.log(log_likelihood[i])
        else:
            row_prior = padded_prior[min(i, len(prior) - 1)]
            log_likelihood[i] = _score_row_in_logs(table, row_prior, codes[i], membership[i])
    return log_likelihood, membership


@jit_compile
def backpropagate_row_likelihoods(
    lanes: Lanes,
    table: FloatArray,
    prior: FloatArray,
    codes: IntArray,
    cells: IntArray,
    radix: IntArray,
    log_likelihood: FloatArray,
    membership: FloatArray,
    weights: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Differentiate `weights @ log_likelihood` in `table` and `prior`, with 0 at their zeros."""
    (row_count, block_count), (item_count, category_count, class_count) = cells.shape, table.shape
    layout = _build_layout(row_count, item_count, category_count, radix.item())
    cell_counts = allocate_aligned_rows(layout[3][-1], len(lanes))
    cell_counts.fill(0.0)
    membership, prior_counts = np.ascontiguousarray(membership), np.zeros((len(prior), len(lanes)))
    for i in range(row_count):
        counts = load_vector(membership, i, lanes) * broadcast_scalar(weights[i], lanes)
        group = min(i, len(prior) - 1)
        store_vector(prior_counts, group, load_vector(prior_counts, group, lanes) + counts)
        for block in range(block_count):
            cell = cells[i, block]
            store_vector(cell_counts, cell, load_vector(cell_counts, cell, lanes) + counts)

    probabilities = table.copy().reshape(item_count * category_count, class_count)
    table_counts = np.zeros(probabilities.shape)
    marginalize_cell_counts(cell_counts, layout, category_count, table_counts, lanes)
    table_gradient = _divide_by_positive(table_counts, probabilities)
    return table_gradient.reshape(table.shape), _divide_by_positive(prior_counts, prior.copy())


@jit_compile
def _build_layout(
    row_count: int, item_count: int, category_count: int, radix: int
) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """Return the first four fields of `PackedPatterns`. A `radix` of 0 gives no blocks."""
    block_length = 1
    while radix and radix ** (block_length + 1) <= min(row_count // 4, _MAX_BLOCK_CELLS):
        block_length += 1
    block_count = -(-item_count // block_length) if radix else 0
    by_item, by_block = (
        np.empty((2, item_count), np.int64),
        np.zeros((2, block_count + 1), np.int64),
    )
    for j in range(item_count):
        by_item[0, j], by_item[1, j] = radix, category_count
    for block in range(block_count):
        length = min(block_length, item_count - by_block[0, block])
        by_block[0, block + 1] = by_block[0, block] + length
        by_block[1, block + 1] = by_block[1, block] + radix**length
    return by_item[0], by_item[1], by_block[0], by_block[1]


@jit_compile
def _score_row_in_logs(
    table: FloatArray, prior: FloatArray, codes: IntArray, membership: FloatArray
) -> float:
    """Write the memberships of a row whose product underflows, and return its log-likelihood."""
    class_count, maximum, total = table.shape[2], -math.inf, 0.0
    membership.fill(0.0)
    for r in range(class_count):
        membership[r] = math.log(prior[r])
        for j in range(len(codes)):
            if codes[j] != -1:
                is_valid = 0 <= codes[j] < table.shape[1]
                membership[r] += math.log(table[j, codes[j], r] if is_valid else 0.0)
        maximum = max(maximum, membership[r])
    for r in range(class_count):
        membership[r] = math.exp(membership[r] - maximum) if maximum > -math.inf else 0.0
        total += membership[r]
    for r in range(class_count if total else 0):
        membership[r] /= total
    return maximum + math.log(total)


@jit_compile
def _divide_by_positive(counts: FloatArray, probabilities: FloatArray) -> FloatArray:
    """`counts` may have further columns, which are ignored."""
    ratios = np.zeros(probabilities.shape)
    for i in range(len(ratios)):
        for r in range(ratios.shape[1]):
            if probabilities[i, r] > 0:
                ratios[i, r] = counts[i, r] / probabilities[i, r]
    return ratios
