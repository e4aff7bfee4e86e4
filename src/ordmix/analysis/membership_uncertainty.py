"""The posterior uncertainty of memberships and profiles, in batches of patterns."""

import numpy as np
import pandas as pd

from ordmix.analysis.classification import compute_tail_columns
from ordmix.analysis.profiles import (
    ProfileKind,
    compute_profile_values,
)
from ordmix.common.array_types import FloatArray
from ordmix.estimation.scoring import ScoredResponses, compute_entropy, find_most_probable
from ordmix.estimation.state import FitState, cache_on_state


def compute_credible_interval(draws: FloatArray, prob: float) -> tuple[FloatArray, FloatArray]:
    """ArviZ's equal-tailed credible interval, along the first axis."""
    from arviz_stats.base import array_stats

    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")
    bounds = array_stats.eti(np.ascontiguousarray(np.moveaxis(draws, 0, -1)), prob, axis=-1)
    return bounds[..., 0], bounds[..., 1]


def compute_profile_bands(
    state: FitState, kind: ProfileKind = "category", prob: float = 0.9
) -> pd.DataFrame:
    draws, index = compute_profile_values(state.coding, state.scorer.class_table, kind)
    bounds = zip(("lower", "upper"), compute_credible_interval(draws, prob), strict=True)
    frames = {name: pd.DataFrame(values, index, state.classes) for name, values in bounds}
    return pd.concat(frames, axis=1, names=["bound"])


def summarize_memberships(
    state: FitState, scored: ScoredResponses | None = None, prob: float = 0.9
) -> pd.DataFrame:
    """Build `Posterior.membership_summary` for the fitted rows, or for new `scored` ones."""
    if scored is None and prob == 0.9:
        return _summarize_training_rows(state).copy()
    return _build_summary(state, scored or state.scored, prob)


@cache_on_state
def _summarize_training_rows(state: FitState) -> pd.DataFrame:
    return _build_summary(state, state.scored, 0.9)


def _build_summary(state: FitState, scored: ScoredResponses, prob: float) -> pd.DataFrame:
    patterns, mean = scored.patterns, scored.scores.membership
    assigned = find_most_probable(mean)
    lower, upper, win_share, mean_entropy = np.empty((4, len(patterns)))
    for rows, (draws, _) in state.scorer.iter_draw_scores(patterns):
        assigned_draws = draws[:, np.arange(len(rows)), assigned[rows]]
        lower[rows], upper[rows] = compute_credible_interval(assigned_draws, prob)
        win_share[rows] = (draws.argmax(axis=2) == assigned[rows]).mean(axis=0)
        mean_entropy[rows] = compute_entropy(draws).mean(axis=0)

    columns = {f"p_{name}": mean[:, r] for r, name in enumerate(state.classes)} | {
        "probability": mean[np.arange(len(mean)), assigned],
        "lower": lower,
        "upper": upper,
        "win_share": win_share,
        "entropy": compute_entropy(mean),
        "parameter_entropy": np.maximum(compute_entropy(mean) - mean_entropy, 0),
    }
    if state.specification.has_ordered_classes:
        columns |= compute_tail_columns(mean, state.classes)
    ids = scored.responses.ids
    table = pd.DataFrame(
        {name: scored.expand_to_rows(values) for name, values in columns.items()}, ids
    )
    table.insert(
        0,
        state.specification.class_name,
        state.scorer.get_class_names(scored.class_indices, ids).array,
    )
    sets = pd.Series(_build_credible_sets(mean, state.classes, prob)[patterns.of_row], ids)
    table["credible_set"] = sets.where(scored.responses.n_answered > 0).array
    return table


def _build_credible_sets(membership: FloatArray, classes: pd.Index, prob: float) -> np.ndarray:
    """The fewest classes that together reach `prob`, as a tuple for each row."""
    order = np.argsort(-membership, axis=1, kind="stable")
    ranked = np.take_along_axis(membership, order, axis=1)
    is_included = np.empty(membership.shape, bool)
    np.put_along_axis(is_included, order, ranked.cumsum(axis=1) - ranked < prob, axis=1)
    distinct_sets, of_row = np.unique(is_included, axis=0, return_inverse=True)
    return np.fromiter((tuple(classes[mask].tolist()) for mask in distinct_sets), object)[of_row]
