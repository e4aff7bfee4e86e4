"""The sizes of the classes, and how well the rows are assigned to them."""

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState


def get_proportions(state: FitState) -> pd.Series:
    return pd.Series(state.proportions, state.classes, name="proportion")


def get_assignments(state: FitState) -> pd.Series:
    return state.scorer.get_class_names(state.scored.class_indices, state.responses.ids)


def compute_tail_columns(membership: FloatArray, ranks: pd.Index) -> dict[str, FloatArray]:
    """Return `p_at_least_<rank>` for every rank but the lowest."""
    tails = membership[:, ::-1].cumsum(axis=1)[:, ::-1].clip(max=1)
    return {f"p_at_least_{name}": tails[:, index] for index, name in enumerate(ranks) if index}


def build_distribution_table(state: FitState) -> pd.DataFrame:
    _, patterns, (membership, _) = state.scored
    assigned = np.bincount(find_most_probable(membership), patterns.weights, len(state.classes))
    expected = patterns.weights @ membership
    return pd.DataFrame({"assigned": assigned, "expected": expected}, state.classes)


def build_classification_table(state: FitState) -> pd.DataFrame:
    rows, columns = state.classes.rename("true"), state.classes.rename("assigned")
    return pd.DataFrame(state.classification.table, rows, columns)
