"""Encode row weights and the survey design."""

import re
from collections.abc import Hashable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_value
from ordmix.common.validation import check_choice
from ordmix.data.cells import is_blank, parse_code
from ordmix.data.encoding.numbers import parse_numbers
from ordmix.data.messages import RecoverableError
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.survey_design import SurveyDesign

type WeightType = Literal["frequency", "sampling"]

_COUNT_NAME = re.compile(r"(?i)n|counts?|freq(uency|uencies)?|n_?(people|obs|cases)")
_SAMPLING_WEIGHT_NAME = re.compile(r"(?i).*(wt|wgt|weight|gewicht).*")


def encode_weights(
    column: pd.Series, table: RawTable, description: str = "`weights`"
) -> FloatArray:
    """Return weights that are finite, not negative and not all zero."""
    weights = parse_numbers(column, table, description)
    if (is_invalid := ~(weights >= 0)).any():
        row = int(is_invalid.argmax())
        value = "no value" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise ValueError(
            f"{description} has {value} in {table.describe_row(row)}. Every row needs a weight of "
            "0 or more."
        )
    if len(weights) and not weights.any():
        raise ValueError(f"{description} is 0 in every row, which leaves no row to fit.")
    return weights


def is_integral(weights: FloatArray) -> bool:
    """Return whether weights could be counts."""
    return bool((weights == np.rint(weights)).all())


def resolve_weight_type(
    weight_type: str | None,
    weights: FloatArray,
    *,
    name: Hashable = None,
    has_design: bool = False,
    has_ids: bool = False,
) -> WeightType:
    """Resolve ``"auto"``: fractional weights, and those of a survey design, are sampling weights.

    Large whole numbers are ambiguous if each row is a person or the column is named like a weight.
    """
    check_choice("weight_type", weight_type or "auto", ("auto", "frequency", "sampling"))
    if weight_type == "frequency":
        if has_design:
            raise ValueError(
                '`weight_type="frequency"` does not go with `strata`, `psu` or '
                "`replicate_weights`, which describe a sample. Leave it out."
            )
        return "frequency"
    if weight_type == "sampling" or has_design or not is_integral(weights):
        return "sampling"
    positive = weights[weights > 0]
    if not len(positive) or _COUNT_NAME.fullmatch(str(name)):
        return "frequency"
    # A table of counts has some patterns that only one or two people gave.
    has_rare_rows = positive.min() <= 2
    is_large = positive.mean() > (100 if has_rare_rows else 10)
    if is_large and (has_ids or (_SAMPLING_WEIGHT_NAME.fullmatch(str(name)) and not has_rare_rows)):
        raise RecoverableError(
            f"The `weights` are whole numbers that sum to {positive.sum():,.0f} over "
            f'{len(positive):,} rows. Set `weight_type="sampling"` if each row is one person '
            'from a survey, or `weight_type="frequency"` if that many people really answered.',
            {"weight_type": "sampling"},
        )
    return "frequency"


def encode_survey_design(
    columns: Mapping[str, Mapping[Hashable, pd.Series]],
    replicate_scale: float | str | None,
    table: RawTable,
) -> SurveyDesign | None:
    """Build the design from the columns of `strata`, `psu` and `replicate_weights`, by option."""
    replicates = columns.get("replicate_weights", {})
    scale = None if replicate_scale is None else parse_code(replicate_scale)
    if replicate_scale is not None:
        if not replicates:
            raise ValueError("`replicate_scale` has no effect without `replicate_weights`.")
        if not isinstance(scale, int | float) or not 0 < scale < np.inf:
            raise ValueError(
                f"`replicate_scale` must be a positive number, not {replicate_scale!r}."
            )
    if replicates and (len(replicates) < 2 or "weights" not in columns):
        raise ValueError("`replicate_weights` needs two columns or more, and the full `weights`.")
    strata, psu = (
        _encode_groups(*columns[option].values(), table=table, option=option)
        if option in columns
        else None
        for option in ("strata", "psu")
    )
    if strata is None and psu is None and not replicates:
        return None
    matrix = [
        encode_weights(column, table, f"`replicate_weights` column {format_value(name)}")
        for name, column in replicates.items()
    ]
    return SurveyDesign(
        strata,
        psu,
        np.column_stack(matrix) if matrix else None,
        None if scale is None else float(scale),
    )


def _encode_groups(column: pd.Series, *, table: RawTable, option: str) -> IntArray:
    indices, cells = pd.factorize(column)
    is_missing = np.array([*(is_blank(parse_code(cell)) for cell in cells), True])[indices]
    if is_missing.any():
        raise ValueError(
            f"`{option}` has no value in {table.describe_row(int(is_missing.argmax()))}. Every row "
            "needs one."
        )
    return indices.astype(np.int64)
