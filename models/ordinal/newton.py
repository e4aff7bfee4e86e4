"""Newton's step for the ordinal model, in time proportional to the number of items.

The system is written for the effects by class, where it is sparse, with Lagrange multipliers for
their zero sums. Three levels of unknowns are eliminated in turn:

1. An item's interactions, whose block is diagonal.
2. Its *local* unknowns: the multiplier of its interactions' sum, its effect, and the coordinates
   of its cutpoints and scores. Shared cutpoints and scores are left for the next level.
3. The *common* unknowns: the multipliers of the sums over items (one for each class, and one for
   the item effects), shared cutpoints and scores, the cluster effects, and their multiplier.

An unknown that the model lacks has an identity row. Each diagonal entry is damped by half the
absolute gradient, which bounds a step and vanishes at the optimum.
"""

import math
from typing import Any

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.linear_solvers import eliminate_unknowns, substitute_backward

#: The index in `x` of each scale's cutpoint and score coordinates, or -1; `is_gap`; the clusters'
#: contrasts; the prior's precision; the index of the first item's row; and the `Structure`,
#: in which one class has no interaction.
type Layout = tuple[IntArray, BoolArray, FloatArray, FloatArray, int, bool, bool, bool]

_SUM, _EFFECT, _SCALE = 0, 1, 2  # the first local unknown of each kind


@jit_compile
def compute_newton_step(
    layout: Layout, point: Any, information: FloatArray, gradient: FloatArray
) -> tuple[FloatArray, float]:
    """Return the step in `x`, and its predicted gain.

    `point` is the spacing, the slopes, their Jacobian and the effects. `information` is that of the
    logits, (item, class, boundary, boundary), and `gradient` that of the log posterior in `x`.
    """
    scale_index, is_gap, basis, precision, first_row, is_shared, has_effect, has_interaction = (
        layout
    )
    item_count, class_count, boundary_count = information.shape[:3]
    local_count = _SCALE + scale_index.shape[1]
    own_count = _SCALE if is_shared else local_count
    first_cluster = class_count + 1 + local_count - own_count
    common_count = first_cluster + class_count + 1
    row_size = has_effect + has_interaction * (class_count - 1)
    gradient = gradient.copy()
    _center_rows(gradient[first_row:], row_size)

    common = np.zeros((common_count, common_count + 1))
    rows = np.zeros((item_count, local_count, own_count + common_count + 1))
    couplings = np.zeros((item_count, local_count, class_count))
    by_item = np.zeros((3, item_count, class_count))
    curvatures, inverses, by_class = by_item[0], by_item[1], by_item[2]
    local = np.zeros((local_count, local_count))
    raw_count = boundary_count * (2 if local_count > _SCALE + boundary_count else 1)
    buffers = np.empty((3, raw_count, raw_count + class_count))
    for j in range(item_count):
        start, scale = first_row + j * row_size, 0 if is_shared else j
        coupling, curvature, inverse, row = couplings[j], curvatures[j], inverses[j], rows[j]
        _fill_local(
            information[j], is_gap[scale], point, scale, j, buffers, local, coupling, curvature
        )
        local[_SUM, _SUM] = 0.0 if has_interaction else 1.0
        _add_item_effect(has_effect, curvature, local, coupling)
        for a in range(_EFFECT, own_count):
            p = scale_index[scale, a - _SCALE] if a >= _SCALE else start if has_effect else -1
            local[a, a] += precision[p] + abs(gradient[p]) / 2 if p >= 0 else 1.0
            row[a, -1] = gradient[p] if p >= 0 else 0.0
        row[_EFFECT, own_count + class_count] = has_effect
        if has_interaction:
            _expand_contrasts(basis, gradient[start + has_effect :], by_class[j])
            for r in range(class_count):
                damping = precision[start + has_effect] + abs(by_class[j, r]) / 2
                coupling[_SUM, r], inverse[r] = 1.0, 1.0 / (curvature[r] + damping)
        terms = local, coupling, curvature, inverse, by_class[j]
        _eliminate_interactions(terms, own_count, row, common)
        _eliminate_local(row, own_count, class_count, common)

    solution = _solve_common(layout, gradient, common)
    step, unknowns = np.zeros(len(gradient)), np.empty(rows.shape[2] - 1)
    for c in range(common_count):
        unknowns[own_count + c] = solution[c]
    _contract_contrasts(basis, solution[first_cluster:], step[first_row - class_count + 1 :])
    for j in range(item_count):
        start, scale, change = first_row + j * row_size, 0 if is_shared else j, by_class[j]
        substitute_backward(rows[j], own_count, len(unknowns), unknowns)
        for a in range(local_count):
            value = unknowns[a if a < own_count else a + class_count + 1]
            if a >= _SCALE and scale_index[scale, a - _SCALE] >= 0:
                step[scale_index[scale, a - _SCALE]] = value
            for r in range(class_count):
                change[r] -= couplings[j, a, r] * value
        if has_effect:
            step[start] = unknowns[_EFFECT]
        if has_interaction:
            for r in range(class_count):
                change[r] -= curvatures[j, r] * solution[first_cluster + r] + solution[r]
                change[r] *= inverses[j, r]
            _contract_contrasts(basis, change, step[start + has_effect :])
    _center_rows(step[first_row:], row_size)  # removes the rounding error of the constraints

    improvement = 0.0
    for p in range(len(step)):
        improvement += gradient[p] * step[p] / 2
    return step, improvement


