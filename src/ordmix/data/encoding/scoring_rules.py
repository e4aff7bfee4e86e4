"""Carry the scoring rules of a fitted test over to another sitting that shares items with it."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import Code, casefold_code, parse_code, sort_codes
from ordmix.data.coding import Coding, ItemRules
from ordmix.data.encoding.answer_key import read_key
from ordmix.data.encoding.options import ReadOptions
from ordmix.data.option_syntax import parse_codes_by_column, select_columns
from ordmix.data.readers.raw_table import RawTable


def add_anchor_rules(
    options: ReadOptions, table: RawTable, items: Sequence[Hashable]
) -> ReadOptions:
    """Add the anchors' scoring rules to the other options. A contradiction is an error."""
    all_rules = options.scoring_rules
    if options.anchors is not None:
        if not isinstance(coding := getattr(options.anchors, "coding", None), Coding):
            raise TypeError(f"`anchors` must be a fitted model, not {type(options.anchors)}.")
        all_rules = coding.extract_scoring_rules()
    if not (shared := [rules for rules in all_rules if rules.item in items]):
        return options
    missing, omitted, categories = (
        parse_codes_by_column(getattr(options, rule), table.columns, items, rule)
        for rule in ("missing", "omitted", "categories")
    )
    key = read_key(options.key, table, items)
    reverse = select_columns(options.reverse, table.columns, "reverse")
    for rules in shared:
        item = rules.item
        _check_rules(
            rules,
            options.skipped,
            missing.get(item, ()),
            omitted.get(item, ()),
            key.get(item, ()),
            item in reverse,
        )
        if rules.key and not _is_already_scored(
            map(parse_code, table.frame[item].dropna().unique()), rules
        ):
            key[item] = rules.key
        if rules.is_reversed and item not in reverse:
            reverse.append(item)
        if rules.word_order:
            categories.setdefault(item, rules.word_order)
    for item, (extra_missing, extra_omitted) in _extend_to_new_items(shared, items).items():
        known = {*missing.get(item, ()), *omitted.get(item, ()), *categories.get(item, ())}
        missing[item] = (*missing.get(item, ()), *(x for x in extra_missing if x not in known))
        omitted[item] = (*omitted.get(item, ()), *(x for x in extra_omitted if x not in known))
    if shared[0].skipped == "wrong" and options.skipped is None:
        table.notes.add_note("Empty cells count as wrong, as they did for the anchors.")
    return replace(
        options,
        skipped=shared[0].skipped,
        missing=missing,
        omitted=omitted,
        categories=categories or None,
        key=key or None,
        reverse=reverse,
    )


def merge_scoring_rules(
    coding: Coding, rules: Iterable[ItemRules], declares_skipped: bool
) -> Coding:
    """Return the coding under which encoded answers follow `rules`. A contradiction is an error."""
    shared = [x for x in (ItemRules(*values) for values in rules) if x.item in coding.items]
    if not shared:
        return coding
    categories = dict(zip(coding.items, coding.categories, strict=True))
    missing, omitted, options = dict(coding.missing), dict(coding.omitted), dict(coding.options)
    key = {item: coding.get_correct_options(item) for item in coding.key}
    reverse = list(coding.reverse)
    skipped = coding.skipped if declares_skipped or coding.skipped == "wrong" else None
    for x in shared:
        item = x.item
        _check_rules(
            x,
            skipped,
            missing.get(item, ()),
            omitted.get(item, ()),
            key.get(item, ()),
            item in reverse,
        )
    for item, (extra_missing, extra_omitted) in _extend_to_new_items(shared, coding.items).items():
        offered = options if item in key else categories
        for codes_by_item, codes in (missing, extra_missing), (omitted, extra_omitted):
            if found := [code for code in codes if code in offered[item]]:
                codes_by_item[item] = (*codes_by_item.get(item, ()), *found)
                offered[item] = tuple(code for code in offered[item] if code not in found)
    for x in shared:
        if x.key and x.item not in key and not _is_already_scored(categories[x.item], x):
            options[x.item] = sort_codes({*categories[x.item], *x.key})
            key[x.item], categories[x.item] = x.key, (0, 1)
        if x.is_reversed and x.item not in reverse:
            reverse.append(x.item)
            categories[x.item] = categories[x.item][::-1]
    return replace(
        coding,
        categories=tuple(categories.values()),
        key={item: key[item][0] for item in coding.items if item in key},
        alternative_keys={item: codes[1:] for item, codes in key.items() if codes[1:]},
        options=options,
        reverse=tuple(reverse),
        missing=missing,
        omitted=omitted,
        skipped=shared[0].skipped,
    )


def _extend_to_new_items(
    shared: Sequence[ItemRules], items: Iterable[Hashable]
) -> dict[Hashable, tuple[tuple[Code, ...], tuple[Code, ...]]]:
    """Return each item's missing and omitted codes. A new item takes those of all the anchors."""
    missing = tuple(code for code in shared[0].missing if all(code in x.missing for x in shared))
    omitted = tuple(code for code in shared[0].omitted if all(code in x.omitted for x in shared))
    return dict.fromkeys(items, (missing, omitted)) | {
        x.item: (x.missing, x.omitted) for x in shared
    }


def _is_already_scored(codes: Iterable[Code | None], rules: ItemRules) -> bool:
    """Return whether a multiple-choice item's cells are already 0 and 1, and not its options."""
    return set(codes) - {None, *rules.missing, *rules.omitted} <= {0, 1} and 0 not in rules.options


def _check_rules(
    rules: ItemRules,
    skipped: str | None,
    missing: Collection[Code],
    omitted: Collection[Code],
    key: Collection[Code],
    is_reversed: bool,
) -> None:
    item = format_value(rules.item)
    if skipped not in (None, rules.skipped):
        conflict = f"`skipped` is {skipped!r} here, but was {rules.skipped!r}"
    elif codes := [code for code in missing if code in rules.omitted]:
        conflict = f"{format_values(codes)} of {item} is in `missing` here, but was in `omitted`"
    elif codes := [code for code in omitted if code in rules.missing]:
        conflict = f"{format_values(codes)} of {item} is in `omitted` here, but was in `missing`"
    elif key and rules.key and set(map(casefold_code, key)) != set(map(casefold_code, rules.key)):
        conflict = (
            f"The `key` of {item} is {format_values(key)} here, but was {format_values(rules.key)}"
        )
    elif is_reversed and not rules.is_reversed:
        conflict = f"{item} is in `reverse` here, but was not"
    else:
        return
    raise ValueError(
        f"{conflict} when the `anchors` were fitted, so the ranks would not be comparable. Leave "
        "that option out: the anchors bring their own scoring rules. In Python, anchors given as "
        "`fit.profiles` bring none."
    )
