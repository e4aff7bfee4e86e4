"""Decide whether a column beside the items holds numbers or named levels."""

from collections.abc import Collection

import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.data.cells import Code, factorize_cells, is_blank
from ordmix.data.encoding.labels import encode_names
from ordmix.data.encoding.numbers import parse_numbers, parse_numeric_cells
from ordmix.data.readers.raw_table import RawTable


def encode_variable(
    column: pd.Series, description: str, table: RawTable, missing: Collection[Code] = ()
) -> FloatArray | pd.Categorical:
    """Return numbers if most of the column's distinct values are numbers, else named levels."""
    if column.dtype.kind in "mM":
        raise ValueError(f"{description} holds times. Turn them into numbers or groups.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return encode_names(column, description, missing)
    if column.dtype.kind not in "biuf":
        codes = [x for x in parse_numeric_cells(factorize_cells(column)[1]) if not is_blank(x)]
        words = [code for code in codes if isinstance(code, str) and code not in missing]
        is_short_scale = len(codes) <= 6 and any(word[0].isalnum() for word in words)  # 1, 2, 3+
        if is_short_scale or len(words) > len(codes) / 2:
            return encode_names(column, description, missing)
    return parse_numbers(column, table, description, missing)


def parse_text_column(column: pd.Series, description: str, table: RawTable) -> pd.Series:
    """Parse text as numbers or trimmed names. Codes with leading zeros, such as 007, are names."""
    if column.dtype.kind not in "OT" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    is_padded = column.astype("str").str.fullmatch(r"0\d+").any()
    values = (
        encode_names(column, description, ())
        if is_padded
        else encode_variable(column, description, table)
    )
    parsed = pd.Series(values, column.index, name=column.name)
    is_integer = parsed.dtype.kind == "f" and bool(
        (parsed.eq(parsed.round()) & (parsed.abs() < 2**53)).all()
    )
    return parsed.astype("int64") if is_integer else parsed
