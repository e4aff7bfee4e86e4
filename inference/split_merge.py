"""The most promising split-merge moves of a fit with unordered classes.

R classes have R (R - 1) moves, too many to try. A class is worth removing if the others can explain
its rows, and worth splitting if its rows' answers are correlated, along their principal direction.
"""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.e_step import compute_memberships
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.mixture import EMState

_POWER_ITERATIONS = 8
_MAX_CELLS = 1_000_000  # of patterns x items; larger data are sampled at even steps


class Move(NamedTuple):
    removed: int
    split: int
    tilt: FloatArray | None = None  # (item,) how the two halves differ; random if None


def rank_moves(patterns: Patterns, state: EMState, scores: FloatArray, count: int) -> list[Move]:
    """Return `count` moves, the best first. `scores` are standardized, (item, category)."""
    rows = slice(None, None, -(-patterns.codes.size // _MAX_CELLS))
    tables = state.measurement.table, state.structural.table
    membership = compute_memberships(patterns.packed, *tables).membership[rows]
    weights, codes = patterns.weights[rows], patterns.codes[rows]
    losses = -(weights @ np.log1p(1e-9 - np.minimum(membership, 1.0)))
    values = np.where(codes >= 0, scores[np.arange(len(scores)), codes], 0.0)
    gains, tilts = _find_splits(values, (codes >= 0).astype(float), membership * weights[:, None])

    # A product of ranks pairs the best class of each kind with several of the other kind.
    removal_ranks, split_ranks = (np.argsort(np.argsort(key)) + 1.0 for key in (losses, -gains))
    priorities = np.outer(removal_ranks, split_ranks)
    np.fill_diagonal(priorities, np.inf)
    order = np.argsort(priorities, axis=None, kind="stable")[
        : min(count, priorities.size - len(gains))
    ]
    return [Move(r, s, tilts[:, s]) for r, s in zip(*np.divmod(order, len(gains)), strict=True)]


def _find_splits(
    values: FloatArray, is_answered: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each class's expected gain from a split, and its direction, (item, class).

    All classes take their power iterations on their correlation matrices together.
    """
    totals = is_answered.T @ weights + 1.0  # one row of the standardized marginal, as a prior
    means = values.T @ weights / totals
    deviations = np.sqrt(((values**2).T @ weights + 1.0) / totals - means**2)
    sizes = weights.sum(axis=0) + 1.0
    directions = np.random.default_rng(0).normal(size=means.shape)
    for _ in range(_POWER_ITERATIONS):
        directions /= deviations
        projections = weights * (values @ directions - is_answered @ (means * directions))
        directions = (values.T @ projections - means * (is_answered.T @ projections)) / deviations
        norms = np.linalg.norm(directions, axis=0) + 1e-300
        directions /= norms
    excess = np.maximum(norms / (totals.mean(axis=0)) - 1, 0.0)  # of the largest eigenvalue over 1
    return sizes * (excess - np.log1p(excess)), directions / deviations
