"""Finding blocks of items that are dependent beyond what one ability explains.

A fit without blocks can bend its classes towards a block, which then hides from its residuals. So
candidates come from the items' correlations alone, and a fit with them then confirms each one.

k items with a mean residual correlation r claim 1 + (k - 1) r times the information that they have.
A block counts as strong when that excess is at least 0.2, which for a pair is the usual limit of
Yen's Q3.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from ordmix.common import limits
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.numerics import compute_critical_z
from ordmix.inference.kernels.patterns import Patterns
from ordmix.models.item_block import MAX_BLOCK_ITEMS

_MIN_EXCESS_INFORMATION = 0.2
_MIN_LINK_CORRELATION = 0.1  # with the other items of the block; `local_dependence` flags the same
_FALSE_BLOCK_RATE = 0.01  # of tests with independent items, by Bonferroni's bound over the pairs
_MIN_COMPLETE_ROWS = 30  # that answered a whole block, for its sum to be estimated
_MIN_FITTED_ITEMS = 3  # fewer do not identify an ability
MAX_ROWS = 10_000  # give a correlation to 0.01; more patterns are sampled evenly
_MAX_FACTOR_STEPS = 30
_SINGLE_ITEM_STEPS = 5
_DEGREES = np.arange(1, 9)  # of the Hermite series; later terms are under 0.01 at a loading of 0.9


class _Correlations(NamedTuple):
    """Each of shape (item, item), over the rows that answered both items."""

    values: FloatArray
    row_counts: FloatArray


def find_candidate_blocks(
    patterns: Patterns, category_counts: IntArray, is_eligible: BoolArray
) -> list[IntArray]:
    """Return the item indices of each candidate, by average linkage of residual correlations."""
    item_count = len(category_counts)
    if item_count <= _MIN_FITTED_ITEMS or patterns.weights.sum() < _MIN_COMPLETE_ROWS:
        return []
    codes, weights = sample_rows(patterns)
    correlations, row_counts = _compute_correlations(codes, weights)
    residuals = _remove_common_factor(
        correlations, row_counts, _compute_hermite_coefficients(codes, weights)
    )
    pair_count = max(np.count_nonzero(row_counts >= _MIN_COMPLETE_ROWS) / 2, 1.0)
    critical_z = compute_critical_z(_FALSE_BLOCK_RATE / pair_count)
    is_usable = (row_counts >= _MIN_COMPLETE_ROWS) & is_eligible & is_eligible[:, None]
    is_link = is_usable & (residuals >= _MIN_LINK_CORRELATION)

    groups = {j: np.array([j]) for j in range(item_count)}
    group_of_item = np.arange(item_count)
    first, second = np.triu(is_link & (residuals * np.sqrt(row_counts) > 2), k=1).nonzero()
    for index in np.argsort(-residuals[first, second], kind="stable"):
        a, b = int(group_of_item[first[index]]), int(group_of_item[second[index]])
        merged, between = np.concatenate([groups[a], groups[b]]), np.ix_(groups[a], groups[b])
        if (
            a != b
            and len(groups) > _MIN_FITTED_ITEMS
            and len(merged) <= min(MAX_BLOCK_ITEMS, item_count // 2)
            and (category_counts[merged] - 1).sum() < limits.MAX_CATEGORIES
            and is_usable[between].all()
            and _has_strong_link(residuals, groups[a], groups[b])
            and _compute_link_z(residuals, row_counts, groups[a], groups[b]) > critical_z
            and weights @ (codes[:, merged].min(axis=1) >= 0) >= _MIN_COMPLETE_ROWS
        ):
            groups[a], group_of_item[groups.pop(b)] = np.sort(merged), a
    merged_groups = (group for group in groups.values() if len(group) > 1)
    blocks = [group for group in merged_groups if _is_strong(residuals[np.ix_(group, group)])]
    return sorted(blocks, key=lambda block: block[0])


def is_block_confirmed(
    values: IntArray, weights: FloatArray, membership: FloatArray, block_likelihoods: FloatArray
) -> bool:
    """Whether a fitted block is strong within the components, and fits better than single items.

    The arrays have the rows that answered the whole block. `block_likelihoods`, (row, component),
    is the probability of their `values`. The single items get a few EM steps from the same fit.
    """
    weighted = membership * weights[:, None]
    sizes, totals = np.maximum(weighted.sum(axis=0), 1e-300), values.T @ weighted
    within = (values.T * weights) @ values - (totals / sizes) @ totals.T
    deviations = np.sqrt(np.maximum(within.diagonal(), 1e-300))
    if not _is_strong(within / np.outer(deviations, deviations)):
        return False

    indicators = np.hstack([x[:, None] == np.arange(x.max() + 1) for x in values.T]).astype(float)
    others = membership / np.maximum(block_likelihoods, 1e-300)  # the rest of each row's evidence
    for _ in range(_SINGLE_ITEM_STEPS):
        table = indicators.T @ weighted / np.maximum(weighted.sum(axis=0), 1e-300)
        joint = others * np.exp(indicators @ np.log(np.maximum(table, 1e-9)))
        likelihood_ratios = np.maximum(joint.sum(axis=1), 1e-300)
        weighted = joint * (weights / likelihood_ratios)[:, None]
    return bool(weights @ np.log(likelihood_ratios) < 0)


def find_reversed_items(codes: IntArray, weights: FloatArray) -> BoolArray:
    """Return which of a block's items run against its first, on their first principal axis."""
    correlations = _compute_correlations(codes, weights).values + np.eye(codes.shape[1])
    axis = np.linalg.eigh(correlations)[1][:, -1]
    is_reversed: BoolArray = axis * axis[0] < 0
    return is_reversed


