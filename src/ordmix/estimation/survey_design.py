"""Design-based variances: one formula for every estimate that has influence values.

To first order, an estimate's error is `sum_i weight_i * influence_i`. Its variance is therefore
that of a weighted total, which depends on the sampling design alone (Binder 1983).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import scipy

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.data import Responses
from ordmix.inference.group_sums import sum_by_group

type Rows = slice | IntArray

_RANK_TOLERANCE = 1e-9  # relative to the largest eigenvalue


class WaldTest(NamedTuple):
    statistic: float  # on the chi-square scale
    df: int
    p_value: float


@dataclass(frozen=True, eq=False)
class DesignVariance:
    """The variance formula of a sample. PSUs count as drawn with replacement within their strata.

    Attributes
    ----------
    weights
        (row,) the weights of the fit; 0 for a row without answers.
    has_sampling_weights
        Whether a row is one person whatever its weight. Otherwise a weight is a frequency.
    strata, psu
        (row,) indices from 0, or None. A PSU's index is unique across the strata.
    replicate_deviations
        (row, replicate) each replicate's weights less `weights`, times the square root of the
        replicate's coefficient; or None.
    """

    weights: FloatArray
    has_sampling_weights: bool = False
    strata: IntArray | None = None
    psu: IntArray | None = None
    replicate_deviations: FloatArray | None = None

    @classmethod
    def from_responses(cls, responses: Responses) -> Self:
        weights, is_sampling = responses.frequencies, responses.weight_type == "sampling"
        if (columns := responses.survey_design) is None:
            return cls(weights, is_sampling)
        if columns.replicate_weights is not None:
            deviations = compute_replicate_deviations(
                weights, columns.replicate_weights, columns.replicate_scale
            )
            return cls(weights, is_sampling, replicate_deviations=deviations)
        strata, psu = _factorize_codes(columns.strata), _factorize_codes(columns.psu)
        if strata is not None and psu is not None:
            psu = _factorize_codes(strata * (int(psu.max()) + 1) + psu)
        return cls(weights, is_sampling, strata, psu)

    @property
    def is_complex(self) -> bool:
        """Whether the rows are anything but independent people with frequencies."""
        parts = self.strata, self.psu, self.replicate_deviations
        return self.has_sampling_weights or any(part is not None for part in parts)

    @property
    def has_dependent_rows(self) -> bool:
        """Whether the sampling units are PSUs or replicates, and not the rows."""
        return self.psu is not None or self.replicate_deviations is not None

    @cached_property
    def variance_weights(self) -> FloatArray:
        """Each row's weight in the variance of a total over independent people."""
        return self.weights**2 if self.has_sampling_weights else self.weights

    @cached_property
    def person_counts(self) -> FloatArray:
        """The number of people that each row stands for in the sample."""
        return (self.weights > 0).astype(float) if self.has_sampling_weights else self.weights

    @cached_property
    def degrees_of_freedom(self) -> float:
        """PSUs less strata, or the rank of the replicates; infinite for a simple sample."""
        if (deviations := self.replicate_deviations) is not None:
            eigenvalues = np.linalg.eigvalsh(deviations.T @ deviations)
            rank = int(np.count_nonzero(eigenvalues > _RANK_TOLERANCE * eigenvalues[-1]))
            return float(max(min(rank, len(eigenvalues) - 1), 1))
        if not self.is_complex:
            return math.inf
        return max(float(np.maximum(self._stratum_sizes - 1, 0).sum()), 1.0)

    @property
    def critical_value(self) -> float:
        """The multiple of a standard error that gives a 95% interval."""
        if math.isinf(self.degrees_of_freedom):
            return NormalDist().inv_cdf(0.975)
        return float(scipy.special.stdtrit(self.degrees_of_freedom, 0.975))

    @property
    def single_psu_stratum_count(self) -> int:
        return 0 if self.strata is None else int(np.count_nonzero(self._stratum_sizes == 1))

    def compute_contrasts(self, influence: FloatArray) -> FloatArray:
        """A matrix D, linear in `influence`, such that `D.T @ D` is the estimates' covariance.

        `influence` is (row, estimate), for one person and not yet weighted.
        """
        if not self.has_dependent_rows:
            contrasts = influence * self._row_factors[:, None]
            return self._center_units(contrasts) if self.is_complex else contrasts
        return self._aggregate_blocks([(slice(None), influence)])

    def compute_covariance(self, influence: FloatArray) -> FloatArray:
        """The (estimate, estimate) covariance. See `compute_contrasts`."""
        return self.accumulate_covariance([(slice(None), influence)])

    def compute_variances(self, influence: FloatArray) -> FloatArray:
        """The diagonal of `compute_covariance`."""
        contrasts = self.compute_contrasts(influence)
        variances: FloatArray = np.einsum("ue,ue->e", contrasts, contrasts)
        return variances

    def accumulate_covariance(self, blocks: Iterable[tuple[Rows, FloatArray]]) -> FloatArray:
        """`compute_covariance` from (rows, influence) blocks that together hold each row once."""
        if self.has_dependent_rows:
            contrasts = self._aggregate_blocks(blocks)
            return contrasts.T @ contrasts
        products, totals = np.zeros((1, 1)), np.zeros((1, 1))
        scales = self._stratum_scales if self.is_complex else np.ones(2)
        for rows, influence in blocks:
            strata = self._unit_strata[rows]
            values = influence * (self._row_factors[rows] * scales[strata])[:, None]
            products = products + values.T @ values
            if self.is_complex:
                totals = totals + self._sum_strata(values, strata)
        if not self.is_complex:
            return products
        totals *= np.sqrt(self._centering_weights)[:, None]
        return products - totals.T @ totals

    def compute_wald_test(self, estimate: FloatArray, covariance: FloatArray) -> WaldTest:
        """Test that `estimate` is 0. Under a design this is Korn and Graubard's adjusted F test.

        The p-value is NaN if the design has fewer degrees of freedom than the hypothesis.
        """
        if not (np.isfinite(estimate).all() and np.isfinite(covariance).all()):
            return WaldTest(math.nan, len(estimate), math.nan)
        errors = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
        kept = eigenvalues > _RANK_TOLERANCE * eigenvalues.max(initial=0.0)
        statistic = float(((estimate / errors) @ vectors[:, kept]) ** 2 @ (1 / eigenvalues[kept]))
        df, design_df = int(kept.sum()), self.degrees_of_freedom
        if math.isinf(design_df):
            return WaldTest(statistic, df, float(scipy.special.chdtrc(df, statistic)))
        if not df or (df >= design_df and len(estimate) > design_df):
            return WaldTest(statistic, len(estimate), math.nan)
        residual_df = design_df - df + 1
        ratio = statistic * residual_df / (design_df * df)
        return WaldTest(statistic, df, float(scipy.special.fdtrc(df, residual_df, ratio)))

    def describe_units(self) -> str:
        """One line for summaries, such as "sampling weights, 60 PSUs in 30 strata"."""
        parts = ["sampling weights"] if self.has_sampling_weights else []
        if self.replicate_deviations is not None:
            parts.append(f"{self.replicate_deviations.shape[1]:,} replicate weights")
        if self.psu is not None:
            parts.append(f"{int(self.psu.max()) + 1:,} PSUs")
        if self.strata is not None:
            single = self.single_psu_stratum_count
            note = f" ({single:,} with one PSU)" if single else ""
            parts.append(f"{int(self.strata.max()) + 1:,} strata{note}")
        return f"{', '.join(parts)}; {self.degrees_of_freedom:,.0f} degrees of freedom"

    @cached_property
    def _row_factors(self) -> FloatArray:
        """A frequency is that many independent people, so it enters a variance once."""
        return self.weights if self.has_sampling_weights else np.sqrt(self.weights)

    @cached_property
    def _unit_strata(self) -> IntArray:
        """Each unit's stratum. Without strata and PSUs, rows of weight 0 form a second one."""
        if self.psu is None:
            return (self.weights == 0).astype(np.int64) if self.strata is None else self.strata
        strata = np.zeros(int(self.psu.max()) + 1, np.int64)
        strata[self.psu] = 0 if self.strata is None else self.strata
        return strata

    @cached_property
    def _stratum_sizes(self) -> FloatArray:
        """The number of sampling units in each stratum."""
        is_unit = self.weights > 0 if self.psu is None and self.strata is None else None
        return np.bincount(self._unit_strata, is_unit).astype(float)

    @cached_property
    def _stratum_scales(self) -> FloatArray:
        sizes = self._stratum_sizes
        return np.sqrt(np.divide(sizes, sizes - 1, out=np.ones_like(sizes), where=sizes > 1))

    @cached_property
    def _centering_weights(self) -> FloatArray:
        """A stratum's only PSU is centred at the overall mean, 0, which is conservative."""
        sizes = self._stratum_sizes
        return np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 1)

    def _sum_strata(self, values: FloatArray, strata: IntArray) -> FloatArray:
        return sum_by_group(np.ones(len(values)), values, strata, len(self._stratum_sizes))

    def _center_units(self, totals: FloatArray) -> FloatArray:
        strata = self._unit_strata
        means = self._sum_strata(totals, strata) * self._centering_weights[:, None]
        return (totals - means[strata]) * self._stratum_scales[strata, None]

    def _aggregate_blocks(self, blocks: Iterable[tuple[Rows, FloatArray]]) -> FloatArray:
        """The contrasts of PSUs or replicates."""
        totals = np.zeros((1, 1))
        for rows, influence in blocks:
            if self.replicate_deviations is not None:
                totals = totals + self.replicate_deviations[rows].T @ influence
            elif self.psu is not None:
                weights, unit_count = self.weights[rows], len(self._unit_strata)
                totals = totals + sum_by_group(weights, influence, self.psu[rows], unit_count)
        return totals if self.psu is None else self._center_units(totals)


