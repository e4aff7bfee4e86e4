"""The item curves and the ability distribution in PyMC, as ordinary tensor operations."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ordmix.models.problem import Problem
from ordmix.models.rank.ability_distribution import AbilityDistribution
from ordmix.models.rank.curves import CurveMeasurement
from ordmix.models.rank.population_effects import (
    declare_population_variables,
    derive_population_variables,
)

_CURVE_DIMS = {
    "shared_log_slope": ("slope_term",),
    "item_log_slope": ("curve", "slope_term"),
    "mean_threshold": ("curve",),
    "log_threshold_gap": ("threshold_gap",),
}


def build_curve_table(curves: CurveMeasurement) -> Any:
    """Create the curves' variables, and return the table (item, category, component)."""
    offsets, basis, spacing, anchored = curves.layout
    if not curves.size:
        return pt.as_tensor(anchored)
    values = {}
    for name, indices in curves.variable_indices.items():
        if indices.size:
            sigma = curves.precision[indices] ** -0.5
            values[name] = pm.Normal(name, 0, sigma, dims=_CURVE_DIMS[name])

    log_slopes = (values["shared_log_slope"] + values["item_log_slope"]) @ basis
    cumulative = np.triu(np.ones((len(spacing), len(spacing) + 1)), k=1)
    margin = cumulative.shape[1] // 4
    cumulative -= cumulative[:, margin : cumulative.shape[1] - margin].mean(axis=1, keepdims=True)
    levels = (pt.exp(log_slopes) * spacing) @ cumulative

    boundary_counts = np.diff(offsets)[curves.is_free] - len(basis)
    exists = np.arange(anchored.shape[1] - 1) < boundary_counts[:, None]
    thresholds, gap_factors = values["mean_threshold"][:, None] * exists, pt.ones(exists.shape)
    if "log_threshold_gap" in values:
        items, boundaries = exists[:, 1:].nonzero()
        gaps = pt.exp(values["log_threshold_gap"])
        distances = pt.zeros(exists.shape)[items, boundaries + 1].set(gaps).cumsum(axis=1) * exists
        thresholds += distances.sum(axis=1, keepdims=True) / boundary_counts[:, None] - distances
        gap_factors = gap_factors[items, boundaries + 1].set(-pt.expm1(-gaps))

    # As in the kernel, a category's probability is a product, which cannot cancel.
    logits = thresholds[:, :, None] + levels[:, None]
    ones = np.ones((len(exists), 1, len(spacing) + 1))
    above = pt.sigmoid(logits) * exists[:, :, None]
    below = pt.where(exists[:, :, None], pt.sigmoid(-logits) * gap_factors[:, :, None], 1.0)
    table = pt.concatenate([ones, above], axis=1) * pt.concatenate([below, ones], axis=1)
    if curves.is_free.all():
        return table
    return pt.as_tensor(anchored)[np.flatnonzero(curves.is_free)].set(table)


def build_distribution_logits(distribution: AbilityDistribution, problem: Problem) -> Any:
    """Create the effects' variables, and return the logits (1 + term, component)."""
    dims = {
        variable.name: tuple(axis.name for axis in variable.axes)
        for variable in declare_population_variables(problem)
    }
    logits, values = pt.as_tensor(distribution.offset), {}
    for effect in distribution.effects:
        values[effect.name] = pm.Normal(effect.name, 0, effect.scale, dims=dims[effect.name])
        coefficients = values[effect.name].reshape((len(effect.rows), len(effect.features)))
        logits = logits[effect.rows].inc(coefficients @ effect.features)
    population = pt.special.softmax(logits[0], axis=-1)
    terms = np.column_stack([np.ones(len(distribution.design)), distribution.design])
    probabilities = pt.special.softmax(pt.as_tensor(terms) @ logits, axis=-1)

    derived = derive_population_variables(distribution, problem, values, population, probabilities)
    if any(0 in effect.rows for effect in distribution.effects):
        class_map = distribution.scale.class_map
        derived["proportions"] = population if class_map is None else population @ class_map
    for name, value in derived.items():
        pm.Deterministic(name, value, dims=dims[name])
    return logits
