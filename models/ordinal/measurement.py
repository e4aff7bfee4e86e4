"""The ordinal mixture's answer probabilities: a link applied to cutpoints less effects."""

import math
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.density_program import (
    CompiledSubmodel,
    DensityProgram,
)
from ordmix.inference.kernels.programs import KernelCall, add_constant, bind_kernel, run_calls
from ordmix.inference.mixture import ML_PRIOR_WEIGHT, Estimate
from ordmix.models.contrasts import build_contrasts
from ordmix.models.ordinal import density_kernels as kernels
from ordmix.models.ordinal import newton
from ordmix.models.ordinal.links import Link
from ordmix.models.ordinal.newton import compute_expected_log_likelihood
from ordmix.models.ordinal.thresholds import MIN_PROBABILITY, ThresholdTransform
from ordmix.models.priors import MixturePrior

_MAX_NEWTON_STEPS = 50
_FINAL_STEP_IMPROVEMENT = 25.0  # Newton stops after a step whose predicted gain is below this


class Structure(NamedTuple):
    shared_cutpoints: bool
    item_effect: bool
    interaction: bool


class Parameters(NamedTuple):
    x: FloatArray
    cutpoints: FloatArray  # (scale, category + 1)
    spacing: FloatArray
    slopes: FloatArray
    effects: FloatArray  # (item, cluster): cluster effect + item effect + interaction


