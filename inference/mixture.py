"""A model's interface to inference: two submodels, each a map from parameters to a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.inference.kernels.e_step import compute_expected_counts, split_counts
from ordmix.inference.kernels.patterns import Patterns

#: Maximum likelihood keeps this fraction of the prior, which holds every estimate finite.
ML_PRIOR_WEIGHT = 1e-7


class Estimate(NamedTuple):
    """One value of a submodel's parameters. The table's last axis is the class."""

    parameters: Any
    table: FloatArray
    log_prior: float


class Density(NamedTuple):
    """An estimate as a smooth function of unconstrained coordinates."""

    estimate: Estimate
    gradient: Callable[[FloatArray], FloatArray]  # expected counts -> gradient of the log posterior


class Submodel(Protocol):
    """Half of a mixture: the answer probabilities, or the prior over classes."""

    @property
    def size(self) -> int:
        """The number of unconstrained coordinates."""

    def initialize_estimate(self) -> Estimate:
        """Any valid estimate, for the first M-step to improve."""

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        """Maximise `sum(counts * log(table)) + log_prior`."""

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        """The same estimate with its classes in another order."""

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        """The inverse of `compute_density`."""

    def compute_density(self, x: FloatArray, jacobian: bool) -> Density:
        """The estimate at `x`. With `jacobian`, its log prior is a density of `x`."""

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        """The parameters under the names that they have in the PyMC model."""


class EMState(NamedTuple):
    """Both submodels' estimates, and the result of the E-step under them."""

    measurement: Estimate
    structural: Estimate
    log_likelihood: float
    objective: float  # the marginal log-likelihood plus the log prior
    counts: FloatArray


@dataclass(frozen=True, eq=False)
class Mixture:
    """A model bound to its data."""

    patterns: Patterns
    measurement: Submodel  # table[item, category, class]
    structural: Submodel  # table[group, class]
    ordered: bool  # whether the classes' order is part of the model
    is_nominal: BoolArray | None = None  # (item,) whose categories have no order; None if none

    def e_step(self, measurement: Estimate, structural: Estimate) -> EMState:
        """The E-step."""
        log_likelihood, counts = compute_expected_counts(
            self.patterns.packed, measurement.table, structural.table
        )
        objective = log_likelihood + measurement.log_prior + structural.log_prior
        return EMState(measurement, structural, log_likelihood, objective, counts)

    def run_iteration(
        self, counts: FloatArray, measurement: Estimate, structural: Estimate
    ) -> EMState:
        """An M-step on `counts` from the given estimates, then an E-step."""
        answer_counts, class_counts = split_counts(counts, measurement.table.shape)
        return self.e_step(
            self.measurement.m_step(answer_counts, measurement),
            self.structural.m_step(class_counts, structural),
        )

    def permute_classes(self, state: EMState, order: IntArray) -> EMState:
        return self.e_step(
            self.measurement.permute_classes(state.measurement, order),
            self.structural.permute_classes(state.structural, order),
        )

    def compute_coordinates(self, state: EMState) -> FloatArray:
        return np.concatenate(
            [
                self.measurement.compute_coordinates(state.measurement),
                self.structural.compute_coordinates(state.structural),
            ]
        )

    def compute_densities(self, x: FloatArray, jacobian: bool = False) -> tuple[Density, Density]:
        split = self.measurement.size
        measurement = self.measurement.compute_density(x[:split], jacobian)
        return measurement, self.structural.compute_density(x[split:], jacobian)

    def compute_log_posterior(
        self, x: FloatArray, jacobian: bool = False
    ) -> tuple[float, FloatArray]:
        """The objective at unconstrained coordinates, and its gradient, from one E-step."""
        measurement, structural = self.compute_densities(x, jacobian)
        state = self.e_step(measurement.estimate, structural.estimate)
        answer_counts, class_counts = split_counts(state.counts, state.measurement.table.shape)
        gradients = measurement.gradient(answer_counts), structural.gradient(class_counts)
        return state.objective, np.concatenate(gradients)
