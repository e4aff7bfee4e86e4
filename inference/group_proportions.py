"""Each group's distribution over the components, from its rows' component likelihoods."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log
from ordmix.inference.batched_newton import Derivatives, invert_information, maximize_batch
from ordmix.inference.group_sums import sum_by_group, sum_products_by_group
from ordmix.inference.latent_space import LatentSpace, compute_posterior

#: The fraction of `jeffreys_counts` that keeps a maximum likelihood estimate finite.
ML_JEFFREYS_WEIGHT = 1e-4
_MAX_BETWEEN_VARIANCE = 0.9


class GroupEstimates(NamedTuple):
    """The coefficients of `distribution_features` for each group."""

    coefficients: FloatArray  # (group, feature)
    proportions: FloatArray  # (group, component)
    information: FloatArray  # (group, feature, feature), with the prior's
    prior_information: FloatArray  # the same shape: the prior's pseudo-rows' squared scores

    @property
    def covariance(self) -> FloatArray:
        return invert_information(self.information)


@dataclass(frozen=True, eq=False)
class GroupModel:
    """A log-linear model of each group's proportions, with the measurement model held fixed.

    No group's location is shrunk towards another's.
    """

    space: LatentSpace
    likelihoods: FloatArray  # (row, component)
    weights: FloatArray
    groups: IntArray  # (row,), from 0 to `n_groups - 1`
    n_groups: int

    def fit(self, prior_weight: float, initial: FloatArray | None = None) -> GroupEstimates:
        """Maximize the likelihood, with `prior_weight` times `jeffreys_counts` in each group."""
        features, pseudo_counts = self.space.distribution_features, self.space.jeffreys_counts
        pseudo_counts = prior_weight * pseudo_counts
        if initial is None:
            initial = np.tile(self._prior_mean, (self.n_groups, 1))
        coefficients, information = maximize_batch(
            lambda values, indices: self._compute_derivatives(values, indices, pseudo_counts),
            initial,
        )
        proportions = self.space.compute_proportions(coefficients @ features.T)
        scores = features - (proportions @ features)[:, None]
        prior_information = (scores.mT * pseudo_counts) @ scores + np.diag(self._precision)
        return GroupEstimates(coefficients, proportions, information, prior_information)

    def compute_membership(self, estimates: GroupEstimates) -> FloatArray:
        """(row, component), with the row's group's proportions as the prior."""
        return compute_posterior(estimates.proportions[self.groups], self.likelihoods)[0]

    def compute_scores(self, estimates: GroupEstimates, membership: FloatArray) -> FloatArray:
        """(row, feature): the gradient of each row's log-likelihood in its group's coefficients."""
        features = self.space.distribution_features
        scores: FloatArray = membership @ features - (estimates.proportions @ features)[self.groups]
        return scores

    @property
    def _precision(self) -> FloatArray:
        return self.space.feature_precisions

    @cached_property
    def _prior_mean(self) -> FloatArray:
        """The coefficients of a normal density with the common within-group variance."""
        mean = np.zeros(len(self._precision))
        if self._precision.any() and self.n_groups > 1:
            within_variance = 1 - self._estimate_between_variance()
            mean[1] = (1 - 1 / within_variance) / np.sqrt(2)
        return mean

    def _estimate_between_variance(self) -> float:
        """The intraclass correlation of ability, from pairs of rows that share a group."""
        membership, _ = compute_posterior(self.space.baseline, self.likelihoods)
        means = membership @ self.space.distribution_features[:, 0]
        means -= np.average(means, weights=self.weights)
        reliability = np.average(means**2, weights=self.weights)
        terms = np.column_stack([means, np.ones(len(means))]) * self.weights[:, None]
        totals = sum_by_group(np.ones(len(means)), terms, self.groups, self.n_groups)
        products, pair_count = np.sum(totals**2, axis=0) - np.sum(terms**2, axis=0)
        if min(products, pair_count) <= 1e-9:
            return 0.0
        return float(min(products / pair_count / reliability**2, _MAX_BETWEEN_VARIANCE))

    def _compute_derivatives(
        self, coefficients: FloatArray, indices: IntArray, pseudo_counts: FloatArray
    ) -> Derivatives:
        likelihoods, weights, groups = self.likelihoods, self.weights, self.groups
        if len(indices) < self.n_groups:
            positions = np.full(self.n_groups, -1)
            positions[indices] = np.arange(len(indices))
            rows = np.flatnonzero(positions[groups] >= 0)
            likelihoods, weights, groups = likelihoods[rows], weights[rows], positions[groups[rows]]
        features, n_groups = self.space.distribution_features, len(indices)
        proportions = self.space.compute_proportions(coefficients @ features.T)
        membership, marginal = compute_posterior(proportions.take(groups, axis=0), likelihoods)
        counts = sum_by_group(weights, membership, groups, n_groups)
        sizes = counts.sum(axis=1) + pseudo_counts.sum()
        prior_means, posterior_means = proportions @ features, membership @ features
        offsets = coefficients - self._prior_mean

        objective = np.bincount(groups, weights * np.log(marginal), n_groups)
        objective += compute_log(proportions) @ pseudo_counts
        objective -= offsets**2 @ self._precision / 2
        gradient = (counts + pseudo_counts) @ features - sizes[:, None] * prior_means
        # Louis's formula: the prior's covariance of the features, less the posteriors'.
        information = (features.T * (sizes[:, None] * proportions - counts)[:, None]) @ features
        information -= sizes[:, None, None] * prior_means[:, :, None] * prior_means[:, None]
        information += sum_products_by_group(
            posterior_means * weights[:, None], posterior_means, groups, n_groups
        )
        return Derivatives(
            objective, gradient - offsets * self._precision, information + np.diag(self._precision)
        )
