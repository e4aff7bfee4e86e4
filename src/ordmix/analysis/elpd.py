"""LOO and WAIC, with one term per person and the class summed out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO

from ordmix.analysis.replication import PersonIndex
from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import OrdmixWarning, emit_warning
from ordmix.common.formatting import format_values
from ordmix.common.validation import check_count
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.elpd import WaicTerms, compute_loo_terms, compute_waic_terms

_MAX_WAIC_PENALTY = 0.4  # for one person; above it WAIC is unreliable (Vehtari et al. 2017)


@dataclass(kw_only=True, repr=False)
class SubsampledLOO(ELPDDataLOO):  # type: ignore[misc]
    """PSIS-LOO in which some people's terms are estimated.

    Unlike ArviZ's subsampled result it has a term for every person, so `az.compare` can stack it.
    """

    subsample_size: int  # people whose terms come from PSIS
    subsampling_se: float

    def _header(self) -> str:
        return (
            f"{super()._header()}\nSubsampled: PSIS for {self.subsample_size} of them, with a "
            f"subsampling SE of {self.subsampling_se:.2g}."
        )


def compare_posteriors(states: Mapping[str, FitState], criterion: str) -> pd.DataFrame:
    (first_name, first), *others = states.items()
    for name, other in others:
        if difference := _find_data_difference(first, other):
            raise ValueError(
                f"{first_name!r} and {name!r} were fitted to different {difference}, so their "
                f"{criterion.upper()} cannot be compared."
            )
    compute_estimate = compute_loo if criterion == "loo" else compute_waic
    # The answers are known to be equal, though their columns or codes may be in another order.
    estimates = {
        name: replace(compute_estimate(state), observed=None) for name, state in states.items()
    }
    table: pd.DataFrame = arviz_stats.compare(estimates, round_to="none")
    return table


def require_count_weights(state: FitState) -> None:
    if not state.responses.has_count_weights:
        raise ValueError(
            "LOO and WAIC leave out one person, so `weights` must be frequencies in whole numbers."
        )


def compute_waic(state: FitState) -> ELPDData:
    require_count_weights(state)
    terms, people = _compute_pattern_waic(state), PersonIndex.from_state(state)
    is_unreliable = people.expand_patterns(terms.penalty) > _MAX_WAIC_PENALTY
    if is_unreliable.any():
        emit_warning(
            OrdmixWarning(
                f"WAIC is unreliable for {_format_people(is_unreliable)}, whose log-likelihood "
                f"has a posterior variance above {_MAX_WAIC_PENALTY}. Use `loo`."
            )
        )
    fields = _sum_terms(state, people, terms.fitted - terms.penalty, terms.fitted)
    return ELPDData(**fields, warning=bool(is_unreliable.any()), good_k=None)


def compute_loo(state: FitState, max_patterns: int = 4_000) -> ELPDDataLOO:
    """Return the cached estimate, and warn about any high Pareto k."""
    check_count("max_patterns", max_patterns, minimum=100)
    require_count_weights(state)
    key = f"{__name__}.loo({min(max_patterns, len(state.require_problem().patterns))})"
    if key not in state.cache:
        state.cache[key] = _estimate_loo(state, max_patterns)
    loo: ELPDDataLOO = state.cache[key]
    if loo.warning:
        emit_warning(
            OrdmixWarning(
                f"LOO is unreliable for {_format_people(loo.pareto_k > loo.good_k)}, whose Pareto "
                f"k is above {loo.good_k:.2f}: each strongly influences the fit. `pareto_k` has "
                "every person's value."
            )
        )
    return loo


def _estimate_loo(state: FitState, max_patterns: int) -> ELPDDataLOO:
    """Use PSIS for up to `max_patterns`, and WAIC's terms plus a mean difference for the rest."""
    terms, people = _compute_pattern_waic(state), PersonIndex.from_state(state)
    patterns = state.require_problem().patterns
    present = np.flatnonzero(patterns.weights > 0)
    # LOO and WAIC differ most where the log-likelihood varies most, so those all get PSIS.
    ranked = present[np.argsort(-terms.penalty[present])]
    influential, remaining = ranked[: max_patterns // 2], ranked[max_patterns // 2 :]
    sampled = np.random.default_rng(0).permutation(remaining)[: max_patterns - len(influential)]

    elpd, pareto_k = np.full((2, len(patterns)), np.nan)
    efficiency = _compute_relative_efficiency(state)
    indices = np.concatenate([influential, sampled])
    for batch, draws in state.scorer.iter_draw_scores(patterns, indices, by_component=True):
        elpd[batch], pareto_k[batch] = compute_loo_terms(draws.log_likelihood, efficiency)
    good_k = min(1 - 1 / math.log10(len(state.scorer.table)), 0.7)
    by_person = people.expand_patterns(pareto_k)
    fields = {"warning": bool((by_person > good_k).any()), "good_k": good_k, "pareto_k": by_person}
    if len(sampled) == len(remaining):
        return ELPDDataLOO(**_sum_terms(state, people, elpd, terms.fitted), **fields)

    is_estimated, waic = np.isnan(elpd), terms.fitted - terms.penalty
    differences, estimated_weights = (elpd - waic)[sampled], patterns.weights[is_estimated]
    elpd = np.where(is_estimated, waic + differences.mean(), elpd)
    variance_factor = (
        estimated_weights.sum() ** 2 / len(sampled) + estimated_weights @ estimated_weights
    )
    return SubsampledLOO(
        **_sum_terms(state, people, elpd, terms.fitted),
        **fields,
        subsample_size=int(by_person.notnull().sum()),
        subsampling_se=math.sqrt(variance_factor * differences.var(ddof=1)),
    )


@cache_on_state
def _compute_pattern_waic(state: FitState) -> WaicTerms:
    patterns = state.require_problem().patterns
    terms = WaicTerms(*np.empty((2, len(patterns))))
    for batch, draws in state.scorer.iter_draw_scores(patterns, by_component=True):
        terms.fitted[batch], terms.penalty[batch] = compute_waic_terms(draws.log_likelihood)
    return terms


def _compute_relative_efficiency(state: FitState) -> float:
    """Return `az.loo`'s default `reff`, so that the two estimates are equal."""
    posterior = state.require_draws().idata["posterior"].to_dataset()
    if posterior.sizes["chain"] == 1:
        return 1.0
    sizes = arviz_stats.ess(posterior, method="mean").data_vars.values()
    mean_size = np.nanmean(np.concatenate([size.to_numpy().ravel() for size in sizes]))
    return float(mean_size) / len(state.scorer.table)


def _sum_terms(
    state: FitState, people: PersonIndex, elpd: FloatArray, fitted: FloatArray
) -> dict[str, Any]:
    """Return the fields that every `ELPDData` has."""
    terms = elpd[people.pattern_indices]
    return {
        "elpd": float(terms.sum()),
        "se": float(np.sqrt(len(terms) * terms.var(ddof=1))),
        "p": float(fitted[people.pattern_indices].sum() - terms.sum()),
        "n_samples": len(state.scorer.table),
        "n_data_points": len(terms),
        "scale": "log",
        "elpd_i": people.expand_patterns(elpd),
        "observed": people.answers,
    }


def _format_people(mask: xr.DataArray) -> str:
    ids = mask["person"].to_numpy()[mask.to_numpy()].tolist()
    return f"{len(ids)} of the people ({format_values(ids, 10)})"


def _find_data_difference(first: FitState, second: FitState) -> str | None:
    """Return what makes two posteriors' likelihoods those of different events, if anything."""
    a, b = first.responses, second.responses
    if not a.ids.equals(b.ids):
        return "people"
    if set(a.items) != set(b.items):
        return "items"
    if not np.array_equal(a.frequencies, b.frequencies):
        return "weights"
    for j, item in enumerate(a.items):
        other_j = b.items.index(item)
        indices = {code: k for k, code in enumerate(b.categories[other_j])}
        recoding = np.array([*(indices.get(code, -2) for code in a.categories[j]), -1])
        if not np.array_equal(recoding[a.codes[:, j]], b.codes[:, other_j]):
            return "answers"
    labels = [pd.Series(x.labels, range(len(x)), dtype=object).dropna() for x in (a, b)]
    if not labels[0].equals(labels[1]):
        return "labels"
    if len(labels[0]) and first.scorer.random_labels != second.scorer.random_labels:
        return "likelihoods of the labels (`random_labels`)"
    return None
