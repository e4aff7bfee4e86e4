"""The can-do chart, and the usual scores on each booklet."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ordmix.analysis.can_do import build_can_do_table, compute_mastery
from ordmix.analysis.item_labels import build_field_groups
from ordmix.analysis.rank_descriptions import describe_ranks
from ordmix.analysis.reliability import summarize_reliability
from ordmix.analysis.retest import simulate_retests
from ordmix.analysis.score_ranges import build_booklet_ranges
from ordmix.charts.can_do import select_chart_steps
from ordmix.charts.style import measure_text_width
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.report.blocks import Aside, Block, Heading, Include, Section
from ordmix.report.class_descriptions import build_step_entry
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import format_integer
from ordmix.report.tables import (
    MAX_CELLS,
    ColumnFormats,
    build_column_table,
    has_long_names,
    split_rows,
)

_MAX_ROWS = 150


def iter_sections(context: ReportContext) -> Iterator[Section]:
    state, noun = context.state, context.noun
    if not context.is_ordered:
        return
    mastery = compute_mastery(state, context.threshold)
    steps = select_chart_steps(state, mastery, min(_MAX_ROWS, MAX_CELLS // len(state.classes)))
    entries = [build_step_entry(state, mastery, step) for step in steps]
    is_continued = np.diff(mastery.item_indices[steps], prepend=-1) == 0
    field_codes = build_field_groups(state).codes[mastery.item_indices[steps]]
    can_start = np.diff(field_codes, prepend=-1) != 0 if np.ptp(field_codes) else ~is_continued
    rows = [
        {
            "entry": entry,
            "is_continued": continued,
            "can_start": start,
            "cells": zip(mastery.probabilities[step], mastery.is_mastered[step], strict=True),
            "first_index": mastery.first_rank_indices[step],
        }
        for step, entry, continued, start in zip(
            steps, entries, is_continued, can_start, strict=True
        )
    ]
    names = list(map(str, state.classes))
    label_width = max(
        measure_text_width(f"{each.text} {each.name} {each.detail}") for each in entries
    )
    width = max(label_width, 10) + 6 * len(names)
    variables = {
        "parts": split_rows(rows, width, lambda row: bool(row["can_start"])),
        "noun": noun,
        "names": names,
        "is_rotated": has_long_names(names),
        "threshold": context.threshold,
    }
    blocks: list[Block] = [
        f"The share of each {noun} who manage each item, from the easiest item down. Blue cells "
        f"reach {100 * context.threshold:g}%, and the dark one is the first {noun} that does.",
        Include("can_do.html", variables),
    ]
    if state.coding.n_categories.max() > 2:
        blocks.append(
            Aside(
                "A graded item has a row for each step, from the highest that every "
                f"{noun} manages to the lowest that none does."
            )
        )
    if (shown := len(set(mastery.item_indices[steps]))) < len(set(mastery.item_indices)):
        blocks.append(
            Aside(
                f"These are {shown} of the {len(state.coding.items):,} items, evenly spread. The "
                "can-do table (can-do.csv, from the command line) has them all."
            )
        )
    if (ranges := _get_booklet_ranges(state)) is not None:
        blocks += _build_booklet_blocks(context, ranges)
    yield Section("can-do", "Can-do chart", blocks)


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    if context.is_ordered:
        yield "Can do", build_can_do_table(context.state, context.threshold, by_step=True)
        yield "Rank descriptions", describe_ranks(context.state, context.threshold)
        if (ranges := _get_booklet_ranges(context.state)) is not None:
            yield "Booklet scores", ranges


@cache_on_state
def _get_booklet_ranges(state: FitState) -> pd.DataFrame | None:
    if state.problem is None or not summarize_reliability(state).has_percent_scores:
        return None
    return build_booklet_ranges(state.point_estimate, simulate_retests(state.point_estimate))


def _build_booklet_blocks(context: ReportContext, ranges: pd.DataFrame) -> list[Block]:
    texts = ranges["score_lower"].map("{:,g}".format) + ranges["score_upper"].map(
        " to {:,g}".format
    )
    by_class = texts.where(ranges["score_lower"].notna()).unstack(sort=False)
    by_class.columns = [f"class {index}" for index in range(by_class.shape[1])]
    table = ranges.groupby("booklet").first().join(by_class)
    columns: ColumnFormats = {
        "n_people": ("People", format_integer),
        "score_maximum": ("Out of", "{:,g}"),
    }
    for key, name in zip(by_class, context.state.classes, strict=True):
        columns[key] = context.format_class(name), "{}"
    return [
        Heading("Usual scores on each booklet"),
        "People took different sets of items, so compare their scores only within a booklet. "
        f"Their {context.plural_noun} compare across booklets.",
        build_column_table(table, "Booklet", columns),
        Aside("The booklets were found from the blanks. The workbook lists the items of each."),
    ]


EXTENSION = ReportExtension(iter_sections, iter_worksheets)
