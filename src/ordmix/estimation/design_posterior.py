"""Posterior draws under a survey design.

A likelihood with sampling weights gives a pseudo-posterior, whose spread is that of a simple random
sample. Williams and Savitsky's (2021) linear map gives its draws the design-based covariance.
"""

from statistics import NormalDist

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import OrdmixWarning
from ordmix.data import Responses
from ordmix.estimation.draw_recording import record_draws
from ordmix.estimation.linearization import MAX_PARAMETERS, get_survey_design, linearize_fit
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.label_switching import find_matching_orders


@cache_on_state
def build_design_transform(state: FitState) -> FloatArray | None:
    """Return the map of the draws' deviations from their mean, or None without a design.

    It also widens them by the ratio of the t and normal quantiles, for the design's degrees of
    freedom.
    """
    design = get_survey_design(state)
    if not design.is_complex:
        return None
    if (linearization := linearize_fit(state)) is None:
        raise ValueError(
            f"Under a survey design, `sample` takes up to {MAX_PARAMETERS:,} parameters, and this "
            f"model has {state.record.parameter_count:,.0f}. Use fewer items or classes."
        )
    root, information = linearization.factor.root, linearization.information[0]
    eigenvalues, vectors = np.linalg.eigh(linearization.design_effects)
    scales = np.sqrt(np.maximum(eigenvalues, 0))
    scales *= design.critical_value / NormalDist().inv_cdf(0.975)
    axes = root @ vectors
    transform: FloatArray = np.eye(len(root)) + (axes * (scales - 1)) @ (axes.T @ information)
    return transform


def adjust_draws(state: FitState, x: FloatArray) -> FloatArray:
    """Return (draw, coordinate) draws of the pseudo-posterior with the design-based covariance."""
    if (transform := build_design_transform(state)) is None or (optimum := state.optimum) is None:
        return x
    x, mixture = x.copy(), optimum.mixture
    tables = record_draws(optimum, x, align_classes=False).table
    exchangeable = optimum.specification.find_exchangeable_classes(optimum.problem)
    orders = find_matching_orders(tables, optimum.state.measurement.table, exchangeable)
    for index, order in orders.items():
        estimates = (density.estimate for density in mixture.compute_densities(x[index]))
        aligned = mixture.permute_classes(mixture.e_step(*estimates), order)
        x[index] = mixture.compute_coordinates(aligned)
    mean = x.mean(axis=0)
    adjusted: FloatArray = mean + (x - mean) @ transform.T
    return adjusted


def check_pymc_design(responses: Responses) -> OrdmixWarning | None:
    """Return a warning if a PyMC model of `responses` would ignore their survey design."""
    if responses.weight_type != "sampling" and responses.survey_design is None:
        return None
    return OrdmixWarning(
        "This PyMC model weights each row's log-likelihood, and ignores `strata`, `psu` and the "
        "variance that sampling `weights` add, so its intervals are too narrow. `sample` corrects "
        "its draws for the design."
    )
