"""DataFrames as formatted tables for a page."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.charts.style import measure_text_width
from ordmix.common.array_types import FloatArray
from ordmix.report.formatting import Format, format_optional

MAX_CELLS = 4_000
MAX_SHADE = 9
_PAGE_WIDTH = 108  # in characters of a table, on paper or a wide screen
_MIN_ROWS_PER_PART = 10


type ColumnFormats = dict[Any, tuple[str, Format]]  # column -> (heading, format)


class Cell(NamedTuple):
    text: str
    shade: int = 0  # from -MAX_SHADE (orange) to MAX_SHADE (blue)
    detail: str = ""  # a smaller second line, such as an interval
    is_text: bool = False  # whether it is left-aligned and may wrap


class FormattedTable(NamedTuple):
    """Column headings, starting with that of the row names, and each row's name and cells.

    A row without cells is a subheading.
    """

    headings: list[str]
    rows: list[tuple[str, list[Cell]]]
    hidden_row_count: int = 0
    has_rotated_headings: bool = False

    @property
    def parts(self) -> list[list[tuple[str, list[Cell]]]]:
        """The rows, split into parts that fit side by side."""
        headings = self.headings[:1] if self.has_rotated_headings else self.headings
        lines = [
            headings,
            *([name, *(cell.detail or cell.text for cell in cells)] for name, cells in self.rows),
        ]
        columns = zip_longest(*lines, fillvalue="")
        width = sum(max(map(measure_text_width, column)) + 3 for column in columns)
        has_subheadings = not all(cells for _, cells in self.rows)
        return split_rows(self.rows, width, lambda row: not (has_subheadings and row[1]))


def build_column_table(
    frame: pd.DataFrame,
    row_heading: str,
    columns: Mapping[Any, tuple[str, Format]],
    max_rows: int = 100,
) -> FormattedTable:
    """Format those of `columns`, {key: (heading, format)}, that `frame` has.

    A column whose format is `str` is left-aligned and may wrap.
    """
    present = {key: value for key, value in columns.items() if key in frame}
    cells = [
        [
            Cell(format_optional(value, value_format), is_text=value_format is str)
            for value in frame[key].iloc[:max_rows].tolist()
        ]
        for key, (_, value_format) in present.items()
    ]
    headings = [row_heading, *(heading for heading, _ in present.values())]
    names = _format_index(frame.index[:max_rows])
    rows = zip(names, map(list, zip(*cells, strict=True)), strict=True)
    return FormattedTable(headings, list(rows), max(len(frame) - max_rows, 0))


def build_shaded_table(
    frame: pd.DataFrame,
    row_heading: str,
    value_format: Format,
    intensity: FloatArray,
    max_rows: int = 100,
) -> FormattedTable:
    """Format a table of one quantity, shaded by `intensity`, from -1 (orange) to 1 (blue)."""
    max_rows = min(max_rows, MAX_CELLS // frame.shape[1])
    values, shades = frame.to_numpy()[:max_rows].tolist(), _to_shades(intensity[:max_rows])
    cells = [
        [
            Cell(format_optional(value, value_format), shade)
            for value, shade in zip(*row, strict=True)
        ]
        for row in zip(values, shades, strict=True)
    ]
    rows = zip(_format_index(frame.index[:max_rows]), cells, strict=True)
    names = list(map(str, frame.columns))
    hidden_row_count = max(len(frame) - max_rows, 0)
    return FormattedTable(
        [row_heading, *names], list(rows), hidden_row_count, has_long_names(names)
    )


def build_interval_table(
    estimates: pd.DataFrame,
    row_heading: str,
    value_format: Format,
    is_shaded: bool = False,
    max_rows: int = 100,
) -> FormattedTable:
    """Format each `estimate` over its `lower` and `upper` bounds.

    The last level of the MultiIndex gives the columns. `is_shaded` suits proportions.
    """
    row_keys, column_keys = estimates.droplevel(-1).index, estimates.index.get_level_values(-1)
    row_names, column_names = row_keys.unique(), column_keys.unique()
    values = np.full((3, len(row_names), len(column_names)), np.nan)
    indices = row_names.get_indexer(row_keys), column_names.get_indexer(column_keys)
    values[:, *indices] = estimates[["estimate", "lower", "upper"]].to_numpy(float).T
    frame = pd.DataFrame(values[0], row_names, column_names)
    table = build_shaded_table(frame, row_heading, value_format, values[0] * is_shaded, max_rows)
    for (_, cells), bounds in zip(table.rows, values[1:].transpose(1, 2, 0), strict=False):
        for index in np.flatnonzero(~np.isnan(bounds).any(axis=1)):
            lower, upper = (format_optional(bound, value_format) for bound in bounds[index])
            cells[index] = cells[index]._replace(detail=f"{lower} to {upper}" * (lower != upper))
    return table._replace(has_rotated_headings=False)


def _to_shades(intensity: FloatArray) -> Any:
    """Convert values from -1 to 1 to nested lists of `Cell.shade`."""
    return np.rint(MAX_SHADE * np.nan_to_num(intensity).clip(-1, 1)).astype(int).tolist()


def split_rows[T](rows: Sequence[T], width: int, can_start: Callable[[T], bool]) -> list[list[T]]:
    """Split a long table, `width` characters wide, into parts that start where `can_start`."""
    part_count = max(min(_PAGE_WIDTH // (width + 3), len(rows) // _MIN_ROWS_PER_PART), 1)
    starts = [0, *(index for index, row in enumerate(rows) if can_start(row))]
    targets = (math.ceil(len(rows) * part / part_count) for part in range(part_count))
    cuts = {starts[np.abs(np.subtract(starts, target)).argmin()] for target in targets}
    return [list(rows[start:end]) for start, end in pairwise([*sorted(cuts), len(rows)])]


def has_long_names(names: Sequence[str]) -> bool:
    """Return whether column headings must be rotated to keep the columns narrow."""
    return any(measure_text_width(name) > max(5, 36 // len(names)) for name in names)


def _format_index(index: pd.Index) -> list[str]:
    keys = index if isinstance(index, pd.MultiIndex) else [[name] for name in index]
    return [" · ".join(map(str, key)) for key in keys]
