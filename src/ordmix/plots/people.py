"""Plots of the people's memberships and assignments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ordmix.analysis.membership_uncertainty import compute_credible_interval
from ordmix.analysis.scale import compute_rank_correlation
from ordmix.api.result import Result
from ordmix.charts.panels import (
    DEFAULT_PROB,
    Series,
    build_class_panel,
    build_distribution_panels,
    get_class_mark,
)
from ordmix.charts.style import BLUE, INK, get_categorical_colours, truncate_text
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_display_name, format_values
from ordmix.data import Responses
from ordmix.estimation.state import get_state
from ordmix.plots import canvas
from ordmix.plots.canvas import draw_panel_grid, draw_panel_row, resolve_panel_names

_DEFAULT_PERSON_COUNT = 16  # as in the paper
_MAX_SCATTER_POINTS = 2_000


def distribution(result: Result, *, prob: float = DEFAULT_PROB) -> Figure:
    """People assigned to each class, and expected in it: Shojima's figures 2b and 2c.

    These are the latent rank distribution and the rank membership distribution. A posterior gives
    the second its credible intervals.
    """
    return draw_panel_row(*build_distribution_panels(get_state(result), prob))


def membership_profiles(
    result: Result, people: Any = None, *, prob: float = DEFAULT_PROB
) -> Figure:
    """Some people's probability of each class: Shojima's figure 3a.

    `people` is an ID or a list of them; by default the first 16 who answered anything.
    """
    selected = _select_people(result, people)
    scored = get_state(result).scorer.score_data(selected, labels=selected.labels)
    bands = None
    if get_state(result).draws is not None:
        bands = np.empty((len(scored.patterns), 2, len(result.classes)))
        for rows, draws in get_state(result).scorer.iter_draw_scores(scored.patterns):
            bands[rows] = np.stack(compute_credible_interval(draws.membership, prob), axis=1)
        bands = scored.expand_to_rows(bands)
    return _plot_person_panels(result, selected.ids, scored.membership, bands, "Probability", 1.0)


def distance_profiles(result: Result, people: Any = None) -> Figure:
    """Some people's squared distance from each class: Shojima's figure 3b. Lower is nearer."""
    table = result.distances(_select_people(result, people))
    values = table.to_numpy()
    upper_limit = 1.05 * np.nan_to_num(values).max()
    return _plot_person_panels(result, table.index, values, None, "Squared distance", upper_limit)


def score_by_class(result: Result) -> Figure:
    """Total score against assigned class, a dot's area being its people: Shojima's figure 2d."""
    if (table := result.score_by_class()).empty:
        raise ValueError("Nominal items have no total score. Use `category_profiles` instead.")
    return _plot_bubbles(
        result, table, get_state(result).specification.class_name.capitalize(), "Total score", None
    )


def distance_ranks(result: Result) -> Figure:
    """The most probable class against the nearest by distance: Shojima's figure 2e."""
    classes, weights = result.classes, result.responses.frequencies
    has_weight = weights > 0
    nearest = classes.get_indexer(pd.Index(result.distance_ranks()[has_weight]))
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(
        counts, (nearest, get_state(result).scored.class_indices[has_weight]), weights[has_weight]
    )
    noun = get_state(result).specification.class_name.capitalize()
    table = pd.DataFrame(counts, columns=classes)
    return _plot_bubbles(
        result, table, f"{noun} by likelihood", f"{noun} by distance", classes.tolist()
    )


