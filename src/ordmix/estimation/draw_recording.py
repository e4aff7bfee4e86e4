"""From draws of the unconstrained coordinates to named variables and tables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.estimation.state import Optimum
from ordmix.inference.density_program import build_density_program
from ordmix.inference.kernels.programs import NativeProgram, run_instructions
from ordmix.inference.label_switching import find_matching_orders
from ordmix.inference.mixture import Estimate, Submodel


class RecordedDraws(NamedTuple):
    """Every array has a leading axis of draws. The tables are those of `Optimum.mixture`."""

    variables: dict[str, FloatArray]
    table: FloatArray
    logits: FloatArray
    log_priors: FloatArray  # (draw, 2): of the measurement and the structural submodel


def record_draws(optimum: Optimum, x: FloatArray, align_classes: bool = True) -> RecordedDraws:
    """Evaluate each row of `x`, with its exchangeable classes matched to those of `optimum`."""
    specification, problem, mixture = optimum.specification, optimum.problem, optimum.mixture
    split = mixture.measurement.size
    compute_measurement = _build_evaluator(mixture.measurement)
    compute_structural = _build_evaluator(mixture.structural)
    mode = optimum.state.measurement, optimum.state.structural
    variables = specification.compute_variables(problem, mixture, *mode)
    draws = RecordedDraws(
        {name: np.empty((len(x), *np.shape(value))) for name, value in variables.items()},
        np.empty((len(x), *mode[0].table.shape)),
        np.empty((len(x), *mode[1].parameters.shape)),
        np.empty((len(x), 2)),
    )

    def store_draw(index: int, measurement: Estimate, structural: Estimate) -> None:
        values = specification.compute_variables(problem, mixture, measurement, structural)
        for name, value in values.items():
            draws.variables[name][index] = value
        draws.table[index], draws.logits[index] = measurement.table, structural.parameters

    for index, point in enumerate(x):
        estimates = compute_measurement(point[:split]), compute_structural(point[split:])
        draws.log_priors[index] = estimates[0].log_prior, estimates[1].log_prior
        store_draw(index, *estimates)

    exchangeable = specification.find_exchangeable_classes(problem) & align_classes
    for index, order in find_matching_orders(draws.table, mode[0].table, exchangeable).items():
        store_draw(
            index,
            mixture.measurement.permute_classes(compute_measurement(x[index, :split]), order),
            mixture.structural.permute_classes(compute_structural(x[index, split:]), order),
        )
    return draws


def _build_evaluator(submodel: Submodel) -> Callable[[FloatArray], Estimate]:
    """Return a function from coordinates to an estimate that is valid until its next call."""
    x, gradient = np.zeros((2, submodel.size))
    program = build_density_program(submodel, x, gradient, jacobian=False)
    if program.parameters is None:
        return lambda point: submodel.compute_density(point, False).estimate
    native = NativeProgram(program.forward)

    def compute_estimate(point: FloatArray) -> Estimate:
        x[:] = point
        return Estimate(program.parameters, program.table, run_instructions(native.instructions))

    return compute_estimate
