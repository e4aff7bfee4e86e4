"""Encode answers under an existing coding: new rows, or answers that are already encoded."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data.coding import Coding
from ordmix.data.encoding.items import (
    NOT_SHOWN,
    CodeArray,
    EncodedItems,
    FactorizedItems,
    MissingReason,
    encode_items,
    factorize_items,
    lookup_cells,
)
from ordmix.data.encoding.missing_codes import resolve_missing_codes
from ordmix.data.encoding.numbers import parse_numbers
from ordmix.data.encoding.options import Absent, ReadOptions
from ordmix.data.encoding.quantile_bins import bin_columns
from ordmix.data.option_syntax import match_columns, reject_repeated_names
from ordmix.data.readers.raw_table import RawTable

_SKIPPED = "<skipped>"


def match_items(coding: Coding, columns: Sequence[Hashable], absent: Absent) -> dict[Any, Hashable]:
    """Map each of the coding's items that has a column to that column."""
    if absent not in ("error", "missing"):
        raise ValueError(f"`absent` must be 'error' or 'missing', not {absent!r}.")
    matches = match_columns(coding.items, columns)
    if unmatched := [item for item in coding.items if item not in matches]:
        reject_repeated_names(unmatched, columns)
    if not matches:
        raise ValueError(
            f"None of the items ({format_values(coding.items)}) is among the columns "
            f"({format_values(columns)})."
        )
    if absent == "error" and unmatched:
        raise ValueError(
            f"These items are absent: {format_values(unmatched)}. "
            "Add their columns, or set `absent` to 'missing' to treat them as not shown."
        )
    return matches


def extend_missing_codes(
    coding: Coding, options: ReadOptions, table: RawTable, matches: dict[Any, Hashable]
) -> Coding:
    """Add the `missing` and `omitted` codes that new rows bring to the coding's own."""
    if options.missing is None and options.omitted is None and not table.metadata:
        return coding
    categories = dict(zip(coding.items, coding.categories, strict=True))
    answer_codes = {
        column: (*coding.options.get(item, categories[item]), *coding.omitted.get(item, ()))
        for item, column in matches.items()
    }
    missing, omitted = resolve_missing_codes(table, list(matches.values()), options, answer_codes)
    return replace(
        coding,
        missing={x: coding.missing.get(x, ()) + missing.get(matches[x], ()) for x in matches},
        omitted={x: coding.omitted.get(x, ()) + omitted.get(matches[x], ()) for x in matches},
    )


def encode_columns(
    coding: Coding, table: RawTable, matches: dict[Any, Hashable]
) -> tuple[EncodedItems, dict[Hashable, FloatArray]]:
    """Encode the matched columns, and return the measurements that the coding cuts."""
    present = [item for item in coding.items if item in matches]
    measurements = {item: np.full(len(table.frame), np.nan) for item in coding.cuts}
    cut_items = {matches[item]: item for item in present if item in coding.cuts}
    for column, item in cut_items.items():
        description, missing = f"Column {format_value(item)}", coding.missing.get(item, ())
        measurements[item] = parse_numbers(table.frame[column], table, description, missing)
    table = bin_columns(
        table,
        {column: measurements[item] for column, item in cut_items.items()},
        {column: coding.cuts[item] for column, item in cut_items.items()},
    )
    factorized = factorize_items(table, [matches[item] for item in present], present)
    if len(present) < len(coding.items):
        slots = np.ones((len(table.frame), len(coding.items)), dtype=np.uint8)
        slots[:, coding.get_item_indices(present)] = factorized.slots
        values = dict(zip(present, factorized.values, strict=True))
        padded = [values.get(item, {1: NOT_SHOWN}) for item in coding.items]
        factorized = FactorizedItems(table, coding.items, slots, padded)
    return encode_items(factorized, coding), measurements


def recode_items(
    encoded: EncodedItems,
    measurements: pd.DataFrame | None,
    ids: pd.Index,
    source: Coding,
    target: Coding,
    absent: Absent,
) -> dict[str, Any]:
    """Return the fields that change when the answers, as the user gave them, are encoded again."""
    if (tables := _build_renumbering(source, target)) is not None:
        return {"coding": target, "codes": lookup_cells(tables, encoded.codes + 1)}
    matches = match_items(target, source.items, absent)
    # Simulated answers are already scored: they have no options or measurements to go back to.
    scored = {
        item
        for item, name in matches.items()
        if (name in source.key and encoded.choices is None)
        or (name in source.cuts and measurements is None)
    }
    rules = replace(
        target,
        key={item: x for item, x in target.key.items() if item not in scored},
        options={item: x for item, x in target.options.items() if item not in scored},
        cuts={item: x for item, x in target.cuts.items() if item not in scored},
        omitted={item: (*target.omitted.get(item, ()), _SKIPPED) for item in target.items},
    )
    columns = {}
    for (item, name), j in zip(
        matches.items(), source.get_item_indices(matches.values()), strict=True
    ):
        if name in source.cuts and measurements is not None:
            if item not in rules.cuts:
                raise ValueError(
                    f"Item {format_value(name)} was cut with `quantiles`, but the fitted one was "
                    "not. Read it without that option."
                )
            columns[name] = measurements[name].to_numpy()
        else:
            columns[name] = _decode_item(encoded, source, j, rules, item)
    recoded, cut_values = encode_columns(rules, RawTable(pd.DataFrame(columns, index=ids)), matches)
    return recoded._asdict() | {
        "coding": target,
        "measurements": pd.DataFrame(cut_values, index=ids) if cut_values else None,
    }


def _build_renumbering(source: Coding, target: Coding) -> CodeArray | None:
    """Build each item's new code by its old one plus 1, if the target only has more categories."""
    rules = ("items", "key", "alternative_keys", "options", "missing", "omitted", "skipped", "cuts")
    if (
        source.skipped == "wrong"
        or source.omitted
        or any(getattr(source, rule) != getattr(target, rule) for rule in rules)
    ):
        return None
    tables = np.full((len(source.items), 1 + source.n_categories.max()), -1, dtype=np.int8)
    for row, old, new in zip(tables, source.categories, target.categories, strict=True):
        if not set(old) <= set(new):
            return None
        row[1 : 1 + len(old)] = [new.index(code) for code in old]
    return tables


def _decode_item(
    encoded: EncodedItems, source: Coding, j: int, target: Coding, item: Hashable
) -> Any:
    """Return item j's chosen options if the target scores those, else its categories."""
    name, indices, values = source.items[j], encoded.codes[:, j], source.categories[j]
    if item in target.key and name in source.key and encoded.choices is not None:
        indices, values = encoded.choices[:, j], source.options[name]
    if item in target.cuts:
        return np.array([*values, None], dtype=object)[indices]
    if encoded.gaps is not None:
        reasons = [
            encoded.gaps[:, j] == x for x in (MissingReason.NOT_SHOWN, MissingReason.SKIPPED)
        ]
        indices = np.select(reasons, [len(values), len(values) + 1], indices)
    return pd.Categorical.from_codes(
        indices, pd.Index([*values, NOT_SHOWN, _SKIPPED], dtype=object)
    )
