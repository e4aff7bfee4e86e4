"""People's answers, validated and encoded once."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.data.alignment import align_values
from ordmix.data.cells import Code
from ordmix.data.coding import Coding, ItemRules
from ordmix.data.diagnosis import read_fields
from ordmix.data.encoding.column_roles import is_column_selector, normalize_role_fields
from ordmix.data.encoding.covariate_values import parse_text_column
from ordmix.data.encoding.items import (
    CodeArray,
    EncodedItems,
    MissingReason,
    iter_row_blocks,
    lookup_cells,
)
from ordmix.data.encoding.options import Absent, ReadOptions
from ordmix.data.encoding.recoding import recode_items
from ordmix.data.encoding.scoring_rules import merge_scoring_rules
from ordmix.data.encoding.weights import WeightType, is_integral
from ordmix.data.messages import WarningNote
from ordmix.data.option_syntax import select_columns
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.readers.sources import Source
from ordmix.data.survey_design import SurveyDesign

_ROW_FIELDS = (
    *("codes", "ids", "labels", "label_likelihood", "weights", "survey_design", "covariates"),
    *("kept_columns", "choices", "gaps", "measurements", "other_columns"),
)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Responses:
    """The answers of N people to J items.

    ``Responses(data, **options)`` encodes a DataFrame or a 2-D array, with the options of
    `read_responses`.

    Attributes
    ----------
    codes
        Shape (N, J): each answer's index among its item's categories, or -1 if missing.
    coding
        The items, their categories, and the rules that led to the codes.
    ids
        One ID for each row.
    labels
        Each row's known class, or missing. The categories are all the classes that any label names.
    label_likelihood
        A column for each of those classes, if any label is vague or soft: 1 for each class that a
        row's label allows, or the label's probabilities. An unlabelled row is all 0.
    weights, weight_type
        Row weights, and whether they are ``"frequency"`` counts or ``"sampling"`` weights. The
        latter always have mean 1 over the rows that have answers and a weight above 0.
    survey_design
        Strata, primary sampling units and replicate weights.
    covariates, kept_columns
        Predictors of the class, and columns that are carried along as they were written.
    choices
        Shape (N, J): each chosen option's index in ``coding.options``, or -1. None without a key.
    gaps
        Shape (N, J): 1 where an item was not shown, 2 where a skipped item was scored as
        wrong, else 0. None if no rule tells these from an empty cell.
    measurements
        The values of the items that were cut at quantiles.
    other_columns, role_columns
        The columns that were given no role, and the role of each that was given one.
    declares_skipped
        Whether `skipped` was set explicitly, so that anchors may not change it.
    notes
        Plain sentences about what was read.

    Examples
    --------
    >>> frame = pd.DataFrame({"sleep": ["poor", "good", None], "mood": ["fair", "good", "poor"]})
    >>> Responses(frame, categories=["poor", "fair", "good"]).codes.tolist()
    [[0, 1], [2, 2], [-1, 0]]
    """

    codes: CodeArray
    coding: Coding
    ids: pd.Index
    labels: pd.Categorical | None = None
    label_likelihood: pd.DataFrame | None = None
    weights: FloatArray | None = None
    weight_type: WeightType | None = None
    survey_design: SurveyDesign | None = None
    covariates: pd.DataFrame | None = None
    kept_columns: pd.DataFrame | None = None
    choices: CodeArray | None = None
    gaps: CodeArray | None = None
    measurements: pd.DataFrame | None = None
    other_columns: RawTable | None = None
    role_columns: Mapping[Hashable, str] | None = None
    declares_skipped: bool = False
    notes: tuple[str, ...] = ()

    def __init__(self, data: Any = None, /, **options: Any) -> None:
        # `dataclasses.replace` passes the fields, and no data.
        values = (
            options
            if data is None
            else read_fields(Source.from_memory(data), ReadOptions(**options))
        )
        for field in fields(self):
            if (value := values.pop(field.name, field.default)) is MISSING:
                raise TypeError("Responses needs a DataFrame or a 2-D array of answers.")
            object.__setattr__(self, field.name, value)
        if values:
            raise TypeError(f"Responses has no field {next(iter(values))!r}.")
        if self.codes.shape != (len(self.ids), len(self.coding.items)):
            raise ValueError("The codes need a row for each ID and a column for each item.")
        vars(self).update(normalize_role_fields(vars(self)))
        if self.weights is not None and self.weight_type == "sampling":
            counted = self.weights[(self.n_answered > 0) & (self.weights > 0)]
            if len(counted) and abs((factor := 1 / counted.mean()) - 1) > 1e-12:
                design = self.survey_design and self.survey_design.scale_weights(factor)
                vars(self).update(weights=self.weights * factor, survey_design=design)

    @classmethod
    def from_codes(
        cls,
        codes: IntArray,
        coding: Coding,
        ids: Any = None,
        labels: Any = None,
        weights: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Build Responses from category indices, shape (N, J), with -1 for a missing answer."""
        if codes.dtype.kind not in "iu" or codes.shape[1:] != (len(coding.items),):
            raise ValueError("`codes` must be integers, with a column for each item.")
        if len(codes) and (codes.min() < -1 or (codes.max(axis=0) >= coding.n_categories).any()):
            raise ValueError("`codes` must be positions among the items' categories, or -1.")
        return cls(
            codes=np.ascontiguousarray(codes, dtype=np.int8),
            coding=coding,
            ids=pd.RangeIndex(len(codes)) if ids is None else pd.Index(ids),
            labels=labels,
            weights=weights,
            covariates=covariates,
        )

    @classmethod
    def from_long(
        cls,
        frame: pd.DataFrame,
        *,
        person: Hashable = "person",
        item: Hashable = "item",
        answer: Hashable = "answer",
        **options: Any,
    ) -> Self:
        """Build Responses from a table with a row for each person and item.

        A pair without a row was not shown, and a repeated pair is an error. The options are
        those of `read_responses`; a column that they name needs one value for each person.
        """
        return cls(
            **read_fields(Source.from_memory(frame), ReadOptions(**options), [person, item, answer])
        )

    @property
    def items(self) -> tuple[Hashable, ...]:
        """The items' names."""
        return self.coding.items

    @property
    def categories(self) -> tuple[tuple[Code, ...], ...]:
        """Each item's codes, lowest first."""
        return self.coding.categories

    @property
    def n_people(self) -> int:
        """The number of rows, whether or not they hold answers."""
        return len(self.codes)

    @property
    def n_items(self) -> int:
        """The number of items."""
        return len(self.coding.items)

    @property
    def left_out(self) -> tuple[Hashable, ...]:
        """The names of the columns that were given no role."""
        return () if self.other_columns is None else tuple(self.other_columns.columns)

    @property
    def column_names(self) -> list[Hashable]:
        """The names that `get_stored_column` accepts."""
        frames = (x for x in (self.kept_columns, self.covariates) if x is not None)
        roles = self.role_columns or {}
        names = [*self.items, *self.left_out, *(name for frame in frames for name in frame.columns)]
        return list(
            dict.fromkeys([*names, *(x for x in roles if roles[x] in ("labels", "weights"))])
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """The notes that were also emitted as warnings."""
        return tuple(note for note in self.notes if isinstance(note, WarningNote))

    @cached_property
    def n_answered(self) -> IntArray:
        """How many of each person's cells count in a fit, shape (N,)."""
        return np.asarray(np.count_nonzero(self.codes >= 0, axis=1), dtype=np.int64)

    @cached_property
    def frequencies(self) -> FloatArray:
        """How many people each row counts for in a fit: its weight, or 0 if it has no answers."""
        return np.where(self.n_answered > 0, 1.0 if self.weights is None else self.weights, 0.0)

    @cached_property
    def has_count_weights(self) -> bool:
        """Whether each row stands for a whole number of identical people, as without weights."""
        return self.weights is None or (
            self.weight_type == "frequency" and is_integral(self.frequencies)
        )

    @cached_property
    def n_skipped(self) -> IntArray:
        """How many of each person's cells were skipped and scored as wrong, shape (N,)."""
        if self.gaps is None:
            return np.zeros(self.n_people, dtype=np.int64)
        return np.asarray(np.count_nonzero(self.gaps == MissingReason.SKIPPED, axis=1))

    @cached_property
    def total_score(self) -> FloatArray:
        """The sum of each person's ``coding.scores``, shape (N,)."""
        padded: NDArray[np.float64] = np.pad(self.coding.scores, ((0, 0), (1, 0)))
        totals = np.empty(self.n_people)
        for rows in iter_row_blocks(*self.codes.shape):
            totals[rows] = lookup_cells(padded, self.codes[rows] + 1).sum(axis=1)
        return totals

    def get_stored_column(self, name: Hashable) -> pd.Series:
        """Return one of `column_names`, whatever its role."""
        for frame in self.covariates, self.kept_columns, self.measurements:
            if frame is not None and name in frame.columns:
                return frame[name]
        if role := (self.role_columns or {}).get(name):
            return pd.Series(getattr(self, role), self.ids, name=name)
        if self.other_columns is not None and name in self.left_out:
            return self.other_columns.get_column(name).set_axis(self.ids)
        return self.select([name]).to_frame()[name]

    def resolve_columns(self, spec: Any, argument: str) -> pd.DataFrame:
        """Return the columns that `spec` names or holds, indexed by `ids`, with missing values.

        Names are those of kept or other columns, whose text is parsed as numbers or named levels.
        Values are matched as labels are: by ID, where some may be absent, or else by position.
        `argument` is the name of `spec` in error messages.
        """
        is_values = isinstance(spec, list | tuple) and len(spec) == self.n_people
        if is_column_selector(spec) and not (is_values and set(spec) - set(self.column_names)):
            table, names = RawTable(pd.DataFrame(index=self.ids)), self.column_names
            columns = {
                name: parse_text_column(self.get_stored_column(name), f"`{argument}`", table).array
                for name in select_columns(spec, names, argument)
            }
            return pd.DataFrame(columns, index=self.ids)
        return align_values(spec, [self.ids], argument, "subset")

    def resolve_column(self, spec: Any, argument: str) -> pd.Series:
        """Return the one column that `spec` names or holds. See `resolve_columns`."""
        frame = self.resolve_columns(spec, argument)
        if frame.shape[1] != 1:
            raise ValueError(f"`{argument}` must be one column, not {frame.shape[1]}.")
        is_unnamed = frame.columns.equals(pd.RangeIndex(1)) and not isinstance(spec, int)
        return frame.iloc[:, 0].rename(argument if is_unnamed else frame.columns[0])

    def take(self, rows: Any) -> Self:
        """Return some of the rows, by position or by mask, under the same coding."""
        rows = np.arange(self.n_people)[rows]
        taken = {
            name: value[rows] if isinstance(value, np.ndarray) else value.take(rows)
            for name in _ROW_FIELDS
            if (value := getattr(self, name)) is not None
        }
        return replace(self, **taken)

    def select(self, items: Iterable[Hashable]) -> Self:
        """Return some of the items, in the given order."""
        coding = self.coding.select(items)
        indices = self.coding.get_item_indices(coding.items)
        choices = self.choices if coding.key else None
        measurements = self.measurements if coding.cuts else None
        return replace(
            self,
            coding=coding,
            codes=self.codes.take(indices, axis=1),
            choices=None if choices is None else choices.take(indices, axis=1),
            gaps=None if self.gaps is None else self.gaps.take(indices, axis=1),
            measurements=None if measurements is None else measurements[list(coding.cuts)],
        )

    def recode(self, coding: Coding, absent: Absent = "error") -> Self:
        """Return the same answers under another coding, matched by the user's codes."""
        if coding == self.coding:
            return self
        encoded = EncodedItems(self.codes, self.choices, self.gaps)
        return replace(
            self, **recode_items(encoded, self.measurements, self.ids, self.coding, coding, absent)
        )

    def apply_scoring_rules(self, rules: Iterable[ItemRules]) -> Self:
        """Return the answers scored as anchor items were. A contradiction is a `ValueError`."""
        return self.recode(merge_scoring_rules(self.coding, rules, self.declares_skipped))

    def to_frame(self) -> pd.DataFrame:
        """Return the answers in the user's codes, with words as Categoricals.

        Keyed items are 0 or 1, and items cut at quantiles are 1, 2, ...
        """
        columns: dict[Hashable, Any] = {}
        for j, (item, categories) in enumerate(zip(self.items, self.categories, strict=True)):
            codes = self.codes[:, j]
            if any(isinstance(code, str) for code in categories):
                is_ordered = not self.coding.is_nominal[j]
                columns[item] = pd.Categorical.from_codes(codes, pd.Index(categories), is_ordered)
            else:
                values = np.array([*categories, np.nan] if -1 in codes else categories)
                columns[item] = values[codes]
        return pd.DataFrame(columns, index=self.ids)

    def __len__(self) -> int:
        return self.n_people

    def __repr__(self) -> str:
        parts = [f"{self.n_people:,} people x {self.n_items:,} items", self.coding.describe_scale()]
        if missing_count := self.codes.size - self.n_answered.sum():
            parts.append(f"{missing_count / self.codes.size:.1%} missing")
        if self.label_likelihood is not None:
            parts.append(f"{self.label_likelihood.to_numpy().any(axis=1).sum():,} labelled")
        elif self.labels is not None:
            parts.append(f"{self.labels.notna().sum():,} labelled")
        if self.weights is not None:
            parts.append("sampling weights" if self.weight_type == "sampling" else "weighted")
        if self.covariates is not None:
            parts.append(f"covariates {', '.join(map(str, self.covariates.columns))}")
        return f"<Responses: {'; '.join(parts)}>"
