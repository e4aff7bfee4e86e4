"""The components of a mixture as a second step sees them: their classes, and smooth features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordmix.common.array_types import FloatArray

# Of the log density of ability. It takes this many terms to follow a group with two modes.
_DISTRIBUTION_DEGREE = 6
# Of a normal prior with standard deviation 0.5 on the scale term. Two standard deviations span
# variances from 0.4 times the common one to any larger value.
_SCALE_PRECISION = 4.0


@dataclass(frozen=True, eq=False)
class LatentSpace:
    """The components of a fitted mixture.

    Attributes
    ----------
    class_map
        (component, class): the fraction of each component that belongs to each class.
    baseline
        (component,): the fitted population's proportions, all above 0.
    abilities
        (component,): the nodes of a continuous ability, or None if the components are discrete.
    is_ordered
        Whether the classes have an order.
    """

    class_map: FloatArray
    baseline: FloatArray
    abilities: FloatArray | None
    is_ordered: bool

    @property
    def n_classes(self) -> int:
        return int(self.class_map.shape[1])

    @property
    def positions(self) -> FloatArray:
        """Each component's ability, or the index of its class."""
        if self.abilities is not None:
            return self.abilities
        return self.class_map @ np.arange(self.n_classes, dtype=float)

    def build_polynomials(self, degree: int) -> FloatArray:
        """Polynomials in `positions`, constant first, orthonormal under `baseline`."""
        positions = self.positions - self.baseline @ self.positions
        degree = min(degree, len(np.unique(positions)) - 1)
        root = np.sqrt(self.baseline)[:, None]
        basis, triangle = np.linalg.qr(root * np.vander(positions, degree + 1, increasing=True))
        polynomials: FloatArray = basis / root * np.sign(np.diag(triangle))
        return polynomials

    @cached_property
    def distribution_features(self) -> FloatArray:
        """(component, feature): a subpopulation's log proportions are linear in these.

        Discrete components have free proportions. A continuous ability keeps a smooth density,
        because subpopulations also differ within a class.
        """
        if self.abilities is None:
            return np.eye(len(self.baseline))[:, 1:]
        return self.build_polynomials(_DISTRIBUTION_DEGREE)[:, 1:]

    @cached_property
    def feature_precisions(self) -> FloatArray:
        """Of a normal prior on the coefficients of `distribution_features`.

        It favours smooth densities, and is 0 for a location and for discrete components.
        """
        orders = np.arange(self.distribution_features.shape[1], dtype=float)
        return _SCALE_PRECISION * orders * (self.abilities is not None)

    @cached_property
    def effect_features(self) -> FloatArray:
        """(component, feature): one ordered shift, or one effect for each class but the first."""
        return self.build_polynomials(1)[:, 1:] if self.is_ordered else self.class_map[:, 1:]

    @cached_property
    def jeffreys_counts(self) -> FloatArray:
        """(component,): half a person in each class, spread over the class as `baseline` is."""
        counts: FloatArray = self.compute_within_class(self.baseline).sum(axis=0) / 2
        return counts

    def compute_within_class(self, proportions: FloatArray) -> FloatArray:
        """P(component | class), (class, component), in a population with these `proportions`."""
        joint = self.class_map.T * proportions
        within: FloatArray = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        return within

    def compute_proportions(self, logits: FloatArray) -> FloatArray:
        """Proportions (..., component) that are proportional to `baseline * exp(logits)`."""
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True)) * self.baseline
        proportions: FloatArray = odds / (odds @ np.ones(len(self.baseline)))[..., None]
        return proportions


def compute_posterior(priors: FloatArray, likelihoods: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the memberships (row, component) and each row's marginal likelihood."""
    joint = priors * likelihoods
    marginal = np.maximum(joint @ np.ones(joint.shape[1]), 1e-300)
    joint /= marginal[:, None]
    return joint, marginal


def differentiate_posterior_means(membership: FloatArray, features: FloatArray) -> FloatArray:
    """The derivative of `membership @ features` in each row's log-likelihoods.

    The result has the shape (row, component, feature).
    """
    derivative: FloatArray = features - (membership @ features)[:, None]
    derivative *= membership[:, :, None]
    return derivative
