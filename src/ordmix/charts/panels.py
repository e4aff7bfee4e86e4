"""What each chart shows. Matplotlib draws these panels for the plots, and SVG for the report."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.classification import (
    build_distribution_table,
)
from ordmix.analysis.distractors import build_distractor_table
from ordmix.analysis.item_labels import format_answer, format_item, format_step
from ordmix.analysis.membership_uncertainty import compute_credible_interval, compute_profile_bands
from ordmix.analysis.profiles import (
    ProfileKind,
    compute_profile_values,
)
from ordmix.charts.selection import SelectionView, get_criterion_label
from ordmix.charts.style import BLUE, ORANGE, get_distractor_colours, get_sequential_colours
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_plural
from ordmix.estimation.state import FitState, get_state

type Mark = Literal["line", "thin", "bar", "point"]

DEFAULT_PROB = 0.9


class Series(NamedTuple):
    """A value at each tick, and an optional interval of shape (2, tick)."""

    name: str
    values: FloatArray
    colour: str = BLUE
    mark: Mark = "line"
    band: FloatArray | None = None


class Panel(NamedTuple):
    """Series over evenly spaced ticks. Without `limits`, the values set the range."""

    title: str
    ticks: Sequence[Any]
    series: Sequence[Series]
    x_label: str
    y_label: str
    limits: tuple[float, float] | None = None


def build_profile_panels(
    state: FitState, kind: ProfileKind, items: Iterable[Hashable] = (), prob: float = DEFAULT_PROB
) -> list[Panel]:
    """Build a panel for each of `items`, or a single panel if `kind` is "test"."""
    coding = state.coding
    values, _ = compute_profile_values(state.coding, state.scorer.mean_class_table, kind)
    bands = None
    if state.draws is not None:
        frame = compute_profile_bands(state, kind, prob)
        bands = np.stack([frame["lower"].to_numpy(), frame["upper"].to_numpy()], axis=1)

    def build_series(row: int, name: str, colour: str, mark: Mark) -> Series:
        return Series(name, values[row], colour, mark, None if bands is None else bands[row])

    minimum = coding.scores[:, 0]
    maximum = coding.scores[np.arange(len(minimum)), coding.n_categories - 1]
    if kind == "test":
        total = [build_series(0, "", BLUE, get_class_mark(state))]
        bounds = minimum.sum(), maximum.sum()
        return [build_class_panel(state, "", total, "Expected total score", bounds)]

    panels = []
    first_category = int(kind == "boundary")
    starts = np.append(0, np.cumsum(coding.n_categories - first_category))
    for j in coding.get_item_indices(items):
        if kind == "item":
            lines = [build_series(j, "", BLUE, get_class_mark(state))]
            label, limits = describe_item_measure(state), (minimum[j], maximum[j])
        else:
            codes = coding.categories[j]
            names = [
                format_step(coding, j, k) if kind == "boundary" else format_answer(coding, j, k)
                for k in range(len(codes))
            ]
            steps = list(zip(names, get_sequential_colours(len(codes)), strict=True))
            lines = [
                build_series(starts[j] + k, name, colour, get_class_mark(state))
                for k, (name, colour) in enumerate(steps[first_category:])
            ]
            label, limits = "Probability", (0, 1)
        panels.append(
            build_class_panel(state, format_item(coding, coding.items[j]), lines, label, limits)
        )
    return panels


def describe_item_measure(state: FitState) -> str:
    """Return the axis label for an item's expected score."""
    if set(state.coding.categories) != {(0, 1)}:
        return "Expected score"
    return "Chance of a right answer" if state.coding.key else "Chance of a 1"


