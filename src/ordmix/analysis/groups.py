"""Class shares by group, free of shrinkage towards the pooled shares."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from ordmix.analysis.estimates import compute_share_intervals
from ordmix.analysis.second_step import FirstStep, get_first_step
from ordmix.analysis.study_columns import GroupedRows, select_grouped_rows
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import cast_integral_counts
from ordmix.estimation.parameter_table import build_estimate_table
from ordmix.estimation.state import FitState
from ordmix.estimation.survey_design import DesignVariance
from ordmix.inference.group_proportions import ML_JEFFREYS_WEIGHT, GroupEstimates, GroupModel
from ordmix.inference.group_sums import sum_by_group
from ordmix.inference.latent_space import differentiate_posterior_means

# The first step's part of a group's variance is proportional to the group's part of the sample.
# Below this fraction, it is computed once for all the groups in which the same class is in excess.
_MIN_SEPARATE_FRACTION = 0.04
_BLOCK_SIZE = 4_000_000  # influence values held at once


class _Linearization(NamedTuple):
    """A group's shares change by `gains[group] @ sum(weight * membership @ features)`."""

    membership: FloatArray  # (row, component)
    gains: FloatArray  # (group, class, feature)
    influence: FloatArray  # (row, class), on the shares of the row's own group


def compare_groups(state: FitState, groups: Any) -> pd.DataFrame:
    """Return the table of `Result.compare_groups`."""
    first_step = get_first_step(state)
    grouped = select_grouped_rows(state, groups)
    space, design, n_groups = first_step.space, first_step.design, len(grouped.names)
    weights = design.weights[grouped.rows]
    model = GroupModel(
        space, first_step.likelihoods[grouped.rows], weights, grouped.indices, n_groups
    )
    # The variance is evaluated off the boundary, where it exists even for an estimate of 0.
    smoothed = model.fit(prior_weight=1.0)
    shares = model.fit(ML_JEFFREYS_WEIGHT, smoothed.coefficients).proportions @ space.class_map
    variances, degrees_of_freedom = _compute_variances(first_step, grouped, model, smoothed)

    sizes = np.bincount(grouped.indices, weights)
    variances *= (1 + space.jeffreys_counts.sum() / sizes)[:, None]  # the pseudo-rows are not data
    variance_sizes = np.bincount(grouped.indices, first_step.design.variance_weights[grouped.rows])
    lower, upper = compute_share_intervals(
        shares,
        smoothed.proportions @ space.class_map,
        variances,
        (sizes**2 / variance_sizes)[:, None],
        scipy.special.stdtrit(degrees_of_freedom, 0.975)[:, None],
    )
    index = pd.MultiIndex.from_product([grouped.names, state.classes])
    table = build_estimate_table(index, shares, np.sqrt(variances), lower, upper)
    person_counts = np.bincount(grouped.indices, first_step.design.person_counts[grouped.rows])
    table["n_people"] = cast_integral_counts(person_counts).repeat(space.n_classes)
    table.attrs["n_excluded"] = grouped.n_excluded
    return table


