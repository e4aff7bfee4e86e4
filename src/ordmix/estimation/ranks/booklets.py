"""Finding booklets, the sets of items that groups were given, and whether the groups differ."""

import math
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.exceptions import DataWarning
from ordmix.common.formatting import format_values
from ordmix.inference.kernels.patterns import Patterns
from ordmix.models.population_design import (
    MIN_ANSWER_RATE,
    PopulationDesign,
    find_nearest_masks,
    sum_by_booklet,
)
from ordmix.models.problem import Problem

_MIN_SEED_WEIGHT = 3  # people who answered exactly the same items
_MIN_BOOKLET_WEIGHT = 10
_MAX_BOOKLETS = 64
_MIN_DISTANCE = 0.25  # Jaccard's, between two booklets; nearer masks differ by skipped items
_MAX_OUTSIDE_SHARE = 0.02  # of all answers, outside their row's booklet
_MIN_Z = 2.33  # the standard normal quantile at 0.99


class Booklets(NamedTuple):
    masks: BoolArray  # (booklet, item), ordered by their first items
    of_pattern: IntArray


def find_booklets(patterns: Patterns) -> Booklets | None:
    """Cluster the masks of answered items around the frequent ones, if that explains the blanks."""
    if (patterns.n_answers[patterns.weights > 0] == patterns.codes.shape[1]).all():
        return None
    answered = patterns.codes >= 0
    masks = _select_seed_masks(answered, patterns.weights)
    if len(masks) < 2:
        return None
    # One step of k-modes replaces each seed by the items that its group was given.
    groups = find_nearest_masks(answered, masks)
    sizes = np.bincount(groups, patterns.weights, len(masks))
    answer_counts = sum_by_booklet(groups, len(masks), patterns.weights, answered)
    is_given = answer_counts > MIN_ANSWER_RATE * sizes[:, None]
    masks = np.unique(is_given[sizes >= _MIN_BOOKLET_WEIGHT], axis=0)[::-1]
    if len(masks) < 2:
        return None
    of_pattern = find_nearest_masks(answered, masks)
    outside_count = sum_by_booklet(of_pattern, len(masks), patterns.weights, answered)[~masks].sum()
    is_explained = outside_count <= _MAX_OUTSIDE_SHARE * (patterns.weights @ patterns.n_answers)
    return Booklets(masks, of_pattern) if is_explained else None


def has_unequal_groups(patterns: Patterns, booklets: Booklets) -> bool:
    """Test whether the groups score alike on the items that they share. It needs no model.

    A group's statistic is the sum of its residuals from the item means. Its covariance comes from
    each row's influence, which allows for the estimated means and for correlated items.
    """
    weights, answered = patterns.weights, (patterns.codes >= 0) * 1.0
    answer_counts = sum_by_booklet(booklets.of_pattern, len(booklets.masks), weights, answered)
    totals = np.maximum(answer_counts.sum(axis=0), np.finfo(float).tiny)
    values = answered * patterns.codes
    residuals = values - answered * (weights @ values / totals)
    influences = residuals @ -(answer_counts / totals).T
    influences[np.arange(len(weights)), booklets.of_pattern] += residuals.sum(axis=1)
    variances, axes = np.linalg.eigh((influences.T * weights) @ influences)
    is_identified = variances > 1e-9 * weights.sum()
    if not (df := int(is_identified.sum())):
        return False
    scores = (weights @ influences @ axes)[is_identified]
    chi_square = float(scores @ (scores / variances[is_identified]))
    variance = 2 / (9 * df)  # of the cube root, by Wilson and Hilferty
    return (math.cbrt(chi_square / df) - 1 + variance) / math.sqrt(variance) > _MIN_Z


def build_population_design(problem: Problem, masks: BoolArray | None) -> PopulationDesign:
    """Center the indicators of the booklets `masks`, given any covariates of `problem`."""
    if masks is None:
        return PopulationDesign()
    patterns, items = problem.patterns, np.array(problem.responses.items, object)
    terms = patterns.group_design[patterns.packed.groups]
    terms = np.column_stack([np.ones(len(patterns)), terms])
    indicators = np.eye(len(masks))[find_nearest_masks(patterns.codes >= 0, masks)]
    roots = np.sqrt(patterns.weights)[:, None]
    projection: FloatArray = np.linalg.lstsq(roots * terms, roots * indicators)[0]
    return PopulationDesign(tuple(tuple(items[mask].tolist()) for mask in masks), projection)


def check_booklet_links(
    problem: Problem, booklets: Booklets, is_anchored: BoolArray
) -> DataWarning | None:
    """Return a warning if no chain of common or anchored items joins all booklets."""
    masks = np.column_stack([booklets.masks, booklets.masks @ is_anchored])
    is_linked = np.arange(len(masks)) == 0
    for _ in masks:
        is_linked = masks @ masks[is_linked].any(axis=0)
    if is_linked.all():
        return None
    items = np.array(problem.responses.items, object)
    first, second = (
        format_values(items[booklets.masks[which].any(axis=0)], max_count=3)
        for which in (is_linked, ~is_linked)
    )
    return DataWarning(
        f"The booklets have no item in common: nobody was given both the items {first} and the "
        f"items {second}. Ranks compare across booklets only if the groups are equally able, as "
        "when booklets are handed out at random. Otherwise add common items, or fit each booklet "
        "alone."
    )


def _select_seed_masks(answered: BoolArray, weights: FloatArray) -> BoolArray:
    """Return frequent masks that are far from every more frequent one."""
    packed = np.ascontiguousarray(np.packbits(answered, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    frequencies = np.bincount(inverse, weights)
    order = np.argsort(-frequencies, kind="stable")[: (frequencies >= _MIN_SEED_WEIGHT).sum()]
    candidates, seeds = answered[rows[order]], list[BoolArray]()
    while len(candidates) and len(seeds) < _MAX_BOOKLETS:
        seeds.append(seed := candidates[0])
        distances = (candidates ^ seed).sum(axis=1) / (candidates | seed).sum(axis=1)
        candidates = candidates[distances >= _MIN_DISTANCE]
    return np.array(seeds, bool).reshape(len(seeds), answered.shape[1])
