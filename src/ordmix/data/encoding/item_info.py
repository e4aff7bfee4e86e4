"""Each item's text and field."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from ordmix.common.formatting import format_values
from ordmix.data.cells import casefold_code, normalize_text
from ordmix.data.option_syntax import match_columns
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.readers.sources import Source, read_table

_HEADERS = {
    "text": ("text", "item text", "item_text", "description", "statement", "label", "question"),
    "field": ("field", "topic", "domain", "skill", "scale"),
}

type ItemTexts = dict[Hashable, str]


def read_item_info(
    spec: Any, table: RawTable, items: Sequence[Hashable]
) -> tuple[ItemTexts, ItemTexts]:
    """Return the items' texts and fields. Texts that `item_info` lacks come from the file."""
    texts = {
        item: text
        for item in (items if table.metadata else ())
        if (text := table.get_metadata(item).text) and text != item
    }
    if spec is None:
        return texts, {}
    frame = _convert_to_frame(spec)
    candidates = [frame.index, *(pd.Index(column) for _, column in frame.items())]
    names = max(candidates, key=lambda x: len(match_columns(x.dropna(), items)))
    if not (matches := match_columns(names.dropna(), items)):
        raise ValueError(
            f"`item_info` names none of the items, {format_values(items)}. It needs a column of "
            "item names, and columns headed 'text' and 'field'."
        )
    if len(repeated := names[names.duplicated() & names.isin(list(matches))]):
        raise ValueError(f"`item_info` has several rows for {format_values(repeated.unique())}.")
    headers = {casefold_code(str(x)): x for x in frame.columns if x != names.name}
    found: dict[str, ItemTexts] = {}
    for kind, synonyms in _HEADERS.items():
        if header := next((headers[x] for x in synonyms if x in headers), None):
            found[kind] = {
                matches[name]: text
                for name, cell in zip(names, frame[header], strict=True)
                if name in matches and pd.notna(cell) and (text := normalize_text(str(cell)))
            }
    if not found:
        raise ValueError(
            "`item_info` needs a column headed 'text' or 'field', but has "
            f"{format_values(frame.columns)}."
        )
    if uncovered := [item for item in items if item not in set(matches.values())]:
        table.notes.add_warning(f"`item_info` has no row for {format_values(uncovered)}.")
    spellings: dict[str, str] = {}
    fields = {
        item: spellings.setdefault(casefold_code(name).rstrip("."), name)
        for item, name in found.get("field", {}).items()
    }
    return texts | found.get("text", {}), fields


def _convert_to_frame(spec: Any) -> pd.DataFrame:
    if isinstance(spec, str | os.PathLike):
        return read_table(Source(spec)).frame
    if isinstance(spec, Mapping):
        rows = {item: x if isinstance(x, Mapping) else {"text": x} for item, x in spec.items()}
        return pd.DataFrame.from_dict(rows, orient="index")
    if isinstance(spec, pd.Series):
        return spec.to_frame("field" if spec.name in _HEADERS["field"] else "text")
    if not isinstance(spec, pd.DataFrame):
        raise TypeError(f"`item_info` must be a file, a DataFrame or a mapping, not {type(spec)}.")
    return spec
