"""Combine the user's `missing` and `omitted` codes with those that a file declares."""

from collections.abc import Hashable, Mapping, Sequence

from ordmix.common.formatting import format_values
from ordmix.data.cells import Code, CodesByColumn, casefold_code, sort_codes
from ordmix.data.encoding.options import ReadOptions
from ordmix.data.option_syntax import parse_codes_by_column
from ordmix.data.readers.raw_table import RawTable


def resolve_missing_codes(
    table: RawTable,
    columns: Sequence[Hashable],
    options: ReadOptions,
    answer_codes: Mapping[Hashable, tuple[Code, ...]],
) -> tuple[CodesByColumn, CodesByColumn]:
    """Return the `missing` and the `omitted` codes of each item column that has any.

    A value label stands for its code. A code that the file declares missing is missing, unless it
    is omitted or among the column's `answer_codes`.
    """
    missing, omitted = (
        _parse_rule(getattr(options, rule), table, columns, rule) for rule in ("missing", "omitted")
    )
    for column in filter(
        answer_codes.__contains__, columns if options.categories is not None else ()
    ):
        if both := {*missing.get(column, ()), *omitted.get(column, ())} & set(answer_codes[column]):
            raise ValueError(
                f"{format_values(both)} cannot be both in `categories` and in "
                "`missing` or `omitted`."
            )
    added = set[Code]()
    for column in columns if table.metadata else ():
        known = {*missing.get(column, ()), *omitted.get(column, ()), *answer_codes.get(column, ())}
        if declared := [x for x in table.get_metadata(column).missing_codes if x not in known]:
            missing[column] = (*missing.get(column, ()), *declared)
            added.update(declared)
    if added and options.skipped == "wrong":
        table.notes.add_warning(
            f"The file declares {format_values(sort_codes(added))} as missing, so `skipped` does "
            "not score them. Name them in `omitted` to count them as wrong, or in `missing`."
        )
    return missing, omitted


def _parse_rule(
    spec: object, table: RawTable, columns: Sequence[Hashable], rule: str
) -> CodesByColumn:
    by_column, resolved = parse_codes_by_column(spec, table.columns, columns, rule), {}
    for column in filter(by_column.get, columns):
        codes, labels = by_column[column], table.get_metadata(column).value_labels
        folded = set(map(casefold_code, codes))
        resolved[column] = (*codes, *(x for x in labels if casefold_code(labels[x]) in folded))
    return resolved
