"""Small array functions that several layers share."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray

#: The smallest probability whose logarithm is taken.
MIN_PROBABILITY = 1e-300


def build_category_mask(category_counts: IntArray, width: int) -> BoolArray:
    """Which cells of an (item, `width`) table are categories, and not padding."""
    return np.arange(width) < category_counts[:, None]


def compute_log(probabilities: FloatArray) -> FloatArray:
    """The logarithm, floored at that of `MIN_PROBABILITY`."""
    return np.log(np.maximum(probabilities, MIN_PROBABILITY))


def divide_or_default(
    numerator: FloatArray, denominator: FloatArray | IntArray, default: float = np.nan
) -> FloatArray:
    """`numerator / denominator` where `denominator` is positive, and `default` elsewhere."""
    result = np.full(np.broadcast(numerator, denominator).shape, default)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def cast_integral_counts(counts: FloatArray) -> Any:
    """Counts as integers, unless weights make them fractional."""
    rounded = counts.round()
    return rounded.astype(np.int64) if np.allclose(counts, rounded, 1e-11, 1e-9) else counts


def compute_critical_z(rate: float) -> float:
    """The value that a standard normal variable exceeds at this rate."""
    return -NormalDist().inv_cdf(rate)


def subsample_weights(weights: FloatArray, sample_size: float) -> FloatArray:
    """Return the weights of a systematic sample of the people, with 0 for the other rows."""
    step = weights.sum() / sample_size
    sample: FloatArray = np.diff(weights.cumsum() // step, prepend=0.0) * min(step, 1.0)
    return sample


def iter_greedy_matches(overlaps: FloatArray) -> Iterator[tuple[int, int]]:
    """Pair the rows of a square, non-negative matrix with its columns, largest cell first."""
    remaining = overlaps.copy()
    for _ in range(len(overlaps)):
        row, column = divmod(int(remaining.argmax()), len(overlaps))
        yield row, column
        remaining[row], remaining[:, column] = -1.0, -1.0
