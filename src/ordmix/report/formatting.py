"""Numbers and names as the report prints them."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd
from markupsafe import Markup, escape

from ordmix.common.formatting import format_count, format_values

type Format = str | Callable[[Any], str]


def format_percent(proportion: float) -> str:
    """Format a whole percentage, which is 0% or 100% only if it is exactly so.

    Examples
    --------
    >>> [format_percent(proportion) for proportion in (0, 0.001, 0.5, 0.999, 1)]
    ['0%', '<1%', '50%', '>99%', '100%']
    """
    if 0 < proportion <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= proportion < 1 else f"{proportion:.0%}"


def format_probability(probability: float) -> str:
    """Format an estimated probability, which is never 0% or 100%."""
    return format_percent(min(max(probability, 0.001), 0.999))


def format_mastery(probability: float, threshold: float) -> str:
    """Format a probability so that one below `threshold` is not rounded up to it."""
    is_below = probability < threshold - 1e-12
    return format_probability(min(probability, threshold - 0.0051) if is_below else probability)


def format_integer(value: float) -> str:
    return f"{value:,.0f}"


def format_people(count: float) -> str:
    return format_count(round(count), "person", "people")


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Join the first `max_count` names, unquoted, and count the rest."""
    return format_values(names, max_count, str)


def format_optional(value: Any, value_format: Format) -> str:
    """Format `value`, or return a dash if it is missing."""
    if pd.isna(value):
        return "\N{EN DASH}"
    return value_format.format(value) if isinstance(value_format, str) else value_format(value)


def insert_word_breaks(name: object) -> Markup:
    """Escape `name` as HTML that may wrap after its underscores."""
    return escape(name).replace("_", Markup("_<wbr>"))


def format_message(sentence: str) -> Markup:
    """Escape `sentence` as HTML, with the `options` that it names set as code."""
    return Markup(
        re.sub(r"(?<![^\s(])`([\w-]+(?:=[^`\s]+| \w+)?)`", r"<code>\1</code>", escape(sentence))
    )


def format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
