"""The distribution of ability in the population, and its shift by covariates and booklets.

The logits over the components have one row for the population, one for each covariate term and
booklet, and a last row for the design's constant. The rows of the terms are multiples of the
ability z, so every effect is ordered; a booklet also has a multiple of z squared, its spread.
The last row is an *adjustment*, chosen so that the groups' distributions average to the
population's. The coordinates are the coefficients of these rows, with centered normal priors.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log
from ordmix.inference.class_prior import build_label_masks, compute_class_probabilities, softmax
from ordmix.inference.density_program import (
    CompiledSubmodel,
    DensityProgram,
)
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.kernels.programs import add_constant, bind_kernel, run_calls
from ordmix.inference.mixture import Estimate
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.proportions_kernels import fill_probabilities
from ordmix.models.rank.curve_kernels import add_normal_gradient, compute_normal_log_prior
from ordmix.models.rank.distribution_kernels import fill_effect_gradient, fill_effect_logits

_MAX_NEWTON_STEPS = 25
_MAX_STEP = 2.0
_SAFE_STEP = 0.1  # in logits; below it the quadratic model holds, and the step is the last
_STEP_LENGTHS = (*(0.5**power for power in range(20)), 0.0)
_MATCHING_STEPS = 20


class Effect(NamedTuple):
    """A named block of coordinates: a coefficient for each of `rows` and `features`."""

    name: str
    rows: IntArray  # of the logits
    features: FloatArray  # (feature, component), linearly independent
    scale: float  # the prior standard deviation

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.features)


class AbilityDistribution(CompiledSubmodel):
    """The prior over an `AbilityScale`. Its parameters are `offset` plus the `effects`."""

    def __init__(
        self,
        patterns: Patterns,
        scale: AbilityScale,
        offset: FloatArray,
        effects: Sequence[Effect],
        random_labels: bool,
    ) -> None:
        self.scale, self.offset, self.design = scale, offset, patterns.group_design
        self.effects = [effect for effect in effects if effect.size]
        sizes = [effect.size for effect in self.effects]
        self.size, bounds = sum(sizes), np.cumsum([0, *sizes]).tolist()
        self.slices = [slice(*pair) for pair in pairwise(bounds)]
        self.precision = np.repeat([effect.scale**-2.0 for effect in self.effects], sizes)
        self.log_constant = float(np.log(self.precision / math.tau).sum()) / 2

        rank_count = len(scale.abilities) if scale.class_map is None else scale.class_map.shape[1]
        self.masks = build_label_masks(
            patterns.group_labels,
            rank_count,
            random_labels,
            scale.class_map,
            label_table=patterns.label_table,
            weights=scale.weights,
        )
        self.counted = self.masks.free.any(axis=1) * 1.0  # groups whose likelihood has the logits
        self.weights = patterns.group_weights * self.counted

    def initialize_estimate(self) -> Estimate:
        return self.build_estimate(np.zeros(self.size))

    def build_estimate(self, x: FloatArray) -> Estimate:
        return self.compute_density(x, False).estimate

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        if not self.size:
            return previous
        x, gradient = self.compute_coordinates(previous), np.empty(self.size)
        program, probabilities = self._bind_kernels(x, gradient)  # which read `x` by reference
        program.counts[...], log_prior = counts, run_calls(program.forward)
        for _ in range(_MAX_NEWTON_STEPS):
            run_calls(program.backward)
            step = np.linalg.solve(self._compute_information(probabilities, counts), gradient)
            if np.abs(step[:, None] * self.loadings[1]).max() < _SAFE_STEP:
                x += step
                log_prior = run_calls(program.forward)
                break
            step /= max(1.0, np.abs(step).max() / _MAX_STEP)
            start, objective = x.copy(), _compute_objective(counts, program.table) + log_prior
            for length in _STEP_LENGTHS:
                x[:] = start + length * step
                log_prior = run_calls(program.forward)
                if _compute_objective(counts, program.table) + log_prior >= objective:
                    break
        return Estimate(program.parameters, program.table, log_prior)

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        raise TypeError("The components of an ability scale are not exchangeable.")

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        rows, features = self.loadings
        products = ((estimate.parameters - self.offset)[rows] * features).sum(axis=1)
        x: FloatArray = self._inverse_gram @ products
        return x

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        return self._bind_kernels(x, gradient)[0]

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        x, population = self.compute_coordinates(estimate), softmax(estimate.parameters[0])
        blocks = zip(self.effects, self.slices, strict=True)
        class_map = self.scale.class_map
        return {effect.name: x[block] for effect, block in blocks} | {
            "proportions": population if class_map is None else population @ class_map
        }

    def match_population(self, estimate: Estimate) -> FloatArray:
        """Return the adjustment under which the groups average to the population."""
        probabilities = compute_class_probabilities(estimate.parameters, self.design)
        target = softmax(estimate.parameters[0]) * self.weights.sum()
        factors = np.ones(len(target))
        for _ in range(_MATCHING_STEPS):  # iterative proportional fitting
            factors = target / (self.weights / (probabilities @ factors) @ probabilities)
        adjustment: FloatArray = estimate.parameters[-1] + np.log(factors)
        return adjustment

    @cached_property
    def loadings(self) -> tuple[IntArray, FloatArray]:
        """Each coordinate's row of the logits, and its feature: (coordinate, component)."""
        rows = [np.repeat(effect.rows, len(effect.features)) for effect in self.effects]
        features = [np.tile(effect.features, (len(effect.rows), 1)) for effect in self.effects]
        return (
            np.concatenate([np.empty(0, np.int64), *rows]),
            np.concatenate([np.empty((0, self.offset.shape[1])), *features]),
        )

    @cached_property
    def _inverse_gram(self) -> FloatArray:
        """The inverse of the loadings' Gram matrix, which recovers coordinates from logits."""
        rows, features = self.loadings
        inverse: FloatArray = np.linalg.inv(features @ features.T * (rows[:, None] == rows))
        return inverse

    @cached_property
    def _terms(self) -> FloatArray:
        """The intercept and the design, (1 + term, group); zero for groups that do not count."""
        return np.ascontiguousarray(np.vstack([self.counted, self.design.T * self.counted]))

    def _bind_kernels(
        self, x: FloatArray, gradient: FloatArray
    ) -> tuple[DensityProgram, FloatArray]:
        """Return the program, and its array of each group's probabilities before the masks."""
        logits, residuals = np.empty((2, *self.offset.shape))
        table, counts = np.empty((2, *self.masks.free.shape))
        probabilities = np.empty((len(table) + 1, table.shape[1]))
        arrays = logits, probabilities, table
        forward = [
            bind_kernel(fill_effect_logits, self.offset, *self.loadings, x, logits),
            bind_kernel(fill_probabilities, self.design, *self.masks, 0.0, 0.0, *arrays),
            bind_kernel(compute_normal_log_prior, self.precision, x),
            bind_kernel(add_constant, self.log_constant),
        ]
        arguments = self._terms, *self.loadings, probabilities, counts, residuals, gradient
        backward = [
            bind_kernel(fill_effect_gradient, *arguments),
            bind_kernel(add_normal_gradient, self.precision, x, gradient),
        ]
        return DensityProgram(logits, table, counts, forward, backward), probabilities[:-1]

    def _compute_information(self, probabilities: FloatArray, counts: FloatArray) -> FloatArray:
        """Return the negative Hessian, from each group's covariances of the distinct features."""
        information, sizes = np.diag(self.precision), counts.sum(axis=1)
        columns = [
            (np.arange(block.start, block.stop)[index :: len(effect.features)], effect.rows, row)
            for effect, block in zip(self.effects, self.slices, strict=True)
            for index, row in enumerate(effect.features)
        ]
        means = [probabilities @ feature for _, _, feature in columns]
        for a, (indices_a, rows_a, feature_a) in enumerate(columns):
            for b, (indices_b, rows_b, feature_b) in enumerate(columns[: a + 1]):
                covariances = probabilities @ (feature_a * feature_b) - means[a] * means[b]
                block = (self._terms[rows_a] * (sizes * covariances)) @ self._terms[rows_b].T
                information[indices_a[:, None], indices_b] += block
                if a != b:
                    information[indices_b[:, None], indices_a] += block.T
        return information


def _compute_objective(counts: FloatArray, table: FloatArray) -> float:
    return float(np.vdot(counts, compute_log(table)))
