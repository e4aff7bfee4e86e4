"""Parse the value of one cell."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.array_types import IntArray

type Code = int | float | str
"""An answer as the user writes it."""

type CodesByColumn = dict[Hashable, tuple[Code, ...]]

# What R, Python, SAS and databases write for an empty cell. "None" is an answer.
_NULL_TOKENS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "."})
_BOOLEAN_CODES = {"false": 0, "true": 1}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# 1,5 has a decimal comma; 1,500 may have a thousands separator.
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}))")
_SCORE_WITH_MAXIMUM = re.compile(r"(-{1,2}|-?\d+(?:[.,]\d+)?)\s*/\s*(\d+(?:[.,]\d+)?)")


def parse_code(cell: Any) -> Code | None:
    """Return the number or word in a cell, or None if it is empty.

    Examples
    --------
    >>> [parse_code(cell) for cell in (" 2 ", 1.0, "TRUE", "None", "")]
    [2, 1, 1, 'None', None]
    """
    if isinstance(cell, str):
        return _parse_text(cell)
    if isinstance(cell, int | np.integer | np.bool_):
        return int(cell)
    if isinstance(cell, float | np.floating):
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else float(cell)
    return None if cell is None or cell is pd.NA or cell is pd.NaT else _parse_text(str(cell))


def _parse_text(cell: str) -> Code | None:
    text = normalize_text(cell)
    narrow_text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(narrow_text) or _DECIMAL_COMMA.fullmatch(narrow_text):
        return parse_code(float(narrow_text.replace(",", ".")))
    return _BOOLEAN_CODES.get(narrow_text.lower(), text or None)


def split_score(code: Code) -> tuple[Code, float | None]:
    """Split a code such as "1.50 / 2" into score and maximum. Other codes have no maximum."""
    if isinstance(code, str) and (match := _SCORE_WITH_MAXIMUM.fullmatch(code)):
        score, maximum = parse_code(match[1]), parse_code(match[2])
        if score is not None and isinstance(maximum, int | float):
            return score, maximum
    return code, None


def normalize_text(text: str) -> str:
    """Compose accents (NFC) and strip surrounding whitespace."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def casefold_code(code: Any) -> Any:
    """Return a form in which words that differ only by case or width are equal."""
    return unicodedata.normalize("NFKC", code).casefold() if isinstance(code, str) else code


def is_blank(code: object) -> bool:
    """Return whether a code is None or a null token such as "NA"."""
    return code is None or code in _NULL_TOKENS


def sort_codes(codes: Iterable[Code]) -> tuple[Code, ...]:
    """Sort numbers by value, then words alphabetically."""
    return tuple(sorted(codes, key=lambda code: (isinstance(code, str), code)))


def factorize_cells(column: pd.Series) -> tuple[IntArray, list[Any]]:
    """Return each row's index into the column's distinct cells, and those cells.

    The list ends with None, which the index of a missing value, -1, selects.
    """
    if isinstance(values := column.array, pd.Categorical):
        counts = np.bincount(values.codes + np.intp(1), minlength=len(values.categories) + 1)
        if counts[1:].all():  # Every level occurs, so the codes are the indices already.
            return values.codes, [*values.categories.tolist(), None]
    indices, cells = pd.factorize(column)
    return indices, [*cells.tolist(), None]
