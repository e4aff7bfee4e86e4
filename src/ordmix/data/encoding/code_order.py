"""Find codes whose choosers do not fit the code's position in the order.

On an ordinal item, people in a higher category score higher on the items that correlate with it.
A missing-value code next to the scale, or two swapped codes, breaks that.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import Code
from ordmix.data.coding import Coding

_MIN_ROWS = 30
_MIN_CATEGORY_ROWS = 5
_MIN_SAMPLE_ROWS = 1_000
_SAMPLE_CELLS = 25_000
_MAX_PREDICTORS = 40
_RESCORING_STEPS = 2
_MIN_EVIDENT_RISE = 0.1
_MIN_Z = 3.0
_MIN_DROP = 0.5
"""Cohen's medium effect, in standard deviations. Real scales have smaller dips."""


def describe_misordered_codes(codes: NDArray[np.int8], coding: Coding) -> str | None:
    """Return a warning for users if any code is out of order, and otherwise None."""
    if not (misordered := find_misordered_codes(codes, coding)):
        return None
    parts = [f"{format_value(code)} in {format_values(x, 4)}" for code, x in misordered.items()]
    return (
        "The people who chose these codes do not fit the codes' place in the order, to judge by "
        f"their other answers: {'; '.join(parts[:6])}. If such a code means no answer or \"don't "
        'know", name it in `missing`; if the order is wrong, give the right one in `categories`; '
        "if the codes are options without an order, use `key` or `nominal`."
    )


