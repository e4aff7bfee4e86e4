"""Reject columns that would be fitted as items, but hold something else."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from itertools import compress

import numpy as np

from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_values
from ordmix.data.cells import Code, casefold_code
from ordmix.data.encoding.lexicon import (
    classify_name,
    infer_answer_order,
    is_demographic_name,
    is_non_answer,
    is_sentinel,
)
from ordmix.data.encoding.observed_items import MAX_USUAL_CATEGORIES, ObservedItems
from ordmix.data.messages import RecoverableError

_NAME_STEM = re.compile(r"(\D*)\d.*|(.{12}).*\[.*\]", re.DOTALL)
_MIN_SERIES_PROPORTION = 0.6
_MAX_TOTAL_CANDIDATES = 20
_MAX_REFERENCE_ITEMS = 100
_MIN_ROWS_FOR_SCALES = 20

_TEXT = "Text"
_MEASUREMENTS = "Measurements, which `quantiles` turns into categories"
_TOTALS = "Totals"


def reject_non_items(observed: ObservedItems, named: Collection[int], *, are_chosen: bool) -> None:
    """Raise one error that lists every column that is not an item, by reason.

    Columns that `items` has chosen, or that another option has `named`, are rejected only if
    they cannot be encoded.
    """
    reasons = _find_text_columns(observed, are_chosen)
    reasons = _find_long_scales(observed, reasons, named, are_chosen) | reasons
    if not are_chosen:
        reasons |= {j: _TOTALS for j in _find_totals(observed, reasons) if j not in named}
        reasons = _find_background_columns(observed, reasons, named) | reasons
    if reasons:
        raise make_non_item_error(observed, reasons)


def make_non_item_error(observed: ObservedItems, reasons: dict[int, str]) -> RecoverableError:
    """Return the error for columns that are not items. Its remedy chooses the others."""
    message = "These columns cannot be items as they stand."
    for reason in dict.fromkeys(reasons[j] for j in sorted(reasons)):
        names = observed.get_names([j for j in reasons if reasons[j] == reason])
        if reason == _TOTALS:
            verb = "are sums" if names[1:] else "is the sum"
            message += f" {format_values(names)} {verb} of other columns."
        else:
            message += f" {reason}: {format_values(names, 12)}."
    message += (
        " Choose the items with `items`, naming any of these that is one. `keep_columns` carries "
        "other columns into the results, and `id_column`, `labels`, `weights` or `covariates` "
        "gives one a role."
    )
    measurement_count = list(reasons.values()).count(_MEASUREMENTS)
    has_items = len(observed.codes) - len(reasons) > max(1, measurement_count / 2)
    remedy = {"excluded_columns": observed.get_names(reasons)}
    return RecoverableError(message, remedy if has_items else None)


def _find_text_columns(observed: ObservedItems, are_chosen: bool) -> dict[int, str]:
    """Find free text and measurements. Word answers recur, in their column and in others."""
    row_count, names = len(observed.factorized.slots), observed.factorized.items
    maximum = 20 if row_count < 10 else min(20, 0.6 * row_count)
    reasons, vocabularies = {}, {}
    for j, codes in observed.word_items.items():
        if not any(isinstance(code, str) for code in codes):
            reasons[j] = _MEASUREMENTS
        elif len(codes) > maximum or (
            not are_chosen and classify_name(names[j]) == "non_item" and not _get_stem(names[j])
        ):
            reasons[j] = _TEXT
        else:
            vocabularies[j] = set(map(casefold_code, codes))
    column_counts = Counter(word for words in vocabularies.values() for word in words)
    varied = {j for j, words in vocabularies.items() if len(words) > 1}
    varied_words = set[Code]().union(*(vocabularies[j] for j in varied))
    other_count = sum(
        len(x) > 1 for j, x in enumerate(observed.codes) if j not in observed.word_items
    )
    for j, words in {} if are_chosen else vocabularies.items():
        is_shared = sum(column_counts[word] > 1 for word in words) >= min(2, len(words))
        has_order = j in varied and infer_answer_order(words) is not None
        is_usual = j in varied and len(varied) > other_count
        is_item = is_usual or (is_shared and not words.isdisjoint(varied_words))
        answer_count = np.count_nonzero(observed.factorized.slots[:, j])
        is_sparse = row_count >= _MIN_ROWS_FOR_SCALES and answer_count < 2 * len(words)
        if not has_order and (is_sparse or not is_item):
            reasons[j] = _TEXT
    for j, categories in {} if are_chosen else observed.declared.items():
        codes = {code for code in observed.codes[j] if not is_non_answer(code)}
        if codes and set(map(casefold_code, categories)).isdisjoint(map(casefold_code, codes)):
            reasons[j] = "Without any of the `categories`"
    if len(reasons) == len(names):  # Then `categories` is wrong, which encoding reports.
        return {j: reason for j, reason in reasons.items() if j not in observed.declared}
    return reasons


def _find_long_scales(
    observed: ObservedItems, excluded: Collection[int], named: Collection[int], are_chosen: bool
) -> dict[int, str]:
    sizes = {
        j: len(codes)
        for j, codes in enumerate(observed.codes)
        if codes and j not in excluded and j not in observed.key
    }
    if not sizes:
        return {}
    all_sizes = sorted([2] * len(observed.key) + list(sizes.values()))
    usual_limit = max(MAX_USUAL_CATEGORIES, 3 * all_sizes[(len(all_sizes) - 1) // 2])
    reasons = {}
    for j, size in sizes.items():
        limit = min(usual_limit, limits.MAX_CATEGORIES)
        if are_chosen or j in named or j in observed.maximum_scores:
            limit = limits.MAX_CATEGORIES
        if size > limit and not (j in observed.declared and len(observed.declared[j]) > limit):
            reasons[j] = f"With more than {limit} different values (`quantiles` groups numbers)"
    return reasons


def _find_totals(observed: ObservedItems, excluded: Collection[int]) -> list[int]:
    """Find the columns that are the sum of a run of columns with lower marks."""
    if len({frozenset(codes) for codes in observed.graded.values()}) + bool(observed.key) < 2:
        return []
    marks = np.rint(np.nan_to_num(observed.sample_scores[:1000]) * 100).astype(np.int64)
    marks[:, list(excluded)] = 0
    maxima, nonzero_counts = marks.max(axis=0), np.count_nonzero(marks, axis=0)
    # A linear hash of each column: the hash of a sum of columns is the sum of their hashes.
    hashes = np.random.default_rng(0).integers(1 << 62, size=len(marks)) @ marks
    totals = []
    for ceiling in np.unique(maxima)[:-1]:
        prefix_sums = np.append(0, hashes[maxima <= ceiling].cumsum())
        candidates = np.flatnonzero((maxima > ceiling) & (nonzero_counts >= 4))
        for j in candidates[-_MAX_TOTAL_CANDIDATES:].tolist():
            # In few rows a part could match by chance, so only the whole run counts.
            ends = prefix_sums if nonzero_counts[j] >= 15 else prefix_sums[[0, -1]]
            if not set(ends.tolist()).isdisjoint((ends + hashes[j]).tolist()):
                totals.append(j)
    return totals


def _get_stem(name: Hashable) -> str | None:
    """Return what the names of a series share: "Q" in "Q12", or the question before "[part]"."""
    match = _NAME_STEM.fullmatch(str(name))
    return f"{match[1] or match[2] or ''}#" if match else None


def _find_background_columns(
    observed: ObservedItems, excluded: Collection[int], named: Collection[int]
) -> dict[int, str]:
    """Find columns such as sex or a grade, whose codes could be an item's.

    Names that form a series, such as Q1 to Q20, are items. Another column is judged by its name,
    its scale and its relation to those items, or else to the columns on the commonest scale.
    """
    names = observed.factorized.items
    stems = {j: _get_stem(name) for j, name in enumerate(names) if j not in excluded}
    stem_counts = Counter(stems.values())
    series = [j for j, stem in stems.items() if stem and stem_counts[stem] > 1]
    if len(demographic := [j for j in series if is_demographic_name(names[j])]) <= len(series) / 4:
        series = [j for j in series if j not in demographic]
    kinds = {j: classify_name(names[j]) for j in stems.keys() - {*series, *named}}
    if not kinds:
        return {}
    by_name = [j for j, kind in kinds.items() if kind == "non_item"]
    has_series = len(series) >= max(2, _MIN_SERIES_PROPORTION * (len(stems) - len(by_name)))
    if not has_series and len(by_name) > len(stems) / 2:  # These variables are the subject.
        return {}
    reference = (
        series if has_series else _find_modal_scale_items(observed, stems.keys() - {*by_name})
    )
    comparison = _ReferenceItems(observed, reference, has_series)
    name_reason, unlike_reason = "Named like background data", "Unlike the items"
    reasons, doubts = {j: name_reason for j in by_name if observed.codes[j]}, {}
    derived = comparison.find_derived([j for j in kinds if j not in by_name])
    for j, kind in kinds.items():
        if j in reasons or (kind == "item" and j not in derived):
            continue
        if j in derived:
            reasons[j] = "Determined by the total score"
        elif len(observed.codes[j]) < 2:
            if kind != "unknown" or (has_series and not observed.codes[j]):
                doubts[j] = "Empty or constant"
        elif kind == "background" and (has_series or comparison.has_other_range(j)):
            reasons[j] = name_reason
        elif comparison.has_other_origin(j):
            reasons[j] = "On another scale than the items"
        elif has_series and j not in observed.nominal and comparison.is_unrelated(j):
            (reasons if comparison.has_other_range(j) else doubts)[j] = unlike_reason
    if len(reasons) + len(excluded) > 1 and reasons and reference:
        # Among background columns, so is an unusual column outside the items' block.
        barriers = {*reasons, *excluded}
        for j in kinds.keys() - barriers:
            between = (
                range(j, reference[0]) if j < reference[0] else range(reference[-1] + 1, j + 1)
            )
            is_unusual = comparison.has_other_range(j) or not barriers.isdisjoint(between)
            is_adjacent = kinds[j] == "background" and not barriers.isdisjoint((j - 1, j + 1))
            if is_adjacent or (between and kinds[j] != "item" and is_unusual):
                doubts[j] = unlike_reason
    # On its own such a column barely affects a fit. Beside other non-items it is one of them.
    return reasons | doubts if reasons or excluded else {}


def _find_modal_scale_items(observed: ObservedItems, candidates: Collection[int]) -> list[int]:
    """Find the items on the commonest scale, if there are enough to judge the others by."""
    scales = {j: frozenset(observed.codes[j]) for j in sorted(candidates)}
    modal_scale, count = max(Counter(scales.values()).items(), key=lambda x: x[1], default=((), 0))
    return (
        [j for j in scales if scales[j] == modal_scale] if count >= max(4, len(scales) / 2) else []
    )


class _ReferenceItems:
    """The columns that are evidently items, for comparison with a doubtful one."""

    def __init__(self, observed: ObservedItems, indices: Sequence[int], are_series: bool) -> None:
        self.observed, self.indices, self.are_series = observed, list(indices), are_series
        self.row_count = len(observed.factorized.slots)
        self.ranges = {bounds for j in indices if (bounds := self._get_range(j))}

    def _get_range(self, j: int) -> tuple[float, float] | None:
        """Return the lowest and highest code, apart from any that may mean no answer."""
        if j in self.observed.key:
            return 0, 1
        codes = self.observed.codes[j]
        numbers = [x for x in codes if not isinstance(x, str) and not is_sentinel(x)]
        return (min(numbers), max(numbers)) if len(numbers) > 1 else None

    def has_other_range(self, j: int) -> bool:
        """Return whether a column's range is that of no reference item."""
        is_words = j in self.observed.word_items
        if is_words and not self.ranges:
            return all(
                self.observed.codes[j].isdisjoint(self.observed.codes[k]) for k in self.indices
            )
        return bool(self.ranges) and self._get_range(j) not in self.ranges

    def has_other_origin(self, j: int) -> bool:
        """Return whether a column is shifted against the items: 1 and 2 beside 0 and 1."""
        if not self.ranges or self.row_count < _MIN_ROWS_FOR_SCALES or j in self.observed.nominal:
            return False
        if (bounds := self._get_range(j)) is None:
            return self.are_series and j in self.observed.word_items
        lowest, highest = min(x[0] for x in self.ranges), max(x[1] for x in self.ranges)
        is_lower = self.are_series and bounds[0] < lowest and bounds[1] < highest
        return is_lower or (bounds[0] > lowest and bounds[1] > highest)

    def is_unrelated(self, j: int) -> bool:
        """Return whether a column shares under a tenth of the variance that the items share."""
        indices = self.indices[:_MAX_REFERENCE_ITEMS]
        standard = _standardize_columns(self.observed.sample_scores[:, [*indices, j]])
        squares = (standard.T @ standard[:, :-1] / len(standard)) ** 2 - 1 / len(standard)
        np.fill_diagonal(squares, np.nan)
        shared_variance = np.nanmean(squares, axis=1)
        typical = np.median(shared_variance[:-1])
        return bool(typical > 2 / len(standard) and shared_variance[-1] < typical / 10)

    def find_derived(self, candidates: Sequence[int]) -> list[int]:
        """Find the columns that the total score determines, as it does a pass or a grade."""
        if len(self.indices) < 5 or self.row_count < (30 if self.are_series else 100):
            return []
        scores = self.observed.sample_scores
        totals = np.nansum(scores[:, self.indices], axis=1)
        steps = np.diff(scores[np.argsort(totals)][:, candidates], axis=0)
        is_monotone = ~(steps < 0).any(axis=0) | ~(steps > 0).any(axis=0)
        derived = [
            j
            for j in compress(candidates, is_monotone)
            if _is_step_function(scores[:, j], totals - scores[:, j] * (j in self.indices))
        ]
        # In a perfect Guttman scale, many items are.
        return derived if len(derived) <= len(self.indices) / 4 else []


def _is_step_function(values: FloatArray, totals: FloatArray) -> bool:
    """Return whether the values rise, or fall, with the totals, with no exception."""
    is_present = ~np.isnan(values)
    order = np.argsort(totals[is_present])
    value_steps = np.diff(values[is_present][order])
    total_steps = np.diff(totals[is_present][order])
    is_monotone = (value_steps >= 0).all() or (value_steps <= 0).all()
    if not is_monotone or value_steps[total_steps == 0].any():
        return False
    counts = np.unique(values[is_present], return_counts=True)[1]
    return bool(len(counts) > 1 and counts.sum() - counts.max() >= 5)


def _standardize_columns(values: FloatArray) -> FloatArray:
    """Give each column mean 0 and variance 1 over its numbers, and replace NaN by 0."""
    is_present = ~np.isnan(values)
    counts = np.maximum(is_present.sum(axis=0), 1)
    filled = np.where(is_present, values, 0)
    deviations = (filled - filled.sum(axis=0) / counts) * is_present
    scales = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / counts)
    standard: FloatArray = deviations / np.where(scales > 0, scales, 1)
    return standard