@jit_compile
def compute_expected_log_likelihood(counts: FloatArray, table: FloatArray) -> float:
    result, flat_counts, flat_table = 0.0, counts.ravel(), table.ravel()
    for cell in range(len(flat_counts)):
        if flat_counts[cell] > 0:
            result += flat_counts[cell] * math.log(flat_table[cell])
    return result


@jit_compile
def _fill_local(
    information: FloatArray,
    is_gap: BoolArray,
    point: Any,
    scale: int,
    item: int,
    buffers: FloatArray,
    local: FloatArray,
    coupling: FloatArray,
    curvature: FloatArray,
) -> None:
    """Write the information of an item's scale, of each class's effect, and between the two."""
    spacing, slopes, slope_jacobian, effects = point
    class_count, count = information.shape[:2]
    raw, pulled, transposed = buffers[0], buffers[1], buffers[2]
    raw_count, size = len(raw), len(local) - _SCALE
    raw.fill(0.0)
    for r in range(class_count):
        effect, total = effects[item, r], 0.0
        for k in range(count):
            weighted = 0.0
            for h in range(count):
                raw[k, h] += information[r, k, h]
                weighted += information[r, k, h] * slopes[scale, h + 1]
            raw[k, raw_count + r] = -weighted
            total += weighted * slopes[scale, k + 1]
            if raw_count > count:
                raw[count + k, raw_count + r] = effect * weighted
                for h in range(count):
                    raw[k, count + h] -= effect * information[r, k, h]
                    raw[count + k, h] -= effect * information[r, k, h]
                    raw[count + k, count + h] += effect * effect * information[r, k, h]
        curvature[r] = total

    transform = is_gap, spacing[scale], slope_jacobian[scale]
    _pull_back_rows(transform, raw, raw_count + class_count, pulled)
    for a in range(size):
        for r in range(class_count):
            coupling[_SCALE + a, r] = pulled[a, raw_count + r]
        for k in range(raw_count):
            transposed[k, a] = pulled[a, k]
    _pull_back_rows(transform, transposed, size, pulled)
    for a in range(size):
        for b in range(size):
            local[_SCALE + a, _SCALE + b] = pulled[a, b]


@jit_compile
def _pull_back_rows(transform: Any, raw: FloatArray, width: int, result: FloatArray) -> None:
    """Multiply rows for the cutpoints, and any for the slopes, by their Jacobian's transpose."""
    is_gap, spacing, slope_jacobian = transform
    count, gap_count = len(is_gap), 0
    for k in range(count):
        gap_count += is_gap[k]
        for c in range(width):
            result[k, c] = raw[k, c]
    # A gap raises the cutpoints above it, and lowers all by their share, which keeps the mean.
    for k in range(gap_count - 1, -1, -1):
        for c in range(width):
            result[k, c] += result[k + 1, c]
    for k in range(1, gap_count + 1):
        share = 1 - k / (gap_count + 1)
        for c in range(width):
            result[k, c] = spacing[k] * (result[k, c] - share * result[0, c])
    for a in range(count - 1 if len(raw) > count else 0):
        for c in range(width):
            result[count + a, c] = 0.0
        for k in range(count):
            for c in range(width):
                result[count + a, c] += slope_jacobian[k + 1, a] * raw[count + k, c]


@jit_compile
def _add_item_effect(
    has_effect: bool, curvature: FloatArray, local: FloatArray, coupling: FloatArray
) -> None:
    """The item effect adds to the effect of every class."""
    for r in range(len(curvature)):
        coupling[_EFFECT, r] = has_effect * curvature[r]
    for a in range(_EFFECT, len(local)):
        total = 0.0
        for r in range(len(curvature)):
            total += coupling[a, r]
        local[a, _EFFECT] = local[_EFFECT, a] = has_effect * total


