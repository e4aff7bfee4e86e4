"""What a parameterization of a latent Markov chain provides, and that of free matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from ordmix.common.array_types import FloatArray
from ordmix.inference.forward_backward import ChainTables
from ordmix.inference.latent_space import LatentSpace

DIFFERENCE_STEP = 1e-6
MIN_ROOT = 1e-5  # of a probability that is fixed at 0, which keeps every likelihood positive


class TransitionModel(Protocol):
    """A map from unconstrained parameters to a chain over the components."""

    def initialize_parameters(self) -> FloatArray:
        """Parameters away from every boundary."""

    def build_tables(self, parameters: FloatArray) -> ChainTables:
        """The chain's probabilities."""

    def backpropagate_gradient(self, parameters: FloatArray, gradient: ChainTables) -> FloatArray:
        """Convert a `gradient` in the tables to a gradient in the parameters."""

    def compute_penalty(self, parameters: FloatArray, weight: float) -> tuple[float, FloatArray]:
        """The log prior and its gradient. With `weight` 1, it keeps the optimum off a boundary."""

    def compute_prior_information(self, parameters: FloatArray) -> FloatArray:
        """The sum of the squared scores of the pseudo-rows that make up that prior."""

    def compute_class_joint(self, parameters: FloatArray) -> FloatArray:
        """The proportion of people by (step, from class, to class)."""

    def build_unchanged_parameters(self, step: int) -> FloatArray:
        """The values that let nobody change in `step`, and NaN for the other parameters."""

    def compute_no_change_p_values(self, statistics: FloatArray) -> FloatArray:
        """The likelihood-ratio tests of those values, which lie on a boundary."""


def compute_forward_jacobian(
    function: Callable[[FloatArray], FloatArray], x: FloatArray
) -> FloatArray:
    """Forward differences, with the parameter as the last axis."""
    value = function(x)
    columns = [function(x + step) - value for step in DIFFERENCE_STEP * np.eye(len(x))]
    jacobian: FloatArray = np.stack(columns, axis=-1) / DIFFERENCE_STEP
    return jacobian


@dataclass(frozen=True, eq=False)
class FreeTransitions:
    """A free matrix for each step between waves.

    The parameters are the square roots of the initial proportions and of each matrix row. A
    probability of 0 is then an ordinary optimum, which a quasi-Newton method reaches quickly.
    """

    space: LatentSpace
    n_steps: int

    def initialize_parameters(self) -> FloatArray:
        baseline = self.space.baseline
        matrix = (np.eye(len(baseline)) + baseline) / 2
        return np.sqrt(np.vstack([baseline, *[matrix] * self.n_steps])).ravel()

    def build_tables(self, parameters: FloatArray) -> ChainTables:
        roots, norms = self._split_rows(parameters)
        rows = roots**2 / norms
        return ChainTables(rows[0], rows[1:].reshape(self.n_steps, len(rows[0]), -1))

    def backpropagate_gradient(self, parameters: FloatArray, gradient: ChainTables) -> FloatArray:
        roots, norms = self._split_rows(parameters)
        by_row = np.vstack([gradient.initial, *gradient.transitions])
        by_row -= np.vecdot(by_row, roots**2 / norms)[:, None]
        return (2 * roots / norms * by_row).ravel()

    def compute_penalty(self, parameters: FloatArray, weight: float) -> tuple[float, FloatArray]:
        roots, norms = self._split_rows(parameters)
        # The rows' norms do not affect the likelihood, so the penalty fixes them at 1.
        value, gradient = -np.sum((norms - 1) ** 2), -4 * (norms - 1) * roots
        if weight:
            counts = weight * self.space.jeffreys_counts
            value += np.sum(counts * np.log(roots**2 / norms))
            gradient += 2 * counts / roots - 2 * counts.sum() * roots / norms
        return float(value), gradient.ravel()

    def compute_prior_information(self, parameters: FloatArray) -> FloatArray:
        roots, norms = self._split_rows(parameters)
        scores = 2 * np.eye(roots.shape[1]) / roots[:, None] - 2 * (roots / norms)[:, None]
        blocks = (scores.mT * self.space.jeffreys_counts) @ scores
        return np.asarray(scipy.linalg.block_diag(*blocks))

    def compute_class_joint(self, parameters: FloatArray) -> FloatArray:
        proportions, transitions = self.build_tables(parameters)
        joint = np.empty_like(transitions)
        for step, matrix in enumerate(transitions):
            joint[step], proportions = proportions[:, None] * matrix, proportions @ matrix
        return self.space.class_map.T @ joint @ self.space.class_map

    def build_unchanged_parameters(self, step: int) -> FloatArray:
        size = len(self.space.baseline)
        roots = np.full((1 + self.n_steps * size, size), np.nan)
        roots[1 + step * size : 1 + (step + 1) * size] = np.maximum(np.eye(size), MIN_ROOT)
        return roots.ravel()

    def compute_no_change_p_values(self, statistics: FloatArray) -> FloatArray:
        """Chi-bar-square: each probability of moving is estimated above 0 half of the time."""
        count = len(self.space.baseline) * (len(self.space.baseline) - 1)
        df = np.arange(1, count + 1)
        weights = np.diff(scipy.special.bdtr(np.arange(count + 1), count, 0.5))
        return np.where(statistics > 0, scipy.special.chdtrc(df, statistics[:, None]) @ weights, 1)

    def _split_rows(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        roots = parameters.reshape(-1, len(self.space.baseline))
        return roots, np.sum(roots**2, axis=1, keepdims=True)
