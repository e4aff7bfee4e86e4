"""The sampling prior's preference for steep profiles, estimated from the data.

Every item's prior pulls the end ranks' probabilities the same way. The pulls add up over the items,
and estimated proportions absorb them, so that their intervals would miss. The prior's exponent of
each boundary's rise is therefore estimated by score matching (Hyvärinen 2005): under the true
prior, the expected score of steepening all profiles is 0.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.estimation.state import FitState
from ordmix.models.rank.measurement import RankMeasurement
from ordmix.models.rank.specification import RankSpecification


def estimate_rise_prior(state: FitState) -> FitState:
    """Return a MAP fit of free monotone profiles, with the exponent in its mixture for sampling."""
    optimum = state.optimum
    assert optimum is not None
    measurement = cast(RankMeasurement, optimum.mixture.measurement)
    if not measurement.size:
        return state
    exponent = compute_rise_exponent(measurement, optimum.state.measurement.parameters.values)
    specification = replace(cast(RankSpecification, state.specification), rise_exponent=exponent)
    measurement = cast(RankMeasurement, specification.build_measurement(optimum.problem, True))
    mixture = replace(optimum.mixture, measurement=measurement)
    optimum = optimum._replace(specification=specification, mixture=mixture)
    return replace(state, specification=specification, optimum=optimum)


def compute_rise_exponent(measurement: RankMeasurement, values: FloatArray) -> float:
    """Solve Stein's identity for the direction that adds a common slope to the nodes' logits."""
    nodes, (upper, lower, _, barrier, *_) = measurement.nodes, measurement.edges
    contrast, probabilities = np.linspace(-1, 1, nodes.shape[1]), values[nodes]
    direction = np.zeros(len(values))
    direction[nodes] = contrast * probabilities * (1 - probabilities)
    divergence = (contrast * (1 - 2 * probabilities)).sum()
    gap_scores = (direction[upper] - direction[lower]) / (values[upper] - values[lower])
    rise_scores = (direction[nodes[:, -1]] - direction[nodes[:, 0]]) / np.ptp(probabilities, axis=1)
    exponent = -(measurement.smoothing * barrier @ gap_scores + divergence) / rise_scores.sum()
    # Down to the default exponent, the prior is proper for every item.
    return max(float(exponent), -float(measurement.rise_power.min(initial=nodes.shape[1] - 2)))
