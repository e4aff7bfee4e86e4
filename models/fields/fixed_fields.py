"""The fields that a user assigns to some or all of the items."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_value, format_values
from ordmix.data import Coding
from ordmix.models.fields.partition import PartitionConstraints

type FieldName = int | str
type FixedFields = tuple[tuple[Hashable, FieldName], ...]


def parse_fixed_fields(fields: Any) -> FixedFields | None:
    """Convert `{item: field}`, `{field: [items]}` or a Series by item to (item, field) pairs."""
    if fields is None:
        return None
    entries = list(fields.items()) if isinstance(fields, Mapping | pd.Series) else fields
    if not isinstance(entries, list | tuple) or not all(map(_is_pair, entries)):
        raise TypeError(
            "`fields` must map items to field names, or field names to lists of items, not "
            f"{fields!r:.80}. For a list in column order, pass dict(zip(data.columns, fields))."
        )
    names: dict[Hashable, FieldName] = {}
    for key, value in entries:
        is_list = pd.api.types.is_list_like(value)
        for item, name in [(item, key) for item in value] if is_list else [(key, value)]:
            if pd.isna(name):
                continue
            item, name = item.item() if isinstance(item, np.generic) else item, _parse_name(name)
            if names.setdefault(item, name) != name:
                raise ValueError(
                    f"`fields` puts item {format_value(item)} in both {format_value(names[item])} "
                    f"and {format_value(name)}. Give each item one field."
                )
    return tuple(names.items()) or None


def list_field_names(fixed: FixedFields | None, coding: Coding | None = None) -> list[FieldName]:
    """List the names of the fixed fields: all, or those that have an item in `coding`."""
    items = None if coding is None else set(coding.items)
    return list(dict.fromkeys(name for item, name in fixed or () if items is None or item in items))


def build_constraints(
    fixed: FixedFields | None, coding: Coding, field_count: int
) -> PartitionConstraints:
    indices = {name: index for index, name in enumerate(list_field_names(fixed, coding))}
    by_item = {item: indices.get(name, -1) for item, name in fixed or ()}
    fields = np.array([by_item.get(item, -1) for item in coding.items], np.int64)
    return PartitionConstraints(coding.n_categories, fields, field_count)


def find_field_count_range(fixed: FixedFields | None, coding: Coding) -> tuple[int, int]:
    """Return the smallest and the largest number of fields that the items can fill."""
    scales, fields, _ = build_constraints(fixed, coding, 0)
    names = list_field_names(fixed, coding)
    for index, name in enumerate(names):
        if np.ptp(scales[fields == index]):
            items = [coding.items[j] for j in np.flatnonzero(fields == index)]
            raise ValueError(
                f"`fields` puts {format_values(items)} in {format_value(name)}, but they have "
                "unrelated scales of different lengths. Declare the same `categories` for them, "
                "or split the field."
            )
    other_scales = set(scales.tolist()) - set(scales[fields >= 0].tolist())
    return len(names) + len(other_scales), len(names) + int(np.count_nonzero(fields < 0))


def generate_field_names(names: list[FieldName], count: int) -> list[FieldName]:
    """Return `count` numbered names that are not in `names`: text if any of those is."""
    is_text = any(isinstance(name, str) for name in names)
    numbers = range(1, len(names) + count + 1)
    candidates: list[FieldName] = [f"field {n}" if is_text else n for n in numbers]
    return [name for name in candidates if name not in names][:count]


def _is_pair(entry: object) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2


def _parse_name(name: object) -> FieldName:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, int | float | np.number) and float(name).is_integer():
        return int(name)
    raise TypeError(f"A field name in `fields` must be text or a whole number, not {name!r}.")
