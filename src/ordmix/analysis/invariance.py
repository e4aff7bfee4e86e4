"""Measurement invariance: whether people of the same class answer alike in every group."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from ordmix.analysis.flags import TABLE_RATE
from ordmix.analysis.second_step import FirstStep, get_first_step
from ordmix.analysis.study_columns import GroupedRows, select_grouped_rows
from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.formatting import format_value
from ordmix.common.numerics import cast_integral_counts
from ordmix.estimation.state import FitState
from ordmix.inference.group_proportions import GroupModel
from ordmix.inference.group_sums import sum_products_by_group
from ordmix.inference.heterogeneity import compute_heterogeneity
from ordmix.inference.item_residuals import MatchedRows, NuisanceFit, ResidualMoments, sum_residuals

#: Dorans and Holland's limits for a standardized difference in the proportion correct.
MODERATE_EFFECT, LARGE_EFFECT = 0.05, 0.10
# An item with a large effect distorts the classes on which the others are compared, so it is left
# out of a second comparison. With more such items than this, the rest are no better a standard.
_MAX_PURIFIED_FRACTION = 1 / 3
_MAX_DESIGN_CONTRASTS = 8  # between groups, from which an item's design effect is estimated


class _Matching(NamedTuple):
    """The memberships on which the groups are compared."""

    items: BoolArray  # (item,): those that determine the memberships
    rows: MatchedRows
    nuisance: NuisanceFit


class _ScoreTest(NamedTuple):
    """The test of one numeric score of an item. The arrays hold (uniform, non-uniform)."""

    statistics: FloatArray
    df: FloatArray
    squared_effect: float
    shifts: FloatArray  # (group,)


def check_invariance(state: FitState, groups: Any) -> pd.DataFrame:
    """Return the table of `Result.check_invariance`."""
    first_step, grouped = get_first_step(state), select_grouped_rows(state, groups)
    if len(grouped.names) < 2:
        raise ValueError(
            f"`groups` must have at least 2 values, but has only {format_value(grouped.names[0])}."
        )
    order = np.argsort(grouped.indices, kind="stable")
    grouped = grouped._replace(rows=grouped.rows[order], indices=grouped.indices[order])
    table = _compute_item_tests(first_step, grouped, np.ones(len(state.coding.items), bool))
    effects = table["effect_size"].where(table["flagged"], 0.0).to_numpy()
    # An effect under half of the largest may be no more than that distortion.
    is_purified = first_step.expand_to_blocks(effects > max(LARGE_EFFECT, effects.max() / 2))
    if 0 < is_purified.mean() <= _MAX_PURIFIED_FRACTION:
        table = _compute_item_tests(first_step, grouped, ~is_purified)
    table.attrs["n_excluded"] = grouped.n_excluded
    return table


def _compute_item_tests(
    first_step: FirstStep, grouped: GroupedRows, items: BoolArray
) -> pd.DataFrame:
    coding, matching = first_step.state.coding, _fit_matching(first_step, grouped, items)
    person_counts, records = first_step.design.person_counts[grouped.rows], []
    for item, answers in enumerate(first_step.codes_by_item):
        tests = list(_iter_score_tests(first_step, grouped, matching, item))
        statistics = sum((test.statistics for test in tests), np.zeros(2))
        df = sum((test.df for test in tests), np.zeros(2))
        p_values = _compute_p_values(first_step, statistics, df)
        has_direction = df[0] > 0 and not coding.is_nominal[item]
        records.append(
            {
                "effect_size": np.sqrt(sum(t.squared_effect for t in tests)) if df[0] else np.nan,
                # Tippett's combination of the independent tests.
                "p_value": scipy.special.betainc(1, np.count_nonzero(df), np.fmin(*p_values)),
                "uniform_p_value": p_values[0],
                "nonuniform_p_value": p_values[1],
                "highest_group": np.nanargmax(tests[0].shifts) if has_direction else -1,
                "n_answered": person_counts @ (answers[grouped.rows] >= 0),
            }
        )
    table = pd.DataFrame(records, pd.Index(coding.items, name="item"))
    table.insert(2, "flagged", flag_by_holm(table["p_value"].to_numpy()))
    names = pd.array(grouped.names.tolist())
    table["highest_group"] = names.take(table["highest_group"].to_numpy(), allow_fill=True)
    table["n_answered"] = cast_integral_counts(table["n_answered"].to_numpy())
    return table


def flag_by_holm(p_values: FloatArray) -> BoolArray:
    """Holm's procedure at `TABLE_RATE`. A p-value of NaN is no test."""
    order = np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
    flagged = np.zeros(len(p_values), bool)
    is_significant = p_values[order] * np.arange(len(order), 0, -1) < TABLE_RATE
    flagged[order] = np.logical_and.accumulate(is_significant)
    return flagged


