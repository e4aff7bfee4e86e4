"""The two-step regression of the latent class on covariates (Bakk and Kuha, 2018)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.inference.batched_newton import Derivatives, maximize_batch
from ordmix.inference.latent_space import (
    LatentSpace,
    compute_posterior,
    differentiate_posterior_means,
)

# Of a normal prior on each coefficient, which only keeps it finite under separation.
_RIDGE_PRECISION = 1e-6


@dataclass(frozen=True, eq=False)
class MembershipRegression:
    """A log-linear model of each row's prior over the components.

    Its logits are `distribution_features @ intercepts + effect_features @ (slopes.T @ terms)`.
    The parameters are the intercepts, then the slopes by (effect feature, term).
    """

    space: LatentSpace
    likelihoods: FloatArray  # (row, component)
    weights: FloatArray
    terms: FloatArray  # (row, term), centred, with no intercept

    @property
    def n_intercepts(self) -> int:
        return int(self.space.distribution_features.shape[1])

    @cached_property
    def precisions(self) -> FloatArray:
        """Of the normal prior on each parameter."""
        precisions = np.full(np.count_nonzero(self._is_free), _RIDGE_PRECISION)
        precisions[: self.n_intercepts] += self.space.feature_precisions
        return precisions

    def fit(self) -> tuple[FloatArray, FloatArray]:
        """Return the parameters, and their observed information."""
        initial = np.zeros((1, np.count_nonzero(self._is_free)))
        parameters, information = maximize_batch(
            lambda x, _: self._compute_derivatives(x[0]), initial
        )
        return parameters[0], information[0]

    def compute_priors(self, parameters: FloatArray, terms: FloatArray) -> FloatArray:
        """P(component | terms), (row, component)."""
        coefficients = np.zeros(self._is_free.shape)
        coefficients[self._is_free] = parameters
        effects = coefficients.T @ self._features.T
        return self.space.compute_proportions(effects[0] + terms @ effects[1:])

    def compute_scores(self, priors: FloatArray, membership: FloatArray) -> FloatArray:
        """(row, parameter): the gradient of each row's log-likelihood."""
        return self._expand_features((membership - priors) @ self._features, self._design)

    def differentiate_scores(self, membership: FloatArray, rows: slice) -> FloatArray:
        """d weighted scores / d component log-likelihoods, (row, component, parameter)."""
        derivative = differentiate_posterior_means(membership[rows], self._features)
        return self._expand_features(
            derivative, self._design[rows, None] * self.weights[rows, None, None]
        )

    @cached_property
    def _features(self) -> FloatArray:
        return np.hstack([self.space.distribution_features, self.space.effect_features])

    @cached_property
    def _design(self) -> FloatArray:
        return np.column_stack([np.ones(len(self.terms)), self.terms])

    @cached_property
    def _is_free(self) -> BoolArray:
        """(feature, design column): the pairs that have a parameter."""
        is_intercept = np.arange(self._features.shape[1]) < self.n_intercepts
        is_free: BoolArray = is_intercept[:, None] == (np.arange(self._design.shape[1]) == 0)
        return is_free

    def _expand_features(self, values: FloatArray, design: FloatArray) -> FloatArray:
        feature_indices, column_indices = np.nonzero(self._is_free)
        return values.take(feature_indices, axis=-1) * design.take(column_indices, axis=-1)

    def _compute_derivatives(self, parameters: FloatArray) -> Derivatives:
        features, design, is_free = self._features, self._design, self._is_free
        priors = self.compute_priors(parameters, self.terms)
        membership, marginal = compute_posterior(priors, self.likelihoods)
        prior_means, posterior_means = features.T @ priors.T, features.T @ membership.T
        gradient = (((posterior_means - prior_means) * self.weights) @ design)[is_free]

        # Louis's formula: the prior's covariance of the features, less the posterior's.
        differences = np.ascontiguousarray((priors - membership).T)
        columns = [np.ascontiguousarray(design.T[free]) for free in is_free]
        blocks = np.split(np.arange(len(parameters)), np.cumsum(is_free.sum(axis=1)))
        information = np.diag(self.precisions)
        for a, b in combinations_with_replacement(range(len(is_free)), 2):
            curvature = posterior_means[a] * posterior_means[b] - prior_means[a] * prior_means[b]
            if (products := features[:, a] * features[:, b]).any():
                curvature += products @ differences
            block = (columns[a] * (self.weights * curvature)) @ columns[b].T
            information[np.ix_(blocks[a], blocks[b])] += block
            information[np.ix_(blocks[b], blocks[a])] += block.T * (a != b)

        objective = self.weights @ np.log(marginal) - self.precisions @ parameters**2 / 2
        gradient -= self.precisions * parameters
        return Derivatives(np.array([objective]), gradient[None], information[None])