def sample_rows(patterns: Patterns) -> tuple[IntArray, FloatArray]:
    """Return the codes and weights of evenly spaced patterns; their order is that of a hash."""
    answered_fraction = patterns.n_answers.mean() / patterns.codes.shape[1]
    step = max(int(len(patterns) * answered_fraction**2 / MAX_ROWS), 1)
    return patterns.codes[::step], patterns.weights[::step]


def _compute_correlations(codes: IntArray, weights: FloatArray) -> _Correlations:
    """The diagonal is 0. Single precision is ample, and twice as fast."""
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    is_answered = codes >= 0
    answered = is_answered * roots
    means = (weights @ np.maximum(codes, 0)) / np.maximum(weights @ is_answered, 1e-300)
    centred = codes - means.astype(np.float32)
    values = centred * answered
    products = (values.T @ values).astype(float)
    if is_answered.all():
        row_counts = np.full(products.shape, weights.sum())
        squares = np.broadcast_to(products.diagonal()[:, None], products.shape)
    else:
        row_counts = (answered.T @ answered).astype(float)
        sums, divisors = (values.T @ answered).astype(float), np.maximum(row_counts, 1e-300)
        squares = (values * centred).T @ answered - sums**2 / divisors
        products -= sums * sums.T / divisors
    np.fill_diagonal(row_counts, 0.0)
    row_counts[np.minimum(squares, squares.T) <= 1e-5 * row_counts] = 0.0
    scale = np.sqrt(np.where(row_counts > 0, squares * squares.T, np.inf))
    return _Correlations(products / scale, row_counts)


def _compute_hermite_coefficients(codes: IntArray, weights: FloatArray) -> FloatArray:
    """Expand each standardised item, as a step function of a normal variable: (degree, item).

    Two items whose normal variables correlate by p correlate by sum_n h[n, a] h[n, b] p ** n.
    """
    levels = np.arange(1, codes.max() + 1)
    counts = np.array([weights @ (codes >= level) for level in (0, *levels)])
    above = counts[1:] / np.maximum(counts[0], 1e-300)  # (boundary, item)
    variances = (2 * levels - 1) @ above - above.sum(axis=0) ** 2
    thresholds = -np.vectorize(NormalDist().inv_cdf)(above.clip(1e-12, 1 - 1e-12))
    densities = np.exp(-(thresholds**2) / 2) / math.sqrt(math.tau)
    polynomials = hermevander(thresholds, len(_DEGREES) - 1)  # (boundary, item, degree - 1)
    scale = np.sqrt(_DEGREES.cumprod()[:, None] * np.maximum(variances, 1e-12))
    coefficients: FloatArray = np.einsum("kj,kjn->nj", densities, polynomials) / scale
    return coefficients


