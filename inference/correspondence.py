"""Scores for unordered categories: the first axis of a multiple correspondence analysis.

They depend on the answers and not on the categories' codes, so starting values that are built
from them are the same under any recoding of a nominal item.
"""

import math

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.patterns import Patterns

_ITERATION_COUNT = 6  # of reciprocal averaging; a starting value needs no convergence
_KEY_DECIMALS = 10  # so that equal keys tie, whatever the order of their terms


def compute_category_scores(
    patterns: Patterns,
    marginal: FloatArray,
    ordinal_scores: FloatArray,
    is_nominal: BoolArray,
) -> FloatArray:
    """(item, category) scores with mean 0 and variance 1 under `marginal`.

    Ordinal items keep `ordinal_scores`. A nominal item's categories start from their frequencies.
    """
    scores = np.where(is_nominal[:, None], -marginal, ordinal_scores)
    _average_reciprocally(patterns.codes, patterns.weights, marginal, is_nominal, scores)
    return scores


def compute_pattern_order(patterns: Patterns) -> IntArray:
    """An order of the patterns, for random draws, that depends on no code and no item's position.

    A pattern's key is a sum over its answers, each of which is valued by the total key of the
    patterns that have it. The first pass values an answer by its frequency; the second separates
    answers that are equally frequent.
    """
    keys, weights = np.ones(len(patterns)), patterns.weights / patterns.weights.sum()
    columns = np.ascontiguousarray(patterns.codes.T + 1)  # a blank becomes 0
    for _ in range(2):
        weighted_keys = weights * keys
        keys = np.zeros(len(patterns))
        for column in columns:
            keys += np.sqrt(np.bincount(column, weighted_keys)).take(column)
    return np.argsort(keys.round(_KEY_DECIMALS), kind="stable")


@jit_compile
def _average_reciprocally(
    codes: IntArray,
    weights: FloatArray,
    marginal: FloatArray,
    is_nominal: BoolArray,
    scores: FloatArray,
) -> None:
    """Alternate row totals and category means. Column 0 of the padded arrays is for blanks."""
    item_count, category_count = scores.shape
    padded = np.zeros((item_count, category_count + 1))
    sums = np.zeros((item_count, category_count + 1))
    for iteration in range(_ITERATION_COUNT + 1):
        for item in range(item_count):
            if is_nominal[item]:
                if iteration:
                    for k in range(category_count):
                        scores[item, k] = sums[item, k + 1] / max(marginal[item, k], 1e-300)
                _standardize_scores(scores[item], marginal[item])
            for k in range(category_count):
                padded[item, k + 1], sums[item, k + 1] = scores[item, k], 0.0
        for i in range(len(codes) if iteration < _ITERATION_COUNT else 0):
            total = 0.0
            for item in range(item_count):
                total += padded[item, np.uint8(codes[i, item] + 1)]
            total *= weights[i]
            for item in range(item_count):
                sums[item, np.uint8(codes[i, item] + 1)] += total


@jit_compile
def _standardize_scores(scores: FloatArray, probabilities: FloatArray) -> None:
    """Equal scores, as from equally frequent categories, are replaced by the categories' order."""
    for _ in range(2):
        mean, square = 0.0, 0.0
        for k in range(len(scores)):
            mean += probabilities[k] * scores[k]
        for k in range(len(scores)):
            square += probabilities[k] * (scores[k] - mean) ** 2
        for k in range(len(scores)):
            scores[k] = (scores[k] - mean) / math.sqrt(square) if square > 1e-20 else k
        if square > 1e-20:
            break
