"""Cutpoints and scores: one set for all items, or one for each. Each set is a *scale*."""

from typing import Any

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.models.contrasts import build_contrasts
from ordmix.models.ordinal.links import Link

_END_LOGIT = 100.0  # a logit past the end of a scale
MIN_PROBABILITY = 1e-60  # the floor where maximum likelihood drives a logit past `_END_LOGIT`


class ThresholdTransform:
    """Maps unconstrained coordinates to cutpoints and slopes, each (scale, category + 1).

    Ordered cutpoints are their mean and the logs of the gaps between them. Slopes are a softmax.
    Scales differ in length, so each has a matrix, padded with zeros, that does its linear algebra.
    """

    def __init__(self, item_sizes: IntArray, shared: bool, link: Link, scored: bool) -> None:
        category_counts = item_sizes.max(keepdims=True) if shared else item_sizes
        scale_count, width = len(category_counts), int(category_counts.max())
        index = np.arange(width + 1)
        self.link, self.categories = link, index[:-1] < category_counts[:, None]
        self.inside = (index > 0) & (index < category_counts[:, None])
        # An item may stop short of a shared scale's top.
        beyond = index >= item_sizes[:, None]
        self.ends = _END_LOGIT * (beyond * 1.0 - (index == 0))
        self._item_categories = ~beyond[:, :-1, None] * 1.0

        self.has_cutpoint = self.inside[:, 1:-1]
        self.is_gap = self.has_cutpoint & (index[1:-1] > 1) & link.ordered
        self.has_score = self.inside[:, 2:-1] & scored
        self.n_cutpoints, self.n_scores = int(self.has_cutpoint.sum()), int(self.has_score.sum())
        self.cutpoint_index = _index_true_entries(self.has_cutpoint)
        self.score_index = _index_true_entries(self.has_score)

        self.cutpoint_basis = np.zeros((scale_count, width + 1, width - 1))
        self.score_basis = np.zeros((scale_count, width + 1, width - 2))
        self.even_slopes = self.inside / (category_counts[:, None] - 1.0 if link.scored else 1.0)
        for size in set(category_counts.tolist()):
            basis = np.tri(size - 1) if link.ordered else np.eye(size - 1)
            if link.ordered:
                basis[:, 1:] -= basis[:, 1:].mean(axis=0)
            self.cutpoint_basis[category_counts == size, 1:size, : size - 1] = basis
            if scored:
                self.score_basis[category_counts == size, 1:size, : size - 2] = build_contrasts(
                    size - 1
                )

    def compute_table(self, cutpoints: Any, slopes: Any, effects: Any, xp: Any = np) -> Any:
        """Cui's theta, from `mu_k - alpha_r - beta_j - gamma_rj`. `effects` is (item, cluster)."""
        logits = (cutpoints + self.ends)[:, :, None] - slopes[:, :, None] * effects[:, None, :]
        return (
            xp.maximum(self.link.compute_probabilities(logits, xp), MIN_PROBABILITY)
            * self._item_categories
        )

    def compute_cutpoints(self, x: Any, xp: Any = np) -> tuple[Any, Any]:
        """The cutpoints, and the vector of their means and gaps."""
        x = x[self.cutpoint_index]
        spacing = xp.where(self.is_gap, xp.exp(x * self.is_gap), x)
        return xp.matvec(self.cutpoint_basis, spacing), spacing

    def compute_slopes(self, x: Any, xp: Any = np) -> Any:
        if not self.n_scores:
            return self.even_slopes
        steps = xp.exp(xp.matvec(self.score_basis, x[self.score_index])) * self.inside
        return steps / steps.sum(axis=1, keepdims=True)

    def compute_scores(self, slopes: Any) -> Any:
        """The score of every category of every scale."""
        return slopes.cumsum(axis=1)[self.categories.nonzero()]

    def compute_slope_jacobian(self, slopes: FloatArray) -> FloatArray:
        """(scale, category + 1, coordinate)."""
        if not self.n_scores:
            return self.score_basis
        return slopes[:, :, None] * (self.score_basis - slopes[:, None, :] @ self.score_basis)


def _index_true_entries(present: BoolArray) -> IntArray:
    """Number the true entries from 0, and set the others to -1."""
    return np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
