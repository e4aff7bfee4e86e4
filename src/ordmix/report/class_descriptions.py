"""What each class means, in words: for the report, a group's page and a person's sheet."""

from typing import NamedTuple

import numpy as np

from ordmix.analysis.can_do import Mastery, compute_mastery, describe_step
from ordmix.analysis.classical import get_score_range
from ordmix.analysis.item_labels import build_field_groups, format_answer
from ordmix.analysis.items import compute_unit_profiles
from ordmix.analysis.reliability import summarize_reliability
from ordmix.charts.style import truncate_text
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_display_name
from ordmix.estimation.state import FitState
from ordmix.report.blocks import Include
from ordmix.report.formatting import format_probability

MIN_NOTABLE_DEVIATION = 0.05  # of an item's range, or in an answer's probability
_MAX_TEXT_WIDTH, _MAX_INLINE_NAME = 110, 20
# How many entries of each list are shown: of texts, and of bare item names, which are short.
_MAX_NEW, _MAX_NEXT, _MAX_TRAITS = (6, 15), (3, 6), 4


class ItemEntry(NamedTuple):
    """An item as a list shows it."""

    name: str
    text: str = ""
    field: str = ""
    detail: str = ""  # the step or the answer


class EntryList(NamedTuple):
    heading: str
    entries: list[ItemEntry]
    hidden_count: int
    placeholder: str  # shown if there are no entries
    is_long: bool = False  # whether each entry needs a line of its own, even without a text

    @property
    def name_groups(self) -> dict[str, list[str]] | None:
        """The names by field and step, for a compact list; None if the entries need their lines."""
        if self.is_long or any(
            each.text or len(each.name) > _MAX_INLINE_NAME for each in self.entries
        ):
            return None
        groups: dict[str, list[str]] = {}
        for entry in self.entries:
            groups.setdefault(", ".join(filter(None, [entry.field, entry.detail])), []).append(
                entry.name
            )
        return groups


class ScoreRange(NamedTuple):
    text: str
    start: float  # as percentages of the whole scale
    end: float


class ClassDescription(NamedTuple):
    name: str
    lists: list[EntryList]
    score_range: ScoreRange | None = None


def describe_classes(state: FitState, threshold: float) -> list[ClassDescription]:
    names = [format_display_name(state.specification.class_name, name) for name in state.classes]
    if not state.specification.has_ordered_classes:
        return list(
            map(
                ClassDescription,
                names,
                (_list_answers if state.coding.nominal else _list_traits)(state),
                strict=True,
            )
        )
    mastery = compute_mastery(state, threshold)
    lists = [_list_steps(state, mastery, index) for index in range(len(names))]
    return list(map(ClassDescription, names, lists, _describe_score_ranges(state), strict=True))


def build_class_rows(
    descriptions: list[ClassDescription], sizes: FloatArray, reference: FloatArray | None = None
) -> Include:
    """Build a row for each class. `reference` holds everybody's proportions, for a group's page."""
    references = [None] * len(sizes) if reference is None else reference.tolist()
    proportions = sizes / max(sizes.sum(), 1e-300)
    rows = zip(descriptions, sizes.tolist(), proportions.tolist(), references, strict=True)
    return Include("classes.html", {"rows": list(rows)})


def build_item_entry(state: FitState, item_index: int, detail: str = "") -> ItemEntry:
    item, fields = state.coding.items[item_index], build_field_groups(state)
    text = truncate_text(state.coding.item_texts.get(item, ""), _MAX_TEXT_WIDTH)
    return ItemEntry(
        str(item), text, str(fields[item_index]) if len(fields.categories) else "", detail
    )


def build_step_entry(state: FitState, mastery: Mastery, step: int) -> ItemEntry:
    item_index = int(mastery.item_indices[step])
    return build_item_entry(state, item_index, describe_step(state, mastery, step))


