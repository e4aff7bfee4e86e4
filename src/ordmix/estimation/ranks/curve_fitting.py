"""EM for item curves, with empirical Bayes updates of the prior between its runs."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.em import EMRun, StoppingCriteria
from ordmix.inference.kernels.e_step import compute_memberships, split_counts
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.mixture import EMState, Mixture
from ordmix.models.problem import Problem
from ordmix.models.rank.ability_distribution import AbilityDistribution
from ordmix.models.rank.curves import CurveMeasurement
from ordmix.models.rank.specification import RankSpecification

_MAX_ROUNDS = 20
_ROUND_CRITERIA = StoppingCriteria(tolerance=0.3, max_passes=8)
_SCALE_UPDATES = 3  # in each round, on the same counts
_SCALE_TOLERANCE = 0.05  # on the logarithm of a prior scale
_MAX_RELIABILITY = 0.999


class CurveFit(NamedTuple):
    """An EM state, with a specification that holds the estimated hyperparameters."""

    specification: RankSpecification
    mixture: Mixture
    state: EMState

    @property
    def curves(self) -> CurveMeasurement:
        return cast(CurveMeasurement, self.mixture.measurement)

    @property
    def answer_counts(self) -> FloatArray:
        return split_counts(self.state.counts, self.state.measurement.table.shape)[0]

    def count_effective_parameters(self) -> float:
        """Count the item coordinates, each by the share of it that the data determine."""
        shares = self.curves.compute_data_shares(self.answer_counts, self.state.measurement)
        return float(shares.sum())

    def compute_membership(self) -> FloatArray:
        """Return each pattern's posterior over the components."""
        tables = self.state.measurement.table, self.state.structural.table
        return compute_memberships(self.mixture.patterns.packed, *tables).membership


def initialize_curves(
    specification: RankSpecification,
    problem: Problem,
    patterns: Patterns,
    answer_counts: FloatArray | None = None,
) -> CurveFit:
    """Start from `answer_counts`, or from curves of slope 1 that match the answer frequencies."""
    mixture = specification.build_mixture(problem, patterns, use_prior=True)
    curves = mixture.measurement.initialize_estimate()
    distribution = mixture.structural.initialize_estimate()
    if answer_counts is None:
        counts = split_counts(mixture.e_step(curves, distribution).counts, curves.table.shape)[0]
        joint = curves.table * specification.require_scale().weights
        joint /= np.maximum(joint.sum(axis=2, keepdims=True), np.finfo(float).tiny)
        answer_counts = counts.sum(axis=2, keepdims=True) * joint
    curves = mixture.measurement.m_step(answer_counts, curves)
    return CurveFit(specification, mixture, mixture.e_step(curves, distribution))


def evaluate_coordinates(
    fit: CurveFit, specification: RankSpecification, problem: Problem, patterns: Patterns
) -> CurveFit:
    """Evaluate the coordinates of `fit` on other patterns, another grid or other bands."""
    mixture = specification.build_mixture(problem, patterns, use_prior=True)
    densities = mixture.compute_densities(fit.mixture.compute_coordinates(fit.state))
    return CurveFit(specification, mixture, mixture.e_step(*(d.estimate for d in densities)))


def start_em_run(fit: CurveFit) -> EMRun:
    return EMRun(fit.mixture, fit.state.counts, fit.state.measurement, fit.state.structural)


def estimate_hyperparameters(
    fit: CurveFit, problem: Problem, max_rounds: int = _MAX_ROUNDS
) -> CurveFit:
    """Alternate short EM runs with updates of the item scales and the booklets' adjustment."""
    for _ in range(max_rounds):
        run = start_em_run(fit).run_iterations(_ROUND_CRITERIA)
        previous_scales = fit.curves.item_scales
        fit = _update_hyperparameters(fit._replace(state=run.state), problem)
        change = np.abs(np.log(fit.curves.item_scales / previous_scales)).max(initial=0.0)
        if change < _SCALE_TOLERANCE and run.outcome == "converged":
            break
    return fit


def estimate_reliability(fit: CurveFit) -> float:
    """Return the share of the ability variance that the answers alone explain."""
    scale, patterns = fit.specification.require_scale(), fit.mixture.patterns
    population = np.exp(fit.state.structural.parameters[0])
    population /= population.sum()
    prior = np.tile(population, (len(patterns.group_labels), 1))
    scores = compute_memberships(patterns.packed, fit.state.measurement.table, prior)
    squares = scale.abilities**2 + scale.rounding_variances
    variances = scores.membership @ squares - (scores.membership @ scale.abilities) ** 2
    total_variance = population @ squares - (population @ scale.abilities) ** 2
    reliability = 1 - np.average(variances, weights=patterns.weights) / total_variance
    return float(np.clip(reliability, 1 - _MAX_RELIABILITY, _MAX_RELIABILITY))


def _update_hyperparameters(fit: CurveFit, problem: Problem) -> CurveFit:
    curves, counts, estimate = fit.curves, fit.answer_counts, fit.state.measurement
    for _ in range(_SCALE_UPDATES if curves.size else 0):
        curves = curves.with_item_scales(curves.estimate_item_scales(counts, estimate))
        estimate = curves.m_step(counts, estimate)
    specification = replace(fit.specification, item_scales=curves.item_scales)
    structural, distribution = fit.mixture.structural, fit.state.structural
    if problem.population_design is not None:
        x, patterns = structural.compute_coordinates(distribution), fit.mixture.patterns
        adjustment = cast(AbilityDistribution, structural).match_population(distribution)
        specification = replace(specification, adjustment=adjustment)
        structural = specification.build_distribution(problem, patterns)
        distribution = structural.build_estimate(x)
    mixture = replace(fit.mixture, measurement=curves, structural=structural)
    return CurveFit(specification, mixture, mixture.e_step(estimate, distribution))
