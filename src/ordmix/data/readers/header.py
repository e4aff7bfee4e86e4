"""Find the header among the first rows of a text file or a worksheet."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

from ordmix.common import limits
from ordmix.common.formatting import format_values
from ordmix.data.cells import parse_code
from ordmix.data.messages import Notes, RecoverableError
from ordmix.data.readers.export_layouts import Layout, match_layout
from ordmix.data.readers.raw_table import UNNAMED_PREFIX, ColumnMetadata, deduplicate_names

type Row = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""

_MAX_LAYOUT_OFFSET = 10


@dataclass(frozen=True)
class Header:
    """The column names, and the numbers of the first and last header rows (0 for none)."""

    names: list[Hashable]
    row_number: int
    last_row_number: int
    layout: Layout

    def build_metadata(self) -> dict[Hashable, ColumnMetadata]:
        """Return the question texts and full marks that the header holds, by column."""
        texts, maxima = self.layout.question_texts, self.layout.maximum_scores
        return {
            name: ColumnMetadata(text=texts.get(j) or None, maximum_score=maxima.get(j))
            for j, name in enumerate(self.names)
            if j in texts or j in maxima
        }


def parse_header(sample: list[Row], header_row: int | None, notes: Notes) -> Header:
    """Read the header in row `header_row`, or find it. `sample` holds the first non-empty rows."""
    column_count = max(len(cells) for _, cells in sample)
    if header_row == 0:
        limits.require_at_most(column_count, limits.MAX_COLUMNS, "columns")
        return Header([f"V{j + 1}" for j in range(column_count)], 0, 0, Layout("", ()))
    numbers = [number for number, _ in sample]
    if header_row is not None and header_row not in numbers:
        raise ValueError(f"`header_row` is {header_row}, but that row is empty or skipped.")
    candidates = range(len(sample))[:_MAX_LAYOUT_OFFSET]
    if header_row is not None:
        candidates = range(numbers.index(header_row), numbers.index(header_row) + 1)
    for index in candidates:
        if layout := match_layout(sample[index][1], [x for _, x in sample[index + 1 : index + 3]]):
            break
    else:
        index = _find_header_index(sample) if header_row is None else candidates[0]
        layout = Layout("", sample[index][1])
    if header_row is None and index:
        notes.add_note(f"The header is in row {numbers[index]}; the rows above it were left out.")
    body_index = index + 1 + layout.extra_header_row_count
    if extra_rows := numbers[index + 1 : body_index]:
        notes.add_note(
            f"The further header rows from {layout.tool} ({format_values(extra_rows)}) are not "
            "read as people."
        )
    names = _fill_column_names(list(layout.names), [cells for _, cells in sample[body_index:]])
    limits.require_at_most(len(names), limits.MAX_COLUMNS, "columns")
    return Header(names, numbers[index], numbers[body_index - 1], layout)


def _fill_column_names(names: list[str], body: list[list[str]]) -> list[Hashable]:
    """Name every column that has values, and drop the empty columns at the end."""
    if body and {len(cells) for cells in body} == {len(names) + 1} and any(x[-1] for x in body):
        names = ["", *names]  # R writes no header above its row names.
    used_width = max(map(_count_used_cells, [names, *body]))
    return deduplicate_names(
        [x or f"{UNNAMED_PREFIX}{j}" for j, x in enumerate(names[:used_width])]
    )


def _count_used_cells(cells: list[str]) -> int:
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j]), 0)


def _find_header_index(sample: list[Row]) -> int:
    """Find the first row that is about as full as any; titles and export details are not."""
    rows = [row for row in sample if not row[1][0].startswith("# ")] or sample
    filled_counts = [sum(map(bool, cells)) + (not cells[0]) for _, cells in rows]
    maximum = max(filled_counts)
    index = next(
        k for k, n in enumerate(filled_counts) if n == maximum or n > max(2, 0.7 * maximum)
    )
    # In a narrow table, export details can be as full as the header below them.
    while index + 2 < len(rows):
        (number, cells), (next_number, next_cells) = rows[index : index + 2]
        is_detached = (
            next_number > number + 1 or filled_counts[index] < maximum or cells[0].endswith(":")
        )
        if (
            not is_detached
            or filled_counts[index + 1] < maximum
            or not _is_header(next_cells, rows)
        ):
            break
        index += 1
    if not _contains_answers(rows[index][1], rows[index + 1 :]):
        return sample.index(rows[index])
    if index and filled_counts[index - 1] > 1 and not _contains_answers(rows[index - 1][1], rows):
        return sample.index(rows[index - 1])
    number, cells = rows[index]
    is_certain = index == 0 and any(row[1:] == cells[1:] or row[0].isdigit() for _, row in rows[1:])
    raise RecoverableError(
        f"Row {number} holds {format_values(cells, max_count=5)}, which look like answers and not "
        "like column names. Set `header_row` to 0 if the file has no header, or else to the "
        "header's row number.",
        {"header_row": 0} if is_certain and cells[0].isdigit() else None,
    )


def _is_header(cells: list[str], rows: list[Row]) -> bool:
    """Return whether a row holds only distinct words, most of which no other row has."""
    names = [parse_code(cell) for cell in cells if cell]
    are_words = all(isinstance(name, str) for name in names)
    return are_words and len(set(names)) == len(names) and not _contains_answers(cells, rows)


def _contains_answers(cells: list[str], rows: list[Row]) -> bool:
    """Return whether a row's cells resemble those of the other rows, as column names do not."""
    others = [row for _, row in rows if row is not cells]
    numbers = [code for code in map(parse_code, cells) if isinstance(code, int | float)]
    is_recurring = [
        any(j < len(row) and row[j] == cell for row in others)
        for j, cell in enumerate(cells)
        if cell
    ]
    if len(numbers) > 1 and all(high == low + 1 for low, high in pairwise(numbers)):
        return len(numbers) < 4 and sum(is_recurring) >= len(numbers)  # Items are often numbered.
    if not numbers and len(set(cells)) == len(cells) and cells in others:
        return False  # Concatenated files repeat their header.
    return (
        sum(is_recurring) >= len(is_recurring) / 2
        or len(set(numbers)) < len(numbers) / 2
        or (len(numbers) == len(cells) and any(isinstance(x, float) for x in numbers))
    )
