"""The named variables of a model, declared once for `parameters`, PyMC and the DataTree."""

from typing import NamedTuple

import pandas as pd

from ordmix.models.problem import Problem


class Variable(NamedTuple):
    """One named array of parameters."""

    name: str  # in the PyMC model, in `Submodel.get_variables` and in a saved posterior
    axes: tuple[pd.Index, ...]  # the labels of each dimension; an index's name is the dimension's
    reported_as: str | None = None  # the name in `parameters`, or None if it has no rows there
    is_probability: bool = False  # whether its confidence interval is symmetric in logits


def declare_proportion_variables(problem: Problem) -> list[Variable]:
    """Declare the variables of `ProportionsSubmodel`."""
    terms = pd.Index(problem.covariates.terms if problem.covariates else [], name="covariate")
    classes = problem.classes
    return [
        Variable("proportions", (classes,), "proportion", is_probability=True),
        Variable("baseline_proportions", (classes,)),
        Variable("intercept", (classes,), "intercept"),
        Variable("covariate_effect", (terms, classes), "covariate_effect"),
        Variable("standard_covariate_effect", (terms, classes)),
    ]
