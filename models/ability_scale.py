"""The abilities of a rank model's components, and the bands that make ranks of them.

Ability is a normal score: by definition it is standard normal in the reference group. A skewed
trait is an increasing function of it, which the item curves absorb.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import Self

import numpy as np

from ordmix.common.array_types import FloatArray

_NEWTON_STEPS = 50
_SHARE_TOLERANCE = 1e-14
_MIN_BAND_WIDTH = 1e-6  # so that an empty rank has an ability too


@dataclass(frozen=True, eq=False)
class AbilityScale:
    """Ordered components. A model that has a scale assigns ranks without its covariates."""

    abilities: FloatArray  # (component,), increasing
    weights: FloatArray  # (component,), their probabilities in the reference group
    class_map: FloatArray | None = None  # P(rank | component); None if the ranks are discrete
    reliability: float | None = None  # the marginal reliability, where the fit estimated it

    @classmethod
    def from_grid(cls, node_count: int) -> Self:
        """Build quadrature nodes at the quantiles of a normal distribution with variance 3.

        A node density proportional to the cube root of the ability density minimizes the mean
        squared rounding error (Panter and Dite 1951).
        """
        abilities = _compute_grid(node_count).copy()
        weights = np.exp(-(abilities**2) / 3)
        return cls(abilities, weights / weights.sum())

    @classmethod
    def from_proportions(cls, proportions: FloatArray) -> Self:
        """Put discrete ranks at the standardized means of normal bands with these `proportions`."""
        normal = NormalDist()
        widths = np.maximum(proportions, _MIN_BAND_WIDTH)
        limits = widths.cumsum()[:-1] / widths.sum()
        densities = [0.0, *(normal.pdf(normal.inv_cdf(limit)) for limit in limits), 0.0]
        means = -np.diff(densities) / np.diff(limits, prepend=0.0, append=1.0)
        return cls(means / (math.sqrt(proportions @ means**2) or 1.0), proportions)

    @classmethod
    def from_rank_count(cls, rank_count: int) -> Self:
        return cls.from_proportions(np.full(rank_count, 1 / rank_count))

    @property
    def is_continuous(self) -> bool:
        return self.class_map is not None

    @property
    def rounding_variances(self) -> FloatArray:
        """The variance of the abilities that each node of a grid stands for."""
        variances: FloatArray = np.gradient(self.abilities) ** 2 / 12
        return variances

    def with_bands(
        self, rank_count: int, reliability: float | None = None, person_count: float = math.inf
    ) -> Self:
        """Cut a grid into `rank_count` bands with exactly equal shares of the reference group.

        A node near a limit is split between the bands, by two normal errors: that of rounding to
        the node, and the sampling error of the limit. The latter is that of a normal quantile
        whose mean and standard deviation come from `person_count` scores of this `reliability`.
        """
        effective_count = person_count * (reliability or 1.0)
        deviations = np.sqrt(
            self.rounding_variances + (1 + self.abilities**2 / 2) / max(effective_count, 1.0)
        )
        targets = np.arange(1, rank_count) / rank_count
        spread = math.sqrt(1 + self.weights @ deviations**2)
        limits = spread * np.array([NormalDist().inv_cdf(target) for target in targets])
        for _ in range(_NEWTON_STEPS):
            distances = (limits - self.abilities[:, None]) / deviations[:, None]
            below = compute_normal_cdf(distances)
            errors = self.weights @ below - targets
            if np.abs(errors).max(initial=0.0) < _SHARE_TOLERANCE:
                break
            slopes = (self.weights / deviations) @ np.exp(-(distances**2) / 2) / math.sqrt(math.tau)
            limits -= errors / slopes
        class_map = np.diff(below, axis=1, prepend=0.0, append=1.0)
        return replace(self, class_map=class_map, reliability=reliability)


def compute_strata(reliability: float) -> float:
    """Return Wright's strata: the number of ability levels three standard errors apart."""
    return (4 * math.sqrt(reliability / (1 - reliability)) + 1) / 3


def compute_normal_cdf(values: FloatArray) -> FloatArray:
    tails = map(math.erfc, (-values.ravel() / math.sqrt(2)).tolist())
    return np.fromiter(tails, float, values.size).reshape(values.shape) / 2


@cache
def _compute_grid(node_count: int) -> FloatArray:
    normal = NormalDist(sigma=math.sqrt(3))
    return np.array([normal.inv_cdf((node + 0.5) / node_count) for node in range(node_count)])
