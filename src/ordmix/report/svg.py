"""The geometry of the report's charts. The template `charts.html` turns it into SVG."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordmix.charts.panels import Panel
from ordmix.charts.style import measure_text_width, select_tick_indices, truncate_text
from ordmix.common.array_types import FloatArray

_CHARACTER_WIDTH = 6.6  # in SVG user units
_TOP = 8


@dataclass(frozen=True)
class SvgLayout:
    """A panel's coordinates. With `is_small`, the axis labels are omitted."""

    panel: Panel
    is_small: bool = False

    @property
    def width(self) -> int:
        return 190 if self.is_small else 380

    @property
    def height(self) -> int:
        return self.bottom + (
            round(0.65 * self._max_label_width) + 10
            if self.has_rotated_ticks
            else 18
            if self.is_small
            else 36
        )

    @property
    def bottom(self) -> int:
        return 102 if self.is_small else 194

    @cached_property
    def has_rotated_ticks(self) -> bool:
        """Whether the tick labels are text that does not fit horizontally."""
        ticks = self.panel.ticks
        has_text = any(isinstance(tick, str) for tick in ticks)
        return has_text and (self._max_label_width + 4) * len(ticks) > self.width - 45

    @cached_property
    def _labels(self) -> list[str]:
        return [truncate_text(tick, 10 if self.is_small else 24) for tick in self.panel.ticks]

    @cached_property
    def _max_label_width(self) -> float:
        return _CHARACTER_WIDTH * max(map(measure_text_width, self._labels))

    @cached_property
    def left(self) -> int:
        y_label_width = _CHARACTER_WIDTH * max(len(label) for _, label in self._y_levels) + 8
        overhang = 0.77 * _CHARACTER_WIDTH * measure_text_width(
            self._labels[0]
        ) - 0.4 * self.width / len(self._labels)
        return round(max(y_label_width, overhang * self.has_rotated_ticks))

    @cached_property
    def tick_spacing(self) -> float:
        """The distance between ticks."""
        return (self.width - self.left - 2) / len(self.panel.ticks)

    @cached_property
    def x_positions(self) -> list[float]:
        return [
            round(self.left + self.tick_spacing * (i + 0.5), 1)
            for i in range(len(self.panel.ticks))
        ]

    def to_y(self, value: float) -> float:
        lower, upper = self._limits
        return round(self.bottom - (value - lower) / (upper - lower) * (self.bottom - _TOP), 1)

    def to_points(self, values: FloatArray) -> list[tuple[float, float]]:
        pairs = zip(self.x_positions, values.tolist(), strict=True)
        return [(x, self.to_y(value)) for x, value in pairs if math.isfinite(value)]

    def format_line(self, values: FloatArray) -> str:
        return _format_points(self.to_points(values))

    def format_area(self, band: FloatArray) -> str:
        return _format_points(self.to_points(band[0]) + self.to_points(band[1])[::-1])

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        max_label_count = (self.width - self.left) / (
            18 if self.has_rotated_ticks else self._max_label_width + 4
        )
        return [
            (self.x_positions[i], self._labels[i])
            for i in select_tick_indices(len(self.x_positions), int(max_label_count))
        ]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self.to_y(value), label) for value, label in self._y_levels]

    @cached_property
    def _limits(self) -> tuple[float, float]:
        if self.panel.limits is not None:
            lower, upper = map(float, self.panel.limits)
        else:
            parts = [[0.0] for series in self.panel.series if series.mark == "bar"]
            parts += [series.values.tolist() for series in self.panel.series]
            parts += [s.band.ravel().tolist() for s in self.panel.series if s.band is not None]
            values = [value for part in parts for value in part if math.isfinite(value)] or [0.0]
            lower, upper = min(values), max(values)
            margin = 0.05 * (upper - lower)
            lower, upper = lower - margin * (not 0 <= lower < margin), upper + margin
        return lower, upper if upper > lower else lower + 1

    @cached_property
    def _y_levels(self) -> list[tuple[float, str]]:
        """Round values within the limits, and their labels."""
        lower, upper = self._limits
        if self.is_small:
            return [(value, f"{value:.3g}") for value in (lower, (lower + upper) / 2, upper)]
        minimum_step = (upper - lower) / 6
        power = 10.0 ** math.floor(math.log10(minimum_step))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= minimum_step)
        values = step * np.arange(math.ceil(lower / step), math.floor(upper / step + 1e-9) + 1)
        return [(value, f"{value:,.10g}") for value in values.tolist()]


def _format_points(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)
