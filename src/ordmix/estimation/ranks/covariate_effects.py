"""Ordered covariate effects, as a second step with the answer probabilities held fixed.

This is the two-step estimator of Bakk and Kuha (2018). No covariate can change a rank, even
through the item parameters.
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import build_fit_state
from ordmix.estimation.state import FitState, Optimum
from ordmix.inference.em import EMRun
from ordmix.inference.mixture import Estimate, Mixture, Submodel
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.problem import Problem
from ordmix.models.rank.ability_distribution import AbilityDistribution
from ordmix.models.rank.population_effects import build_adjustment_effect, build_term_effects
from ordmix.models.rank.specification import RankSpecification


class _FixedMeasurement:
    """The part of a submodel that EM calls, for parameters that are not estimated."""

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        return previous


def estimate_covariate_effects(
    first_step: FitState, problem: Problem, options: FitOptions
) -> FitState:
    """Add the covariates of `problem`, which has a population design, to a fit without them."""
    assert first_step.optimum is not None
    specification = cast(RankSpecification, first_step.specification)
    scale = specification.scale or AbilityScale.from_proportions(first_step.proportions)
    specification, use_prior = replace(specification, scale=scale), options.method == "map"
    first_state, patterns = first_step.optimum.state, problem.patterns

    offset = np.zeros((1 + patterns.group_design.shape[1], len(scale.abilities)))
    offset[0] = (
        first_state.structural.parameters[0] if scale.is_continuous else np.log(scale.weights)
    )
    effects = build_term_effects(scale, problem, specification.model.prior, use_prior)
    effects.append(build_adjustment_effect(scale, len(offset) - 1))
    random_labels = specification.uses_labels_in_proportions(problem)
    distribution = AbilityDistribution(patterns, scale, offset, effects, random_labels)
    conditional = Mixture(patterns, cast(Submodel, _FixedMeasurement()), distribution, True)
    start = conditional.e_step(first_state.measurement, distribution.initialize_estimate())
    run = EMRun(conditional, start.counts, start.measurement, start.structural)
    run.run_iterations(options.build_stopping_criteria(problem))

    specification = replace(specification, adjustment=run.state.structural.parameters[-1])
    structural = specification.build_distribution(problem, patterns, use_prior)
    mixture = Mixture(patterns, first_step.optimum.mixture.measurement, structural, True)
    estimate = structural.build_estimate(structural.compute_coordinates(run.state.structural))
    state, record = mixture.e_step(first_state.measurement, estimate), first_step.record
    added_count = structural.size - first_step.optimum.mixture.structural.size
    record_fields: dict[str, Any] = {
        "method": record.method,
        "parameter_count": record.parameter_count + added_count,
        "stop_reason": run.outcome if record.converged else record.stop_reason,
        "history": tuple(value + state.objective - run.objective for value in run.history),
        "runs": record.runs,
    }
    optimum = Optimum(specification, problem, mixture, state, [])
    return build_fit_state(
        specification, problem, state, first_step.proportions, optimum, **record_fields
    )
