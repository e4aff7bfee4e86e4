"""A block of dependent items: its sum, and the distribution of its answers given that sum.

Only the sum depends on the class. Given the sum s, the answers x have the class-free probability

    P(x | s) = prod_j weights[j, x_j] / gamma[s]

where gamma, the convolution of the items' weights, adds that product over all x with sum s. This is
the conditional distribution of the partial credit model. It keeps the likelihood that of the
answers themselves, so that it compares with a model that has other blocks or none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.inference.class_prior import softmax
from ordmix.inference.random_draws import draw_classes

MAX_BLOCK_ITEMS = 30  # keeps every product of weights far from underflow


@dataclass(frozen=True, eq=False)
class ItemBlock:
    """Methods take and return the codes of all items, or of the block's, as the data have them."""

    indices: IntArray  # of its items among all
    is_reversed: BoolArray  # whether an item counts from its highest category in the sum
    weights: tuple[FloatArray, ...]  # for each item, by the value that it adds to the sum

    @classmethod
    def from_codes(
        cls,
        indices: IntArray,
        is_reversed: BoolArray,
        category_counts: IntArray,
        codes: IntArray,
        row_weights: FloatArray,
    ) -> ItemBlock:
        """Estimate the weights from the rows that answered the whole block.

        One more row, spread evenly over all patterns, keeps every weight positive.
        """
        from scipy.optimize import minimize

        sizes = category_counts[indices]
        uniform = cls(indices, is_reversed, tuple(np.full(size, 1 / size) for size in sizes))
        values, sums = uniform.compute_oriented_codes(codes), uniform.compute_sums(codes)
        values, row_weights = values[sums >= 0], row_weights[sums >= 0]
        sum_counts = np.bincount(sums[sums >= 0], row_weights, uniform.sum_count) + uniform.gamma
        pairs = zip(values.T, sizes, strict=True)
        counts = np.concatenate([np.bincount(x, row_weights, size) + 1 / size for x, size in pairs])
        scale = np.sqrt(counts)  # makes the curvature about equal in every coordinate

        def build_block(x: FloatArray) -> ItemBlock:
            logits = np.split(x / scale, sizes.cumsum()[:-1])
            return cls(indices, is_reversed, tuple(map(softmax, logits)))

        def compute_loss(x: FloatArray) -> tuple[float, FloatArray]:
            block = build_block(x)
            loss = sum_counts @ np.log(block.gamma) - counts @ np.log(np.concatenate(block.weights))
            return float(loss), (np.vstack(block.conditionals) @ sum_counts - counts) / scale

        options = {"ftol": 1e-13, "gtol": 1e-7}
        start = np.log(counts) * scale
        return build_block(
            minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
        )

    @property
    def sum_count(self) -> int:
        """The number of values that the sum can take."""
        return len(self.gamma)

    @property
    def parameter_count(self) -> int:
        """Multiplying every weight by c ** value changes nothing, which removes one."""
        return self.sum_count - 2

    @cached_property
    def gamma(self) -> FloatArray:
        return _compute_convolution(self.weights)

    @cached_property
    def conditionals(self) -> list[FloatArray]:
        """For each item, P(value | sum), (value, sum)."""
        tables = []
        for index, weights in enumerate(self.weights):
            others = _compute_convolution(self.weights[:index] + self.weights[index + 1 :])
            table = np.zeros((len(weights), self.sum_count))
            for value, weight in enumerate(weights):
                table[value, value : value + len(others)] = weight * others
            tables.append(table / self.gamma)
        return tables

    def compute_oriented_codes(self, codes: IntArray) -> IntArray:
        """Return what each of the block's items adds to the sum, (row, item); -1 if missing."""
        values = codes[:, self.indices].astype(np.int64)
        highest = np.array([len(weights) - 1 for weights in self.weights])
        return np.where(self.is_reversed & (values >= 0), highest - values, values)

    def compute_sums(self, codes: IntArray) -> IntArray:
        """Return each row's sum, or -1 unless it answered the whole block."""
        values = self.compute_oriented_codes(codes)
        return np.where(values.min(axis=1) >= 0, values.sum(axis=1), -1)

    def compute_log_conditionals(self, codes: IntArray) -> FloatArray:
        """Return log P(answers | sum) of the rows that answered the whole block, and else 0."""
        values, sums = self.compute_oriented_codes(codes), self.compute_sums(codes)
        terms = [np.log(weights)[x] for weights, x in zip(self.weights, values.T, strict=True)]
        return np.where(sums >= 0, np.sum(terms, axis=0) - np.log(self.gamma)[sums], 0.0)

    def compute_partial_likelihoods(self, codes: IntArray) -> tuple[IntArray, FloatArray]:
        """Return the rows that answered a part of the block, and P(that part | sum), (row, sum)."""
        values = self.compute_oriented_codes(codes)
        rows = np.flatnonzero((values.min(axis=1) < 0) & (values.max(axis=1) >= 0))
        products = np.ones((len(rows), 1))
        for weights, x in zip(self.weights, values[rows].T, strict=True):
            longer = np.zeros((len(rows), products.shape[1] + len(weights) - 1))
            for value, weight in enumerate(weights):
                factor = weight * ((x == value) | (x < 0))
                longer[:, value : value + products.shape[1]] += factor[:, None] * products
            products = longer
        return rows, products / self.gamma

    def compute_marginals(self, sum_table: FloatArray) -> list[FloatArray]:
        """Convert P(sum), (..., sum, component), to each item's (..., category, component)."""
        pairs = zip(self.conditionals, self.is_reversed, strict=True)
        return [(table[::-1] if is_reversed else table) @ sum_table for table, is_reversed in pairs]

    def draw_codes(self, sums: IntArray, rng: np.random.Generator) -> IntArray:
        """Draw the block's codes, (row, item), given each row's sum."""
        remaining, columns = sums.astype(np.int64), []
        for index, weights in enumerate(self.weights):
            later = np.zeros(self.sum_count + len(weights))  # a negative index reads a zero
            gamma = _compute_convolution(self.weights[index + 1 :])
            later[: len(gamma)] = gamma
            values = draw_classes(
                weights * later[remaining[:, None] - np.arange(len(weights))], rng
            )
            remaining = remaining - values
            columns.append(len(weights) - 1 - values if self.is_reversed[index] else values)
        return np.column_stack(columns)


def _compute_convolution(weights: Sequence[FloatArray]) -> FloatArray:
    gamma: FloatArray = reduce(np.convolve, weights, np.ones(1))
    return gamma
