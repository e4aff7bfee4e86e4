"""The entry points: from a file, from a stream of chunks, and from a method's data arguments."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from ordmix.data.coding import Coding, ItemRules
from ordmix.data.diagnosis import read_fields
from ordmix.data.encoding.assembly import assemble_fields, choose_id_column
from ordmix.data.encoding.column_roles import encode_role_columns, get_role_columns
from ordmix.data.encoding.long_format import pivot_to_wide
from ordmix.data.encoding.options import Absent, ReadOptions
from ordmix.data.messages import Notes
from ordmix.data.option_syntax import match_columns
from ordmix.data.readers.frames import convert_to_table
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.readers.sources import Source, iter_tables, read_table
from ordmix.data.responses import Responses


def read_responses(
    source: Any,
    *,
    id_column: Hashable | None = None,
    items: Any = None,
    keep_columns: Any = None,
    labels: Any = None,
    label_sets: Any = None,
    weights: Any = None,
    weight_type: Literal["auto", "frequency", "sampling"] = "auto",
    strata: Any = None,
    psu: Any = None,
    replicate_weights: Any = None,
    replicate_scale: float | str | None = None,
    covariates: Any = None,
    categories: Any = None,
    nominal: Any = None,
    missing: Any = None,
    reverse: Any = None,
    key: Any = None,
    skipped: Literal["missing", "wrong"] | None = None,
    omitted: Any = None,
    quantiles: Any = None,
    item_info: Any = None,
    anchors: Any = None,
    long: Any = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: str | int | None = None,
    skip_rows: Any = None,
    short_rows: Literal["error", "pad"] | None = None,
) -> Responses:
    """Read, check and encode people's answers.

    Every option may also be text, as on the command line. Where an option can differ by
    column, it is a mapping or text such as ``"Q1:Q5=1-4;Q6=no,yes"``.

    Parameters
    ----------
    source
        A CSV, TSV, gzip, Excel, Parquet, Feather, SPSS, Stata or SAS file, a pandas or polars
        DataFrame, or a 2-D array.
    id_column
        The column of IDs. By default one that evidently holds them; False for none.
    items
        Names, numbers (``"#3"``), ranges (``"Q1:Q28"``) or patterns (``"Q*"``). By default every
        other column.
    keep_columns
        Columns to carry into the table of people, without fitting them.
    labels
        Known classes: a column's name or values, or a column of probabilities for each class.
    label_sets
        The classes that each vague label may mean, as in ``{"unsure": ["mild", "severe"]}``.
    weights, weight_type
        Row weights, and whether they are ``"frequency"`` counts or ``"sampling"`` weights, which
        have no scale. ``"auto"`` means the latter if they are fractional or have a design.
    strata, psu, replicate_weights
        The survey design: column names, or values.
    replicate_scale
        The factor of the replicates' sum of squares in a variance. By default it is derived.
    covariates
        Predictors of the class: column names, or values.
    categories
        The codes, lowest first, for all items or by column. By default those that occur.
    nominal
        The items whose categories have no order, or True for all.
    missing
        Codes that mean no answer, for all items and the labels, or by column.
    reverse
        The items whose order is to be reversed.
    key
        The right option of multiple-choice items: a mapping, a list in the items' order, or
        a file of items and keys. ``"A|C"`` accepts either option.
    skipped
        ``"wrong"`` gives an empty cell the lowest category; by default it is ``"missing"``.
        `missing` codes stay missing.
    omitted
        Codes that get the lowest category, for files in which an empty cell was not shown.
    quantiles
        Cut measurements into this many categories of equal size, for all items or by column.
    item_info
        A file or a table of item names with their ``text`` and ``field``.
    anchors
        A fitted model whose scoring rules apply: its key, reversals and missing codes.
    long
        The columns of person, item and answer, if each row holds one answer.
    sheet
        A worksheet's name, or a visible one's number from 1.
    encoding, separator
        Of a text file. By default UTF-8, and whichever of ``, ; tab |`` fits.
    header_row, skip_rows
        The header's row (0 for none), and rows that are not people, counting from 1.
    short_rows
        ``"pad"`` reads the cells that a text file's row lacks as empty cells at its end.

    Examples
    --------
    >>> frame = pd.DataFrame({"id": ["ann", "bo"], "Q1": [1, 9], "Q2": [2, 1]})
    >>> read_responses(frame, missing=9)
    <Responses: 2 people x 2 items; categories 1, 2; 25.0% missing>
    """
    options = ReadOptions(
        id_column=id_column,
        items=items,
        keep_columns=keep_columns,
        labels=labels,
        label_sets=label_sets,
        weights=weights,
        weight_type=weight_type,
        strata=strata,
        psu=psu,
        replicate_weights=replicate_weights,
        replicate_scale=replicate_scale,
        covariates=covariates,
        categories=categories,
        nominal=nominal,
        missing=missing,
        reverse=reverse,
        key=key,
        skipped=skipped,
        omitted=omitted,
        quantiles=quantiles,
        item_info=item_info,
        anchors=anchors,
    )
    origin = Source(source, sheet, encoding, separator, header_row, skip_rows, short_rows)
    return Responses(**read_fields(origin, options, long))


def iter_responses(
    source: Any,
    coding: Coding,
    *,
    chunk_rows: int | None = None,
    absent: Absent = "error",
    covariates: Any = None,
    keep_columns: Any = None,
    id_column: Hashable | None = None,
    missing: Any = None,
    omitted: Any = None,
    long: Any = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: str | int | None = None,
    skip_rows: Any = None,
    short_rows: Literal["error", "pad"] | None = None,
) -> Iterator[Responses]:
    """Encode new rows under a saved coding, a chunk at a time.

    Memory does not grow with a delimited text file that has a row per person. `missing` and
    `omitted` add to the coding's own codes, and the other options are those of `read_responses`.

    Parameters
    ----------
    chunk_rows
        The most rows in a chunk. By default a text file's chunks have a few million cells.
    absent
        ``"missing"`` treats items that have no column as not shown.
    """
    if chunk_rows is not None and chunk_rows < 1:
        raise ValueError(f"`chunk_rows` must be at least 1, not {chunk_rows}.")
    origin = Source(source, sheet, encoding, separator, header_row, skip_rows, short_rows)
    options = ReadOptions(
        id_column=id_column,
        keep_columns=keep_columns,
        covariates=covariates,
        missing=missing,
        omitted=omitted,
    )
    if long is not None:
        yield Responses(
            **assemble_fields(*pivot_to_wide(read_table(origin), long, options), coding, absent)
        )
        return
    row_count = 0
    for table in iter_tables(origin, chunk_rows):
        if options.id_column is None and table.is_from_file:  # The first chunk decides for all.
            reserved = set(match_columns(coding.items, table.columns).values())
            reserved.update(*get_role_columns(options, table.columns).values())
            chosen = choose_id_column(table, options, coding, reserved)
            options = replace(options, id_column=False if chosen is None else chosen)
        table = replace(table, first_row_number=row_count + 1)
        chunk = Responses(**assemble_fields(table, options, coding, absent))
        row_count += chunk.n_people
        if chunk.n_people:
            yield chunk


def as_responses(
    data: Any,
    *,
    labels: Any = None,
    weights: Any = None,
    covariates: Any = None,
    nominal: bool = False,
    scoring_rules: Iterable[ItemRules] = (),
    coding: Coding | None = None,
    absent: Absent = "error",
) -> Responses:
    """Return the `Responses` that a method's data arguments describe.

    Parameters
    ----------
    data
        Responses, a DataFrame whose index holds the IDs, or a 2-D array.
    labels, weights, covariates
        Column names, or values. A named column stops being an item, pandas objects are matched
        by ID, and None keeps what Responses carry.
    nominal
        Whether to make every item nominal, apart from those that a key scores.
    scoring_rules
        The rules of anchor items, for a table that has not been encoded yet.
    coding
        Encode the rows as fitted ones were. Items match by name, and other columns are ignored.
    absent
        ``"missing"`` treats the coding's items that have no column as not shown.
    """
    options = ReadOptions(labels=labels, weights=weights, covariates=covariates)
    if not isinstance(data, Responses):
        if coding is not None:
            table = convert_to_table(data, coding.items)
            return Responses(**assemble_fields(table, options, coding, absent, keep_index=True))
        rules = tuple(ItemRules(*values) for values in scoring_rules)
        options = replace(options, nominal=nominal or None, scoring_rules=rules)
        return Responses(**read_fields(Source.from_memory(data), options, keep_index=True))
    responses: Responses = data
    if labels is not None or weights is not None or covariates is not None:
        responses = _assign_roles(responses, options)
    unkeyed = tuple(x for x in responses.items if x not in responses.coding.key) if nominal else ()
    if nominal and responses.coding.nominal != unkeyed:
        responses = replace(responses, coding=replace(responses.coding, nominal=unkeyed))
    return responses if coding is None else responses.recode(coding, absent)


def _assign_roles(data: Responses, options: ReadOptions) -> Responses:
    """Give roles to values, or to columns that were read as something else or left out."""
    roles = get_role_columns(options, data.column_names)
    named = [name for names in roles.values() for name in names]
    columns = {name: data.get_stored_column(name).array for name in named}
    table = RawTable(pd.DataFrame(columns, index=data.ids), Notes(data.notes))
    missing = set.intersection(*(set(data.coding.missing.get(item, ())) for item in data.items))
    previous_roles = data.role_columns or {}
    is_same_column = [previous_roles.get(name) for name in roles["weights"]] == ["weights"]
    if options.weights is not None and (is_same_column or data.survey_design is not None):
        options = replace(options, weight_type=data.weight_type or "sampling")
    changes = encode_role_columns(table, replace(options, missing=missing), roles, data.ids)
    if [previous_roles.get(name) for name in roles["labels"]] == ["labels"]:
        del changes["label_likelihood"]  # The stored column has only the definite labels.
    unchanged_roles = {name: role for name, role in previous_roles.items() if role not in changes}
    changes["role_columns"] = unchanged_roles | {x: role for role in roles for x in roles[role]}
    if data.other_columns is not None:
        changes["other_columns"] = data.other_columns.drop_columns(named)
    if len(items := [item for item in data.items if item not in named]) < data.n_items:
        if not items:
            raise ValueError("No column is left to be an item.")
        data = data.select(items)
    return replace(data, notes=tuple(table.notes), **changes)
