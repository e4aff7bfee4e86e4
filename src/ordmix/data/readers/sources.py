"""Open a source of any supported format as one `RawTable`, or as a stream of them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ordmix.common import limits
from ordmix.common.validation import check_choice
from ordmix.data.messages import Notes
from ordmix.data.option_syntax import parse_row_numbers
from ordmix.data.readers.binary_formats import (
    BINARY_SUFFIXES,
    has_encoding_option,
    read_binary_table,
)
from ordmix.data.readers.delimited_text import count_lines, iter_text_rows
from ordmix.data.readers.frames import convert_to_table
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.readers.rows import iter_row_tables
from ordmix.data.readers.workbooks import load_worksheet

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LINE_COUNT_THRESHOLD = 100_000


@dataclass(frozen=True)
class Source:
    """A file, a DataFrame or an array, and how to find its table. See `read_responses`."""

    data: Any
    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: str | int | None = None
    skip_rows: Any = None
    short_rows: str | None = None

    @classmethod
    def from_memory(cls, data: Any) -> Self:
        """Return the source of a DataFrame or an array. A path is a `TypeError`."""
        if isinstance(data, str | os.PathLike):
            raise TypeError(
                f"Expected a table, not the path {data!r}. om.read_responses reads a file."
            )
        return cls(data)

    def reject_other_options(self, description: str, *allowed_options: str) -> None:
        """Raise `ValueError` for an option that has no effect on this kind of source."""
        for option, value in vars(self).items():
            if value is not None and option not in ("data", *allowed_options):
                raise ValueError(f"`{option}` has no effect on {description}.")


def read_table(source: Source, notes: Notes | None = None) -> RawTable:
    """Read the whole table."""
    tables, row_count = [], 0
    for table in iter_tables(source, notes=notes):
        tables.append(table)
        previous_count, row_count = row_count, row_count + len(table.frame)
        if previous_count < _LINE_COUNT_THRESHOLD <= row_count and table.is_text:
            _reject_long_file(Path(source.data).expanduser())
        limits.require_at_most(row_count, limits.MAX_ROWS, "rows")
        limits.require_memory(2 * row_count * table.frame.shape[1], "Reading the file")
    if len(tables) == 1:
        return tables[0]
    frames = [table.frame for table in tables]
    columns = {name: _concatenate_column([x[name] for x in frames]) for name in tables[0].columns}
    index = pd.Index(np.concatenate([frame.index for frame in frames]))
    metadata = {name: value for table in tables for name, value in table.metadata.items()}
    return replace(tables[0], frame=pd.DataFrame(columns, index, copy=False), metadata=metadata)


def _reject_long_file(path: Path) -> None:
    """Count the lines of a large text file before parsing them, which is far slower."""
    if path.suffix.lower() not in _WORKBOOK_SUFFIXES:
        try:
            row_count = count_lines(path, limits.MAX_ROWS + 1) - 1
        except Exception:  # The parser reports a damaged file when it reaches the damage.
            return
        limits.require_at_most(row_count, limits.MAX_ROWS, "rows")


def _concatenate_column(parts: list[Any]) -> Any:
    if isinstance(parts[0].dtype, pd.CategoricalDtype):
        return union_categoricals(parts)
    return pd.concat(parts).array


def iter_tables(
    source: Source, chunk_rows: int | None = None, notes: Notes | None = None
) -> Iterator[RawTable]:
    """Yield the table in chunks of rows. Only delimited text is read a chunk at a time."""
    notes = Notes() if notes is None else notes
    if not isinstance(source.data, str | os.PathLike):
        source.reject_other_options("a DataFrame or an array")
        yield from _split_table(replace(convert_to_table(source.data), notes=notes), chunk_rows)
        return
    path = Path(source.data).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    suffix, skip_rows = path.suffix.lower(), parse_row_numbers(source.skip_rows)
    if suffix in BINARY_SUFFIXES:
        allowed = ["skip_rows", "encoding"] if has_encoding_option(suffix) else ["skip_rows"]
        source.reject_other_options(f"a {path.suffix} file", *allowed)
        table = replace(read_binary_table(path, source.encoding), notes=notes)
        table = table.take(~table.frame.index.isin(skip_rows)) if skip_rows else table
        yield from _split_table(table, chunk_rows)
        return

    header_row = _parse_header_row(source.header_row)
    build_tables = partial(
        iter_row_tables,
        notes=notes,
        header_row=header_row,
        skip_rows=skip_rows,
        chunk_rows=chunk_rows,
    )
    if suffix in _WORKBOOK_SUFFIXES:
        source.reject_other_options("a workbook", "sheet", "header_row", "skip_rows")
        worksheet = load_worksheet(path, source.sheet, notes)
        yield from map(worksheet.attach_messages, build_tables(worksheet.iter_rows()))
    else:
        allowed = ["encoding", "separator", "header_row", "skip_rows", "short_rows"]
        source.reject_other_options("a text file", *allowed)
        check_choice("short_rows", source.short_rows or "error", ("error", "pad"))
        rows = iter_text_rows(path, source.encoding, _parse_separator(source.separator), header_row)
        yield from build_tables(rows, pad_short_rows=source.short_rows == "pad")


def _split_table(table: RawTable, chunk_rows: int | None) -> Iterator[RawTable]:
    if chunk_rows is None:
        yield table
    else:
        for start in range(0, len(table.frame), chunk_rows):
            yield table.take(slice(start, start + chunk_rows))


def _parse_separator(spec: str | None) -> str | None:
    separator = "\t" if spec in ("tab", r"\t") else spec
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"`separator` must be one character or 'tab', not {spec!r}.")
    return separator


def _parse_header_row(spec: str | int | None) -> int | None:
    if spec is not None and not str(spec).isdecimal():
        raise ValueError(f"`header_row` must be a row number, or 0 for no header, not {spec!r}.")
    return None if spec is None else int(spec)
