"""Increasing item curves over an ability scale, under a prior that pools the items.

`curve_kernels` defines the curves and their coordinates. Every coordinate has a centered normal
prior. The log slope is a cosine series in the percentile of ability, and its coefficients are a
part that all items share plus each item's own. The scale of each own coefficient is estimated.
"""

import copy
import math
from typing import Self

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.density_program import (
    CompiledSubmodel,
    DensityProgram,
)
from ordmix.inference.kernels.programs import add_constant, bind_kernel
from ordmix.inference.mixture import Estimate
from ordmix.models.ability_scale import compute_normal_cdf
from ordmix.models.rank.curve_kernels import (
    CurveLayout,
    add_normal_gradient,
    compute_curve_table,
    compute_normal_log_prior,
    differentiate_curves,
)
from ordmix.models.rank.curve_m_step import compute_curve_variances, maximize_curves

MAX_SLOPE_TERMS = 8

# Prior standard deviations. Cosine m is divided by m, as in the expansion of a random walk.
_MEAN_LOG_SLOPE_SCALE = 1.5  # the typical slope lies between 0.05 and 20
_SHARED_SHAPE_SCALE = 0.5  # a lognormal trait with skewness 2 has the coefficient 0.4
_THRESHOLD_SCALE = 3.0  # as `MixturePrior.item_effect`
_LOG_GAP_SCALE = 1.5  # as `MixturePrior.log_gap`
_TYPICAL_ITEM_SCALE = 0.3  # the hyperprior of each estimated scale is one item with this value

_NO_INFORMATION = np.empty((0, 0, 0))


class CurveMeasurement(CompiledSubmodel):
    """The answer probabilities at `abilities`. An estimate's parameters are its coordinates.

    `anchored` is the table (item, category, component) of the fixed items, and zero elsewhere.
    `item_scales` are the prior standard deviations of an item's own coefficients, by term.
    """

    def __init__(
        self,
        n_categories: IntArray,
        anchored: FloatArray,
        abilities: FloatArray,
        item_scales: FloatArray | None = None,
    ) -> None:
        self.is_free = ~anchored.any(axis=(1, 2))
        term_count = min(MAX_SLOPE_TERMS, len(abilities) - 1) if self.is_free.any() else 0
        sizes = np.where(self.is_free, term_count + n_categories - 1, 0).astype(np.int64)
        offsets = term_count + np.concatenate([[0], sizes.cumsum()])
        basis = _build_slope_basis(abilities, term_count)
        self.layout = CurveLayout(offsets, basis, np.diff(abilities), anchored)
        self.size = int(offsets[-1])

        starts = offsets[:-1][self.is_free]
        is_gap = np.arange(self.size) >= term_count
        self.slope_indices = starts[:, None] + np.arange(term_count)
        self.threshold_indices = starts + term_count
        is_gap[self.slope_indices] = is_gap[self.threshold_indices] = False
        self.variable_indices = {
            "shared_log_slope": np.arange(term_count),
            "item_log_slope": self.slope_indices,
            "mean_threshold": self.threshold_indices,
            "log_threshold_gap": np.flatnonzero(is_gap),
        }
        if item_scales is None:
            item_scales = np.where(np.arange(term_count), 0.5, 1.0) * _TYPICAL_ITEM_SCALE
        self._set_scales(item_scales)

    def with_item_scales(self, item_scales: FloatArray) -> Self:
        measurement = copy.copy(self)
        measurement._set_scales(item_scales)
        return measurement

    def initialize_estimate(self) -> Estimate:
        """Return curves with slope 1, and thresholds that span at most 6 logits."""
        x, gap_counts = np.zeros(self.size), np.diff(self.layout.offsets)[self.is_free]
        gap_counts -= len(self.layout.basis) + 1
        log_gaps = np.log(6 / np.maximum(gap_counts, 6))
        x[self.variable_indices["log_threshold_gap"]] = np.repeat(log_gaps, gap_counts)
        return self.build_estimate(x)

    def build_estimate(self, x: FloatArray, table: FloatArray | None = None) -> Estimate:
        if table is None:
            table = np.empty_like(self.layout.anchored_table)
            compute_curve_table(self.layout, x, table)
        return Estimate(x, table, self.log_constant - float(self.precision @ (x * x)) / 2)

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        if not self.size:
            return previous
        start = previous.parameters, previous.table
        return self.build_estimate(*maximize_curves(self.layout, self.precision, counts, *start))

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        raise TypeError("The components of an ability scale are not exchangeable.")

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        x: FloatArray = estimate.parameters
        return x

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        layout, (table, counts) = self.layout, np.zeros((2, *self.layout.anchored_table.shape))
        forward = [
            bind_kernel(compute_curve_table, layout, x, table),
            bind_kernel(compute_normal_log_prior, self.precision, x),
            bind_kernel(add_constant, self.log_constant),
        ]
        backward = [
            bind_kernel(differentiate_curves, layout, x, table, counts, gradient, _NO_INFORMATION),
            bind_kernel(add_normal_gradient, self.precision, x, gradient),
        ]
        return DensityProgram(x, table, counts, forward, backward)

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        return {name: estimate.parameters[index] for name, index in self.variable_indices.items()}

    def compute_data_shares(self, counts: FloatArray, estimate: Estimate) -> FloatArray:
        """Return the share of each item coordinate's posterior precision that the data supply.

        Their sum is the effective number of parameters. The shared coefficients have 0.
        """
        variances = compute_curve_variances(
            self.layout, self.precision, counts, estimate.parameters, estimate.table
        )
        return np.where(variances > 0, 1 - variances * self.precision, 0.0)

    def estimate_item_scales(self, counts: FloatArray, estimate: Estimate) -> FloatArray:
        """Return MacKay's fixed-point update of `item_scales`, from the Laplace evidence."""
        shares = self.compute_data_shares(counts, estimate)[self.slope_indices].sum(axis=0)
        squares = np.square(estimate.parameters[self.slope_indices]).sum(axis=0)
        scales: FloatArray = np.sqrt((squares + _TYPICAL_ITEM_SCALE**2) / (shares + 1))
        return scales

    def _set_scales(self, item_scales: FloatArray) -> None:
        scales = np.full(self.size, _LOG_GAP_SCALE)
        scales[: len(item_scales)] = _SHARED_SHAPE_SCALE
        scales[:1] = _MEAN_LOG_SLOPE_SCALE
        scales[self.slope_indices], scales[self.threshold_indices] = item_scales, _THRESHOLD_SCALE
        self.item_scales, self.precision = item_scales, scales**-2.0
        self.log_constant = float(np.log(self.precision / math.tau).sum()) / 2


def _build_slope_basis(abilities: FloatArray, term_count: int) -> FloatArray:
    """Return a constant and scaled cosines at the intervals' midpoints, (term, interval)."""
    percentiles = compute_normal_cdf((abilities[1:] + abilities[:-1]) / 2)
    orders = np.arange(term_count)[:, None]
    cosines = math.sqrt(2) * np.cos(math.pi * orders * percentiles) / np.maximum(orders, 1)
    return np.where(orders > 0, cosines, 1.0)
