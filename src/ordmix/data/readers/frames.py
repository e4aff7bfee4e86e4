"""Convert DataFrames, Arrow tables and arrays to a `RawTable`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.formatting import format_values
from ordmix.data.readers.raw_table import RawTable, deduplicate_names


def convert_to_table(data: Any, item_names: Sequence[Hashable] = ()) -> RawTable:
    """Wrap a pandas or polars DataFrame, an Arrow table or a 2-D array.

    An array's columns take `item_names`, if any are given.
    """
    if isinstance(data, pd.DataFrame):
        frame = data
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        import pyarrow as pa

        frame = convert_arrow_table(pa.table(data))
    else:
        frame = _convert_array(data, item_names)
    limits.require_at_most(len(frame), limits.MAX_ROWS, "rows")
    names = frame.columns.tolist()
    if not (all(type(name) in (str, int) for name in names) and frame.columns.is_unique):
        names = [int(x) if isinstance(x, int | np.integer) else str(x) for x in names]
        frame = frame.set_axis(deduplicate_names(names), axis=1)
    dtypes = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    if arrow_columns := [name for name, dtype in dtypes if isinstance(dtype, pd.ArrowDtype)]:
        frame = frame.copy(deep=False)
        for name in arrow_columns:
            frame[name] = _convert_arrow_array(frame[name].array)
    if isinstance(frame.index.dtype, pd.ArrowDtype):
        index = pd.Index(_convert_arrow_array(frame.index.array), name=frame.index.name)
        frame = frame.set_axis(index)
    return RawTable(frame)


def convert_arrow_table(table: Any) -> pd.DataFrame:
    """Convert to pandas' default dtypes, except that integers with nulls stay exact."""
    import pyarrow as pa

    nullable_types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    has_nulls = any(x.null_count and x.type in nullable_types for x in table.columns)
    # pandas cannot convert a dictionary whose indices are unsigned, as those of polars are.
    fields = [
        x.with_type(pa.dictionary(pa.int32(), pa.large_string(), x.type.ordered))
        if pa.types.is_dictionary(x.type) and pa.types.is_unsigned_integer(x.type.index_type)
        else x
        for x in table.schema
    ]
    table = table.cast(pa.schema(fields, table.schema.metadata))
    frame: pd.DataFrame = table.to_pandas(types_mapper=nullable_types.get if has_nulls else None)
    return frame


def _convert_arrow_array(array: Any) -> Any:
    import pyarrow as pa

    return convert_arrow_table(pa.table({"values": pa.array(array)}))["values"].array


def _convert_array(data: Any, item_names: Sequence[Hashable]) -> pd.DataFrame:
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    elif isinstance(data, list | tuple):
        data = np.array(data, dtype=object)
    if not isinstance(data, np.ndarray):
        raise TypeError(
            f"The answers must be Responses, a pandas or polars DataFrame or a 2-D array, not "
            f"{type(data)}. om.read_responses reads a file."
        )
    if data.ndim != 2:
        raise ValueError(
            "The answers need a row per person and a column per item, "
            f"but their shape is {data.shape}."
        )
    if len(item_names) == data.shape[1] and set(item_names) != set(range(len(item_names))):
        return pd.DataFrame(data, columns=list(item_names), copy=False)
    if any(isinstance(name, str) for name in item_names):
        raise ValueError(
            f"The array has {data.shape[1]:,} columns for the {len(item_names):,} fitted items, "
            f"{format_values(item_names)}. Give those in order, or a DataFrame with named columns."
        )
    return pd.DataFrame(data, copy=False)
