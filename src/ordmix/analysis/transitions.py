"""Transitions between waves of the same people, free of classification error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.estimates import compute_share_intervals
from ordmix.analysis.panel import Panel, build_panel
from ordmix.analysis.second_step import FirstStep, get_first_step
from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import cast_integral_counts
from ordmix.data.encoding.options import Absent
from ordmix.estimation.parameter_table import build_estimate_table
from ordmix.estimation.state import FitState
from ordmix.inference.ability_transitions import AbilityTransitions
from ordmix.inference.batched_newton import invert_information
from ordmix.inference.chain_estimation import ChainProblem
from ordmix.inference.latent_space import LatentSpace
from ordmix.inference.transition_models import (
    FreeTransitions,
    TransitionModel,
    compute_forward_jacobian,
)

MAX_TRANSITION_PARAMETERS = 2_000
#: Noise can only add movers, so maximum likelihood finds some where there are none. A step is
#: therefore reported as "nobody moved" unless a likelihood-ratio test rejects that at this level.
NO_CHANGE_RATE = 0.01
_DECISIVE_STATISTIC = 100.0  # above twice its degrees of freedom


def estimate_transitions(
    state: FitState, waves: Sequence[Any] | Mapping[Any, Any], absent: Absent
) -> pd.DataFrame:
    """Return the table of `Result.estimate_transitions`."""
    first_step = get_first_step(state)
    panel = build_panel(first_step, waves, absent)
    model = _build_model(first_step.space, len(panel.names) - 1)
    problem = ChainProblem(model, panel.likelihoods, panel.design.weights)

    # The variance is evaluated off the boundary, where it exists even for an estimate of 0.
    smoothed = problem.fit_smoothed()
    covariance, information = _compute_covariance(first_step, panel, problem, smoothed)
    inverse_information = invert_information(information)
    basis = np.linalg.cholesky(inverse_information)
    parameters, objective = problem.maximize_objective(smoothed, 0.0, basis)

    def compute_shares(values: FloatArray) -> FloatArray:
        """(step, 1 + class * class): the share who move, then the transition probabilities."""
        joint = model.compute_class_joint(values)
        rows = joint / np.maximum(joint.sum(axis=2, keepdims=True), 1e-300)
        stayers = np.trace(joint, axis1=1, axis2=2)
        reported: FloatArray = np.clip(
            np.column_stack([1 - stayers, rows.reshape(len(rows), -1)]), 0, 1
        )
        return reported

    jacobian = compute_forward_jacobian(compute_shares, smoothed)
    variances = np.maximum(np.vecdot(jacobian @ covariance, jacobian), 0)
    from_shares = model.compute_class_joint(smoothed).sum(axis=2)
    n_steps, n_classes = from_shares.shape
    fractions = np.column_stack([np.ones(n_steps), from_shares.repeat(n_classes, axis=1)])
    sizes = fractions * panel.count_pairs()[:, None] / panel.weighting_effect
    shares, smoothed_shares = compute_shares(parameters), compute_shares(smoothed)
    is_continuous = first_step.space.abilities is not None
    lower, upper = compute_share_intervals(
        smoothed_shares if is_continuous else shares,
        smoothed_shares,
        variances,
        sizes,
        panel.design.critical_value,
    )

    model_variances = np.vecdot(jacobian[:, 0] @ inverse_information, jacobian[:, 0])
    inflation = np.maximum(variances[:, 0] / model_variances, 1)
    # Movers grow at least as the square root of a regular parameter, whose z is then at least half
    # of theirs. Where that already decides the test, the restricted fit is skipped.
    statistics = shares[:, 0] ** 2 / np.maximum(4 * variances[:, 0], 1e-300)
    for step in np.flatnonzero(statistics < _DECISIVE_STATISTIC + 2 * n_classes**2).tolist():
        restricted = problem.fit_unchanged_step(step, parameters, information)
        statistics[step] = 2 * max(objective - restricted, 0) / inflation[step]
    p_values = model.compute_no_change_p_values(statistics)
    unrestricted = shares[:, 1:].flatten()
    shares[p_values > NO_CHANGE_RATE] = np.append(0, np.eye(n_classes))
    columns = shares, np.sqrt(variances), np.minimum(lower, shares), np.maximum(upper, shares)

    index = pd.MultiIndex.from_product(
        [panel.names[1:], state.classes, state.classes], names=["wave", "from_class", "to_class"]
    )
    table = build_estimate_table(index, *(values[:, 1:] for values in columns))
    table["unrestricted_estimate"] = unrestricted
    table["from_share"] = model.compute_class_joint(parameters).sum(axis=2).repeat(n_classes)
    by_step = {
        "movers": columns[0][:, 0],
        "movers_lower": columns[2][:, 0],
        "movers_upper": columns[3][:, 0],
        "change_p_value": p_values,
        "n_people": cast_integral_counts(panel.count_pairs(panel.design.person_counts)),
    }
    return table.assign(**{name: v.repeat(n_classes**2) for name, v in by_step.items()})


def _build_model(space: LatentSpace, n_steps: int) -> TransitionModel:
    if space.abilities is not None:
        return AbilityTransitions(space, n_steps)
    if (count := n_steps * len(space.baseline) ** 2) > MAX_TRANSITION_PARAMETERS:
        raise ValueError(
            f"`waves` need {count:,} transition probabilities; the limit is "
            f"{MAX_TRANSITION_PARAMETERS:,}. Pass fewer waves at a time, or fit fewer classes."
        )
    return FreeTransitions(space, n_steps)


def _compute_covariance(
    first_step: FirstStep, panel: Panel, problem: ChainProblem, parameters: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the parameters' covariance with the first step's, and their information."""
    size = len(parameters)
    scores, information = np.empty((len(panel.ids), size)), np.empty((size, size))
    gradient = np.zeros((first_step.size, size))
    for columns, block in problem.iter_derivatives(parameters):
        scores[:, columns], information[:, columns] = block.scores, block.information
        for codes, derivatives in zip(panel.codes, block.membership, strict=True):
            gradient[:, columns] += first_step.backpropagate_block(codes, derivatives)
    information = (information + information.T) / 2
    inverse = invert_information(information)
    covariance = panel.compute_covariance(first_step, scores @ inverse, gradient @ inverse)
    prior_information = problem.model.compute_prior_information(parameters)
    return covariance + inverse @ prior_information @ inverse, information