class OrdinalMeasurement(CompiledSubmodel):
    """Cui's model of the answers, under independent normal priors on a vector `x`.

    `x` holds the cutpoints' coordinates, the scores', the cluster effect's contrasts, and then a
    row for each item: its effect and its interaction's contrasts. Those rows sum to zero.
    """

    def __init__(
        self,
        category_counts: IntArray,
        cluster_count: int,
        link: Link,
        structure: Structure,
        prior: MixturePrior,
        use_prior: bool,
    ) -> None:
        self.link, self.structure = link, structure
        self.item_count, self.basis = len(category_counts), build_contrasts(cluster_count)
        scored = link.scored and (cluster_count > 1 or structure.item_effect)
        self.scales = scales = ThresholdTransform(
            category_counts, structure.shared_cutpoints, link, scored
        )

        item_sd = [prior.item_effect] * structure.item_effect
        item_sd += [prior.interaction] * (cluster_count - 1) * structure.interaction
        self.scores = slice(scales.n_cutpoints, scales.n_cutpoints + scales.n_scores)
        self.clusters = slice(self.scores.stop, self.scores.stop + cluster_count - 1)
        self.shared_size, self.item_size = self.clusters.stop, len(item_sd)
        self.size = self.shared_size + (self.item_count - 1) * self.item_size

        self.cutpoint_sd = cutpoint_sd = np.where(scales.is_gap, prior.log_gap, prior.cutpoint)[
            scales.has_cutpoint
        ]
        sd = [
            *cutpoint_sd,
            *[prior.score] * scales.n_scores,
            *[prior.cluster_effect] * (cluster_count - 1),
        ]
        sd += item_sd * self.item_count
        self.precision = (1.0 if use_prior else ML_PRIOR_WEIGHT) / np.square(sd, dtype=float)
        self.constant = -sum(math.log(math.tau * s * s) for s in sd[: self.size]) / 2 * use_prior
        self._layout, self._newton_layout = self._build_layouts()
        self._category_counts = category_counts.astype(np.int64)

    def initialize_estimate(self) -> Estimate:
        return self._build_estimate(np.zeros(len(self.precision)))

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        estimate = previous
        objective = compute_expected_log_likelihood(counts, estimate.table) + estimate.log_prior
        for _ in range(_MAX_NEWTON_STEPS):
            step, improvement = self._compute_newton_step(estimate, counts)
            for _ in range(20):
                candidate = self._build_estimate(estimate.parameters.x + step)
                new_objective = (
                    compute_expected_log_likelihood(counts, candidate.table) + candidate.log_prior
                )
                if new_objective >= objective - 1e-13 * abs(objective):
                    break
                step /= 2
            else:
                break
            estimate, objective = candidate, new_objective
            if improvement < _FINAL_STEP_IMPROVEMENT:
                break
        return estimate

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        x, rotation = estimate.parameters.x.copy(), self.basis[order].T @ self.basis
        x[self.clusters] = x[self.clusters] @ rotation
        if self.structure.interaction:
            interaction = self._get_item_rows(x)[:, int(self.structure.item_effect) :]
            interaction[:] = interaction @ rotation
        return self._build_estimate(x)

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        x, coordinates = estimate.parameters.x, np.empty(self.size)
        kernels.contract_item_contrasts(self.shared_size, self.item_size, x, coordinates)
        return coordinates

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        """The coordinates are `x` with contrasts for the items' rows, so there is no Jacobian."""
        sizes, full_gradient = (self.shared_size, self.item_size), np.zeros(len(self.precision))
        parameters, table, calls = self._bind_table(np.zeros(len(self.precision)))
        counts, by_logit = np.zeros(table.shape), np.zeros(table[:, 1:].mT.shape)
        forward = [bind_kernel(kernels.expand_item_contrasts, *sizes, x, parameters.x), *calls]
        inputs = self._layout, self.precision, tuple(parameters), by_logit
        backward = [
            bind_kernel(self.link.fill_gradient, table, counts, by_logit),
            bind_kernel(kernels.backpropagate_logits, *inputs, full_gradient),
            bind_kernel(kernels.contract_item_contrasts, *sizes, full_gradient, gradient),
        ]
        return DensityProgram(parameters, table, counts, forward, backward)

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        x, cutpoints, _, slopes, _ = estimate.parameters
        rows = self._get_item_rows(x)
        variables = {
            "cutpoint_spacing": x[: self.scales.n_cutpoints],
            "cutpoint": cutpoints[self.scales.inside],
        }
        if self.scales.n_scores:
            variables["score_spacing"] = x[self.scores]
        if self.link.scored:
            variables["score"] = self.scales.compute_scores(slopes)
        variables["cluster_effect"] = self.basis @ x[self.clusters]
        if self.structure.item_effect:
            variables["item_effect"] = rows[:, 0]
        if self.structure.interaction:
            variables["interaction"] = self.basis @ rows[:, int(self.structure.item_effect) :].T
        return variables

    def _build_estimate(self, x: FloatArray) -> Estimate:
        parameters, table, calls = self._bind_table(x)
        return Estimate(parameters, table, run_calls(calls))

    def _bind_table(self, x: FloatArray) -> tuple[Parameters, FloatArray, list[KernelCall]]:
        """Allocate the parameters and the table, and bind the calls that compute them from `x`."""
        scales, cluster_count = self.scales, len(self.basis)
        cutpoints, slopes = np.empty(scales.inside.shape), np.empty(scales.inside.shape)
        effects = np.empty((self.item_count, cluster_count))
        parameters = Parameters(x, cutpoints, np.empty(scales.is_gap.shape), slopes, effects)
        logits = np.empty((*scales.ends.shape, cluster_count))
        table = np.empty((self.item_count, logits.shape[1] - 1, cluster_count))
        constants = self._layout, scales.even_slopes, scales.ends, self.precision
        calls = [
            bind_kernel(kernels.fill_logits, *constants, tuple(parameters), logits),
            bind_kernel(self.link.fill_probabilities, logits, table),
            bind_kernel(kernels.clip_table, self._category_counts, MIN_PROBABILITY, table),
            bind_kernel(add_constant, self.constant),
        ]
        return parameters, table, calls

    def _compute_newton_step(
        self, estimate: Estimate, counts: FloatArray
    ) -> tuple[FloatArray, float]:
        x, _, spacing, slopes, effects = estimate.parameters
        by_logit, information = self.link.compute_derivatives(estimate.table, counts)
        gradient, parameters = np.empty(len(x)), tuple(estimate.parameters)
        kernels.backpropagate_logits(self._layout, self.precision, parameters, by_logit, gradient)
        point = spacing, slopes, self.scales.compute_slope_jacobian(slopes), effects
        return newton.compute_newton_step(self._newton_layout, point, information, gradient)

    def _get_item_rows(self, x: FloatArray) -> FloatArray:
        return x[self.shared_size :].reshape(self.item_count, self.item_size)

    def _build_layouts(self) -> tuple[kernels.Layout, newton.Layout]:
        scales, (is_shared, has_effect, has_interaction) = self.scales, self.structure
        score_count = scales.score_index.shape[1] * bool(scales.n_scores)
        score_index = scales.score_index[:, :score_count] + self.scores.start
        rows = np.arange(self.shared_size, len(self.precision)).reshape(
            self.item_count, self.item_size
        )
        clusters = np.tile(np.arange(self.clusters.start, self.shared_size), (self.item_count, 1))
        design = [self.basis, *[np.ones((len(self.basis), 1))] * has_effect]
        design += [self.basis] * has_interaction
        table_layout = (
            scales.cutpoint_index, scales.is_gap, scales.cutpoint_basis,
            score_index, scales.score_basis,
            np.hstack([clusters, rows]), np.ascontiguousarray(np.hstack(design)),
        )  # fmt: skip
        scores = np.where(scales.has_score[:, :score_count], score_index, -1)
        newton_layout = (
            np.hstack([scales.cutpoint_index, scores]), scales.is_gap, self.basis.copy(),
            self.precision, self.shared_size,
            bool(is_shared), bool(has_effect), bool(has_interaction) and len(self.basis) > 1,
        )  # fmt: skip
        return table_layout, newton_layout
