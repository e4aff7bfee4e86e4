"""A distal outcome by class, free of classification bias: the method of Bolck, Croon and Hagenaars.

BCH solves `sum(weight * assigned * (outcome - membership @ means)) = 0`, where `assigned` indicates
the modal class. That is an instrumental-variable regression on the memberships, which needs no
model for the outcome's distribution. A continuous ability uses the same equation with smooth
functions of ability, because the outcome also varies within a rank.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.estimates import add_wald_tests
from ordmix.analysis.second_step import FirstStep, get_first_step
from ordmix.analysis.study_columns import factorize_values, select_complete_rows
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_value
from ordmix.common.numerics import compute_log
from ordmix.estimation.parameter_table import build_estimate_table
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState
from ordmix.inference.group_proportions import ML_JEFFREYS_WEIGHT, GroupModel

MAX_OUTCOME_LEVELS = 50
_OUTCOME_DEGREE = 4  # in a continuous ability; enough for a floor, a ceiling or a bend
# A term that the answers measure less reliably is dropped: it would multiply the variance by 20.
_MIN_RELIABILITY = 0.05
_MAX_CONDITION_NUMBER = 1e10


class _Population(NamedTuple):
    """The distribution over the components of the rows that have an outcome."""

    weights: FloatArray  # (row,)
    proportions: FloatArray  # (component,)
    membership: FloatArray  # (row, component)
    scores: FloatArray  # (row, feature)
    covariance: FloatArray  # (feature, feature)


def estimate_outcome(state: FitState, outcome: Any, categorical: bool | None) -> pd.DataFrame:
    """Return the table of `Result.estimate_outcome`."""
    first_step = get_first_step(state)
    column = state.responses.resolve_column(outcome, "outcome")
    rows, n_excluded = select_complete_rows(state, column.to_frame(), "outcome")
    values, levels = _encode_outcome(column.iloc[rows], categorical)
    means, covariance = _estimate_means(first_step, rows, values)

    design, n_classes = first_step.design, len(state.classes)
    differences = np.kron(np.diff(np.eye(n_classes), axis=0), np.eye(values.shape[1]))
    if levels is not None:  # the first level's share follows from the others
        differences = differences[np.arange(len(differences)) % len(levels) > 0]
    test = design.compute_wald_test(
        differences @ means.ravel(), differences @ covariance @ differences.T
    )
    errors = np.sqrt(np.maximum(np.diag(covariance), 0)).reshape(means.shape)
    lower, upper = means - design.critical_value * errors, means + design.critical_value * errors
    index = state.classes
    if levels is not None:
        index = pd.MultiIndex.from_product([state.classes, levels.rename("level")])
        means = np.maximum(means, 0) / np.maximum(means, 0).sum(axis=1, keepdims=True)
        lower, upper = np.clip(lower, 0, means), np.clip(upper, means, 1)
    table = add_wald_tests(build_estimate_table(index, means, errors, lower, upper), [test])
    table.attrs["n_excluded"] = n_excluded
    return table


def _encode_outcome(
    column: pd.Series, categorical: bool | None
) -> tuple[FloatArray, pd.Index | None]:
    """Return one column of numbers, or an indicator column for each level and the levels."""
    is_numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if categorical or (categorical is None and not is_numeric):
        indices, levels = factorize_values(column)
        if len(levels) > MAX_OUTCOME_LEVELS:
            raise ValueError(
                f"`outcome` has {len(levels):,} levels, such as {format_value(levels[-1])}; the "
                f"limit is {MAX_OUTCOME_LEVELS}. Merge levels, or convert it to numbers."
            )
        return np.eye(len(levels))[indices], levels
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (is_invalid := ~np.isfinite(numbers)).any():
        raise ValueError(
            f"`outcome` has {format_value(column[is_invalid].iloc[0])}, which is not a finite "
            "number. Set it to missing, or pass `categorical=True`."
        )
    return numbers[:, None], None


def _estimate_means(
    first_step: FirstStep, rows: IntArray, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the means of `values`, (class, column), and the covariance of the flattened means."""
    space, population = first_step.space, _fit_population(first_step, rows)
    weights, proportions, membership, scores, _ = population
    center = np.average(values, axis=0, weights=weights)
    values = values - center
    basis, instruments = _select_basis(first_step, rows, population, values)
    system = (instruments.T * weights) @ (membership @ basis)
    if np.linalg.cond(system) > _MAX_CONDITION_NUMBER:
        raise ValueError(
            f"The {len(rows):,} rows that have an `outcome` do not distinguish all the classes. "
            "Fit fewer classes, or supply the outcome for more rows."
        )
    solver = np.linalg.solve(system, instruments.T).T  # (row, basis function)
    curves = basis @ ((solver.T * weights) @ values)  # (component, column)
    within = space.compute_within_class(proportions)
    means, predicted = within @ curves, membership @ curves
    row_gains = solver @ (within @ basis).T  # (row, class)

    # The means depend on the proportions through the memberships and through `within`.
    features = space.distribution_features
    posterior_means = membership @ features
    slopes = np.einsum("rc,rcl,cf->rlf", within, curves - means[:, None], features)
    for column, curve in enumerate(curves.T):
        covariances = membership @ (curve[:, None] * features)
        covariances -= predicted[:, column, None] * posterior_means
        slopes[:, column] -= (row_gains.T * weights) @ covariances
    gains = slopes.reshape(means.size, -1) @ population.covariance  # (estimate, feature)

    def differentiate_rows(block: slice) -> FloatArray:
        deviations = curves - predicted[block, None]
        direct = row_gains[block, None, :, None] * deviations[:, :, None]
        derivatives = features @ gains.T - (posterior_means[block] @ gains.T)[:, None]
        derivatives -= direct.reshape(derivatives.shape)
        weighted: FloatArray = derivatives * (membership[block] * weights[block, None])[:, :, None]
        return weighted

    influence = np.zeros((len(first_step.likelihoods), means.size))
    own = row_gains[:, :, None] * (values - predicted)[:, None]
    influence[rows] = own.reshape(len(rows), -1) + scores @ gains.T
    gradient = first_step.backpropagate_rows(rows, differentiate_rows)
    return means + center, first_step.compute_covariance(influence, gradient)


