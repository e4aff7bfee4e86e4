"""Whether anchored items still behave as their fixed profiles say."""

import numpy as np
import pandas as pd

from ordmix.analysis.classical import compute_unit_scores
from ordmix.analysis.flags import TABLE_RATE
from ordmix.analysis.items import compute_answer_counts, compute_misfit, compute_unit_profiles
from ordmix.analysis.second_step import get_first_step
from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.numerics import cast_integral_counts, divide_or_default
from ordmix.estimation.state import FitState
from ordmix.inference.group_proportions import GroupModel
from ordmix.inference.item_residuals import MatchedRows, sum_residuals
from ordmix.inference.latent_space import compute_posterior

# An anchor's sampling error is expanded in polynomials of the rank up to this degree. The higher
# ones hardly reach a shift or a tilt.
_ERROR_DEGREE = 3
# The logit of a uniform probability has the variance pi**2 / 3. That bounds an anchor's error along
# a polynomial that the earlier group did not determine.
_PRIOR_PRECISION = 3 / np.pi**2


def is_anchored(state: FitState) -> BoolArray:
    return state.specification.find_anchored_items(state.coding)


def compute_anchor_drift(state: FitState, n_anchor_people: float | None = None) -> pd.DataFrame:
    """A score test of two changes to each anchor: a shift of all ranks, and a tilt.

    A change that the anchors share is a change in the people, so their median is taken out.
    """
    if n_anchor_people is not None and not n_anchor_people > 0:
        raise ValueError(f"`n_anchor_people` must be above 0, not {n_anchor_people!r}.")
    anchored, counts = is_anchored(state), compute_answer_counts(state)
    scores = compute_unit_scores(state.coding)[anchored]
    profiles = compute_unit_profiles(state)[anchored]
    table = state.scorer.mean_class_table[anchored]
    sizes = counts[anchored].sum(axis=1)
    observed = np.einsum("jkr,jk->jr", counts[anchored], scores)
    totals = sizes.sum(axis=1)
    pooled = (counts[anchored] + table * sizes[:, None]) / 2
    means = divide_or_default(np.einsum("jkr,jk->jr", pooled, scores), sizes, 0.0)
    variances = (pooled * (scores[:, :, None] - means[:, None]) ** 2).sum(axis=1)

    residuals = observed - sizes * profiles
    for contrast in np.ones_like(sizes), _center_ranks(variances):
        information = (variances * contrast**2).sum(axis=1)
        changes = divide_or_default((residuals * contrast).sum(axis=1), information, 0.0)
        residuals = residuals - _find_shared_change(changes[totals > 0]) * variances * contrast

    p_values, is_tested = np.full(len(totals), np.nan), (totals > 0) & (len(state.classes) > 1)
    log_p_values = np.zeros(len(totals))
    if is_tested.any():
        tested_items = np.flatnonzero(anchored)[is_tested].tolist()
        log_p_values[is_tested] = -_compute_chi_squares(state, tested_items, n_anchor_people) / 2
        p_values[is_tested] = np.exp(log_p_values[is_tested])
    ranks = _center_ranks(sizes)
    columns = {
        "n_answered": cast_integral_counts(totals),
        "expected": divide_or_default((observed - residuals).sum(axis=1), totals),
        "observed": divide_or_default(observed.sum(axis=1), totals),
        "drift": divide_or_default(residuals.sum(axis=1), totals),
        "tilt": divide_or_default((residuals * ranks).sum(axis=1), (sizes * ranks**2).sum(axis=1)),
        "misfit": compute_misfit(state, counts)[anchored],
        "p_value": p_values,
        "flagged": p_values * np.count_nonzero(is_tested) < TABLE_RATE,
    }
    items = pd.Index(state.coding.items, name="item")[anchored]
    return pd.DataFrame(columns, items).iloc[np.argsort(log_p_values, kind="stable")]


def _compute_chi_squares(
    state: FitState, items: list[int], n_anchor_people: float | None
) -> FloatArray:
    """Each item's statistic on 2 degrees of freedom."""
    first_step, sample_sizes = get_first_step(state), state.specification.anchor_sample_sizes
    space, weights = first_step.space, first_step.design.weights
    model = GroupModel(space, first_step.likelihoods, weights, np.zeros(len(weights), np.intp), 1)
    estimates = model.fit(prior_weight=1.0)
    membership = model.compute_membership(estimates)
    # The earlier group had equal ranks. Importance weights turn the present group into one like it.
    scale = state.scorer.scale
    within_ranks = space.compute_within_class(space.baseline if scale is None else scale.weights)
    reference_membership, importance = compute_posterior(
        within_ranks.mean(axis=0) / estimates.proportions[0], membership
    )

    rows, features = np.arange(len(weights)), space.build_polynomials(_ERROR_DEGREE)
    offsets, earlier_weights = np.array([0, len(rows)]), weights * importance
    present = MatchedRows(membership.T.copy(), weights, first_step.design.variance_weights, offsets)
    earlier = MatchedRows(reference_membership.T.copy(), earlier_weights, earlier_weights, offsets)

    changes, covariances = [], []
    for item in items:
        now, before = (
            sum_residuals(*first_step.score_item(item, rows, matched), features)
            for matched in (present, earlier)
        )
        size = n_anchor_people or sample_sizes.get(state.coding.items[item])
        size = size or now.sizes[0] / state.record.design_effect
        information = before.slopes[0].T @ np.linalg.pinv(before.covariance[0]) @ before.slopes[0]
        information = information * size / before.sizes[0] + _PRIOR_PRECISION * np.eye(
            len(information)
        )
        slopes = now.slopes[0, :2]
        covariance = now.covariance[0, :2, :2] + slopes @ np.linalg.solve(information, slopes.T)
        solver = np.linalg.pinv(slopes[:, :2])
        changes.append(solver @ now.totals[0, :2])
        covariances.append(solver @ covariance @ solver.T)
    # The refitted proportions absorb most of a shared change, and the median has an error of its
    # own. So an anchor must differ both from its profile and from the median change.
    deviations = np.array([changes, changes - _find_shared_change(np.array(changes))])
    chi_squares = np.vecdot(deviations, np.matvec(np.linalg.pinv(covariances), deviations))
    return np.asarray(chi_squares.min(axis=0))


def _find_shared_change(changes: FloatArray) -> FloatArray:
    """The median over the anchors. Two anchors cannot tell which of them changed."""
    return np.median(changes, axis=0) if len(changes) > 2 else np.zeros(changes.shape[1:])


def _center_ranks(weights: FloatArray) -> FloatArray:
    ranks = np.arange(weights.shape[1], dtype=float)
    return ranks - divide_or_default(weights @ ranks, weights.sum(axis=1), 0.0)[:, None]
