"""The figures of a biclustering."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from ordmix.analysis.fields import AnswerArray, build_answer_array, require_fields
from ordmix.api.result import Result
from ordmix.charts.fields import build_field_panels
from ordmix.charts.panels import DEFAULT_PROB
from ordmix.charts.style import LIGHT_GREY, ORANGE, truncate_text
from ordmix.estimation.state import get_state
from ordmix.plots.canvas import create_figure, draw_panel_grid, style_axes

_MAX_BINS = 600  # about the figure's height in pixels


def plot_field_profiles(result: Result, *, prob: float = DEFAULT_PROB) -> Figure:
    """Each field's expected item score by rank: the field reference profiles."""
    return draw_panel_grid(build_field_panels(get_state(result), prob))


def plot_answer_array(result: Result) -> Figure:
    """The answers as given, and sorted by rank and by field: Shojima's array plot.

    Darker cells are higher answers, and grey ones are missing. With more than 600 people,
    neighbouring rows are averaged.
    """
    state = get_state(result)
    names = [truncate_text(name, 16) for name in require_fields(state).names]
    original, ordered = (
        build_answer_array(state, _MAX_BINS, is_sorted=is_sorted) for is_sorted in (False, True)
    )
    with create_figure(9, 6) as figure:
        left, right = figure.subplots(1, 2)
        _draw_array(style_axes(left, "Item", "Person", grid=None), original, "As given")
        left.set(xticks=[], yticks=[])
        mesh = _draw_array(style_axes(right, "Field", "Rank", grid=None), ordered, "Sorted")
        rows, columns = ordered.class_edges, ordered.field_edges
        right.hlines(rows[1:-1], 0, columns[-1], ORANGE, linewidth=1.2)
        right.vlines(columns[1:-1], 0, rows[-1], ORANGE, linewidth=1.2)
        is_visible = np.diff(rows) > 0
        right.set_yticks(((rows[1:] + rows[:-1]) / 2)[is_visible], state.classes[::-1][is_visible])
        rotation = 90 * (max(map(len, names)) > 2)
        right.set_xticks((columns[1:] + columns[:-1]) / 2, names, rotation=rotation)
        colour_bar = figure.colorbar(mesh, ax=right, shrink=0.4, label="Answer")
        colour_bar.set_ticks([0, 1], labels=["lowest", "highest"])
    return figure


def _draw_array(axes: Axes, answers: AnswerArray, title: str) -> QuadMesh:
    colours = colormaps["Blues"].with_extremes(bad=LIGHT_GREY)
    columns = np.arange(answers.values.shape[1] + 1)
    mesh = axes.pcolormesh(
        columns, answers.row_edges, answers.values, cmap=colours, vmin=0, vmax=1, rasterized=True
    )
    axes.set(title=title, ylim=(answers.row_edges[-1], 0))
    return mesh
