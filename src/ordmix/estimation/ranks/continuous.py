"""Fitting a continuous ability: the prior's scales, the reliability, the bands, and the mode."""

from dataclasses import replace

import numpy as np

from ordmix.common.numerics import subsample_weights
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import build_fit_state
from ordmix.estimation.ranks.curve_fitting import (
    CurveFit,
    estimate_hyperparameters,
    evaluate_coordinates,
    initialize_curves,
    start_em_run,
)
from ordmix.estimation.state import FitState, Optimum
from ordmix.inference.em import StoppingCriteria
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.multistart import record_run
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.problem import Problem
from ordmix.models.rank.specification import RankSpecification

NODE_COUNT = 32  # the central nodes are 0.14 standard deviations apart
_MAX_COARSE_RELIABILITY = 0.98  # at which the standard error of an ability is that distance
_MAX_COARSE_RANKS = 16  # beyond which a central band is narrower than it
_LENGTH_TOLERANCE = 1e-9  # times the square of the answers per person
_SAMPLE_SIZE = 20_000  # rows from which the hyperparameters of larger data are estimated


def fit_pilot(specification: RankSpecification, problem: Problem) -> CurveFit:
    """Estimate the hyperparameters, and the curves to a loose tolerance."""
    if (scale := specification.anchor_scale) is None:
        scale = AbilityScale.from_grid(NODE_COUNT).with_bands(specification.class_count)
    specification = replace(specification, scale=scale)
    start = initialize_curves(specification, problem, _subsample_patterns(problem.patterns))
    return estimate_hyperparameters(start, problem)


def estimate_continuous(
    pilot: CurveFit, problem: Problem, reliability: float, options: FitOptions
) -> FitState:
    """Cut the ability into `problem.classes`, and run EM to convergence from `pilot`."""
    specification = pilot.specification.with_class_count(len(problem.classes))
    specification = _build_bands(specification, problem, reliability)
    start = evaluate_coordinates(pilot, specification, problem, problem.patterns)
    criteria, rng = _choose_criteria(problem, options), np.random.default_rng(options.random_seed)
    best = start_em_run(start).run_iterations(criteria)
    records = [record_run("first", best)]
    for _ in range((options.n_starts or 1) - 1):
        run = start_em_run(_add_slope_noise(start, rng)).run_iterations(criteria)
        records.append(record_run("random", run))
        best = run if run.objective > best.objective else best

    fit, structural = start._replace(state=best.state), start.mixture.structural
    shared_count = min(fit.curves.size, 1)  # the mean slope; the shared shape is mostly prior
    return build_fit_state(
        specification,
        problem,
        best.state,
        structural.get_variables(best.state.structural)["proportions"],
        Optimum(specification, problem, start.mixture, best.state, []),
        method="map",
        parameter_count=round(fit.count_effective_parameters(), 1) + shared_count + structural.size,
        stop_reason=best.outcome,
        history=tuple(best.history),
        runs=tuple(records),
    )


def _choose_criteria(problem: Problem, options: FitOptions) -> StoppingCriteria:
    """On a very long test, EM needs thousands of steps for a shared shape that changes no rank."""
    criteria = options.build_stopping_criteria(problem)
    floor = _LENGTH_TOLERANCE * (problem.answer_count / problem.person_count) ** 2
    return (
        criteria
        if options.tolerance
        else criteria._replace(tolerance=max(criteria.tolerance, floor))
    )


def _build_bands(
    specification: RankSpecification, problem: Problem, reliability: float
) -> RankSpecification:
    """Anchors bring their bands. Otherwise a sharp test, or many ranks, get a finer grid."""
    pilot_scale, rank_count = specification.require_scale(), len(problem.classes)
    if specification.anchor_scale is not None:
        return replace(specification, scale=replace(pilot_scale, reliability=reliability))
    is_fine = reliability > _MAX_COARSE_RELIABILITY or rank_count > _MAX_COARSE_RANKS
    grid = AbilityScale.from_grid(NODE_COUNT * (1 + is_fine))
    adjustment = specification.adjustment
    if adjustment is not None:
        adjustment = np.interp(grid.abilities, pilot_scale.abilities, adjustment)
    scale = grid.with_bands(rank_count, reliability, problem.person_count)
    return replace(specification, scale=scale, adjustment=adjustment)


def _add_slope_noise(fit: CurveFit, rng: np.random.Generator) -> CurveFit:
    """Add a draw from the prior to each item's own slope coefficients."""
    curves, x = fit.curves, fit.state.measurement.parameters.copy()
    x[curves.slope_indices] += rng.normal(0, curves.item_scales, curves.slope_indices.shape)
    return fit._replace(state=fit.mixture.e_step(curves.build_estimate(x), fit.state.structural))


def _subsample_patterns(patterns: Patterns) -> Patterns:
    """Return a systematic sample, by weight, of very many patterns."""
    if len(patterns) <= 2 * _SAMPLE_SIZE:
        return patterns
    weights = subsample_weights(patterns.weights, _SAMPLE_SIZE)
    rows = np.flatnonzero(weights)
    return patterns.take_patterns(rows, weights[rows])
