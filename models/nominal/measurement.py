"""Unrestricted answer probabilities for each item and class, under a Dirichlet prior."""

import math

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import build_category_mask
from ordmix.inference.density_program import (
    CompiledSubmodel,
    DensityProgram,
)
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import add_constant, bind_kernel
from ordmix.inference.mixture import ML_PRIOR_WEIGHT, Estimate


class NominalMeasurement(CompiledSubmodel):
    """The table is its own parameter. The prior adds `smoothing` answers to each item.

    Those are spread evenly over the item's categories and the classes, so the prior does not grow
    with the model. The coordinates are each category's logit against the item's first category,
    ordered by item, category and class.
    """

    def __init__(self, category_counts: IntArray, class_count: int, smoothing: float | None):
        self.category_counts = np.array(category_counts, np.int64)
        self.shape = len(category_counts), int(category_counts.max()), class_count
        self.size = int(self.category_counts.sum() - len(category_counts)) * class_count
        total = ML_PRIOR_WEIGHT if smoothing is None else smoothing
        self.pseudo_counts = total / (class_count * self.category_counts)  # (item,) for each cell
        self.has_category = build_category_mask(self.category_counts, self.shape[1])
        self.log_normalizer = 0.0
        if smoothing is not None:
            pairs = zip(self.category_counts.tolist(), self.pseudo_counts.tolist(), strict=True)
            self.log_normalizer = class_count * sum(
                math.lgamma(size * (1 + count)) - size * math.lgamma(1 + count)
                for size, count in pairs
            )

    def initialize_estimate(self) -> Estimate:
        return self._normalize_counts(np.zeros(self.shape))

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        return self._normalize_counts(counts)

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        table = np.ascontiguousarray(estimate.table[:, :, order])
        return Estimate(table, table, estimate.log_prior)

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        odds = (estimate.table[:, 1:] / estimate.table[:, :1])[self.has_category[:, 1:]]
        x: FloatArray = np.log(odds).ravel()
        return x

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        """The Jacobian of the softmax is one more pseudo-count in each cell."""
        table, counts = np.zeros(self.shape), np.zeros(self.shape)
        layout = self.category_counts, self.pseudo_counts + jacobian
        forward = [
            bind_kernel(_compute_softmax, *layout, x, table),
            bind_kernel(add_constant, self.log_normalizer),
        ]
        backward = [bind_kernel(_compute_gradient, *layout, table, counts, gradient)]
        return DensityProgram(table, table, counts, forward, backward)

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        return {"probabilities": estimate.table[self.has_category]}

    def _normalize_counts(self, counts: FloatArray) -> Estimate:
        table = np.zeros(self.shape)
        log_prior = _normalize_counts(self.category_counts, self.pseudo_counts, counts, table)
        return Estimate(table, table, log_prior + self.log_normalizer)


@jit_compile
def _normalize_counts(
    category_counts: IntArray, pseudo_counts: FloatArray, counts: FloatArray, table: FloatArray
) -> float:
    """Fill `table` with the posterior mode, and return the unnormalised log prior."""
    log_prior = 0.0
    for item in range(len(table)):
        size, pseudo_count, product, log_sum = category_counts[item], pseudo_counts[item], 1.0, 0.0
        for r in range(table.shape[2]):
            total = size * pseudo_count
            for k in range(size):
                total += counts[item, k, r]
            for k in range(size):
                table[item, k, r] = (counts[item, k, r] + pseudo_count) / total
                product *= table[item, k, r]  # one logarithm serves many cells
                if product < 1e-200:
                    log_sum, product = log_sum + math.log(product), 1.0
        log_prior += pseudo_count * (log_sum + math.log(product))
    return log_prior


@jit_compile
def _compute_softmax(
    category_counts: IntArray, pseudo_counts: FloatArray, x: FloatArray, table: FloatArray
) -> float:
    """Fill `table` from the logits `x`, and return the unnormalised log prior."""
    class_count, offset, log_prior = table.shape[2], 0, 0.0
    for item in range(len(table)):
        size = category_counts[item]
        for r in range(class_count):
            maximum, logit_sum = 0.0, 0.0
            for k in range(size - 1):
                maximum = max(maximum, x[offset + k * class_count + r])
                logit_sum += x[offset + k * class_count + r]
            total = table[item, 0, r] = math.exp(-maximum)
            for k in range(size - 1):
                table[item, k + 1, r] = math.exp(x[offset + k * class_count + r] - maximum)
                total += table[item, k + 1, r]
            for k in range(size):
                table[item, k, r] /= total
            log_prior += pseudo_counts[item] * (logit_sum - size * (maximum + math.log(total)))
        offset += (size - 1) * class_count
    return log_prior


@jit_compile
def _compute_gradient(
    category_counts: IntArray,
    pseudo_counts: FloatArray,
    table: FloatArray,
    counts: FloatArray,
    gradient: FloatArray,
) -> None:
    class_count, offset = table.shape[2], 0
    for item in range(len(table)):
        size, pseudo_count = category_counts[item], pseudo_counts[item]
        for r in range(class_count):
            total = size * pseudo_count
            for k in range(size):
                total += counts[item, k, r]
            for k in range(1, size):
                residual = counts[item, k, r] + pseudo_count - total * table[item, k, r]
                gradient[offset + (k - 1) * class_count + r] = residual
        offset += (size - 1) * class_count
