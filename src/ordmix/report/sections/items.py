"""The items: a chart of each for ordered classes or options, otherwise one shaded table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.item_labels import format_answer, format_item, format_key
from ordmix.analysis.items import build_item_table
from ordmix.analysis.profiles import build_profile_frame
from ordmix.charts import panels
from ordmix.charts.style import truncate_text
from ordmix.common.array_types import IntArray
from ordmix.report.blocks import Aside, Block, Card, CardGrid, Section
from ordmix.report.class_descriptions import (
    MIN_NOTABLE_DEVIATION,
    compute_answer_deviations,
    compute_profile_deviations,
)
from ordmix.report.context import ReportContext, ReportExtension
from ordmix.report.formatting import format_optional, format_percent, format_probability
from ordmix.report.tables import Cell, FormattedTable, build_shaded_table

MAX_ITEMS = 120
_MAX_TEXT_WIDTH = 100


def iter_sections(context: ReportContext) -> Iterator[Section]:
    state, noun = context.state, context.noun
    table, deviations = build_item_table(state), compute_profile_deviations(state)
    if state.coding.nominal:
        deviations = np.abs(compute_answer_deviations(state)).max(axis=1)
    flagged = table["looks_reversed"].to_numpy() if "looks_reversed" in table else 0
    priority = 2 * flagged + np.abs(deviations).max(axis=1)
    indices = np.sort(np.argsort(-priority, kind="stable")[:MAX_ITEMS])
    measure = panels.describe_item_measure(state)
    has_options = context.has_people and state.responses.choices is not None

    blocks: list[Block] = []
    if len(indices) < len(table):
        blocks.append(
            f"Of the {len(table):,} items, these {len(indices)} are any that look wrong and those "
            f"on which the {context.plural_noun} differ most."
        )
    if state.coding.nominal:
        blocks += [
            f"The share of each {noun} who give each answer. Darker is more often.",
            _build_answer_table(context, indices),
        ]
    elif not context.is_ordered:
        profiles = build_profile_frame(state, "item").iloc[indices]
        profiles = profiles.rename(lambda item: format_item(state.coding, item))
        profiles.columns = context.class_headings
        intensity = deviations[indices] / max(np.abs(deviations).max(), 4 * MIN_NOTABLE_DEVIATION)
        blocks += [
            f"{measure} in each {noun}. Blue is above the item's average, and orange is below it.",
            build_shaded_table(profiles, "Item", "{:.2f}", intensity, MAX_ITEMS),
        ]
    if has_options:
        advice = " It should rise from left to right while the others fall." * context.is_ordered
        blocks.append(
            f"Each chart shows the share of each {noun} who chose each option. The thick blue "
            f"line is the key.{advice}"
        )
    elif context.is_ordered:
        band = "" if state.draws is None else ", with its 90% credible band"
        blocks.append(
            f"Each chart shows the {measure.lower()} in each {noun}{band}. An item tells "
            f"{context.plural_noun} apart where its line is steep, and tells little if it is flat."
        )
    if has_options or context.is_ordered:
        blocks.append(CardGrid(_build_cards(context, table.iloc[indices], has_options)))
        if context.has_people:
            blocks.append(
                Aside(
                    "r is the item's correlation with the rest of the items. Below about 0.2 it "
                    "has little in common with them."
                )
            )
    yield Section("items", "Items", blocks)


def _build_answer_table(context: ReportContext, indices: IntArray) -> FormattedTable:
    """Build a row for each answer, under a heading for each item."""
    coding, table = context.state.coding, context.state.scorer.mean_class_table
    pairs = [(item, category) for item in indices for category in range(coding.n_categories[item])]
    values = table[*zip(*pairs, strict=True)]
    answers = [format_answer(coding, item, category) for item, category in pairs]
    frame = pd.DataFrame(values, answers, context.class_headings)
    formatted = build_shaded_table(frame, "Answer", format_probability, values, 4 * MAX_ITEMS)
    rows: list[tuple[str, list[Cell]]] = []
    for (item, category), row in zip(pairs, formatted.rows, strict=False):
        rows += [(format_item(coding, coding.items[item]), []), row] if category == 0 else [row]
    return formatted._replace(rows=rows)


def _build_cards(context: ReportContext, table: pd.DataFrame, has_options: bool) -> list[Card]:
    state, key, items = context.state, context.state.coding.key, table.index.tolist()
    by_item = dict(zip(items, panels.build_profile_panels(state, "item", items), strict=True))
    if has_options:
        keyed = [item for item in items if item in key]
        by_item |= zip(keyed, panels.build_distractor_panels(state, keyed), strict=True)
    cards = []
    for item, row in zip(items, table.to_dict("records"), strict=True):
        panel = by_item[item]
        parts = [f"Key {format_key(state.coding, item)}"] if item in key else []
        if context.has_people and panel.limits is not None:
            (lower, upper), difficulty = panel.limits, row["classical_difficulty"]
            parts.append(
                f"{format_optional(difficulty, format_percent)} right"
                if item in key
                else f"Mean {format_optional(lower + difficulty * (upper - lower), '{:.2f}')}"
            )
            correlation = format_optional(row["item_rest_correlation"], "{:z.2f}")
            parts.append(f"r\N{NO-BREAK SPACE}{correlation}")
        text = truncate_text(state.coding.item_texts.get(item, ""), _MAX_TEXT_WIDTH)
        cards.append(
            Card(panel._replace(title=str(item)), text, " · ".join(parts), _describe_fault(row))
        )
    return cards


def _describe_fault(row: dict[Any, Any]) -> str:
    if not pd.isna(option := row.get("suggested_key")):
        return f"Check the key: {option} may be right."
    return "Runs against the other items." if row.get("looks_reversed") else ""


EXTENSION = ReportExtension(iter_sections)
