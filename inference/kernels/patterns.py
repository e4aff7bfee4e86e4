"""Answers, packed for the E-step.

Identical rows collapse into one weighted *pattern*. Neighbouring items form a *block*, whose
answers are the digits of one number, a *cell*: 40 binary items then cost five look-ups in a table
of cells, not 40 in the table of items. A block with no answer costs nothing.

Patterns that share a label and covariates form a *group*, with one prior over the classes.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile

_MAX_BLOCK_CELLS = 256
_LOOKUPS_PER_CHUNK = 120_000
_MAX_CHUNKS = 32


class PackedPatterns(NamedTuple):
    """The arrays that the E-step kernel reads."""

    radix: IntArray  # (item,) digits that the item needs: its categories, and one more if missing
    n_categories: IntArray  # (item,)
    block_items: IntArray  # (block + 1,) each block's first item
    block_cells: IntArray  # (block + 1,) each block's first cell
    cells: IntArray  # the cells of every pattern, concatenated
    pattern_cells: IntArray  # (pattern + 1,) where each pattern starts in `cells`
    weights: FloatArray  # (pattern,)
    groups: IntArray  # (pattern,)
    chunk_patterns: IntArray  # (chunk + 1,) each chunk's first pattern


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct rows of a data set, in an order that does not depend on the rows' own."""

    packed: PackedPatterns
    codes: IntArray  # (pattern, item) category numbers, -1 if missing
    n_answers: IntArray  # (pattern,)
    of_row: IntArray  # (row,) the pattern of each row
    group_labels: IntArray  # (group,) the known class, a row of `label_table`, or -1
    group_design: FloatArray  # (group, term) the covariates
    #: (label, class) each label's weights, if any is vague, soft or noisy. The classes come first.
    label_table: FloatArray | None = None

    @property
    def weights(self) -> FloatArray:
        return self.packed.weights

    @property
    def labels(self) -> IntArray:
        """Each pattern's known class, or -1."""
        return self.group_labels[self.packed.groups]

    @property
    def definite_labels(self) -> IntArray:
        """Each pattern's class if its label gives that one over half the weight, or -1."""
        if (table := self.label_table) is None:
            return self.labels
        classes = np.where(2 * table.max(axis=1) > table.sum(axis=1), table.argmax(axis=1), -1)
        return np.append(classes, -1)[self.labels]

    @property
    def group_weights(self) -> FloatArray:
        sums = np.bincount(self.packed.groups, self.weights, len(self.group_labels))
        return sums.astype(float)

    def __len__(self) -> int:
        return len(self.codes)

    def take_patterns(self, indices: IntArray, weights: FloatArray | None = None) -> "Patterns":
        """Pack some patterns as rows, with their labels and covariates, and with new `weights`."""
        groups = self.packed.groups[indices]
        labels, design = self.group_labels[groups], self.group_design[groups]
        taken = pack_patterns(
            self.codes[indices], self.packed.n_categories, weights, labels, design
        )
        return replace(taken, label_table=self.label_table)


def pack_patterns(
    codes: IntArray,
    n_categories: IntArray,
    weights: FloatArray | None = None,
    labels: IntArray | None = None,
    design: FloatArray | None = None,
) -> Patterns:
    """Collapse and pack rows of category numbers. A row with no answers gets no weight."""
    n_rows = len(codes)
    codes = np.require(codes, np.int8, ["C", "W"])
    weights = np.ones(n_rows) if weights is None else np.array(weights, float)
    labels = np.full(n_rows, -1) if labels is None else labels.astype(np.int64)
    design = np.empty((n_rows, 0)) if design is None else design
    group_keys = labels
    if design.shape[1]:
        by_key, group_keys = np.lexsort([*design.T[::-1], labels]), np.zeros(n_rows, np.int64)
        is_new = np.diff(np.column_stack([labels, design])[by_key], axis=0).any(axis=1)
        group_keys[by_key[1:]] = is_new.cumsum()

    hashes = _hash_rows(codes)
    order = np.argsort(hashes)
    if group_keys.any() and (group_keys != group_keys[0]).any():
        order = order[np.argsort(group_keys[order], kind="stable")]
    rows, of_row, weights, n_answers = _merge_duplicate_rows(codes, weights, group_keys, order)
    codes, group_keys = codes[rows], group_keys[rows]

    encoding = _encode_answers(codes, n_categories, n_answers)
    cells, block_cells = encoding["cells"], encoding["block_cells"]

    # Chunks depend on the data alone, and so do results, however many threads share the chunks.
    max_chunks = len(cells) // max(_LOOKUPS_PER_CHUNK, 8 * int(block_cells[-1]))
    n_chunks = min(1 << max(max_chunks.bit_length() - 1, 0), _MAX_CHUNKS)
    chunk_patterns = np.arange(n_chunks + 1) * len(rows) // n_chunks
    # No group spans two chunks, so no two threads add to one group's counts.
    is_group_start = np.ones(len(rows) + 1, bool)
    is_group_start[1:-1] = group_keys[1:] != group_keys[:-1]
    is_group_start[chunk_patterns] = True
    groups, first_rows = is_group_start[:-1].cumsum() - 1, rows[is_group_start[:-1]]

    packed = PackedPatterns(
        **encoding, weights=weights, groups=groups, chunk_patterns=chunk_patterns
    )
    return Patterns(packed, codes, n_answers, of_row, labels[first_rows], design[first_rows])


