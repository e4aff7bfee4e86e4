"""Class shares by group, and the items that differ between groups."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from ordmix.analysis.invariance import LARGE_EFFECT, MODERATE_EFFECT
from ordmix.analysis.item_labels import format_item
from ordmix.common.formatting import format_count
from ordmix.report.blocks import Aside, Block, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import (
    format_names,
    format_p_value,
    format_percent,
)
from ordmix.report.redaction import MIN_DISCLOSED_COUNT
from ordmix.report.study_tables import get_study_table, iter_exclusion_note
from ordmix.report.tables import ColumnFormats, build_column_table, build_interval_table

_MAX_ROWS = 100


def iter_sections(context: ReportContext) -> Iterator[Section]:
    if (shares := get_study_table(context, "groups")) is not None:
        blocks = list(_iter_share_blocks(context, shares))
        yield Section("groups", f"{context.plural_noun.capitalize()} by group", blocks, "Groups")
    if (invariance := get_study_table(context, "invariance")) is not None:
        yield _build_invariance_section(context, invariance)


def _iter_share_blocks(context: ReportContext, shares: pd.DataFrame) -> Iterator[Block]:
    shown = shares[shares["n_people"] >= MIN_DISCLOSED_COUNT]
    if len(shown):
        yield (
            f"The share of each group in each {context.noun}, with the range in which it "
            "probably lies (95%). Small groups have wide ranges: do not put groups in order where "
            "their ranges overlap."
        )
        sizes = shown["n_people"].groupby(level=0, sort=False).first()
        names = {name: f"{name} ({size:,.0f})" for name, size in sizes.items()}
        shown = shown.rename(names, level=0).rename(context.format_class, level=1)
        yield build_interval_table(shown, "Group (people)", format_percent, True, _MAX_ROWS)
        yield Aside(
            f"These shares allow for people who were placed in the wrong {context.noun}, so they "
            "differ more between groups than a count of the placed people does."
        )
    if hidden_count := (len(shares) - len(shown)) // len(context.state.classes):
        hidden = format_count(hidden_count, "group")
        yield Aside(f"Not shown: {hidden} of fewer than {MIN_DISCLOSED_COUNT} people.")
    yield from iter_exclusion_note(shares, "group")


def _build_invariance_section(context: ReportContext, invariance: pd.DataFrame) -> Section:
    flagged = invariance[invariance["flagged"]].sort_values("effect_size", ascending=False)
    title, noun = "Do the items work alike in every group?", context.noun
    blocks: list[Block] = [
        f"People of the same {noun} should answer an item alike, whatever their group. "
        + (
            f"That is not so for {len(flagged):,} of the {len(invariance):,} items."
            if len(flagged)
            else "No item departs from that by more than chance would explain."
        )
    ]
    if len(flagged):
        columns: ColumnFormats = {
            "effect_size": ("Difference", format_percent),
            "size": ("Size", str),
            "highest_group": ("Highest in", str),
            "p_value": ("p", format_p_value),
        }
        sizes = pd.cut(
            flagged["effect_size"],
            [-1, MODERATE_EFFECT, LARGE_EFFECT, float("inf")],
            labels=["small", "moderate", "large"],
        )
        shown = flagged.assign(size=sizes).rename(partial(format_item, context.state.coding))
        if (shares := context.tables.get("groups")) is not None:
            small_groups = shares.index.get_level_values(0)[
                shares["n_people"] < MIN_DISCLOSED_COUNT
            ]
            shown["highest_group"] = shown["highest_group"].mask(
                shown["highest_group"].isin(small_groups)
            )
        blocks += [
            build_column_table(shown, "Item", columns, _MAX_ROWS),
            Aside(
                f"The difference is between two groups' scores on the item, within a {noun}, as a "
                "part of the item's range. Read a moderate or large item for wording that "
                "favours one group, before you compare the groups."
            ),
        ]
    notable = flagged.index[flagged["effect_size"] > MODERATE_EFFECT]
    overview = f"Some items work differently between the groups: {format_names(notable, 6)}."
    return Section("invariance", title, blocks, "Fairness", overview if len(notable) else "")


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    for name in "groups", "invariance":
        if (table := get_study_table(context, name)) is not None:
            yield name.capitalize(), table


EXTENSION = ReportExtension(iter_sections, iter_worksheets, table_names=("groups", "invariance"))
