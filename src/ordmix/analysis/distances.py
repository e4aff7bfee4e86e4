"""Shojima's squared Euclidean distances between answers and profiles: eq. 1, 3, 29 and 30."""

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import divide_or_default
from ordmix.data import Responses
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState
from ordmix.inference.cumulative import to_boundaries
from ordmix.inference.group_sums import sum_by_row


def build_distance_table(state: FitState, responses: Responses) -> pd.DataFrame:
    distances = compute_distances(responses, state.scorer.mean_class_table)
    return pd.DataFrame(distances, responses.ids, state.classes)


def find_nearest_classes(state: FitState, responses: Responses) -> pd.Series:
    distances = compute_distances(responses, state.scorer.mean_class_table)
    nearest = np.where(np.isnan(distances[:, 0]), -1, find_most_probable(-distances))
    return state.scorer.get_class_names(nearest, responses.ids)


def compute_distances(responses: Responses, table: FloatArray) -> FloatArray:
    """(row, class): the mean, over the answered items, of the mean over an item's boundaries."""
    numbers = np.arange(table.shape[1])
    reached = numbers[:, None] >= numbers[1:]  # the paper's u, by (answer, boundary)
    boundaries = to_boundaries(table)
    squares = np.stack([((boundaries - u[:, None]) ** 2).sum(axis=1) for u in reached], axis=1)
    squares /= (responses.coding.n_categories - 1)[:, None, None]
    if (is_nominal := responses.coding.is_nominal).any():  # half the distance between indicators
        nominal = table[is_nominal]
        squares[is_nominal] = (1 + (nominal**2).sum(axis=1, keepdims=True)) / 2 - nominal
    return divide_or_default(sum_by_row(responses.codes, squares), responses.n_answered[:, None])
