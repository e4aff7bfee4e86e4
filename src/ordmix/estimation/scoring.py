"""From parameters to memberships: the same for every model, and for a fit or a posterior."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log
from ordmix.data import Coding, CovariateCoding, Responses, as_responses
from ordmix.data.encoding.options import Absent
from ordmix.estimation.clusters.calibration import Calibration
from ordmix.inference.class_prior import (
    LabelMasks,
    build_label_masks,
    compute_class_probabilities,
    softmax,
)
from ordmix.inference.elpd import compute_log_mean_exp
from ordmix.inference.kernels.e_step import PatternScores, compute_memberships
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.random_draws import draw_answers
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.item_design import ItemDesign
from ordmix.models.label_model import LabelModel
from ordmix.models.population_design import PopulationDesign
from ordmix.models.problem import to_patterns

_BATCH_BYTES = 48e6  # of draws x patterns x components held at once


class ScoredResponses(NamedTuple):
    """Some rows, and the class memberships and log-likelihood of each distinct pattern."""

    responses: Responses
    patterns: Patterns
    scores: PatternScores

    @property
    def membership(self) -> FloatArray:
        """Shape (row, class), NaN for a row with no answers."""
        return self.expand_to_rows(self.scores.membership)

    @property
    def class_indices(self) -> IntArray:
        """Shape (row,): the index of the most probable class, -1 for a row with no answers."""
        indices = find_most_probable(self.scores.membership)[self.patterns.of_row]
        return np.where(self.responses.n_answered > 0, indices, -1)

    def expand_to_rows(self, values: FloatArray) -> FloatArray:
        """Give each row its pattern's value; a row with no answers gets NaN."""
        values = values[self.patterns.of_row].astype(float, copy=False)
        values[self.responses.n_answered == 0] = np.nan
        return values


