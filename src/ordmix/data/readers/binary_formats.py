"""Read Parquet and Feather files with pyarrow, and SPSS, Stata and SAS files with pyreadstat."""

import importlib
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ordmix.common import limits
from ordmix.data.alignment import is_default_index
from ordmix.data.cells import Code, parse_code, sort_codes
from ordmix.data.readers.frames import convert_arrow_table, convert_to_table
from ordmix.data.readers.raw_table import ColumnMetadata, RawTable

ARROW_SUFFIXES = (".parquet", ".pq", ".feather", ".arrow")
# pyreadstat's function, and whether it takes `user_missing` and `encoding`.
_READSTAT_FORMATS = {
    ".sav": ("read_sav", True, True),
    ".zsav": ("read_sav", True, True),
    ".dta": ("read_dta", True, True),
    ".sas7bdat": ("read_sas7bdat", True, True),
    ".xpt": ("read_xport", False, True),
    ".por": ("read_por", False, False),
}
BINARY_SUFFIXES = (*ARROW_SUFFIXES, *_READSTAT_FORMATS)


def has_encoding_option(suffix: str) -> bool:
    """Return whether the reader of a binary format takes an `encoding`."""
    return suffix in _READSTAT_FORMATS and _READSTAT_FORMATS[suffix][2]


def read_binary_table(path: Path, encoding: str | None) -> RawTable:
    """Read a whole file. Its rows are numbered from 1."""
    suffix = path.suffix.lower()
    try:
        importlib.import_module("pyarrow" if suffix in ARROW_SUFFIXES else "pyreadstat")
    except ImportError as error:
        raise ImportError(
            f"Reading {path.suffix} files needs {error.name}. In ordmix's directory, run: "
            'pip install ".[files]"'
        ) from None
    try:
        frame, metadata = (
            (_read_arrow(path), {}) if suffix in ARROW_SUFFIXES else _read_readstat(path, encoding)
        )
    except MemoryError:
        raise
    except Exception as error:  # Each library has its own hierarchy of errors.
        raise ValueError(f"{path.name!r} cannot be read as {path.suffix}: {error}") from None
    if not is_default_index(frame.index):
        frame = frame.reset_index()
    table = convert_to_table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
    return replace(table, is_from_file=True, metadata=metadata)


def _read_arrow(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in (".feather", ".arrow"):
        import pyarrow.ipc

        with pyarrow.ipc.open_file(str(path)) as reader:
            return convert_arrow_table(reader.read_all())
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        limits.require_at_most(file.metadata.num_rows, limits.MAX_ROWS, "rows")
        return convert_arrow_table(file.read())


def _read_readstat(
    path: Path, encoding: str | None
) -> tuple[pd.DataFrame, dict[Hashable, ColumnMetadata]]:
    import pyreadstat

    function_name, has_user_missing, _ = _READSTAT_FORMATS[path.suffix.lower()]
    arguments: dict[str, Any] = {"user_missing": True} if has_user_missing else {}
    if encoding is not None:
        arguments["encoding"] = encoding
    frame, header = getattr(pyreadstat, function_name)(str(path), **arguments)
    return frame, {
        name: ColumnMetadata(
            value_labels={
                code: label
                for cell, label in header.variable_value_labels.get(name, {}).items()
                if (code := cell if isinstance(cell, str) else parse_code(cell)) is not None
            },
            missing_codes=_find_missing_codes(frame[name], header),
            text=header.column_names_to_labels.get(name) or None,
        )
        for name in frame.columns
    }


def _find_missing_codes(column: pd.Series, header: Any) -> tuple[Code, ...]:
    """List the declared missing values. Of a declared range, list the values that occur."""
    cells = list(header.missing_user_values.get(column.name, []))
    for bounds in header.missing_ranges.get(column.name, []):
        low, high = (bounds["lo"], bounds["hi"]) if isinstance(bounds, dict) else (bounds, bounds)
        cells += [low] if low == high else column[column.between(low, high)].unique().tolist()
    return sort_codes({code for cell in cells if (code := parse_code(cell)) is not None})
