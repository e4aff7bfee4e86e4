"""The answer key of a multiple-choice test."""

import os
import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from statistics import multimode
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import (
    Code,
    CodesByColumn,
    casefold_code,
    is_blank,
    normalize_text,
    parse_code,
)
from ordmix.data.encoding.lexicon import classify_name
from ordmix.data.messages import RecoverableError
from ordmix.data.option_syntax import as_list, match_columns, parse_mapping, reject_repeated_names
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.readers.sources import Source, read_table

_KEY_HEADERS = ("key", "answer", "correct", "correct answer", "correct_answer", "answer key")
_OPTION_SEPARATOR = re.compile(r"\s*(?:[|,;/]|\bor\b)\s*")
_ANSWER_STRING = re.compile(r"[A-Z .*_-]+|[a-h.*_-]+|[\d .*_-]+")
_BLANK_CHARACTERS = list(" ._-")


def read_key(spec: Any, table: RawTable, items: Sequence[Hashable]) -> CodesByColumn:
    """Return the correct options of each item that `key` covers."""
    if spec is None:
        return {}
    pairs = _parse_key(spec, table, items)
    columns = match_columns([name for name, _ in pairs], table.columns)
    if unknown := [name for name, _ in pairs if name not in columns]:
        reject_repeated_names(unknown, table.columns)
        raise ValueError(
            f"`key` names {format_values(unknown)}, but there is no such column. "
            f"The columns are {format_values(table.columns)}."
        )
    key: CodesByColumn = {}
    for name, cell in pairs:
        options = _parse_options(cell, table.frame[columns[name]])
        if options and key.setdefault(columns[name], options) != options:
            raise ValueError(
                f"`key` lists {name!r} twice, with different options. Keep one entry, and join "
                "several right options with |, as in A|C."
            )
    if not key.keys() & set(items):
        raise ValueError(f"`key` gives an option for none of the items, {format_values(items)}.")
    return {item: key[item] for item in items if item in key}


def _parse_options(cell: Any, column: pd.Series) -> tuple[Code, ...]:
    """Parse one key. "A|C" is two options, unless it is itself an answer or no part of it is."""
    parts = as_list(cell)
    if isinstance(cell, str) and _OPTION_SEPARATOR.search(cell):
        chosen = {casefold_code(parse_code(x)) for x in column.dropna().unique()}
        split_parts = cell.split("|") if "|" in cell else _OPTION_SEPARATOR.split(cell)
        is_chosen = [casefold_code(parse_code(x)) in chosen for x in (cell, *split_parts)]
        if not is_chosen[0] and ("|" in cell or all(is_chosen[1:])):
            parts = split_parts
    codes = (code for part in parts if (code := parse_code(part)) is not None)
    return tuple(dict.fromkeys(code for code in codes if not is_blank(code)))


def _parse_key(spec: Any, table: RawTable, items: Sequence[Hashable]) -> list[tuple[Any, Any]]:
    if isinstance(spec, os.PathLike) or (isinstance(spec, str) and os.path.isfile(spec)):
        grid = read_table(Source(spec, header_row=0)).frame.to_numpy().tolist()
        return _parse_key_table(grid, table)
    if isinstance(spec, pd.DataFrame):
        return _parse_key_table([list(spec.columns), *spec.to_numpy(dtype=object).tolist()], table)
    if isinstance(spec, str) and "=" in spec:
        spec = spec.replace(",", ";")
    if (mapping := parse_mapping(spec)) is not None:
        return list(mapping.items())
    if isinstance(spec, str) and "," not in spec and not spec.isalnum():
        raise FileNotFoundError(f"The `key` file {spec!r} does not exist.")
    if isinstance(spec, str):
        spec = spec.split(",") if "," in spec else list(spec)
    options = as_list(spec)
    if len(options) != len(items):
        raise _make_length_error(options, table, items)
    return list(zip(items, options, strict=True))


