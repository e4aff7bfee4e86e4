"""The table of items."""

from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.ability import estimate_discrimination
from ordmix.analysis.classical import ClassicalStatistics, compute_unit_scores
from ordmix.analysis.components import compute_component_counts, score_training_components
from ordmix.analysis.item_labels import insert_item_info
from ordmix.analysis.profiles import build_profile_frame
from ordmix.analysis.user_columns import format_value_labels
from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import cast_integral_counts, divide_or_default
from ordmix.estimation.state import FitState, cache_on_state

_STEP_TOLERANCE = 1e-9  # a smaller fall is rounding error


@cache_on_state
def compute_answer_counts(state: FitState) -> FloatArray:
    """How many people of each class gave each answer, (item, category, class)."""
    counts, class_map = compute_component_counts(state), state.scorer.class_map
    return counts if class_map is None else counts @ class_map


@cache_on_state
def compute_classical_statistics(state: FitState) -> ClassicalStatistics:
    return ClassicalStatistics(state.scored, compute_answer_counts(state).sum(axis=2))


def compute_unit_profiles(state: FitState) -> FloatArray:
    """Expected scores as shares of each item's range, (item, class)."""
    profiles: FloatArray = np.einsum(
        "jkr,jk->jr", state.scorer.mean_class_table, compute_unit_scores(state.coding)
    )
    return profiles


def compute_negative_steps(profiles: FloatArray) -> FloatArray:
    """The steps down from each rank to the next, and 0 for the steps up."""
    steps = np.diff(profiles)
    return np.where(steps < -_STEP_TOLERANCE, steps, 0.0)


def compute_profile_indices(profiles: FloatArray) -> dict[str, Any]:
    """Alpha, A, Beta, B, Gamma and C, in that order. One rank has no steps, so only Beta and B."""
    steps, halfway = np.diff(profiles), np.abs(profiles - 0.5).argmin(axis=1)
    has_steps = steps.size > 0
    return {
        "steepest_rank": steps.argmax(axis=1) + 1 if has_steps else np.nan,
        "steepest_rise": steps.max(axis=1) if has_steps else np.nan,
        "halfway_rank": halfway + 1,
        "halfway_score": profiles[np.arange(len(profiles)), halfway],
        "share_falling": (compute_negative_steps(profiles) < 0).mean(axis=1)
        if has_steps
        else np.nan,
        "total_fall": compute_negative_steps(profiles).sum(axis=1) if has_steps else np.nan,
    }


def compute_misfit(state: FitState, counts: FloatArray) -> FloatArray:
    """The root mean square gap between answer shares and the model's (RMSD).

    `counts` are by component, or by class.
    """
    table = score_training_components(state).scorer.mean_table
    table = table if table.shape == counts.shape else state.scorer.mean_class_table
    sizes = counts.sum(axis=1, keepdims=True)
    squares = sizes * (divide_or_default(counts, sizes, 0.0) - table) ** 2
    n_values = sizes.sum(axis=(1, 2)) * state.coding.n_categories
    return np.sqrt(divide_or_default(squares.sum(axis=(1, 2)), n_values))


def build_profile_table(state: FitState) -> pd.DataFrame:
    """The columns that need no people."""
    table = build_profile_frame(state, "item")
    table.columns = pd.Index([f"expected_{name}" for name in state.classes])
    if (fields := state.specification.item_fields) is not None:
        table.insert(0, "field", fields.to_numpy())
    if not state.specification.has_ordered_classes:
        return table
    return table.assign(**compute_profile_indices(compute_unit_profiles(state)))


@cache_on_state
def build_item_table(state: FitState) -> pd.DataFrame:
    profiles = build_profile_table(state)
    if state.problem is None:
        return insert_item_info(state, profiles)
    counts, classical = compute_component_counts(state), compute_classical_statistics(state)
    columns: dict[Any, Any] = {
        "n_answered": cast_integral_counts(classical.n_answered),
        "classical_difficulty": classical.difficulty,
        "item_rest_correlation": classical.item_rest,
        **{name: column.array for name, column in profiles.items()},
        "misfit": compute_misfit(state, counts),
        "looks_reversed": classical.reversed,
    }
    if state.responses.choices is not None:
        suggested = classical.suggest_keys()
        columns["looks_reversed"] = classical.reversed | suggested.notna().to_numpy()
        columns["suggested_key"] = suggested.set_axis(profiles.index)
    if state.coding.value_labels:
        columns["value_labels"] = format_value_labels(state.coding)
    if state.specification.has_ordered_classes:
        columns["discrimination"] = estimate_discrimination(state)[0]
    return insert_item_info(state, pd.DataFrame(columns, profiles.index))
