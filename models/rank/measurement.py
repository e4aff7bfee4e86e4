"""The rank model's answer probabilities: free-form for each item and rank."""

from typing import Any, NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.density_program import (
    CompiledSubmodel,
    DensityProgram,
)
from ordmix.inference.kernels.programs import bind_kernel
from ordmix.inference.mixture import ML_PRIOR_WEIGHT, Estimate
from ordmix.models.rank import transform
from ordmix.models.rank.constraint_graph import ZERO, build_constraint_graph
from ordmix.models.rank.m_step import maximize_item_objectives


class Nodes(NamedTuple):
    values: FloatArray
    dual_variables: FloatArray | None  # of the last M-step, as the next one's start


class RankMeasurement(CompiledSubmodel):
    """Boundary probabilities on a constraint graph, with the log prior `smoothing * sum(log(gap))`.

    `anchored` is the table (item, category, rank) of the items held fixed, and zero elsewhere.
    `rise_exponent` replaces the default exponent of each rise in the density of `transform`.
    """

    def __init__(
        self,
        n_categories: IntArray,
        anchored: FloatArray,
        monotone: bool,
        smoothing: float | None,
        rise_exponent: float | None = None,
    ) -> None:
        _, width, n_ranks = anchored.shape
        self.anchored, self.monotone = anchored, monotone
        self.smoothing = ML_PRIOR_WEIGHT if smoothing is None else float(smoothing)
        self.n_categories = np.where(anchored.any(axis=(1, 2)), 0, n_categories)
        self.nodes, self.edges, self.nesting, self.rise_power, self.centre = build_constraint_graph(
            tuple(self.n_categories.tolist()), width, n_ranks, monotone
        )
        if rise_exponent is not None:
            self.rise_power = np.full(len(self.nodes), -rise_exponent)
        self.size = self.nodes.size
        self.layout: transform.Layout = (*self.nesting, self.nodes, self.rise_power)

        upper, lower, cell, barrier = self.edges[:4]
        self._cell_upper, self._cell_lower = np.full((2, *anchored.shape), ZERO)
        self._cell_upper.flat[cell[cell >= 0]] = upper[cell >= 0]
        self._cell_lower.flat[cell[cell >= 0]] = lower[cell >= 0]
        self._barrier_edges = upper[barrier > 0], lower[barrier > 0]

    def build_table(self, values: Any) -> Any:
        """Shojima's eq. 8: a category's probability is the difference of its two boundaries."""
        return values[self._cell_upper] - values[self._cell_lower] + self.anchored

    def log_prior(self, values: Any, xp: Any = np) -> Any:
        return (
            self.smoothing
            * xp.log(values[self._barrier_edges[0]] - values[self._barrier_edges[1]]).sum()
        )

    def initialize_estimate(self) -> Estimate:
        return self._build_estimate(self.centre)

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        values, dual_variables = previous.parameters
        if dual_variables is None:
            upper, lower, cell = self.edges[:3]
            weights = np.where(cell >= 0, counts.ravel()[cell], 0) + max(self.smoothing, 0.1)
            dual_variables = weights / (values[upper] - values[lower])
        values, dual_variables, table, log_prior = maximize_item_objectives(
            *self.edges, counts, self.smoothing, values, dual_variables, self.anchored
        )
        return Estimate(Nodes(values, dual_variables), table, log_prior)

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        values = estimate.parameters.values.copy()
        values[self.nodes] = values[self.nodes[:, order]]
        return self._build_estimate(values)

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        x: FloatArray = transform.unconstrain_nodes(self.layout, estimate.parameters.values)
        return x

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        values, node_gradient = np.zeros((2, self.size + 2))
        table, counts = self.anchored.astype(float, order="C"), np.zeros(self.anchored.shape)
        nesting, prior = (self.layout, float(jacobian)), (self.edges[:4], self.smoothing)
        forward = [
            bind_kernel(transform.constrain_nodes, *nesting, x, values),
            bind_kernel(transform.fill_table, *prior, values, table.ravel()),
        ]
        backward = [
            bind_kernel(
                transform.fill_node_gradient, *prior, values, counts.ravel(), node_gradient
            ),
            bind_kernel(transform.backpropagate_nodes, *nesting, values, node_gradient, gradient),
        ]
        return DensityProgram(Nodes(values, None), table, counts, forward, backward)

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        return {"boundaries": estimate.parameters.values[self.nodes]}

    def _build_estimate(self, values: FloatArray) -> Estimate:
        return Estimate(
            Nodes(values, None), self.build_table(values), float(self.log_prior(values))
        )
