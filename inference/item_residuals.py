"""One item's answers against what the other items predict, summed by group.

The residuals are conditional on the other items, so their variance follows from the model and does
not overlook the uncertainty about a person's class.
"""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.batched_newton import invert_information
from ordmix.inference.kernels.jit import jit_compile

_CHUNK_ROWS = 128  # whose intermediate values stay in the CPU's first cache


class MatchedRows(NamedTuple):
    """Rows in the order of their groups, with the memberships on which they are compared."""

    membership: FloatArray  # (component, row)
    weights: FloatArray
    variance_weights: FloatArray  # each row's weight in a variance
    offsets: IntArray  # (group + 1,): each group's first row


class NuisanceFit(NamedTuple):
    """The groups' proportions, as coefficients of `features` that all the items determined."""

    features: FloatArray  # (component, nuisance feature)
    posterior_means: FloatArray  # (nuisance feature, row)
    prior_means: FloatArray  # (group, nuisance feature)
    information: FloatArray  # (group, nuisance feature, nuisance feature): outer product of scores


class ItemScore(NamedTuple):
    """A numeric score of an item's categories."""

    answers: IntArray  # (row,), -1 where missing
    scores: FloatArray  # (category,), NaN for a category on whose absence the test conditions
    probabilities: FloatArray  # (category, component)
    is_in_membership: bool  # whether the memberships contain this item's likelihood


class ResidualMoments(NamedTuple):
    """Under a logit shift `features @ x`, `totals` has the mean `slopes @ x`."""

    totals: FloatArray  # (group, feature)
    slopes: FloatArray  # (group, feature, feature)
    covariance: FloatArray  # (group, feature, feature)
    sizes: FloatArray  # (group,): the weight of the rows that have a score
    residuals: FloatArray  # (row,): observed less expected, or 0
    kurtosis: float  # the residuals' fourth cumulant over their variance


def sum_residuals(
    rows: MatchedRows, item: ItemScore, features: FloatArray, nuisance: NuisanceFit | None = None
) -> ResidualMoments:
    """Sum the residuals times the expected `features`, (component, feature), in each group.

    With `nuisance`, each group's proportions are moved by one Newton step to their estimate
    without this item, and that estimate's variance is added.
    """
    n_groups, n_rows, n_features = len(rows.offsets) - 1, len(rows.weights), features.shape[1]
    if nuisance is None:
        shapes = (0, n_rows), (n_groups, 0), (n_groups, 0, 0)
        nuisance = NuisanceFit(features[:, :0], *map(np.zeros, shapes))
    n_nuisance = nuisance.features.shape[1]
    # The tables by category start with a slot for blanks.
    is_included = np.append(False, ~np.isnan(item.scores))
    scores = np.append(0.0, np.nan_to_num(item.scores))
    factors = np.ones((len(features), len(scores)))
    if item.is_in_membership:
        factors[:, 1:] = 1 / np.maximum(item.probabilities.T, 1e-100)
    sums = np.zeros((n_groups, n_features, 1 + 2 * n_features + n_nuisance))
    nuisance_sums = np.zeros((n_groups, n_nuisance, 1 + n_nuisance))
    totals, residuals = np.zeros((n_groups, 4)), np.empty(n_rows)
    _accumulate_residuals(
        rows,
        (item.answers + 1).astype(np.uint8),
        (scores, is_included.astype(float), factors),
        _build_moment_matrix(item, features, nuisance.features),
        (nuisance.posterior_means, nuisance.prior_means),
        (sums, nuisance_sums, totals, residuals),
    )
    ends = np.cumsum([1, n_features, n_nuisance])
    residual_sums, slopes, sensitivity, covariance = np.split(sums, ends, axis=2)
    sizes, variance_sizes, variances, cumulants = totals.T
    if n_nuisance:
        gradient, products = np.split(nuisance_sums, [1], axis=2)
        gain = sensitivity @ invert_information(nuisance.information + products + products.mT)
        weighting_effects = variance_sizes / np.maximum(sizes, 1e-300)
        residual_sums = residual_sums - gain @ gradient
        covariance = covariance + weighting_effects[:, None, None] * gain @ sensitivity.mT
    kurtosis = float(cumulants.sum() / max(variances.sum(), 1e-300))
    return ResidualMoments(residual_sums[:, :, 0], slopes, covariance, sizes, residuals, kurtosis)


def _build_moment_matrix(
    item: ItemScore, features: FloatArray, nuisance_features: FloatArray
) -> FloatArray:
    """The functions of the component whose expectations a row needs, (function, component)."""
    is_included = ~np.isnan(item.scores)
    scores, probabilities = item.scores[is_included], item.probabilities[is_included]
    masses = np.maximum(probabilities.sum(axis=0), 1e-300)
    means, squares = scores @ probabilities / masses, scores**2 @ probabilities / masses
    functions: list[FloatArray] = [
        np.array([np.ones(len(means)), means, squares]),
        (squares - means**2) * features.T,
        means * nuisance_features.T,
        features.T,
        nuisance_features.T,
    ]
    return np.ascontiguousarray(np.vstack(functions) * masses)


