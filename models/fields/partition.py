"""Partitions of items into fields, from expected counts by (item, category, class).

A partition's *score* is the expected log-likelihood when each field's profile is its pooled
relative frequencies.
"""

import math
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile

_MAX_SWEEPS = 50
_MIN_IMPROVEMENT = 1e-8  # of the score; prevents cycles between tied partitions


class PartitionConstraints(NamedTuple):
    scales: IntArray  # (item,) the number of categories, which must be equal within a field
    fixed: IntArray  # (item,) the field that the user assigned, numbered from 0; -1 if it is free
    field_count: int


def partition_items(counts: FloatArray, constraints: PartitionConstraints) -> IntArray:
    """Return each item's field, by Ward's method followed by single-item moves."""
    scales, fixed, field_count = constraints
    fixed_count, is_free = fixed.max() + 1, fixed < 0
    clusters = np.where(is_free, fixed_count + is_free.cumsum() - 1, fixed)
    cluster_count = fixed_count + np.count_nonzero(is_free)
    cluster_scales = np.empty(cluster_count, np.int64)
    cluster_scales[clusters] = scales
    pooled = pool_counts(counts, clusters, cluster_count)
    representatives = _merge_clusters(pooled, cluster_scales, fixed_count, field_count)
    fields = np.unique(representatives, return_inverse=True)[1][clusters]
    return refine_partition(counts, fields, *constraints)[0]


def pool_counts(counts: FloatArray, fields: IntArray, n_fields: int) -> FloatArray:
    """Sum the counts of each field's items."""
    pooled = np.empty((n_fields, counts.shape[1], counts.shape[2]))
    accumulate_field_counts(counts, fields, pooled)
    return pooled


@jit_compile
def accumulate_field_counts(counts: FloatArray, fields: IntArray, pooled: FloatArray) -> None:
    """Overwrite `pooled` with the sum of each field's `counts`."""
    pooled.fill(0.0)
    for j in range(len(fields)):
        for k in range(counts.shape[1]):
            for r in range(counts.shape[2]):
                pooled[fields[j], k, r] += counts[j, k, r]


@jit_compile
def assign_items(
    counts: FloatArray, profiles: FloatArray, fields: IntArray, scales: IntArray, fixed: IntArray
) -> IntArray:
    """Move each free item to the field whose profile fits it best, leaving no field empty."""
    n_fields, size = len(profiles), profiles[0].size
    flat_counts, flat_profiles = counts.reshape(-1, size), profiles.reshape(-1, size)
    log_profiles = np.zeros((n_fields, size))
    for f in range(n_fields):
        for c in range(size):
            if flat_profiles[f, c] > 0:
                log_profiles[f, c] = math.log(flat_profiles[f, c])
    fields = fields.copy()
    sizes, field_scales = _describe_fields(fields, scales, n_fields)
    scores = np.empty(n_fields)
    for j in range(len(fields)):
        source = target = fields[j]
        if fixed[j] >= 0 or sizes[source] == 1:
            continue
        for f in range(n_fields):
            score = 0.0
            for c in range(size):
                score += flat_counts[j, c] * log_profiles[f, c]
            scores[f] = score
        for f in range(n_fields):
            if field_scales[f] == scales[j] and scores[f] > scores[target] + _MIN_IMPROVEMENT:
                target = f
        fields[j] = target
        sizes[source] -= 1
        sizes[target] += 1
    return fields


@jit_compile
def refine_partition(
    counts: FloatArray, fields: IntArray, scales: IntArray, fixed: IntArray, n_fields: int
) -> tuple[IntArray, float, FloatArray]:
    """Apply single-item moves until none raises the score (Hartigan's method).

    Return the fields, their score, and the change in score of each (item, field) move, which is
    -inf if the move is not allowed.
    """
    fields, pooled = fields.copy(), np.empty((n_fields, counts.shape[1], counts.shape[2]))
    accumulate_field_counts(counts, fields, pooled)
    sizes, field_scales = _describe_fields(fields, scales, n_fields)
    scores, joined_scores = np.empty(n_fields), np.empty(n_fields)
    for f in range(n_fields):
        scores[f] = _score_field(pooled[f], counts[0], 0.0)
    changes = np.empty((len(fields), n_fields))
    n_unmoved = 0
    for visit in range(_MAX_SWEEPS * len(fields)):
        if n_unmoved == len(fields):
            break
        j, n_unmoved = visit % len(fields), n_unmoved + 1
        source = target = fields[j]
        for f in range(n_fields):
            changes[j, f] = -math.inf
        if fixed[j] >= 0 or sizes[source] == 1:
            continue
        reduced_score, best = _score_field(pooled[source], counts[j], -1.0), _MIN_IMPROVEMENT
        for f in range(n_fields):
            if f != source and field_scales[f] == scales[j]:
                joined_scores[f] = _score_field(pooled[f], counts[j], 1.0)
                changes[j, f] = joined_scores[f] - scores[f] + reduced_score - scores[source]
                if changes[j, f] > best:
                    target, best = f, changes[j, f]
        if target != source:
            for k in range(counts.shape[1]):
                for r in range(counts.shape[2]):
                    pooled[source, k, r] -= counts[j, k, r]
                    pooled[target, k, r] += counts[j, k, r]
            scores[source], scores[target] = reduced_score, joined_scores[target]
            sizes[source] -= 1
            sizes[target] += 1
            fields[j], n_unmoved = target, 0
    total = 0.0
    for f in range(n_fields):
        total += scores[f]
    return fields, total, changes


