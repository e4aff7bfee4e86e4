"""Newton's method for many small, independent objectives that need not be concave."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-9
_MAX_STEP = 3.0  # in any coordinate; the coordinates are logits
_MIN_RELATIVE_EIGENVALUE = 1e-12


class Derivatives(NamedTuple):
    """A batch of objectives, with their gradients and negative Hessians."""

    objective: FloatArray  # (problem,)
    gradient: FloatArray  # (problem, parameter)
    information: FloatArray  # (problem, parameter, parameter)


def invert_information(information: FloatArray) -> FloatArray:
    """Invert symmetric matrices, with each eigenvalue replaced by its absolute value."""
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    eigenvalues = np.abs(eigenvalues)
    floor = _MIN_RELATIVE_EIGENVALUE * eigenvalues.max(axis=-1, keepdims=True, initial=1.0)
    inverse: FloatArray = eigenvectors / np.maximum(eigenvalues, floor)[..., None, :]
    return inverse @ eigenvectors.mT


def maximize_batch(
    differentiate: Callable[[FloatArray, IntArray], Derivatives], initial: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each problem's maximizer, and its information there.

    `differentiate(parameters, indices)` evaluates the problems at `indices` only. A problem stops
    when its next step is predicted to improve the objective by less than `_TOLERANCE`.
    """
    parameters, active = initial.copy(), np.arange(len(initial))
    current, step_sizes = differentiate(parameters, active), np.ones(len(initial))
    for _ in range(_MAX_ITERATIONS):
        gradient = current.gradient[active]
        steps = np.matvec(invert_information(current.information[active]), gradient)
        largest = np.abs(steps).max(axis=1, initial=_MAX_STEP)
        steps *= (step_sizes[active] * _MAX_STEP / largest)[:, None]
        is_unconverged = np.vecdot(steps, gradient) > 2 * _TOLERANCE
        active, steps = active[is_unconverged], steps[is_unconverged]
        if not len(active):
            break
        candidate = differentiate(parameters[active] + steps, active)
        is_improved = candidate.objective >= current.objective[active]
        accepted = active[is_improved]
        parameters[accepted] += steps[is_improved]
        for stored, values in zip(current, candidate, strict=True):
            stored[accepted] = values[is_improved]
        step_sizes[active] = np.minimum(step_sizes[active] * np.where(is_improved, 2, 0.25), 1)
    return parameters, current.information
