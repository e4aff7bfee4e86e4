"""Styled matplotlib figures, and the drawing of panels on them."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ordmix.charts.panels import Panel, Series
from ordmix.charts.style import (
    GRID,
    INK,
    LIGHT_GREY,
    MUTED,
    measure_text_width,
    select_tick_indices,
    truncate_text,
)

MAX_PANELS = 400
CHARACTER_WIDTH = 0.075  # inches

_JAPANESE_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "IPAexGothic",
    "IPAGothic",
    "Arial Unicode MS",
)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 9,
    "figure.facecolor": "white",
    "figure.labelsize": 10,
    "axes.facecolor": "white",
    "axes.titlesize": 9,
    "axes.titlepad": 4,
    "axes.labelsize": 10,
    "axes.labelcolor": INK,
    "axes.edgecolor": LIGHT_GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 9),
    "legend.frameon": False,
    "legend.fontsize": 9,
}


class NotebookFigure(Figure):
    """A figure that a notebook can show even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def create_figure(width: float, height: float, layout: Any = "constrained") -> Iterator[Figure]:
    """Yield a figure without mathtext, with any installed Japanese font as the fallback."""
    installed = {font.name for font in fontManager.ttflist}
    fallback = [name for name in _JAPANESE_FONTS if name in installed][:1]
    with mpl.rc_context(_STYLE | {"font.family": [*mpl.rcParams["font.family"], *fallback]}):
        yield NotebookFigure((width, height), layout=layout)


def style_axes(axes: Axes, x_label: str = "", y_label: str = "", grid: Any = "y") -> Axes:
    axes.tick_params(length=0, labelcolor=MUTED, labelsize=8.5)
    if grid:
        axes.grid(axis=grid, color=GRID, linewidth=0.8)
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def label_x_axis(axes: Axes, ticks: Sequence[Any], width: float) -> None:
    """Label the positions 0, 1, ... on an axis of `width` inches. Long labels are rotated."""
    labels, rotated = _format_tick_labels(ticks, width)
    label_spacing = (
        0.14
        if rotated
        else _measure_labels(labels) + CHARACTER_WIDTH * (0.5 if len(labels) <= 10 else 1.5)
    )
    tick_indices = select_tick_indices(len(labels), int(width / label_spacing))
    axes.set_xticks(tick_indices, [labels[i] for i in tick_indices], rotation=90 * rotated)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def draw_panel(axes: Axes, panel: Panel, width: float) -> list[Artist]:
    """Draw on axes of `width` inches, and return a legend's handle for each series."""
    spacing = 72 * width / len(panel.ticks)
    marker_size = min(5, spacing / 4 + 1)
    n_bars = sum(series.mark == "bar" for series in panel.series)
    bar = 0.7 / max(n_bars, 1)  # several bar series are grouped
    handles = [
        _draw_series(axes, series, marker_size, bar, bar * (i - (n_bars - 1) / 2) * (n_bars > 1))
        for i, series in enumerate(panel.series)
    ]
    label_x_axis(axes, panel.ticks, width)
    if panel.limits is not None and panel.limits[1] > panel.limits[0]:
        low, high = panel.limits
        axes.set_ylim(low, high + 0.02 * (high - low))
    return handles


def add_legend(
    owner: Figure | Axes, handles: list[Artist], names: list[str], **legend_options: Any
) -> None:
    # matplotlib skips labels that start with an underscore, so the texts are set afterwards.
    legend = owner.legend(
        handles, ["-"] * len(names), handlelength=1.4, columnspacing=1, **legend_options
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(truncate_text(name, 28))


def draw_labelled_panel(axes: Axes, panel: Panel, width: float) -> None:
    """Draw a panel with its own title, axis names and legend."""
    handles = draw_panel(style_axes(axes, panel.x_label, panel.y_label), panel, width)
    axes.set_title(panel.title, fontsize=10)
    if len(handles) > 1:
        add_legend(axes, handles, [series.name for series in panel.series])


def draw_panel_row(*panels: Panel) -> Figure:
    width = 5.6 if len(panels) == 1 else 4.2
    height = 3.6 + measure_rotated_labels(panels[0].ticks, width - 1)
    with create_figure(width * len(panels), height) as figure:
        for axes, panel in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            draw_labelled_panel(axes, panel, width - 1)
    return figure


def draw_panel_grid(panels: Sequence[Panel]) -> Figure:
    """Draw small multiples. The layout is in inches: matplotlib's solver is slow for hundreds."""
    first, n = panels[0], len(panels)
    n_columns = n if n <= 4 else min(math.ceil(math.sqrt(n)), 8)
    n_rows = math.ceil(n / n_columns)
    width, height = (1.9, 1.5) if n <= 16 else (1.45, 1.0)
    horizontal_width = (
        CHARACTER_WIDTH
        * len(first.ticks)
        * (max(measure_text_width(str(tick)) for tick in first.ticks) + 1.1)
    )
    if measure_rotated_labels(first.ticks, width) and horizontal_width < 1.4 * width:
        width = horizontal_width  # slightly wider, so that the labels need no rotation
    titles = [_wrap_label(panel.title, int(width / CHARACTER_WIDTH) + 2) for panel in panels]
    keys = [[(series.name, series.colour) for series in panel.series] for panel in panels]
    longest = max(keys, key=len)
    has_legend = any(name for name, _ in longest)
    shares_legend = has_legend and all(key == longest[: len(key)] for key in keys)
    shares_scale = first.limits is not None and len({panel.limits for panel in panels}) == 1

    rotated = measure_rotated_labels(first.ticks, width)
    name_width = 0.45 + CHARACTER_WIDTH * max(
        measure_text_width(truncate_text(n, 28)) for key in keys for n, _ in key
    )
    own_legend_width = name_width * (has_legend and not shares_legend)
    title_height = 0.14 + 0.17 * max(title.count("\n") + 1 for title in titles)
    column_pitch = width + (0.25 if shares_scale else 0.55) + own_legend_width
    row_pitch = height + title_height + 0.16 * (not rotated)
    left, bottom, right = 0.8, 0.55 + rotated, 0.2 + name_width * has_legend
    total_width = left + (n_columns - 1) * column_pitch + width + right
    total_height = max(
        bottom + (n_rows - 1) * row_pitch + height + title_height, 0.2 * len(longest)
    )

    with create_figure(total_width, total_height, layout="none") as figure:
        for i, (panel, title) in enumerate(zip(panels, titles, strict=True)):
            row, column = divmod(i, n_columns)
            x, y = left + column * column_pitch, bottom + (n_rows - 1 - row) * row_pitch
            axes = style_axes(add_axes_in_inches(figure, x, y, width, height))
            handles = draw_panel(axes, panel, width)
            axes.set_title(title, y=1)
            _set_y_ticks(axes, panel.limits)
            axes.tick_params(
                labelleft=column == 0 or not shares_scale,
                labelbottom=not rotated or i + n_columns >= n,
            )
            names = [name for name, _ in keys[i]]
            if own_legend_width:
                corner = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
                add_legend(axes, handles, names, fontsize=8, labelspacing=0.1, **corner)
            elif shares_legend and keys[i] is longest:
                swatches: list[Artist] = [Line2D([], [], color=c, linewidth=2) for _, c in longest]
                add_legend(figure, swatches, names, loc="upper right")
        middle = (left + total_width - right) / 2 / total_width
        figure.supxlabel(first.x_label, x=middle, y=0.1 / total_height)
        middle = (bottom + total_height - title_height) / 2 / total_height
        figure.supylabel(first.y_label, x=0.1 / total_width, y=middle)
    return figure


def _set_y_ticks(axes: Axes, limits: tuple[float, float] | None) -> None:
    """Set a few round ticks, including the lower limit, which is the bars' baseline."""
    locator = MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3)
    axes.yaxis.set_major_locator(locator)
    if limits is not None and limits[1] > limits[0]:
        low, high = limits
        ticks = locator.tick_values(low, high)
        axes.set_yticks([low, *(y for y in ticks if 0.12 < (y - low) / (high - low) < 1.001)])