def compute_profile_deviations(state: FitState) -> FloatArray:
    """Return each class's expected score less the mean, over the item's range: (item, class)."""
    profiles = compute_unit_profiles(state)
    deviations: FloatArray = profiles - (profiles @ state.proportions)[:, None]
    return deviations


def compute_answer_deviations(state: FitState) -> FloatArray:
    """Return each class's answer probabilities less their mean: (item, category, class)."""
    table = state.scorer.mean_class_table
    deviations: FloatArray = table - (table @ state.proportions)[..., None]
    return deviations


def _list_steps(state: FitState, mastery: Mastery, rank_index: int) -> list[EntryList]:
    def build_list(
        heading: str, steps: IntArray, limits: tuple[int, int], placeholder: str
    ) -> EntryList:
        limit = limits[not state.coding.item_texts]
        shown = steps if len(steps) <= limit + 1 else steps[:limit]
        field_codes = build_field_groups(state).codes[mastery.item_indices[shown]]
        shown = shown[np.argsort(field_codes, kind="stable")]
        entries = [build_step_entry(state, mastery, step) for step in shown]
        return EntryList(heading, entries, len(steps) - len(shown), placeholder)

    heading, placeholder = (
        ("Can also do", "No new item, but the same ones more surely.")
        if (mastery.first_rank_indices < rank_index).any()
        else ("Can do", "No item yet.")
    )
    return [
        build_list(heading, mastery.select_new_steps(rank_index), _MAX_NEW, placeholder),
        build_list(
            "Next to learn",
            mastery.select_next_steps(rank_index),
            _MAX_NEXT,
            "Nothing in this test.",
        ),
    ]


def _describe_score_ranges(state: FitState) -> list[ScoreRange | None]:
    record, (minima, spans) = summarize_reliability(state), get_score_range(state.coding)
    minimum, span = (0, 100) if record.has_percent_scores else (minima.sum(), spans.sum())

    def describe_range(lower: float, upper: float) -> ScoreRange:
        if record.has_percent_scores:
            text = f"{lower:.0f}% to {upper:.0f}%"
        else:
            text = f"{lower:,g}{f' to {upper:,g}' * (upper > lower)} of {minimum + span:,g}"
        return ScoreRange(text, 100 * (lower - minimum) / span, 100 * (upper - minimum) / span)

    return [
        None if np.isnan(lower) else describe_range(lower, upper)
        for lower, upper in record.score_ranges.T.tolist()
    ]


def _list_traits(state: FitState) -> list[list[EntryList]]:
    """List the items that are furthest above and below the average in each class."""

    def build_list(heading: str, deviations: FloatArray) -> EntryList:
        entries = [build_item_entry(state, index) for index in _select_notable(deviations)]
        return EntryList(heading, entries, 0, "No item.")

    return [
        [build_list("Above average on", column), build_list("Below average on", -column)]
        for column in compute_profile_deviations(state).T
    ]


def _list_answers(state: FitState) -> list[list[EntryList]]:
    """List the answers that each class gives most often beyond the average, one for an item."""
    table, deviations = state.scorer.mean_class_table, compute_answer_deviations(state)

    def build_entry(item: int, class_index: int) -> ItemEntry:
        category = int(deviations[item, :, class_index].argmax())
        probability = table[item, category, class_index]
        average = probability - deviations[item, category, class_index]
        detail = (
            f"answer “{format_answer(state.coding, item, category)}”: "
            f"{format_probability(probability)}, against {format_probability(average)} of everyone"
        )
        return build_item_entry(state, item, detail)

    entries = (
        [build_entry(item, class_index) for item in _select_notable(column)]
        for class_index, column in enumerate(deviations.max(axis=1).T)
    )
    return [[EntryList("Stands out by", each, 0, "No answer.", is_long=True)] for each in entries]


def _select_notable(deviations: FloatArray) -> list[int]:
    order = np.argsort(-deviations, kind="stable")[:_MAX_TRAITS].tolist()
    return [index for index in order if deviations[index] >= MIN_NOTABLE_DEVIATION]
