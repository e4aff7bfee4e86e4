"""Score tests that several groups share an item's parameters."""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.item_residuals import ResidualMoments

_MIN_INFORMATION = 1.0  # Cochran's rule: a cell with a smaller expected count is not tested
_RIDGE = 1e-9


class Heterogeneity(NamedTuple):
    """Two independent chi-square tests that the groups share an item's parameters."""

    statistics: FloatArray  # uniform (a shift of all classes), then non-uniform
    df: FloatArray
    shifts: FloatArray  # (group,) in logits, up to a constant; NaN without information
    shift_variances: FloatArray


def compute_heterogeneity(moments: ResidualMoments) -> Heterogeneity:
    """Cochran's Q for the groups' shifts, then for their other coefficients.

    The first feature is the constant. The coefficients that the groups share are estimated anew,
    so an item that the pooled model fits badly is not mistaken for one that differs by group.
    """
    totals, slopes, covariance = moments[:3]
    ridge = _RIDGE * (1 + covariance[:, :1, :1]) * np.eye(totals.shape[1])
    solved = slopes.mT @ np.linalg.solve(covariance + ridge, np.dstack([totals, slopes]))
    is_tested = solved[:, 0, 1] >= _MIN_INFORMATION
    shifts, shift_variances = np.full((2, len(totals)), np.nan)
    if np.count_nonzero(is_tested) < 2:
        return Heterogeneity(np.zeros(2), np.zeros(2), shifts, shift_variances)
    scores, information = solved[is_tested, :, 0], solved[is_tested, :, 1:]

    # Eliminate each group's own shift.
    pivots, couplings = information[:, 0, 0], information[:, 1:, 0]
    other_scores = scores[:, 1:] - couplings * (scores[:, 0] / pivots)[:, None]
    other_information = information[:, 1:, 1:] - (
        couplings[:, :, None] * couplings[:, None] / pivots[:, None, None]
    )
    shared, shared_statistic, _ = _solve_pooled(other_scores, other_information)
    uniform = np.sum(scores[:, 0] ** 2 / pivots) + shared_statistic
    uniform -= _solve_pooled(scores, information)[1]
    shifts[is_tested] = (scores[:, 0] - couplings @ shared) / pivots
    shift_variances[is_tested] = 1 / pivots

    eigenvalues, vectors = np.linalg.eigh(other_information)
    is_kept = eigenvalues >= _MIN_INFORMATION
    projections = np.vecmat(other_scores, vectors) * is_kept
    kept_information = (vectors * (eigenvalues * is_kept)[:, None]) @ vectors.mT
    _, pooled_statistic, rank = _solve_pooled(np.matvec(vectors, projections), kept_information)
    nonuniform = np.sum(projections[is_kept] ** 2 / eigenvalues[is_kept]) - pooled_statistic
    df = np.array([len(pivots) - 1, np.count_nonzero(is_kept) - rank], dtype=float)
    return Heterogeneity(
        np.maximum([uniform, nonuniform], 0) * (df > 0), df, shifts, shift_variances
    )


def _solve_pooled(scores: FloatArray, information: FloatArray) -> tuple[FloatArray, float, int]:
    """The coefficients that all groups share, their chi-square, and its degrees of freedom."""
    total = scores.sum(axis=0)
    if not total.size:
        return total, 0.0, 0
    coefficients, _, rank, _ = np.linalg.lstsq(information.sum(axis=0), total, rcond=1e-10)
    return coefficients, float(coefficients @ total), int(rank)
