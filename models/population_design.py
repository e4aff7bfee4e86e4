"""The design columns that a rank model adds after its covariates: booklets, and a constant."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.data import Responses

MIN_ANSWER_RATE = 0.25  # of a group, for an item to belong to its booklet


@dataclass(frozen=True, eq=False)
class PopulationDesign:
    """Each booklet's indicator, minus its regression on a constant and the covariates.

    A covariate that coincides with the booklets therefore keeps its whole effect.
    """

    booklets: tuple[tuple[Hashable, ...], ...] = ()  # the items of each
    projection: FloatArray | None = None  # (1 + covariate term, booklet)

    @property
    def column_count(self) -> int:
        return len(self.booklets) + 1

    def find_booklets(self, responses: Responses) -> IntArray:
        """Return the index of each row's booklet."""
        return find_nearest_masks(responses.codes >= 0, self._build_masks(responses.items))

    def extend_design(self, responses: Responses, design: FloatArray | None) -> FloatArray:
        """Append the columns to the covariates' `design`, (row, term)."""
        constant = np.ones((responses.n_people, 1))
        columns = [] if design is None else [design]
        if self.projection is not None:
            indicators = np.eye(len(self.booklets))[self.find_booklets(responses)]
            columns.append(indicators - np.hstack([constant, *columns]) @ self.projection)
        return np.hstack([*columns, constant])

    def _build_masks(self, items: Sequence[Hashable]) -> BoolArray:
        return np.array([[item in names for item in items] for names in map(set, self.booklets)])


def find_nearest_masks(answered: BoolArray, masks: BoolArray) -> IntArray:
    """Return for each row the index of the mask that differs from it in the fewest items."""
    overlaps = answered.astype(np.float32) @ masks.T.astype(np.float32)
    indices: IntArray = (masks.sum(axis=1) - 2 * overlaps).argmin(axis=1)
    return indices


def sum_by_booklet(indices: IntArray, count: int, weights: FloatArray, values: Any) -> FloatArray:
    """Return the weighted sums of `values`, (row, item), over each of `count` booklets' rows."""
    indicators = np.zeros((count, len(indices)))
    indicators[indices, np.arange(len(indices))] = weights
    return indicators @ np.asarray(values, float)