def compute_weighting_effect(responses: Responses) -> float:
    """Kish's design effect of unequal sampling weights, which have mean 1; 1 for frequencies."""
    if responses.weight_type != "sampling":
        return 1.0
    return float(np.square(responses.frequencies).sum() / responses.frequencies.sum())


def compute_replicate_deviations(
    weights: FloatArray, replicate_weights: FloatArray, scale: float | None
) -> FloatArray:
    """`sqrt(c_b) * (replicate_b - weights)`, for the variance `sum_b c_b * (error_b)**2`.

    Without `scale`, the coefficients follow from the weights. A scheme that is unbiased for the
    variance of a total has `sum_b c_b * (replicate_ib / weight_i - 1)**2 = 1` in every row, so
    `1 / c_b` is that sum without coefficients, averaged over the rows that replicate b changes.
    This is exact for the jackknives, BRR and Fay's method.
    """
    is_used = weights > 0
    deviations = (replicate_weights - weights[:, None]) * is_used[:, None]
    if scale is not None:
        return deviations * math.sqrt(scale)
    squares = np.square(deviations[is_used] / weights[is_used, None])
    denominators = squares.sum(axis=1) @ squares
    if not denominators.any():
        raise ValueError("Every column of `replicate_weights` equals `weights`; they must differ.")
    coefficients = squares.sum(axis=0) / np.where(denominators > 0, denominators, 1.0)
    scaled: FloatArray = deviations * np.sqrt(coefficients)
    return scaled


def _factorize_codes(codes: IntArray | None) -> IntArray | None:
    return None if codes is None else np.unique(codes, return_inverse=True)[1]
