"""Reliability: of the total score, of the ability, and of the assigned class."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ordmix.analysis.can_do import require_ordered_classes
from ordmix.analysis.retest import SITTING_COUNT, RetestSample, simulate_retests
from ordmix.analysis.score_ranges import compute_score_ranges, has_partial_forms
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_values
from ordmix.common.numerics import divide_or_default
from ordmix.data import Coding
from ordmix.estimation.reliability_record import ReliabilityRecord
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.group_sums import sum_by_answer, sum_by_row
from ordmix.inference.kernels.patterns import Patterns
from ordmix.models.ability_scale import AbilityScale

_MIN_PROPORTION = 1e-6  # keeps the normal score of an empty rank finite


@cache_on_state
def summarize_reliability(state: FitState) -> ReliabilityRecord:
    """A posterior's record is that of its MAP fit."""
    if state.draws is not None:
        return summarize_reliability(state.point_estimate)
    if state.saved is not None and state.saved.reliability is not None:
        return state.saved.reliability
    sample, class_count = simulate_retests(state), len(state.classes)
    patterns = sample.patterns if state.problem is None else state.problem.patterns
    marginal, information = math.nan, np.full(class_count, np.nan)
    if state.specification.has_ordered_classes and class_count > 1:
        scale = _get_ability_scale(state)
        marginal = _compute_marginal(scale, sample)
        information = _compute_information(state, scale, sample)
    return ReliabilityRecord(
        compute_alpha(state.coding, patterns),
        marginal,
        _build_retest_table(sample),
        information,
        compute_score_ranges(state, sample),
        has_partial_forms(sample),
    )


def compute_reliability(state: FitState, pass_rank: Hashable | None = None) -> pd.Series:
    """See `Result.compute_reliability`."""
    if pass_rank is not None:
        check_pass_rank(state, pass_rank)
    record = summarize_reliability(state)
    values = {
        "alpha": record.alpha,
        "marginal": record.marginal,
        "accuracy": state.classification.accuracy,
        "consistency": float(record.retest_table.trace()),
    }
    if pass_rank is not None:
        row = build_pass_table(state).iloc[state.classes.tolist().index(pass_rank) - 1]
        values |= {name: row[name] for name in ("pass_accuracy", "pass_consistency")}
    return pd.Series(values, name="reliability")


def check_pass_rank(state: FitState, pass_rank: Hashable) -> None:
    require_ordered_classes(state, "`pass_rank`")
    if isinstance(pass_rank, bool) or pass_rank not in (valid := state.classes[1:].tolist()):
        remedy = (
            f"Use one of {format_values(valid)}" if state.classes[1:].size else "Fit more ranks"
        )
        raise ValueError(
            f"`pass_rank` is the lowest rank that passes, and must be above the first rank, not "
            f"{pass_rank!r}. {remedy}."
        )


def build_pass_table(state: FitState) -> pd.DataFrame:
    """Return the accuracy and consistency of passing, for each possible lowest passing rank."""

    def compute_agreement(table: FloatArray) -> list[float]:
        cuts = range(1, len(table))
        return [(table[:cut, :cut].sum() + table[cut:, cut:].sum()) / table.sum() for cut in cuts]

    columns = {
        "pass_accuracy": compute_agreement(state.classification.table),
        "pass_consistency": compute_agreement(summarize_reliability(state).retest_table),
    }
    return pd.DataFrame(columns, state.classes[1:].rename("pass_rank"))


def compute_alpha(coding: Coding, patterns: Patterns) -> float:
    """Return Cronbach's alpha, k c / (v + (k - 1) c), for mean variance v and mean covariance c.

    With blanks, v and c pool the answered cells and pairs of cells, and k is the mean number of
    answers in a row: the reliability of the forms that people took. Nominal items are excluded.
    """
    codes, weights, scores = patterns.codes, patterns.weights, coding.scores
    answer_counts = patterns.n_answers - (codes[:, coding.is_nominal] >= 0).sum(axis=1)
    counts = sum_by_answer(codes, weights[:, None], scores.shape[1])[..., 0]
    means = divide_or_default((counts * scores).sum(axis=1), counts.sum(axis=1), 0.0)
    deviations = scores - means[:, None]
    squares, cell_count = float((counts * deviations**2).sum()), float(weights @ answer_counts)
    total_squares = float(weights @ sum_by_row(codes, deviations[..., None])[:, 0] ** 2)
    pair_count = float(weights @ (answer_counts * (answer_counts - 1.0)))
    if not pair_count:
        return math.nan
    covariance, length = (total_squares - squares) / pair_count, cell_count / weights.sum()
    variance = squares / cell_count + (length - 1) * covariance
    return (
        float(length * covariance / variance)
        if variance > 1e-12 * squares / cell_count
        else math.nan
    )


def _build_retest_table(sample: RetestSample) -> FloatArray:
    """Return the joint distribution of the classes assigned in two different sittings."""
    assigned = find_most_probable(sample.membership).reshape(SITTING_COUNT, -1)
    counts = np.eye(sample.membership.shape[1])[assigned].sum(axis=0)
    pairs = counts.T @ counts - np.diag(counts.sum(axis=0))
    table: FloatArray = pairs / pairs.sum()
    return table


def _get_ability_scale(state: FitState) -> AbilityScale:
    """Discrete ranks are located at the means of normal bands of their sizes."""
    if state.scorer.scale is not None and state.scorer.scale.is_continuous:
        return state.scorer.scale
    proportions = np.maximum(state.proportions, _MIN_PROPORTION)
    return AbilityScale.from_proportions(proportions / proportions.sum())


def _compute_marginal(scale: AbilityScale, sample: RetestSample) -> float:
    """Return the proportion of the ability's variance that its posterior mean explains."""
    if scale.is_continuous:
        return math.nan if scale.reliability is None else scale.reliability
    means = sample.membership @ scale.abilities
    error_variance = float((sample.membership @ scale.abilities**2 - means**2).mean())
    return float(means.var() / (means.var() + error_variance))


def _compute_information(state: FitState, scale: AbilityScale, sample: RetestSample) -> FloatArray:
    """Return the Fisher information, 4 sum (d sqrt(P) / d ability)^2, averaged within each rank.

    A block of dependent items counts as one item. An item counts by how often it is answered.
    """
    patterns = state.scorer.collapse_patterns(sample.patterns)
    exposure = np.einsum("p,pj->j", patterns.weights, patterns.codes >= 0) / patterns.weights.sum()
    roots = np.sqrt(state.scorer.collapse_items().mean_table)
    slopes = np.gradient(roots, axis=-1) / np.gradient(scale.abilities)
    information: FloatArray = 4 * exposure @ (slopes**2).sum(axis=1)
    if scale.class_map is None:
        return information
    weights = scale.weights[:, None] * scale.class_map
    return divide_or_default(information @ weights, weights.sum(axis=0))