def build_distribution_panels(state: FitState, prob: float = DEFAULT_PROB) -> list[Panel]:
    """Build the assigned and the expected class sizes, on one scale."""
    table, band = build_distribution_table(state), None
    if state.draws is not None:
        patterns = state.scored.patterns
        batches = state.scorer.iter_draw_scores(patterns)
        sizes = sum(patterns.weights[indices] @ draws.membership for indices, draws in batches)
        band = np.stack(compute_credible_interval(np.asarray(sizes), prob))
    limits = 0, 1.05 * max(table.max().max(), 0 if band is None else band.max())
    assigned = Series("", table["assigned"].to_numpy(), BLUE, "bar")
    expected = Series("", table["expected"].to_numpy(), BLUE, "bar", band)
    title = f"Assigned to their most probable {state.specification.class_name}"
    return [
        build_class_panel(state, title, [assigned], "People", limits),
        build_class_panel(state, "Expected from their memberships", [expected], "People", limits),
    ]


def build_distractor_panels(state: FitState, items: Iterable[Hashable]) -> list[Panel]:
    """Build each option's proportion by class. The key is always the thick blue line."""
    coding, table = state.coding, build_distractor_table(state)
    proportions = table[[f"share_{name}" for name in state.classes]].to_numpy(float)
    by_item: dict[Hashable, list[tuple[Any, bool, FloatArray]]] = {}
    rows = zip(table.index, table["is_key"], proportions, strict=True)
    for (item, option), is_key, values in rows:
        by_item.setdefault(item, []).append((option, is_key, values))
    panels = []
    for item in items:
        if item not in coding.key:
            raise ValueError(f"Item {item!r} has no `key`, so it has no distractors.")
        colours = get_distractor_colours(len(by_item[item]))
        series = [
            Series(str(option), values, BLUE, "line")
            if is_key
            else Series(str(option), values, colour, "thin")
            for (option, is_key, values), colour in zip(by_item[item], colours, strict=True)
        ]
        panels.append(
            build_class_panel(
                state, format_item(coding, item), series, "Share who chose it", (0, 1)
            )
        )
    return panels


def build_selection_panel(selection: SelectionView, criterion: str) -> Panel:
    """Build the curve of one criterion; a second on the same axis would flatten its minimum."""
    table = selection.table
    by_count = table["n_classes"].is_unique
    if by_count:
        table = table.sort_values("n_classes")
    name, values = get_criterion_label(criterion), table[criterion]
    series = [
        Series(name, values.to_numpy()),
        Series("Chosen", values.where(table["best"]).to_numpy(), ORANGE, "point"),
    ]
    ticks = table["n_classes"] if by_count else table.index
    noun = get_state(selection.best).specification.class_name
    x_label = f"Number of {format_plural(noun)}" if by_count else "Model"
    return Panel("", ticks.tolist(), series, x_label, f"{name} (lower is better)")


def build_score_check_panel(table: pd.DataFrame) -> Panel:
    """Build the observed distribution of total scores over its posterior predictive band."""
    band = table[["lower", "upper"]].to_numpy(float).T
    observed, inside = table["observed"], is_within_interval(table)
    series = [
        Series("Model", table["expected"].to_numpy(float), BLUE, "thin", band),
        Series("Observed", observed.where(inside).to_numpy(float), BLUE, "point"),
        Series("Outside the band", observed.mask(inside).to_numpy(float), ORANGE, "point"),
    ]
    ticks = [int(score) if score % 1 == 0 else score for score in table.index.tolist()]
    return Panel("", ticks, series, "Total score", "Share of people")


def is_within_interval(check: pd.DataFrame) -> "pd.Series[bool]":
    """Return whether each observed value of a predictive check lies within its interval."""
    return check["observed"].between(check["lower"] - 1e-12, check["upper"] + 1e-12)


def get_class_mark(state: FitState) -> Mark:
    """Return "line" for ordered classes, and "bar" for unordered ones."""
    return "line" if state.specification.has_ordered_classes else "bar"


def build_class_panel(
    state: FitState,
    title: object,
    series: list[Series],
    y_label: str,
    limits: tuple[float, float] | None = None,
) -> Panel:
    """Build a panel with a tick for each class."""
    x_label = state.specification.class_name.capitalize()
    return Panel(str(title), state.classes.tolist(), series, x_label, y_label, limits)
