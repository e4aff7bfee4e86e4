"""The ordinal mixture's logits and log prior, and their gradient, as kernels.

`OrdinalMeasurement` describes the vector `x`, and `ThresholdTransform` the arrays of each scale.
"""

import math
from typing import Any

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile

#: `cutpoint_index`, `is_gap` and `cutpoint_basis`; `score_index` and `score_basis`, with indices
#: into `x`; the index of each item's effect parameters, and their design matrix.
type Layout = tuple[IntArray, BoolArray, FloatArray, IntArray, FloatArray, IntArray, FloatArray]


@jit_compile
def expand_item_contrasts(head: int, row: int, coordinates: FloatArray, x: FloatArray) -> None:
    """Copy `head` coordinates, and multiply the other rows by Helmert's basis, in linear time."""
    for index in range(head):
        x[index] = coordinates[index]
    for column in range(row):
        later_sum = 0.0
        for level in range((len(x) - head) // row - 1, 0, -1):
            term = coordinates[head + (level - 1) * row + column] / math.sqrt(level * (level + 1))
            x[head + level * row + column] = later_sum - level * term
            later_sum += term
        x[head + column] = later_sum


@jit_compile
def contract_item_contrasts(head: int, row: int, x: FloatArray, coordinates: FloatArray) -> None:
    """Apply the transpose of `expand_item_contrasts`, which is also its inverse."""
    for index in range(head):
        coordinates[index] = x[index]
    for column in range(row):
        earlier_sum = x[head + column]
        for level in range(1, (len(x) - head) // row):
            value, norm = x[head + level * row + column], math.sqrt(level * (level + 1))
            coordinates[head + (level - 1) * row + column] = (earlier_sum - level * value) / norm
            earlier_sum += value


@jit_compile
def fill_logits(
    layout: Layout,
    even_slopes: FloatArray,
    ends: FloatArray,
    precision: FloatArray,
    parameters: Any,
    logits: FloatArray,
) -> float:
    """Given `x`, write the other `Parameters` and the logits, (item, category + 1, class).

    Returns the log prior, without its constant.
    """
    cutpoint_index, is_gap, cutpoint_basis, score_index, score_basis, effect_index, design = layout
    x, cutpoints, spacing, slopes, effects = parameters
    for scale in range(len(cutpoints)):
        for a in range(spacing.shape[1]):
            value = x[cutpoint_index[scale, a]]
            spacing[scale, a] = math.exp(value) if is_gap[scale, a] else value
        slope_total = 0.0
        for k in range(cutpoints.shape[1]):
            cutpoint = log_step = 0.0
            for a in range(spacing.shape[1]):
                cutpoint += cutpoint_basis[scale, k, a] * spacing[scale, a]
            for a in range(score_index.shape[1]):
                log_step += score_basis[scale, k, a] * x[score_index[scale, a]]
            cutpoints[scale, k], slopes[scale, k] = cutpoint, even_slopes[scale, k]
            if score_index.size:
                slopes[scale, k] *= math.exp(log_step)
                slope_total += slopes[scale, k]
        for k in range(cutpoints.shape[1] if score_index.size else 0):
            slopes[scale, k] /= slope_total

    for j in range(len(effects)):
        scale = min(j, len(cutpoints) - 1)
        for r in range(len(design)):
            effect = 0.0
            for a in range(design.shape[1]):
                effect += x[effect_index[j, a]] * design[r, a]
            effects[j, r] = effect
            for k in range(cutpoints.shape[1]):
                logits[j, k, r] = cutpoints[scale, k] + ends[j, k] - slopes[scale, k] * effect

    log_prior = 0.0
    for index in range(len(x)):
        log_prior -= precision[index] * x[index] ** 2 / 2
    return log_prior


@jit_compile
def backpropagate_logits(
    layout: Layout,
    precision: FloatArray,
    parameters: Any,
    logit_gradient: FloatArray,
    gradient: FloatArray,
) -> None:
    """Write the gradient in `x`, given `logit_gradient`, (item, class, boundary), and the prior."""
    cutpoint_index, is_gap, cutpoint_basis, score_index, score_basis, effect_index, design = layout
    x, cutpoints, spacing, slopes, effects = parameters
    boundary_count = spacing.shape[1]
    for index in range(len(x)):
        gradient[index] = -precision[index] * x[index]

    by_cutpoint, by_log_slope = np.zeros(spacing.shape), np.zeros(spacing.shape)
    for j in range(len(effects)):
        scale = min(j, len(cutpoints) - 1)
        for r in range(len(design)):
            by_effect = 0.0
            for k in range(boundary_count):
                term = logit_gradient[j, r, k] * slopes[scale, k + 1]
                by_cutpoint[scale, k] += logit_gradient[j, r, k]
                by_log_slope[scale, k] -= term * effects[j, r]
                by_effect -= term
            for a in range(design.shape[1]):
                gradient[effect_index[j, a]] += by_effect * design[r, a]

    # An index of -1 pads a short scale. Its column of the basis is zero, so it adds nothing.
    for scale in range(len(cutpoints)):
        slope_total = 0.0
        for k in range(boundary_count):
            slope_total += by_log_slope[scale, k]
        for k in range(boundary_count):
            for a in range(boundary_count):
                rate = cutpoint_basis[scale, k + 1, a] * by_cutpoint[scale, k]
                rate *= spacing[scale, a] if is_gap[scale, a] else 1.0
                gradient[cutpoint_index[scale, a]] += rate
            by_log_step = by_log_slope[scale, k] - slope_total * slopes[scale, k + 1]
            for a in range(score_index.shape[1]):
                gradient[score_index[scale, a]] += score_basis[scale, k + 1, a] * by_log_step


@jit_compile
def clip_table(item_sizes: IntArray, minimum: float, table: FloatArray) -> None:
    """Raise probabilities to `minimum`, and zero the categories that an item lacks."""
    for j in range(len(table)):
        for k in range(table.shape[1]):
            for r in range(table.shape[2]):
                if k >= item_sizes[j]:
                    table[j, k, r] = 0.0
                elif table[j, k, r] < minimum:
                    table[j, k, r] = minimum
