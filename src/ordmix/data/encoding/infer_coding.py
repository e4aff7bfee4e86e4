"""Infer the `Coding` of a table from its answers and the reading options."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import (
    Code,
    CodesByColumn,
    casefold_code,
    is_blank,
    parse_code,
    sort_codes,
    split_score,
)
from ordmix.data.coding import Coding
from ordmix.data.encoding.answer_key import read_key
from ordmix.data.encoding.code_checks import check_codes, reject_text_rows
from ordmix.data.encoding.item_info import read_item_info
from ordmix.data.encoding.items import NOT_SHOWN, FactorizedItems, factorize_items
from ordmix.data.encoding.missing_codes import resolve_missing_codes
from ordmix.data.encoding.non_items import reject_non_items
from ordmix.data.encoding.numbers import parse_numbers
from ordmix.data.encoding.observed_items import ObservedItems
from ordmix.data.encoding.options import ReadOptions
from ordmix.data.encoding.quantile_bins import bin_columns, compute_quantile_cuts
from ordmix.data.option_syntax import parse_codes_by_column, parse_mapping, select_columns
from ordmix.data.readers.raw_table import RawTable

_MAX_SHARED_OPTIONS = 10


def infer_coding(
    table: RawTable, items: list[Hashable], options: ReadOptions, weights: FloatArray | None
) -> tuple[Coding, FactorizedItems, dict[Hashable, FloatArray]]:
    """Return the items' coding, their factorized answers, and the measurements that were cut."""
    declared = _parse_codes_by_item(options.categories, table, items, "categories")
    missing, omitted = resolve_missing_codes(table, items, options, declared)
    non_answers = {x: (NOT_SHOWN, *missing.get(x, ()), *omitted.get(x, ())) for x in items}
    declared = _get_categorical_scales(table, non_answers) | declared
    key = read_key(options.key, table, items)
    reverse = _select_items(options.reverse, table, items, "reverse")
    nominal = _select_nominal_items(options.nominal, table, items, key)
    free = [x for x in items if x not in key and x not in declared]
    measurements, cuts = _bin_measurements(table, free, options, missing, weights)
    declared |= {item: tuple(range(1, len(values) + 2)) for item, values in cuts.items()}

    factorized = factorize_items(bin_columns(table, measurements, cuts), items, items)
    observed = _collect_observed_codes(factorized, non_answers, key, declared, nominal)
    named = {*key, *reverse, *cuts, *(nominal if len(nominal) < len(items) else ())}
    if parse_mapping(options.categories) is not None:
        named.update(declared)
    reject_text_rows(observed)
    are_chosen = options.items is not None or bool(table.score_columns)
    reject_non_items(
        observed, {j for j, x in enumerate(items) if x in named}, are_chosen=are_chosen
    )
    check_codes(observed)

    has_skips = set(items if options.skipped == "wrong" else omitted)
    scales = {items[j]: codes for j, codes in observed.declared.items()}
    scales |= _infer_categories(observed, has_skips.difference(reverse))
    scales |= _infer_options(observed)
    key = _normalize_key(key, scales, factorized)
    if not any(scales.values()):
        raise ValueError(f"The items ({format_values(items)}) hold no answers at all.")
    for rule, selected, remedy in ("key", key, "Change the key"), ("nominal", nominal, "Keep one"):
        if both := [item for item in reverse if item in selected]:
            raise ValueError(f"`reverse` and `{rule}` both name {format_values(both)}. {remedy}.")
    reverse_ranges = _find_reverse_ranges(observed, reverse)
    for item in reverse:
        if item in reverse_ranges and item in has_skips:
            scales[item] = sort_codes({*scales[item], reverse_ranges[item][1]})
        scales[item] = scales[item][::-1]

    item_texts, item_fields = read_item_info(options.item_info, table, items)
    coding = Coding(
        items=tuple(items),
        categories=tuple((0, 1) if item in key else scales[item] for item in items),
        key={item: codes[0] for item, codes in key.items()},
        options={item: scales[item] for item in key},
        reverse=tuple(reverse),
        missing=missing,
        omitted=omitted,
        skipped=options.skipped or "missing",
        cuts=cuts,
        alternative_keys={item: codes[1:] for item, codes in key.items() if codes[1:]},
        reverse_ranges=reverse_ranges,
        nominal=tuple(nominal),
        item_texts=item_texts,
        item_fields=item_fields,
        value_labels=_collect_value_labels(table, {x: scales[x] for x in items if x not in cuts}),
    )
    return coding, factorized, measurements


def _parse_codes_by_item(
    spec: object, table: RawTable, items: Sequence[Hashable], option: str
) -> CodesByColumn:
    by_column = parse_codes_by_column(spec, table.columns, items, option)
    return {item: by_column[item] for item in items if by_column.get(item)}


