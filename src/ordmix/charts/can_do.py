"""What the can-do chart and the chart of information show, for both renderers."""

import numpy as np

from ordmix.analysis.can_do import Mastery, require_ordered_classes
from ordmix.analysis.item_labels import build_field_groups
from ordmix.analysis.reliability import summarize_reliability
from ordmix.charts.panels import Panel, Series, build_class_panel
from ordmix.charts.style import BLUE
from ordmix.common.array_types import IntArray
from ordmix.estimation.state import FitState


def select_chart_steps(state: FitState, mastery: Mastery, max_count: int) -> IntArray:
    """Return the steps to show: by field, then from the easiest item, then by step.

    Of an item's steps that every rank masters, only the highest is shown, and of those that no rank
    masters, only the lowest. Past `max_count`, items are thinned evenly along that order.
    """
    items, is_mastered = mastery.item_indices, mastery.is_mastered
    is_same_item = np.diff(items) == 0
    is_redundant = np.append(is_same_item & is_mastered[1:].all(axis=1), False)
    is_redundant[1:] |= is_same_item & ~is_mastered[:-1].any(axis=1)

    step_counts = np.bincount(items)[items]
    first_ranks = np.bincount(items, mastery.first_rank_indices)[items] / step_counts
    easiness = np.bincount(items, mastery.probabilities.mean(axis=1))[items] / step_counts
    steps = np.lexsort((items, -easiness, first_ranks, build_field_groups(state).codes[items]))
    steps = steps[~is_redundant[steps]]
    item_positions = np.cumsum(np.diff(items[steps], prepend=-1) != 0) - 1
    selected: IntArray = steps[item_positions % -(-len(steps) // max_count) == 0]
    return selected


def build_information_panel(state: FitState) -> Panel:
    """Build the test's mean Fisher information in each rank."""
    require_ordered_classes(state, "Test information")
    series = Series("", summarize_reliability(state).information, BLUE, "bar")
    return build_class_panel(state, "", [series], "Information")