def measurements(result: Result, data: pd.DataFrame | None = None) -> Figure:
    """Continuous measurements by assigned class, with medians and quartiles: Cui's case study.

    `data` has a column for each measurement and is indexed by the people's IDs. By default it is
    the columns that were cut by `quantiles`. Up to 2,000 people get a dot.
    """
    responses, classes = result.responses, range(len(result.classes))
    if (data := responses.measurements if data is None else pd.DataFrame(data)) is None:
        raise ValueError("No item was cut by `quantiles`. Pass the measurements as `data`.")
    if not data.index.equals(responses.ids):
        if not data.index.is_unique or not responses.ids.isin(data.index).any():
            raise ValueError("`data` must be indexed by the fitted people's IDs, each once.")
        data = data.reindex(responses.ids)
    if non_numeric := [name for name, dtype in data.dtypes.items() if dtype.kind not in "iufb"]:
        raise ValueError(f"`data` must hold only numbers. Leave out {format_values(non_numeric)}.")

    names = resolve_panel_names("data", None, data.columns.tolist())
    values, weights = data.to_numpy(float, na_value=np.nan).T, responses.frequencies
    class_indices = np.where(weights > 0, get_state(result).scored.class_indices, -1)
    panels = []
    for name, column in zip(names, values, strict=True):
        groups = [(class_indices == r) & np.isfinite(column) for r in classes]
        quartiles = np.array([_compute_quartiles(column[rows], weights[rows]) for rows in groups]).T
        medians = Series("", quartiles[1], INK, "point", quartiles[::2])
        panels.append(build_class_panel(get_state(result), name, [medians], "Measurement"))
    figure = draw_panel_grid(panels)

    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(class_indices >= 0))[:_MAX_SCATTER_POINTS]
    x = class_indices[rows] + rng.uniform(-0.3, 0.3, len(rows))
    colours = np.array(get_categorical_colours(len(classes)))[class_indices[rows]]
    for axes, column in zip(figure.axes, values, strict=True):
        axes.scatter(x, column[rows], s=5, c=colours, alpha=0.4, linewidths=0)
    return figure


def _compute_quartiles(values: FloatArray, weights: FloatArray) -> FloatArray:
    if not len(values):
        return np.full(3, np.nan)
    return np.quantile(values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")


def _select_people(result: Result, people: Any) -> Responses:
    responses = replace(result.responses, weights=None)  # the selected rows may all have weight 0
    if people is None:
        return responses.take(np.flatnonzero(result.responses.n_answered)[:_DEFAULT_PERSON_COUNT])
    people = resolve_panel_names("people", people, ())
    if unknown := [person for person in people if person not in responses.ids]:
        raise ValueError(
            f"`people` has {format_values(unknown)}, but the IDs are like "
            f"{format_values(responses.ids[:3])}."
        )
    return responses.take(responses.ids.get_indexer_for(people))


def _plot_person_panels(
    result: Result,
    ids: pd.Index,
    values: FloatArray,
    bands: FloatArray | None,
    label: str,
    upper_limit: float,
) -> Figure:
    series = [
        Series(
            "", row, BLUE, get_class_mark(get_state(result)), None if bands is None else bands[i]
        )
        for i, row in enumerate(values)
    ]
    names = [format_display_name("person", name) for name in ids]
    pairs = zip(names, series, strict=True)
    return draw_panel_grid(
        [
            build_class_panel(get_state(result), name, [s], label, (0, upper_limit))
            for name, s in pairs
        ]
    )


def _plot_bubbles(
    result: Result, table: pd.DataFrame, x_label: str, y_label: str, y_ticks: Sequence[Any] | None
) -> Figure:
    counts, classes = table.to_numpy(float), table.columns
    rows, columns = counts.nonzero()
    is_ordered = get_state(result).specification.has_ordered_classes
    max_diameter = np.clip(min(260 / len(classes), 400 / len(table)), 7, 26)
    areas = max_diameter**2 * counts[rows, columns] / counts.max()
    with canvas.create_figure(
        5.6, 4.4 + canvas.measure_rotated_labels(classes.tolist(), 4)
    ) as figure:
        axes = canvas.style_axes(figure.add_subplot(), x_label, y_label)
        axes.scatter(columns, table.index[rows], areas, color=BLUE, alpha=0.6, linewidths=0.6)
        canvas.label_x_axis(axes, classes.tolist(), 4)
        axes.margins(y=0.08)
        if y_ticks is not None:
            axes.set_yticks(range(len(y_ticks)), [truncate_text(tick, 24) for tick in y_ticks])
            axes.set_ylim(-0.5, len(y_ticks) - 0.5)
        if is_ordered and np.isfinite(correlation := compute_rank_correlation(table)):
            axes.set_title(f"Rank correlation {correlation:.3f}", fontsize=10)
    return figure