def _select_items(spec: Any, table: RawTable, items: list[Hashable], option: str) -> list[Hashable]:
    names = select_columns(spec, table.columns, option)
    if not (selected := [name for name in names if name in items]) and names:
        raise ValueError(f"`{option}` names {format_values(names)}, but none of the items.")
    return selected


def _select_nominal_items(
    spec: Any, table: RawTable, items: list[Hashable], key: Collection[Hashable]
) -> list[Hashable]:
    if isinstance(spec, bool):
        return [item for item in items if spec and item not in key]
    selected = set(_select_items(spec, table, items, "nominal"))
    return [item for item in items if item in selected and item not in key]


def _get_categorical_scales(table: RawTable, non_answers: CodesByColumn) -> CodesByColumn:
    """Return the scales that ordered Categorical columns declare."""
    return {
        name: tuple(
            code
            for code in map(parse_code, dtype.categories)
            if code is not None and code not in non_answers[name]
        )
        for name, dtype in zip(table.columns, table.frame.dtypes.tolist(), strict=True)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and name in non_answers
    }


def _bin_measurements(
    table: RawTable,
    candidates: list[Hashable],
    options: ReadOptions,
    missing: CodesByColumn,
    weights: FloatArray | None,
) -> tuple[dict[Hashable, FloatArray], dict[Hashable, tuple[float, ...]]]:
    measurements, cuts, tied = {}, {}, []
    for item, codes in _parse_codes_by_item(
        options.quantiles, table, candidates, "quantiles"
    ).items():
        if len(codes) > 1 or codes[0] not in range(2, limits.MAX_CATEGORIES + 1):
            raise ValueError(
                f"`quantiles` is a number of categories from 2 to {limits.MAX_CATEGORIES}, "
                f"not {format_values(codes)}."
            )
        description = f"Column {format_value(item)}"
        measurements[item] = parse_numbers(
            table.frame[item], table, description, missing.get(item, ())
        )
        cuts[item] = compute_quantile_cuts(measurements[item], int(codes[0]), weights)
        if len(cuts[item]) + 1 < int(codes[0]):
            tied.append(item)
    if options.quantiles is not None and not cuts:
        raise ValueError("`quantiles` finds no item to cut: items with categories or a key stay.")
    if tied:
        table.notes.add_warning(
            f"Tied values leave {format_values(tied)} with fewer categories than asked for."
        )
    return measurements, cuts


def _collect_observed_codes(
    factorized: FactorizedItems,
    non_answers: CodesByColumn,
    key: CodesByColumn,
    declared: CodesByColumn,
    nominal: Collection[Hashable],
) -> ObservedItems:
    """Collect each item's codes, with scores such as "1.00 / 2" as numbers."""
    items, values, codes = factorized.items, list(factorized.values), []
    scales = {j: declared[item] for j, item in enumerate(items) if item in declared}
    maximum_scores, nominal = {}, set(nominal)
    for j, item in enumerate(items):
        maxima = {split_score(x)[1] for x in values[j].values() if isinstance(x, str)} - {None}
        maximum = factorized.table.get_metadata(item).maximum_score
        if len(maxima) == 1 and item not in key and item not in nominal:
            maximum = maxima.pop()
            values[j] = {slot: split_score(code)[0] for slot, code in values[j].items()}
            if j in scales:  # Of one list for all items, an item takes the scores out of its own.
                pairs = map(split_score, scales[j])
                scales[j] = tuple(score for score, out_of in pairs if out_of in (None, maximum))
        if maximum is not None:
            maximum_scores[j] = int(maximum) if maximum % 1 == 0 else maximum
        excluded = {*non_answers[item], *(split_score(x)[0] for x in non_answers[item])}
        codes.append({x for x in values[j].values() if x not in excluded and not is_blank(x)})
    return ObservedItems(
        replace(factorized, values=values),
        codes,
        key={j: key[item] for j, item in enumerate(items) if item in key},
        declared=scales,
        nominal={j for j, item in enumerate(items) if item in nominal},
        maximum_scores=maximum_scores,
    )


