"""A table of people with their classes, for the page of people and for a group's page."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.flags import PERSON_RATE
from ordmix.analysis.membership_uncertainty import summarize_memberships
from ordmix.analysis.people import assemble_person_table
from ordmix.common.array_types import IntArray
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.report.blocks import Include
from ordmix.report.formatting import format_probability

MAX_LISTED_PEOPLE = 2_000
_MIN_ALTERNATIVE_PROBABILITY = 0.05


class PersonRow(NamedTuple):
    name: Any
    values: dict[Any, Any]  # the row of the person table
    membership: list[float]
    alternative: str  # the second most probable class, or "" if it is improbable


@cache_on_state
def get_person_table(state: FitState) -> pd.DataFrame:
    return assemble_person_table(state)


def describe_listing(noun: str) -> str:
    return (
        f"“How sure” is the probability that a person belongs in the {noun} shown. Where it is "
        f"low, do not base a decision on the {noun} alone. ▲ marks an unusual pattern of answers, "
        f"one that is unlikely for people like them. Chance alone marks about {PERSON_RATE:.0%}, "
        "so a mark is a reason to look and proves nothing."
    )


def build_person_listing(state: FitState, rows: IntArray) -> Include:
    """Build the table of the fitted rows with the indices `rows`."""
    table, classes = get_person_table(state).iloc[rows], state.classes.tolist()
    noun = state.specification.class_name
    membership = np.nan_to_num(table[[f"p_{name}" for name in classes]].to_numpy(float))
    if state.draws is not None and len(rows):
        summary = summarize_memberships(state, state.scorer.score_data(state.responses.take(rows)))
        table = table.assign(**{bound: summary[bound].to_numpy() for bound in ("lower", "upper")})
    people = []
    records = zip(table.index.tolist(), table.to_dict("records"), membership, strict=True)
    for name, values, probabilities in records:
        alternatives = (
            f"{classes[index]}\N{NO-BREAK SPACE}({format_probability(probabilities[index])})"
            for index in np.argsort(-probabilities)[:2]
            if probabilities[index] >= _MIN_ALTERNATIVE_PROBABILITY
            and classes[index] != values[noun]
        )
        people.append(PersonRow(name, values, probabilities.tolist(), next(alternatives, "")))
    variables = {
        "people": people,
        "noun": noun,
        "class_count": len(classes),
        "is_ordered": state.specification.has_ordered_classes,
        "has_intervals": state.draws is not None,
    }
    return Include("person_listing.html", variables)
