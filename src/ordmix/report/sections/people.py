"""The list of people: all of a small data set, or the most doubtful rows of a large one."""

from collections.abc import Iterator

import numpy as np

from ordmix.report.blocks import Aside, Block, Heading, Section
from ordmix.report.context import ReportContext, ReportExtension
from ordmix.report.formatting import format_people, format_percent
from ordmix.report.person_listing import (
    MAX_LISTED_PEOPLE,
    build_person_listing,
    describe_listing,
    get_person_table,
)

_EXAMPLE_COUNT = 50
_CONFIDENT_PROBABILITY = 0.8


def iter_people_sections(context: ReportContext) -> Iterator[Section]:
    state, noun = context.state, context.noun
    table, weights = get_person_table(state), state.responses.frequencies
    is_unusual = table["unlikely_pattern"].to_numpy() & (weights > 0)
    unusual_count = float(weights @ is_unusual)
    blocks: list[Block] = [
        describe_listing(noun),
        f"{format_people(unusual_count)} ({format_percent(unusual_count / weights.sum())}) gave an "
        "unusual pattern.",
    ]
    if len(table) <= MAX_LISTED_PEOPLE:
        blocks.append(build_person_listing(state, np.arange(len(table))))
    else:
        blocks.append(
            Aside(
                "There are too many people to list here. The table of people (people.csv, from the "
                "command line) has everyone."
            )
        )
        is_doubtful = (table["probability"].to_numpy() < _CONFIDENT_PROBABILITY) & (weights > 0)
        for heading, column, mask in (
            ("The hardest to place", "probability", is_doubtful),
            ("The most unusual patterns", "person_fit", is_unusual),
        ):
            if len(rows := np.flatnonzero(mask)):
                order = np.argsort(table[column].to_numpy()[rows], kind="stable")[:_EXAMPLE_COUNT]
                blocks += [Heading(heading), build_person_listing(state, rows[order])]
    yield Section("people", "People", blocks)


EXTENSION = ReportExtension(iter_people_sections=iter_people_sections)
