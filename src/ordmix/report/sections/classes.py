"""The first section: what each class means, and how large it is."""

from collections.abc import Iterator

import numpy as np

from ordmix.analysis.classification import build_distribution_table
from ordmix.analysis.reliability import summarize_reliability
from ordmix.analysis.score_ranges import USUAL_PROPORTION
from ordmix.report.blocks import Aside, Block, Section
from ordmix.report.class_descriptions import build_class_rows, describe_classes
from ordmix.report.context import ReportContext, ReportExtension
from ordmix.report.formatting import format_percent

_MIN_SIZE_DIFFERENCE = 0.03  # between assigned and estimated proportions, for a note


def iter_sections(context: ReportContext) -> Iterator[Section]:
    state, noun = context.state, context.noun
    sizes = state.classification.table.sum(axis=0)
    if context.has_people:
        sizes = build_distribution_table(state)["assigned"].to_numpy()
    if context.is_ordered:
        introduction = (
            f"{context.format_class(state.classes[0])} is the lowest. A {noun} “can do” an item if "
            f"at least {100 * context.threshold:g}% of its people manage it."
        )
    else:
        introduction = f"A {noun} is a group of people who tend to answer alike."
    rows = build_class_rows(describe_classes(state, context.threshold), sizes)
    blocks: list[Block] = [introduction, rows]

    notes = []
    if context.is_ordered:
        notes.append(
            f"The usual scores are those of the middle {USUAL_PROPORTION:.0%} of the people who "
            f"truly belong in the {noun}"
            + (
                ", as a share of the points on the items that each took."
                if summarize_reliability(state).has_percent_scores
                else ". They overlap, because luck moves a score."
            )
        )
    notes.append(f"Each person is counted in their most probable {noun}.")
    if context.has_people and state.responses.weight_type == "sampling":
        notes.append("The counts are weighted.")
    if np.abs(sizes / sizes.sum() - state.proportions).max() >= _MIN_SIZE_DIFFERENCE:
        notes.append(_describe_true_sizes(context))
    blocks.append(Aside(" ".join(notes)))
    yield Section("classes", f"What each {noun} means", blocks, context.plural_noun.capitalize())


def _describe_true_sizes(context: ReportContext) -> str:
    state = context.state
    percentages = list(map(format_percent, state.proportions))
    if context.is_ordered and len(set(percentages)) == 1:
        return (
            f"The {context.plural_noun} are defined to hold {percentages[0]} each, but doubtful "
            "cases do not fall evenly."
        )
    is_labelled = context.has_people and state.responses.labels is not None
    scope = (
        " of the people without a label"
        if is_labelled and not state.scorer.random_labels and not state.record.fully_labelled
        else ""
    )
    return f"Allowing for doubt, the model puts the true shares{scope} at {', '.join(percentages)}."


EXTENSION = ReportExtension(iter_sections)
