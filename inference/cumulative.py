"""Between category probabilities and boundary probabilities: Shojima's eq. 8-10."""

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import build_category_mask

_FLOOR = 1e-12


def to_boundaries(table: FloatArray) -> FloatArray:
    """P(answer >= k), (..., item, category, class), for every category but the lowest."""
    return np.flip(np.flip(table, -2).cumsum(axis=-2), -2)[..., 1:, :]


def to_table(boundaries: FloatArray, n_categories: IntArray) -> FloatArray:
    """Category probabilities, floored above 0, so that any answer can be scored."""
    table = -np.diff(boundaries, axis=1, prepend=1.0, append=0.0)
    is_category = build_category_mask(n_categories, table.shape[1])
    table = np.maximum(table, _FLOOR) * is_category[:, :, None]
    normalised: FloatArray = table / table.sum(axis=1, keepdims=True)
    return normalised


def build_initial_boundaries(n_categories: int, n_ranks: int) -> FloatArray:
    """The paper's start, q / (Q + 1), spread evenly over a graded item's boundaries."""
    higher = np.arange(n_categories - 2, -1, -1)[:, None]
    return (np.arange(1, n_ranks + 1) / (n_ranks + 1) + higher) / max(n_categories - 1, 1)


def build_initial_table(n_categories: IntArray, n_ranks: int) -> FloatArray:
    boundaries = np.zeros((len(n_categories), n_categories.max() - 1, n_ranks))
    for size in set(n_categories.tolist()):
        boundaries[n_categories == size, : size - 1] = build_initial_boundaries(size, n_ranks)
    return to_table(boundaries, n_categories)
