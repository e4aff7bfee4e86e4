"""Every table of a result, by the name of its sheet."""

from collections.abc import Iterator

import pandas as pd

from ordmix.analysis.classification import (
    build_classification_table,
    build_distribution_table,
    get_proportions,
)
from ordmix.analysis.dependence import compute_local_dependence
from ordmix.analysis.distractors import build_distractor_table
from ordmix.analysis.drift import compute_anchor_drift
from ordmix.analysis.fit_indices import compute_item_indices, compute_overall_indices
from ordmix.analysis.items import build_item_table
from ordmix.analysis.membership_uncertainty import compute_profile_bands
from ordmix.analysis.parameters import summarize_parameters
from ordmix.analysis.people import assemble_person_table
from ordmix.analysis.profiles import build_profile_frame, compute_test_profile
from ordmix.analysis.scale import count_scores_by_class
from ordmix.common.formatting import format_plural
from ordmix.estimation.state import FitState
from ordmix.report.context import ReportContext, Worksheet
from ordmix.report.extensions import load_extensions

_MAX_PAIRS = 5_000  # the most dependent


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    """Yield the tables lazily, since those with a row for each person may be large."""
    yield from _iter_core_tables(context.state)
    for extension in load_extensions():
        yield from extension.iter_worksheets(context)
    if context.selection is not None:
        yield "Selection", context.selection.table


def _iter_core_tables(state: FitState) -> Iterator[Worksheet]:
    classes = pd.concat([get_proportions(state), compute_test_profile(state)], axis=1)
    if state.problem:
        yield "People", assemble_person_table(state)
        classes = classes.join(build_distribution_table(state))
    yield format_plural(state.specification.class_name).capitalize(), classes
    yield "Items", build_item_table(state)
    yield "Profiles", build_profile_frame(state, "category")
    if state.draws is not None:
        yield "Profile bands", compute_profile_bands(state)
    yield "Parameters", summarize_parameters(state).frame
    yield "Classification", build_classification_table(state).add_prefix("assigned ")
    if state.problem:
        if state.responses.choices is not None:
            yield "Distractors", build_distractor_table(state)
        yield "Anchor drift", compute_anchor_drift(state)
        yield "Item pairs", compute_local_dependence(state)[:_MAX_PAIRS]
        yield "Fit indices", compute_item_indices(state)
        yield "Overall fit", compute_overall_indices(state).to_frame("value")
        yield (
            "Scores",
            count_scores_by_class(state).add_prefix(f"{state.specification.class_name} "),
        )
