"""The groups, outcomes and covariates of a second step, matched to the fitted rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.common.array_types import IntArray
from ordmix.common.exceptions import DataWarning, emit_warning
from ordmix.common.formatting import format_count, format_values
from ordmix.estimation.state import FitState


class GroupedRows(NamedTuple):
    """The fitted rows that have a group."""

    rows: IntArray
    indices: IntArray  # of each such row's group in `names`
    names: pd.Index
    n_excluded: int  # fitted rows without a group


def select_complete_rows(
    state: FitState, values: pd.DataFrame, argument: str
) -> tuple[IntArray, int]:
    """Return the fitted rows that have a value, and the number that lack one, with a warning."""
    is_fitted, is_missing = state.responses.frequencies > 0, values.isna().to_numpy()
    is_complete = ~is_missing.any(axis=1)
    rows = np.flatnonzero(is_fitted & is_complete)
    n_excluded = int(np.sum(is_fitted & ~is_complete))
    if not len(rows):
        raise ValueError(f"`{argument}` is missing in every fitted row. Supply some values.")
    if n_excluded:
        emit_warning(
            DataWarning(
                f"This analysis leaves out {format_count(n_excluded, 'row')} with a missing value "
                f"of {format_values(values.columns[is_missing[is_fitted].any(axis=0)])}, and uses "
                f"the other {len(rows):,}."
            )
        )
    return rows, n_excluded


def factorize_values(column: pd.Series) -> tuple[IntArray, pd.Index]:
    """Return each value's index among the sorted levels. A Categorical keeps its own order."""
    indices, levels = pd.factorize(column, sort=True)
    levels = pd.Index(levels.tolist(), tupleize_cols=False)
    if levels.dtype.kind == "f" and (abs(levels) < 2**53).all() and (levels % 1 == 0).all():
        levels = levels.astype(np.int64)  # whole numbers became floats to hold missing values
    return indices, levels


def select_grouped_rows(state: FitState, groups: Any) -> GroupedRows:
    column = state.responses.resolve_column(groups, "groups")
    rows, n_excluded = select_complete_rows(state, column.to_frame(), "groups")
    indices, names = factorize_values(column.iloc[rows])
    return GroupedRows(rows, indices, names.rename("group"), n_excluded)
