"""The classic profile plot."""

from typing import Any

from matplotlib.figure import Figure

from ordmix.api.result import Result
from ordmix.charts.class_profiles import build_class_profile_panel
from ordmix.estimation.state import get_state
from ordmix.plots import canvas

_TICK_WIDTH, _MIN_WIDTH, _MAX_WIDTH = 0.2, 4.6, 30.0  # inches


def class_profiles(result: Result, items: Any = None) -> Figure:
    """The classic profile plot: the items along the axis, and a line for each class.

    An ordinal item shows its expected score, from 0 to 1 if the items' scales differ. A nominal
    item shows each category's probability; with two categories, only the second's. The legend has
    each class's proportion.

    Parameters
    ----------
    result
        A fit or a posterior.
    items
        The items to draw, in order; by default all.
    """
    items = canvas.resolve_panel_names("items", items, result.coding.items)
    panel = build_class_profile_panel(get_state(result), items)
    width = min(max(_TICK_WIDTH * len(panel.ticks), _MIN_WIDTH), _MAX_WIDTH)
    height = max(3.4, 0.2 * len(panel.series)) + canvas.measure_rotated_labels(panel.ticks, width)
    with canvas.create_figure(width + 2.6, height) as figure:
        axes = canvas.style_axes(figure.subplots(), y_label=panel.y_label)
        handles = canvas.draw_panel(axes, panel, width)
        names = [series.name for series in panel.series]
        canvas.add_legend(figure, handles, names, loc="outside right upper")
    return figure
