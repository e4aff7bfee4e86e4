"""The items' texts and content fields, and the labels that are built from them."""

import re
import textwrap
from collections.abc import Hashable
from typing import Any

import pandas as pd

from ordmix.common.formatting import format_display_name, format_value
from ordmix.data import Coding
from ordmix.estimation.state import FitState, cache_on_state

OTHER_FIELD = "Other items"
_MAX_TEXTS_IN_MESSAGE = 6
# Code in backticks and a quoted option match without the group, so that they are skipped.
_QUOTED_NAME = re.compile(r"`[^`]*`|(?:option|key,) '[^']*'|(?<!\w)('[^']*'|\"[^\"]*\")")


@cache_on_state
def build_item_info(state: FitState) -> pd.DataFrame:
    """Return each item's `text` and `field`, missing where unknown.

    The fields of `item_info` take precedence over those that a model estimated.
    """
    coding, estimated = state.coding, state.specification.item_fields
    fields = coding.item_fields or ({} if estimated is None else estimated.to_dict())
    columns = {
        "text": [coding.item_texts.get(item) for item in coding.items],
        "field": [fields.get(item) for item in coding.items],
    }
    return pd.DataFrame(columns, pd.Index(coding.items, name="item"), dtype=object)


@cache_on_state
def build_field_groups(state: FitState) -> pd.Categorical:
    """Return each item's field as a label. It has no categories if no item has a field."""
    fields, estimated = build_item_info(state)["field"], state.specification.item_fields
    names = fields.dropna().unique().tolist()
    if estimated is not None and not state.coding.item_fields:
        names = [name for name in estimated.cat.categories if name in names]
    labels = {name: format_display_name("field", name) for name in names}
    if labels and fields.isna().any():
        labels[None] = OTHER_FIELD
    categories = list(dict.fromkeys(labels.values()))
    return pd.Categorical([labels.get(name) for name in fields], categories)


def format_item(coding: Coding, item: Hashable) -> str:
    """Return "Q1: text", or the name alone if the item has no text."""
    text = coding.item_texts.get(item)
    return f"{item}: {text}" if text else str(item)


def format_key(coding: Coding, item: Hashable) -> str:
    """Return a keyed item's right option, or "A or B" if it has several."""
    return " or ".join(map(str, coding.get_correct_options(item)))


def format_answer(coding: Coding, item_index: int, category_index: int) -> str:
    """Return a category's value label, or its code."""
    code = coding.categories[item_index][category_index]
    return coding.value_labels.get(coding.items[item_index], {}).get(code, str(code))


def format_step(coding: Coding, item_index: int, category_index: int) -> str:
    """Return "2 or above": the answers from `category_index` up, in the user's codes."""
    answer = format_answer(coding, item_index, category_index)
    if category_index == len(coding.categories[item_index]) - 1:
        return answer
    return f"{answer} or {'below' if coding.items[item_index] in coding.reverse else 'above'}"


def insert_item_texts(coding: Coding, table: pd.DataFrame) -> pd.DataFrame:
    """Append a column of texts for each index level that holds items, if any item has a text."""
    if not coding.item_texts:
        return table
    levels = [name for name in ("item", "item_a", "item_b") if name in table.index.names]
    columns: dict[str, Any] = {
        name.replace("item", "text"): list(
            map(coding.item_texts.get, table.index.get_level_values(name))
        )
        for name in levels
    }
    return table.assign(**{name: texts for name, texts in columns.items() if name not in table})


def insert_item_info(state: FitState, table: pd.DataFrame) -> pd.DataFrame:
    """Prepend `text` and `field` to a table with a row for each item, where any item has one.

    If `table` has a model's own `field`, that of `item_info` becomes `content_field`.
    """
    info = build_item_info(state).dropna(axis=1, how="all")
    if "field" in table:
        has_both = bool(state.coding.item_fields)
        info = (
            info.rename(columns={"field": "content_field"})
            if has_both
            else info.drop(columns="field")
        )
    return pd.concat([info.set_axis(table.index), table], axis=1) if len(info.columns) else table


def insert_message_texts(coding: Coding, message: str) -> str:
    """Follow the first mention of each quoted item with its text, if few items are mentioned."""
    texts = {format_value(item): text for item, text in coding.item_texts.items()}
    mentioned = set(_QUOTED_NAME.findall(message)) & texts.keys()
    if len(mentioned) > _MAX_TEXTS_IN_MESSAGE:
        return message

    def append_text(match: re.Match[str]) -> str:
        if match[1] not in mentioned:
            return match[0]
        mentioned.remove(match[1])
        return f"{match[1]} ({textwrap.shorten(texts[match[1]], 70, placeholder='…')})"

    return _QUOTED_NAME.sub(append_text, message)
