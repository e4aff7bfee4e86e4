"""The multinomial logit of `ProportionsSubmodel`, and its gradient, as kernels.

`logits` is (1 + term, class). Its rows from `first_row` on are `x`, in the contrasts `basis`.
"""

import math

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile


@jit_compile
def fill_logits(basis: FloatArray, first_row: int, x: FloatArray, logits: FloatArray) -> None:
    class_count, contrast_count = basis.shape
    for row in range(len(logits) - first_row):
        for r in range(class_count):
            total = 0.0
            for c in range(contrast_count):
                total += x[row * contrast_count + c] * basis[r, c]
            logits[first_row + row, r] = total


@jit_compile
def fill_probabilities(
    design: FloatArray,
    free: FloatArray,
    fixed: FloatArray,
    pseudo_count: float,
    precision: float,
    logits: FloatArray,
    probabilities: FloatArray,
    table: FloatArray,
) -> float:
    """Write each group's `probabilities`, then the baseline's, and the masked `table`.

    Returns the log prior, without its constant.
    """
    (group_count, term_count), class_count = design.shape, logits.shape[1]
    log_prior = 0.0
    for g in range(group_count + 1):
        row = probabilities[g]
        for r in range(class_count):
            row[r] = logits[0, r]
        for t in range(term_count if g < group_count else 0):
            for r in range(class_count):
                row[r] += design[g, t] * logits[1 + t, r]
        maximum, total = -math.inf, 0.0
        for r in range(class_count):
            maximum = max(maximum, row[r])
        for r in range(class_count):
            row[r] = math.exp(row[r] - maximum)
            total += row[r]
        for r in range(class_count):
            row[r] /= total
            if g < group_count:
                table[g, r] = row[r] * free[g, r] + fixed[g, r]
            elif pseudo_count:
                log_prior += pseudo_count * math.log(row[r])
    for t in range(term_count):
        for r in range(class_count):
            log_prior -= precision * logits[1 + t, r] ** 2 / 2
    return log_prior


@jit_compile
def fill_gradient(
    design: FloatArray,
    counted: FloatArray,
    basis: FloatArray,
    first_row: int,
    pseudo_count: float,
    precision: float,
    logits: FloatArray,
    probabilities: FloatArray,
    counts: FloatArray,
    gradient: FloatArray,
) -> None:
    """Write the gradient in `x`. Only the `counted` groups' likelihood has the probabilities."""
    (group_count, term_count), (class_count, contrast_count) = design.shape, basis.shape
    logit_gradient = np.empty((class_count, 1 + term_count))
    for r in range(class_count):
        logit_gradient[r, 0] = pseudo_count * (1 - class_count * probabilities[-1, r])
        for t in range(term_count):
            logit_gradient[r, 1 + t] = -precision * logits[1 + t, r]
    for g in range(group_count):
        size = 0.0
        for r in range(class_count):
            size += counts[g, r]
        for r in range(class_count):
            residual = counted[g] * (counts[g, r] - size * probabilities[g, r])
            logit_gradient[r, 0] += residual
            for t in range(term_count):
                logit_gradient[r, 1 + t] += residual * design[g, t]
    for row in range(len(logits) - first_row):
        for c in range(contrast_count):
            total = 0.0
            for r in range(class_count):
                total += logit_gradient[r, first_row + row] * basis[r, c]
            gradient[row * contrast_count + c] = total


@jit_compile
def maximize_proportions(
    counted: FloatArray,
    free: FloatArray,
    fixed: FloatArray,
    pseudo_count: float,
    counts: FloatArray,
    logits: FloatArray,
    table: FloatArray,
) -> float:
    """The M-step without covariates. Returns the log prior, without its constant."""
    total, log_prior = 0.0, 0.0
    for r in range(counts.shape[1]):
        logits[0, r] = pseudo_count
        for group in range(len(counts)):
            logits[0, r] += counted[group] * counts[group, r]
        total += logits[0, r]
    for r in range(counts.shape[1]):
        proportion = logits[0, r] / total
        for group in range(len(counts)):
            table[group, r] = proportion * free[group, r] + fixed[group, r]
        logits[0, r] = math.log(proportion)
        log_prior += pseudo_count * logits[0, r]
    return log_prior