@jit_compile
def _merge_clusters(counts: FloatArray, scales: IntArray, n_fixed: int, n_fields: int) -> IntArray:
    """Merge the nearest two of the clusters in `counts` until `n_fields` remain (Ward's method).

    The first `n_fixed` clusters stay distinct, and `counts` is overwritten. Return the index of
    each cluster's representative.
    """
    n_clusters = len(counts)
    roots, totals = np.empty_like(counts), np.empty((n_clusters, counts.shape[2]))
    representatives = np.arange(n_clusters)
    for a in range(n_clusters):
        _compute_root_frequencies(counts[a], roots[a], totals[a])
    neighbors, distances = np.full(n_clusters, -1), np.full(n_clusters, -math.inf)
    for _ in range(n_clusters - n_fields):
        while True:  # a stale distance serves as a lower bound, and is updated when it is smallest
            a = 0
            for b in range(n_clusters):
                if distances[b] < distances[a]:
                    a = b
            if neighbors[a] >= 0 or distances[a] == math.inf:
                break
            distances[a] = math.inf
            for b in range(n_clusters):
                if b == a or representatives[b] != b or scales[a] != scales[b]:
                    continue
                if max(a, b) >= n_fixed:
                    distance = _compute_ward_distance(roots, totals, a, b)
                    if distance < distances[a]:
                        neighbors[a], distances[a] = b, distance
        a, b = min(a, neighbors[a]), max(a, neighbors[a])
        for k in range(counts.shape[1]):
            for r in range(counts.shape[2]):
                counts[a, k, r] += counts[b, k, r]
        _compute_root_frequencies(counts[a], roots[a], totals[a])
        for c in range(n_clusters):
            if representatives[c] == b:
                representatives[c] = a
            if neighbors[c] == a or neighbors[c] == b:
                neighbors[c] = -1
        neighbors[a], distances[a] = -1, -math.inf
        neighbors[b], distances[b] = -1, math.inf
    return representatives


@jit_compile
def _compute_root_frequencies(counts: FloatArray, roots: FloatArray, totals: FloatArray) -> None:
    for r in range(counts.shape[1]):
        total = 1e-12
        for k in range(len(counts)):
            total += counts[k, r]
        totals[r] = total
        for k in range(len(counts)):
            roots[k, r] = math.sqrt(counts[k, r] / total)


@jit_compile
def _compute_ward_distance(roots: FloatArray, totals: FloatArray, a: int, b: int) -> float:
    """Approximate half the score lost by a merge, to second order and with no logarithm."""
    distance = 0.0
    for r in range(roots.shape[2]):
        squares = 0.0
        for k in range(roots.shape[1]):
            squares += (roots[a, k, r] - roots[b, k, r]) ** 2
        distance += squares * totals[a, r] * totals[b, r] / (totals[a, r] + totals[b, r])
    return distance


@jit_compile
def _score_field(pooled: FloatArray, item_counts: FloatArray, sign: float) -> float:
    """Return the score of one field with the counts `pooled + sign * item_counts`."""
    score = 0.0
    for r in range(pooled.shape[1]):
        total = 0.0
        for k in range(len(pooled)):
            count = pooled[k, r] + sign * item_counts[k, r]
            if count > 0:
                score += count * math.log(count)
                total += count
        if total > 0:
            score -= total * math.log(total)
    return score


@jit_compile
def _describe_fields(
    fields: IntArray, scales: IntArray, n_fields: int
) -> tuple[IntArray, IntArray]:
    """Return each field's number of items and number of categories."""
    sizes, field_scales = np.zeros(n_fields, np.int64), np.zeros(n_fields, np.int64)
    for j in range(len(fields)):
        sizes[fields[j]] += 1
        field_scales[fields[j]] = scales[j]
    return sizes, field_scales