def add_axes_in_inches(figure: Figure, x: float, y: float, width: float, height: float) -> Axes:
    """Add axes, given their lower left corner and their size in inches."""
    figure_width, figure_height = figure.get_size_inches()
    return figure.add_axes(
        (x / figure_width, y / figure_height, width / figure_width, height / figure_height)
    )


def resolve_panel_names(argument: str, requested: Any, default: Sequence[Any]) -> list[Any]:
    """Return `requested` as a list, or `default` if it is None, and check the panel count."""
    requested = default if requested is None else requested
    names = (
        list(requested)
        if np.iterable(requested) and not isinstance(requested, str)
        else [requested]
    )
    if not 0 < len(names) <= MAX_PANELS:
        raise ValueError(
            f"A figure holds 1 to {MAX_PANELS} panels, not {len(names):,}. "
            f"Name some in `{argument}`."
        )
    return names


def _draw_series(
    axes: Axes, series: Series, marker_size: float, bar: float, shift: float
) -> Artist:
    x, colour = np.arange(len(series.values)) + shift, series.colour
    joined = series.mark in ("line", "thin")
    if series.band is not None:
        if joined and len(x) > 1:
            axes.fill_between(x, *series.band, color=colour, alpha=0.2, linewidth=0)
        else:
            axes.vlines(x, *series.band, color=INK, linewidth=1.2, zorder=3)
    if series.mark == "bar":
        return axes.bar(x, series.values, bar, color=colour, alpha=0.8).patches[0]
    (line,) = axes.plot(
        x,
        series.values,
        color=colour,
        linestyle="-" if joined else "none",
        linewidth=2 if series.mark == "line" else 1,
        marker="" if series.mark == "thin" and len(x) > 1 else "o",
        markersize=0.75 * marker_size if joined else marker_size + 1,
        zorder=2 if series.mark == "thin" else 4,
        clip_on=False,
    )
    return line


def measure_rotated_labels(ticks: Sequence[Any], width: float) -> float:
    """Return the length in inches of tick labels that must be rotated, or 0."""
    labels, rotated = _format_tick_labels(ticks, width)
    return _measure_labels(labels) * rotated


def _format_tick_labels(ticks: Sequence[Any], width: float) -> tuple[list[str], bool]:
    """Return the labels, and whether they are rotated. Numbers are thinned, not rotated."""
    if not any(isinstance(tick, str) for tick in ticks):
        return list(map(str, ticks)), False
    label_spacing = width / len(ticks)
    max_width = int(label_spacing / CHARACTER_WIDTH) - 1
    if max_width >= min(max(measure_text_width(str(tick)) for tick in ticks), 14):
        return [_wrap_label(str(tick), max_width) for tick in ticks], False
    return [
        _wrap_label(str(tick), 18) if label_spacing > 0.3 else truncate_text(tick, 30)
        for tick in ticks
    ], True


def _measure_labels(labels: list[str]) -> float:
    return CHARACTER_WIDTH * max(
        measure_text_width(line) for label in labels for line in label.split("\n")
    )


def _wrap_label(name: str, max_width: int) -> str:
    """Wrap `name` onto at most two lines of `max_width` columns."""
    text = " ".join(name.split())
    if measure_text_width(text) <= max_width:
        return text
    first = textwrap.wrap(text, max(max_width * len(text) // measure_text_width(text), 1))[0]
    return "\n".join(truncate_text(line, max_width) for line in (first, text[len(first) :]))
