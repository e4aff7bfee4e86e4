"""Findings about the answers themselves: codes out of order, and people with few answers."""

import math
from collections.abc import Iterator

from ordmix.common.array_types import BoolArray
from ordmix.common.formatting import format_count
from ordmix.data import Responses
from ordmix.data.encoding.code_order import describe_misordered_codes
from ordmix.estimation.state import FitState

_SUFFICIENT_ANSWERS = 10


def has_few_answers(responses: Responses) -> BoolArray:
    """Mark the rows that answered something, but under half of the items and under 10."""
    return (responses.n_answered > 0) & (responses.n_answered < _get_answer_threshold(responses))


def _get_answer_threshold(responses: Responses) -> int:
    return min(_SUFFICIENT_ANSWERS, (responses.n_items + 1) // 2)


def describe_input_problems(state: FitState) -> Iterator[str]:
    """Yield the findings that cast doubt on the answers themselves."""
    responses = state.responses
    if sentence := describe_misordered_codes(responses.codes, responses.coding):
        yield sentence
    if row_count := math.ceil(responses.frequencies @ has_few_answers(responses)):
        noun = state.specification.class_name
        advice = ""
        if state.specification.has_ordered_classes and responses.coding.skipped != "wrong":
            advice = ' To count skipped items as wrong, use `skipped="wrong"` or `omitted`.'
        yield (
            f"{format_count(row_count, 'person', 'people')} answered fewer than "
            f"{_get_answer_threshold(responses)} of the {responses.n_items:,} items, so their "
            f"{noun} rests on few answers. See `few_answers` in the table of people.{advice}"
        )