@dataclass(frozen=True, eq=False)
class Scorer:
    """A model's parameters as tables. In a posterior, `table` and `logits` have an axis of draws.

    The tables run over the mixture's components, which `class_map` sums into classes.
    """

    coding: Coding
    classes: pd.Index
    table: FloatArray  # (..., item, category, component), 0 where an item lacks the category
    logits: FloatArray  # (..., 1 + term, component): log baseline proportions, covariate effects
    covariates: CovariateCoding | None
    random_labels: bool
    has_ordered_classes: bool
    class_map: FloatArray | None = None  # P(class | component); None if they are the same
    item_design: ItemDesign | None = None  # with blocks, `table` holds the items' marginals,
    fitted_table: FloatArray | None = None  # and this the table of the fitted items
    label_model: LabelModel | None = None
    calibration: Calibration | None = None  # of the class memberships, on the fitted items
    scale: AbilityScale | None = None  # with one, memberships use `logits[0]` alone
    population_design: PopulationDesign | None = None

    @property
    def has_draws(self) -> bool:
        return self.table.ndim == 4

    @cached_property
    def mean_table(self) -> FloatArray:
        """Shape (item, category, component), averaged over any draws."""
        return self.table.mean(axis=0) if self.has_draws else self.table

    @cached_property
    def class_table(self) -> FloatArray:
        """Shape (..., item, category, class): each class's mean over its components.

        Bands are averaged over the reference group, so that anchors keep their profiles.
        """
        if self.class_map is None:
            return self.table
        population = softmax(self.logits[..., 0, :]) if self.scale is None else self.scale.weights
        weights = population[..., None] * self.class_map
        table: FloatArray = self.table @ (weights / weights.sum(-2, keepdims=True))[..., None, :, :]
        return table

    @cached_property
    def mean_class_table(self) -> FloatArray:
        """Shape (item, category, class), averaged over any draws."""
        return self.class_table.mean(axis=0) if self.has_draws else self.class_table

    @property
    def mean_baseline(self) -> FloatArray:
        """The components' proportions at average covariates, averaged over any draws."""
        baseline = softmax(self.logits[..., 0, :])
        return baseline.mean(axis=0) if self.has_draws else baseline

    @property
    def class_matrix(self) -> FloatArray:
        """`class_map`, or the identity if the components are the classes."""
        return np.eye(len(self.classes)) if self.class_map is None else self.class_map

    def collapse_items(self) -> Self:
        """Return the scorer of the fitted items, in which each block is one item."""
        if self.item_design is None or self.fitted_table is None:
            return self
        coding, table = self.item_design.fitted_coding, self.fitted_table
        return replace(self, coding=coding, table=table, item_design=None, fitted_table=None)

    def expand_items(self, design: ItemDesign | None) -> Self:
        """Return the scorer of the observed items: the inverse of `collapse_items`."""
        if design is None:
            return self
        table, coding = design.expand_table(self.table), design.coding
        return replace(
            self, coding=coding, table=table, item_design=design, fitted_table=self.table
        )

    def collapse_patterns(self, patterns: Patterns) -> Patterns:
        """Return the same patterns, in the same order, on the fitted items."""
        return (
            patterns if self.item_design is None else self.item_design.collapse_patterns(patterns)
        )

    def pack_responses(self, responses: Responses) -> Patterns:
        return to_patterns(
            responses,
            self.classes,
            self.covariates,
            self.has_ordered_classes,
            self.population_design,
            self.label_model,
        )

    def compute_prior(self, patterns: Patterns, use_design: bool = True) -> FloatArray:
        """Return each group's weight of each component, (..., group, component)."""
        design = patterns.group_design if use_design else patterns.group_design[:, :0]
        probabilities = compute_class_probabilities(
            self.logits[..., : 1 + design.shape[1], :], design
        )
        prior: FloatArray = self._build_masks(patterns).build_prior(probabilities)
        return prior

    def score_patterns(self, patterns: Patterns, by_component: bool = False) -> PatternScores:
        """Return each pattern's memberships and log-likelihood, averaged over any draws.

        By default the memberships are those of the classes, as users see them. `by_component`
        gives those of the mixture's components, under the fitted likelihood alone.
        """
        if not self.has_draws:
            return self._score_draws(patterns, by_component)
        width = self.table.shape[-1] if by_component else len(self.classes)
        scores = PatternScores(np.empty((len(patterns), width)), np.empty(len(patterns)))
        for indices, draws in self.iter_draw_scores(patterns, by_component=by_component):
            scores.membership[indices] = draws.membership.mean(axis=0)
            scores.log_likelihood[indices] = compute_log_mean_exp(draws.log_likelihood)
        return scores

    def iter_draw_scores(
        self, patterns: Patterns, indices: IntArray | None = None, by_component: bool = False
    ) -> Iterator[tuple[IntArray, PatternScores]]:
        """Yield batches of pattern indices, each with its scores under every draw."""
        indices = np.arange(len(patterns)) if indices is None else indices
        byte_count = 8 * len(indices) * len(self.table) * (self.table.shape[-1] + 1)
        batch_count = min(math.ceil(byte_count / _BATCH_BYTES), len(indices))
        for batch in np.array_split(indices, batch_count) if batch_count else []:
            subset = patterns.take_patterns(batch)
            yield batch[np.argsort(subset.of_row)], self._score_draws(subset, by_component)

    def score_data(
        self, data: Any, *, labels: Any = None, covariates: Any = None, absent: Absent = "error"
    ) -> ScoredResponses:
        """Encode new rows as the fitted ones were, and score them. See `Result.predict`."""
        if self.covariates is None and covariates is not None:
            raise ValueError("`covariates` has no effect: this model was fitted without any.")
        if self.covariates and covariates is None and not _has_covariates(data, self.covariates):
            covariates = list(self.covariates.columns)
            if self.scale is not None and not _can_supply_columns(data, covariates):
                scorer = replace(self, covariates=None, population_design=None)
                return scorer.score_data(data, labels=labels, absent=absent)
        responses = as_responses(
            data, labels=labels, covariates=covariates, coding=self.coding, absent=absent
        )
        if labels is None and responses.labels is not None:
            responses = replace(responses, labels=None)
        patterns = self.pack_responses(responses)
        return ScoredResponses(responses, patterns, self.score_patterns(patterns))

    def draw_codes(
        self, components: IntArray, rng: np.random.Generator, draw: int | None = None
    ) -> IntArray:
        """Draw answers, (row, item), for rows in `components`, under one draw or the mean."""
        if self.item_design is not None:
            fitted_codes = self.collapse_items().draw_codes(components, rng, draw)
            return self.item_design.draw_codes(fitted_codes, rng)
        return draw_answers(self.mean_table if draw is None else self.table[draw], components, rng)

    def get_class_names(self, class_indices: IntArray, index: pd.Index) -> pd.Series:
        """Return the names of `class_indices`, with -1 as missing."""
        names = pd.array(self.classes.tolist()).take(class_indices, allow_fill=True)
        return pd.Series(names, index, name=self.classes.name)

    def run_e_step(self, patterns: Patterns, prior: FloatArray) -> PatternScores:
        """Return the component memberships and log-likelihoods under a `prior` by group."""
        table = self.table if self.fitted_table is None else self.fitted_table
        scores = compute_memberships(self.collapse_patterns(patterns).packed, table, prior)
        if self.item_design is None:
            return scores
        return self.item_design.expand_scores(scores, patterns.codes, table)

    def _score_draws(self, patterns: Patterns, by_component: bool) -> PatternScores:
        """Every membership passes through here, with a leading axis of draws if there are any."""
        scores = self.run_e_step(patterns, self.compute_prior(patterns))
        if self.calibration is not None and not by_component:
            return scores._replace(membership=self._calibrate_scores(patterns, scores))
        if by_component:
            return scores
        membership = scores.membership
        if self.scale is not None and patterns.group_design.shape[1]:
            membership = self.run_e_step(patterns, self.compute_prior(patterns, False)).membership
        if self.class_map is not None:
            membership = _sum_into_classes(membership, self.class_map, patterns)
        return scores._replace(membership=membership)

    def _calibrate_scores(self, patterns: Patterns, scores: PatternScores) -> FloatArray:
        """Calibrate what the answers say, and then condition on any labels."""
        assert self.calibration is not None
        groups, has_labels = patterns.packed.groups, (patterns.group_labels >= 0).any()
        if has_labels:
            prior = compute_class_probabilities(self.logits, patterns.group_design)
            scores = self.run_e_step(patterns, prior)
        codes, design = self.collapse_patterns(patterns).codes, patterns.group_design[groups]
        membership = self.calibration.calibrate_membership(
            codes, design, scores.membership, self.logits[..., 0, :]
        )
        if has_labels:
            rows, (free, fixed) = np.flatnonzero(patterns.labels >= 0), self._build_masks(patterns)
            masks = LabelMasks(free[groups[rows]], fixed[groups[rows]])
            membership[..., rows, :] = self.calibration.apply_labels(
                membership[..., rows, :], masks
            )
        return membership

    def _build_masks(self, patterns: Patterns) -> LabelMasks:
        return build_label_masks(
            patterns.group_labels,
            len(self.classes),
            self.random_labels,
            self.class_map,
            label_table=patterns.label_table,
            weights=None if self.scale is None else self.scale.weights,
        )


