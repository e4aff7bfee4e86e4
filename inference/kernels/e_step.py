"""One pass over the answers: the likelihood, the memberships and the expected counts.

Every model is the same mixture. With `table[j, k, r]` the probability of category k of item j
in class r, and `prior[g, r]` the weight of class r in the person's group,

    likelihood = sum_r prior[g, r] * prod_j table[j, y_j, r]    Shojima (5), (20); Cui's L
    membership[r] = that sum's term r / likelihood              Shojima (25), (26); Cui's z

The expected counts are also the log-likelihood's gradient in `log(table)` and `log(prior)`.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.lookup_tables import build_lookup_table, marginalize_cell_counts
from ordmix.inference.kernels.patterns import PackedPatterns
from ordmix.inference.kernels.programs import KernelCall, bind_kernel, fill_array
from ordmix.inference.kernels.simd import (
    Lanes,
    allocate_aligned_rows,
    broadcast_scalar,
    get_lanes,
    load_vector,
    store_vector,
    sum_lanes,
)
from ordmix.inference.kernels.threads import run_chunks_in_threads

# Probabilities are multiplied, which needs no exponential. A row whose product would underflow,
# or that has so many cells that it probably will, adds logarithms instead.
_UNDERFLOW = 1e-280
_MAX_PRODUCT_CELLS = 140
_TILE_SIZE = 128  # patterns that pass through each stage together, within the L1 cache

_NO_ROWS = np.empty((0, 0))

#: `PackedPatterns.cells`, and slices of its `pattern_cells` and `groups`.
type _Tile = tuple[IntArray, IntArray, IntArray]


class PatternScores(NamedTuple):
    """The posterior class probabilities and the log-likelihood of each pattern."""

    membership: FloatArray  # (..., pattern, class)
    log_likelihood: FloatArray  # (..., pattern)


def compute_expected_counts(
    data: PackedPatterns, table: FloatArray, prior: FloatArray
) -> tuple[float, FloatArray]:
    """The E-step: return the log-likelihood, and the expected counts for `split_counts`."""
    return _process_chunks(data, table, prior, _NO_ROWS)


def split_counts(counts: FloatArray, shape: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
    """Views of the counts by (item, category, class) and by (group, class)."""
    n_cells = shape[0] * shape[1]
    return counts[:n_cells].reshape(shape), counts[n_cells:]


def compute_memberships(
    data: PackedPatterns, table: FloatArray, prior: FloatArray
) -> PatternScores:
    """Memberships and log-likelihoods, under one table or under each of a stack of draws."""
    rows = np.empty((*table.shape[:-3], len(data.weights), table.shape[-1] + 1))
    table, prior = np.require(table, float, ["C", "W"]), np.require(prior, float, ["C", "W"])
    if table.ndim == 3:
        _process_chunks(data, table, prior, rows)
    else:
        n_chunks, packed = len(data.chunk_patterns) - 1, (*data, get_lanes(table.shape[-1]))
        run_chunks_in_threads(
            partial(_process_draws, packed, n_chunks, table, prior, rows), len(table)
        )
    return PatternScores(rows[..., :-1], rows[..., -1])


def bind_e_step(
    data: PackedPatterns,
    table: FloatArray,
    prior: FloatArray,
    counts: tuple[FloatArray, FloatArray] | None,
) -> list[KernelCall]:
    """Bind calls that sum to the log-likelihood, and write any `counts` of `table` and `prior`."""
    calls, totals, chunk_counts, group_counts = [], _NO_ROWS, _NO_ROWS, _NO_ROWS
    if counts is not None:
        totals, group_counts = counts[0].reshape(-1, table.shape[-1]), counts[1]
        chunk_counts = np.zeros(totals.shape)
        calls.append(bind_kernel(fill_array, group_counts, 0.0))
    for chunk in range(len(data.chunk_patterns) - 1):
        outputs = chunk_counts if chunk else totals, group_counts, _NO_ROWS
        inputs = *data, get_lanes(table.shape[-1]), chunk, table, prior
        calls.append(bind_kernel(process_chunk, *inputs, *outputs))
        if chunk:
            calls.append(bind_kernel(_add_counts, chunk_counts, totals))
    return calls


@jit_compile
def _add_counts(counts: FloatArray, totals: FloatArray) -> None:
    for cell in range(len(counts)):
        for r in range(counts.shape[1]):
            totals[cell, r] += counts[cell, r]


def _process_chunks(
    data: PackedPatterns, table: FloatArray, prior: FloatArray, rows: FloatArray
) -> tuple[float, FloatArray]:
    n_items, n_categories, n_classes = table.shape
    n_cells, n_chunks = n_items * n_categories, len(data.chunk_patterns) - 1
    counts, lanes = np.zeros((n_cells + len(prior), n_classes)), get_lanes(n_classes)
    if n_chunks == 1:
        return process_chunk(*data, lanes, 0, table, prior, counts, counts[n_cells:], rows), counts

    by_chunk, log_likelihoods = np.zeros((n_chunks, n_cells, n_classes)), np.empty(n_chunks)

    def process_range(first: int, stop: int) -> None:
        for chunk in range(first, stop):
            log_likelihoods[chunk] = process_chunk(
                *data, lanes, chunk, table, prior, by_chunk[chunk], counts[n_cells:], rows
            )

    run_chunks_in_threads(process_range, n_chunks)
    by_chunk.sum(axis=0, out=counts[:n_cells])
    return float(log_likelihoods.sum()), counts


@jit_compile
def _process_draws(
    data: Any,
    n_chunks: int,
    tables: FloatArray,
    priors: FloatArray,
    rows: FloatArray,
    first: int,
    stop: int,
) -> None:
    empty = np.empty((0, 0))
    for draw in range(first, stop):
        for chunk in range(n_chunks):
            process_chunk(*data, chunk, tables[draw], priors[draw], empty, empty, rows[draw])  # type: ignore[call-arg]


@jit_compile
def process_chunk(
    radix: IntArray,
    n_categories: IntArray,
    block_items: IntArray,
    block_cells: IntArray,
    cells: IntArray,
    pattern_cells: IntArray,
    weights: FloatArray,
    groups: IntArray,
    chunk_patterns: IntArray,
    lanes: Lanes,
    chunk: int,
    table: FloatArray,
    prior: FloatArray,
    counts: FloatArray,
    group_counts: FloatArray,
    rows: FloatArray,
) -> float:
    """Run the E-step on one chunk. Fill `rows`, or the counts, or neither if both are empty."""
    n_classes, n_cells, width = table.shape[2], block_cells[-1], len(lanes)
    layout = radix, n_categories, block_items, block_cells
    workspace = allocate_aligned_rows(3 * n_cells, width)
    cell_table, log_table, cell_counts = workspace, workspace[n_cells:], workspace[2 * n_cells :]
    build_lookup_table(table, layout, False, cell_table, lanes)
    for cell in range(n_cells if len(counts) else 0):
        store_vector(cell_counts, cell, broadcast_scalar(0.0, lanes))
    joint, by_group = (
        allocate_aligned_rows(_TILE_SIZE, width),
        allocate_aligned_rows(_TILE_SIZE, width),
    )
    likelihoods, shifts = np.empty(_TILE_SIZE), np.empty(_TILE_SIZE)

    log_likelihood, has_logs, end = 0.0, False, chunk_patterns[chunk + 1]
    for start in range(chunk_patterns[chunk], end, _TILE_SIZE):
        stop = min(start + _TILE_SIZE, end)
        first_group, n_groups = groups[start], groups[stop - 1] - groups[start] + 1
        tile = cells, pattern_cells[start : stop + 1], groups[start:stop]
        for g in range(n_groups):
            for r in range(width):
                by_group[g, r] = prior[first_group + g, r] if r < n_classes else 0.0
        if (
            _multiply_cells(tile, by_group, cell_table, joint, likelihoods, shifts, lanes)
            < _UNDERFLOW
        ):
            if not has_logs:
                build_lookup_table(table, layout, True, log_table, lanes)
                has_logs = True
            _add_logs(tile, prior, log_table, joint, likelihoods, shifts, lanes)

        if len(rows):
            for i in range(stop - start):
                for r in range(n_classes):
                    rows[start + i, r] = joint[i, r] / likelihoods[i]
                rows[start + i, n_classes] = math.log(likelihoods[i]) + shifts[i]
            continue
        log_likelihood += _sum_weighted_logs(weights[start:stop], likelihoods, shifts)
        if not len(counts):
            continue
        for g in range(n_groups):
            store_vector(by_group, g, broadcast_scalar(0.0, lanes))
        _accumulate_counts(
            tile, weights[start:stop], joint, likelihoods, cell_counts, by_group, lanes
        )
        for g in range(n_groups):
            for r in range(n_classes):
                group_counts[first_group + g, r] += by_group[g, r]

    if len(counts) and not len(rows):
        marginalize_cell_counts(cell_counts, layout, table.shape[1], counts, lanes)
    return log_likelihood


@jit_compile
def _multiply_cells(
    tile: _Tile,
    priors: FloatArray,
    cell_table: FloatArray,
    joint: FloatArray,
    likelihoods: FloatArray,
    shifts: FloatArray,
    lanes: Lanes,
) -> float:
    """Compute each pattern's class terms and their sum (0 if it is long). Return the minimum."""
    cells, starts, groups = tile
    minimum = 1.0
    for i in range(len(groups)):
        product, likelihood = load_vector(priors, groups[i] - groups[0], lanes), 0.0
        if starts[i + 1] - starts[i] < _MAX_PRODUCT_CELLS:
            for c in _get_cell_range(starts, i):
                product = product * load_vector(cell_table, cells[c], lanes)
            likelihood = sum_lanes(product)
        store_vector(joint, i, product)
        likelihoods[i], shifts[i], minimum = likelihood, 0.0, min(minimum, likelihood)
    return minimum


