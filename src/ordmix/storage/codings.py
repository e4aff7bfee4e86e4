"""The codings of the items and of the covariates, to and from their saved records."""

from typing import Any

import numpy as np

from ordmix.data import Coding, CovariateCoding
from ordmix.storage import schema_v1, schema_v2
from ordmix.storage.arrays import decode_array

_ITEM_RULES = (  # mappings by item in `Coding`
    *("key", "options", "missing", "omitted", "cuts", "alternative_keys", "reverse_ranges"),
    *("item_texts", "item_fields", "value_labels"),
)


def encode_coding(coding: Coding) -> dict[str, Any]:
    items = [
        {"name": item, "categories": codes}
        | {
            rule: list(value.items()) if rule == "value_labels" else value
            for rule in _ITEM_RULES
            if (value := getattr(coding, rule).get(item)) is not None
        }
        for item, codes in zip(coding.items, coding.categories, strict=True)
    ]
    return {
        "items": items,
        "reverse": coding.reverse,
        "skipped": coding.skipped,
        "id_column": coding.id_column,
        "nominal": coding.nominal,
    }


def decode_coding(saved: schema_v2.Coding) -> Coding:
    rules: dict[str, Any] = {
        rule: {
            item.name: tuple(value) if isinstance(value, list) else value
            for item in saved.items
            if (value := getattr(item, rule)) is not None
        }
        for rule in _ITEM_RULES
    }
    rules["value_labels"] = {item: dict(pairs) for item, pairs in rules["value_labels"].items()}
    coding = Coding(
        items=tuple(item.name for item in saved.items),
        categories=tuple(tuple(item.categories) for item in saved.items),
        reverse=tuple(saved.reverse),
        skipped=saved.skipped,
        id_column=saved.id_column,
        nominal=saved.nominal,
        **rules,
    )
    _check_item_rules(coding)
    return coding


def encode_covariates(covariates: CovariateCoding) -> dict[str, Any]:
    return {
        "columns": covariates.columns,
        "levels": covariates.levels,
        "centre": covariates.centre.tolist(),
        "scale": covariates.scale.tolist(),
    }


def decode_covariates(saved: schema_v1.Covariates) -> CovariateCoding:
    pairs = zip(saved.columns, saved.levels, strict=True)
    term_count = sum(1 if levels is None else len(levels) - 1 for _, levels in pairs)
    centre, scale = decode_array([saved.centre, saved.scale], 2, term_count)
    if scale.min() <= 0:
        raise ValueError("a covariate's scale is not positive")
    levels = tuple(None if values is None else tuple(values) for values in saved.levels)
    return CovariateCoding(tuple(saved.columns), levels, centre, scale)


def _check_item_rules(coding: Coding) -> None:
    coding.get_item_indices([*coding.reverse, *coding.nominal])
    if not coding.items or coding.key.keys() != coding.options.keys():
        raise ValueError("items or their options are missing")
    for item, codes in zip(coding.items, coding.categories, strict=True):
        if not np.isfinite([code for code in codes if isinstance(code, float)]).all():
            raise ValueError(f"a category of {item!r} is not finite")
        if item in coding.key and (
            {*coding.get_correct_options(item)} - {*coding.options[item]} or {0, 1} - {*codes}
        ):
            raise ValueError(f"the key of {item!r} does not match its options")
        if (cuts := coding.cuts.get(item)) is not None:
            is_rising = (np.diff(decode_array(cuts, len(cuts))) > 0).all()
            if not is_rising or not set(codes) >= set(range(1, len(cuts) + 2)):
                raise ValueError(f"the cuts of {item!r} do not match its categories")
