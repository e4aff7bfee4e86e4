"""How the classes line up with the total score."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.items import (
    compute_negative_steps,
    compute_unit_profiles,
)
from ordmix.analysis.profiles import (
    compute_test_profile,
)
from ordmix.common.numerics import cast_integral_counts
from ordmix.estimation.state import FitState


class Alignment(NamedTuple):
    """Shojima's ordinal alignment conditions."""

    weak: bool  # the expected total score never falls as the rank rises
    strong: bool  # no item's expected score does


def compute_alignment(state: FitState) -> Alignment:
    strong = not compute_negative_steps(compute_unit_profiles(state)).any()
    return Alignment(
        strong or not compute_negative_steps(compute_test_profile(state).to_numpy()).any(), strong
    )


def count_scores_by_class(state: FitState) -> pd.DataFrame:
    scored, n_classes = state.scored, len(state.classes)
    weights = scored.responses.frequencies
    counted = (weights > 0) & ~state.coding.is_nominal.all()
    rows, scores = pd.factorize(scored.responses.total_score[counted].round(9), sort=True)
    cells = rows * n_classes + scored.class_indices[counted]
    people = np.bincount(cells, weights[counted], len(scores) * n_classes).reshape(-1, n_classes)
    index = pd.Index(cast_integral_counts(np.asarray(scores)), name="total_score")
    return pd.DataFrame(cast_integral_counts(people.astype(float)), index, state.classes)


def compute_rank_correlation(table: pd.DataFrame) -> float:
    """Spearman's correlation of a table of counts, with tied people at their middle rank."""
    if table.empty:
        return float("nan")
    shares = table.to_numpy() / table.to_numpy().sum()
    margins = shares.sum(axis=1), shares.sum(axis=0)
    if min(map(np.count_nonzero, margins)) < 2:
        return float("nan")
    x, y = (margin.cumsum() - margin / 2 - 0.5 for margin in margins)
    return float(x @ shares @ y / np.sqrt((margins[0] @ x**2) * (margins[1] @ y**2)))
