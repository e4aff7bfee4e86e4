"""The usual range of total scores in each class, from simulated answers."""

import numpy as np
import pandas as pd

from ordmix.analysis.classical import get_score_range
from ordmix.analysis.retest import RetestSample
from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import divide_or_default
from ordmix.estimation.ranks.booklets import find_booklets
from ordmix.estimation.state import FitState
from ordmix.inference.group_sums import sum_by_row

USUAL_PROPORTION = 0.8  # of a class, whose scores the range holds
_MIN_ANSWERED_PROPORTION = 0.85  # of the cells; with fewer, a total over all items is not typical


def has_partial_forms(sample: RetestSample) -> bool:
    """Return whether people took only part of the items, as with booklets or adaptive tests."""
    return bool(sample.is_answered.mean() < _MIN_ANSWERED_PROPORTION)


def compute_score_ranges(state: FitState, sample: RetestSample) -> FloatArray:
    """Return (2, class) bounds: totals, or with partial forms percentages of each form's range."""
    scores = state.coding.scores
    if not has_partial_forms(sample):
        return _compute_class_quantiles(state, sample, sum_by_row(sample.codes, scores[..., None]))
    minimum, span = get_score_range(state.coding)
    values = np.dstack([scores - minimum[:, None], np.broadcast_to(span[:, None], scores.shape)])
    points, available = sum_by_row(np.where(sample.is_answered, sample.codes, -1), values).T
    return _compute_class_quantiles(state, sample, 100 * divide_or_default(points, available, 0.0))


def build_booklet_ranges(state: FitState, sample: RetestSample) -> pd.DataFrame | None:
    """Return the usual totals by (booklet, class), or None if the blanks follow no booklets."""
    if state.problem is None or (booklets := find_booklets(state.problem.patterns)) is None:
        return None
    scores, (minimum, span) = state.coding.scores, get_score_range(state.coding)
    totals = sum_by_row(sample.codes, scores[..., None] * booklets.masks.T[:, None, :])
    sizes = np.bincount(booklets.of_pattern, state.problem.patterns.weights, len(booklets.masks))
    frames = {}
    for number, (mask, total, size) in enumerate(
        zip(booklets.masks, totals.T, sizes, strict=True), 1
    ):
        lower, upper = _compute_class_quantiles(state, sample, total)
        columns = {
            "score_lower": lower,
            "score_upper": upper,
            "score_maximum": (minimum + span) @ mask,
            "n_people": size,
            "n_items": mask.sum(),
            "items": ", ".join(str(state.coding.items[index]) for index in np.flatnonzero(mask)),
        }
        frames[number] = pd.DataFrame(columns, state.classes)
    return pd.concat(frames, names=["booklet"])


def _compute_class_quantiles(
    state: FitState, sample: RetestSample, totals: FloatArray
) -> FloatArray:
    """Return the central `USUAL_PROPORTION` of `totals` by true class; NaN for an empty class."""
    class_map = state.scorer.class_matrix
    values, value_indices = np.unique(totals.ravel().round(9), return_inverse=True)
    cells = value_indices * len(class_map) + sample.components
    counts = np.bincount(cells, minlength=len(values) * len(class_map)).reshape(len(values), -1)
    cumulative = (counts @ class_map).cumsum(axis=0)
    tail = (1 - USUAL_PROPORTION) / 2
    indices = [(cumulative < level * cumulative[-1]).sum(axis=0) for level in (tail, 1 - tail)]
    return np.where(cumulative[-1] > 0, values[indices], np.nan)
