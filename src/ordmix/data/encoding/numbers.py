"""Parse columns of continuous numbers."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value
from ordmix.data.cells import Code, factorize_cells, is_blank, normalize_text, parse_code
from ordmix.data.readers.raw_table import RawTable

_THREE_DECIMALS = re.compile(r"[+-]?\d+,\d{3}")
# By decimal mark: numbers with thousands separators, such as 1,234.5 and 1.234,5.
_GROUPED_NUMBERS = {
    ".": re.compile(r"[+-]?\d{1,3}([,' \u202f]\d{3})+(?P<decimals>\.\d+)?"),
    ",": re.compile(r"[+-]?\d{1,3}([.' \u202f]\d{3})+(?P<decimals>,\d+)?"),
}


def parse_numbers(
    column: pd.Series, table: RawTable, description: str, missing: Collection[Code] = ()
) -> FloatArray:
    """Return a column's finite numbers, with NaN for empty cells and `missing` codes."""
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        numbers[np.isin(numbers, [code for code in missing if not isinstance(code, str)])] = np.nan
    else:
        indices, cells = factorize_cells(column)
        values = [
            np.nan if is_blank(code) or code in missing else np.inf if type(code) is str else code
            for code in parse_numeric_cells(cells)
        ]
        numbers = np.array(values, dtype=np.float64)[indices]
    if (is_invalid := np.isinf(numbers)).any():
        row = int(is_invalid.argmax())
        raise ValueError(
            f"{description} has {format_value(column.iloc[row])} in {table.describe_row(row)}, "
            "which is not a plain finite number. Write it without units or thousands separators; "
            f"if the row is not a person, {table.describe_row_removal([row])}."
        )
    return numbers


def parse_numeric_cells(cells: list[object]) -> list[Code | None]:
    """Parse a column's cells. 1,234 is a number if other cells show what its comma means."""
    codes = [parse_code(cell) for cell in cells]
    words = [code for code in codes if isinstance(code, str)]
    for decimal_mark, pattern in _GROUPED_NUMBERS.items():
        if any(match["decimals"] for match in filter(None, map(pattern.fullmatch, words))):
            texts = [normalize_text(cell) if isinstance(cell, str) else "" for cell in cells]
            return [
                parse_code(re.sub(rf"[^\d+\-{decimal_mark}]", "", text).replace(",", "."))
                if pattern.fullmatch(text)
                else code
                for text, code in zip(texts, codes, strict=True)
            ]
    pairs = zip(cells, codes, strict=True)
    if not any(type(cell) is str and "," in cell and type(code) is not str for cell, code in pairs):
        return codes
    return [
        parse_code(code.replace(",", "."))
        if isinstance(code, str) and _THREE_DECIMALS.fullmatch(code)
        else code
        for code in codes
    ]
