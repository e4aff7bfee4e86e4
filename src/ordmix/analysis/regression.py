"""Odds ratios of class membership for covariates, with the classes held fixed."""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from ordmix.analysis.estimates import add_wald_tests
from ordmix.analysis.second_step import get_first_step
from ordmix.analysis.study_columns import select_complete_rows
from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import IdentificationWarning, emit_warning
from ordmix.common.formatting import format_value, format_values
from ordmix.data import CovariateCoding
from ordmix.estimation.parameter_table import build_estimate_table
from ordmix.estimation.state import FitState
from ordmix.inference.batched_newton import invert_information
from ordmix.inference.latent_space import compute_posterior
from ordmix.inference.membership_regression import MembershipRegression

INTERCEPT = "intercept"
MAX_COEFFICIENTS = 1_000
_MAX_STANDARD_ERROR = 10.0  # logits for one standard deviation of a term; more means separation


class _Effect(NamedTuple):
    """The columns of the design that one Wald test covers: a covariate, or an interaction."""

    terms: list[str]
    values: FloatArray  # (row, term), in the user's units


def regress_membership(
    state: FitState,
    covariates: Any,
    reference: Hashable | None,
    interactions: Sequence[Sequence[Hashable] | str],
) -> pd.DataFrame:
    """Return the table of `Result.regress_membership`."""
    first_step, reference_index = get_first_step(state), _find_reference(state, reference)
    space, design = first_step.space, first_step.design
    frame = state.responses.resolve_columns(covariates, "covariates")
    rows, n_excluded = select_complete_rows(state, frame, "covariates")
    weights = design.weights[rows]
    effects = _build_effects(frame.iloc[rows], weights, interactions)
    terms = [term for effect in effects for term in effect.terms]
    if (count := len(terms) * space.effect_features.shape[1]) > MAX_COEFFICIENTS:
        raise ValueError(
            f"`covariates` need {count:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. Merge "
            "levels, or use `compare_groups` for a column with many levels."
        )
    raw = pd.DataFrame(np.hstack([effect.values for effect in effects]), columns=terms)
    standard = CovariateCoding.from_frame(raw, weights)  # rejects constant and collinear terms
    model = MembershipRegression(
        space, first_step.likelihoods[rows], weights, standard.build_design(raw)
    )

    parameters, information = model.fit()
    inverse = invert_information(information)
    priors = model.compute_priors(parameters, model.terms)
    membership, _ = compute_posterior(priors, model.likelihoods)
    influence = np.zeros((len(design.weights), len(parameters)))
    influence[rows] = model.compute_scores(priors, membership) @ inverse
    gradient = first_step.backpropagate_rows(
        rows, lambda block: model.differentiate_scores(membership, block)
    )
    covariance = first_step.compute_covariance(influence, gradient @ inverse)
    covariance += inverse * model.precisions @ inverse
    _warn_of_separation(covariance, model.n_intercepts, terms)

    log_odds, jacobian = _compute_log_odds(model, parameters, standard)
    others = np.flatnonzero(np.arange(space.n_classes) != reference_index)
    log_odds = (log_odds[others] - log_odds[reference_index]).ravel()
    jacobian = (jacobian[others] - jacobian[reference_index]).reshape(len(log_odds), -1)
    errors = np.sqrt(np.maximum(np.vecdot(jacobian @ covariance, jacobian), 1e-300))
    radius = design.critical_value * errors
    odds, lower, upper = np.exp(np.minimum([log_odds, log_odds - radius, log_odds + radius], 700))
    index = pd.MultiIndex.from_product(
        [state.classes[others], pd.Index([INTERCEPT, *terms], name="term")]
    )
    table = build_estimate_table(index, odds, odds * errors, lower, upper)
    table["p_value"] = 2 * scipy.special.stdtr(design.degrees_of_freedom, -abs(log_odds / errors))
    table["log_odds"], table["log_odds_std_error"] = log_odds, errors

    slope_indices = np.arange(model.n_intercepts, len(parameters)).reshape(-1, len(terms))
    ends = np.cumsum([len(effect.terms) for effect in effects])
    tests = [design.compute_wald_test(np.array([np.nan]), np.eye(1))._replace(df=0)]
    for indices in np.split(slope_indices, ends[:-1], axis=1):
        tested = indices.ravel()
        test = design.compute_wald_test(parameters[tested], covariance[np.ix_(tested, tested)])
        tests += [test] * indices.shape[1]
    table = add_wald_tests(table, tests * len(others))
    table.attrs |= {"n_excluded": n_excluded, "reference": state.classes.tolist()[reference_index]}
    return table


