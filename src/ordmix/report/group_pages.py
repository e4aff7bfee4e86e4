"""A page for each group, such as a school. It names that group's people and nobody else."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.can_do import DEFAULT_THRESHOLD, check_threshold
from ordmix.analysis.field_scores import FieldScores, compute_field_scores
from ordmix.analysis.item_labels import build_field_groups
from ordmix.analysis.study_columns import select_grouped_rows
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.atomic_write import PathLike
from ordmix.common.formatting import format_count, format_display_name
from ordmix.common.numerics import divide_or_default
from ordmix.estimation.state import FitState
from ordmix.report.blocks import Aside, Block, Section
from ordmix.report.class_descriptions import build_class_rows, describe_classes
from ordmix.report.context import ReportContext
from ordmix.report.file_names import build_file_names, write_pages
from ordmix.report.formatting import format_people, format_percent
from ordmix.report.pages import NAMES_NOTICE, get_default_title
from ordmix.report.person_listing import MAX_LISTED_PEOPLE, build_person_listing, describe_listing
from ordmix.report.redaction import MIN_DISCLOSED_COUNT
from ordmix.report.rendering import render_page
from ordmix.report.tables import build_column_table

_BATCH_CELLS = 1_000_000


def write_group_pages(
    state: FitState,
    groups: Any,
    directory: PathLike,
    *,
    title: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
) -> pd.Series:
    """See `Result.write_group_pages`."""
    context = ReportContext(state, threshold=check_threshold(threshold))
    grouped = select_grouped_rows(state, groups)
    order = np.argsort(grouped.indices, kind="stable")
    members = np.split(grouped.rows[order], np.bincount(grouped.indices).cumsum()[:-1])
    names, directory = build_file_names(grouped.names.tolist()), Path(directory)
    pages = _iter_pages(context, title or get_default_title(context), grouped.names, members)
    write_pages(directory, names, pages)
    return pd.Series([str(directory / name) for name in names], grouped.names, name="path")


def _iter_pages(
    context: ReportContext, title: str, names: pd.Index, members: list[IntArray]
) -> Iterator[str]:
    state, noun = context.state, context.noun
    class_indices, weights = state.scored.class_indices, state.responses.frequencies
    descriptions = describe_classes(state, context.threshold)

    def count_by_class(rows: IntArray) -> FloatArray:
        return np.bincount(class_indices[rows], weights[rows], len(state.classes)).astype(float)

    all_rows = np.flatnonzero(weights > 0)
    all_sizes = count_by_class(all_rows)
    all_scores = _sum_field_scores(state, class_indices, all_rows)
    for name, rows in zip(names, members, strict=True):
        # Beside the group's figures, everybody's would disclose those of the people outside it.
        is_compared = len(all_rows) - len(rows) >= MIN_DISCLOSED_COUNT
        sizes = count_by_class(rows)
        class_blocks: list[Block] = [
            build_class_rows(
                descriptions, sizes, all_sizes / all_sizes.sum() if is_compared else None
            ),
            Aside(
                f"Each person is counted in their most probable {noun}. In a small group, chance "
                "alone moves these shares a long way. The main report's shares allow for doubtful "
                "cases, and so differ from these counts."
            ),
        ]
        sections = [Section("classes", f"The group by {noun}", class_blocks)]
        if all_scores.available.any():
            scores = _sum_field_scores(state, class_indices, rows)
            sections.append(
                _build_score_section(context, scores, all_scores if is_compared else None)
            )
        sections.append(_build_people_section(context, class_indices, rows))
        label = format_display_name("group", name)
        is_weighted = state.responses.weight_type == "sampling"
        subtitle = (
            f"{title}: {format_people(len(rows) if is_weighted else sizes.sum())} in this group."
            + " The counts and scores below are weighted." * is_weighted
        )
        yield render_page(label, subtitle, sections, footer=NAMES_NOTICE)


def _sum_field_scores(state: FitState, class_indices: IntArray, rows: IntArray) -> FieldScores:
    """Return the weighted sums over `rows`, each of shape (field,)."""
    data = state.responses
    batches = np.array_split(rows, 1 + len(rows) * data.n_items // _BATCH_CELLS)
    sums = [
        data.frequencies[batch]
        @ np.stack(compute_field_scores(state, data.codes[batch], class_indices[batch]))
        for batch in batches
    ]
    return FieldScores(*np.sum(sums, axis=0))


def _build_score_section(
    context: ReportContext, scores: FieldScores, all_scores: FieldScores | None
) -> Section:
    fields = build_field_groups(context.state).categories.tolist()

    def compute_proportions(points: FloatArray, available: FloatArray) -> FloatArray:
        points, available = (np.append(x[: len(fields)], x.sum()) for x in (points, available))
        return divide_or_default(points, available)

    table = pd.DataFrame(index=[*fields, "All items"])
    table["group"] = compute_proportions(scores.points, scores.available)
    if all_scores is not None:
        table["all"] = compute_proportions(all_scores.points, all_scores.available)
    if fields:
        table["expected"] = compute_proportions(scores.expected, scores.available)
    headings = {
        "group": "This group",
        "all": "Everyone",
        "expected": f"Usual for its {context.plural_noun}",
    }
    columns = {key: (heading, format_percent) for key, heading in headings.items()}
    blocks: list[Block] = [
        "The share of the points that people got, on the items that they answered.",
        build_column_table(table, "Field" if fields else "", columns),
    ]
    if fields:
        blocks.append(
            Aside(
                f"The last column is what people in the same {context.plural_noun} get. A field in "
                "which the group falls well short of it may be worth another look."
            )
        )
    return Section("fields", "Results by field" if fields else "Scores", blocks)


def _build_people_section(
    context: ReportContext, class_indices: IntArray, rows: IntArray
) -> Section:
    rows = rows[np.argsort(class_indices[rows], kind="stable")]
    if len(rows) > MAX_LISTED_PEOPLE:
        note = (
            f"The group has {format_count(len(rows), 'row')}, too many to list here. The table of "
            "people (people.csv, from the command line) has everyone."
        )
        return Section("people", "People", [Aside(note)])
    listing = build_person_listing(context.state, rows)
    return Section("people", "People", [describe_listing(context.noun), listing])
