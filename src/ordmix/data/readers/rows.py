"""Turn the rows of a text file or a worksheet into tables, a chunk at a time."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import normalize_text
from ordmix.data.messages import Notes, RecoverableError
from ordmix.data.readers.header import Header, Row, parse_header
from ordmix.data.readers.raw_table import RawTable

SAMPLE_ROW_COUNT = 100
"""How many rows are examined to find the separator and the header."""

_CHUNK_CELLS = 2_000_000
_MAX_CATEGORICAL_LEVELS = 40
_MAX_SUGGESTED_SKIPS = 50


def iter_row_tables(
    rows: Iterator[Row],
    notes: Notes,
    *,
    header_row: int | None = None,
    skip_rows: Collection[int] = (),
    pad_short_rows: bool = False,
    chunk_rows: int | None = None,
) -> Iterator[RawTable]:
    """Yield at least one table of text, indexed by row number.

    A source whose last row is complete ends with a row of no cells, as a final newline gives.
    """
    head = list(islice(rows, SAMPLE_ROW_COUNT + (header_row or 0)))
    sample = [
        (number, [normalize_text(cell) if cell else cell for cell in cells])
        for number, cells in head
        if number not in skip_rows and "".join(cells).strip()
    ]
    if not sample:
        raise ValueError("The file is empty.")
    header = parse_header(sample, header_row, notes)
    width = len(header.names)
    body = [cells for number, cells in sample if number > header.last_row_number]
    # A categorical column takes a byte a cell, but IDs and names would not gain.
    is_categorical = [
        len({cells[j] for cells in body if j < len(cells)}) <= _MAX_CATEGORICAL_LEVELS
        for j in range(width)
    ]
    # Each column of each chunk has a fixed cost, so a wide file gets more cells in a chunk.
    size = chunk_rows or max(_CHUNK_CELLS, min(5000 * width, 5 * _CHUNK_CELLS)) // width
    row_filter = _RowFilter(header, skip_rows, body, notes)
    records = row_filter.filter_rows(chain(head, rows))
    chunk_count = 0
    while len(frame := _build_frame(islice(records, size), is_categorical)):
        if row_filter.has_invalid_rows(pad_short_rows):
            break
        chunk_count += 1
        yield RawTable(
            frame.set_axis(header.names, axis=1),
            notes,
            is_from_file=True,
            is_text=True,
            metadata=header.build_metadata(),
            score_columns=tuple(header.names[j] for j in header.layout.score_columns),
            answer_columns=tuple(header.names[j] for j in header.layout.answer_columns),
        )
    if row_filter.has_invalid_rows(pad_short_rows):
        for _ in records:  # The error lists the rows of the whole file.
            pass
        raise row_filter.make_width_error(pad_short_rows)
    if row_filter.short_rows:
        notes.add_warning(
            f"Rows {format_values(row_filter.short_rows)} have fewer than {width} cells. The cells "
            "that they lack at the end count as empty: check that the file is complete."
        )
    if not chunk_count:
        raise ValueError(
            f"The file has no rows of answers below its header in row {header.row_number}."
        )


def _build_frame(records: Iterable[Row], is_categorical: list[bool]) -> pd.DataFrame:
    """Build columns of text from rows of equal width, hashing each cell once."""
    row_numbers: list[int] = []

    def iter_cells() -> Iterator[list[str]]:
        for number, cells in records:
            row_numbers.append(number)
            yield cells

    text_indices: dict[str, int] = defaultdict(count().__next__)
    # `array` consumes an iterator of integers faster than `np.fromiter` does.
    indices = np.asarray(
        array("I", map(text_indices.__getitem__, chain.from_iterable(iter_cells())))
    )
    texts = np.array([text if text.strip() else None for text in text_indices], dtype=object)
    columns: dict[int, Any] = {}
    is_filled = pd.notna(texts)
    for j, column in enumerate(indices.reshape(-1, len(is_categorical)).T.copy()):
        if is_categorical[j]:
            counts = np.bincount(column)
            levels = np.flatnonzero(counts * is_filled[: len(counts)])
            codes = np.full(len(counts), -1, dtype=np.min_scalar_type(-len(levels) - 1))
            codes[levels] = np.arange(len(levels))
            dtype = pd.CategoricalDtype(pd.Index(texts[levels], dtype=object))
            columns[j] = pd.Categorical.from_codes(codes.take(column), dtype=dtype, validate=False)
        else:
            columns[j] = pd.array(texts[column], dtype="str")
    return pd.DataFrame(columns, index=pd.Index(row_numbers, dtype=np.int64), copy=False)


@dataclass
class _RowFilter:
    """Drops the rows that are not people, and records those of another width than the header."""

    header: Header
    skip_rows: Collection[int]
    sample: list[list[str]]
    notes: Notes
    row_count: int = 0
    long_rows: dict[int, int] = field(default_factory=dict)
    short_rows: dict[int, int] = field(default_factory=dict)
    truncated_row: int | None = None
    has_trailing_empty_cell: bool = False

    def filter_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the people's rows, each with a cell for every column."""
        width, last_header_row = len(self.header.names), self.header.last_row_number
        summary_titles = self.header.layout.summary_titles
        has_one_column = not any(any(cells[1:]) for cells in self.sample)
        has_spaced_ids = any(" " in cells[0] for cells in self.sample if any(cells[1:]))
        empty_rows: list[Row] = []  # Between people they may be people; at the end they are not.
        number = 0
        for number, cells in rows:
            if number <= last_header_row or number in self.skip_rows or not cells:
                continue
            if cells[0] in summary_titles:
                self.notes.add_note(f"Row {number}, {format_value(cells[0])}, was left out.")
                continue
            if len(cells) != width or not cells[-1].strip():
                if "".join(cells[1:]).strip():
                    cells = self._normalize_row_width(number, cells)
                elif not (text := cells[0].strip()):
                    if len(cells) > 1 or width == 1:
                        empty_rows.append((number, [""] * width))
                    continue
                elif not has_one_column and _is_comment(text, has_spaced_ids):
                    self.notes.add_warning(
                        f"Row {number} holds only the remark "
                        f"{format_value(text)}, and was left out."
                    )
                    continue
                else:
                    cells = [cells[0]] + [""] * (width - 1)
            if empty_rows:
                yield from empty_rows
                empty_rows.clear()
            self.row_count += 1
            yield number, cells
        if number in self.short_rows:
            self.truncated_row = number
        if empty_rows:
            self.notes.add_note(f"The empty rows from row {empty_rows[0][0]} on were left out.")

    def _normalize_row_width(self, number: int, cells: list[str]) -> list[str]:
        width = len(self.header.names)
        self.has_trailing_empty_cell |= not cells[-1].strip()
        if len(cells) < width:
            self.short_rows[number] = len(cells)
        elif "".join(cells[width:]).strip():
            self.long_rows[number] = len(cells)
        return cells[:width] + [""] * (width - len(cells))

    def _get_invalid_short_rows(self, pad_short_rows: bool) -> dict[int, int]:
        """Return the short rows, unless the writer evidently omits empty cells at a row's end."""
        omits_column = (
            len(set(self.short_rows.values())) == 1 and len(self.short_rows) > self.row_count / 2
        )
        omits_empty_cells = (
            len(self.short_rows) >= 3
            and not self.has_trailing_empty_cell
            and any("" in cells[1:] for cells in self.sample if any(cells[1:]))
        )
        if pad_short_rows or omits_column:
            return {}
        if omits_empty_cells:
            return {n: self.short_rows[n] for n in [self.truncated_row] if n is not None}
        return self.short_rows

    def has_invalid_rows(self, pad_short_rows: bool) -> bool:
        """Return whether any row so far may be shifted or truncated."""
        return bool(self.long_rows or self._get_invalid_short_rows(pad_short_rows))

    def make_width_error(self, pad_short_rows: bool) -> RecoverableError:
        """Return the error that lists the rows that may be shifted or truncated."""
        short_rows = self._get_invalid_short_rows(pad_short_rows)
        if not short_rows and not self.long_rows:  # The first chunk alone showed no convention.
            short_rows = self.short_rows
        cell_counts = dict(sorted((self.long_rows | short_rows).items()))
        listing = format_values([f"row {n} has {k}" for n, k in cell_counts.items()], 12, str)
        message = (
            f"The header in row {self.header.row_number} has {len(self.header.names)} cells, but "
            f"{listing}, so answers may be shifted or cut off."
        )
        if self.truncated_row in short_rows:
            message += f" The file ends in the middle of row {self.truncated_row}."
        can_skip = len(cell_counts) <= min(_MAX_SUGGESTED_SKIPS, max(1, self.row_count / 2))
        numbers = f" {','.join(map(str, cell_counts))}" if can_skip else ""
        message += f" Correct the file, or leave the rows out with `skip_rows`{numbers}."
        if short_rows:
            message += ' If the absent cells are all at the ends of rows, set `short_rows="pad"`.'
        return RecoverableError(message, {"skip_rows": list(cell_counts)} if can_skip else None)


def _is_comment(text: str, has_spaced_ids: bool) -> bool:
    """Return whether the only cell of a row is a remark, and not an ID without answers."""
    return (
        text.startswith(("# ", "* ", "```", "---"))
        or ": " in text
        or text.count(" ") >= (5 if has_spaced_ids else 1)
    )