def _remove_common_factor(
    correlations: FloatArray, row_counts: FloatArray, coefficients: FloatArray
) -> FloatArray:
    """Return the partial correlations given one normal ability, fitted so that no block moves it.

    Each item is a cut normal variable, so that equally hard items are not taken for a block. The
    loadings start equal, and minimise a Cauchy loss, under which a pair far beyond
    `_MIN_LINK_CORRELATION` and beyond its sampling error has little weight.
    """
    if not row_counts.any():
        return correlations
    typical = np.median(np.abs(correlations[row_counts > 0])) / np.median(coefficients[0]) ** 2
    signs = np.where((correlations * row_counts).sum(axis=1) < 0, -1.0, 1.0)
    loadings, degrees = signs * np.sqrt(np.clip(typical, 0.01, 0.8)), _DEGREES[:, None]
    scales = (_MIN_LINK_CORRELATION / 2) ** 2 + 4 / np.maximum(row_counts, 1)
    for _ in range(_MAX_FACTOR_STEPS):
        terms = coefficients * loadings**degrees
        errors = correlations - terms.T @ terms
        slopes = (coefficients * degrees * loadings ** (degrees - 1)).T @ terms
        weighted = slopes * row_counts / (1 + errors**2 / scales)
        step = np.vecdot(weighted, errors) / (np.vecdot(weighted, slopes) + 1e-9)
        # Every loading moves at once, so a whole Gauss-Newton step would oscillate in scale.
        previous, loadings = loadings, (loadings + step.clip(-0.4, 0.4) / 2).clip(-0.98, 0.98)
        if np.abs(loadings - previous).max() < 2e-3:
            break
    uniqueness = np.sqrt(np.maximum(1 - np.square(terms).sum(axis=0), 1e-3))
    residuals = errors / np.outer(uniqueness, uniqueness)
    return np.where(row_counts > 0, residuals.clip(-1, 1), 0.0)


def _has_strong_link(residuals: FloatArray, first: IntArray, second: IntArray) -> bool:
    """Whether two groups correlate at least half as much with each other as within themselves.

    A sum treats its items alike, so a loosely related item would spoil a tight block. Items
    whose pairs would be blocks by themselves always join.
    """
    within = sum(residuals[np.ix_(group, group)].sum() for group in (first, second))
    pair_count = sum(len(group) * (len(group) - 1) for group in (first, second))
    minimum = np.clip(
        within / max(pair_count, 1) / 2, _MIN_LINK_CORRELATION, _MIN_EXCESS_INFORMATION
    )
    return bool(residuals[np.ix_(first, second)].mean() >= minimum)


def _compute_link_z(
    residuals: FloatArray, row_counts: FloatArray, first: IntArray, second: IntArray
) -> float:
    """Return Fisher's z of the residual correlation between the sums of two groups of items."""
    variances = [len(group) + residuals[np.ix_(group, group)].sum() for group in (first, second)]
    between = np.ix_(first, second)
    correlation = min(residuals[between].sum() / np.sqrt(np.prod(variances)), 0.999)
    return float(np.arctanh(correlation) * np.sqrt(row_counts[between].min() - 4))


def _is_strong(correlations: FloatArray) -> bool:
    excess = (correlations.sum() - correlations.trace()) / len(correlations)  # (k - 1) r
    return bool(excess >= _MIN_EXCESS_INFORMATION)
