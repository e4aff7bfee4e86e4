"""The effects of an `AbilityDistribution`, and the variables that report them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.mixture import ML_PRIOR_WEIGHT
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.contrasts import build_contrasts
from ordmix.models.priors import Prior
from ordmix.models.problem import Problem
from ordmix.models.rank.ability_distribution import AbilityDistribution, Effect
from ordmix.models.variables import Variable

# Prior standard deviations. A group with the coefficients (shift, spread) has the variance
# 1 / (1 - spread), and a mean of shift times that, if the reference is standard normal.
_SHIFT_SCALE = 2.0
_SPREAD_SCALE = 0.5
_ADJUSTMENT_SCALE = 10.0  # only keeps the estimate finite
_ADJUSTMENT_DEGREE = 4


def build_population_effects(scale: AbilityScale, prior: Prior, use_prior: bool) -> list[Effect]:
    """Build the effects of a population whose distribution is estimated."""
    row = np.zeros(1, np.int64)
    if scale.is_continuous:
        return _build_group_effects("population", scale, row)
    # The normal approximation of the Dirichlet prior, from the expansion of the trigamma function.
    deviation = _adjust_prior_scale((prior.proportions - 0.5) ** -0.5, use_prior)
    return [Effect("proportion_contrast", row, build_contrasts(len(scale.abilities)).T, deviation)]


def build_term_effects(
    scale: AbilityScale, problem: Problem, prior: Prior, use_prior: bool
) -> list[Effect]:
    """Build the effects of the covariates and the booklets."""
    term_count = len(problem.covariates.terms) if problem.covariates else 0
    deviation = _adjust_prior_scale(prior.covariate_effect, use_prior)
    rows = 1 + np.arange(term_count + _count_booklets(problem))
    covariates = Effect(
        "standard_covariate_effect", rows[:term_count], scale.abilities[None], deviation
    )
    return [covariates, *_build_group_effects("booklet", scale, rows[term_count:])]


def build_adjustment_effect(scale: AbilityScale, row: int) -> Effect:
    """Build an effect that lets the average of the groups match the population."""
    if scale.is_continuous:
        features = scale.abilities ** np.arange(1, _ADJUSTMENT_DEGREE + 1)[:, None]
    else:
        features = build_contrasts(len(scale.abilities)).T
    return Effect("adjustment", np.array([row]), features, _ADJUSTMENT_SCALE)


def declare_population_variables(problem: Problem) -> list[Variable]:
    terms = pd.Index(problem.covariates.terms if problem.covariates else [], name="covariate")
    booklets = pd.Index(range(1, _count_booklets(problem) + 1), name="booklet")
    contrasts = pd.Index(range(1, len(problem.classes)), name="rank_contrast")
    population = pd.Index(["population"], name="group")
    return [
        Variable("proportions", (problem.classes,), "proportion", is_probability=True),
        Variable("ability_mean", (population,), "ability_mean"),
        Variable("ability_sd", (population,), "ability_sd"),
        Variable("covariate_effect", (terms,), "covariate_effect"),
        Variable("standard_covariate_effect", (terms,)),
        Variable("population_shift", (population,)),
        Variable("population_spread", (population,)),
        Variable("proportion_contrast", (contrasts,)),
        Variable("booklet_shift", (booklets,)),
        Variable("booklet_spread", (booklets,)),
    ]


def derive_population_variables(
    distribution: AbilityDistribution,
    problem: Problem,
    values: dict[str, Any],
    population: Any,
    probabilities: Any,
) -> dict[str, Any]:
    """Return the reported variables, from NumPy or PyTensor `values` of the effects.

    `population` and `probabilities`, by group, are distributions over the components. A covariate's
    effect is the derivative of the mean ability, averaged over the people. In an exponential
    family, that is the coefficient times the variance.
    """
    abilities, derived = distribution.scale.abilities, {}
    if "population_shift" in values:
        derived["ability_mean"] = population[None] @ abilities
        derived["ability_sd"] = _compute_variances(population[None], abilities) ** 0.5
    if problem.covariates is not None:
        shares = distribution.weights / distribution.weights.sum()
        variance = _compute_variances(probabilities, abilities) @ shares
        effect = values["standard_covariate_effect"] * variance
        derived["covariate_effect"] = effect / problem.covariates.scale
    return derived


def _compute_variances(probabilities: Any, abilities: FloatArray) -> Any:
    return probabilities @ abilities**2 - (probabilities @ abilities) ** 2


def _count_booklets(problem: Problem) -> int:
    return len(problem.population_design.booklets) if problem.population_design else 0


def _build_group_effects(name: str, scale: AbilityScale, rows: IntArray) -> list[Effect]:
    return [
        Effect(f"{name}_shift", rows, scale.abilities[None], _SHIFT_SCALE),
        Effect(f"{name}_spread", rows, scale.abilities[None] ** 2 / 2, _SPREAD_SCALE),
    ]


def _adjust_prior_scale(deviation: float, use_prior: bool) -> float:
    return deviation if use_prior else deviation / math.sqrt(ML_PRIOR_WEIGHT)
