"""Items that differ by group: a copy of the item for each group, missing in the others."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.study_columns import factorize_values
from ordmix.common import limits
from ordmix.common.formatting import format_count, format_values
from ordmix.data import Coding, CovariateCoding, Responses, as_responses
from ordmix.data.encoding.items import MissingReason


class ItemSplit(NamedTuple):
    """The arguments of `split_items`, and the coding of the items before it."""

    coding: Coding
    items: list[Hashable]
    groups: Hashable


def split_items(data: Any, items: Iterable[Hashable] | str, groups: Any) -> Responses:
    """Return the responses with a copy of each of `items` for every group.

    A model that is fitted to them gives those items their own profiles in each group, while the
    other items keep the groups on the same classes. The group also becomes a covariate, so that
    the groups' class shares may differ.

    Parameters
    ----------
    data
        Responses, or a DataFrame whose index holds the IDs.
    items
        The items that differ by group, such as those that `check_invariance` flags.
    groups
        The name of a column, or a value for each row. None may be missing.

    Returns
    -------
    Responses
        A copy is named ``"item[column=group]"``. Split new rows in the same way before `predict`.

    Examples
    --------
    >>> frame = pd.DataFrame({"a": [0, 1, 1, 0], "b": [1, 1, 0, 0], "site": ["x", "x", "y", "y"]})
    >>> split_items(frame, ["b"], "site").items
    ('a', 'b[site=x]', 'b[site=y]')
    """
    is_name = isinstance(groups, str) and not isinstance(data, Responses)
    responses = Responses(data, keep_columns=[groups]) if is_name else as_responses(data)
    column = responses.resolve_column(groups, "groups")
    if missing_count := int(column.isna().sum()):
        raise ValueError(
            f"`groups` is missing in {format_count(missing_count, 'row')}, whose copy of the items "
            "is therefore unknown. Drop those rows, or give them a group of their own."
        )
    indices, names = factorize_values(column)
    limits.require_at_most(len(names), limits.MAX_LEVELS, "`groups` by which items are split")
    split = set(responses.coding.get_item_indices([items] if isinstance(items, str) else items))
    # Each new item is a source item and a group, or -1 for all groups.
    sources, owners = np.array(
        [
            (j, group)
            for j in range(responses.n_items)
            for group in (range(len(names)) if j in split else [-1])
        ]
    ).T
    suffixes = [_format_suffix(column.name, name) for name in names]
    new_items = [
        responses.items[j] if group < 0 else f"{responses.items[j]}{suffixes[group]}"
        for j, group in zip(sources, owners, strict=True)
    ]
    if repeated := list(pd.Index(new_items)[pd.Index(new_items).duplicated()]):
        raise ValueError(f"The copies {format_values(repeated)} have the names of other items.")
    originals = {new: responses.items[j] for new, j in zip(new_items, sources, strict=True)}
    is_shown = (owners < 0) | (owners == indices[:, None])

    def copy_columns(values: Any, fill_value: int) -> Any:
        return np.where(is_shown, values[:, sources], fill_value).astype(np.int8, order="C")

    coding, measurements = _copy_coding(responses.coding, originals), responses.measurements
    if measurements is not None:
        measurements = measurements[[originals[item] for item in coding.cuts]]
        measurements = measurements.set_axis(list(coding.cuts), axis=1)
        measurements = measurements.where(is_shown[:, coding.get_item_indices(coding.cuts)])
    covariates = pd.DataFrame(responses.covariates, index=responses.ids).copy()
    covariates[column.name] = pd.Categorical.from_codes(indices, names)
    gaps = np.zeros_like(responses.codes) if responses.gaps is None else responses.gaps
    return replace(
        responses,
        coding=coding,
        codes=copy_columns(responses.codes, -1),
        choices=None if responses.choices is None else copy_columns(responses.choices, -1),
        gaps=copy_columns(gaps, MissingReason.NOT_SHOWN.value),
        measurements=measurements,
        covariates=covariates,
    )


def find_split_items(coding: Coding, covariates: CovariateCoding | None) -> ItemSplit | None:
    """Recover from a fitted `coding` how `split_items` made it, or None if it did not."""
    for name, levels in (
        zip(covariates.columns, covariates.levels, strict=True) if covariates else ()
    ):
        suffixes = [_format_suffix(name, level) for level in levels or ()]
        stems = {
            item: str(item).removesuffix(suffix)
            for item in coding.items
            for suffix in suffixes
            if str(item).endswith(suffix)
        }
        if stems:
            sources = {stems.get(item, item): item for item in coding.items}
            return ItemSplit(_copy_coding(coding, sources), [*dict.fromkeys(stems.values())], name)
    return None


def _format_suffix(column: Hashable, group: Hashable) -> str:
    return f"[{column}={group}]"


def _copy_coding(coding: Coding, originals: Mapping[Hashable, Hashable]) -> Coding:
    """Give each new item every rule of its original."""
    categories = dict(zip(coding.items, coding.categories, strict=True))
    changes: dict[str, Any] = {
        field.name: {new: rules[old] for new, old in originals.items() if old in rules}
        for field in fields(coding)
        if isinstance(rules := getattr(coding, field.name), Mapping)
    }
    for name in "items", "reverse", "nominal":
        members = set(getattr(coding, name))
        changes[name] = tuple(new for new, old in originals.items() if old in members)
    return replace(
        coding, categories=tuple(categories[old] for old in originals.values()), **changes
    )
