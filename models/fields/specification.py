"""The arguments and the specification of the biclustering model."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_count, format_values
from ordmix.common.validation import check_count
from ordmix.data import Coding, Responses
from ordmix.inference.mixture import Submodel
from ordmix.models.fields.fixed_fields import (
    FieldName,
    build_constraints,
    list_field_names,
    parse_fixed_fields,
)
from ordmix.models.fields.measurement import AssignmentMeasurement, FieldCurves, FieldMeasurement
from ordmix.models.problem import Problem
from ordmix.models.rank.specification import RankArguments, RankSpecification
from ordmix.models.specification import ModelSpecification


@dataclass(frozen=True, repr=False)
class _Counts:
    """The first two positional arguments. A dataclass lists its last base's fields first."""

    n_ranks: int | None = None
    n_fields: int | None = None


@dataclass(frozen=True, repr=False)
class BiclusteringArguments(RankArguments, _Counts):
    """The validated arguments of `ordmix.Biclustering`, which documents them."""

    monotone: bool = True
    _: KW_ONLY
    fields: Any = None

    # Not arguments: an anchor or a block is one item's profile, which a field does not have.
    anchors: ClassVar[None] = None  # type: ignore[misc]
    item_blocks: ClassVar[None] = None  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_fields is not None:
            n_fields = check_count("n_fields", self.n_fields, maximum=limits.MAX_ITEMS)
            object.__setattr__(self, "n_fields", n_fields)
        object.__setattr__(self, "fields", parse_fixed_fields(self.fields))
        names = list_field_names(self.fields)
        if self.n_fields is not None and self.n_fields < len(names):
            raise ValueError(
                f"`n_fields` is {self.n_fields}, but `fields` names {len(names)}: "
                f"{format_values(names)}. Raise `n_fields`, or omit it."
            )


class CountCandidate(NamedTuple):
    """One pair of numbers that was compared."""

    n_ranks: int
    n_fields: int
    log_likelihood: float
    criterion: float


@dataclass(frozen=True, eq=False)
class FieldSolution:
    """The fields that a fit found. Everything else about the fit is conditional on them."""

    items: tuple[Hashable, ...]
    names: tuple[FieldName, ...]
    indices: IntArray  # (item,) into `names`
    candidates: tuple[CountCandidate, ...] = ()  # empty if the user gave both numbers
    membership: FloatArray | None = None  # (item, field), in a saved fit only

    @property
    def field_index(self) -> pd.Index:
        return pd.Index(self.names, name="field")


@dataclass(frozen=True)
class BiclusteringSpecification(RankSpecification):
    """With a `solution`, a rank model given the fields; without, the model that EM searches."""

    model: BiclusteringArguments
    solution: FieldSolution | None = field(default=None, compare=False)

    kind = "biclustering"
    methods: ClassVar[tuple[str, ...]] = ("map", "ml")  # type: ignore[assignment]

    @property
    def item_fields(self) -> pd.Series | None:
        if (solution := self.solution) is None:
            return None
        names: pd.Index[Any] = pd.Index(solution.names)
        fields = pd.Categorical.from_codes(solution.indices, names, ordered=True)
        items = pd.Index(solution.items, name="item", tupleize_cols=False)
        return pd.Series(fields, items, name="field")

    def clear_estimates(self) -> BiclusteringSpecification:
        return BiclusteringSpecification(self.model, favors_discrete=self.favors_discrete)

    def require_solution(self) -> FieldSolution:
        assert self.solution is not None
        return self.solution

    def describe_model(self, coding: Coding) -> str:
        model, fixed_items = self.model, dict(self.model.fields or ())
        text = (
            f"Biclustering: {format_count(self.class_count, 'rank')}, "
            f"{format_count(model.n_fields or 0, 'field')}, "
            f"{'monotone' if model.monotone else 'free'} profiles, {model.proportions} proportions"
        )
        fixed_count = sum(item in fixed_items for item in coding.items)
        return text + (f", {format_count(fixed_count, 'item')} in given fields" * bool(fixed_count))

    def align_responses(self, responses: Responses) -> Responses:
        items = {*responses.items, *responses.left_out}
        if unknown := [item for item, _ in self.model.fields or () if item not in items]:
            raise ValueError(
                f"`fields` names {format_values(unknown)}, but the items are "
                f"{format_values(responses.items)}. Correct the names, or remove those entries."
            )
        return responses

    def get_profile_coding(self, problem: Problem) -> Coding:
        """Return a coding whose items are the fields. A search gives each the longest scale."""
        coding = problem.responses.coding
        if (solution := self.solution) is None:
            count = self.model.n_fields or 1
            return Coding(tuple(range(count)), (max(coding.categories, key=len),) * count)
        first_items = np.unique(solution.indices, return_index=True)[1]
        return Coding(solution.names, tuple(coding.categories[j] for j in first_items))

    def build_measurement(self, problem: Problem, use_prior: bool) -> Submodel:
        by_field = super().build_measurement(problem, use_prior)
        if self.solution is not None:
            measurement_type = FieldCurves if self.has_curves else FieldMeasurement
            return measurement_type(by_field, self.solution.indices)
        coding, count = problem.responses.coding, self.model.n_fields or 1
        constraints = build_constraints(self.model.fields, coding, count)
        return cast(Submodel, AssignmentMeasurement(by_field, constraints))

    def build_pymc_table(self, measurement: Any) -> Any:
        return super().build_pymc_table(measurement.by_field)[measurement.fields]


def get_field_solution(specification: ModelSpecification[Any]) -> FieldSolution | None:
    """Return the fields of a fitted biclustering, and None for any other model."""
    return specification.solution if isinstance(specification, BiclusteringSpecification) else None
