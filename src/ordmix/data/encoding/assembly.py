"""Give each column of a table its role, and encode it: the fields of a `Responses`."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data.alignment import is_default_index
from ordmix.data.coding import Coding
from ordmix.data.encoding.answer_key import split_answer_strings
from ordmix.data.encoding.code_order import describe_misordered_codes
from ordmix.data.encoding.column_roles import (
    encode_role_columns,
    find_source_columns,
    get_role_columns,
)
from ordmix.data.encoding.id_column import (
    check_ids,
    find_id_column,
    read_ids,
    reject_summary_titles,
)
from ordmix.data.encoding.infer_coding import infer_coding
from ordmix.data.encoding.items import encode_items
from ordmix.data.encoding.options import Absent, ReadOptions
from ordmix.data.encoding.recoding import encode_columns, extend_missing_codes, match_items
from ordmix.data.encoding.scoring_rules import add_anchor_rules
from ordmix.data.messages import RecoverableError
from ordmix.data.option_syntax import (
    get_repeated_header,
    match_columns,
    parse_codes_by_column,
    reject_repeated_names,
    select_column,
    select_columns,
)
from ordmix.data.readers.raw_table import UNNAMED_PREFIX, RawTable

_MAX_COLUMNS_BESIDE_STRINGS = 12


def assemble_fields(
    table: RawTable,
    options: ReadOptions,
    coding: Coding | None = None,
    absent: Absent = "error",
    *,
    keep_index: bool = False,
) -> dict[str, Any]:
    """Return the fields of the table's `Responses`, under `coding` or else under an inferred one.

    With `keep_index`, a DataFrame's index stays the IDs even if a column holds others.
    """
    roles = get_role_columns(options, table.columns)
    reserved = {name for names in roles.values() for name in names}
    split_table = _split_answer_strings(table, options, coding, reserved)
    if split_table is not table:
        table, options = split_table, replace(options, items=None)
    matches = {} if coding is None else match_items(coding, table.columns, absent)
    id_column = choose_id_column(table, options, coding, reserved | set(matches.values()))
    if table.is_text and id_column is not None:
        table = _drop_empty_rows(table, id_column)
    if coding is None and not len(table.frame):
        raise ValueError("The table has no rows of answers.")
    ids = _build_ids(table, options, None if keep_index else id_column)
    fields = encode_role_columns(table, options, roles, ids, has_ids=id_column is not None)

    if coding is None:
        reserved.update(find_source_columns(options, table))
        columns = _choose_items(table, options, {*reserved, *options.excluded_columns, id_column})
        _reject_summary_rows(table, {*columns, id_column})
        options = add_anchor_rules(options, table, columns)
        coding, factorized, measurements = infer_coding(
            table, columns, options, _get_cut_weights(fields)
        )
        coding = replace(coding, id_column=id_column)
        encoded = encode_items(factorized, coding)
        if warning := describe_misordered_codes(encoded.codes, coding):
            table.notes.add_warning(warning)
        fields["declares_skipped"] = options.skipped is not None
    else:
        columns = list(matches.values())
        _reject_summary_rows(table, {*columns, id_column})
        rules = extend_missing_codes(coding, options, table, matches)
        encoded, measurements = encode_columns(rules, table, matches)

    return {
        **fields,
        **encoded._asdict(),
        "coding": coding,
        "ids": ids,
        "measurements": pd.DataFrame(measurements, index=ids) if measurements else None,
        "other_columns": table.drop_columns(
            {*columns, *reserved, None if keep_index else id_column}
        ),
        "role_columns": {name: role for role, names in roles.items() for name in names},
        "notes": tuple(table.notes),
    }


def _get_cut_weights(fields: dict[str, Any]) -> FloatArray | None:
    weights: FloatArray | None = fields.get("weights")
    if weights is not None and fields["weight_type"] == "sampling":
        return weights / weights.max()
    return weights


def _split_answer_strings(
    table: RawTable, options: ReadOptions, coding: Coding | None, reserved: Collection[Hashable]
) -> RawTable:
    """Split a column of answer strings, if the key or the coding has that many items."""
    candidates = [x for x in table.columns if x not in reserved and x != options.id_column]
    if options.items is not None:
        candidates = select_columns(options.items, table.columns, "items")
    if len(candidates) > _MAX_COLUMNS_BESIDE_STRINGS:
        return table
    length = None
    if coding is not None:
        if coding.items != tuple(f"Q{j + 1}" for j in range(len(coding.items))):
            return table
        length = len(coding.items)
    elif isinstance(options.key, list) or (isinstance(options.key, str) and options.key.isalnum()):
        length = len(options.key)
        if len(candidates) >= length:
            return table
    elif len(candidates) > (1 if options.items is not None else 3):
        return table
    if len(candidates) > 1 and (id_column := find_id_column(table, candidates)) is not None:
        candidates.remove(id_column)
    return split_answer_strings(table, candidates, length) or table


def choose_id_column(
    table: RawTable, options: ReadOptions, coding: Coding | None, reserved: set[Hashable]
) -> Hashable | None:
    """Choose the column that the user names, that the fitted rows had, or that holds IDs."""
    if options.id_column is False:
        return None
    if options.id_column is not None:
        if options.id_column == table.frame.index.name and options.id_column not in table.columns:
            return None
        return select_column(options.id_column, table.columns, "id_column")
    reserved = reserved | set(select_columns(options.items, table.columns, "items"))
    candidates = [name for name in table.columns if name not in reserved]
    if coding is not None and (saved := match_columns([coding.id_column], candidates)):
        return saved[coding.id_column]
    scales = parse_codes_by_column(options.categories, table.columns, candidates[:1], "categories")
    id_column = find_id_column(
        table,
        candidates,
        declared_codes={code for codes in scales.values() for code in codes},
        has_measurements=options.quantiles is not None,
    )
    if id_column is not None:
        table.notes.add_note(f"Column {format_value(id_column)} holds IDs.")
    return id_column


def _drop_empty_rows(table: RawTable, id_column: Hashable) -> RawTable:
    is_empty = table.frame[id_column].isna().to_numpy(copy=True)
    if is_empty.any():
        is_empty[is_empty] = table.frame[is_empty].isna().all(axis=1)
    return table.take(~is_empty) if is_empty.any() else table


def _build_ids(table: RawTable, options: ReadOptions, id_column: Hashable | None) -> pd.Index:
    index = table.frame.index
    has_own_index = not (table.is_from_file or is_default_index(index))
    if id_column is not None and (options.id_column is not None or not has_own_index):
        ids = read_ids(table, id_column)
    elif table.is_from_file:
        ids = pd.RangeIndex(table.first_row_number, table.first_row_number + len(index), name="row")
    else:
        ids = index
        if id_column is not None and len(ids):
            reject_summary_titles(table, sorted({0, len(ids) - 1}), [id_column])
    if len(ids):
        check_ids(ids, table)
    return ids


def _reject_summary_rows(table: RawTable, excluded: Collection[Hashable]) -> None:
    """The title of a row of totals may stand in a first column that is not the ID."""
    if table.is_from_file and table.columns[0] not in excluded:
        row_indices = range(len(table.frame))
        reject_summary_titles(
            table, sorted({*row_indices[:1], *row_indices[-3:]}), table.columns[:1]
        )


def _choose_items(table: RawTable, options: ReadOptions, reserved: set[Hashable]) -> list[Hashable]:
    selected = table.columns
    if options.items is not None:
        selected = select_columns(options.items, table.columns, "items")
    elif table.score_columns:
        selected = list(table.answer_columns if options.key is not None else ()) or [
            *table.score_columns
        ]
        table.notes.add_note(f"The items are {format_values(selected, 3)}; `items` chooses others.")
    items = [name for name in selected if name not in reserved]
    if options.items is None:
        items = _drop_unnamed_columns(table, items)
    if not items:
        raise ValueError("No column is left to be an item.")
    limits.require_at_most(len(items), limits.MAX_ITEMS, "items")
    if "#" not in str(options.items):
        reject_repeated_names(filter(None, map(get_repeated_header, items)), table.columns)
    return items


def _drop_unnamed_columns(table: RawTable, items: list[Hashable]) -> list[Hashable]:
    if not (unnamed := [x for x in items if str(x).startswith(UNNAMED_PREFIX)]):
        return items
    row_names = find_id_column(table, unnamed)  # as pandas and R write them
    named = [name for name in items if name not in unnamed]
    if filled := [x for x in unnamed if x != row_names and table.frame[x].notna().any()]:
        is_marginal = table.frame[filled].notna().to_numpy().mean() < 0.1 and len(named) > 1
        raise RecoverableError(
            f"Columns with values have no name: {format_values(filled)}, counting from 0. Name "
            "them, choose the items with `items`, or point to the header with `header_row`.",
            {"excluded_columns": unnamed} if is_marginal else None,
        )
    return named
