"""Coordinates for effects that sum to zero."""

from functools import lru_cache

import numpy as np

from ordmix.common.array_types import FloatArray


@lru_cache(maxsize=64)
def build_contrasts(n_levels: int) -> FloatArray:
    """Helmert's orthonormal basis, (level, level - 1), of the vectors that sum to zero.

    Independent normal coordinates in this basis are PyMC's `ZeroSumNormal`.
    """
    level, column = np.arange(n_levels)[:, None], np.arange(1, n_levels)
    basis: FloatArray = ((level < column) - column * (level == column)) / np.sqrt(
        column * (column + 1)
    )
    return basis