def compute_entropy(membership: FloatArray) -> FloatArray:
    """Return the entropy in nats, along the last axis."""
    logs = compute_log(membership)
    entropy: FloatArray = -np.einsum("...r,...r->...", membership, logs)
    return entropy


def find_most_probable(membership: FloatArray) -> IntArray:
    """Return the index of the largest probability; the lowest, if some tie to rounding error."""
    indices: IntArray = (membership >= membership.max(-1, keepdims=True) - 1e-12).argmax(axis=-1)
    return indices


def _sum_into_classes(
    membership: FloatArray, class_map: FloatArray, patterns: Patterns
) -> FloatArray:
    """A component may belong to two classes, between which a row's label then decides."""
    by_class: FloatArray = membership @ class_map
    if (rows := np.flatnonzero(patterns.labels >= 0)).size:
        table = np.eye(class_map.shape[1]) if patterns.label_table is None else patterns.label_table
        factors = table[patterns.labels[rows]]
        ratios = membership[..., rows, :] / np.maximum(factors @ class_map.T, 1e-300)
        joint = ratios @ class_map * factors
        by_class[..., rows, :] = joint / joint.sum(axis=-1, keepdims=True)
    return by_class


def _has_covariates(data: Any, covariates: CovariateCoding) -> bool:
    frame = data.covariates if isinstance(data, Responses) else None
    return frame is not None and set(covariates.columns) <= set(frame.columns)


def _can_supply_columns(data: Any, columns: list[Any]) -> bool:
    """False if `data` is in memory and has none of `columns`."""
    if isinstance(data, pd.DataFrame):
        return bool(data.columns.isin(columns).any())
    return not isinstance(data, Responses | np.ndarray | list)
