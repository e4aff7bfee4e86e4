"""A posterior as a DataTree with every group that ArviZ's workflow reads."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from ordmix.analysis.elpd import require_count_weights
from ordmix.analysis.replication import PersonIndex, iter_replicates
from ordmix.common import limits
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.exceptions import OrdmixWarning, emit_warning
from ordmix.common.validation import check_choice, check_count
from ordmix.estimation.posterior_state import (
    LOG_PRIOR_NAMES,
    MIXTURE_GROUP,
    SAMPLE_DIMS,
    select_draws,
)
from ordmix.estimation.prior_draws import sample_prior
from ordmix.estimation.refitting import refit_state
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitState
from ordmix.inference.kernels.jit import jit_compile

GROUPS = ("log_likelihood", "log_prior", "prior", "prior_predictive", "posterior_predictive")

_MAX_PRIOR_DRAWS = 1_000
_DEFAULT_BYTES = 2e9
_MEMORY_FRACTION = 0.25  # ArviZ's LOO holds about three more copies of the log-likelihood
_MIN_THINNED_DRAWS = 400


def build_arviz_tree(
    state: FitState,
    groups: Collection[str] | None,
    max_draws: int | None,
    seed: int | None,
) -> xr.DataTree:
    """See `Posterior.to_arviz`."""
    idata, rng = state.require_draws().idata, np.random.default_rng(seed)
    names = _resolve_groups(state, groups)
    person_count = int(np.count_nonzero(state.responses.frequencies))
    if state.responses.has_count_weights:
        person_count = int(state.responses.frequencies.sum())
    chain_count, draw_count = (idata["posterior"].sizes[dim] for dim in SAMPLE_DIMS)
    bytes_per_draw = person_count * (
        8 * ("log_likelihood" in names)
        + (state.responses.n_items + 8) * sum(name.endswith("predictive") for name in names)
    )
    step = _choose_thinning(chain_count, draw_count, bytes_per_draw, max_draws)

    datasets = {
        str(name): node.to_dataset()
        for name, node in idata.children.items()
        if name != MIXTURE_GROUP
    }
    for name, dataset in datasets.items():
        if "draw" in dataset.dims and not name.startswith(("prior", "warmup")):
            datasets[name] = dataset.isel(draw=slice(None, None, step))
    indices = np.arange(chain_count * draw_count).reshape(chain_count, -1)[:, ::step].ravel()
    scorer = state.scorer if step == 1 else select_draws(state.scorer, indices)
    sample_coords = {dim: datasets["posterior"][dim] for dim in SAMPLE_DIMS}
    people = PersonIndex.from_state(state)

    datasets["observed_data"] = _add_total_scores(state, people.answers)
    if "log_likelihood" in names:
        datasets["log_likelihood"] = _build_log_likelihood(state, scorer, people, sample_coords)
    if "posterior_predictive" in names:
        datasets["posterior_predictive"] = _build_predictive(
            state, scorer, people, sample_coords, rng
        )
    if "log_prior" in names:
        statistics = datasets["sample_stats"]
        datasets["log_prior"] = xr.Dataset(
            {name: statistics[key] for name, key in LOG_PRIOR_NAMES.items() if key in statistics}
        )
    if "prior" in names or "prior_predictive" in names:
        point_estimate = refit_state(state.point_estimate)
        prior, scorer = sample_prior(point_estimate, min(len(indices), _MAX_PRIOR_DRAWS), rng)
        datasets["prior"], prior_coords = prior, {dim: prior[dim] for dim in SAMPLE_DIMS}
        if "prior_predictive" in names:
            datasets["prior_predictive"] = _build_predictive(
                state, scorer, people, prior_coords, rng
            )
    return xr.DataTree.from_dict(datasets)


def _resolve_groups(state: FitState, requested: Collection[str] | None) -> list[str]:
    """By default, every group that can be computed. A requested one that cannot is an error."""
    idata = state.require_draws().idata
    statistics = idata["sample_stats"].to_dataset() if "sample_stats" in idata else xr.Dataset()
    unavailable = [] if state.responses.has_count_weights else ["log_likelihood"]
    if not any(key in statistics for key in LOG_PRIOR_NAMES.values()):
        unavailable.append("log_prior")
    if idata["posterior"].attrs.get("source") == "pymc":
        unavailable += ["prior", "prior_predictive"]
    if requested is None:
        return [name for name in GROUPS if name not in unavailable]

    names = [requested] if isinstance(requested, str) else list(requested)
    for name in names:
        check_choice("groups", name, GROUPS)
        if name == "log_likelihood":
            require_count_weights(state)
        if name in unavailable and name not in idata:
            raise ValueError(
                f"`groups` has {name!r}, which these draws do not determine. Add it in PyMC, with "
                "`pm.sample_prior_predictive` or `pm.stats.compute_log_prior`, before `from_pymc`."
            )
    return [name for name in names if name not in unavailable]


def _choose_thinning(
    chain_count: int, draw_count: int, bytes_per_draw: float, max_draws: int | None
) -> int:
    """Return the step between the draws that are kept."""
    if max_draws is not None:
        check_count("max_draws", max_draws, minimum=chain_count)
        step = math.ceil(draw_count / (max_draws // chain_count))
        limits.require_memory(bytes_per_draw * chain_count * draw_count / step, "`to_arviz`")
        return step

    budget = min(_DEFAULT_BYTES, _MEMORY_FRACTION * limits.get_memory_limit())
    byte_count = bytes_per_draw * chain_count * draw_count
    step = max(math.ceil(byte_count / budget), 1)
    if step == 1:
        return step
    kept_count = chain_count * math.ceil(draw_count / step)
    problem = (
        f"`to_arviz` needs {byte_count / 1e9:,.1f} GB for all {chain_count * draw_count:,} draws"
    )
    if kept_count < _MIN_THINNED_DRAWS:
        raise MemoryError(
            f"{problem}, and its default limit of {budget / 1e9:,.1f} GB holds fewer than "
            f"{_MIN_THINNED_DRAWS}. Request fewer `groups`, or set `max_draws`. `loo()` and "
            "`predictive_checks()` need little memory."
        )
    emit_warning(
        OrdmixWarning(
            f"{problem}, so it keeps {kept_count:,} of them. Request fewer `groups`, or set "
            "`max_draws`."
        )
    )
    return step


def _build_log_likelihood(
    state: FitState, scorer: Scorer, people: PersonIndex, sample_coords: dict[str, Any]
) -> xr.Dataset:
    indices, of_person = np.unique(people.pattern_indices, return_inverse=True)
    patterns = state.require_problem().patterns
    by_pattern = np.empty((len(indices), len(scorer.table)))
    for batch, scores in scorer.iter_draw_scores(patterns, indices, by_component=True):
        by_pattern[indices.searchsorted(batch)] = scores.log_likelihood.T
    # Each person's draws stay contiguous, which is the order in which ArviZ reads them.
    values = by_pattern[of_person].reshape(len(of_person), len(sample_coords["chain"]), -1)
    return xr.Dataset(
        {"answers": ((*SAMPLE_DIMS, "person"), values.transpose(1, 2, 0))},
        sample_coords | {"person": people.answers["person"]},
    )


def _build_predictive(
    state: FitState,
    scorer: Scorer,
    people: PersonIndex,
    sample_coords: dict[str, Any],
    rng: np.random.Generator,
) -> xr.Dataset:
    patterns, draws = state.require_problem().patterns, np.arange(len(scorer.table))
    codes = np.empty((len(draws), *people.answers.shape), np.int8)
    for draw, values in enumerate(
        iter_replicates(scorer, patterns, people.pattern_indices, draws, rng)
    ):
        codes[draw] = values
    answers = xr.DataArray(
        codes.reshape(len(sample_coords["chain"]), -1, *people.answers.shape),
        sample_coords | dict(people.answers.coords),
        (*SAMPLE_DIMS, *people.answers.dims),
    )
    return _add_total_scores(state, answers)


def _add_total_scores(state: FitState, answers: xr.DataArray) -> xr.Dataset:
    """Add each person's sum over the answered items. Several plots need one value per person."""
    if state.coding.is_nominal.all():
        return answers.to_dataset(name="answers")
    scores = np.nan_to_num(state.coding.scores)
    codes: IntArray = np.ascontiguousarray(answers.to_numpy()).reshape(-1, len(scores))
    totals = _sum_scores(codes, scores).reshape(answers.shape[:-1])
    totals = totals if (scores % 1).any() else totals.astype(np.int64)
    return xr.Dataset({"answers": answers, "total_score": (answers.dims[:-1], totals)})


@jit_compile
def _sum_scores(codes: IntArray, scores: FloatArray) -> FloatArray:
    totals = np.zeros(len(codes))
    for i in range(len(codes)):
        for j in range(len(scores)):
            if codes[i, j] >= 0:
                totals[i] += scores[j, codes[i, j]]
    return totals