@jit_compile
def _accumulate_residuals(
    rows: MatchedRows,
    slots: IntArray,
    tables: tuple[FloatArray, FloatArray, FloatArray],
    moment_matrix: FloatArray,
    nuisance: tuple[FloatArray, FloatArray],
    outputs: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
) -> None:
    """Every inner loop runs over the rows of one chunk, so that it is vectorized."""
    scores, is_included, factors = tables
    posterior_means, prior_means = nuisance
    sums, nuisance_sums, totals, residuals = outputs
    n_features, n_nuisance = sums.shape[1], nuisance_sums.shape[1]
    first_product, first_feature = 3 + n_features, 3 + n_features + n_nuisance
    first_nuisance = first_feature + n_features
    moments, work = np.empty((len(moment_matrix), _CHUNK_ROWS)), np.empty((3, _CHUNK_ROWS))
    weights, variance_weights, left = work[0], work[1], work[2]
    for group in range(len(sums)):
        for start in range(rows.offsets[group], rows.offsets[group + 1], _CHUNK_ROWS):
            stop = min(start + _CHUNK_ROWS, rows.offsets[group + 1])
            size, chunk = stop - start, slots[start:stop]
            _compute_moments(rows.membership, start, chunk, factors, moment_matrix, left, moments)
            for a in range(n_nuisance):  # from an expected product to a covariance
                for i in range(size):
                    moments[first_product + a, i] -= moments[1, i] * moments[first_nuisance + a, i]
            size_sum = variance_size_sum = variance_sum = cumulant_sum = 0.0
            for i in range(size):
                row, expected = np.uint64(start + i), moments[1, i]
                weight = rows.weights[row] * is_included[chunk[i]]
                variance_weight = rows.variance_weights[row] * is_included[chunk[i]]
                variance = max(moments[2, i] - expected * expected, 0.0)
                residual = (scores[chunk[i]] - expected) * is_included[chunk[i]]
                residuals[row] = moments[2, i] = residual
                weights[i], variance_weights[i] = weight, variance_weight * variance
                size_sum += weight
                variance_size_sum += variance_weight
                variance_sum += weight * variance
                cumulant_sum += weight * (residual**4 - 3 * variance * variance)
            for a, value in enumerate((size_sum, variance_size_sum, variance_sum, cumulant_sum)):
                totals[group, a] += value

            for a in range(n_features):
                for i in range(size):
                    left[i] = weights[i] * moments[first_feature + a, i]
                _add_dot_products(left, moments[2:first_feature], size, sums[group, a])
                for i in range(size):
                    left[i] = variance_weights[i] * moments[first_feature + a, i]
                instruments = moments[first_feature:first_nuisance]
                _add_dot_products(left, instruments, size, sums[group, a, first_feature - 2 :])

            for a in range(n_nuisance):  # the change of each score without the item, its midpoint
                with_item = posterior_means[a, start:stop]
                for i in range(size):
                    without_item = moments[first_nuisance + a, i]
                    moments[first_product + a, i] = weights[i] * (without_item - with_item[i])
                    midpoint = (without_item + with_item[i]) / 2
                    moments[first_nuisance + a, i] = midpoint - prior_means[group, a]
            for a in range(n_nuisance):
                changes, output = moments[first_product + a], nuisance_sums[group, a]
                output[0] += changes[:size].sum()
                _add_dot_products(changes, moments[first_nuisance:], size, output[1:])


@jit_compile
def _compute_moments(
    membership: FloatArray,
    start: int,
    slots: IntArray,
    factors: FloatArray,
    moment_matrix: FloatArray,
    joint: FloatArray,
    moments: FloatArray,
) -> None:
    """Fill `moments` with each function's expectation given the other items. `joint` is scratch."""
    size = len(slots)
    moments[:, :size] = 0.0
    for component in range(len(membership)):
        values = membership[component, start : start + size]
        for i in range(size):
            joint[i] = values[i] * factors[component, slots[i]]
        for function in range(len(moment_matrix)):
            coefficient = moment_matrix[function, component]
            if coefficient != 0:
                for i in range(size):
                    moments[function, i] += coefficient * joint[i]
    for i in range(size):
        joint[i] = 1 / (moments[0, i] + 1e-300)
    for function in range(1, len(moment_matrix)):
        for i in range(size):
            moments[function, i] *= joint[i]


@jit_compile
def _add_dot_products(left: FloatArray, right: FloatArray, size: int, output: FloatArray) -> None:
    for index in range(len(right)):
        total = 0.0
        for i in range(size):
            total += left[i] * right[index, i]
        output[index] += total
