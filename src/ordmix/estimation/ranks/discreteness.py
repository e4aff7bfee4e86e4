"""Whether the data favor discrete ranks over a continuous ability, and how many.

The free discrete model is no valid comparison: it differs from the continuous one in its prior too.
So the discrete candidate is a *step model*, the same pooled curves on one ability for each rank.
It wins if it fits clearly better, and leaves no variation of ability within its ranks.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordmix.estimation.ranks.curve_fitting import (
    CurveFit,
    estimate_hyperparameters,
    initialize_curves,
)
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.problem import Problem

_MIN_EVIDENCE = 3.0  # log units: "strong" on the scale of Kass and Raftery (1995)
_MAX_HETEROGENEITY = 3.09  # the standard normal quantile at 0.999
_RANKS_PER_STRATUM = 1.5  # 10 ranks that are told apart without error have 6.8 strata
_MAX_COUNT, _MIN_RANK_SIZE = 12, 10  # bound the search for a count
_PRUNING_MARGIN = 0.03  # log units per person that a step model may lag after its first round
_MIN_PRUNING_MARGIN = 20.0


class _StepModel(NamedTuple):
    fit: CurveFit
    evidence: float  # its log likelihood ratio to the continuous model
    criterion: float  # `evidence`, minus BIC's penalty for the ranks' locations


def find_discrete_count(continuous: CurveFit, problem: Problem, strata: float) -> int | None:
    """Return `n_ranks`, or else the count with the best BIC, if the data favor discrete ranks."""
    baseline, requested = _score_fit(continuous), continuous.specification.model.n_ranks
    best_count = requested or 2
    best = _fit_step_model(continuous, problem, best_count, baseline)
    max_count = min(_MAX_COUNT, continuous.mixture.patterns.weights.sum() // _MIN_RANK_SIZE)
    for count in () if requested else range(3, int(max_count) + 1):
        is_improving = best.evidence > 0 and best_count == count - 1
        if count > _RANKS_PER_STRATUM * strata + 1 and not is_improving:
            break
        model = _fit_step_model(continuous, problem, count, baseline)
        if model.criterion > best.criterion:
            best, best_count = model, count
    return best_count if is_discrete_favored(best.fit, best.evidence) else None


def is_discrete_favored(fit: CurveFit, evidence: float) -> bool:
    """Judge a discrete `fit` that exceeds the continuous one by `evidence` log units.

    Free profiles overstate their certainty in proportion to their parameters per person. The
    required evidence grows with that cost of a wrong decision.
    """
    patterns, rank_count = fit.mixture.patterns, fit.state.measurement.table.shape[-1]
    parameter_count = rank_count * (patterns.packed.n_categories - 1).sum()
    threshold = _MIN_EVIDENCE * (1 + parameter_count / patterns.weights.sum())
    return bool(evidence > threshold) and compute_random_effect_z(fit) < _MAX_HETEROGENEITY


def compute_random_effect_z(fit: CurveFit) -> float:
    """Return the score statistic, as a z value, for a random effect within the components."""
    patterns, table = fit.mixture.patterns, fit.state.measurement.table
    means = np.arange(table.shape[1]) @ table
    answered, values = (patterns.codes >= 0) * 1.0, np.maximum(patterns.codes, 0) * 1.0
    sums = values.sum(axis=1, keepdims=True) - answered @ means
    squares = (values**2).sum(axis=1, keepdims=True) - 2 * values @ means + answered @ means**2
    products = (fit.compute_membership() * (sums**2 - squares)).sum(axis=1)
    return float(patterns.weights @ products / math.sqrt(patterns.weights @ products**2 or 1.0))


def _score_fit(fit: CurveFit) -> float:
    """Estimate the log-likelihood at the true parameters: fitting each one adds a half."""
    return fit.state.log_likelihood - fit.count_effective_parameters() / 2


def _fit_step_model(
    continuous: CurveFit, problem: Problem, rank_count: int, baseline: float
) -> _StepModel:
    patterns = continuous.mixture.patterns
    bands = continuous.specification.require_scale().with_bands(rank_count).class_map
    specification = replace(
        continuous.specification,
        scale=AbilityScale.from_rank_count(rank_count),
        item_scales=continuous.curves.item_scales[: rank_count - 1],
    )
    assert bands is not None
    fit = initialize_curves(specification, problem, patterns, continuous.answer_counts @ bands)
    fit = estimate_hyperparameters(fit, problem, max_rounds=1)
    person_count = patterns.weights.sum()
    evidence = _score_fit(fit) - baseline
    if evidence > -max(_PRUNING_MARGIN * person_count, _MIN_PRUNING_MARGIN):
        fit = estimate_hyperparameters(fit, problem)
        evidence = _score_fit(fit) - baseline
    return _StepModel(fit, evidence, evidence - rank_count * math.log(max(person_count, 1)) / 2)
