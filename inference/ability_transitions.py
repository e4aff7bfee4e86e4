"""A latent Markov chain on the nodes of a continuous ability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from ordmix.common.array_types import FloatArray
from ordmix.inference.forward_backward import ChainTables
from ordmix.inference.latent_space import LatentSpace
from ordmix.inference.transition_models import MIN_ROOT

_DIFFERENCE_STEP = 1e-5
_CELLS_PER_CLASS = 40  # of the quadrature that integrates an ability over a class
_ABILITY_RANGE = 6.0  # the outer classes end this far beyond their only cut
_MIN_CELL_WIDTH = 1e-4
_STEP_SIZE = 4  # parameters


@dataclass(frozen=True, eq=False)
class AbilityTransitions:
    """An ability that follows `next = shift + slope * ability + deviation * noise`.

    A fraction of the people instead draw an unrelated ability from the next wave's distribution, so
    that a few large changes are not mistaken for a moderate change in everybody.

    The parameters are each step's shift, slope, deviation, and square root of that fraction's odds;
    then the first wave's coefficients of `distribution_features`. A node stands for the cell of
    abilities that are nearest to it.
    """

    space: LatentSpace
    n_steps: int

    def initialize_parameters(self) -> FloatArray:
        return np.append([0.0, 0.85, 0.5, 0.25] * self.n_steps, 0 * self.space.feature_precisions)

    def build_tables(self, parameters: FloatArray) -> ChainTables:
        steps, coefficients = self._split_parameters(parameters)
        initial = masses = self.space.compute_proportions(
            self.space.distribution_features @ coefficients
        )
        kernels = []
        for step in steps:
            kernels.append(_build_kernel(step, masses, self._edges, self._edges[1:-1]))
            masses = masses @ kernels[-1]
        return ChainTables(initial, np.array(kernels))

    def backpropagate_gradient(self, parameters: FloatArray, gradient: ChainTables) -> FloatArray:
        steps, coefficients = self._split_parameters(parameters)
        features, edges = self.space.distribution_features, self._edges
        masses, matrices = [self.space.compute_proportions(features @ coefficients)], []
        for step in steps:
            matrices.append(_integrate_cells(step[:3], edges, edges[1:-1]))
            masses.append(masses[-1] @ matrices[-1])

        by_step, by_mass = np.empty_like(steps), np.zeros(len(features))
        for index in reversed(range(self.n_steps)):
            by_kernel, root = gradient.transitions[index], steps[index, 3]
            column_sums, fraction = by_kernel.sum(axis=0), root**2 / (1 + root**2)
            by_fraction = column_sums @ masses[index + 1] - np.vdot(by_kernel, matrices[index])
            by_step[index, 3] = by_fraction * 2 * root / (1 + root**2) ** 2
            by_mass += fraction * column_sums
            by_matrix = (1 - fraction) * by_kernel + np.outer(masses[index], by_mass)
            for column, offset in enumerate(_DIFFERENCE_STEP * np.eye(3)):
                change = _integrate_cells(steps[index, :3] + offset, edges, edges[1:-1])
                change -= _integrate_cells(steps[index, :3] - offset, edges, edges[1:-1])
                by_step[index, column] = np.vdot(by_matrix, change) / (2 * _DIFFERENCE_STEP)
            by_mass = matrices[index] @ by_mass
        by_mass += gradient.initial
        return np.append(by_step, (masses[0] * (by_mass - masses[0] @ by_mass)) @ features)

    def compute_penalty(self, parameters: FloatArray, weight: float) -> tuple[float, FloatArray]:
        """The prior on the first wave's shape, and `weight` times one that avoids boundaries.

        That is the log of each deviation, and half a person inside and outside each fraction.
        """
        steps, coefficients = self._split_parameters(parameters)
        step_gradient = np.zeros_like(steps)
        shrinkage = self.space.feature_precisions * coefficients
        value = -shrinkage @ coefficients / 2
        if weight:
            deviations, roots = steps[:, 2:].T
            step_gradient[:, 2] = weight / deviations
            step_gradient[:, 3] = weight * (1 / roots - 2 * roots / (1 + roots**2))
            value += weight * np.log(np.abs(deviations * roots) / (1 + roots**2)).sum()
        return float(value), np.append(step_gradient, -shrinkage)

    def compute_prior_information(self, parameters: FloatArray) -> FloatArray:
        steps, _ = self._split_parameters(parameters)
        squares, (deviations, roots) = np.zeros_like(steps), steps[:, 2:].T
        squares[:, 2] = 1 / deviations**2
        squares[:, 3] = 2 * (1 / roots**2 + roots**2) / (1 + roots**2) ** 2
        return np.diag(np.append(squares, self.space.feature_precisions))

    def compute_class_joint(self, parameters: FloatArray) -> FloatArray:
        """Integrate over cells that end at the cuts, since a node may belong to two classes."""
        (masses, kernels), edges = self.build_tables(parameters), self._class_edges
        joint = np.empty((self.n_steps, self.space.n_classes, self.space.n_classes))
        for index, step in enumerate(self._split_parameters(parameters)[0]):
            probits = np.interp(edges[1:-1], self._edges[1:-1], _compute_probits(masses))
            cells = np.diff(scipy.special.ndtr(probits), prepend=0, append=1)
            by_cell = cells[:, None] * _build_kernel(step, cells, edges, self._cuts)
            joint[index] = by_cell.reshape(-1, _CELLS_PER_CLASS, len(joint[index])).sum(axis=1)
            masses = masses @ kernels[index]
        return joint

    def build_unchanged_parameters(self, step: int) -> FloatArray:
        parameters = np.full_like(self.initialize_parameters(), np.nan)
        self._split_parameters(parameters)[0][step] = 0.0, 1.0, 0.0, MIN_ROOT
        return parameters

    def compute_no_change_p_values(self, statistics: FloatArray) -> FloatArray:
        """Chi-bar-square: the deviation and the fraction are each above 0 half of the time."""
        return np.asarray(scipy.special.chdtrc([2, 3, 3, 4], statistics[:, None]).mean(axis=1))

    def _split_parameters(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        steps, coefficients = np.split(parameters, [_STEP_SIZE * self.n_steps])
        return steps.reshape(self.n_steps, _STEP_SIZE), coefficients

    @cached_property
    def _cuts(self) -> FloatArray:
        """The abilities that separate the classes: the baseline's quantiles at their shares."""
        baseline = self.space.baseline
        of_classes, of_nodes = map(_compute_probits, (baseline @ self.space.class_map, baseline))
        return np.asarray(np.interp(of_classes, of_nodes, self._edges[1:-1]))

    @cached_property
    def _edges(self) -> FloatArray:
        nodes = self.space.positions
        inner = (nodes[1:] + nodes[:-1]) / 2
        return np.concatenate([[2 * nodes[0] - inner[0]], inner, [2 * nodes[-1] - inner[-1]]])

    @cached_property
    def _class_edges(self) -> FloatArray:
        ends = np.array(
            [self._cuts[0] - _ABILITY_RANGE, *self._cuts, self._cuts[-1] + _ABILITY_RANGE]
        )
        fractions = np.linspace(0, 1, _CELLS_PER_CLASS + 1)
        cells = ends[:-1, None] + np.diff(ends)[:, None] * fractions[:-1]
        # The outer classes' cells are narrowest beside their cut, where the density is.
        cells[0] = ends[1] - _ABILITY_RANGE * (1 - fractions[:-1]) ** 2
        cells[-1] = ends[-2] + _ABILITY_RANGE * fractions[:-1] ** 2
        return np.append(cells, ends[-1])


