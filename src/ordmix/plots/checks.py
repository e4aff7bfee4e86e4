"""Plots for model selection and model checking."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ordmix.api.fit import Fit
from ordmix.api.result import Result
from ordmix.charts import panels
from ordmix.charts.style import BLUE, INK, LIGHT_GREY, ORANGE, truncate_text
from ordmix.estimation.state import get_state
from ordmix.plots import canvas

if TYPE_CHECKING:
    from ordmix.api.posterior import Posterior
    from ordmix.selection import Selection

_MAX_ANNOTATED_CLASSES = 20  # with more, the cells are shaded but show no count


def selection_curve(selection: "Selection") -> Figure:
    """A panel for each criterion, first the one that chose, with a dot on the chosen model."""
    criterion = selection.criterion
    names = [criterion] if criterion == "cv" else dict.fromkeys([criterion, "aic", "bic", "icl"])
    return canvas.draw_panel_row(*(panels.build_selection_panel(selection, name) for name in names))


def classification_table(result: Result) -> Figure:
    """The expected number of people by true and assigned class, shaded by each row's shares."""
    counts, names = get_state(result).classification.table, result.classes.tolist()
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    noun = get_state(result).specification.class_name
    side = float(np.clip(0.55 * len(names), 2.8, 10))
    margin = 1 + canvas.measure_rotated_labels(names, side)
    with canvas.create_figure(side + margin, side + margin) as figure:
        axes = canvas.style_axes(
            figure.add_subplot(), f"Assigned {noun}", f"True {noun}", grid=None
        )
        colormap = LinearSegmentedColormap.from_list("shades", ["white", BLUE])
        axes.imshow(proportions, cmap=colormap, vmin=0, vmax=1, origin="upper")
        canvas.label_x_axis(axes, names, side)
        axes.set_yticks(range(len(names)), [truncate_text(name, 30) for name in names])
        axes.set_title(f"Expected accuracy {result.accuracy:.1%}", fontsize=10)
        for row, column in np.argwhere((counts >= 0.5) & (len(names) <= _MAX_ANNOTATED_CLASSES)):
            colour = "white" if proportions[row, column] > 0.7 else INK
            text = f"{counts[row, column]:,.0f}"
            axes.text(column, row, text, ha="center", va="center", color=colour)
    return figure


def predictive_checks(posterior: "Posterior", *, prob: float = panels.DEFAULT_PROB) -> Figure:
    """Total scores, category shares and item pairs, beside the range that the model expects.

    A point is one score, category or pair, orange if it lies outside its interval. About
    1 - `prob` of them do so by chance. Of the pairs outside, the furthest is named.
    """
    if isinstance(posterior, Fit):
        raise TypeError("Predictive checks need a posterior. Use `sample` in place of `fit`.")
    checks = posterior.predictive_checks(prob=prob)
    with canvas.create_figure(11.5, 3.7) as figure:
        scores, categories, pairs = figure.subplots(1, 3, width_ratios=[1.4, 1, 1])
        if checks.scores.empty:  # every item is nominal
            scores.set_visible(False)
            pairs.set_visible(False)
        else:
            panel = panels.build_score_check_panel(checks.scores)._replace(title="Total scores")
            canvas.draw_labelled_panel(scores, panel, 3.6)
        _plot_observed_against_expected(categories, checks.categories, "Category shares")
        _plot_observed_against_expected(pairs, checks.pairs, "Correlations of item pairs")
        _label_largest_residual(pairs, checks.pairs[~panels.is_within_interval(checks.pairs)])
    return figure


def _plot_observed_against_expected(axes: Axes, table: pd.DataFrame, title: str) -> None:
    canvas.style_axes(axes, "Model", "Observed", grid="both")
    inside, is_dense = panels.is_within_interval(table), len(table) > 1_000
    axes.set_title(f"{title}\n{(~inside).sum():,} of {len(table):,} outside", fontsize=10)
    x, centre = table["expected"], table["expected"].median() if len(table) else 0
    axes.axline((centre, centre), slope=1, color=LIGHT_GREY, linewidth=1)
    axes.vlines(
        x,
        table["lower"],
        table["upper"],
        color=BLUE,
        alpha=0.05 if is_dense else 0.25,
        rasterized=is_dense,
    )
    for rows, colour in (inside, BLUE), (~inside, ORANGE):
        y, size = table["observed"][rows], 3 if is_dense else 12
        axes.scatter(x[rows], y, size, color=colour, linewidths=0, zorder=3, rasterized=is_dense)
    limits = [*axes.get_xlim(), *axes.get_ylim()]
    axes.set(xlim=(min(limits), max(limits)), ylim=(min(limits), max(limits)))


def _label_largest_residual(axes: Axes, pairs: pd.DataFrame) -> None:
    residuals = (pairs["observed"] - pairs["expected"]).abs().dropna()
    if len(residuals):
        largest: Any = residuals.idxmax()
        x, y = pairs.loc[largest, ["expected", "observed"]]
        side = 1 if x < np.mean(axes.get_xlim()) else -1  # towards the centre
        axes.annotate(
            " and ".join(truncate_text(item, 10) for item in largest),
            (x, y),
            (5 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
        )
