"""Match values to rows by ID."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_values

type Coverage = Literal["all", "subset", "any"]
"""Which IDs the values must have: every row's; those or else only the rows'; or any."""


def is_default_index(index: pd.Index) -> bool:
    """Return whether an index holds pandas' row numbers: integers without a name."""
    return index.name is None and index.dtype.kind in "iu"


def align_by_id[T: (pd.Series, pd.DataFrame)](
    values: T,
    ids: pd.Index,
    name: str,
    *,
    coverage: Coverage = "all",
    allow_positional: bool = False,
) -> T:
    """Reorder `values` to follow `ids`, with missing values for the IDs that they lack.

    IDs of different types are compared as text, because a file's IDs are text. Row numbers are
    never matched to IDs, which often count from 1 and would shift every row.

    Parameters
    ----------
    name
        The argument that holds `values`, for error messages.
    coverage
        ``"all"`` requires a value for every row. ``"subset"`` also accepts values for some of the
        rows, if every value has a row. ``"any"`` accepts any overlap.
    allow_positional
        If one side has IDs and the other the row numbers 0, 1, ..., match by position.

    Examples
    --------
    >>> align_by_id(pd.Series({"b": 2, "a": 1}), pd.Index(["a", "b"]), "outcome").tolist()
    [1, 2]
    """
    source, target = values.index, ids
    if source.equals(target):
        return values.set_axis(ids)
    if is_default_index(source) != is_default_index(target):
        row_numbers = source if is_default_index(source) else target
        if allow_positional and row_numbers.equals(pd.RangeIndex(len(row_numbers))):
            _check_length(len(source), len(target), name)
            return values.set_axis(ids)
        raise ValueError(
            f"`{name}` cannot be matched to the rows: one side has IDs, and the other only "
            "pandas' row numbers. Index both by ID, under a name, or pass its `.to_numpy()` if it "
            "has a value for every row, in order."
        )
    if source.dtype != target.dtype:
        source, target = format_ids(source), format_ids(target)
    if not source.is_unique or (coverage == "any" and not target.is_unique):
        raise ValueError(f"`{name}` cannot be matched to the rows, because some IDs repeat.")
    is_found = target.isin(source)
    if not (
        coverage == "any" or is_found.all() or (coverage == "subset" and source.isin(target).all())
    ):
        raise ValueError(
            f"`{name}` cannot be matched to the rows: its index has {format_values(source[:3])}, "
            f"... and lacks the IDs {format_values(target[~is_found], max_count=3)}. Index it by "
            "ID, or pass its `.to_numpy()` if it is in the rows' order."
        )
    return values.set_axis(source).reindex(target).set_axis(ids)


def align_values(
    values: Any, indexes: Sequence[pd.Index], name: str, coverage: Coverage = "all"
) -> pd.DataFrame:
    """Return `values` in row order: by ID for pandas objects and mappings, else by position.

    `indexes` are the alternative ways to identify the rows. The last one holds the IDs. A mapping
    whose values are collections holds columns; any other maps IDs to values.
    """
    if isinstance(values, Mapping):
        if any(map(pd.api.types.is_list_like, values.values())):
            values = pd.DataFrame(values)
        else:
            values = pd.Series(values)
            values.index.name = indexes[-1].name  # The keys are IDs, and not row numbers.
    if not isinstance(values, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(values.to_pandas() if hasattr(values, "to_pandas") else values)
        _check_length(len(frame), len(indexes[-1]), name)
        return frame.set_axis(indexes[-1])
    frame = pd.DataFrame(values)
    if any(frame.index.equals(index) for index in indexes):
        return frame.set_axis(indexes[-1])
    comparable = [x for x in indexes if is_default_index(x) == is_default_index(frame.index)]
    *alternatives, last = comparable or indexes
    for index in alternatives:
        try:
            return align_by_id(frame, index, name, coverage=coverage).set_axis(indexes[-1])
        except ValueError:
            continue
    return align_by_id(frame, last, name, coverage=coverage).set_axis(indexes[-1])


def _check_length(value_count: int, row_count: int, name: str) -> None:
    if value_count != row_count:
        raise ValueError(f"`{name}` has {value_count:,} values for {row_count:,} rows.")


def format_ids(ids: pd.Index) -> pd.Index:
    """Return IDs as text, with 1.0 as "1"."""
    if ids.dtype.kind == "f" and np.array_equal(ids, np.rint(ids.to_numpy(float))):
        ids = ids.astype(np.int64)
    text: pd.Index = ids.to_flat_index().astype(str)
    return text
