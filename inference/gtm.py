"""The textbook's GTM method (Shojima 2022): EM with memberships smoothed over neighbouring ranks.

Its answer is the fixed point of a smoother, not a maximum of the likelihood.
"""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.cumulative import build_initial_table, to_boundaries, to_table
from ordmix.inference.em import StoppingCriteria
from ordmix.inference.kernels.e_step import compute_expected_counts, split_counts
from ordmix.inference.kernels.patterns import Patterns

MAX_RANKS = 20  # the filter is defined up to here


class GTMResult(NamedTuple):
    table: FloatArray
    history: list[float]
    converged: bool


def build_rank_filter(n_ranks: int) -> FloatArray:
    """The tridiagonal smoother, whose columns sum to one. Its trace counts the parameters."""
    if n_ranks < 5:
        diagonal = 1.05 - 0.05 * n_ranks
    elif n_ranks < 10:
        diagonal = 1.00 - 0.04 * n_ranks
    else:
        diagonal = 0.80 - 0.02 * n_ranks
    weights = diagonal * np.eye(n_ranks) + (1 - diagonal) / 2 * (
        np.eye(n_ranks, k=1) + np.eye(n_ranks, k=-1)
    )
    smoother: FloatArray = weights / weights.sum(axis=0)
    return smoother


def fit_gtm(
    patterns: Patterns,
    prior: FloatArray,
    anchored: FloatArray,
    monotone: bool,
    stop: StoppingCriteria,
) -> GTMResult:
    """Iterate to the fixed point. A monotone model sorts each boundary across the ranks."""
    n_categories, n_ranks = patterns.packed.n_categories, prior.shape[1]
    smoother, is_anchored = build_rank_filter(n_ranks), anchored.any(axis=(1, 2))
    table, history = build_initial_table(n_categories, n_ranks), []
    table[is_anchored] = anchored[is_anchored]
    for _ in range(stop.max_passes):
        log_likelihood, counts = compute_expected_counts(patterns.packed, table, prior)
        history.append(log_likelihood)
        if len(history) > 2 and np.ptp(history[-3:]) < stop.tolerance:
            return GTMResult(table, history, True)
        smoothed = split_counts(counts, table.shape)[0] @ smoother + 1e-12 * table
        boundaries = to_boundaries(smoothed / smoothed.sum(axis=1, keepdims=True))
        table = to_table(np.sort(boundaries) if monotone else boundaries, n_categories)
        table[is_anchored] = anchored[is_anchored]
    return GTMResult(table, history, False)
