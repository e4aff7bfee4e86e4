"""What a rank is: a band of a continuous ability, or a discrete level. Blocks and booklets too."""

from collections.abc import Iterator

import pandas as pd

from ordmix.analysis.ability import build_booklet_table, describe_ability, get_strata
from ordmix.report.blocks import Aside, Block, Heading, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import format_integer
from ordmix.report.redaction import MIN_DISCLOSED_COUNT
from ordmix.report.tables import ColumnFormats, build_column_table

_EXCESS_RANKS = 1.5  # beyond the resolution, from which the overview gives a caution


def iter_sections(context: ReportContext) -> Iterator[Section]:
    state, count = context.state, len(context.state.classes)
    if not context.is_ordered or count == 1:
        return
    blocks: list[Block] = []
    overview = ""
    if (strata := get_strata(state)) is None:
        blocks.append(
            "The ranks are separate levels: the model takes everybody in a rank to have the same "
            "chance of each answer."
        )
    else:
        group = "the group that set the anchors" if state.specification.anchored_items else "people"
        blocks += [
            "Ability runs along a scale without gaps. Each rank is a stretch of that scale that "
            f"holds an equal share of {group}. Somebody near the edge of a rank could as well be "
            "in the next, and their chances say so.",
            f"The test can tell about {max(round(strata), 1)} levels apart. That comes from its "
            "items, not from how many people took it: to tell more apart, it needs more items.",
        ]
        if count > strata + _EXCESS_RANKS:
            overview = (
                f"The test tells about {max(round(strata), 1)} levels apart, so with {count} ranks "
                "neighbouring ranks overlap."
            )
    if state.scorer.covariates is not None and state.scorer.scale is not None:
        blocks.append(Aside("A person's rank rests on their answers alone, not on the covariates."))
    blocks += _iter_booklet_blocks(context)
    yield Section("ability", "What a rank is", blocks, "Scale", overview)


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    if facts := describe_ability(context.state):
        yield "Ability", pd.Series(facts, name="value").rename_axis("fact").to_frame()
    if (booklets := build_booklet_table(context.state)) is not None:
        yield "Booklets", booklets


def _iter_booklet_blocks(context: ReportContext) -> Iterator[Block]:
    if (table := build_booklet_table(context.state)) is None:
        return
    yield Heading("Booklets")
    yield (
        "Groups were given different items, and differ in ability. The items that they share put "
        "them on one scale, so ranks can be compared across booklets."
    )
    columns: ColumnFormats = {
        "items": ("Items", str),
        "n_people": ("People", format_integer),
        "mean_rank": ("Mean rank", "{:.1f}".format),
    }
    yield build_column_table(table[table["n_people"] >= MIN_DISCLOSED_COUNT], "Booklet", columns)


EXTENSION = ReportExtension(iter_sections, iter_worksheets)
