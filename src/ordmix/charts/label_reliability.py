"""The reliability plot: how often held-out predictions were right, by their stated probability."""

import numpy as np

from ordmix.charts.panels import Panel, Series
from ordmix.charts.style import BLUE, ORANGE
from ordmix.estimation.clusters.records import LabelValidation

_Z = 1.645  # a 90% interval, as in the other charts


def build_reliability_panel(validation: LabelValidation) -> Panel:
    """Each band's share of right predictions has Wilson's interval."""
    table = validation.reliability
    counts, stated, observed = (table[name].to_numpy() for name in table.columns)
    centre = (counts * observed + _Z**2 / 2) / (counts + _Z**2)
    margin = _Z * np.sqrt(counts * observed * (1 - observed) + _Z**2 / 4) / (counts + _Z**2)
    series = [
        Series("Stated", stated, ORANGE, "line" if len(table) > 1 else "point"),
        Series("Really right", observed, BLUE, "point", centre + np.outer([-1, 1], margin)),
    ]
    ticks = [band.replace("% to ", "\N{EN DASH}") for band in table.index]
    return Panel("", ticks, series, "Stated probability", "Share predicted rightly", (0, 1))