def _compute_probits(proportions: FloatArray) -> FloatArray:
    """The normal quantile of the cumulative proportion at each inner edge."""
    return np.asarray(scipy.special.ndtri(np.clip(np.cumsum(proportions)[:-1], 1e-15, 1 - 1e-15)))


def _build_kernel(
    step: FloatArray, masses: FloatArray, edges: FloatArray, cuts: FloatArray
) -> FloatArray:
    """P(next ability is between two `cuts` | ability is uniform between two `edges`)."""
    related, odds = _integrate_cells(step[:3], edges, cuts), step[3] ** 2
    kernel: FloatArray = (related + odds * (masses @ related)) / (1 + odds)
    return kernel


def _integrate_cells(autoregression: FloatArray, edges: FloatArray, cuts: FloatArray) -> FloatArray:
    """`_build_kernel` for the people whose next ability depends on their present one."""
    shift, slope, deviation = autoregression
    deviation = max(abs(deviation), 1e-9)
    widths = np.maximum(abs(slope) * np.diff(edges)[:, None], _MIN_CELL_WIDTH)
    distances = cuts - shift - slope * (edges[1:] + edges[:-1])[:, None] / 2
    ends = np.stack([distances + widths / 2, distances - widths / 2]) / deviation
    # x * cdf(x) + pdf(x) is the antiderivative of the normal cdf.
    integrals = ends * scipy.special.ndtr(ends) + np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi)
    cumulative = (integrals[0] - integrals[1]) * deviation / widths
    probabilities: FloatArray = np.maximum(np.diff(cumulative, prepend=0, append=1), 1e-30)
    return probabilities
