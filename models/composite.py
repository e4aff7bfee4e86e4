"""Several measurement submodels on disjoint sets of items, as one submodel."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.density_program import (
    DensityProgram,
    build_density_program,
)
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import KernelCall, bind_kernel
from ordmix.inference.mixture import Density, Estimate, Submodel


class Part(NamedTuple):
    submodel: Submodel
    items: IntArray  # the indices of its items in the whole table
    category_count: int  # the width of its own table
    coordinates: slice


class CompositeMeasurement:
    """Its parameters are the parts' estimates, and its coordinates theirs, end to end."""

    def __init__(self, submodels: Iterable[tuple[Submodel, IntArray]]) -> None:
        self.parts: list[Part] = []
        self.size = 0
        for submodel, items in submodels:
            _, category_count, class_count = submodel.initialize_estimate().table.shape
            coordinates = slice(self.size, self.size + submodel.size)
            self.parts.append(Part(submodel, items, category_count, coordinates))
            self.size = coordinates.stop
        item_count = sum(len(part.items) for part in self.parts)
        self.shape = item_count, max(part.category_count for part in self.parts), class_count

    def initialize_estimate(self) -> Estimate:
        return self._combine_estimates([part.submodel.initialize_estimate() for part in self.parts])

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        return self._combine_estimates(
            [
                part.submodel.m_step(counts[part.items, : part.category_count], estimate)
                for part, estimate in self._iter_parts(previous)
            ]
        )

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        return self._combine_estimates(
            [part.submodel.permute_classes(own, order) for part, own in self._iter_parts(estimate)]
        )

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        return np.concatenate(
            [part.submodel.compute_coordinates(own) for part, own in self._iter_parts(estimate)]
        )

    def compute_density(self, x: FloatArray, jacobian: bool) -> Density:
        densities = [
            part.submodel.compute_density(x[part.coordinates], jacobian) for part in self.parts
        ]

        def compute_gradient(counts: FloatArray) -> FloatArray:
            return np.concatenate(
                [
                    density.gradient(counts[part.items, : part.category_count])
                    for part, density in zip(self.parts, densities, strict=True)
                ]
            )

        estimate = self._combine_estimates([density.estimate for density in densities])
        return Density(estimate, compute_gradient)

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        table, counts = np.zeros(self.shape), np.zeros(self.shape)
        forward: list[KernelCall] = []
        backward: list[KernelCall] = []
        for submodel, items, _, coordinates in self.parts:
            own = build_density_program(submodel, x[coordinates], gradient[coordinates], jacobian)
            forward += [*own.forward, bind_kernel(_scatter_items, own.table, items, table)]
            backward += [bind_kernel(_gather_items, counts, items, own.counts), *own.backward]
        return DensityProgram(None, table, counts, forward, backward)

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        return {
            name: value
            for part, own in self._iter_parts(estimate)
            for name, value in part.submodel.get_variables(own).items()
        }

    def _iter_parts(self, estimate: Estimate) -> Iterable[tuple[Part, Estimate]]:
        return zip(self.parts, estimate.parameters, strict=True)

    def _combine_estimates(self, estimates: Sequence[Estimate]) -> Estimate:
        table = np.zeros(self.shape)
        for part, estimate in zip(self.parts, estimates, strict=True):
            table[part.items, : part.category_count] = estimate.table
        return Estimate(tuple(estimates), table, sum(own.log_prior for own in estimates))


@jit_compile
def _scatter_items(part: FloatArray, items: IntArray, whole: FloatArray) -> None:
    for item, k, r in np.ndindex(part.shape):
        whole[items[item], k, r] = part[item, k, r]


@jit_compile
def _gather_items(whole: FloatArray, items: IntArray, part: FloatArray) -> None:
    for item, k, r in np.ndindex(part.shape):
        part[item, k, r] = whole[items[item], k, r]