@jit_compile
def _eliminate_interactions(
    terms: Any, own_count: int, rows: FloatArray, common: FloatArray
) -> None:
    """Write the local unknowns' `rows` and add to `common`, with the interactions eliminated."""
    local, coupling, curvature, inverse, gradient = terms
    class_count, last = len(curvature), len(common)
    first_cluster = last - class_count - 1
    for a in range(len(local)):
        for b in range(a, len(local)):
            entry = local[a, b]
            for r in range(class_count):
                entry -= coupling[a, r] * coupling[b, r] * inverse[r]
            rows[a, b if b < own_count else b + class_count + 1] = entry
        for r in range(class_count):
            factor = coupling[a, r] * inverse[r]
            rows[a, own_count + r] = -factor * (r < class_count - 1)
            direct = 0.0 if a == _SUM else coupling[a, r]
            rows[a, own_count + first_cluster + r] = direct - factor * curvature[r]
            rows[a, own_count + last] -= factor * gradient[r]
    for r in range(class_count):
        cluster, share = first_cluster + r, curvature[r] * inverse[r]
        common[cluster, cluster] += curvature[r] * (1 - share)
        common[cluster, last] -= share * gradient[r]
        if r < class_count - 1:  # the other sums imply that of the last class
            common[r, r] -= inverse[r]
            common[r, cluster] -= share
            common[r, last] -= inverse[r] * gradient[r]


@jit_compile
def _eliminate_local(
    rows: FloatArray, own_count: int, class_count: int, common: FloatArray
) -> None:
    """Eliminate an item's own unknowns from its `rows`, and add what remains to `common`."""
    width = rows.shape[1]
    for shared in range(own_count, len(rows)):
        index = shared - own_count + class_count + 1
        for c in range(class_count + 1):
            common[c, index] += rows[shared, own_count + c]
        for c in range(index, width - own_count):
            common[index, c] += rows[shared, own_count + c]
    for pivot in range(own_count):
        source, inverse = rows[pivot], 1.0 / rows[pivot, pivot]
        for index in range(pivot + 1, width - 1):
            factor, remainder = source[index] * inverse, source[index:]
            if factor == 0.0:
                continue
            if index < own_count:
                target = rows[index, index:]
            else:
                target = common[index - own_count, index - own_count :]
            for c in range(len(target)):
                target[c] -= factor * remainder[c]


@jit_compile
def _solve_common(layout: Layout, gradient: FloatArray, common: FloatArray) -> FloatArray:
    """Add the common unknowns' own prior and gradient to `common`, and solve it."""
    scale_index, _, basis, precision, first_row, _, has_effect, has_interaction = layout
    class_count, count = len(basis), len(common)
    first_cluster, first_contrast = count - class_count - 1, first_row - class_count + 1
    for r in range(has_interaction * (class_count - 1), class_count + (not has_effect)):
        common[r, r] = 1.0
    for index in range(class_count + 1, first_cluster):
        p = scale_index[0, index - class_count - 1]
        common[index, index] += precision[p] + abs(gradient[p]) / 2
        common[index, count] += gradient[p]

    by_class, penalty = np.empty(class_count), 1.0
    cluster_precision = precision[first_contrast] if class_count > 1 else 0.0
    _expand_contrasts(basis, gradient[first_contrast:], by_class)
    for r in range(class_count):
        index = first_cluster + r
        common[index, index] += cluster_precision + abs(by_class[r]) / 2
        common[index, count - 1] = 1.0
        common[index, count] += by_class[r]
        penalty += common[index, index] / class_count**2
    # The cluster effects' sum is confounded with the cutpoints until its multiplier is eliminated.
    # A penalty on it changes no solution, and keeps the pivots before that away from zero.
    for a in range(first_cluster, count - 1):
        for b in range(a, count - 1):
            common[a, b] += penalty
    solution = np.empty(count)
    eliminate_unknowns(common, count, count)
    substitute_backward(common, count, count, solution)
    return solution


@jit_compile
def _center_rows(values: FloatArray, row_size: int) -> None:
    for column in range(row_size):
        total = 0.0
        for index in range(column, len(values), row_size):
            total += values[index]
        for index in range(column, len(values), row_size):
            values[index] -= total * row_size / len(values)


@jit_compile
def _expand_contrasts(basis: FloatArray, contrasts: FloatArray, by_class: FloatArray) -> None:
    for r in range(len(basis)):
        total = 0.0
        for a in range(basis.shape[1]):
            total += basis[r, a] * contrasts[a]
        by_class[r] = total


@jit_compile
def _contract_contrasts(basis: FloatArray, by_class: FloatArray, contrasts: FloatArray) -> None:
    """Add the contrasts of `by_class` to the start of `contrasts`."""
    for r in range(len(basis)):
        for a in range(basis.shape[1]):
            contrasts[a] += basis[r, a] * by_class[r]
