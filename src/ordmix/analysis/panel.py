"""Waves of answers, matched by ID into one panel of people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.second_step import FirstStep
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data import Responses, as_responses
from ordmix.data.alignment import format_ids, is_default_index
from ordmix.data.encoding.options import Absent
from ordmix.estimation.survey_design import DesignVariance

MAX_WAVES = 50


@dataclass(frozen=True, eq=False)
class Panel:
    """Everybody who is in any wave."""

    names: pd.Index  # of the waves
    ids: pd.Index
    codes: IntArray  # (wave, person, item), -1 where missing
    likelihoods: FloatArray  # (wave, component, person), 1 where a person misses a wave
    is_present: BoolArray  # (wave, person)
    design: DesignVariance
    fitted_people: IntArray | None  # each fitted row's person or -1; None if no wave was fitted

    @property
    def weighting_effect(self) -> float:
        """Kish's design effect of unequal weights; 1 for frequencies."""
        return float(self.design.variance_weights.sum() / self.design.weights.sum())

    def count_pairs(self, weights: FloatArray | None = None) -> FloatArray:
        """For each step, the total of `weights` over the people who are in both of its waves."""
        weights = self.design.weights if weights is None else weights
        return (self.is_present[:-1] & self.is_present[1:]) @ weights

    def compute_covariance(
        self, first_step: FirstStep, influence: FloatArray, gradient: FloatArray
    ) -> FloatArray:
        """As `FirstStep.compute_covariance`, for each person's own `influence`."""
        fitted_influence, covariance = first_step.compute_influence(gradient)
        if self.fitted_people is not None:
            rows = np.flatnonzero(self.fitted_people >= 0)
            rows = rows[self.design.weights[self.fitted_people[rows]] > 0]
            people = self.fitted_people[rows]
            scales = first_step.design.weights[rows] / self.design.weights[people]
            influence = influence.copy()
            influence[people] += fitted_influence[rows] * scales[:, None]
            fitted_influence[rows] = 0.0
        if fitted_influence.any():
            covariance = covariance + first_step.design.compute_covariance(fitted_influence)
        return covariance + self.design.compute_covariance(influence)


def build_panel(
    first_step: FirstStep, waves: Sequence[Any] | Mapping[Any, Any], absent: Absent
) -> Panel:
    state, (names, sources) = first_step.state, _unpack_waves(waves)
    encoded = [as_responses(data, coding=state.coding, absent=absent) for data in sources]
    wave_ids = _normalize_ids(names, encoded)
    fitted = None if state.problem is None else state.responses
    fitted_ids = None if fitted is None else _find_fitted_ids(fitted, encoded, wave_ids)

    ids = reduce(lambda known, more: known.append(more[~more.isin(known)]), wave_ids)
    carriers = [(r, i) for r, i in zip(encoded, wave_ids, strict=True) if _has_design(r)]
    if not carriers and fitted is not None and fitted_ids is not None and _has_design(fitted):
        carriers = [(fitted, fitted_ids)]
    ids, design = _build_design(ids, carriers)

    codes = np.full((len(names), len(ids), len(state.coding.items)), -1, np.int8)
    likelihoods = np.ones((len(names), len(first_step.space.baseline), len(ids)))
    is_present = np.zeros((len(names), len(ids)), bool)
    for wave, (responses, own_ids) in enumerate(zip(encoded, wave_ids, strict=True)):
        people = ids.get_indexer(own_ids)
        codes[wave, people], is_present[wave, people] = responses.codes, responses.n_answered > 0
        likelihoods[wave][:, people] = first_step.compute_likelihoods(responses).T
    fitted_people = None if fitted_ids is None else ids.get_indexer(fitted_ids)
    panel = Panel(names, ids, codes, likelihoods, is_present, design, fitted_people)
    if not (pair_counts := panel.count_pairs()).all():
        step = int(pair_counts.argmin())
        raise ValueError(
            f"No ID has answers in both of the `waves` {format_values(names[step : step + 2])}. "
            f"Their IDs start {format_values(wave_ids[step][:3])} and "
            f"{format_values(wave_ids[step + 1][:3])}; give a person the same ID in each."
        )
    return panel


def _unpack_waves(waves: Any) -> tuple[pd.Index, list[Any]]:
    if isinstance(waves, Mapping):
        names, sources = list(waves), list(waves.values())
    elif isinstance(waves, list | tuple):
        names, sources = list(range(1, len(waves) + 1)), list(waves)
    else:
        raise TypeError(
            "`waves` must be a list of data sets in time order, or a dict of them by name, not "
            f"{type(waves).__name__}."
        )
    if not 2 <= len(sources) <= MAX_WAVES:
        raise ValueError(
            f"`waves` must hold 2 to {MAX_WAVES} data sets, the first wave included, not "
            f"{len(sources)}."
        )
    return pd.Index(names, name="wave"), sources


def _normalize_ids(names: pd.Index, encoded: list[Responses]) -> list[pd.Index]:
    """Return each wave's IDs, as text if their types differ."""
    wave_ids = [responses.ids for responses in encoded]
    for name, ids in zip(names, wave_ids, strict=True):
        if ids.has_duplicates:
            raise ValueError(
                f"In `waves`, wave {format_value(name)} repeats the ID "
                f"{format_value(ids[ids.duplicated()][0])}. Keep one row for each person."
            )
    is_numbered = [is_default_index(ids) for ids in wave_ids]
    if any(is_numbered) and not all(is_numbered):
        raise ValueError(
            f"In `waves`, wave {format_value(names[is_numbered.index(True)])} has only pandas' row "
            "numbers, and another has IDs. Index every wave by ID, under a name."
        )
    if all(ids.dtype == wave_ids[0].dtype for ids in wave_ids):
        return wave_ids
    return [format_ids(ids) for ids in wave_ids]


def _find_fitted_ids(
    fitted: Responses, encoded: list[Responses], wave_ids: list[pd.Index]
) -> pd.Index | None:
    """Return the fitted rows' IDs, if one of the waves holds the fitted answers under them."""
    fitted_ids = fitted.ids if fitted.ids.dtype == wave_ids[0].dtype else format_ids(fitted.ids)
    for responses, ids in zip(encoded, wave_ids, strict=True):
        rows = ids.get_indexer(fitted_ids)
        is_shared = rows >= 0
        if is_shared.any() and np.array_equal(
            fitted.codes[is_shared], responses.codes[rows[is_shared]]
        ):
            return fitted_ids if fitted_ids.is_unique else None
    return None


def _has_design(responses: Responses) -> bool:
    return responses.weights is not None or DesignVariance.from_responses(responses).is_complex


def _build_design(
    ids: pd.Index, carriers: list[tuple[Responses, pd.Index]]
) -> tuple[pd.Index, DesignVariance]:
    """Return the panel's IDs and design, from the first of `carriers` that lists every person."""
    if not carriers:
        return ids, DesignVariance(np.ones(len(ids)))
    for responses, own_ids in carriers:
        if ids.isin(own_ids).all():
            # A person who has no answers in this wave may have some in another.
            answered = replace(responses, codes=np.zeros_like(responses.codes))
            return own_ids, DesignVariance.from_responses(answered)
    raise ValueError(
        "The `waves` are weighted, but no wave with weights lists every person: the first lacks "
        f"{format_values(ids[~ids.isin(carriers[0][1])], max_count=3)}. Add those IDs to it, with "
        "their weights and blank answers."
    )
