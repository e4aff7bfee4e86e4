"""A mixture's log posterior and its gradient, as one native program."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.density_program import build_density_program
from ordmix.inference.kernels.e_step import bind_e_step
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import (
    KernelCall,
    NativeProgram,
    copy_array,
    run_instructions,
)
from ordmix.inference.kernels.threads import run_chunks_in_threads
from ordmix.inference.mixture import Mixture

#: Given the arrays `x` and `gradient`, returns calls that write the gradient at `x` and whose
#: results sum to the log density. If `gradient` is None, only the log density is computed.
type LogDensity = Callable[[FloatArray, FloatArray | None], list[KernelCall]]


class Evaluations(NamedTuple):
    values: FloatArray  # (point,)
    gradients: FloatArray  # (point, coordinate), with no columns if they were not requested


def build_log_density(mixture: Mixture, use_likelihood: bool = True) -> LogDensity:
    """Return the log posterior of the unconstrained coordinates, or else their log prior."""
    split = mixture.measurement.size

    def bind_calls(x: FloatArray, gradient: FloatArray | None) -> list[KernelCall]:
        output = np.zeros(len(x)) if gradient is None else gradient
        measurement = build_density_program(mixture.measurement, x[:split], output[:split], True)
        structural = build_density_program(mixture.structural, x[split:], output[split:], True)
        calls = [*measurement.forward, *structural.forward]
        if use_likelihood:
            counts = None if gradient is None else (measurement.counts, structural.counts)
            packed = mixture.patterns.packed
            calls += bind_e_step(packed, measurement.table, structural.table, counts)
        else:
            measurement.counts[...] = structural.counts[...] = 0.0
        return calls if gradient is None else [*calls, *measurement.backward, *structural.backward]

    return bind_calls


def evaluate_log_density(
    log_density: LogDensity, points: FloatArray, with_gradients: bool = True
) -> Evaluations:
    """Evaluate `log_density` at each row of `points`, in threads."""
    points = np.ascontiguousarray(points, float)
    gradient_size = points.shape[1] * with_gradients
    result = Evaluations(np.empty(len(points)), np.empty((len(points), gradient_size)))

    def evaluate_rows(start: int, stop: int) -> None:
        x, gradient = np.zeros(points.shape[1]), np.zeros(gradient_size)
        program = NativeProgram(log_density(x, gradient if with_gradients else None))
        rows = (array[start:stop] for array in (points, *result))
        _evaluate_points(program.instructions, x, gradient, *rows)
        program.raise_errors()

    run_chunks_in_threads(evaluate_rows, len(points))
    return result


@jit_compile
def _evaluate_points(
    instructions: IntArray,
    x: FloatArray,
    gradient: FloatArray,
    points: FloatArray,
    values: FloatArray,
    gradients: FloatArray,
) -> None:
    for index in range(len(points)):
        copy_array(points[index], x)
        values[index] = run_instructions(instructions)
        copy_array(gradient, gradients[index])
