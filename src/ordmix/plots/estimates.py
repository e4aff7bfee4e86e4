"""Parameters with their error bars."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ordmix.api.result import Result
from ordmix.charts.style import BLUE, LIGHT_GREY, ORANGE, measure_text_width, truncate_text
from ordmix.common.formatting import format_values
from ordmix.plots import canvas

_MAX_ROWS = 2_000
_LINE_HEIGHT = 0.19  # inches
_GAP_LINES = 4  # lines between blocks, for a title and an axis
_AXES_WIDTH = 2.6
_MAX_LABEL_WIDTH = 40


def parameters(
    result: Result | pd.DataFrame, names: Any = None, *, truth: pd.Series | None = None
) -> Figure:
    """Estimates with their 95% intervals: the error bars of Cui's simulation study.

    Parameters
    ----------
    result
        A fit, a posterior, or a table like their `parameters`.
    names
        The parameters to draw, such as ``["cluster_effect", "proportion"]``. By default all.
    truth
        Known values, indexed by (parameter, level). Each is marked with a cross.
    """
    table: pd.DataFrame = result if isinstance(result, pd.DataFrame) else result.parameters
    kinds = table.index.unique(0).tolist()
    names = canvas.resolve_panel_names("names", names, kinds)
    if unknown := [name for name in names if name not in kinds]:
        raise ValueError(
            f"`names` has {format_values(unknown)}, but the parameters are {format_values(kinds)}."
        )
    if truth is not None and (unknown := [row for row in truth.index if row not in table.index]):
        raise ValueError(f"`truth` has {format_values(unknown)}, which `parameters` does not.")
    table = table.assign(truth=np.nan if truth is None else truth)
    groups = {name: table[table.index.isin([name], level=0)].droplevel(0) for name in names}
    if (n_rows := sum(map(len, groups.values()))) > _MAX_ROWS:
        raise ValueError(f"{n_rows:,} estimates are too many to draw. Choose some with `names`.")

    blocks = _pack_columns(groups)
    labels = [
        truncate_text(level, _MAX_LABEL_WIDTH) for group in groups.values() for level in group.index
    ]
    column_pitch = _AXES_WIDTH + 0.4 + canvas.CHARACTER_WIDTH * max(map(measure_text_width, labels))
    height = _LINE_HEIGHT * max(line + len(rows) + _GAP_LINES for _, line, _, rows in blocks)
    with canvas.create_figure(
        column_pitch * (blocks[-1][0] + 1) + 0.3, height, layout="none"
    ) as figure:
        for column, line, name, rows in blocks:
            x = column_pitch * (column + 1) - _AXES_WIDTH
            y = height - _LINE_HEIGHT * (line + len(rows) + _GAP_LINES / 2)
            axes = canvas.add_axes_in_inches(figure, x, y, _AXES_WIDTH, _LINE_HEIGHT * len(rows))
            axes.set_title(str(name).replace("_", " ").capitalize(), fontsize=10, y=1)
            _draw_estimates(axes, rows, groups[name])
    return figure


def _pack_columns(groups: dict[str, pd.DataFrame]) -> list[tuple[int, int, str, pd.DataFrame]]:
    """Lay out the groups in up to four columns, as (column, first line, name, rows)."""
    n_lines = sum(len(group) + _GAP_LINES for group in groups.values())
    column_line_count = math.ceil(n_lines / min(math.ceil(n_lines / 45), 4)) + 2 * _GAP_LINES
    blocks, column, line = [], 0, 0
    for name, rows in groups.items():
        while len(rows):
            if column_line_count - line - _GAP_LINES < min(len(rows), 3):
                column, line = column + 1, 0
            part = rows.iloc[: column_line_count - line - _GAP_LINES]
            blocks.append((column, line, name, part))
            rows, line = rows.iloc[len(part) :], line + len(part) + _GAP_LINES
    return blocks


def _draw_estimates(axes: Axes, rows: pd.DataFrame, group: pd.DataFrame) -> None:
    """Draw `rows` on the scale of their whole `group`."""
    y = np.arange(len(rows))
    canvas.style_axes(axes, grid="x").axvline(0, color=LIGHT_GREY, linewidth=1)
    axes.hlines(y, rows["lower"], rows["upper"], color=BLUE, linewidth=1.5)
    axes.plot(rows["estimate"], y, "o", color=BLUE, markersize=4)
    axes.plot(rows["truth"], y, "x", color=ORANGE, markersize=6, markeredgewidth=1.5)
    axes.set_yticks(y, [truncate_text(level, _MAX_LABEL_WIDTH) for level in rows.index])
    values = group[["estimate", "lower", "upper", "truth"]]
    low, high = min(values.min().min(), 0), max(values.max().max(), 0)
    margin = 0.05 * (high - low) or 1
    axes.set(xlim=(low - margin, high + margin), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.spines["left"].set_visible(False)
