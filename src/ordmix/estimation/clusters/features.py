"""Numeric features of the answers, and a test of their independence within classes."""

import math
from typing import NamedTuple, Self

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.data import Coding
from ordmix.inference.group_sums import sum_by_answer
from ordmix.inference.kernels.patterns import Patterns

_MAX_TESTED_PATTERNS = 2_000
_MAX_TESTED_FEATURES = 100
_CRITICAL_Z = 3.0


class ItemFeatures(NamedTuple):
    """An ordinal item's standardised category number, or an indicator for each nominal category."""

    items: IntArray  # (feature,) the index of its item
    values: FloatArray  # (feature, category + 1); the last column, 0, is for a missing answer

    @classmethod
    def from_codes(
        cls, codes: IntArray, weights: FloatArray, category_counts: IntArray, is_nominal: BoolArray
    ) -> Self:
        """Centre and scale the features on these rows. A missing answer counts as the mean."""
        width = int(category_counts.max())
        has_indicators = is_nominal & (category_counts > 2)
        feature_counts = np.where(has_indicators, category_counts, 1)
        items = np.repeat(np.arange(len(category_counts)), feature_counts)
        levels = np.arange(len(items)) - (feature_counts.cumsum() - feature_counts)[items]
        categories = np.arange(width)
        values = np.where(has_indicators[items, None], categories == levels[:, None], categories)

        proportions = sum_by_answer(codes, weights, width)[items]
        proportions /= np.maximum(proportions.sum(axis=1, keepdims=True), 1e-300)
        centred = values - np.vecdot(proportions, values)[:, None]
        # An item's indicators share one scale, so that a rare category is not magnified.
        variances = np.bincount(items, np.vecdot(proportions, centred**2))[items]
        scales = np.where(variances > 1e-12, 1 / np.sqrt(np.maximum(variances, 1e-12)), 0.0)
        return cls(items, np.column_stack([centred * scales[:, None], np.zeros(len(items))]))

    @classmethod
    def from_patterns(cls, patterns: Patterns, coding: Coding) -> Self:
        return cls.from_codes(
            patterns.codes, patterns.weights, coding.n_categories, coding.is_nominal
        )

    def build_matrix(self, codes: IntArray) -> FloatArray:
        """Return the features of some rows, (row, feature)."""
        matrix: FloatArray = self.values[np.arange(len(self.items)), codes[:, self.items]]
        return matrix

    def build_log_table(self, coefficients: FloatArray) -> FloatArray:
        """Turn coefficients (..., class, feature) into scores (..., item, category, class)."""
        terms = coefficients.mT[..., None, :] * self.values[:, :-1, None]
        if len(self.items) == self.items[-1] + 1:
            return np.ascontiguousarray(terms)
        return np.add.reduceat(terms, np.unique(self.items, return_index=True)[1], axis=-3)


def has_local_dependence(
    features: ItemFeatures, patterns: Patterns, table: FloatArray, membership: FloatArray
) -> bool:
    """A score test that the items are uncorrelated within classes, summed over pairs of items.

    It is conservative, since it takes the memberships as known. Large data are sampled evenly.
    """
    rows = slice(None, None, math.ceil(len(patterns) / _MAX_TESTED_PATTERNS))
    step = math.ceil(len(features.items) / _MAX_TESTED_FEATURES)
    features = ItemFeatures(features.items[::step], features.values[::step])
    codes, weights = patterns.codes[rows], membership[rows] * patterns.weights[rows, None]
    matrix, is_answered = features.build_matrix(codes), codes[:, features.items] >= 0
    class_means = np.einsum("fk,fkr->rf", features.values[:, :-1], table[features.items])

    products, variances = np.zeros((2, len(features.items), len(features.items)))
    for means, class_weights in zip(class_means, weights.T, strict=True):
        members = np.flatnonzero(class_weights > 1e-3)
        residuals = (matrix[members] - means) * is_answered[members]
        weighted = residuals.T * class_weights[members]
        products += weighted @ residuals
        variances += (weighted * residuals.T) @ residuals**2
    is_tested = (features.items[:, None] < features.items) & (variances > 1e-9)
    pair_count = int(is_tested.sum())
    statistic = float((products[is_tested] ** 2 / variances[is_tested]).sum())
    return statistic > pair_count + _CRITICAL_Z * math.sqrt(2 * pair_count)
