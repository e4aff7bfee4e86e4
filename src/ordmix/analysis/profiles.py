"""The answer probabilities and expected scores of each class, as labelled tables."""

from typing import Literal

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.data import Coding
from ordmix.estimation.state import FitState
from ordmix.inference.cumulative import to_boundaries

type ProfileKind = Literal["category", "boundary", "item", "test"]


def compute_profile_values(
    coding: Coding, table: FloatArray, kind: ProfileKind
) -> tuple[FloatArray, pd.Index]:
    """Convert a table, or a stack of them, to (..., row, class) profiles and their row labels.

    A nominal item has no score and no boundaries: those are NaN, and totals leave it out.
    """
    if kind in ("item", "test"):
        values = np.einsum("...jkr,jk->...jr", table, coding.scores)
        if kind == "test":
            total = values.sum(axis=-2, keepdims=True) + (np.nan if coding.is_nominal.all() else 0)
            return total, pd.Index(["total"], name="item")
        values[..., coding.is_nominal, :] = np.nan
        return values, pd.Index(coding.items, name="item")
    first = int(kind == "boundary")
    if first:
        table = np.where(coding.is_nominal[:, None, None], np.nan, to_boundaries(table))
    exists = coding.has_category[:, first:]
    pairs = zip(coding.items, coding.categories, strict=True)
    rows = [(item, code) for item, codes in pairs for code in codes[first:]]
    return table[..., exists, :], pd.MultiIndex.from_tuples(rows, names=["item", "category"])


def build_profile_frame(state: FitState, kind: ProfileKind) -> pd.DataFrame:
    values, index = compute_profile_values(state.coding, state.scorer.mean_class_table, kind)
    return pd.DataFrame(values, index, state.classes)


def compute_test_profile(state: FitState) -> pd.Series:
    return build_profile_frame(state, "item").sum(min_count=1).rename("expected_score")
