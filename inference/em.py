"""EM with Anderson acceleration.

EM is a fixed-point iteration on the expected counts. Extrapolating the counts rather than the
parameters needs no knowledge of the model, since the M-step turns any counts into valid
parameters. An extrapolated step is accepted only if it raises the objective. A plain step cannot
lower it, so one that does is an error in a submodel's M-step, and raises `RuntimeError`.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.linear_solvers import eliminate_unknowns, substitute_backward
from ordmix.inference.mixture import Estimate, Mixture

_MEMORY = 8  # steps that an extrapolation uses
_WINDOW = 3  # steps over which the improvement is measured
_SMALL_COUNT = 0.01  # an expected count that is too small to affect the objective
_PRUNING_HORIZON = 30  # windows within which a run must reach the best objective at its rate
# A sum of n log-likelihoods is exact to about sqrt(n) * 1e-16 of its value, and the iterative
# M-steps stop within about 1e-8 of their maximum for each item.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-9, 1e-4


class StoppingCriteria(NamedTuple):
    tolerance: float  # on the improvement of the objective over the last `_WINDOW` steps
    max_passes: int


class EMRun:
    """One resumable run of EM."""

    def __init__(
        self, mixture: Mixture, counts: FloatArray, measurement: Estimate, structural: Estimate
    ):
        self.mixture = mixture
        self.state = mixture.run_iteration(counts, measurement, structural)
        self.history = [self.state.objective]
        self.passes = 1
        self.outcome = "iteration limit"  # or "converged", or "abandoned"

    @property
    def objective(self) -> float:
        return self.state.objective

    def run_iterations(
        self, stop: StoppingCriteria, best_objective: float = -math.inf, margin: float = 0.0
    ) -> Self:
        """Iterate until `stop` is met, or the improvement is too slow to reach `best_objective`.

        A run that stalls within `margin` of `best_objective` has found the same optimum.
        """
        state, history, step = self.state, self.history, self.mixture.run_iteration
        iterates = np.empty((_MEMORY, state.counts.size))
        memory = iterates, np.empty_like(iterates), np.empty((_MEMORY, _MEMORY))
        counts, n_steps, stride, first_check = state.counts, 0, 2.0, len(history) + _WINDOW
        self.outcome = "iteration limit"
        while self.passes < stop.max_passes:
            candidate = step(counts, state.measurement, state.structural)
            self.passes += 1
            if candidate.objective > state.objective:
                state = candidate
                history.append(state.objective)
                if len(history) >= first_check and (
                    reason := self._get_stop_reason(stop, best_objective, margin)
                ):
                    self.outcome = reason
                    break
                counts, stride = _extrapolate_counts(*memory, n_steps, counts, state.counts, stride)
                n_steps += 1
            elif n_steps >= 2:  # reject the extrapolation, and restart with plain steps
                counts, n_steps, stride = state.counts, 0, max(stride / 4, 2.0)
            elif math.isfinite(candidate.objective):
                self._check_monotonicity(state.objective, candidate.objective)
                self.outcome = "converged"
                break
            else:
                self.outcome = "abandoned"
                break
        self.state = state
        return self

    def run_to_convergence(self, stop: StoppingCriteria) -> Self:
        """Call `run_iterations`, and restart it if a count near zero is still growing.

        Such a count grows by a constant factor, but improves the objective by less than the
        tolerance at first.
        """
        while self.run_iterations(stop).outcome == "converged":
            measurement, structural, _, _, counts = self.state
            if not (is_small := (counts > 0) & (counts < _SMALL_COUNT)).any():
                break
            next_counts = self.mixture.run_iteration(counts, measurement, structural).counts
            if not (is_growing := is_small & (next_counts > 1.001 * counts)).any():
                break
            raised_counts = np.where(is_growing, 5 * _SMALL_COUNT, counts)
            retry = EMRun(self.mixture, raised_counts, measurement, structural)
            self.passes += retry.run_iterations(stop).passes
            if not retry.objective > self.objective + stop.tolerance:
                break
            self.state = retry.state
            self.history.append(retry.objective)
        return self

    def _get_stop_reason(
        self, stop: StoppingCriteria, best_objective: float, margin: float
    ) -> str | None:
        objective, history = self.history[-1], self.history
        improvement = objective - history[-1 - _WINDOW]
        is_duplicate = max(abs(objective - best_objective), objective - history[-2]) < margin
        if improvement < stop.tolerance or is_duplicate:
            return "converged"
        is_too_slow = objective + _PRUNING_HORIZON * improvement < best_objective - margin
        return "abandoned" if is_too_slow else None

    def _check_monotonicity(self, before: float, after: float) -> None:
        if before - after > _ABSOLUTE_ROUNDING + _RELATIVE_ROUNDING * abs(before):
            submodels = (
                type(part).__name__ for part in (self.mixture.measurement, self.mixture.structural)
            )
            raise RuntimeError(
                f"A plain EM step lowered the objective by {before - after:.3g}, from "
                f"{before:.10g}, in pass {self.passes}. The M-step of {' or '.join(submodels)} "
                "does not maximise the expected log posterior. Please report this as a bug."
            )


@jit_compile
def _extrapolate_counts(
    iterates: FloatArray,
    residuals: FloatArray,
    products: FloatArray,
    n_steps: int,
    before: FloatArray,
    after: FloatArray,
    stride: float,
) -> tuple[FloatArray, float]:
    """Record the step `before` -> `after`, and propose the next counts and the next stride.

    Anderson's proposal is the combination of recorded steps with the smallest residual. Near a
    saddle point it opposes the EM step; the proposal is then `stride` times the EM step, and the
    stride doubles. `products` holds the inner products of the `residuals`.
    """
    memory, size = iterates.shape
    newest, n_older = n_steps % memory, min(n_steps, memory - 1)
    proposal = after.copy()
    start, end, flat = before.ravel(), after.ravel(), proposal.ravel()
    for i in range(size):
        iterates[newest, i] = end[i]
        residuals[newest, i] = (end[i] - start[i]) / math.sqrt(end[i] + 1.0)
    for a in range(n_older + 1):
        other, product = (newest - a) % memory, 0.0
        for i in range(size):
            product += residuals[newest, i] * residuals[other, i]
        products[newest, other] = products[other, newest] = product
    if n_older == 0:
        return proposal, stride

    system, coefficients = np.empty((n_older, n_older + 1)), np.empty(n_older)
    for a in range(n_older):
        first = (newest - a - 1) % memory
        system[a, n_older] = products[newest, newest] - products[newest, first]
        for b in range(n_older):
            second = (newest - b - 1) % memory
            system[a, b] = system[a, n_older] - products[newest, second] + products[first, second]
        system[a, a] = system[a, a] * (1 + 1e-8) + 1e-300
    eliminate_unknowns(system, n_older, n_older)
    substitute_backward(system, n_older, n_older, coefficients)

    for a in range(n_older):
        older = (newest - a - 1) % memory
        for i in range(size):
            flat[i] += coefficients[a] * (iterates[older, i] - end[i])
    inner_product = 0.0
    for i in range(size):
        inner_product += (flat[i] - start[i]) * (end[i] - start[i]) / (end[i] + 1.0)
    for i in range(size):
        if not inner_product > 0:
            flat[i] = start[i] + stride * (end[i] - start[i])
        flat[i] = max(flat[i], 0.05 * end[i])
    return proposal, stride if inner_product > 0 else 2 * stride
