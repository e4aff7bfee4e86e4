"""Find the column of IDs, and the rows that are not people."""

import re
from collections.abc import Collection, Hashable, Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import Code, casefold_code, normalize_text, parse_code
from ordmix.data.readers.raw_table import UNNAMED_PREFIX, RawTable

_PERSON = (
    "(student|pupil|person|respondent|response|participant|subject|candidate|examinee|patient"
    "|user|case|record|row|sample)"
)
_ID_NAME = re.compile(
    rf"({_PERSON}[ _.-]?)?(id|identifier)|{_PERSON}[ _.-]?(no\.?|nr|number|code)"
    "|seqn|学籍番号|受験番号|出席番号"
)
_POSSIBLE_ID_NAME = re.compile(
    rf"{_PERSON}|.*[ _.-]id|id[ _.-].*|no\.?|nr|number|#|index|name|unnamed: 0|番号|氏名"
)
_JOINED_ID_NAME = re.compile(r".*[a-z]I[Dd]|[PSU]ID")  # FishID, but not "lipid" or "ACID"
_SUMMARY_TITLES = (
    r"totals?|sum|count|average|avg|mean|median|overall|maximum|minimum|std\.? ?dev|out of"
    r"|max(?:imum|\.)? (?:score|points|marks)|points(?: possible)?|weights?|difficulty"
    r"|(?:answer )?key|(?:percent |number )?correct(?: answers?)?"
    r"|summe|gesamt|mittelwert|moyenne|promedio|合計|平均|正答|正解"
)
_SUMMARY_TEMPLATE = (
    r"(?i)\W*(?:(?:grand|sub|overall|class|group|column|item)[ _-]?)?(?:{})(?: scores?| \(.*)?\W*"
)
_SUMMARY_AMONG_NAMES = _SUMMARY_TEMPLATE.format(_SUMMARY_TITLES)
_SUMMARY_AMONG_NUMBERS = _SUMMARY_TEMPLATE.format(_SUMMARY_TITLES + "|max|min|sd|marks")
_SMALL_ROW_COUNT = 12


class _NameEvidence(IntEnum):
    NONE = 0
    POSSIBLE = 1
    CERTAIN = 2


@lru_cache(maxsize=8192)
def _get_name_evidence(name: Hashable) -> _NameEvidence:
    text = normalize_text(str(name))
    if _ID_NAME.fullmatch(casefold_code(text)):
        return _NameEvidence.CERTAIN
    is_possible = _POSSIBLE_ID_NAME.fullmatch(casefold_code(text)) or _JOINED_ID_NAME.fullmatch(
        text
    )
    return _NameEvidence.POSSIBLE if is_possible else _NameEvidence.NONE


def find_id_column(
    table: RawTable,
    candidates: Sequence[Hashable],
    *,
    declared_codes: Collection[Code] = (),
    has_measurements: bool = False,
) -> Hashable | None:
    """Find the candidate that evidently holds IDs, by its name or as the first column.

    `declared_codes` are answers, and not IDs. If the table `has_measurements`, integers that are
    all different may be either, which is an error.
    """
    if len(table.columns) < 2:
        return None
    named = sorted(filter(_get_name_evidence, candidates), key=_get_name_evidence, reverse=True)
    first = next((name for name in table.columns if not str(name).startswith(UNNAMED_PREFIX)), None)
    for name in named + ([first] if first in candidates and first not in named else []):
        if _contains_ids(table, table.columns.index(name), declared_codes, has_measurements):
            return name
    return None


