"""Parse column selectors and code lists, given as Python values or as command-line text."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from ordmix.common import limits
from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import Code, CodesByColumn, casefold_code, normalize_text, parse_code

_CODE_RANGE = re.compile(r"\s*(-?\d+)\.\.(-?\d+)\s*")
_RANGE_HYPHEN = re.compile(r"(?<=\d)[-:](?=-?\d)")
_MAX_RANGE_LENGTH = 100_000
_ASSIGNMENT = re.compile(r"([^=]*[^=<>,\s])\s*=(.*)")
_COLUMN_NUMBER = re.compile(r"\s*#(\d+)\s*")
_NUMBERED_NAME = re.compile(r"(.*) \(#\d+\)", re.DOTALL)
_WORD_IN_BRACKETS = re.compile(r"\[\w?[a-z]{3,}\]")


def format_numbered_name(name: Hashable, column_index: int) -> str:
    """Return the distinct name of a column whose header is repeated: "Q1 (#3)"."""
    return f"{name} (#{column_index + 1})"


def get_repeated_header(column: Hashable) -> str | None:
    """Return the header that `format_numbered_name` numbered, or None for any other name."""
    match = _NUMBERED_NAME.fullmatch(column) if isinstance(column, str) else None
    return match[1] if match else None


def reject_repeated_names(names: Iterable[Hashable], columns: Iterable[Hashable]) -> None:
    """Raise `ValueError` if any of `names` is the header of several columns."""
    repeated_headers = set(map(get_repeated_header, columns))
    if repeated := [name for name in dict.fromkeys(names) if str(name) in repeated_headers]:
        raise ValueError(
            f"Column names are repeated: {format_values(repeated)}. Give each column its own, or "
            "choose columns by number, such as '#3,#5' or '#3:#9'."
        )


def match_columns(names: Iterable[Hashable], columns: Sequence[Hashable]) -> dict[Any, Hashable]:
    """Map each name that identifies a column to that column.

    A name that matches no column exactly may differ from one by case, by surrounding spaces,
    or by being a number where the other is text.
    """
    names, exact = list(names), {column: column for column in columns}
    matches = {name: exact[name] for name in names if name in exact}
    if len(matches) < len(names):
        by_folded_name: dict[str, list[Hashable]] = {}
        for column in exact.keys() - matches.keys():
            by_folded_name.setdefault(_casefold_name(column), []).append(column)
        for name in names:
            if (
                name not in matches
                and len(found := by_folded_name.pop(_casefold_name(name), [])) == 1
            ):
                matches[name] = found[0]
    return matches


def _casefold_name(name: Hashable) -> str:
    return str(casefold_code(normalize_text(str(name))))


def _find_column(name: Hashable, columns: Sequence[Hashable]) -> Hashable | None:
    if matches := match_columns([name], columns):
        return matches[name]
    number = _COLUMN_NUMBER.fullmatch(name) if isinstance(name, str) else None
    return columns[int(number[1]) - 1] if number and 1 <= int(number[1]) <= len(columns) else None


def select_column(name: Hashable, columns: Sequence[Hashable], option: str) -> Hashable:
    """Return the column with a name, or with a number from 1 written as "#3"."""
    if (column := _find_column(name, columns)) is not None:
        return column
    reject_repeated_names([name], columns)
    hint = f" For column number {name}, write '#{name}'." if str(name).isdecimal() else ""
    raise ValueError(
        f"`{option}` names {format_value(name)}, but there is no such column. "
        f"The columns are {format_values(columns, max_count=20)}.{hint}"
    )


def select_columns(spec: Any, columns: Sequence[Hashable], option: str) -> list[Hashable]:
    """Return the columns that names, numbers ("#3"), ranges ("Q1:Q28") and patterns select."""
    if spec is None:
        return []
    exact = {column: column for column in columns}
    selected: list[Hashable] = []
    for part in as_list(spec):
        if part in exact:
            selected.append(exact[part])
        elif isinstance(part, str) and _find_column(part, columns) is None:
            selected += _expand_selector(part, columns, option)
        else:
            selected.append(select_column(part, columns, option))
    return list(dict.fromkeys(selected))


def _expand_selector(text: str, columns: Sequence[Hashable], option: str) -> list[Hashable]:
    pattern = text.strip()
    literal_brackets = pattern.replace("[", "[[]")
    if matches := [name for name in columns if fnmatchcase(str(name), literal_brackets)]:
        return matches
    for colon in re.finditer(":", text):
        first, last = (
            _find_column(x, columns) for x in (text[: colon.start()], text[colon.end() :])
        )
        if first is not None and last is not None:
            start, stop = columns.index(first), columns.index(last)
            if start > stop:
                raise ValueError(f"In `{option}`, the range {text!r} is against the column order.")
            return list(columns[start : stop + 1])
    if "," in text:
        return select_columns([part for part in text.split(",") if part.strip()], columns, option)
    if not _WORD_IN_BRACKETS.search(pattern):  # Q[2-4] is a character class; *[Score] is not.
        matches = [name for name in columns if fnmatchcase(str(name), pattern)]
    ends = text.split(":") if text.count(":") == 1 else [text]
    return matches or [select_column(end, columns, option) for end in ends]


def parse_codes(spec: Any, option: str) -> tuple[Code, ...]:
    """Parse a list, one value, or text: "low,high", "a, b|c", "1-5" or "1..5,9"."""
    if not isinstance(spec, str):
        return tuple(code for part in as_list(spec) if (code := parse_code(part)) is not None)
    parts = spec.split("|" if "|" in spec else ",")
    # In a list, 18-24 is an answer and not a range.
    if len(parts) == 1 and _CODE_RANGE.fullmatch(dotted := _RANGE_HYPHEN.sub("..", spec)):
        parts = [dotted]
    cells: list[Any] = []
    for part in parts:
        if (match := _CODE_RANGE.fullmatch(part)) and int(match[1]) < int(match[2]):
            first, last = int(match[1]), int(match[2])
            limits.require_at_most(last - first + 1, _MAX_RANGE_LENGTH, f"values in `{option}`")
            cells += range(first, last + 1)
        else:
            cells.append(part)
    return parse_codes(cells, option)


def parse_mapping(spec: Any) -> Mapping[Any, Any] | None:
    """Return `spec` as a mapping, if it is one or is text such as "Q1=1,2;Q2=a,b"."""
    if isinstance(spec, Mapping):
        return spec
    if isinstance(spec, pd.Series) and not isinstance(spec.index, pd.RangeIndex):
        return spec.to_dict()
    if isinstance(spec, str):
        parts = [_ASSIGNMENT.fullmatch(part.strip()) for part in spec.split(";") if part.strip()]
        if parts and all(parts):
            return {part[1]: part[2] for part in parts if part}
    return None


def parse_codes_by_column(
    spec: Any, columns: Sequence[Hashable], default_columns: Iterable[Hashable], option: str
) -> CodesByColumn:
    """Return an option's codes for each column. A single list applies to `default_columns`."""
    if spec is None:
        return {}
    if (mapping := parse_mapping(spec)) is None:
        if isinstance(spec, list | tuple) and any(isinstance(x, list | tuple) for x in spec):
            raise TypeError(f"`{option}` must be one list of codes, or a mapping by column.")
        return dict.fromkeys(default_columns, parse_codes(spec, option))
    exact = {column: [column] for column in columns}
    return {
        column: parse_codes(codes, option)
        for selector, codes in mapping.items()
        for column in exact.get(selector) or select_columns(selector, columns, option)
    }


def parse_row_numbers(spec: Any) -> frozenset[int]:
    """Parse `skip_rows`, whose row numbers count from 1."""
    rows = parse_codes(
        _RANGE_HYPHEN.sub("..", spec) if isinstance(spec, str) else spec, "skip_rows"
    )
    if not all(isinstance(row, int) and row >= 1 for row in rows):
        raise ValueError(f"`skip_rows` takes row numbers from 1, such as '2,3', not {spec!r}.")
    return frozenset(map(int, rows))


def as_list(spec: Any) -> list[Any]:
    """Return the values of a collection, or a list of the one value."""
    return list(spec) if pd.api.types.is_list_like(spec) else [spec]
