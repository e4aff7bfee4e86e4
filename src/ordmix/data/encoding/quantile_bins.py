"""Cut measurements into categories at their quantiles."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.data.encoding.items import NOT_SHOWN
from ordmix.data.readers.raw_table import RawTable


def compute_quantile_cuts(
    values: FloatArray, category_count: int, weights: FloatArray | None
) -> tuple[float, ...]:
    """Compute the distinct quantiles that split the values into categories of equal weight.

    They interpolate as `numpy.quantile` does, with a weight of 2 acting as a repeated value.
    """
    weights = np.ones(len(values)) if weights is None else weights
    is_used = ~np.isnan(values) & (weights > 0)
    if not is_used.any():
        return ()
    order = np.argsort(values[is_used])
    values, weights = values[is_used][order], weights[is_used][order]
    cumulative_weights = np.cumsum(weights / min(1.0, weights.min()))
    ranks = (cumulative_weights[-1] - 1) * np.arange(1, category_count) / category_count
    lower, upper = (
        values[np.searchsorted(cumulative_weights, rank, side="right").clip(max=len(values) - 1)]
        for rank in (np.floor(ranks), np.ceil(ranks))
    )
    cuts = np.unique(lower + (upper - lower) * (ranks % 1))
    return tuple(cuts[cuts < values[-1]].tolist())


def bin_columns(
    table: RawTable,
    measurements: Mapping[Hashable, FloatArray],
    cuts: Mapping[Hashable, tuple[float, ...]],
) -> RawTable:
    """Replace measurements by the categories 1, 2, ... Both mappings are by column."""
    if not cuts:
        return table
    frame = table.frame.copy(deep=False)
    for column, values in measurements.items():
        indices = np.where(np.isnan(values), 0, np.searchsorted(cuts[column], values) + 1)
        levels = pd.Index([NOT_SHOWN, *range(1, len(cuts[column]) + 2)], dtype=object)
        frame[column] = pd.Categorical.from_codes(indices, levels)
    return replace(table, frame=frame)