@jit_compile
def _add_logs(
    tile: _Tile,
    prior: FloatArray,
    log_table: FloatArray,
    joint: FloatArray,
    likelihoods: FloatArray,
    shifts: FloatArray,
    lanes: Lanes,
) -> None:
    """Recompute the patterns that underflowed, with their terms divided by `exp(shift)`."""
    cells, starts, groups = tile
    log_prior, group = np.zeros(len(lanes)), -1
    for i in range(len(groups)):
        if likelihoods[i] >= _UNDERFLOW:
            continue
        if groups[i] != group:
            group = groups[i]
            for r in range(prior.shape[1]):
                log_prior[r] = math.log(prior[group, r])
        sums = load_vector(log_prior, 0, lanes)
        for c in _get_cell_range(starts, i):
            sums = sums + load_vector(log_table, cells[c], lanes)
        store_vector(joint, i, sums)
        shift, likelihood = -math.inf, 0.0
        for r in range(prior.shape[1]):
            shift = max(shift, joint[i, r])
        for r in range(prior.shape[1]):
            joint[i, r] = math.exp(joint[i, r] - shift)
            likelihood += joint[i, r]
        likelihoods[i], shifts[i] = likelihood, shift


@jit_compile
def _sum_weighted_logs(weights: FloatArray, likelihoods: FloatArray, shifts: FloatArray) -> float:
    result, product = 0.0, 1.0
    for i in range(len(weights)):
        result += weights[i] * shifts[i]
        if weights[i] == 1.0 and likelihoods[i] > 1e-100:
            product *= likelihoods[i]  # one logarithm serves many patterns
        else:
            result += weights[i] * math.log(likelihoods[i])
        if not 1e-200 < product < 1e200:
            result, product = result + math.log(product), 1.0
    return result + math.log(product)


@jit_compile
def _accumulate_counts(
    tile: _Tile,
    weights: FloatArray,
    joint: FloatArray,
    likelihoods: FloatArray,
    cell_counts: FloatArray,
    group_counts: FloatArray,
    lanes: Lanes,
) -> None:
    """Add each pattern's weighted membership to its cells and to its group."""
    cells, starts, groups = tile
    for i in range(len(groups)):
        expected = load_vector(joint, i, lanes) * broadcast_scalar(
            weights[i] / likelihoods[i], lanes
        )
        for c in _get_cell_range(starts, i):
            store_vector(
                cell_counts, cells[c], load_vector(cell_counts, cells[c], lanes) + expected
            )
        group = groups[i] - groups[0]
        store_vector(group_counts, group, load_vector(group_counts, group, lanes) + expected)


@jit_compile
def _get_cell_range(starts: IntArray, i: int) -> range:
    """Use unsigned indices, for which numba omits the negative-index check."""
    return range(np.uint64(starts[i]), np.uint64(starts[i + 1]))
