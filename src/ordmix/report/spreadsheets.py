"""CSV files and Excel workbooks, in which the user's text never becomes a formula."""

import io
import math
import re
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ordmix.common.array_types import FloatArray
from ordmix.common.atomic_write import PathLike, write_atomically

if TYPE_CHECKING:
    from ordmix.charts.selection import SelectionView
    from ordmix.estimation.state import StateHolder

SHEET_ROWS = 1_048_575  # below the header
_BATCH_CELLS = 200_000
_SIGNIFICANT_DIGITS = 12
_POWERS_OF_TEN = np.longdouble(10) ** np.arange(-308, 309)

_FORMULA_SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"  # Japanese Excel also reads the full-width forms
# Depending on its locale, a spreadsheet may also start a cell after a semicolon or a tab.
_FORMULA_START = re.compile(rf"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[{_FORMULA_SIGNS}])""")
_NUMBER_OR_SIGNS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]+")
_SEPARATOR_OR_QUOTE = re.compile(r'[",;\t\r\n]')
_LEADING_SIGN = re.compile(rf"\0\s*[{_FORMULA_SIGNS}]")  # in texts that are joined by NUL


def open_csv(path: Path) -> TextIO:
    """Open a file for `write_csv`."""
    return path.open("w", encoding="utf-8", newline="")


