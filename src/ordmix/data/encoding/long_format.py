"""Pivot a table with a row for each person and item."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import IntArray
from ordmix.common.formatting import format_value
from ordmix.data.cells import factorize_cells, normalize_text
from ordmix.data.encoding.column_roles import get_role_columns
from ordmix.data.encoding.items import NOT_SHOWN
from ordmix.data.encoding.options import ReadOptions
from ordmix.data.option_syntax import select_columns
from ordmix.data.readers.frames import convert_to_table
from ordmix.data.readers.raw_table import RawTable


def pivot_to_wide(
    table: RawTable, names: Any, options: ReadOptions
) -> tuple[RawTable, ReadOptions]:
    """Return the table with a row per person and a column per item, and the options to read it.

    `names` are the columns of people, items and answers. Columns that the options give another
    role are carried along. Both axes are in order of first appearance.
    """
    if len(selected := select_columns(names, table.columns, "long")) != 3:
        raise ValueError("`long` names three columns: the person, the item and the answer.")
    if options.id_column is not None:
        raise ValueError("`id_column` has no effect with `long`, which names the person's column.")
    person, item, answer = selected
    (rows, people) = _factorize_names(table, person)
    (columns, items) = _factorize_names(table, item)
    limits.require_at_most(len(items), limits.MAX_ITEMS, "items")
    limits.require_memory(8 * len(people) * len(items), "A row for each person")
    if (is_repeated := pd.Index(rows * len(items) + columns).duplicated()).any():
        row = int(is_repeated.argmax())
        raise ValueError(
            f"Person {format_value(people[rows[row]])} answers item "
            f"{format_value(items[columns[row]])} a second time in {table.describe_row(row)}. Keep "
            "one answer for each pair."
        )

    table.check_column(answer)
    answers = table.frame[answer]
    indices, cells = factorize_cells(answers)
    grid = np.full((len(items), len(people)), len(cells) - 1, dtype=np.int32)
    grid[columns, rows] = indices
    levels = pd.Index([*cells[:-1], NOT_SHOWN], dtype=object)
    wide: dict[Hashable, Any] = {
        name: pd.Categorical.from_codes(codes, levels)
        for name, codes in zip(items, grid, strict=True)
    }
    if isinstance(answers.dtype, pd.CategoricalDtype) and answers.dtype.ordered:
        order = pd.Index([*answers.dtype.categories, NOT_SHOWN], dtype=object)
        wide = {name: x.set_categories(order, ordered=True) for name, x in wide.items()}
    metadata = dict.fromkeys(wide, replace(table.get_metadata(answer), text=None))
    for role_columns in get_role_columns(options, table.columns).values():
        for name in role_columns:
            wide[name] = _get_person_values(table, name, rows, people)
    wide_table = convert_to_table(pd.DataFrame(wide, index=people.rename(person)))
    wide_table = replace(wide_table, notes=table.notes, metadata=metadata if table.metadata else {})
    return wide_table, replace(options, id_column=False)


def _factorize_names(table: RawTable, name: Hashable) -> tuple[IntArray, pd.Index]:
    """Return each row's index into a column's distinct names, and those names."""
    indices, cells = pd.factorize(table.get_column(name))
    names = pd.Index(
        [normalize_text(cell) if isinstance(cell, str) else cell for cell in cells.tolist()]
    )
    if (indices < 0).any():
        row = table.describe_row(int(indices.argmin()))
        raise ValueError(f"Column {format_value(name)} is empty in {row}.")
    merged_indices, distinct = pd.factorize(names)
    return merged_indices[indices], pd.Index(distinct)


def _get_person_values(table: RawTable, name: Hashable, rows: IntArray, people: pd.Index) -> Any:
    grouped = table.get_column(name).groupby(rows)
    if (is_varying := grouped.nunique().to_numpy() > 1).any():
        raise ValueError(
            f"Column {format_value(name)} has several values for person "
            f"{format_value(people[int(is_varying.argmax())])}, but needs one for each person."
        )
    return grouped.first().array
