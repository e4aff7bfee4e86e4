"""Plots of what each rank has mastered, and of where the test is informative."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from ordmix.analysis.can_do import DEFAULT_THRESHOLD, compute_mastery, describe_step
from ordmix.analysis.item_labels import build_field_groups, format_item
from ordmix.api.result import Result
from ordmix.charts.can_do import build_information_panel, select_chart_steps
from ordmix.charts.style import BLUE, INK, LIGHT_GREY, MUTED, measure_text_width, truncate_text
from ordmix.estimation.state import get_state
from ordmix.plots import canvas
from ordmix.report.formatting import format_mastery

_ROW_HEIGHT, _COLUMN_WIDTH = 0.22, 0.55  # inches
_COLOURS = ListedColormap(["white", "#cfe4f1", BLUE])  # not mastered, mastered, first mastered


def plot_can_do_chart(result: Result, *, threshold: float = DEFAULT_THRESHOLD) -> Figure:
    """Plot the can-do chart: items, grouped by field, against ranks.

    Parameters
    ----------
    result
        A fit or a posterior of ordered ranks.
    threshold
        The probability at which a rank masters an item. The first such rank's cell is dark.
    """
    state = get_state(result)
    mastery, coding = compute_mastery(state, threshold), state.coding
    steps = select_chart_steps(state, mastery, canvas.MAX_PANELS)
    items, class_count = mastery.item_indices[steps], len(state.classes)
    labels = []
    for step, index in zip(steps, items, strict=True):
        label = format_item(coding, coding.items[index])
        answer = describe_step(state, mastery, step)
        labels.append(truncate_text(label, 56) + f" ({truncate_text(answer, 24)})" * bool(answer))
    is_first = mastery.first_rank_indices[steps, None] == np.arange(class_count)
    fields = build_field_groups(state)[items]
    field_labels = [truncate_text(name, 24) for name in fields.categories]

    text_width = max(map(measure_text_width, labels)) + max(
        map(measure_text_width, field_labels), default=0
    )
    width = _COLUMN_WIDTH * class_count
    height = (
        _ROW_HEIGHT * len(steps)
        + 0.8
        + canvas.measure_rotated_labels(state.classes.tolist(), width)
    )
    with canvas.create_figure(width + canvas.CHARACTER_WIDTH * text_width + 0.5, height) as figure:
        axes = canvas.style_axes(
            figure.add_subplot(), state.specification.class_name.capitalize(), grid=None
        )
        axes.imshow(
            mastery.is_mastered[steps] * 1 + is_first, _COLOURS, vmin=0, vmax=2, aspect="auto"
        )
        canvas.label_x_axis(axes, state.classes.tolist(), width)
        axes.set_yticks(range(len(steps)), labels)
        axes.xaxis.set(ticks_position="top", label_position="top")
        for (row, column), probability in np.ndenumerate(mastery.probabilities[steps]):
            colour = "white" if is_first[row, column] else INK
            axes.text(
                column,
                row,
                format_mastery(probability, threshold),
                ha="center",
                va="center",
                color=colour,
                size=8,
            )
        for row in np.flatnonzero(np.diff(fields.codes, prepend=-1)).tolist():
            axes.axhline(row - 0.5, color=LIGHT_GREY, linewidth=1)
            label = field_labels[fields.codes[row]]
            axes.text(class_count - 0.35, row, label, va="center", color=MUTED, weight="bold")
    return figure


def plot_information(result: Result) -> Figure:
    """Plot the test's Fisher information about the ability, averaged within each rank.

    Parameters
    ----------
    result
        A fit or a posterior of ordered ranks.
    """
    return canvas.draw_panel_row(build_information_panel(get_state(result)))