def _fit_matching(first_step: FirstStep, grouped: GroupedRows, items: BoolArray) -> _Matching:
    weights, groups = first_step.design.weights[grouped.rows], grouped.indices
    n_groups, features = len(grouped.names), first_step.space.distribution_features
    likelihoods = first_step.compute_item_likelihoods(items).take(grouped.rows, axis=0)
    model = GroupModel(first_step.space, likelihoods, weights, groups, n_groups)
    estimates = model.fit(prior_weight=1.0)
    membership = model.compute_membership(estimates)
    scores = model.compute_scores(estimates, membership)
    information = sum_products_by_group(scores * weights[:, None], scores, groups, n_groups)
    rows = MatchedRows(
        np.ascontiguousarray(membership.T),
        weights,
        first_step.design.variance_weights[grouped.rows],
        groups.searchsorted(np.arange(n_groups + 1)),
    )
    nuisance = NuisanceFit(
        features,
        features.T @ rows.membership,
        estimates.proportions @ features,
        information + estimates.prior_information,
    )
    return _Matching(items, rows, nuisance)


def _iter_score_tests(
    first_step: FirstStep, grouped: GroupedRows, matching: _Matching, item: int
) -> Iterator[_ScoreTest]:
    """An ordinal item has one score, its category's index.

    A nominal item is split into independent binary choices: its most frequent category against
    the rest, then the next against the remaining ones, and so on.
    """
    space = first_step.space
    features = np.column_stack([np.ones(len(space.baseline)), space.effect_features])
    rows, score = first_step.score_item(item, grouped.rows, matching.rows, matching.items[item])
    choices = [score.scores]
    if first_step.state.coding.is_nominal[item]:
        frequencies = (score.probabilities @ space.baseline).round(9)
        ranks = np.argsort(np.argsort(-frequencies, kind="stable"))
        choices = [np.where(ranks < r, np.nan, ranks == r) for r in range(len(ranks) - 1)]
    answered_weight = max(float(rows.weights @ (score.answers >= 0)), 1e-300)
    for scores in choices:
        moments = sum_residuals(rows, score._replace(scores=scores), features, matching.nuisance)
        test = _compute_score_test(first_step, grouped, moments)
        scale = float(moments.sizes.sum()) / answered_weight / max(float(np.nanmax(scores)), 1)
        yield test._replace(squared_effect=test.squared_effect * scale**2)


def _compute_score_test(
    first_step: FirstStep, grouped: GroupedRows, moments: ResidualMoments
) -> _ScoreTest:
    statistics, df, shifts, shift_variances = compute_heterogeneity(moments)
    if not df[0]:
        return _ScoreTest(statistics, df, 0.0, shifts)
    design_effect = _estimate_design_effect(first_step, grouped, moments)
    is_tested = ~np.isnan(shifts)
    # Rare answers in small groups have heavy tails: Satterthwaite's scaling matches the variance.
    tail_factor = 1 + max(moments.kurtosis, 0) * shift_variances[is_tested].mean() / 2

    sizes, tested = moments.sizes[is_tested], shifts[is_tested]
    fractions = sizes / sizes.sum()
    spread = fractions @ (tested - fractions @ tested) ** 2
    spread -= design_effect * (fractions * (1 - fractions)) @ shift_variances[is_tested]
    score_per_logit = moments.slopes[is_tested, 0, 0].sum() / sizes.sum()
    squared_effect = 2 * max(float(spread), 0) / (1 - fractions @ fractions) * score_per_logit**2
    return _ScoreTest(
        statistics / (design_effect * tail_factor), df / tail_factor, squared_effect, shifts
    )


def _estimate_design_effect(
    first_step: FirstStep, grouped: GroupedRows, moments: ResidualMoments
) -> float:
    """Rao and Scott's first-order correction for PSUs or replicates, and at least 1."""
    if not first_step.design.has_dependent_rows:
        return 1.0
    design, groups, residuals = first_step.design, grouped.indices, moments.residuals
    weights = design.weights[grouped.rows] * (residuals != 0)
    means = np.bincount(groups, weights * residuals) / np.maximum(moments.sizes, 1e-300)
    count = min(len(grouped.names), _MAX_DESIGN_CONTRASTS)
    indicators = np.eye(count)[groups % count]
    contrasts = indicators - np.average(indicators, axis=0, weights=weights)
    influence = np.zeros((len(design.weights), count))
    influence[grouped.rows] = contrasts * ((residuals - means[groups]) * (weights > 0))[:, None]
    independent = np.sum(first_step.design.variance_weights @ influence**2)
    return max(float(design.compute_variances(influence).sum() / max(independent, 1e-300)), 1.0)


def _compute_p_values(first_step: FirstStep, statistics: FloatArray, df: FloatArray) -> FloatArray:
    """Chi-square tests, or Thomas and Rao's F tests where the design effect is estimated."""
    df = np.where(df > 0, df, np.nan)
    if not first_step.design.has_dependent_rows:
        return np.asarray(scipy.special.chdtrc(df, statistics))
    design_df = first_step.design.degrees_of_freedom * np.minimum(df[0], _MAX_DESIGN_CONTRASTS - 1)
    return np.asarray(scipy.special.fdtrc(df, design_df, statistics / df))
