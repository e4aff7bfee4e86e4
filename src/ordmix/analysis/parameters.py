"""The table `parameters`, of a point fit or of a posterior."""

import numpy as np

from ordmix.analysis.membership_uncertainty import compute_credible_interval
from ordmix.common.array_types import FloatArray
from ordmix.estimation.block_estimation import collapse_state
from ordmix.estimation.parameter_table import ParameterTable, build_parameter_frame, select_reported
from ordmix.estimation.standard_errors import build_parameter_table
from ordmix.estimation.state import FitState
from ordmix.models.variables import Variable


def summarize_parameters(state: FitState) -> ParameterTable:
    """Return estimates with standard errors, or posterior means with standard deviations."""
    if state.draws is None:
        return build_parameter_table(state)
    variables, values = collect_parameter_draws(state)
    mean, deviation = values.mean(axis=0), values.std(axis=0, ddof=1)
    bounds = compute_credible_interval(values, 0.95)
    return ParameterTable(build_parameter_frame(variables, mean, deviation, *bounds))


def collect_parameter_draws(state: FitState) -> tuple[list[Variable], FloatArray]:
    """Return a posterior's reported variables, and their (draw, parameter) values."""
    draw_count, posterior = len(state.scorer.table), state.require_draws().idata["posterior"]
    draws = {"proportions": np.tile(state.proportions, (draw_count, 1))}  # if they are fixed
    declared = state.specification.declare_variables(collapse_state(state).require_problem())
    shapes = {variable.name: tuple(map(len, variable.axes)) for variable in declared}
    for name, variable in posterior.data_vars.items():
        if variable.shape[2:] == shapes.get(str(name)):  # a user's PyMC model may reuse a name
            draws[str(name)] = variable.to_numpy()
    variables = select_reported(declared, draws)
    values = np.hstack([draws[variable.name].reshape(draw_count, -1) for variable in variables])
    return variables, values
