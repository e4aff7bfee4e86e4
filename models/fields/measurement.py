"""Answer probabilities that the items of a field share, with the fields given or estimated."""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.density_program import DensityProgram, build_density_program
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import bind_kernel
from ordmix.inference.mixture import Density, Estimate, Submodel
from ordmix.models.fields.partition import (
    PartitionConstraints,
    accumulate_field_counts,
    assign_items,
    pool_counts,
)
from ordmix.models.rank.curves import CurveMeasurement


class FieldMeasurement:
    """A submodel whose items are fields, expanded to the items whose `fields` are given.

    An estimate's parameters are those of `by_field`.
    """

    def __init__(self, by_field: Submodel, fields: IntArray) -> None:
        self.by_field, self.fields, self.size = by_field, fields, by_field.size
        self.first_items = np.unique(fields, return_index=True)[1]

    def initialize_estimate(self) -> Estimate:
        return self.expand_estimate(self.by_field.initialize_estimate())

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        pooled = self.pool_counts(counts)
        return self.expand_estimate(self.by_field.m_step(pooled, self.reduce_estimate(previous)))

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        permuted = self.by_field.permute_classes(self.reduce_estimate(estimate), order)
        return self.expand_estimate(permuted)

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        return self.by_field.compute_coordinates(self.reduce_estimate(estimate))

    def compute_density(self, x: FloatArray, jacobian: bool) -> Density:
        estimate, compute_gradient = self.by_field.compute_density(x, jacobian)
        return Density(
            self.expand_estimate(estimate),
            lambda counts: compute_gradient(self.pool_counts(counts)),
        )

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        inner = build_density_program(self.by_field, x, gradient, jacobian)
        table, counts = np.zeros((2, len(self.fields), *inner.table.shape[1:]))
        forward = [*inner.forward, bind_kernel(_expand_table, inner.table, self.fields, table)]
        pooling = bind_kernel(accumulate_field_counts, counts, self.fields, inner.counts)
        return DensityProgram(inner.parameters, table, counts, forward, [pooling, *inner.backward])

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        return self.by_field.get_variables(self.reduce_estimate(estimate))

    def pool_counts(self, counts: FloatArray) -> FloatArray:
        return pool_counts(np.ascontiguousarray(counts), self.fields, len(self.first_items))

    def expand_estimate(self, estimate: Estimate) -> Estimate:
        return Estimate(estimate.parameters, estimate.table[self.fields], estimate.log_prior)

    def reduce_estimate(self, estimate: Estimate) -> Estimate:
        return Estimate(estimate.parameters, estimate.table[self.first_items], estimate.log_prior)


class FieldCurves(FieldMeasurement):
    """Curves over a continuous ability, with the methods that estimate their prior's scales."""

    by_field: CurveMeasurement

    @property
    def item_scales(self) -> FloatArray:
        return self.by_field.item_scales

    @property
    def slope_indices(self) -> IntArray:
        indices: IntArray = self.by_field.slope_indices
        return indices

    def with_item_scales(self, item_scales: FloatArray) -> FieldCurves:
        return FieldCurves(self.by_field.with_item_scales(item_scales), self.fields)

    def build_estimate(self, x: FloatArray) -> Estimate:
        return self.expand_estimate(self.by_field.build_estimate(x))

    def compute_data_shares(self, counts: FloatArray, estimate: Estimate) -> FloatArray:
        pooled = self.pool_counts(counts)
        return self.by_field.compute_data_shares(pooled, self.reduce_estimate(estimate))

    def estimate_item_scales(self, counts: FloatArray, estimate: Estimate) -> FloatArray:
        pooled = self.pool_counts(counts)
        return self.by_field.estimate_item_scales(pooled, self.reduce_estimate(estimate))


class Assignment(NamedTuple):
    """The parameters of an `AssignmentMeasurement`."""

    fields: IntArray  # (item,)
    by_field: Estimate
    is_fitted: bool  # whether `by_field` was estimated for these `fields`


class AssignmentMeasurement:
    """The M-step of a model in which each item's field is a parameter too.

    It first moves each item to the field that fits it best, and then updates the profiles. Neither
    step lowers the expected log posterior. The fields are discrete, so there is no density.
    """

    def __init__(self, by_field: Submodel, constraints: PartitionConstraints) -> None:
        self.by_field, self.constraints = by_field, constraints

    def initialize_estimate(self) -> Estimate:
        """Return an estimate of the right shape. `build_start` gives one that EM can start from."""
        fields = np.zeros(len(self.constraints.fixed), np.int64)
        return self.build_start(fields, self.by_field.initialize_estimate())

    def build_start(self, fields: IntArray, by_field: Estimate) -> Estimate:
        """Return an estimate whose first M-step keeps `fields`, and starts from `by_field`."""
        return Estimate(Assignment(fields, by_field, False), by_field.table[fields], 0.0)

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        fields, by_field, is_fitted = previous.parameters
        if is_fitted:
            fields = assign_items(counts, by_field.table, fields, *self.constraints[:2])
        by_field = self.by_field.m_step(pool_counts(counts, fields, len(by_field.table)), by_field)
        table = by_field.table[fields]
        return Estimate(Assignment(fields, by_field, True), table, by_field.log_prior)


@jit_compile
def _expand_table(by_field: FloatArray, fields: IntArray, table: FloatArray) -> None:
    for j in range(len(fields)):
        for k in range(table.shape[1]):
            for r in range(table.shape[2]):
                table[j, k, r] = by_field[fields[j], k, r]
