"""The tables of a latent class paper: profiles with errors, the covariance, and the criteria."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from ordmix.analysis.membership_uncertainty import compute_credible_interval
from ordmix.analysis.parameters import collect_parameter_draws, summarize_parameters
from ordmix.analysis.profiles import compute_profile_values
from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import OrdmixWarning
from ordmix.estimation.linearization import get_survey_design, linearize_fit, require_optimum
from ordmix.estimation.parameter_table import ParameterTable, build_estimate_table
from ordmix.estimation.standard_errors import (
    build_parameter_statistic,
    compute_wald_intervals,
    differentiate_statistic,
    estimate_standard_errors,
)
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.mixture import Estimate


@cache_on_state
def estimate_profiles(state: FitState) -> ParameterTable:
    """P(answer | class) by (item, category, class), with errors and 95% intervals."""
    values, rows = compute_profile_values(state.coding, state.scorer.class_table, "category")
    class_count, warning = len(state.classes), None
    if state.draws is None:
        estimate = values.ravel()
        error, warning = _estimate_profile_errors(state)
        half_width = get_survey_design(state).critical_value * error
        bounds = compute_wald_intervals(estimate, half_width, is_probability=True)
    else:
        draws = values.reshape(len(values), -1)
        estimate, error = draws.mean(axis=0), draws.std(axis=0, ddof=1)
        bounds = compute_credible_interval(draws, 0.95)
    levels = [rows.get_level_values(level).repeat(class_count) for level in range(2)]
    index = pd.MultiIndex.from_arrays(
        [*levels, state.classes[np.tile(np.arange(class_count), len(rows))]]
    )
    return ParameterTable(build_estimate_table(index, estimate, error, *bounds), warning)


def compute_parameter_covariance(state: FitState) -> ParameterTable:
    """The covariance of the estimates in `parameters`, with its index on both axes."""
    parameters, warning = summarize_parameters(state)
    if state.draws is not None:
        covariance = np.atleast_2d(np.cov(collect_parameter_draws(state)[1], rowvar=False))
    else:
        optimum = require_optimum(state, "compute_covariance")
        errors = parameters["std_error"].to_numpy()
        covariance = np.outer(errors, errors)  # 0 for a fixed parameter, NaN without an error
        if (errors > 0).any() and (linearization := linearize_fit(state)):
            jacobian = differentiate_statistic(optimum, build_parameter_statistic(optimum))
            covariance = jacobian @ linearization.covariance @ jacobian.T + 0 * covariance
    return ParameterTable(pd.DataFrame(covariance, parameters.index, parameters.index), warning)


def compute_information_criteria(state: FitState) -> "pd.Series[float]":
    state = state.point_estimate
    record = state.record
    criteria = {
        "log_likelihood": record.log_likelihood,
        "n_parameters": record.parameter_count,
        "aic": record.aic,
        "aicc": record.aicc,
        "bic": record.bic,
        "adjusted_bic": record.adjusted_bic,
        "caic": record.caic,
        "icl": state.icl,
    }
    if state.problem is not None and get_survey_design(state).is_complex:
        linearization = linearize_fit(state)
        count = math.nan if linearization is None else linearization.effective_parameter_count
        criteria["effective_n_people"] = record.effective_person_count
        criteria["design_n_parameters"] = count
        criteria["design_aic"] = 2 * (count - record.log_likelihood)
    return pd.Series(criteria, dtype=float, name="criterion")


def _estimate_profile_errors(state: FitState) -> tuple[FloatArray, OrdmixWarning | None]:
    require_optimum(state, "estimate_profiles")
    scorer, fitted = state.scorer, state.scorer.collapse_items()
    has_category = state.coding.has_category

    def compute_profiles(measurement: Estimate, structural: Estimate) -> FloatArray:
        varied = replace(fitted, table=measurement.table, logits=structural.parameters)
        return varied.expand_items(scorer.item_design).class_table[has_category].ravel()

    errors, warning = estimate_standard_errors(state, compute_profiles, uses_prior=True)
    return np.sqrt(errors**2 + _compute_block_variances(state)[has_category].ravel()), warning


def _compute_block_variances(state: FitState) -> FloatArray:
    """The (item, category, class) variance that comes from P(answer | its block's sum).

    Those probabilities are a separate factor of the likelihood, so their variance adds.
    """
    scorer, patterns = state.scorer, state.require_problem().patterns
    variances = np.zeros(scorer.class_table.shape)
    if scorer.item_design is None:
        return variances
    for block, sum_table in scorer.item_design.iter_sum_tables(scorer.collapse_items().class_table):
        sums = block.compute_sums(patterns.codes)
        counts = np.bincount(sums + 1, patterns.weights, block.sum_count + 1)[1:]
        factors = sum_table**2 / (counts[:, None] / state.record.design_effect + 1)
        conditionals = block.compute_marginals(np.eye(block.sum_count))
        for item, given_sum in zip(block.indices, conditionals, strict=True):
            variances[item, : len(given_sum)] = (given_sum * (1 - given_sum)) @ factors
    return variances
