"""The fields of a biclustering, as labelled tables and as the arrays of the array plot."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.profiles import build_profile_frame
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.fields.membership import compute_field_membership
from ordmix.estimation.state import FitState
from ordmix.models.fields.specification import CountCandidate, FieldSolution, get_field_solution

type FieldTable = Literal["membership", "profiles", "selection"]


class AnswerArray(NamedTuple):
    """Answers with the rows in bins, from 0 (lowest category) to 1; NaN where all are missing."""

    values: FloatArray  # (bin, item)
    row_edges: FloatArray  # (bin + 1,) cumulative weights
    item_order: IntArray
    class_edges: FloatArray  # (class + 1,) cumulative weights, from the highest class down
    field_edges: IntArray  # (field + 1,) cumulative item counts


def build_field_table(state: FitState, kind: FieldTable) -> pd.DataFrame | None:
    """Return None for a model without fields."""
    if (solution := get_field_solution(state.specification)) is None:
        return None
    if kind == "selection":
        table = pd.DataFrame(list(solution.candidates), columns=CountCandidate._fields)
        return table.set_index(["n_ranks", "n_fields"])
    if kind == "membership":
        items = pd.Index(solution.items, name="item", tupleize_cols=False)
        return pd.DataFrame(compute_field_membership(state), items, solution.field_index, copy=True)
    profiles = build_profile_frame(state, "item").groupby(solution.indices).mean()
    return profiles.set_axis(solution.field_index)


def require_fields(state: FitState) -> FieldSolution:
    if (solution := get_field_solution(state.specification)) is None:
        name = type(state.specification.model).__name__
        raise TypeError(f"A {name} has no fields. Fit an ordmix.Biclustering.")
    return solution


def build_answer_array(
    state: FitState, max_bin_count: int, min_bin_size: int = 1, is_sorted: bool = True
) -> AnswerArray:
    """Average the answers within bins of rows, sorted by rank and score or in their own order.

    A bin never spans two ranks, and a rank with fewer than `min_bin_size` rows has only NaN.
    """
    solution, responses = require_fields(state), state.responses
    class_count, scored = len(state.classes), state.scored
    rows = np.flatnonzero((scored.class_indices >= 0) & (responses.frequencies > 0))
    steps = np.maximum(responses.coding.n_categories - 1, 1)
    groups, item_order = [rows], np.arange(len(steps))
    if is_sorted:
        classes = scored.class_indices[rows]
        expected_rank = scored.membership[rows] @ np.arange(class_count)
        order = np.lexsort((-expected_rank, -classes))
        sizes = np.bincount(classes, minlength=class_count)[::-1]
        groups = np.split(rows[order], sizes.cumsum()[:-1])
        item_order = np.argsort(solution.indices, kind="stable")

    bin_size = max(min_bin_size, -(-len(rows) // max_bin_count))
    bins = [
        part
        for group in groups
        if len(group)
        for part in np.array_split(group, max(len(group) // bin_size, 1))
    ]
    values = np.full((len(bins), len(steps)), np.nan)
    for means, part in zip(values, bins, strict=True):
        codes, weights = responses.codes[part], responses.frequencies[part]
        totals = weights @ (codes >= 0) * steps * (len(part) >= min_bin_size)
        np.divide(weights @ np.maximum(codes, 0), totals, out=means, where=totals > 0)
    row_edges, class_edges = (
        np.cumsum([0.0, *(responses.frequencies[part].sum() for part in parts)])
        for parts in (bins, groups)
    )
    field_edges = np.append(0, np.bincount(solution.indices).cumsum())
    return AnswerArray(values[:, item_order], row_edges, item_order, class_edges, field_edges)
