"""The derivative of the log answer probabilities in the unconstrained coordinates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile


@dataclass(frozen=True, eq=False)
class TableJacobian:
    """d log table[item, category, component] / d x, stored sparsely.

    Each item has a dense block over the coordinates on which it depends.
    """

    values: FloatArray  # (category, component, entry)
    columns: IntArray  # (entry,) the coordinate of each entry
    offsets: IntArray  # (item + 1,) each item's first entry
    size: int  # the number of coordinates

    @classmethod
    def from_derivatives(cls, table: FloatArray, derivatives: Iterable[FloatArray]) -> Self:
        """Build it from d table / d x, given one coordinate at a time."""
        items, blocks = [np.empty(0, np.int64)], [np.empty((0, *table.shape[1:]))]
        for derivative in derivatives:
            items.append(np.flatnonzero(derivative.any(axis=(1, 2))))
            blocks.append(derivative[items[-1]])
        size = len(items) - 1
        columns = np.repeat(np.arange(size), [len(indices) for indices in items[1:]])
        entry_items = np.concatenate(items)
        order = np.argsort(entry_items, kind="stable")
        reciprocal = np.divide(1.0, table, out=np.zeros_like(table), where=table > 1e-200)
        values = np.concatenate(blocks)[order] * reciprocal[entry_items[order]]
        offsets = entry_items[order].searchsorted(np.arange(len(table) + 1))
        return cls(np.ascontiguousarray(values.transpose(1, 2, 0)), columns[order], offsets, size)

    @property
    def table_shape(self) -> tuple[int, int, int]:
        return len(self.offsets) - 1, self.values.shape[0], self.values.shape[1]

    def iter_blocks(self) -> Iterator[tuple[IntArray, FloatArray]]:
        """Each item's coordinates, and its (category, component, coordinate) block."""
        for first, stop in pairwise(self.offsets.tolist()):
            yield self.columns[first:stop], self.values[:, :, first:stop]

    def multiply_directions(self, directions: FloatArray) -> FloatArray:
        """The change of the log table along `directions`, (coordinate, direction).

        The result is (item, category, component, direction).
        """
        return np.stack([block @ directions[columns] for columns, block in self.iter_blocks()])

    def backpropagate_counts(self, counts: FloatArray) -> FloatArray:
        """The gradients of `sum(counts * log(table))`, as (coordinate, column).

        `counts` is (item, category, component, column).
        """
        gradients = np.zeros((self.size, counts.shape[-1]))
        for (columns, block), item_counts in zip(self.iter_blocks(), counts, strict=True):
            gradients[columns] += np.tensordot(block, item_counts, ((0, 1), (0, 1)))
        return gradients

    def project_directions(self, directions: FloatArray) -> Self:
        """The Jacobian in the coefficients of `directions`, (coordinate, direction)."""
        item_count, size = len(self.offsets) - 1, directions.shape[1]
        values = np.concatenate(list(self.multiply_directions(directions)), axis=-1)
        columns, offsets = np.tile(np.arange(size), item_count), np.arange(item_count + 1) * size
        return type(self)(values, columns, offsets, size)

    def compute_scores(self, codes: IntArray, membership: FloatArray) -> FloatArray:
        """The gradient of each row's log-likelihood, (row, coordinate), by Fisher's identity."""
        scores = np.zeros((len(codes), self.size))
        _accumulate_scores(
            np.require(codes, np.int8, ["C", "W"]),
            np.require(membership, float, ["C", "W"]),
            self.values,
            self.columns,
            self.offsets,
            scores,
        )
        return scores


@jit_compile
def _accumulate_scores(
    codes: IntArray,
    membership: FloatArray,
    values: FloatArray,
    columns: IntArray,
    offsets: IntArray,
    scores: FloatArray,
) -> None:
    entries = np.zeros(len(columns))
    for i in range(len(codes)):
        for component in range(membership.shape[1]):
            weight = membership[i, component]
            for item in range(codes.shape[1] if weight > 0 else 0):
                if codes[i, item] >= 0:
                    category = np.uint8(codes[i, item])
                    for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                        entries[entry] += weight * values[category, component, entry]
        for entry in range(len(columns)):
            scores[i, np.uint64(columns[entry])] += entries[entry]
            entries[entry] = 0.0
