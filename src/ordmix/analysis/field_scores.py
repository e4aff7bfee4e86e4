"""People's points by content field, on the items that they answered."""

from typing import NamedTuple

import numpy as np

from ordmix.analysis.classical import get_score_range
from ordmix.analysis.item_labels import build_field_groups
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.state import FitState


class FieldScores(NamedTuple):
    """Arrays of shape (row, field). Points count from each item's lowest score."""

    points: FloatArray
    available: FloatArray
    expected: FloatArray  # the mean points of the row's class on the same items
    minimum: FloatArray  # the sum of those items' lowest scores


def compute_field_scores(state: FitState, codes: IntArray, class_indices: IntArray) -> FieldScores:
    """Without fields, all items form one."""
    fields, (minimum, span) = build_field_groups(state), get_score_range(state.coding)
    indicators = np.eye(max(len(fields.categories), 1))[np.maximum(fields.codes, 0)]
    values = state.coding.scores - minimum[:, None]
    profiles = np.einsum("jkr,jk->rj", state.scorer.mean_class_table, values)
    is_answered = codes >= 0
    points = values[np.arange(len(values)), codes]
    terms = points, span, profiles[class_indices], minimum
    return FieldScores(*((term * is_answered) @ indicators for term in terms))
