"""From draws to a DataTree, and from a DataTree to a `FitState`.

A `Scorer` needs each draw's table and logits. Usually the variables `profiles`, `proportions` and
the covariate effects determine them. Otherwise the DataTree holds them in the group `mixture`.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.draw_recording import RecordedDraws
from ordmix.estimation.mcmc_diagnostics import Diagnostics
from ordmix.estimation.row_priors import RowPriorScorer, assign_prior_groups
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitState, Optimum, PosteriorDraws
from ordmix.inference.class_prior import softmax
from ordmix.models.datatree_layout import ProfileLayout, compute_boundary_values
from ordmix.models.problem import build_boundary_names

MIXTURE_GROUP = "mixture"
SAMPLE_DIMS = ("chain", "draw")

#: The names in `sample_stats` of the log priors of the measurement and the structural submodel.
LOG_PRIOR_NAMES = {"profiles": "log_prior_profiles", "proportions": "log_prior_proportions"}


def attach_draws(scorer: Scorer, table: FloatArray, logits: FloatArray) -> Scorer:
    """Return `scorer` with a stack of tables and logits of its `Optimum.mixture`."""
    fitted = replace(scorer.collapse_items(), table=table, logits=logits)
    return fitted.expand_items(scorer.item_design)


def select_draws(scorer: Scorer, indices: IntArray) -> Scorer:
    selected = attach_draws(scorer, scorer.collapse_items().table[indices], scorer.logits[indices])
    if isinstance(selected, RowPriorScorer):
        return replace(selected, group_probabilities=selected.group_probabilities[indices])
    return selected


def build_variable_dataset(
    optimum: Optimum, scorer: Scorer, variables: dict[str, FloatArray], chain_count: int
) -> xr.Dataset:
    """Label the `variables`, and the profiles of `scorer`, each with a leading axis of draws."""
    layout = ProfileLayout.from_coding(scorer.coding)
    declared = optimum.specification.declare_variables(optimum.problem)
    axes = {variable.name: variable.axes for variable in declared}
    axes["profiles"] = (*layout.axes, scorer.classes)
    variables = variables | {"profiles": scorer.class_table[:, *layout.cells]}
    if optimum.specification.derives_boundaries:
        axes["boundaries"] = build_boundary_names(scorer.coding), scorer.classes
        variables["boundaries"] = compute_boundary_values(scorer.coding, scorer.class_table)
    draws = {
        name: values.reshape(chain_count, -1, *values.shape[1:])
        for name, values in variables.items()
        # Fixed proportions are not a variable of the model, and have no R-hat.
        if values.size and (not name.endswith("proportions") or np.ptp(values, 0).max() > 1e-12)
    }
    coords = {axis.name: axis.to_numpy() for name in draws for axis in axes[name]}
    return xr.Dataset(
        {
            name: ((*SAMPLE_DIMS, *(axis.name for axis in axes[name])), values)
            for name, values in draws.items()
        },
        coords | build_sample_coords(chain_count, len(scorer.table) // chain_count),
        {"sample_dims": list(SAMPLE_DIMS)},
    )


def build_sample_coords(chain_count: int, draw_count: int) -> dict[str, np.ndarray]:
    return {"chain": np.arange(chain_count), "draw": np.arange(draw_count)}


def build_posterior_groups(
    point_estimate: FitState, draws: RecordedDraws, chain_count: int
) -> dict[str, xr.Dataset]:
    """Build the group `posterior` and, if that does not determine the tables, `mixture`."""
    assert point_estimate.optimum is not None
    scorer = attach_draws(point_estimate.scorer.collapse_items(), draws.table, draws.logits)
    posterior = build_variable_dataset(point_estimate.optimum, scorer, draws.variables, chain_count)
    if scorer.class_map is None and scorer.scale is None:
        logits = _restore_logits(point_estimate.scorer, posterior)
        if np.allclose(softmax(logits), softmax(draws.logits), rtol=1e-9, atol=0):
            return {"posterior": posterior}
    mixture = build_mixture_group(draws.table, draws.logits, chain_count)
    return {"posterior": posterior, MIXTURE_GROUP: mixture}


def build_mixture_group(table: FloatArray, logits: FloatArray, chain_count: int) -> xr.Dataset:
    table, logits = (array.reshape(chain_count, -1, *array.shape[1:]) for array in (table, logits))
    variables = {
        "table": ((*SAMPLE_DIMS, "item_index", "category_index", "component"), table),
        "logits": ((*SAMPLE_DIMS, "term", "component"), logits),
    }
    return xr.Dataset(variables, build_sample_coords(*table.shape[:2]))


def build_posterior_state(
    point_estimate: FitState, idata: xr.DataTree, diagnostics: Diagnostics
) -> FitState:
    """Read the draws' tables from `idata`. What was not sampled is as in `point_estimate`."""
    posterior, scorer = idata["posterior"].to_dataset(), point_estimate.scorer
    problem = point_estimate.require_problem()
    if MIXTURE_GROUP in idata:
        mixture = idata[MIXTURE_GROUP].to_dataset()
        table, logits = flatten_draws(mixture["table"]), flatten_draws(mixture["logits"])
        if "prior_groups" in mixture:
            scorer = RowPriorScorer.from_scorer(
                scorer, flatten_draws(mixture["group_probabilities"])
            )
            problem = assign_prior_groups(problem, mixture["prior_groups"].to_numpy())
    else:
        table = _restore_table(scorer.collapse_items(), posterior)
        logits = _restore_logits(scorer, posterior)
    proportions = point_estimate.proportions
    if isinstance(scorer, RowPriorScorer):  # the user's `proportions` may be anything
        proportions = softmax(logits[:, 0]).mean(axis=0)
        proportions = proportions if scorer.class_map is None else proportions @ scorer.class_map
    elif "proportions" in posterior:
        proportions = flatten_draws(posterior["proportions"]).mean(axis=0)
    return replace(
        point_estimate,
        scorer=attach_draws(scorer, table, logits),
        problem=problem,
        proportions=proportions,
        saved=None,
        draws=PosteriorDraws(idata, diagnostics, point_estimate),
    )


def flatten_draws(variable: xr.DataArray) -> FloatArray:
    """Return the values with one leading axis for the chains and their draws."""
    values: FloatArray = variable.to_numpy().reshape(-1, *variable.shape[2:])
    return values


def _broadcast_to_draws(array: FloatArray, posterior: xr.Dataset) -> FloatArray:
    return np.repeat(array[None], posterior.sizes["chain"] * posterior.sizes["draw"], axis=0)


def _restore_table(scorer: Scorer, posterior: xr.Dataset) -> FloatArray:
    table = _broadcast_to_draws(scorer.table, posterior)
    if "profiles" in posterior:
        cells = ProfileLayout.from_coding(scorer.coding).cells
        table[:, *cells] = flatten_draws(posterior["profiles"])
    return table


def _restore_logits(scorer: Scorer, posterior: xr.Dataset) -> FloatArray:
    logits = _broadcast_to_draws(scorer.logits, posterior)
    baseline = "proportions" if scorer.covariates is None else "baseline_proportions"
    if baseline in posterior:
        logits[:, 0] = np.log(flatten_draws(posterior[baseline]))
    if "standard_covariate_effect" in posterior:
        logits[:, 1:] = flatten_draws(posterior["standard_covariate_effect"])
    return logits
