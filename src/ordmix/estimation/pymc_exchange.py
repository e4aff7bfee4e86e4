"""A fit's PyMC model, and the posterior `FitState` of draws from a model that is built on it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log
from ordmix.estimation.design_posterior import check_pymc_design
from ordmix.estimation.mcmc_diagnostics import check_diagnostics, compute_diagnostics
from ordmix.estimation.posterior_state import (
    MIXTURE_GROUP,
    SAMPLE_DIMS,
    attach_draws,
    build_mixture_group,
    build_posterior_state,
    build_variable_dataset,
    flatten_draws,
)
from ordmix.estimation.pymc_custom_model import build_custom_source
from ordmix.estimation.pymc_draws import evaluate_draws, read_posterior_group
from ordmix.estimation.state import FitState
from ordmix.inference.label_switching import find_matching_orders
from ordmix.models.datatree_layout import build_observed_data
from ordmix.models.pymc_model import MixtureGraph, build_pymc_model

_SOURCE_ATTRIBUTE = "_ordmix_source"
_PROBE_DRAWS = 8  # rows whose probabilities are equal in this many draws share a prior group


class PymcSource(NamedTuple):
    """What a PyMC model keeps of the fit that it was built from."""

    point_estimate: FitState
    graph: MixtureGraph
    class_dim: str | None  # in the user's variables


def export_pymc_model(
    point_estimate: FitState, class_probabilities: Any, priors: Mapping[str, Any] | None
) -> Any:
    """Build the model that was fitted, with whatever the fit chose or learnt held fixed."""
    optimum = point_estimate.optimum
    assert optimum is not None
    pymc_model, graph = build_pymc_model(
        optimum.specification, optimum.problem, optimum.mixture, class_probabilities, priors
    )
    setattr(
        pymc_model,
        _SOURCE_ATTRIBUTE,
        PymcSource(point_estimate, graph, optimum.specification.class_name),
    )
    return pymc_model


def _get_source(pymc_model: Any, posterior: xr.Dataset) -> PymcSource:
    """Return the fit behind a model from `export_pymc_model`, or make one for any other model."""
    if not isinstance(pymc_model, pm.Model):
        raise TypeError(f"`pm_model` must be a PyMC model, not {type(pymc_model).__name__}.")
    source: PymcSource | None = getattr(pymc_model, _SOURCE_ATTRIBUTE, None)
    if source is None:
        return PymcSource(*build_custom_source(pymc_model, posterior))
    assert source.point_estimate.optimum is not None
    expected = build_observed_data(source.point_estimate.optimum.problem.responses)
    if not np.array_equal(pymc_model["answer_codes"].get_value(), expected):
        raise ValueError(
            "`pm_model` no longer holds the answers that `to_pymc` was given: `pm.set_data` "
            "changed `answer_codes`. Restore them, or call `to_pymc` on the new answers."
        )
    return source


def import_pymc_draws(pymc_model: Any, idata: xr.DataTree) -> FitState:
    """Build the posterior, with exchangeable classes matched to the fit, from a copy of `idata`."""
    posterior = read_posterior_group(idata)
    point_estimate, graph, class_dim = _get_source(pymc_model, posterior)
    optimum = point_estimate.optimum
    assert optimum is not None
    chain_count = posterior.sizes["chain"]
    table = evaluate_draws(pymc_model, graph.table, posterior)
    if graph.row_probabilities is None:
        by_class, prior_groups = evaluate_draws(pymc_model, graph.logits, posterior), None
    else:
        by_class, prior_groups = _evaluate_prior_groups(
            pymc_model, graph.row_probabilities, posterior
        )

    exchangeable = optimum.specification.find_exchangeable_classes(optimum.problem)
    orders = find_matching_orders(table, optimum.state.measurement.table, exchangeable)
    table, by_class = _permute_draws(table, orders, -1), _permute_draws(by_class, orders, -1)
    posterior = _permute_variables(posterior, orders, class_dim)

    logits, derived = by_class, dict[str, FloatArray]()
    if prior_groups is not None:
        weights = np.bincount(prior_groups, point_estimate.responses.frequencies)
        means = (weights / weights.sum()) @ by_class
        logits = compute_log(means)[:, None]
        class_map = point_estimate.scorer.class_map
        derived["proportions"] = means if class_map is None else means @ class_map
    mixture = build_mixture_group(table, logits, chain_count)
    if prior_groups is not None:
        values = by_class.reshape(chain_count, -1, *by_class.shape[1:])
        mixture["group_probabilities"] = (*SAMPLE_DIMS, "prior_group", "component"), values
        mixture["prior_groups"] = "row", prior_groups

    scorer = attach_draws(point_estimate.scorer.collapse_items(), table, logits)
    tables = build_variable_dataset(optimum, scorer, derived, chain_count)
    for name, variable in tables.data_vars.items():
        # The user's coordinates stay, since those of `to_pymc` may be the same names as text.
        is_compatible = all(posterior.sizes.get(dim, n) == n for dim, n in variable.sizes.items())
        if is_compatible and name not in posterior:
            posterior[name] = variable.drop_vars(
                [dim for dim in variable.dims if dim in posterior.coords]
            )

    groups = {str(name): node.to_dataset() for name, node in idata.children.items()}
    groups |= {"posterior": posterior.assign_attrs(source="pymc"), MIXTURE_GROUP: mixture}
    tree = xr.DataTree.from_dict(groups)
    diagnostics = compute_diagnostics(tree)
    warnings = (*point_estimate.warnings, *check_diagnostics(diagnostics))
    if design_warning := check_pymc_design(point_estimate.responses):
        warnings += (design_warning,)
    return replace(build_posterior_state(point_estimate, tree, diagnostics), warnings=warnings)


def _evaluate_prior_groups(
    pymc_model: Any, probabilities: Any, posterior: xr.Dataset
) -> tuple[FloatArray, IntArray]:
    """Return the distinct rows of `probabilities` in every draw, and each row's index in them."""
    indices = np.linspace(0, posterior.sizes["draw"] - 1, _PROBE_DRAWS).astype(int)
    probe = evaluate_draws(pymc_model, probabilities, posterior.isel(draw=indices))
    keys = probe.transpose(1, 0, 2).reshape(probe.shape[1], -1)
    _, first_rows, prior_groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return evaluate_draws(pymc_model, probabilities[first_rows], posterior), prior_groups


def _permute_draws(draws: FloatArray, orders: Mapping[int, IntArray], axis: int) -> FloatArray:
    permuted = draws.copy()
    for index, order in orders.items():
        permuted[index] = draws[index].take(order, axis)
    return permuted


def _permute_variables(
    posterior: xr.Dataset, orders: Mapping[int, Any], class_dim: str | None
) -> xr.Dataset:
    """Permute every variable that has the class dimension, the user's own included."""
    posterior = posterior.copy()
    for name, variable in list(posterior.data_vars.items()):
        if orders and class_dim in variable.dims:
            values = _permute_draws(
                flatten_draws(variable), orders, variable.dims.index(class_dim) - 2
            )
            posterior[name] = variable.copy(data=values.reshape(variable.shape))
    return posterior
