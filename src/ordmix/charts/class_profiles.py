"""The classic profile plot of a latent class analysis: items on the axis, a line for each class."""

from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np

from ordmix.analysis.classical import compute_unit_scores
from ordmix.analysis.item_labels import format_answer
from ordmix.charts.panels import Panel, Series
from ordmix.charts.style import get_categorical_colours, get_sequential_colours
from ordmix.common.formatting import format_display_name
from ordmix.estimation.state import FitState


def build_class_profile_panel(state: FitState, items: Iterable[Hashable]) -> Panel:
    """An ordinal item is its expected score, and a nominal one its categories' probabilities.

    Scores keep their units if all `items` have one scale, and are otherwise rescaled to 0 to 1.
    """
    coding, table = state.coding, state.scorer.mean_class_table
    indices = coding.get_item_indices(items)
    is_nominal = coding.is_nominal[indices]
    ranges = {(coding.scores[j, 0], coding.scores[j, coding.n_categories[j] - 1]) for j in indices}
    has_one_scale = len(ranges) == 1 and not is_nominal.any()
    scores = coding.scores if has_one_scale else compute_unit_scores(coding)
    has_several_ticks = coding.is_nominal & (coding.n_categories > 2)

    ticks, rows = [], []
    for previous, j in pairwise([-1, *indices]):
        item, codes = coding.items[j], coding.categories[j]
        if previous >= 0 and has_several_ticks[[previous, j]].any():
            ticks.append("")  # a gap, so that no line leaves such an item's categories
            rows.append(np.full(len(state.classes), np.nan))
        if not coding.is_nominal[j]:
            ticks.append(str(item))
            rows.append(scores[j] @ table[j])
            continue
        for k in range(int(len(codes) == 2), len(codes)):  # one of two categories implies the other
            ticks.append(f"{item}: {format_answer(coding, j, k)}")
            rows.append(table[j, k])

    is_ordered = state.specification.has_ordered_classes
    colours = (get_sequential_colours if is_ordered else get_categorical_colours)(table.shape[-1])
    noun = state.specification.class_name
    series = [
        Series(f"{format_display_name(noun, name)} ({share:.0%})", line, colour)
        for name, share, line, colour in zip(
            state.classes.tolist(), state.proportions, np.array(rows).T, colours, strict=True
        )
    ]
    if is_nominal.all() or (has_one_scale and set(coding.categories) == {(0, 1)}):
        label = "Probability"
    elif has_one_scale:
        label = "Expected score"
    else:
        label = "Probability, or score from 0 to 1" if is_nominal.any() else "Score from 0 to 1"
    return Panel("", ticks, series, "", label, ranges.pop() if has_one_scale else (0, 1))
