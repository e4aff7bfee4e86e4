"""Sampling a model, from its MAP fit to its posterior `FitState`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import (
    ConvergenceWarning,
    IdentificationWarning,
    unwrap_keyboard_interrupt,
)
from ordmix.common.formatting import format_plural
from ordmix.common.validation import check_choice, check_count
from ordmix.estimation.design_posterior import adjust_draws, build_design_transform
from ordmix.estimation.draw_recording import record_draws
from ordmix.estimation.mcmc_diagnostics import (
    Diagnostics,
    check_diagnostics,
    compute_diagnostics,
    compute_length_factor,
)
from ordmix.estimation.posterior_state import (
    LOG_PRIOR_NAMES,
    SAMPLE_DIMS,
    build_posterior_groups,
    build_posterior_state,
    build_sample_coords,
)
from ordmix.estimation.state import FitState, Optimum
from ordmix.inference import laplace, nuts
from ordmix.inference.label_switching import compute_mode_visit_fraction, find_matching_order
from ordmix.inference.log_density import LogDensity, build_log_density
from ordmix.inference.preconditioning import (
    MAX_DENSE_SIZE,
    Preconditioner,
    build_diagonal_preconditioner,
    build_laplace_preconditioner,
)
from ordmix.models.datatree_layout import build_observed_data

_DEFAULT_DRAWS = 1_000
_MIN_APPROXIMATED_PATTERNS = 20_000  # with fewer distinct rows, NUTS takes seconds
_MAX_RETRY_COUNT = 2
_MAX_RETRY_R_HAT = 1.3  # if a retry is still above this, the chains are in different modes
_MAX_THINNING = 4
_COMPETING_MODE_GAP = 5.0  # log units, within which another mode may hold real probability
_MIN_MODE_VISIT_FRACTION = 0.002


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """The arguments of `sample`."""

    method: str
    draws: int | None
    chains: int
    tune: int
    target_accept: float | None
    random_seed: int | None
    progress: bool

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "nuts", "laplace"))
        check_count("chains", self.chains)
        check_count("tune", self.tune, minimum=20)
        if self.draws is not None:
            check_count("draws", self.draws, minimum=10)
        if self.random_seed is not None:
            check_count("random_seed", self.random_seed, minimum=0)
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"`target_accept` must be between 0 and 1, not {self.target_accept}.")
        if self.target_accept is not None and self.method == "laplace":
            raise ValueError("`target_accept` has no effect with `method='laplace'`. Omit it.")

    def build_chain_settings(self) -> nuts.ChainSettings:
        return nuts.ChainSettings(
            draws=int(self.draws or _DEFAULT_DRAWS),
            chains=int(self.chains),
            tune=int(self.tune),
            target_accept=self.target_accept or nuts.ChainSettings.target_accept,
            progress=self.progress,
        )


@unwrap_keyboard_interrupt()
def sample_posterior(point_estimate: FitState, options: SamplingOptions) -> FitState:
    """Draw from the posterior around `point_estimate`. The state holds its warnings unemitted."""
    optimum, settings = point_estimate.optimum, options.build_chain_settings()
    assert optimum is not None
    mode = optimum.coordinates
    if not len(mode):
        raise ValueError("Every item is anchored and the proportions are fixed: nothing to sample.")
    build_design_transform(point_estimate)  # raises now if the draws could not be adjusted
    table_size = optimum.state.measurement.table.size
    limits.require_memory(
        40 * settings.chains * (settings.draws + settings.tune) * table_size, "Sampling"
    )

    log_density = build_log_density(optimum.mixture)
    rng = np.random.default_rng(options.random_seed)
    with threadpool_limits(1, "blas"):
        if len(mode) <= MAX_DENSE_SIZE or options.method == "laplace":
            limits.require_memory(64 * len(mode) ** 2, "The Laplace approximation")
            preconditioner = build_laplace_preconditioner(log_density, mode)
        else:
            scale = min(0.2, 2 / math.sqrt(optimum.problem.person_count))
            preconditioner = build_diagonal_preconditioner(mode, scale)

        state = None
        if options.method == "laplace" or _is_approximation_candidate(optimum, options):
            preconditioner = laplace.center_preconditioner(log_density, preconditioner, rng)
            state = _approximate_posterior(
                point_estimate, log_density, preconditioner, options, rng
            )
        if state is None:
            state = _run_nuts(point_estimate, log_density, preconditioner, options, rng)
    return replace(state, warnings=(*state.warnings, *_check_unvisited_modes(optimum, state)))


def build_retry_settings(
    settings: nuts.ChainSettings, failed: Diagnostics, retry_index: int
) -> nuts.ChainSettings:
    """Choose the settings that follow a failed run. The preconditioner is always refitted too."""
    if failed.divergences:
        target_accept = 1 - (1 - max(settings.target_accept, 0.8)) / 4
        settings = replace(settings, target_accept=target_accept, assumes_normal=False)
    factor = compute_length_factor(failed)
    thin = math.ceil(settings.thin * factor * (2 if retry_index else 1)) if factor > 1 else 1
    return replace(settings, thin=min(max(thin, settings.thin), _MAX_THINNING))


def _is_approximation_candidate(optimum: Optimum, options: SamplingOptions) -> bool:
    return (
        options.method == "auto"
        and options.target_accept is None
        and len(optimum.mixture.patterns) >= _MIN_APPROXIMATED_PATTERNS
        and len(optimum.coordinates) <= MAX_DENSE_SIZE
    )


def _approximate_posterior(
    point_estimate: FitState,
    log_density: LogDensity,
    proposal: Preconditioner,
    options: SamplingOptions,
    rng: np.random.Generator,
) -> FitState | None:
    """Return None if the approximation is unreliable and `options.method` allows NUTS."""
    settings, is_optional = options.build_chain_settings(), options.method == "auto"
    shape = settings.chains, settings.draws
    approximation = laplace.approximate_posterior(
        log_density,
        proposal,
        math.prod(shape),
        rng,
        stop_if_unreliable=is_optional,
        progress=options.progress,
    )
    if is_optional and not approximation.is_reliable:
        return None
    statistics = {
        "logp": approximation.log_density.reshape(shape),
        "diverging": np.zeros(shape, bool),
    }
    chains = nuts.Chains(approximation.x.reshape(*shape, -1), statistics)
    attributes = {"inference_library": "ordmix", "pareto_k": approximation.pareto_k}
    state = _build_state(point_estimate, chains, attributes)
    if approximation.is_reliable:
        return state
    warning = ConvergenceWarning(
        f"The Laplace approximation is unreliable: its Pareto k is {approximation.pareto_k:.2f} "
        f"(limit {laplace.MAX_PARETO_K}) and its importance weights have an efficiency of "
        f"{approximation.efficiency:.0%} (minimum {laplace.MIN_EFFICIENCY:.0%}). "
        "Use `method='nuts'`."
    )
    return replace(state, warnings=(*state.warnings, warning))


def _run_nuts(
    point_estimate: FitState,
    log_density: LogDensity,
    preconditioner: Preconditioner,
    options: SamplingOptions,
    rng: np.random.Generator,
) -> FitState:
    """Unless `options.draws` is given, a run that fails its checks is followed by another."""
    settings, attributes = options.build_chain_settings(), {"inference_library": "nutpie"}
    chains, preconditioner = nuts.run_adaptive_chains(log_density, preconditioner, settings, rng)
    state = _build_state(point_estimate, chains, attributes)
    for retry_index in range(_MAX_RETRY_COUNT if options.draws is None else 0):
        failed = state.require_draws().diagnostics
        if not check_diagnostics(failed) or (retry_index and failed.r_hat > _MAX_RETRY_R_HAT):
            break
        settings = build_retry_settings(settings, failed, retry_index)
        preconditioner = nuts.refit_preconditioner(log_density, preconditioner, chains.x)
        title = f"Sampling again (R-hat {failed.r_hat:.3f}, {failed.divergences} divergences)"
        chains = nuts.run_chains(log_density, preconditioner, chains.x[:, -1], settings, rng, title)
        state = _build_state(point_estimate, chains, attributes)
    warnings = check_diagnostics(state.require_draws().diagnostics)
    return replace(state, warnings=(*state.warnings, *warnings))


def _build_state(
    point_estimate: FitState, chains: nuts.Chains, attributes: dict[str, Any]
) -> FitState:
    optimum, shape = point_estimate.optimum, chains.x.shape[:2]
    assert optimum is not None
    draws = record_draws(
        optimum, adjust_draws(point_estimate, chains.x.reshape(math.prod(shape), -1))
    )
    groups = build_posterior_groups(point_estimate, draws, shape[0])
    groups["posterior"].attrs |= attributes
    statistics = chains.statistics | {
        name: values.reshape(shape)
        for name, values in zip(LOG_PRIOR_NAMES.values(), draws.log_priors.T, strict=True)
        if np.ptp(values)
    }
    groups["sample_stats"] = xr.Dataset(
        {name: (SAMPLE_DIMS, values) for name, values in statistics.items()},
        build_sample_coords(*shape),
    )
    groups["observed_data"] = build_observed_data(point_estimate.responses).to_dataset()
    idata = xr.DataTree.from_dict(groups)
    return build_posterior_state(point_estimate, idata, compute_diagnostics(idata))


def _check_unvisited_modes(optimum: Optimum, state: FitState) -> list[IdentificationWarning]:
    """Chains that all start at one mode can agree with each other, and still miss another."""
    best = optimum.state.measurement.table
    exchangeable = optimum.specification.find_exchangeable_classes(optimum.problem)
    tables = state.scorer.collapse_items().table

    def is_visited(table: FloatArray) -> bool:
        order = find_matching_order(table, best, exchangeable)
        aligned = table if order is None else table[:, :, order]
        return compute_mode_visit_fraction(tables, best, aligned) >= _MIN_MODE_VISIT_FRACTION

    gaps = [
        gap
        for mode in optimum.alternative_modes
        if (gap := optimum.state.objective - mode.objective) < _COMPETING_MODE_GAP
        and not is_visited(mode.measurement.table)
    ]
    if not gaps:
        return []
    return [
        IdentificationWarning(
            f"The posterior has several modes: another is only {min(gaps):.1f} log units below the "
            "best, and no draw is near it. The intervals describe the best mode alone, and are too "
            "narrow for the whole posterior. "
            f"Fewer {format_plural(optimum.specification.class_name)} usually give one mode."
        )
    ]