def replace_codes(patterns: Patterns, codes: IntArray, n_categories: IntArray) -> Patterns:
    """Return the same patterns, with their order, weights and groups, as other items' `codes`."""
    codes = np.require(codes, np.int8, ["C", "W"])
    n_answers = np.count_nonzero(codes >= 0, axis=1)
    packed = patterns.packed._replace(**_encode_answers(codes, n_categories, n_answers))
    return replace(patterns, packed=packed, codes=codes, n_answers=n_answers)


def _encode_answers(codes: IntArray, n_categories: IntArray, n_answers: IntArray) -> dict[str, Any]:
    """Return the fields of `PackedPatterns` that depend on the items."""
    n_categories = n_categories.astype(np.int64)
    radix = n_categories + (codes.min(axis=0, initial=0) < 0)
    # Tabulating a block must cost less than the look-ups that it saves.
    block_size = min(int(n_answers.sum()) // len(radix) // 4, _MAX_BLOCK_CELLS)
    block_items, block_cells = _partition_items(radix, block_size)
    cells, pattern_cells = _encode_cells(codes, radix, block_items, block_cells)
    return {
        "radix": radix,
        "n_categories": n_categories,
        "block_items": block_items,
        "block_cells": block_cells,
        "cells": cells,
        "pattern_cells": pattern_cells,
    }


@jit_compile
def _hash_rows(codes: IntArray) -> IntArray:
    """A hash of each row, which brings equal rows together when sorted."""
    hashes = np.empty(len(codes), np.uint64)
    for i in range(len(codes)):
        value = np.uint64(1)
        for j in range(codes.shape[1]):
            value = (value ^ np.uint64(codes[i, j] + 2)) * np.uint64(0x9E3779B97F4A7C15)
            value ^= value >> np.uint64(29)
        hashes[i] = value
    return hashes


@jit_compile
def _merge_duplicate_rows(
    codes: IntArray, weights: FloatArray, group_keys: IntArray, order: IntArray
) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """Merge rows that are equal and adjacent in `order`; also count each one's answers."""
    rows, of_row = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    totals, n_answers = np.zeros(len(codes)), np.empty(len(codes), np.int64)
    n_patterns, last = 0, order[0]
    for i in order:
        differences, answers = int(n_patterns == 0 or group_keys[i] != group_keys[last]), 0
        for j in range(codes.shape[1]):
            differences += codes[i, j] != codes[last, j]
            answers += codes[i, j] >= 0
        if differences:
            rows[n_patterns] = last = i
            n_answers[n_patterns] = answers
            n_patterns += 1
        of_row[i] = n_patterns - 1
        if answers:
            totals[n_patterns - 1] += weights[i]
    return rows[:n_patterns], of_row, totals[:n_patterns], n_answers[:n_patterns]


def _partition_items(radix: IntArray, block_size: int) -> tuple[IntArray, IntArray]:
    """Split the items into as few blocks as `block_size` allows."""
    items, cells, size = [0], [0], 1
    for j, digits in enumerate(radix.tolist()):
        if j and size * digits > block_size:
            items.append(j)
            cells.append(cells[-1] + size)
            size = 1
        size *= digits
    return np.array([*items, len(radix)]), np.array([*cells, cells[-1] + size])


@jit_compile
def _encode_cells(
    codes: IntArray, radix: IntArray, block_items: IntArray, block_cells: IntArray
) -> tuple[IntArray, IntArray]:
    n_blocks = len(block_items) - 1
    cells = np.empty(len(codes) * n_blocks, np.uint32)
    starts = np.zeros(len(codes) + 1, np.int64)
    n_cells = 0
    for i in range(len(codes)):
        for block in range(n_blocks):
            cell, stride, answers = block_cells[block], 1, 0
            for j in range(block_items[block], block_items[block + 1]):
                answers += codes[i, j] >= 0
                cell += stride * (codes[i, j] if codes[i, j] >= 0 else radix[j] - 1)
                stride *= radix[j]
            cells[n_cells] = cell
            n_cells += answers > 0
        starts[i + 1] = n_cells
    return cells[:n_cells], starts