def _contains_ids(
    table: RawTable, column_index: int, declared_codes: Collection[Code], has_measurements: bool
) -> bool:
    column, name = table.frame.iloc[:, column_index], table.columns[column_index]
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return False
    cells, evidence = column.array[:200].tolist(), _get_name_evidence(name)
    distinct_proportion = len(set(cells)) / max(1, len(cells))
    if evidence == _NameEvidence.CERTAIN and distinct_proportion >= 0.5:
        return True
    if distinct_proportion < (0.9, 0.6, 0)[evidence]:
        return False
    codes = [code for code in map(parse_code, cells) if code is not None]
    if not codes or any(isinstance(code, float) for code in codes):
        return False
    if evidence == _NameEvidence.POSSIBLE:
        return True

    others = np.delete(
        table.frame.iloc[:_SMALL_ROW_COUNT].to_numpy(dtype=object), column_index, axis=1
    )
    answers = {*declared_codes, *map(parse_code, others.ravel())}
    non_answer_proportion = len(set(codes) - answers) / len(set(codes))
    if evidence == _NameEvidence.CERTAIN:
        return non_answer_proportion > 0
    if all(isinstance(code, str) for code in codes):
        are_letters = all(len(str(x)) == 1 for x in codes) and str in map(type, answers)
        return len(codes) > _SMALL_ROW_COUNT or (non_answer_proportion == 1 and not are_letters)
    numbers = [code for code in codes if isinstance(code, int)]
    if len(numbers) >= 4 and (np.diff(numbers) == 1).all():
        return len(numbers) > _SMALL_ROW_COUNT or non_answer_proportion > 0.5
    if len(codes) <= 2 * _SMALL_ROW_COUNT:
        return False
    if has_measurements and column.is_unique:
        raise ValueError(
            f"Column {format_value(name)} has a different whole number in every row. Name it "
            "in `id_column` if it holds IDs, or list it in `items` if it is a measurement."
        )
    return not has_measurements and non_answer_proportion > 0.9


def read_ids(table: RawTable, id_column: Hashable) -> pd.Index:
    """Return the IDs in a column. Those of a text file stay text, so that 007 is not 7."""
    table.check_column(id_column)
    column = table.frame[id_column]
    if table.is_text:
        column = column.astype("str").fillna("").str.strip()
    elif (
        column.dtype.kind in "iuf"
        and column.dtype != np.uint64
        and _contains_only_integers(column.dropna())
    ):
        column = column.astype("Int64" if column.hasnans else "int64")
    ids: pd.Index = pd.Index(column, name=id_column)
    is_empty = ids.isna() if ids.dtype.kind in "iuf" else ids.isna() | ids.isin([""])
    if (empty_rows := np.flatnonzero(is_empty)).size:
        reject_summary_titles(table, empty_rows[-_SMALL_ROW_COUNT:].tolist(), table.columns)
        table.notes.add_warning(
            f"The ID is empty in {empty_rows.size:,} of the rows, first in "
            f"{table.describe_row(empty_rows[0])}. If that is not a person, "
            f"{table.describe_row_removal(empty_rows[:1].tolist())}."
        )
    return ids


def _contains_only_integers(numbers: pd.Series) -> bool:
    return bool(((numbers % 1 == 0) & (numbers.abs() <= np.iinfo(np.int64).max)).all())


def reject_summary_titles(
    table: RawTable, rows: Sequence[int], columns: Sequence[Hashable]
) -> None:
    """Reject any of `rows` that has, in one of `columns`, the only title such as "Total"."""
    titles = {
        row: cell
        for name in columns
        for row, cell in zip(rows, table.frame[name].array[list(rows)], strict=True)
        if isinstance(cell, str)
        and re.fullmatch(_SUMMARY_AMONG_NAMES, cell)
        and (table.frame[name] == cell).sum() == 1
    }
    if titles:
        raise _make_summary_row_error(table, sorted(titles), titles[min(titles)])


def _make_summary_row_error(table: RawTable, rows: list[int], title: object) -> ValueError:
    return table.make_row_error(
        f"{format_value(title)} in {table.describe_row(rows[0])} is not taken for a person: "
        f"{table.describe_row_removal(rows)}, or change that text.",
        rows,
    )


def check_ids(ids: pd.Index, table: RawTable) -> None:
    """Reject a row of totals or an answer key, and warn of repeated IDs."""
    if ids.dtype.kind in "OT" and ids.nlevels == 1:
        are_numbered = re.search(r"\d", str(ids[len(ids) // 2]))  # Among names, Max is a person.
        pattern = _SUMMARY_AMONG_NUMBERS if are_numbered else _SUMMARY_AMONG_NAMES
        if table.is_from_file:
            texts = ids.astype("str")
            candidates = np.flatnonzero(~texts.str.contains(r"\d$"))
            if len(candidates):
                candidates = candidates[texts[candidates].str.fullmatch(pattern)]
            rows = candidates.tolist()
        else:  # Programs put such rows at the ends, and checking every row would slow a fit.
            rows = [i for i in sorted({0, len(ids) - 1}) if re.fullmatch(pattern, str(ids[i]))]
        if rows:
            raise _make_summary_row_error(table, rows, ids[rows[0]])
    if not ids.is_unique:
        repeated = format_values(ids[ids.duplicated()].unique())
        table.notes.add_warning(f"IDs are repeated: {repeated}. Each row counts as a person.")