def _infer_categories(observed: ObservedItems, needs_lowest: Collection[Hashable]) -> CodesByColumn:
    """Give each item its own codes; but an item marked right or wrong has both.

    An item whose skipped cells count as wrong `needs_lowest`, even if that answer does not occur.
    """
    items, graded = observed.factorized.items, observed.graded
    all_codes = set[Code]().union(*graded.values())
    if needs_lowest and len(all_codes) == 1:  # Only the right answers were marked.
        all_codes.add(0)
    lowest = set(sort_codes(all_codes)[:1])
    binary_codes: set[Code] = all_codes if len(all_codes) == 2 else {0, 1}
    has_binary_items = len(all_codes) == 2 or binary_codes in graded.values()
    scales = {}
    for j, codes in graded.items():
        if j in observed.maximum_scores:
            codes = codes | {0, observed.maximum_scores[j]}
        elif has_binary_items and codes <= binary_codes:
            codes = binary_codes
        is_padded = items[j] in needs_lowest and j not in observed.maximum_scores
        scales[items[j]] = sort_codes(codes | lowest if is_padded else codes)
    for j in observed.nominal:
        if j not in observed.declared:
            scales[items[j]] = _merge_spellings(observed.codes[j])
    return scales


def _merge_spellings(codes: set[Code]) -> tuple[Code, ...]:
    return sort_codes({casefold_code(code): code for code in sort_codes(codes)[::-1]}.values())


def _infer_options(observed: ObservedItems) -> CodesByColumn:
    """If there are few options, every keyed item offers them all, chosen or not."""
    options = {
        j: observed.codes[j] | set(x) for j, x in observed.key.items() if j not in observed.declared
    }
    shared = _merge_spellings(set[Code]().union(*options.values(), *observed.key.values()))
    return {
        observed.factorized.items[j]: (
            shared if len(shared) <= _MAX_SHARED_OPTIONS else _merge_spellings(codes)
        )
        for j, codes in options.items()
    }


def _normalize_key(
    key: CodesByColumn, offered: CodesByColumn, factorized: FactorizedItems
) -> CodesByColumn:
    """Return the key in the options' own spelling, with a warning where it looks wrong."""
    normalized: CodesByColumn = {}
    unchosen = []
    for item, values in zip(factorized.items, factorized.values, strict=True):
        for code in key.get(item, ()):
            matches = [x for x in offered[item] if casefold_code(x) == casefold_code(code)]
            if not matches:
                raise ValueError(
                    f"The `key` of {format_value(item)} is {format_value(code)}, which is not "
                    f"among its `categories`, {format_values(offered[item])}."
                )
            normalized[item] = (*normalized.get(item, ()), code if code in matches else matches[0])
            if casefold_code(code) not in map(casefold_code, values.values()):
                unchosen.append(item)
    notes = factorized.table.notes
    if unchosen:
        notes.add_warning(
            f"Nobody chose the keyed option of {format_values(dict.fromkeys(unchosen))}. "
            "Check the `key`."
        )
    if key and (unkeyed := [item for item in factorized.items if item not in key]):
        notes.add_warning(
            f"The `key` does not cover {format_values(unkeyed)}, read as graded answers."
        )
    return normalized


def _find_reverse_ranges(
    observed: ObservedItems, reverse: Collection[Hashable]
) -> dict[Hashable, tuple[float, float]]:
    """Find the shared scale of each reversed item that does not use an end of it.

    An item keeps its own range if it is 0 to 1, or if three items have it, or as many as the wider.
    """
    ranges = {
        observed.factorized.items[j]: (min(numbers), max(numbers))
        for j, codes in (observed.graded if reverse else {}).items()
        if (numbers := [code for code in codes if not isinstance(code, str)])
    }
    counts, widened = Counter(ranges.values()), {}
    for item in filter(ranges.__contains__, reverse):
        own = low, high = ranges[item]
        wider = [x for x in counts if x[0] <= low and high <= x[1] and x != own]
        if wider and own != (0, 1) and counts[own] < 3:
            shared = max(wider, key=lambda x: (counts[x], x[0] - x[1]))
            if counts[shared] > counts[own] - 1:
                widened[item] = shared
                observed.factorized.table.notes.add_note(
                    f"Item {format_value(item)} has only the codes {low} to {high}, and is "
                    f"reversed within {shared[0]} to {shared[1]}, the scale of the other items."
                )
    return widened


def _collect_value_labels(
    table: RawTable, scales: CodesByColumn
) -> dict[Hashable, Mapping[Code, str]]:
    value_labels: dict[Hashable, Mapping[Code, str]] = {}
    items_by_listing: dict[str, list[Hashable]] = {}
    for item, codes in scales.items() if table.metadata else ():
        labels = table.get_metadata(item).value_labels
        if used := {code: labels[code] for code in codes if code in labels}:
            value_labels[item] = used
            listing = ", ".join(f"{code} = {label}" for code, label in used.items())
            items_by_listing.setdefault(listing, []).append(item)
    for listing, items in list(items_by_listing.items())[:5]:
        table.notes.add_note(f"The codes of {format_values(items, 3)} are {listing}.")
    return value_labels
