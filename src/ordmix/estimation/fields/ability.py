"""The steps that follow the search: given its fields, a biclustering is a latent rank model."""

import math
from dataclasses import replace
from typing import cast

from ordmix.estimation.fields.selection import compare_candidates
from ordmix.estimation.options import FitOptions
from ordmix.estimation.ranks.curve_fitting import CurveFit
from ordmix.estimation.ranks.discreteness import is_discrete_favored
from ordmix.estimation.ranks.pipeline import estimate_ranks
from ordmix.estimation.state import FitState
from ordmix.models.ability_scale import compute_strata
from ordmix.models.fields.specification import BiclusteringSpecification
from ordmix.models.problem import Problem

# Strata are three standard errors apart, so this is the accuracy at the center of one.
_STRATUM_ACCURACY = math.erf(1.5 / math.sqrt(2))


def remove_population(specification: BiclusteringSpecification, problem: Problem) -> Problem:
    """Return `problem` without the terms that describe the population and affect no rank."""
    covariates = None if specification.has_ordered_effects else problem.covariates
    if covariates is problem.covariates and problem.population_design is None:
        return problem
    return problem.with_encoding(covariates=covariates, population_design=None)


def choose_ability(discrete: FitState, n_ranks: int | None, options: FitOptions) -> FitState:
    """Fit a continuous ability, and return it unless the data favor the `discrete` fit.

    Without `n_ranks`, a continuous ability has as many ranks as the test has strata.
    """
    specification = cast(BiclusteringSpecification, discrete.specification)
    problem, optimum = discrete.require_problem(), discrete.optimum
    requested = specification.with_arguments(n_ranks=n_ranks)
    continuous = _refit_ranks(requested, problem, options, is_discrete=False)
    if specification.model.ability == "auto" and specification.favors_discrete is None:
        assert optimum is not None
        fit = CurveFit(specification, optimum.mixture, optimum.state)
        # `_has_separated_ranks` fits many rank counts, so it runs only if it can decide the result.
        if is_discrete_favored(fit, (continuous.record.aic - discrete.record.aic) / 2) or (
            is_discrete_favored(fit, math.inf)
            and _has_separated_ranks(discrete, continuous, requested, options)
        ):
            return discrete
    return replace(continuous, record=replace(continuous.record, runs=discrete.record.runs))


def add_covariates(state: FitState, problem: Problem, options: FitOptions) -> FitState:
    """Refit `state` with the ordered effects of the covariates in `problem`."""
    specification = cast(BiclusteringSpecification, state.specification)
    problem = replace(
        state.require_problem(), covariates=problem.covariates, population_design=None
    )
    problem = problem.with_responses(problem.responses)
    return _refit_ranks(specification, problem, options, not specification.is_continuous)


def _has_separated_ranks(
    discrete: FitState,
    continuous: FitState,
    requested: BiclusteringSpecification,
    options: FitOptions,
) -> bool:
    """Return whether the criterion supports more distinct ranks than a continuous ability allows.

    Curves imitate steps with fewer parameters than free profiles have, so AIC can miss this.
    """
    scale, count = continuous.scorer.scale, len(discrete.classes)
    strata = compute_strata(scale.reliability or 0.0) if scale else 1.0
    if count <= strata or discrete.classification.accuracy < _STRATUM_ACCURACY:
        return False
    problem, field_count = discrete.require_problem(), requested.model.n_fields or 1
    if requested.model.n_ranks is None or problem.label_counts.any():
        return requested.model.n_ranks is None
    free = requested.clear_estimates().with_arguments(n_ranks=None)
    candidates = compare_candidates(free, problem, options, range(field_count, field_count + 1))
    return candidates[0].n_ranks >= count


def _refit_ranks(
    specification: BiclusteringSpecification,
    problem: Problem,
    options: FitOptions,
    is_discrete: bool,
) -> FitState:
    state = estimate_ranks(replace(specification, favors_discrete=is_discrete), problem, options)
    fitted = cast(BiclusteringSpecification, state.specification)
    undecided = replace(fitted, favors_discrete=specification.favors_discrete)
    return replace(state, specification=undecided)
