"""Factorize item columns, and encode them by table lookup.

Every rule (a key, reversal, missing codes) is applied to an item's distinct values and not to
its cells. The cells are visited twice: to find those values, and to look up the results.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordmix.common import limits
from ordmix.common.array_types import BoolArray, IntArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import (
    Code,
    casefold_code,
    factorize_cells,
    is_blank,
    parse_code,
    sort_codes,
    split_score,
)
from ordmix.data.coding import Coding
from ordmix.data.encoding.lexicon import is_non_answer, is_sentinel, is_skip_mark
from ordmix.data.messages import RecoverableError
from ordmix.data.readers.raw_table import RawTable

type CodeArray = NDArray[np.int8]
type CodesByIndex = Mapping[int, Collection[Code]]
"""Some codes of some items, by item index."""

NOT_SHOWN = "<not shown>"
"""Stands for a cell that is missing whatever the rule for skipped answers."""

SLOT_COUNT = 256
_BLOCK_CELLS = 1 << 18
_MAX_NON_PERSON_ROWS = 10


class MissingReason(IntEnum):
    """Why a cell holds no answer, where that differs from an empty cell's meaning."""

    NONE = 0
    NOT_SHOWN = 1
    SKIPPED = 2


class EncodedItems(NamedTuple):
    """The arrays of `Responses` that have a cell per person and item."""

    codes: CodeArray
    choices: CodeArray | None
    gaps: CodeArray | None


@dataclass(frozen=True)
class FactorizedItems:
    """Person i answered item j with ``values[j][slots[i, j]]``; slot 0 is an empty cell."""

    table: RawTable
    items: Sequence[Hashable]
    slots: NDArray[np.uint8]
    values: list[dict[int, Code]]

    def find_cells(self, codes: CodesByIndex) -> BoolArray:
        """Mark the cells that hold, for item j, one of ``codes[j]``."""
        is_marked = np.zeros((len(self.items), SLOT_COUNT), dtype=np.bool_)
        for j, selected in codes.items():
            is_marked[j, [slot for slot, code in self.values[j].items() if code in selected]] = True
        return lookup_cells(is_marked, self.slots)

    def get_code(self, row_index: int, item_index: int) -> Code:
        """Return the code in a cell that is not empty."""
        return self.values[item_index][int(self.slots[row_index, item_index])]

    def make_cell_error(
        self,
        invalid_codes: CodesByIndex,
        explain: Callable[[int], str],
        remedy: Mapping[str, Any] | None = None,
    ) -> RecoverableError:
        """Return the error for the cells that hold, for item j, one of ``invalid_codes[j]``.

        It names the first such cell, followed by ``explain(j)``. A few rows that are invalid in
        most columns are probably not people, and their remedy is to skip them.
        """
        is_invalid = self.find_cells(invalid_codes)
        rows = self._find_non_person_rows(invalid_codes, is_invalid)
        if are_non_persons := 0 < len(rows) <= min(_MAX_NON_PERSON_ROWS, len(is_invalid) / 2):
            is_invalid[: rows[0]] = False
        cells = [divmod(int(k), len(self.items)) for k in np.flatnonzero(is_invalid)[:4]]
        first, *others = (
            f"{format_value(self.items[j])} has {format_value(self.get_code(i, j))} in "
            f"{self.table.describe_row(i)}"
            for i, j in cells
        )
        message = f"Column {first}{explain(cells[0][1])}"
        if are_non_persons:
            return self.table.make_row_error(
                f"{message} Most of that row is alike: if it is a heading, units or totals and not "
                f"a person, {self.table.describe_row_removal(rows.tolist())}.",
                rows.tolist(),
            )
        if others and not remedy:
            message += f" There are {is_invalid.sum():,} such cells: {'; '.join(others)}."
        return RecoverableError(message, remedy)

    def _find_non_person_rows(self, invalid_codes: CodesByIndex, is_invalid: BoolArray) -> IntArray:
        """Find the rows that are mostly invalid codes which the other rows do not have."""
        is_candidate = is_invalid.sum(axis=1) > len(self.items) / 2
        if not is_candidate.any():
            return np.flatnonzero(is_candidate)
        is_text = all(isinstance(x, str) for codes in invalid_codes.values() for x in codes)
        if is_text and is_invalid[0].all() and len(self.items) > 1 and not is_invalid[1:].any():
            return np.array([0])  # a row of units, such as "-"
        other_rows = self.slots[~is_candidate]
        recurring = {
            self.values[j][slot]
            for j in invalid_codes
            for slot in np.unique(other_rows[:, j]).tolist()
            if slot
        }
        unusual_codes = {
            j: [x for x in codes if not (x in recurring or is_sentinel(x) or is_non_answer(x))]
            for j, codes in invalid_codes.items()
        }
        return np.flatnonzero(self.find_cells(unusual_codes).sum(axis=1) > len(self.items) / 2)

    def suggest_missing_rules(self, codes: CodesByIndex) -> dict[str, Any]:
        """Return the options that make codes missing, or skip marks in a test wrong."""
        remedy: dict[str, Any] = {}
        lowest = min((x for v in self.values for x in v.values() if type(x) is int), default=1)
        for j, item_codes in codes.items():
            for code in sort_codes(item_codes):
                option = "omitted" if is_skip_mark(code) and lowest <= 0 else "missing"
                remedy.setdefault(option, {}).setdefault(self.items[j], []).append(code)
        return remedy


def iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield slices of rows that keep temporary arrays small."""
    step = max(1, _BLOCK_CELLS // max(1, column_count))
    return (slice(start, start + step) for start in range(0, row_count, step))


def lookup_cells[T: np.generic](tables: NDArray[T], slots: NDArray[Any]) -> NDArray[T]:
    """Return the array of ``tables[j, slots[i, j]]``."""
    offsets = np.arange(len(tables)) * tables.shape[1]
    result = np.empty(slots.shape, dtype=tables.dtype)
    for rows in iter_row_blocks(*slots.shape):
        tables.take(slots[rows] + offsets, out=result[rows], mode="clip")
    return result


def factorize_items(
    table: RawTable, columns: Sequence[Hashable], items: Sequence[Hashable]
) -> FactorizedItems:
    """Find the distinct values of `columns`, which hold `items`."""
    for name in columns if table.metadata else ():
        table.check_column(name)
    frame = table.frame if columns == table.columns else table.frame[list(columns)]
    limits.require_memory(2 * len(frame) * len(columns), "Encoding the answers")
    slots = np.empty(frame.shape, dtype=np.uint8)
    values = _factorize_small_integers(frame, slots)
    if values is None:
        by_item = np.empty(frame.shape[::-1], dtype=np.uint8)
        values = [
            _factorize_column(x, out) for (_, x), out in zip(frame.items(), by_item, strict=True)
        ]
        slots = by_item.T
    return FactorizedItems(table, items, slots, values)


def _factorize_small_integers(
    frame: pd.DataFrame, slots: NDArray[np.uint8]
) -> list[dict[int, Code]] | None:
    """Factorize all columns at once if they hold only small integers, as they usually do."""
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    common_dtype = np.result_type(np.int8, *dtypes)
    zero_slot = SLOT_COUNT // 2
    offsets = np.arange(frame.shape[1]) * SLOT_COUNT
    is_used = np.zeros(frame.shape[1] * SLOT_COUNT, dtype=np.bool_)
    for rows in iter_row_blocks(*frame.shape):
        block = (frame if frame.size <= _BLOCK_CELLS else frame.iloc[rows]).to_numpy(common_dtype)
        minimum, maximum = np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)
        if minimum <= -zero_slot or maximum >= zero_slot:
            return None
        if block.dtype.kind == "f":
            block = np.fmax(block, -zero_slot)  # NaN goes to slot 0
            if (np.rint(block) != block).any():
                return None
        shifted = block.astype(np.intp) + zero_slot
        slots[rows] = shifted
        is_used[(shifted + offsets).ravel(order="K")] = True
    values: list[dict[int, Code]] = [{} for _ in offsets]
    for index in np.flatnonzero(is_used).tolist():
        if slot := index % SLOT_COUNT:
            values[index // SLOT_COUNT][slot] = slot - zero_slot
    return values


def _factorize_column(column: pd.Series, out: NDArray[np.uint8]) -> dict[int, Code]:
    """Factorize one column. Values past the last slot share it: such a column is rejected."""
    indices, cells = factorize_cells(column)
    slot_by_code: dict[Code, int] = {}
    slots = np.full(len(cells), SLOT_COUNT - 1, dtype=np.uint8)
    slots[-1] = 0
    for index, cell in enumerate(cells):
        if len(slot_by_code) == SLOT_COUNT - 1:
            break
        code = parse_code(cell)
        slots[index] = 0 if code is None else slot_by_code.setdefault(code, len(slot_by_code) + 1)
    slots.take(indices, out=out)
    return {slot: code for code, slot in slot_by_code.items()}


def encode_items(factorized: FactorizedItems, coding: Coding) -> EncodedItems:
    """Apply a coding to its items' answers. A code that it does not have is an error."""
    shape = (len(coding.items), SLOT_COUNT)
    codes, choices = np.full((2, *shape), -1, dtype=np.int8)
    gaps = np.zeros(shape, dtype=np.int8)
    empty_reason = MissingReason.SKIPPED if coding.skipped == "wrong" else MissingReason.NONE
    gaps[:, 0] = empty_reason
    unknown_codes: dict[int, list[Code]] = {}
    for j, (item, categories) in enumerate(zip(coding.items, coding.categories, strict=True)):
        offered = coding.options.get(item, categories)
        missing, omitted = coding.missing.get(item, ()), coding.omitted.get(item, ())
        for slot, cell in factorized.values[j].items():
            is_known = cell in offered or cell in missing or cell in omitted
            code = cell if is_known else split_score(cell)[0]
            if code == NOT_SHOWN or code in missing:
                gaps[j, slot] = MissingReason.NOT_SHOWN
            elif code in omitted:
                gaps[j, slot] = MissingReason.SKIPPED
            elif (index := _find_code_index(code, offered)) is None:
                if is_blank(code):
                    gaps[j, slot] = empty_reason
                else:
                    unknown_codes.setdefault(j, []).append(cell)
            elif item in coding.key:
                choices[j, slot] = index
                is_correct = offered[index] in coding.get_correct_options(item)
                codes[j, slot] = categories.index(int(is_correct))
            else:
                codes[j, slot] = index
    if unknown_codes:
        raise _make_unknown_code_error(factorized, coding, unknown_codes)

    cell_codes = lookup_cells(codes, factorized.slots)
    cell_gaps = lookup_cells(gaps, factorized.slots) if gaps.any() else None
    if cell_gaps is not None:
        _score_skipped_cells(cell_codes, cell_gaps, coding)
    cell_choices = lookup_cells(choices, factorized.slots) if coding.key else None
    return EncodedItems(cell_codes, cell_choices, cell_gaps)


