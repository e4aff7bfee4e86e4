"""The fields of a biclustering: their items, their profiles and the sorted answers."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd

from ordmix.analysis.fields import FieldTable, build_answer_array, build_field_table
from ordmix.analysis.item_labels import format_item
from ordmix.charts.fields import build_field_panels
from ordmix.charts.style import truncate_text
from ordmix.common.formatting import format_count, format_display_name
from ordmix.estimation.state import FitState
from ordmix.report.blocks import Aside, Block, Card, CardGrid, Heading, Include, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import format_names, format_probability
from ordmix.report.redaction import MIN_DISCLOSED_COUNT
from ordmix.report.tables import ColumnFormats, build_column_table

_CERTAIN = 0.8  # an item whose field has a lower probability is listed
_MAX_CARDS = 60
_MAX_ARRAY_CELLS, _MAX_BINS = 8_000, 60
_SHADE_COUNT = 10


def iter_sections(context: ReportContext) -> Iterator[Section]:
    state = context.state
    if (fields := state.specification.item_fields) is None:
        return
    members = [group.index for _, group in fields.groupby(fields, observed=True)]
    cards = [
        Card(panel, format_count(len(items), "item"), format_names(items))
        for panel, items in zip(build_field_panels(state), members, strict=True)
    ]
    blocks: list[Block] = [
        "A field is a group of items that people of the same rank answer alike. The grouping rests "
        "on the answers, so a field that you did not fix may hold items on different topics.",
        CardGrid(cards[:_MAX_CARDS]),
        *_iter_uncertain_item_blocks(state, fields),
    ]
    if len(cards) > _MAX_CARDS:
        blocks.insert(2, Aside(f"These are the first {_MAX_CARDS} fields. The workbook has all."))
    if context.has_people:
        blocks += [
            Heading("The answers, sorted by rank and field"),
            _build_array_block(state, fields),
        ]
    overview = f"The {format_count(len(fields), 'item')} form {format_count(len(cards), 'field')}."
    yield Section("fields", "Fields of items", blocks, "Fields", overview * (len(cards) > 1))


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    state = context.state
    if (fields := state.specification.item_fields) is None:
        return
    membership = _get_table(state, "membership").add_prefix("p_").rename_axis(columns=None)
    yield "Fields", pd.concat([fields.astype(object), membership], axis=1)
    yield "Field profiles", _get_table(state, "profiles")
    if len(selection := _get_table(state, "selection")):
        yield "Field selection", selection


def _get_table(state: FitState, kind: FieldTable) -> pd.DataFrame:
    return cast(pd.DataFrame, build_field_table(state, kind))


def _iter_uncertain_item_blocks(state: FitState, fields: pd.Series) -> Iterator[Block]:
    membership, indices = _get_table(state, "membership").to_numpy(), fields.cat.codes.to_numpy()
    names = np.array([format_display_name("field", name) for name in fields.cat.categories])
    is_own = indices[:, None] == np.arange(len(names))
    others = np.where(is_own, -1.0, membership)
    table = pd.DataFrame(
        {
            "field": names[indices],
            "probability": membership[is_own],
            "other": names[others.argmax(axis=1)],
            "other_probability": others.max(axis=1),
        },
        fields.index,
    )
    if (uncertain := table[table["probability"] < _CERTAIN].sort_values("probability")).empty:
        return
    yield Heading("Items whose field is in doubt")
    yield (
        "With another group of people like this one, these items could well fall in another field. "
        f"Every other item has a chance of at least {_CERTAIN:.0%} of staying where it is shown."
    )
    columns: ColumnFormats = {
        "field": ("Shown in", str),
        "probability": ("Chance", format_probability),
        "other": ("Could be in", str),
        "other_probability": ("Chance", format_probability),
    }
    uncertain = uncertain.rename(lambda item: format_item(state.coding, item))
    yield build_column_table(uncertain, "Item", columns, max_rows=20)


def _build_array_block(state: FitState, fields: pd.Series) -> Include:
    """Draw the cells of each shade as one SVG path, in percentages of the array's size."""
    bin_count = min(_MAX_BINS, max(_MAX_ARRAY_CELLS // len(fields), 1))
    answers = build_answer_array(state, bin_count, MIN_DISCLOSED_COUNT)
    rows, ranks = (
        100 * e / answers.row_edges[-1] for e in (answers.row_edges, answers.class_edges)
    )
    shades = np.rint(np.nan_to_num(answers.values * _SHADE_COUNT, nan=-1)).astype(int)
    paths = {
        shade / _SHADE_COUNT: "".join(
            f"M{j} {rows[i]:.2f}h1V{rows[i + 1]:.2f}h-1z" for i, j in np.argwhere(shades == shade)
        )
        for shade in np.unique(shades)
    }
    names = [truncate_text(name, 16) for name in fields.cat.categories]
    variables = {
        "paths": paths,
        "item_count": len(fields),
        "rank_edges": ranks[1:-1].round(2),
        "field_edges": answers.field_edges[1:-1],
        "ranks": list(zip(state.classes[::-1], np.diff(ranks).round(2), strict=True)),
        "fields": list(zip(names, np.diff(answers.field_edges), strict=True)),
    }
    return Include("array.html", variables)


EXTENSION = ReportExtension(iter_sections, iter_worksheets)