def _make_length_error(
    options: list[Any], table: RawTable, items: Sequence[Hashable]
) -> ValueError:
    key_codes = {casefold_code(parse_code(option)) for option in options}
    candidates = [
        item
        for item in items
        if classify_name(item) in ("item", "unknown")
        and not key_codes.isdisjoint(
            casefold_code(parse_code(x)) for x in table.frame[item].iloc[:200]
        )
    ]
    return RecoverableError(
        f"`key` lists {len(options)} options for {len(items)} items ({format_values(items, 4)}). "
        "Choose the items with `items`, or give an option for each, a mapping from item to option, "
        "or the name of a file that exists.",
        {"excluded_columns": [x for x in items if x not in candidates]}
        if len(candidates) == len(options)
        else None,
    )


def _parse_key_table(grid: list[list[Any]], table: RawTable) -> list[tuple[Any, Any]]:
    """A key table has a row for each item, or a row of options under the items' names."""

    def count_names(cells: Sequence[Any]) -> int:
        return len(match_columns(cells, table.columns))

    grid = [[normalize_text(x) if isinstance(x, str) else x for x in row] for row in grid]
    columns = list(zip(*grid, strict=True))
    name_row, name_column = max(grid, key=count_names), max(columns, key=count_names)
    if count_names(name_row) > count_names(name_column) and name_row is not grid[-1]:
        pairs = zip(name_row, grid[grid.index(name_row) + 1], strict=True)
        return [(name, option) for name, option in pairs if count_names([name])]
    start = next((i for i, name in enumerate(name_column) if count_names([name])), 0)
    others = [x for x in columns if x is not name_column and any(map(pd.notna, x[start:]))]
    candidates = [x for x in others if start and casefold_code(x[start - 1]) in _KEY_HEADERS]
    if len(candidates := candidates or others) != 1:
        raise ValueError("The `key` table needs a column of item names and one headed 'key'.")
    pairs = zip(name_column[start:], candidates[0][start:], strict=True)
    return [(name, option) for name, option in pairs if pd.notna(name)]


def split_answer_strings(
    table: RawTable, candidates: Collection[Hashable], expected_length: int | None
) -> RawTable | None:
    """Split the one column of strings such as "BDAC" into the items Q1, Q2, ..., if any."""
    found = []
    for name in candidates:
        column = table.frame[name]
        cells = column.iloc[:200].dropna().tolist() if column.dtype.kind in "OT" else []
        if cells and all(isinstance(x, str) and _ANSWER_STRING.fullmatch(x) for x in cells):
            length = max(multimode(map(len, cells)))
            alphabet = set("".join(cells)).difference(_BLANK_CHARACTERS)
            has_options = alphabet <= {"0", "1"} or not any(map(str.isdigit, alphabet))
            is_evident = has_options and len(set(cells)) > 12 and length >= 5 and len(alphabet) <= 9
            if length == expected_length or (expected_length is None and is_evident):
                found.append((name, length))
    if len(found) != 1 or found[0][1] < 2:
        return None
    name, length = found[0]
    if not set(table.columns).isdisjoint(items := [f"Q{j + 1}" for j in range(length)]):
        return None
    strings = table.frame[name].astype("str").fillna(" " * length)
    strings = strings.where(strings.str.len() <= length, strings.str.rstrip().str.ljust(length))
    if len(rows := np.flatnonzero(strings.str.len() != length)):
        raise table.make_row_error(
            f"Column {format_value(name)} needs {length} answers in each row, but has another "
            f"number in rows {format_values(table.frame.index[rows])}, so they may be shifted. "
            "Write . for each skipped answer, or "
            f"{table.describe_row_removal(rows[:50].tolist())}.",
            rows.tolist() if len(rows) <= 50 else [],
        )
    characters = strings.to_numpy(dtype=f"U{length}").view("U1").reshape(-1, length)
    answers = pd.DataFrame(characters, table.frame.index, items).replace(_BLANK_CHARACTERS, np.nan)
    table.notes.add_note(f"Column {format_value(name)} was split into the items Q1 to Q{length}.")
    frame = pd.concat([table.frame.drop(columns=[name]), answers], axis=1)
    return replace(table, frame=frame, score_columns=tuple(items))