def _score_skipped_cells(codes: CodeArray, gaps: CodeArray, coding: Coding) -> None:
    """Give skipped cells the lowest category, unless the person answered nothing at all."""
    has_lowest_category = (coding.n_categories > 0) & ~coding.is_nominal
    for rows in iter_row_blocks(*codes.shape):
        is_skipped = gaps[rows] == MissingReason.SKIPPED
        is_scored = is_skipped & (codes[rows] >= 0).any(axis=1, keepdims=True) & has_lowest_category
        codes[rows][is_scored] = 0
        gaps[rows][is_skipped & ~is_scored] = MissingReason.NONE


def _find_code_index(code: Code, offered: tuple[Code, ...]) -> int | None:
    if code in offered:
        return offered.index(code)
    folded = casefold_code(code)
    indices = [k for k, other in enumerate(offered) if casefold_code(parse_code(other)) == folded]
    return indices[0] if len(indices) == 1 else None


def _make_unknown_code_error(
    factorized: FactorizedItems, coding: Coding, unknown_codes: CodesByIndex
) -> RecoverableError:
    distinct = sort_codes(set[Code]().union(*unknown_codes.values()))

    def describe_problem(item_index: int) -> str:
        offered = coding.options.get(coding.items[item_index], coding.categories[item_index])
        listing = f" The unknown values are {format_values(distinct, 15)}." if distinct[1:] else ""
        return (
            ", which is not one of the item's codes "
            f"({format_values(offered, 12) or 'it has none'})"
            f".{listing} Correct the cell, name the value in `missing` if it means no answer or in "
            "`omitted` to count it as wrong, or list it in `categories` when fitting."
        )

    are_missing = all(is_sentinel(code) or is_non_answer(code) for code in distinct)
    remedy = factorized.suggest_missing_rules(unknown_codes) if are_missing else None
    return factorized.make_cell_error(unknown_codes, describe_problem, remedy)
