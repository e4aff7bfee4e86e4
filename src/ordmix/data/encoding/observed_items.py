"""The codes that occur in each candidate item, as the checks before encoding need them."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.data.cells import Code, casefold_code
from ordmix.data.encoding.items import SLOT_COUNT, FactorizedItems, lookup_cells
from ordmix.data.encoding.lexicon import infer_answer_order, is_non_answer

MAX_USUAL_CATEGORIES = 11
_MAX_MARK_LEVELS = 21
_MIN_FRACTIONAL_ROWS = 3
_SAMPLE_CELLS = 200_000


@dataclass(frozen=True)
class ObservedItems:
    """Candidate items, all by item index.

    Attributes
    ----------
    codes
        Each item's codes, without those that mean no answer.
    key, declared
        The correct options of keyed items, and the categories that the user declared.
    maximum_scores
        The full marks, where the cells or the header give them.
    """

    factorized: FactorizedItems
    codes: list[set[Code]]
    key: Mapping[int, tuple[Code, ...]]
    declared: Mapping[int, tuple[Code, ...]]
    nominal: Collection[int]
    maximum_scores: Mapping[int, float]

    def get_names(self, indices: Collection[int]) -> list[Hashable]:
        """Return the names of some items, in column order."""
        return [self.factorized.items[j] for j in sorted(indices)]

    @cached_property
    def graded(self) -> dict[int, set[Code]]:
        """The codes of the ordinal items whose categories are to be inferred."""
        excluded = {*self.key, *self.declared, *self.nominal}
        return {j: codes for j, codes in enumerate(self.codes) if j not in excluded}

    @cached_property
    def invalid_codes(self) -> dict[int, set[Code]]:
        """The codes of graded items that are neither integers nor fractional marks."""
        non_integers = {
            j: found
            for j, codes in self.graded.items()
            if (found := {code for code in codes if type(code) is not int})
        }
        marks = self._find_fractional_marks(non_integers)
        return {
            j: rest for j, codes in non_integers.items() if (rest := codes - marks.get(j, set()))
        }

    def _find_fractional_marks(self, non_integers: dict[int, set[Code]]) -> dict[int, set[Code]]:
        """Find the fractions that are partial credit, and not slips, means or measurements."""
        stated, plausible = {}, {}
        for j, codes in non_integers.items():
            numbers = {code for code in self.codes[j] if not isinstance(code, str)}
            fractions = {code for code in codes if isinstance(code, float) and np.isfinite(code)}
            if j in self.maximum_scores:
                stated[j] = {x for x in fractions if abs(x) <= self.maximum_scores[j]}
            elif (
                fractions
                and len(numbers) <= _MAX_MARK_LEVELS
                and _is_mark_scale(numbers, fractions)
            ):
                plausible[j] = fractions
        if plausible:
            row_count = self.factorized.find_cells(plausible).any(axis=1).sum()
            if row_count < max(_MIN_FRACTIONAL_ROWS, len(self.factorized.slots) / 100):
                plausible = {}
        return {j: set[Code](codes) for j, codes in (stated | plausible).items()}

    @cached_property
    def word_items(self) -> dict[int, set[Code]]:
        """The answers of the graded items in which most answers, or the end points, are invalid."""
        answers = {
            j: {code for code in self.codes[j] if not is_non_answer(code)}
            for j in self.invalid_codes
        }
        invalid = {j: codes & self.invalid_codes[j] for j, codes in answers.items()}
        if not any(invalid.values()):
            return {}
        invalid_counts = self.factorized.find_cells(invalid).sum(axis=0)
        answer_counts = self.factorized.find_cells(answers).sum(axis=0)
        return {
            j: codes
            for j, codes in answers.items()
            if invalid_counts[j] > answer_counts[j] / 2
            or (invalid[j] and infer_answer_order(codes))
        }

    @cached_property
    def sample_scores(self) -> FloatArray:
        """The score in each cell of evenly spaced rows, or NaN, shape (rows, items)."""
        scores = np.full((len(self.codes), SLOT_COUNT), np.nan)
        for j, values in enumerate(self.factorized.values):
            order = self.declared.get(j) or ()
            if j in self.word_items:
                order = infer_answer_order(self.word_items[j]) or ()
            for slot, code in values.items():
                if code not in self.codes[j]:
                    continue
                if j in self.key:
                    scores[j, slot] = casefold_code(code) in map(casefold_code, self.key[j])
                elif not isinstance(code, str):
                    scores[j, slot] = max(-1e9, min(code, 1e9))
                elif code in order:
                    scores[j, slot] = order.index(code)
        slots = self.factorized.slots
        return lookup_cells(
            scores, slots[:: 1 + len(slots) // max(1000, _SAMPLE_CELLS // len(scores))]
        )


def _is_mark_scale(numbers: set[int | float], fractions: set[float]) -> bool:
    """Marks count up from 0 in simple fractions; ratings in half steps use several of them."""
    if min(numbers) < 0:
        return False
    if all(x % 0.5 == 0 for x in fractions):
        return min(numbers) <= 0.5 or len(fractions) > 1
    are_simple = all(abs(12 * x - round(12 * x)) < 0.05 for x in fractions)
    are_tenths = all(abs(10 * x - round(10 * x)) < 1e-6 for x in fractions) and max(numbers) <= 1
    return min(numbers) == 0 and (len(numbers) == 2 or are_simple or are_tenths)
