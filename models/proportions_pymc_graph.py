"""The prior of `ProportionsSubmodel` in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ordmix.models.priors import Prior
from ordmix.models.problem import Problem
from ordmix.models.proportions import ProportionsSubmodel, rescale_effects


def build_proportion_logits(problem: Problem, structural: ProportionsSubmodel, prior: Prior) -> Any:
    """Create the variables of the proportions, and return the logits, (1 + term, class)."""
    dim, class_count = problem.classes.name, structural.n_classes
    has_effects = problem.covariates is not None and class_count > 1
    baseline = structural.fixed
    if baseline is None:
        name = "baseline_proportions" if has_effects else "proportions"
        baseline = pm.Dirichlet(name, np.full(class_count, float(prior.proportions)), dims=dim)
    if problem.covariates is None or not has_effects:
        return pt.concatenate([pt.log(baseline)[None], np.zeros((structural.n_terms, class_count))])

    dims = ("covariate", dim)
    effect = pm.ZeroSumNormal("standard_covariate_effect", prior.covariate_effect, dims=dims)
    in_user_units = rescale_effects(baseline, effect, problem.covariates, pt)
    pm.Deterministic("covariate_effect", in_user_units["covariate_effect"], dims=dims)
    pm.Deterministic("intercept", in_user_units["intercept"], dims=dim)
    logits = pt.concatenate([pt.log(baseline)[None], effect])
    probabilities = build_class_probabilities(logits, structural.design)
    group_weights = structural.weights / structural.weights.sum()
    pm.Deterministic("proportions", pt.dot(group_weights, probabilities), dims=dim)
    return logits


def build_class_probabilities(logits: Any, design: Any) -> Any:
    """Build the graph of `compute_class_probabilities`."""
    return pt.special.softmax(logits[0] + pt.dot(design, logits[1:]), axis=-1)
