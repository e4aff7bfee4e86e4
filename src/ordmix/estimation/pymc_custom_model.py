"""A fit for a PyMC model that `to_pymc` did not build: unordered classes of its answers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from ordmix.data import Coding, Responses
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.estimation.prepare import build_problem
from ordmix.estimation.pymc_draws import evaluate_draws
from ordmix.estimation.state import FitState
from ordmix.inference.label_switching import find_matching_order
from ordmix.models.distribution import ResponseMixture
from ordmix.models.nominal.specification import ClassArguments, ClassSpecification
from ordmix.models.pymc_model import MixtureGraph

_CLASS_DIMS = ("class", "cluster", "rank")


def build_custom_source(
    pymc_model: Any, posterior: xr.Dataset
) -> tuple[FitState, MixtureGraph, str | None]:
    """Return a latent class fit in the first chain's class order, the tensors and the class dim."""
    variable = _find_mixture_variable(pymc_model)
    table, prior, _, weights = variable.owner.op.dist_params(variable.owner)
    codes = pymc_model.rvs_to_values[variable].eval(mode="FAST_COMPILE")
    if codes.ndim != 2 or any(size != 1 for size in table.type.shape[:-3]):
        raise ValueError(
            f"`from_pymc` needs {variable.name!r} to have the shape (person, item), with one "
            "`table` for all people."
        )
    table = table[(0,) * (table.ndim - 3)]
    first_chain = posterior.isel(chain=[0])
    mean_table = evaluate_draws(pymc_model, table, first_chain).mean(axis=0)
    row_weights = evaluate_draws(pymc_model, weights, first_chain.isel(draw=[0]))[0]

    person_dim, item_dim = pymc_model.named_vars_to_dims.get(variable.name, (None, None))
    items = pymc_model.coords.get(item_dim) or range(codes.shape[1])
    sizes = [int(is_possible.nonzero()[0].max()) + 1 for is_possible in mean_table.any(axis=2)]
    coding = Coding(tuple(items), tuple(tuple(range(size)) for size in sizes))
    ids = pymc_model.coords.get(person_dim)
    responses = Responses.from_codes(
        codes,
        coding,
        ids and pd.Index(ids),
        weights=None if (row_weights == 1).all() else np.broadcast_to(row_weights, len(codes)),
    )
    class_count = mean_table.shape[-1]
    point_estimate = _fit_classes(responses, mean_table[:, : max(sizes)])
    probabilities = pt.broadcast_to(prior, (len(codes), class_count))
    class_dims = (dim for dim in _CLASS_DIMS if posterior.sizes.get(dim) == class_count)
    graph = MixtureGraph(table[:, : max(sizes)], None, probabilities)
    return point_estimate, graph, next(class_dims, None)


def _find_mixture_variable(pymc_model: Any) -> Any:
    variables = [rv for rv in pymc_model.observed_RVs if isinstance(rv.owner.op, ResponseMixture)]
    if len(variables) != 1:
        raise ValueError(
            f"`pm_model` has {len(variables)} observed `ResponseMixture` variables, and must have "
            "one. Build it with `to_pymc`."
        )
    return variables[0]


def _fit_classes(responses: Responses, reference: np.ndarray) -> FitState:
    """Fit unrestricted classes, in the order of the table `reference`."""
    class_count = reference.shape[-1]
    specification = ClassSpecification(ClassArguments(class_count, calibration=None))
    problem = build_problem(specification, responses)
    state = estimate_by_em(specification, problem, FitOptions())
    assert state.optimum is not None
    order = find_matching_order(state.scorer.table, reference, np.ones(class_count, bool))
    if order is not None:
        mode = state.optimum.mixture.permute_classes(state.optimum.state, order)
        state = replace(
            state,
            scorer=replace(
                state.scorer, table=mode.measurement.table, logits=mode.structural.parameters
            ),
            proportions=state.proportions[order],
            optimum=state.optimum._replace(state=mode),
        )
    # The fit's warnings are about unrestricted classes, which the user's model need not be.
    return replace(state, warnings=())