def find_misordered_codes(codes: NDArray[np.int8], coding: Coding) -> dict[Code, list[Hashable]]:
    """Map each code that is significantly out of order to its items.

    Each item is tested alone, and the items on the commonest scale are also tested together.
    """
    ordinal = np.flatnonzero(~coding.is_nominal)
    tested = [
        row
        for row, j in enumerate(ordinal.tolist())
        if len(coding.categories[j]) > 2 and coding.items[j] not in coding.cuts
    ]
    if len(codes) < _MIN_ROWS or not tested or len(ordinal) < 3:
        return {}
    max_rows = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // len(ordinal))
    sample = _AnswerSample(codes[:: -(-len(codes) // max_rows), ordinal])
    counts = sample.counts
    sums = sample.sum_criteria(
        np.broadcast_to(np.arange(counts.shape[1], dtype=float), counts.shape)
    )
    # The largest of this many standard normal statistics stays below this bound.
    threshold = max(_MIN_Z, float(np.sqrt(2 * np.log(counts.shape[1] * len(tested)))))
    means = sums / np.maximum(counts, 1)
    has_drop = _has_drop(means, counts)
    misordered: dict[Code, list[Hashable]] = {}
    rows_by_scale: dict[tuple[Code, ...], list[int]] = {}
    for row in tested:
        item, scale = coding.items[ordinal[row]], coding.categories[ordinal[row]]
        rows_by_scale.setdefault(scale, []).append(row)
        k = _find_misordered_category(means[row], counts[row], threshold) if has_drop[row] else None
        if k is not None:
            misordered.setdefault(scale[k], []).append(item)

    def pool_means(rows: list[int]) -> FloatArray:
        pooled_counts = counts[rows].sum(axis=0)
        is_used = pooled_counts >= _MIN_CATEGORY_ROWS
        return np.where(is_used, sums[rows].sum(axis=0) / np.maximum(pooled_counts, 1), np.nan)

    doubtful_scales = {
        scale: rows
        for scale, rows in rows_by_scale.items()
        if len(rows) > 1 and (np.diff(pool_means(rows)) < _MIN_EVIDENT_RISE).any()
    }
    # A wrong order in every item spoils the criteria too. Scoring each category by its mean
    # criterion (reciprocal averaging) repairs them, but is too noisy for the tests of single items.
    for _ in range(_RESCORING_STEPS if doubtful_scales else 0):
        sums = sample.sum_criteria(sums / (counts + _MIN_CATEGORY_ROWS))
    for scale, rows in doubtful_scales.items():
        means = np.nan_to_num(pool_means(rows))
        # A person who chose a code in several items counts once.
        person_counts = np.array(
            [(sample.codes[:, rows] == k).any(axis=1).sum() for k in range(len(means))]
        )
        if (k := _find_misordered_category(means, person_counts, _MIN_Z)) is not None:
            items = [*misordered.get(scale[k], []), *(coding.items[j] for j in ordinal[rows])]
            misordered[scale[k]] = list(dict.fromkeys(items))
    return misordered


class _AnswerSample:
    """Some rows' codes, and their counts by item and category."""

    def __init__(self, codes: NDArray[np.int8]) -> None:
        self.codes, self._width = codes, int(codes.max()) + 2  # column 0 is for missing answers
        self._cells = np.add(codes, 1 + self._width * np.arange(codes.shape[1]), order="C")
        self._is_present = (codes >= 0).astype(np.float32)
        self.counts = self._sum_by_category(None)

    def _sum_by_category(self, weights: NDArray[np.float32] | None) -> FloatArray:
        size = self._width * self.codes.shape[1]
        totals = np.bincount(
            self._cells.ravel(), None if weights is None else weights.ravel(), size
        )
        return totals.reshape(-1, self._width)[:, 1:].astype(np.float64)

    def sum_criteria(self, scores: FloatArray) -> FloatArray:
        """Sum each item's criterion by category, given `scores` by item and category.

        The criterion is the standardized sum of other items' scores, weighted by correlation.
        """
        answer_counts = np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        proportions = self.counts / answer_counts
        deviations = scores - (proportions * scores).sum(axis=1, keepdims=True)
        variances = (proportions * deviations**2).sum(axis=1, keepdims=True)
        table = np.zeros((len(scores), self._width), dtype=np.float32)
        table[:, 1:] = deviations / np.sqrt(np.maximum(variances, 1e-12))
        standard = table.take(self._cells, mode="clip")
        step = 1 + len(scores) // _MAX_PREDICTORS
        predictors = np.ascontiguousarray(standard[:, ::step])
        weights = predictors.T @ standard / len(standard)
        np.fill_diagonal(weights[:, ::step], 0)
        criteria = predictors @ weights * self._is_present
        sums = self._sum_by_category(criteria)
        means = sums.sum(axis=1, keepdims=True) / answer_counts
        variances = np.einsum("ij,ij->j", criteria, criteria)[:, None] / answer_counts - means**2
        standardized: FloatArray = (sums - means * self.counts) / np.sqrt(
            np.maximum(variances, 1e-9)
        )
        return standardized


def _has_drop(means: FloatArray, counts: FloatArray) -> Any:
    is_used = counts >= _MIN_CATEGORY_ROWS
    peaks = np.maximum.accumulate(np.where(is_used, means, -np.inf), axis=-1)
    return ((peaks - means >= _MIN_DROP) & is_used).any(axis=-1)


def _find_misordered_category(
    means: FloatArray, counts: FloatArray, threshold: float
) -> int | None:
    """Find the category that explains a large, significant drop in means that otherwise rise."""
    used = np.flatnonzero(counts >= _MIN_CATEGORY_ROWS)
    if len(used) < 3:
        return None
    means, counts = means[used], counts[used]
    # The criterion has variance 1, of which the categories explain a part.
    residual_variance = max(1 - float(counts @ means**2 / counts.sum()), 0.1)
    drops = np.triu(means[:, None] - means, 1)
    z_scores = drops / np.sqrt(residual_variance * (1 / counts[:, None] + 1 / counts))
    z_scores[drops < _MIN_DROP] = 0
    if z_scores.max() < threshold:
        return None
    # Of the two categories, the one whose removal leaves the others best ordered; else the end one.
    lower, upper = map(int, np.unravel_index(z_scores.argmax(), z_scores.shape))
    excess = sum(
        sign * (drops[k].clip(0).sum() + drops[:, k].clip(0).sum())
        for sign, k in ((1, lower), (-1, upper))
    )
    k = lower if excess > 1e-9 or (abs(excess) <= 1e-9 and lower == 0) else upper
    others = np.delete(means, k)
    return int(used[k]) if others[-1] - others[0] >= _MIN_DROP else None
