"""Responses prepared for a model: informative items, named classes and packed patterns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.exceptions import DataWarning, OrdmixWarning
from ordmix.common.formatting import format_plural, format_values
from ordmix.data import Coding, CovariateCoding, Responses
from ordmix.inference.kernels.patterns import Patterns, pack_patterns
from ordmix.models.label_model import LabelModel, index_labels
from ordmix.models.population_design import PopulationDesign


@dataclass(frozen=True, eq=False)
class Problem:
    responses: Responses
    classes: pd.Index
    covariates: CovariateCoding | None
    patterns: Patterns
    has_ordered_classes: bool
    warnings: tuple[OrdmixWarning, ...] = ()
    label_model: LabelModel | None = None  # already applied to `patterns`
    population_design: PopulationDesign | None = None

    @cached_property
    def person_count(self) -> float:
        """The total weight of the rows that have an answer."""
        return float(self.patterns.weights.sum())

    @cached_property
    def answer_count(self) -> float:
        return float(self.patterns.weights @ self.patterns.n_answers)

    @cached_property
    def label_probabilities(self) -> FloatArray:
        """P(class | label), (label, class), for the values of `patterns.labels` but -1."""
        table = self.patterns.label_table
        return np.eye(len(self.classes)) if table is None else table / table.sum(axis=1)[:, None]

    @cached_property
    def label_counts(self) -> FloatArray:
        """The total weight of the labelled rows in each class."""
        labels, weights = self.patterns.group_labels, self.patterns.group_weights
        totals = np.bincount(labels + 1, weights, len(self.label_probabilities) + 1)[1:]
        return totals @ self.label_probabilities

    @property
    def unlabelled_classes(self) -> BoolArray:
        return ~self.label_counts.astype(bool)

    @property
    def fully_labelled(self) -> bool:
        return not self.patterns.group_weights[self.patterns.group_labels < 0].any()

    def require_labels_in_every_class(self) -> None:
        if not self.label_counts.all():
            raise ValueError(
                f"Every row is labelled, but only {np.count_nonzero(self.label_counts)} of the "
                f"{len(self.classes)} {format_plural(str(self.classes.name))} occur among the "
                "labels. Ask for fewer."
            )

    def pack_responses(self, responses: Responses) -> Patterns:
        """Pack other rows with this problem's classes and covariate coding."""
        return to_patterns(
            responses,
            self.classes,
            self.covariates,
            self.has_ordered_classes,
            self.population_design,
            self.label_model,
        )

    def with_responses(self, responses: Responses) -> Self:
        """Return the same classes and covariate coding with other rows."""
        return replace(self, responses=responses, patterns=self.pack_responses(responses))

    def with_encoding(self, **changes: Any) -> Self:
        """Change fields that the patterns depend on, such as `covariates`, and pack them again."""
        return replace(self, **changes).with_responses(self.responses)


def to_patterns(
    responses: Responses,
    classes: pd.Index,
    covariates: CovariateCoding | None = None,
    has_ordered_classes: bool = False,
    population_design: PopulationDesign | None = None,
    label_model: LabelModel | None = None,
) -> Patterns:
    """Pack responses for the E-step, with their weights, labels and covariates.

    With `has_ordered_classes`, an ordered Categorical with one level per class names the classes.
    """
    labels = design = label_table = None
    if (given := responses.labels) is not None:
        indices = classes.get_indexer(given.categories)
        is_level_list = has_ordered_classes and given.ordered and len(indices) == len(classes)
        if is_level_list and (indices < 0).all():
            indices = np.arange(len(classes))
        labels = np.append(indices, -1)[given.codes]
        if (unknown := (labels < 0) & (given.codes >= 0)).any():
            raise ValueError(
                f"The label {given[unknown].tolist()[0]!r} is not one of the "
                f"{format_plural(str(classes.name))}, {classes.tolist()}. "
                "Leave unknown `labels` empty."
            )
        if responses.label_likelihood is not None:
            labels, label_table = index_labels(responses.label_likelihood, labels, indices, classes)
    if covariates is not None:
        assert responses.covariates is not None
        design = covariates.build_design(responses.covariates)
    if population_design is not None:
        design = population_design.extend_design(responses, design)
    category_counts = responses.coding.n_categories
    patterns = pack_patterns(responses.codes, category_counts, responses.weights, labels, design)
    if label_table is not None:
        patterns = replace(patterns, label_table=label_table)
    return patterns if label_model is None else label_model.apply_to_patterns(patterns)


def drop_constant_items(
    responses: Responses, keep: Iterable[object]
) -> tuple[Responses, list[DataWarning]]:
    """Drop the items with fewer than two categories or no answers, except those in `keep`."""
    codes = responses.codes if responses.weights is None else responses.codes[responses.weights > 0]
    if not codes.size or (highest := codes.max(axis=0)).max() < 0:
        raise ValueError("There are no answers to fit.")
    lowest = codes.view(np.uint8).min(axis=0)  # a missing answer, -1, reads as 255
    if (lowest < highest).all():
        return responses, []

    items = np.array(responses.items, dtype=object)
    free = ~np.array([item in keep for item in items])
    empty, constant = free & (highest < 0), free & (lowest == highest)
    dropped = empty | (responses.coding.n_categories < 2)
    if dropped.all():
        raise ValueError("Every row has the same answers, so there is nothing to fit.")
    warnings = [
        DataWarning(f"{description}: {format_values(items[mask], max_count=20)}.")
        for mask, description in [
            (empty, "Items that nobody answered are left out"),
            (constant & dropped, "Items with one answer throughout are left out"),
            (constant & ~dropped, "Items with one answer throughout tell nobody apart"),
        ]
        if mask.any()
    ]
    return responses.select(items[~dropped]) if dropped.any() else responses, warnings


@cache
def _get_numbered_index(class_count: int, name: str) -> pd.Index:
    return pd.Index(np.arange(1, class_count + 1), name=name)


def build_numbered_classes(class_count: int, name: str) -> pd.Index:
    return _get_numbered_index(class_count, name).view()


def build_boundary_names(coding: Coding, part: slice = slice(1, None)) -> pd.Index:
    """Build names such as "Q1:3", for the slice `part` of each item's categories."""
    pairs = zip(coding.items, coding.categories, strict=True)
    names = [f"{item}:{code}" for item, codes in pairs for code in codes[part]]
    return pd.Index(names, name="boundary")