def _fit_population(first_step: FirstStep, rows: IntArray) -> _Population:
    """The rows with an outcome may have other proportions than all the fitted rows."""
    weights = first_step.design.weights[rows]
    model = GroupModel(
        first_step.space, first_step.likelihoods[rows], weights, np.zeros(len(rows), np.intp), 1
    )
    estimates = model.fit(ML_JEFFREYS_WEIGHT)
    if (estimates.proportions @ first_step.space.class_map).min() * weights.sum() < 1:
        estimates = model.fit(prior_weight=1.0)  # an empty class would have no mean at all
    membership = model.compute_membership(estimates)
    scores = model.compute_scores(estimates, membership)
    return _Population(
        weights, estimates.proportions[0], membership, scores, estimates.covariance[0]
    )


def _select_basis(
    first_step: FirstStep, rows: IntArray, population: _Population, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the outcome's basis, (component, function), and each row's instruments."""
    space, membership = first_step.space, population.membership
    if space.abilities is None:
        assigned = find_most_probable(membership @ space.class_map)
        if len(np.unique(assigned)) == space.n_classes:
            return space.class_map, np.eye(space.n_classes)[assigned]
        return space.class_map, membership @ space.class_map  # proportional assignment

    # BIC decides whether the outcome also jumps from one rank to the next.
    weights, roots = population.weights, np.sqrt(population.weights)[:, None]
    sample_size = weights.sum() ** 2 / first_step.design.variance_weights[rows].sum()

    def compute_bic(basis: FloatArray) -> float:
        regressors = membership @ basis * roots
        coefficients = np.linalg.lstsq(regressors.T @ regressors, regressors.T @ (values * roots))
        squares = np.sum((values * roots - regressors @ coefficients[0]) ** 2, axis=0)
        penalty = basis.shape[1] * len(squares) * math.log(sample_size)
        return float(sample_size * compute_log(squares).sum() + penalty)

    smooth = space.build_polynomials(_OUTCOME_DEGREE)
    reliabilities = np.diag(np.linalg.qr(membership @ smooth * roots, "r")) ** 2 / weights.sum()
    smooth = smooth[:, : max(np.logical_and.accumulate(reliabilities > _MIN_RELIABILITY).sum(), 2)]
    basis = min(smooth, np.hstack([smooth, space.class_map[:, 1:]]), key=compute_bic)
    return basis, membership @ basis
