"""Plots of held-out labels."""

from matplotlib.figure import Figure

from ordmix.api.result import Result
from ordmix.charts.label_reliability import build_reliability_panel
from ordmix.plots import canvas


def plot_label_reliability(result: Result) -> Figure:
    """How often held-out labels were predicted rightly, beside the probability that was stated."""
    validation = result.label_validation
    if validation is None or validation.reliability.empty:
        raise ValueError("This plot needs clusters fitted with `labels`, two or more of a kind.")
    return canvas.draw_panel_row(build_reliability_panel(validation))
