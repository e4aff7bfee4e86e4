"""Column names, answer scales and missing-value codes that exports commonly use.

A match never changes a result. It leads to an error, or fills in the options that it suggests.
"""

import re
from collections.abc import Collection, Hashable
from functools import lru_cache
from typing import Literal

from ordmix.data.cells import Code, casefold_code

_SENTINEL = re.compile(r"-\d+|[789]|66|77|88|9+[5-9]|7{3,}|8{3,}")
_SKIP_MARK = re.compile(r"[-_*?/\N{EN DASH}\N{EM DASH}]+|omit(ted)?|skip(ped)?|blank")
_NON_ANSWER = re.compile(
    r"(i )?(do ?n[o']?t|do not) know( ?/.*| or .*)?|dk|dk ?/ ?(na|ref\w*)|refus(ed|al)( to answer)?"
    r"|(i |i'd |i would |would )?(prefer|rather) not( to)? (say|answer|respond|disclose)"
    r"|no (answer|response|opinion|data)|can(no|')?t (say|choose|tell)|declined( to answer)?"
    r"|not (applicable|answered|asked|administered|reached|stated|shown|ascertained|yet graded)"
    r"|(does|did)( not|n't) (apply|answer)|inapplicable|n\.?/?a\.?|nap|iap|missing|unknown|invalid"
    r"|requires grading|wei(ss|ß) nicht|keine angabe|ne sait pas|no sabe|no contesta"
    r"|わからない|分からない|無回答|非該当"
)
_NUMBERED_ANSWER = re.compile(
    r"\(?(-?\d+)\s*[-=.:)\N{EN DASH}(]\s*[^\W\d].*|AO?(\d+)|.*\D\((\d+)\)"
)
# Lowest first. Answers joined by | are synonyms, of which one scale uses only one.
_SCALES = tuple(
    [set(level.split("|")) for level in scale.split(" < ")]
    for scale in (
        "no|n|incorrect|wrong|absent|nein|non|いいえ < yes|y|correct|right|present|ja|oui|はい",
        "unchecked|not selected < checked|selected",
        "no < maybe|partly|sometimes|somewhat < yes",
        "incorrect|wrong < partially correct|partial < correct|right",
        "strongly disagree|disagree strongly|completely disagree|totally disagree < disagree"
        " < somewhat disagree|slightly disagree|tend to disagree"
        " < neutral|neither agree nor disagree|neither disagree nor agree|undecided|neither|unsure"
        " < somewhat agree|slightly agree|tend to agree < agree"
        " < strongly agree|agree strongly|completely agree|totally agree",
        "never < almost never|very rarely|hardly ever < rarely|seldom < occasionally < sometimes"
        " < about half the time < often|frequently < very often|most of the time|usually"
        " < almost always < always",
        "never < less than monthly < monthly < weekly < daily",
        "not at all < several days < more than half the days < nearly every day",
        "none of the time < a little of the time < some of the time < most of the time"
        " < all of the time",
        "not at all < a little|slightly|a little bit < somewhat < moderately|a moderate amount"
        " < quite a bit < very|very much|a lot < extremely|a great deal",
        "none|absent|normal < minimal < mild < moderate < severe < very severe|extreme",
        "very low < low < medium|moderate|mid|middle|average < high < very high",
        "terrible|very poor|very bad < poor|bad < fair|average|neutral < good < very good"
        " < excellent",
        "very difficult < difficult < neutral < easy < very easy",
        *(
            f"extremely {low} < very {low}|not at all {high} < {low} < somewhat {low}"
            f" < neutral|neither {high} nor {low} < slightly {high} < somewhat {high}"
            f" < moderately {high} < {high} < very {high} < extremely {high}"
            for low, high in (
                ("dissatisfied", "satisfied"),
                ("unlikely", "likely"),
                ("unimportant", "important"),
            )
        ),
    )
)


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names that items almost never have.
_NON_ITEM_WORDS = _split_words(
    "sex gender female male age dob birth birthyear grade gpa passed pass failed total sum score "
    "percent percentage percentile rank wt wgt stratum strata psu booklet instructor teacher "
    "timestamp date duration progress finished submitted submitdate startdate enddate lastpage "
    "startlanguage seed attempt correct incorrect consent ip ipaddress email latitude longitude "
    "ethnicity race geschlecht sexe sexo genero edad 性別 年齢 学年 合計 得点 合否"
)
# Names that an item on the other items' scale might have, such as satisfaction with "school".
_BACKGROUND_WORDS = _split_words(
    "school sch lev class classroom section group cohort country region state "
    "site centre center course "
    "year wave form version condition arm treatment education educ degree income marital language "
    "status level band result outcome label diagnosis cluster weight count freq frequency name "
    "time attendance semester term department city points marks comment comments feedback address"
)
_FILLER_WORDS = _split_words(
    "n no num number of in at is the final overall raw test exam student respondent user start end "
    "recorded response seconds years yrs cat category code first last recipient location taken "
    "sample sampling survey type id"
)
_NON_ITEM_NAME = re.compile(r"(?i)redcap_.*|.*_(complete|timestamp|id)|q_\w*(score|duration)")
_ITEM_WORDS = _split_words(
    "q item question task problem exercise essay part bonus writing speaking "
    "oral open frage aufgabe"
)
_DEMOGRAPHIC_WORDS = _split_words("sex gender age passed gpa")
_PARENTHESES = re.compile(r"\(.*\)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


def _get_name_words(name: Hashable) -> set[str]:
    """Return the words of a name, without a remark such as "(1 = male)"."""
    return {word.casefold() for word in _WORD.findall(_PARENTHESES.sub(" ", str(name)))}


@lru_cache(maxsize=8192)
def is_demographic_name(name: Hashable) -> bool:
    """Return whether a short name such as "Q20_sex" has a word that outweighs its numbering."""
    return len(words := _get_name_words(name)) <= 2 and not words.isdisjoint(_DEMOGRAPHIC_WORDS)


@lru_cache(maxsize=8192)
def classify_name(name: Hashable) -> Literal["non_item", "background", "item", "unknown"]:
    """Classify a column name by the words in it."""
    words = _get_name_words(name)
    if _NON_ITEM_NAME.fullmatch(str(name)) or is_demographic_name(name):
        return "non_item"
    if not words - _NON_ITEM_WORDS - _BACKGROUND_WORDS - _FILLER_WORDS:
        if words & _NON_ITEM_WORDS:
            return "non_item"
        if words & _BACKGROUND_WORDS:
            return "background"
    return "item" if words & _ITEM_WORDS else "unknown"


def is_sentinel(code: Code) -> bool:
    """Return whether a number is a conventional missing-value code, such as 9, 98 or -1."""
    return isinstance(code, int) and bool(_SENTINEL.fullmatch(str(code)))


def is_skip_mark(code: Code) -> bool:
    """Return whether a code is a mark for a skipped question, such as "-"."""
    return isinstance(code, str) and bool(_SKIP_MARK.fullmatch(casefold_code(code)))


def is_non_answer(code: Code) -> bool:
    """Return whether a code is a skip mark, or a phrase such as "Don't know"."""
    if not isinstance(code, str):
        return False
    text = casefold_code(code).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return is_skip_mark(code) or bool(_NON_ANSWER.fullmatch(text))


def infer_answer_order(codes: Collection[Code]) -> tuple[Code, ...] | None:
    """Order answers that carry numbers or belong to a well-known scale, lowest first."""
    spellings = {casefold_code(code): code for code in sorted(codes, key=str, reverse=True)}
    candidates = [[_parse_answer_number(code) for code in spellings.values()]]
    for scale in _SCALES:
        level_indices = {word: k for k, level in enumerate(scale) for word in level}
        candidates.append([level_indices.get(word) for word in spellings])
    for levels in candidates:
        if None not in levels and len(set(levels)) == len(levels):
            return tuple(code for _, code in sorted(zip(levels, spellings.values(), strict=True)))
    return None


def _parse_answer_number(code: Code) -> int | None:
    if isinstance(code, str):
        match = _NUMBERED_ANSWER.fullmatch(code)
        return int(match[1] or match[2] or match[3]) if match else None
    return code if isinstance(code, int) else None
