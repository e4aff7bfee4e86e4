"""Fit a latent Markov chain with the measurement model held fixed, and differentiate the fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from ordmix.common.array_types import FloatArray
from ordmix.inference.batched_newton import invert_information
from ordmix.inference.forward_backward import ChainPosterior, ChainTables, run_forward_backward
from ordmix.inference.transition_models import DIFFERENCE_STEP, TransitionModel

_TOLERANCE = 1e-4  # an iteration that improves the log-likelihood by less ends the search
_MAX_ITERATIONS = 1_000
_PILOT_ROWS, _PILOT_ROWS_PER_PARAMETER = 2_000, 50
_CACHE_SIZE = 30_000  # likelihoods in one recursion, which then stays in the CPU's cache
_BLOCK_SIZE = 8_000_000  # derivatives of memberships held at once


class ChainDerivatives(NamedTuple):
    """The derivatives of the chain's log-likelihood in a block of its parameters."""

    scores: FloatArray  # (person, block)
    information: FloatArray  # (parameter, block): the negative Hessian, with the penalty's
    # (wave, person, component, block): of the weighted memberships. Mixed derivatives commute, so
    # this is also the derivative of the weighted scores in the component log-likelihoods.
    membership: FloatArray


@dataclass(frozen=True, eq=False)
class ChainProblem:
    """A transition model bound to the component likelihoods of each wave."""

    model: TransitionModel
    likelihoods: FloatArray  # (wave, component, person); 1 where a person misses a wave
    weights: FloatArray

    def fit_smoothed(self) -> FloatArray:
        """The optimum under the model's prior, which is off every boundary."""
        initial = self.model.initialize_parameters()
        basis = np.eye(len(initial)) / np.sqrt(self.weights.sum())
        if (
            stride := len(self.weights) // (_PILOT_ROWS_PER_PARAMETER * len(initial) + _PILOT_ROWS)
        ) > 2:
            # Every `stride`-th person gives a start and a curvature that save most iterations.
            weights = stride * self.weights[::stride]
            if weights.any():
                pilot = ChainProblem(self.model, self.likelihoods[..., ::stride].copy(), weights)
                initial = pilot.fit_smoothed()
                information = np.hstack([d.information for _, d in pilot.iter_derivatives(initial)])
                basis = np.linalg.cholesky(invert_information(information))
        return self.maximize_objective(initial, 1.0, basis)[0]

    def fit_unchanged_step(
        self, step: int, parameters: FloatArray, information: FloatArray
    ) -> float:
        """The maximum log-likelihood given that nobody changes in `step`."""
        fixed = self.model.build_unchanged_parameters(step)
        is_free = np.isnan(fixed)
        root = np.linalg.cholesky(invert_information(information[np.ix_(is_free, is_free)]))
        basis = np.eye(len(fixed))[:, is_free] @ root
        return self.maximize_objective(np.where(is_free, parameters, fixed), 0.0, basis)[1]

    def maximize_objective(
        self, initial: FloatArray, prior_weight: float, basis: FloatArray
    ) -> tuple[FloatArray, float]:
        """Maximize over `initial + basis @ x` by L-BFGS. Return the parameters and the objective.

        A `basis` whose columns are about one standard error long needs the fewest iterations.
        """

        def compute_loss(x: FloatArray) -> tuple[float, FloatArray]:
            objective, gradient, _ = self._evaluate_chain(initial + basis @ x, prior_weight)
            return -objective, -gradient @ basis

        # The stopping rule is relative, and a row's log-likelihood is of the order of 1.
        relative_tolerance = _TOLERANCE / max(self.weights.sum() * len(self.likelihoods), 1)
        result = scipy.optimize.minimize(
            compute_loss,
            np.zeros(basis.shape[1]),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": relative_tolerance, "gtol": 3e-3, "maxiter": _MAX_ITERATIONS},
        )
        return initial + basis @ result.x, -float(result.fun)

    def iter_derivatives(self, parameters: FloatArray) -> Iterator[tuple[slice, ChainDerivatives]]:
        """Forward differences under the model's prior, for one block of parameters at a time."""
        _, gradient, posterior = self._evaluate_chain(parameters, 1.0)
        n_waves, n_components, n_people = self.likelihoods.shape
        steps = DIFFERENCE_STEP * np.eye(len(parameters))
        width = max(_BLOCK_SIZE // self.likelihoods.size, 1)
        for first in range(0, len(parameters), width):
            block = steps[first : first + width]
            scores = np.empty((len(block), n_people))
            information = np.empty_like(block)
            membership = np.empty((len(block), n_waves, n_components, n_people))
            for index, step in enumerate(block):
                _, moved_gradient, moved = self._evaluate_chain(parameters + step, 1.0)
                scores[index] = moved.log_likelihood - posterior.log_likelihood
                information[index] = gradient - moved_gradient
                np.subtract(moved.membership, posterior.membership, out=membership[index])
            membership *= self.weights / DIFFERENCE_STEP
            yield (
                slice(first, first + width),
                ChainDerivatives(
                    scores.T / DIFFERENCE_STEP,
                    information.T / DIFFERENCE_STEP,
                    membership.transpose(1, 3, 2, 0),
                ),
            )

    def _evaluate_chain(
        self, parameters: FloatArray, prior_weight: float
    ) -> tuple[float, FloatArray, ChainPosterior]:
        """Return the penalized log-likelihood, its gradient, and the people's posteriors."""
        tables = self.model.build_tables(parameters)
        (n_waves, n_components, n_people) = self.likelihoods.shape
        posterior = ChainPosterior(
            np.empty(n_people),
            np.empty(self.likelihoods.shape),
            ChainTables(*map(np.zeros_like, tables)),
        )
        width = max(_CACHE_SIZE // (n_waves * n_components), 256)
        for people in (slice(first, first + width) for first in range(0, n_people, width)):
            part = run_forward_backward(tables, self.likelihoods[..., people], self.weights[people])
            posterior.log_likelihood[people] = part.log_likelihood
            posterior.membership[..., people] = part.membership
            for total, values in zip(posterior.gradient, part.gradient, strict=True):
                total += values
        penalty, gradient = self.model.compute_penalty(parameters, prior_weight)
        gradient = gradient + self.model.backpropagate_gradient(parameters, posterior.gradient)
        return float(self.weights @ posterior.log_likelihood) + penalty, gradient, posterior