def write_csv(frame: pd.DataFrame, file: TextIO, *, header: bool = True) -> None:
    """Write a table and its index to a text file that was opened with ``newline=""``.

    Text that a spreadsheet would run as a formula is prefixed with an apostrophe. Numbers have
    12 significant digits, except in the index, where they are exact.

    Examples
    --------
    >>> import sys
    >>> write_csv(pd.DataFrame({"fit": [-1.5, None]}, ["007", "=1+1"]), sys.stdout)
    ,fit
    007,-1.5
    '=1+1,
    """
    if header:
        file.write(_format_rows([[name] for name in _build_header(frame)]))
    batch_size = max(_BATCH_CELLS // (frame.shape[1] + 1), 1)
    for start in range(0, len(frame), batch_size):
        batch = frame.iloc[start : start + batch_size]
        columns: list[Any] = list(map(_to_python_values, _get_index_levels(batch)))
        for _, column in batch.items():
            if column.dtype.kind == "f":
                values = _round_significant(column.to_numpy(float, na_value=np.nan))
                columns.append(pa.array(values, from_pandas=True))
            elif column.dtype.kind in "iu":
                columns.append(pa.array(column))
            else:
                columns.append(_to_python_values(column))
        file.write(_format_rows(columns))


def write_workbook(
    result: "StateHolder",
    path: PathLike,
    *,
    selection: "SelectionView | None" = None,
    tables: Mapping[str, Any] | None = None,
    threshold: float = 0.65,
) -> Path:
    """Write a result's tables as an Excel workbook, with a sheet for each.

    `selection`, `tables` and `threshold` are as for `report`. A table with more rows than a sheet
    holds continues on "People 2", "People 3", ...
    """
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # These load numba, which `write_csv` does not need.
    from ordmix.analysis.item_labels import insert_item_texts
    from ordmix.estimation.state import get_state
    from ordmix.report.extensions import build_context
    from ordmix.report.workbook_tables import iter_worksheets

    context = build_context(get_state(result), selection, tables, threshold)
    # On failure xlsxwriter leaves its temporary files, which hold people's rows, undeleted.
    with (
        write_atomically(path) as temporary_path,
        tempfile.TemporaryDirectory(prefix="ordmix-") as temporary_directory,
    ):
        archive, settings = io.BytesIO(), {"constant_memory": True, "use_zip64": True}
        try:
            with Workbook(archive, settings | {"tmpdir": temporary_directory}) as book:
                for name, frame in iter_worksheets(context):
                    frame = insert_item_texts(context.state.coding, frame)
                    for number, start in enumerate(range(0, len(frame), SHEET_ROWS), start=1):
                        part = frame.iloc[start : start + SHEET_ROWS]
                        _write_sheet(book, name if number == 1 else f"{name} {number}", part)
        except FileCreateError as error:
            cause = error.args[0]
            traceback.clear_frames(cause.__traceback__)  # closes its ZipFile before `archive`
            raise OSError(cause.errno, cause.strerror, tempfile.gettempdir()) from None
        temporary_path.write_bytes(archive.getbuffer())
    return Path(path)


def _format_rows(columns: Sequence[Any]) -> str:
    """Format Arrow arrays, and lists that are written as text, as CSV rows."""
    arrays, needs_quotes = [], False
    for column in columns:
        if isinstance(column, list):
            texts = list(map(str, column))
            joined = "\0" + "\0".join(texts)
            has_separator = _SEPARATOR_OR_QUOTE.search(joined) is not None
            if has_separator or _LEADING_SIGN.search(joined):
                texts = list(map(_escape_formula, texts))
            needs_quotes |= has_separator
            column = pa.array([text or None for text in texts], pa.string())
        arrays.append(column)
    # Arrow's "needed" style quotes every text cell, so it is used only where one needs quotes.
    style, sink = "needed" if needs_quotes else "none", io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
    pyarrow.csv.write_csv(pa.table(arrays, names=[""] * len(arrays)), sink, options)
    return sink.getvalue().decode()


def _escape_formula(text: str) -> str:
    return text if _NUMBER_OR_SIGNS.fullmatch(text) else _FORMULA_START.sub("'", text)


def _round_significant(values: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        exponents = np.nan_to_num(np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
    decimals = (_SIGNIFICANT_DIGITS - 1 - exponents).clip(max=308).astype(int)
    scales = _POWERS_OF_TEN[308 + decimals]
    rounded: FloatArray = (np.rint((values * scales).astype(float)) / scales).astype(float)
    return rounded


def _write_sheet(book: Any, name: str, frame: pd.DataFrame) -> None:
    sheet, header = book.add_worksheet(name), _build_header(frame)
    bold = book.add_format({"bold": True, "bottom": 1})
    sheet.freeze_panes(1, frame.index.nlevels)
    for column, (title, cells) in enumerate(zip(header, _to_columns(frame[:100]), strict=True)):
        widths = [len(cell) for cell in [title, *cells] if isinstance(cell, str)]
        sheet.set_column(column, column, min(max(10, *widths) + 2, 100))
        _write_text(sheet, 0, column, title, bold)
    batch_size = max(_BATCH_CELLS // len(header), 1)
    for start in range(0, len(frame), batch_size):
        rows = zip(*_to_columns(frame.iloc[start : start + batch_size]), strict=True)
        for row, values in enumerate(rows, start=start + 1):
            for column, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif _is_excel_number(value):
                    sheet.write_number(row, column, value)
                elif value != "":
                    _write_text(sheet, row, column, str(value))


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # xlsxwriter would treat this as its own rich-text XML, and copy it unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


def _is_excel_number(value: object) -> bool:
    """Return whether Excel can store `value` exactly. It keeps 15 digits of an integer."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and abs(value) < 10**15


def _build_header(frame: pd.DataFrame) -> list[str]:
    names = [*frame.index.names, *frame.columns]
    parts = [name if isinstance(name, tuple) else [name] for name in names]
    return [" ".join(str(part) for part in name if part is not None) for name in parts]


def _get_index_levels(frame: pd.DataFrame) -> list[pd.Index]:
    return [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]


def _to_columns(frame: pd.DataFrame) -> list[list[Any]]:
    columns: list[pd.Series | pd.Index] = [*_get_index_levels(frame)]
    return list(map(_to_python_values, columns + [column for _, column in frame.items()]))


def _to_python_values(column: pd.Series | pd.Index) -> list[Any]:
    """Convert to Python scalars, with "" for a missing value."""
    values = column.tolist()
    for row in np.flatnonzero(column.isna()).tolist():
        values[row] = ""
    return values