def _compute_variances(
    first_step: FirstStep, grouped: GroupedRows, model: GroupModel, estimates: GroupEstimates
) -> tuple[FloatArray, FloatArray]:
    """Return the shares' variances, (group, class), and each group's degrees of freedom."""
    space, groups, n_groups = model.space, model.groups, model.n_groups
    features, membership = space.distribution_features, model.compute_membership(estimates)
    centered = features - (estimates.proportions @ features)[:, None]
    gains = space.class_map.T @ (estimates.proportions[:, :, None] * centered)
    gains = gains @ estimates.covariance
    influence = np.matvec(gains[groups], model.compute_scores(estimates, membership))
    sizes = np.bincount(groups, model.weights)
    influence -= (sum_by_group(model.weights, influence, groups, n_groups) / sizes[:, None])[groups]

    variance_weights = first_step.design.variance_weights[grouped.rows]
    variances = sum_by_group(variance_weights, influence**2, groups, n_groups)
    degrees_of_freedom = np.full(n_groups, np.inf)
    is_separate = sizes >= _MIN_SEPARATE_FRACTION * sizes.sum()
    spans_units = np.ones(n_groups, bool)
    if first_step.design.has_dependent_rows:
        clustered, unit_counts = _compute_design_variances(first_step.design, grouped, influence)
        # The design says nothing about the variance of a group that lies within one PSU.
        spans_units = clustered.sum(axis=1) > 1e-9 * variances.sum(axis=1)
        variances[spans_units] = clustered[spans_units]
        maximum = first_step.design.degrees_of_freedom
        degrees_of_freedom[spans_units] = np.clip(unit_counts - 1, 1, maximum)[spans_units]

    excess = estimates.proportions @ space.class_map / (space.baseline @ space.class_map)
    pools = np.where(is_separate, np.arange(n_groups), n_groups + excess.argmax(axis=1))
    pools = np.unique(pools, return_inverse=True)[1]
    linearization = _Linearization(membership, gains, influence)
    gradients = _differentiate_pools(first_step, grouped, linearization, pools)
    # A separate group's own error is correlated with the first step's, so they are added by row.
    own = np.zeros((len(first_step.likelihoods), len(gradients), space.n_classes))
    members = is_separate[groups] & spans_units[groups]
    own[grouped.rows[members], pools[groups[members]]] = influence[members]
    covariance = first_step.compute_covariance(
        own.reshape(len(own), -1), np.hstack(list(gradients))
    )
    variances[is_separate & spans_units] = 0.0
    variances += np.diag(covariance).reshape(len(gradients), -1)[pools]
    variances += np.vecdot(gains @ estimates.prior_information, gains)
    return np.maximum(variances, 0), degrees_of_freedom


def _differentiate_pools(
    first_step: FirstStep, grouped: GroupedRows, linearization: _Linearization, pools: IntArray
) -> FloatArray:
    """The gradients of each pool's mean shares in the first step, (pool, coordinate, class)."""
    membership, gains, _ = linearization
    weights = first_step.design.weights[grouped.rows]
    sizes = np.bincount(grouped.indices, weights)
    gains = gains * (sizes / np.bincount(pools, sizes)[pools])[:, None, None]
    features, gradients = first_step.space.distribution_features, []
    for pool in range(pools.max() + 1):
        members = np.flatnonzero(pools[grouped.indices] == pool)

        def differentiate_rows(block: slice, members: IntArray = members) -> FloatArray:
            rows = members[block]
            derivatives = differentiate_posterior_means(membership[rows], features)
            return derivatives @ (gains[grouped.indices[rows]].mT * weights[rows, None, None])

        gradients.append(first_step.backpropagate_rows(grouped.rows[members], differentiate_rows))
    return np.array(gradients)


def _compute_design_variances(
    design: DesignVariance, grouped: GroupedRows, influence: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each group's own variances under PSUs or replicates, and its number of PSUs."""
    n_rows, n_groups = len(design.weights), len(grouped.names)
    n_blocks = min(n_groups, 1 + n_groups * n_rows * influence.shape[1] // _BLOCK_SIZE)
    variances = [
        design.compute_variances(_expand_influence(grouped, influence, selected, n_rows))
        for selected in np.array_split(np.arange(n_groups), n_blocks)
    ]
    unit_counts = np.full(n_groups, np.inf)
    if design.psu is not None:
        pairs = np.unique(design.psu[grouped.rows] * n_groups + grouped.indices)
        unit_counts = np.bincount(pairs % n_groups).astype(float)
    return np.concatenate(variances).reshape(n_groups, -1), unit_counts


def _expand_influence(
    grouped: GroupedRows, influence: FloatArray, selected: IntArray, n_rows: int
) -> FloatArray:
    """Every fitted row's influence on the `selected` groups, (row, group * class)."""
    members = np.flatnonzero(np.isin(grouped.indices, selected))
    spread = np.zeros((n_rows, len(selected), influence.shape[1]))
    positions = selected.searchsorted(grouped.indices[members])
    spread[grouped.rows[members], positions] = influence[members]
    return spread.reshape(n_rows, -1)
