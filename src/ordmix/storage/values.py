"""The user's own values, such as IDs, as JSON that gives them back equal.

Numbers, text and None stand as themselves, and a tuple as a list. Any other value is an object
with one key, its type, such as `{"date": "2026-05-01"}`.
"""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from ordmix.storage.schema_v2 import Values

# A subclass stands before its base.
_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "period": (pd.Period, pd.Period),
    "uuid": (UUID, UUID),
    "decimal": (Decimal, Decimal),
}


def encode_value(value: Any) -> Any:
    """Return `value` as JSON. One of a type that is not listed above becomes its text."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple):
        return list(map(encode_value, value))
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.number | np.bool_):
        return value.item()
    names = (name for name, (kind, _) in _TYPES.items() if isinstance(value, kind))
    return {name: str(value)} if (name := next(names, None)) else str(value)


def decode_value(value: Any) -> Any:
    if isinstance(value, dict):
        [(name, text)] = value.items()
        return _TYPES[name][1](text)
    return tuple(map(decode_value, value)) if isinstance(value, list) else value


def encode_values(column: pd.Series | pd.Index) -> Values:
    name, values = encode_value(column.name), list(map(encode_value, column.tolist()))
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = list(map(encode_value, column.dtype.categories.tolist()))
        return Values(name=name, levels=levels, values=values)
    return Values(name=name, dtype=str(column.dtype), values=values)


def decode_values(saved: Values) -> pd.Index:
    name, values = decode_value(saved.name), list(map(decode_value, saved.values))
    if saved.levels is not None:
        return pd.CategoricalIndex(values, list(map(decode_value, saved.levels)), name=name)
    dtype: Any = saved.dtype
    return pd.Index(values, dtype, name=name, tupleize_cols=False)