def _find_reference(state: FitState, reference: Hashable | None) -> int:
    names = [str(name) for name in state.classes]
    if reference is not None and str(reference) not in names:
        raise ValueError(
            f"`reference` must be one of {format_values(state.classes.tolist())}, not "
            f"{format_value(reference)}."
        )
    return 0 if reference is None else names.index(str(reference))


def _build_effects(
    frame: pd.DataFrame, weights: FloatArray, interactions: Sequence[Sequence[Hashable] | str]
) -> list[_Effect]:
    main_effects = {}
    for name in frame.columns:
        coding = CovariateCoding.from_frame(frame[[name]], weights)
        values = coding.build_design(frame[[name]]) * coding.scale + coding.centre
        main_effects[str(name)] = _Effect(list(coding.terms), values.round(12))
    effects = list(main_effects.values())
    for interaction in [interactions] if isinstance(interactions, str) else interactions:
        parts = interaction.split(":") if isinstance(interaction, str) else interaction
        names = [str(part) for part in parts]
        if len(names) < 2 or not set(names) <= set(main_effects):
            raise ValueError(
                f"Each of `interactions` must name two or more of the `covariates` "
                f"{format_values(main_effects)}, as in 'a:b', not {interaction!r}."
            )
        effects.append(reduce(_multiply_effects, [main_effects[name] for name in names]))
    return effects


def _multiply_effects(first: _Effect, second: _Effect) -> _Effect:
    terms = [f"{a}:{b}" for a in first.terms for b in second.terms]
    if len(terms) > MAX_COEFFICIENTS:
        raise ValueError(
            f"`interactions` such as {terms[0]!r} need {len(terms):,} terms; the limit is "
            f"{MAX_COEFFICIENTS:,}. Merge levels."
        )
    products = first.values[:, :, None] * second.values[:, None]
    return _Effect(terms, products.reshape(len(products), -1))


def _compute_log_odds(
    model: MembershipRegression, parameters: FloatArray, standard: CovariateCoding
) -> tuple[FloatArray, FloatArray]:
    """Each class's log probability as a linear function of the terms in the user's units.

    Returns the coefficients (class, 1 + term), up to a constant in each column, and their Jacobian
    in `parameters`. The function is exact for discrete classes. For bands of a continuous ability
    it is the tangent at the mean of the covariates.
    """
    space, n_terms, n_intercepts = model.space, len(standard.scale), model.n_intercepts
    proportions = model.compute_priors(parameters, np.zeros((1, n_terms)))[0]
    within, features = space.compute_within_class(proportions), space.distribution_features
    slopes = parameters[n_intercepts:].reshape(-1, n_terms) / standard.scale
    effects = space.effect_features @ slopes  # (component, term)
    class_effects = within @ effects

    by_intercept = np.einsum("rc,rct,cf->rtf", within, effects - class_effects[:, None], features)
    by_slope = np.kron(within @ space.effect_features, np.diag(1 / standard.scale))
    jacobian = np.dstack([by_intercept, by_slope.reshape(space.n_classes, n_terms, -1)])
    intercepts = np.log(proportions @ space.class_map) - class_effects @ standard.centre
    intercept_jacobian = -standard.centre @ jacobian
    intercept_jacobian[:, :n_intercepts] += within @ features
    return (
        np.column_stack([intercepts, class_effects]),
        np.concatenate([intercept_jacobian[:, None], jacobian], axis=1),
    )


def _warn_of_separation(covariance: FloatArray, n_intercepts: int, terms: list[str]) -> None:
    variances = np.diag(covariance)[n_intercepts:].reshape(-1, len(terms)).max(axis=0)
    if separated := [
        t for t, v in zip(terms, variances, strict=True) if v > _MAX_STANDARD_ERROR**2
    ]:
        emit_warning(
            IdentificationWarning(
                f"Some odds ratios of {format_values(separated)} are not determined, because a "
                "class is empty at some values of `covariates`. Merge levels or fit fewer classes."
            )
        )
