"""The rules that turn covariates into a design matrix."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import Code, casefold_code, factorize_cells, parse_code
from ordmix.data.encoding.covariate_values import encode_variable
from ordmix.data.encoding.numbers import parse_numbers
from ordmix.data.option_syntax import match_columns
from ordmix.data.readers.frames import convert_to_table
from ordmix.data.readers.raw_table import RawTable


@dataclass(frozen=True, eq=False)
class CovariateCoding:
    """All that is needed to give new rows the design matrix of the fitted ones.

    Attributes
    ----------
    columns
        The covariates' names.
    levels
        For each column, its levels with the reference first, or None if it is numeric.
    centre, scale
        Shape (P,): each term's weighted mean, and its weighted standard deviation (1 for a
        dummy).

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [20, 30, 40, 50], "site": ["a", "b", "b", "a"]})
    >>> CovariateCoding.from_frame(frame).terms
    ('age', 'site[b]')
    """

    columns: tuple[Hashable, ...]
    levels: tuple[tuple[Code, ...] | None, ...]
    centre: FloatArray
    scale: FloatArray

    @property
    def terms(self) -> tuple[str, ...]:
        """The design's columns: a numeric covariate, or a level against the first."""
        return tuple(
            term
            for name, levels in zip(self.columns, self.levels, strict=True)
            for term in ([str(name)] if levels is None else [f"{name}[{x}]" for x in levels[1:]])
        )

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, weights: FloatArray | None = None) -> Self:
        """Infer the coding of a table of covariates. Each must vary and add to the others."""
        table = convert_to_table(frame)
        levels = tuple(_infer_levels(table, name) for name in table.columns)
        unscaled = cls(tuple(table.columns), levels, centre=np.zeros(()), scale=np.ones(()))
        design = unscaled.build_design(frame)
        weights = np.ones(len(design)) if weights is None else weights
        proportions = weights / weights.sum()
        centre = proportions @ design
        constant = np.ptp(design[weights > 0], axis=0) == 0
        if constant.any():
            raise _make_constant_error(unscaled.terms[int(constant.argmax())])
        deviations = (design - centre) * np.sqrt(proportions)[:, None]
        standard_deviations = np.linalg.norm(deviations, axis=0)
        _reject_collinear_terms(deviations / standard_deviations, unscaled.terms)
        numeric = np.repeat(
            [x is None for x in levels], [1 if x is None else len(x) - 1 for x in levels]
        )
        return replace(unscaled, centre=centre, scale=np.where(numeric, standard_deviations, 1.0))

    def build_design(self, frame: pd.DataFrame) -> FloatArray:
        """Build the centred and scaled terms of each row, shape (N, P), with no intercept."""
        table = convert_to_table(frame)
        matches = match_columns(self.columns, table.columns)
        if absent := [name for name in self.columns if name not in matches]:
            raise ValueError(
                f"The model needs the `covariates` {format_values(absent)}, which are absent."
            )
        blocks = [
            _encode_terms(table, matches[name], levels)
            for name, levels in zip(self.columns, self.levels, strict=True)
        ]
        return (np.column_stack(blocks) - self.centre) / self.scale

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, CovariateCoding)
            and (self.columns, self.levels) == (other.columns, other.levels)
            and np.array_equal([self.centre, self.scale], [other.centre, other.scale])
        )

    def __hash__(self) -> int:
        return hash((self.columns, self.levels))


def _infer_levels(table: RawTable, name: Hashable) -> tuple[Code, ...] | None:
    values = encode_variable(table.get_column(name), f"Covariate {name!r}", table)
    if not isinstance(values, pd.Categorical):
        return None
    levels = tuple(values.remove_unused_categories().categories.tolist())
    if len(levels) < 2:
        raise _make_constant_error(name)
    limits.require_at_most(
        len(levels), limits.MAX_LEVELS, f"levels in covariate {format_value(name)}"
    )
    return levels


def _encode_terms(table: RawTable, name: Hashable, levels: tuple[Code, ...] | None) -> FloatArray:
    """Return one covariate's numbers, or its dummies."""
    column, description = table.get_column(name), f"Covariate {format_value(name)}"
    if levels is None:
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            raise ValueError(
                f"{description} was fitted as numbers, but here has the levels "
                f"{format_values(column.cat.categories)}, as value labels give them. Give its "
                "numbers without labels, or fit again with it in this form."
            )
        values = parse_numbers(column, table, description)
    else:
        indices, cells = factorize_cells(column)
        index_by_folded_level = {
            casefold_code(parse_code(level)): k for k, level in enumerate(levels)
        } | {None: np.nan}
        numbers = [
            levels.index(x)
            if x in levels
            else index_by_folded_level.get(casefold_code(parse_code(x)), -1)
            for x in cells
        ]
        values = np.array(numbers, dtype=np.float64)[indices]
        if (is_unseen := values == -1).any():
            row = int(is_unseen.argmax())
            raise ValueError(
                f"{description} has {format_value(column.iloc[row])} in {table.describe_row(row)}, "
                f"which is not one of the fitted levels, {format_values(levels)}. Change it to "
                "one, or fit again with it."
            )
    if (empty := np.isnan(values)).any():
        raise ValueError(
            f"{description} is missing in {empty.sum():,} of the rows, first in "
            f"{table.describe_row(int(empty.argmax()))}. Fill in those cells, drop those rows, or "
            "leave the column out of `covariates`."
        )
    return values if levels is None else np.eye(len(levels))[values.astype(np.intp), 1:]


def _make_constant_error(name: Hashable) -> ValueError:
    return ValueError(
        f"Covariate {format_value(name)} is the same for everybody. Leave it out of `covariates`."
    )


def _reject_collinear_terms(unit_columns: FloatArray, terms: tuple[str, ...]) -> None:
    # The diagonal of R is the part of each column that the earlier ones do not explain.
    unexplained = np.zeros(len(terms))
    diagonal = np.abs(np.diag(np.linalg.qr(unit_columns, mode="r")))
    unexplained[: len(diagonal)] = diagonal
    if (is_redundant := unexplained < 1e-7).any():
        k = int(is_redundant.argmax())
        raise ValueError(
            f"Covariate {format_value(terms[k])} is collinear with {format_values(terms[:k])}: it "
            "follows from them. Leave one out of `covariates`."
        )
