"""A point fit's estimates, with standard errors and confidence intervals."""

from collections.abc import Callable

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.exceptions import IdentificationWarning, OrdmixWarning
from ordmix.estimation.fit_warnings import check_parameter_count
from ordmix.estimation.linearization import MAX_PARAMETERS, get_survey_design, linearize_fit
from ordmix.estimation.parameter_table import ParameterTable, build_parameter_frame, select_reported
from ordmix.estimation.refitting import get_optimum
from ordmix.estimation.state import FitState, Optimum, cache_on_state
from ordmix.inference.covariance import compute_jacobian
from ordmix.inference.mixture import Estimate
from ordmix.models.variables import declare_proportion_variables

type Statistic = Callable[[Estimate, Estimate], FloatArray]  # of (measurement, structural)


@cache_on_state
def build_parameter_table(state: FitState) -> ParameterTable:
    if state.saved is not None:
        return state.saved.parameters
    if (optimum := state.optimum) is None:
        return _build_fixed_proportion_table(state)
    specification, problem, mixture = optimum.specification, optimum.problem, optimum.mixture
    estimates = optimum.state.measurement, optimum.state.structural
    values = specification.compute_variables(problem, mixture, *estimates)
    variables = select_reported(specification.declare_variables(problem), values)
    if [variable.name for variable in variables] == ["proportions"] and not mixture.structural.size:
        return _build_fixed_proportion_table(state)

    estimate = np.concatenate([values[variable.name].ravel() for variable in variables])
    error, warning = estimate_standard_errors(state, build_parameter_statistic(optimum))
    is_probability = np.repeat(
        [variable.is_probability for variable in variables],
        [values[variable.name].size for variable in variables],
    )
    critical_value = get_survey_design(state).critical_value
    bounds = compute_wald_intervals(estimate, critical_value * error, is_probability)
    return ParameterTable(build_parameter_frame(variables, estimate, error, *bounds), warning)


def build_parameter_statistic(optimum: Optimum) -> Statistic:
    """The function that gives the estimates of `parameters`, in its order."""
    specification, problem = optimum.specification, optimum.problem
    names = [item.name for item in specification.declare_variables(problem) if item.reported_as]
    mixture, fitted = optimum.mixture, optimum.state
    fitted_values = specification.compute_variables(
        problem, mixture, fitted.measurement, fitted.structural
    )

    def compute_parameters(measurement: Estimate, structural: Estimate) -> FloatArray:
        if structural is fitted.structural:  # its variables take a pass over the covariates
            values = fitted_values | mixture.measurement.get_variables(measurement)
        else:
            values = specification.compute_variables(problem, mixture, measurement, structural)
        return np.concatenate([values[name].ravel() for name in names if name in values])

    return compute_parameters


def differentiate_statistic(optimum: Optimum, statistic: Statistic) -> FloatArray:
    """The (quantity, coordinate) Jacobian. Only the submodel that a step changes is evaluated."""
    mixture, x = optimum.mixture, optimum.coordinates
    measurement, structural = optimum.state.measurement, optimum.state.structural

    def evaluate_at_measurement(point: FloatArray) -> FloatArray:
        return statistic(mixture.measurement.compute_density(point, False).estimate, structural)

    def evaluate_at_structural(point: FloatArray) -> FloatArray:
        return statistic(measurement, mixture.structural.compute_density(point, False).estimate)

    split = mixture.measurement.size
    return np.hstack(
        [
            compute_jacobian(evaluate_at_measurement, x[:split]),
            compute_jacobian(evaluate_at_structural, x[split:]),
        ]
    )


def estimate_standard_errors(
    state: FitState, statistic: Statistic, uses_prior: bool = False
) -> tuple[FloatArray, OrdmixWarning | None]:
    """Delta-method errors, NaN where there are none, and a warning that says why.

    With `uses_prior`, a quantity that the prior determines keeps its error.
    """
    optimum, linearization = get_optimum(state), linearize_fit(state)
    assert optimum is not None
    parameter_count = optimum.mixture.measurement.size + optimum.mixture.structural.size
    # The recorded count is the effective one, which for smoothed curves is the smaller.
    warning = check_parameter_count(
        optimum.problem, min(parameter_count, state.record.parameter_count)
    )
    if linearization is None:
        warning = OrdmixWarning(
            f"Standard errors are computed for up to {MAX_PARAMETERS:,} parameters, and this model "
            f"has {parameter_count:,}. `sample` gives intervals."
        )
    if linearization is None or warning is not None:
        return statistic(optimum.state.measurement, optimum.state.structural) * np.nan, warning
    jacobian = differentiate_statistic(optimum, statistic)
    errors = linearization.compute_standard_errors(jacobian, uses_prior)
    if missing_count := np.isnan(errors).sum():
        warning = IdentificationWarning(
            f"The fit is not identified: the data do not determine {missing_count} of its "
            f"{len(errors)} estimates, so those have no standard error. Try fewer classes, "
            "or simpler effects."
        )
    return errors, warning


def compute_wald_intervals(
    estimate: FloatArray, half_width: FloatArray, is_probability: BoolArray | bool
) -> tuple[FloatArray, FloatArray]:
    """A probability's interval is symmetric in logits, which keeps it between 0 and 1."""
    lower, upper = estimate - half_width, estimate + half_width
    is_interior = is_probability & (estimate > 1e-6) & (estimate < 1 - 1e-6)
    p = estimate[is_interior]
    factor = np.exp(np.minimum(half_width[is_interior] / (p * (1 - p)), 50))
    lower[is_interior], upper[is_interior] = p / (p + (1 - p) * factor), p / (p + (1 - p) / factor)
    return (
        np.where(is_probability, lower.clip(0, 1), lower),
        np.where(is_probability, upper.clip(0, 1), upper),
    )


def _build_fixed_proportion_table(state: FitState) -> ParameterTable:
    """Build the table of a model that estimates nothing but its profiles."""
    variables = select_reported(
        declare_proportion_variables(state.require_problem()), ["proportions"]
    )
    values = state.proportions
    return ParameterTable(build_parameter_frame(variables, values, 0 * values, values, values))
