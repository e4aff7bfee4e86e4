"""Starting points for EM. Each is a table of expected counts, so it suits any model."""

from functools import cached_property
from itertools import permutations

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import build_category_mask
from ordmix.inference.correspondence import compute_category_scores, compute_pattern_order
from ordmix.inference.kernels.e_step import compute_expected_counts, split_counts
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.mixture import EMState, Mixture
from ordmix.inference.split_merge import Move


class Initializer:
    """Builds initial counts for a mixture, from the data or from a fitted state."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, self.patterns = mixture, mixture.patterns
        self.measurement, self.structural = (
            mixture.measurement.initialize_estimate(),
            mixture.structural.initialize_estimate(),
        )
        self.shape = self.measurement.table.shape
        self.n_classes = self.shape[2]
        self.labels = self.patterns.definite_labels
        self.has_labels = bool(self.labels.max() >= 0)

        totals = self._count_responses(np.zeros(len(self.patterns), np.int64))[:, :, 0]
        sizes = self.patterns.packed.n_categories
        totals += 0.5 * build_category_mask(sizes, self.shape[1])
        self.marginal = totals / totals.sum(axis=1, keepdims=True)
        # A category's score: its mid-rank among the item's answers, standardised.
        ranks = self.marginal.cumsum(axis=1) - self.marginal / 2 - 0.5
        self.scores = ranks / np.sqrt((self.marginal * ranks**2).sum(axis=1, keepdims=True))
        if mixture.is_nominal is not None:
            self.scores = compute_category_scores(
                self.patterns, self.marginal, self.scores, mixture.is_nominal
            )

    @cached_property
    def pattern_order(self) -> IntArray:
        """The order in which random rows are drawn. It does not depend on nominal codes."""
        if self.mixture.is_nominal is None:
            return np.arange(len(self.patterns))
        return compute_pattern_order(self.patterns)

    def initialize_by_score(self) -> FloatArray:
        """Equal groups by mean score; but a class with no order starts from its labelled rows."""
        groups = self._group_by_score(self.scores, np.ones(self.n_classes))
        if self.has_labels and not self.mixture.ordered:
            groups[np.isin(groups, self.labels)] = -1
        return self._initialize_from_groups(groups, np.ones(self.n_classes))

    def initialize_extreme_class(self, end: int) -> FloatArray:
        """Groups by mean score, of which the first (0) or last (-1) has a few extreme rows."""
        sizes = np.ones(self.n_classes)
        sizes[end] = 0.01 * self.n_classes
        return self._initialize_from_groups(self._group_by_score(self.scores, sizes), sizes)

    def initialize_randomly(self, rng: np.random.Generator) -> FloatArray:
        """Uneven groups by a randomly weighted score, or the groups around random rows."""
        if self.mixture.ordered or rng.random() < 0.3:
            scores = self.scores * rng.exponential(size=(len(self.scores), 1))
            sizes = rng.gamma(np.full(self.n_classes, 2.0))
            groups = self._group_by_score(scores, sizes)
            if self.has_labels and not self.mixture.ordered:
                groups = rng.permutation(self.n_classes)[groups]
            return self._initialize_from_groups(groups, np.ones(self.n_classes))
        groups = np.full(len(self.patterns), -1)
        for r in range(self.n_classes):
            weights = self.patterns.weights * (self.labels == r)
            weights = (weights if weights.any() else self.patterns.weights)[self.pattern_order]
            cumulative_weights = weights.cumsum()
            index = cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1])
            groups[self.pattern_order[index]] = r
        counts = self._count_responses(groups)
        counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        return self._compute_counts(counts + 2 * self.marginal[:, :, None], np.ones(self.n_classes))

    @cached_property
    def moves(self) -> list[Move]:
        """Every pair of a class to remove and a class to split."""
        return [Move(*pair) for pair in permutations(range(self.n_classes), 2)]

    def initialize_split_merge(
        self, state: EMState, move: Move, rng: np.random.Generator
    ) -> FloatArray:
        """The fit with one class removed, and another split in two by tilting its answers."""
        (removed, split, direction), n_items = move, self.shape[0]
        if self.mixture.ordered:
            kept = [r for r in range(self.n_classes) if r != removed]
            low = kept.index(split)
            order, high = [*kept[: low + 1], *kept[low:]], low + 1
            tilt = rng.exponential(size=len(self.scores))
        else:
            order = [split if r == removed else r for r in range(self.n_classes)]
            low, high, tilt = split, removed, rng.normal(rng.normal(), 1.0, len(self.scores))
        sizes = np.ones(self.n_classes)
        table = state.measurement.table[:, :, order] + 0.02 * self.marginal[:, :, None]
        if direction is not None:  # a targeted move, which disturbs the other classes little
            tilt = direction * np.sqrt(n_items)
            sizes = split_counts(state.counts, self.shape)[1].sum(axis=0)[order] + 1.0
            sizes[[low, high]] /= 2
        odds = np.exp(0.7 * tilt[:, None] * self.scores / np.sqrt(n_items))
        table[:, :, low] /= odds
        table[:, :, high] *= odds
        return self._compute_counts(table, sizes / sizes.max())

    def _group_by_score(self, scores: FloatArray, sizes: FloatArray) -> IntArray:
        """Cut the patterns, sorted by mean score, into groups of these relative sizes."""
        order = np.argsort(_compute_mean_scores(self.patterns.codes, scores))
        weights = self.patterns.weights[order]
        midpoints = (weights.cumsum() - weights / 2) * (sizes.sum() / weights.sum())
        groups = np.empty(len(order), np.int64)
        groups[order] = sizes.cumsum()[:-1].searchsorted(midpoints)
        return groups

    def _initialize_from_groups(self, groups: IntArray, sizes: FloatArray) -> FloatArray:
        counts = self._count_responses(np.where(self.labels < 0, groups, self.labels))
        return self._compute_counts(counts + self.marginal[:, :, None], sizes)

    def _count_responses(self, groups: IntArray) -> FloatArray:
        counts = np.zeros(self.shape)
        _accumulate_responses(self.patterns.codes, self.patterns.weights, groups, counts)
        return counts

    def _compute_counts(self, table: FloatArray, sizes: FloatArray) -> FloatArray:
        """The E-step under a table and class sizes, neither yet normalised."""
        table = np.ascontiguousarray(table / table.sum(axis=1, keepdims=True))
        return compute_expected_counts(self.patterns.packed, table, self.structural.table * sizes)[
            1
        ]


@jit_compile
def _compute_mean_scores(codes: IntArray, scores: FloatArray) -> FloatArray:
    means = np.empty(len(codes))
    for i in range(len(codes)):
        score, n_answers = 0.0, 0
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                score += scores[j, codes[i, j]]
                n_answers += 1
        means[i] = score / max(n_answers, 1)
    return means


@jit_compile
def _accumulate_responses(
    codes: IntArray, weights: FloatArray, groups: IntArray, counts: FloatArray
) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1] if groups[i] >= 0 else 0):
            if codes[i, j] >= 0:
                counts[j, codes[i, j], groups[i]] += weights[i]
