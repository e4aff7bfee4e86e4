"""The header layouts of particular survey and quiz tools.

To add one, write a function that recognises its header and list it in `_MATCHERS`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ordmix.data.cells import parse_code

_QUALTRICS_IMPORT_ID = re.compile(r"""\{\s*['"]ImportId""")
_CANVAS_QUESTION = re.compile(r"(\d+): (.*)", re.DOTALL)
_MOODLE_QUESTION = re.compile(r"\w{1,2}\. ?\d+ ?/ ?(\d+(?:[.,]\d+)?)")
_SURVEYMONKEY_SINGLE_ANSWERS = ("Response", "Open-Ended Response")


@dataclass(frozen=True)
class Layout:
    """What a recognised header means. Columns are given by index.

    Attributes
    ----------
    tool
        The program that wrote the file.
    names
        The column names; empty where a column has none.
    extra_header_row_count
        How many rows below the header belong to it.
    summary_titles
        The first cells of the rows that the tool adds and that are not people.
    """

    tool: str
    names: Sequence[str]
    extra_header_row_count: int = 0
    question_texts: Mapping[int, str] = field(default_factory=dict)
    score_columns: Sequence[int] = ()
    answer_columns: Sequence[int] = ()
    maximum_scores: Mapping[int, float] = field(default_factory=dict)
    summary_titles: frozenset[str] = frozenset()


def match_layout(header: list[str], next_rows: Sequence[list[str]]) -> Layout | None:
    """Return the layout that has this header above these (up to two) rows, if any does."""
    return next(filter(None, (match(header, next_rows) for match in _MATCHERS)), None)


def _match_qualtrics(header: list[str], next_rows: Sequence[list[str]]) -> Layout | None:
    """Names, then question texts, then import IDs."""
    for count, cells in enumerate(next_rows, start=1):
        if _QUALTRICS_IMPORT_ID.match(cells[0]):
            texts = dict(enumerate(next_rows[0])) if count == 2 else {}
            return Layout("Qualtrics", header, count, texts)
    return None


def _match_surveymonkey(header: list[str], next_rows: Sequence[list[str]]) -> Layout | None:
    """Each question above its first column, then "Response" or the name of each part."""
    if not next_rows or next_rows[0][0] or not header[0]:
        return None
    parts = next_rows[0] + [""] * (len(header) - len(next_rows[0]))
    header = header + [""] * (len(parts) - len(header))
    has_parts = any(part and not name for name, part in zip(header, parts, strict=True))
    has_marker = any(part in _SURVEYMONKEY_SINGLE_ANSWERS for part in parts)
    if not re.fullmatch(r"(?i)respondent[ _]?id", header[0]) or not (has_parts or has_marker):
        return None
    names, question = [], ""
    for name, part in zip(header, parts, strict=True):
        question = name or question
        is_part = part and part not in _SURVEYMONKEY_SINGLE_ANSWERS
        names.append(f"{question} [{part}]" if is_part else name)
    return Layout("SurveyMonkey", names, 1)


def _match_canvas(header: list[str], next_rows: Sequence[list[str]]) -> Layout | None:
    """Each question, "70: text", then its score under a header that holds the full marks."""
    names, texts, maxima = list(header), {}, {}
    for j, name in enumerate(header[1:], start=1):
        question, maximum = _CANVAS_QUESTION.fullmatch(header[j - 1]), parse_code(name)
        if question and isinstance(maximum, int | float):
            names[j], texts[j], maxima[j] = f"Points {question[1]}", question[2], maximum
    if len(maxima) < 2:
        return None
    scored = [j for j, maximum in maxima.items() if maximum > 0]
    return Layout("Canvas", names, 0, texts, scored, [j - 1 for j in scored], maxima)


def _match_google_forms(header: list[str], next_rows: Sequence[list[str]]) -> Layout | None:
    """Each question, then "question [Score]" and "question [Feedback]"."""
    scores = [j for j in range(1, len(header)) if header[j] == f"{header[j - 1]} [Score]"]
    # A question without marks, such as a name, has the score "-- / 0".
    first_row = next_rows[0] if next_rows else []
    scores = [j for j in scores if not re.search(r"/\s*0$", "".join(first_row[j : j + 1]))]
    if not scores:
        return None
    return Layout("Google Forms", header, 0, {}, scores, [j - 1 for j in scores])


def _match_moodle(header: list[str], next_rows: Sequence[list[str]]) -> Layout | None:
    """Each question as "Q. 1 /2.00", and rows of averages at the end."""
    maxima = {
        j: float(match[1].replace(",", "."))
        for j, name in enumerate(header)
        if (match := _MOODLE_QUESTION.fullmatch(name))
    }
    if len(maxima) < 2:
        return None
    titles = frozenset({"Overall average", "Group average"})
    return Layout("Moodle", header, 0, {}, list(maxima), (), maxima, titles)


_MATCHERS: tuple[Callable[[list[str], Sequence[list[str]]], Layout | None], ...] = (
    _match_qualtrics,
    _match_surveymonkey,
    _match_canvas,
    _match_google_forms,
    _match_moodle,
)
