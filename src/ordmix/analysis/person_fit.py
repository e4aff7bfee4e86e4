"""How likely each answer pattern is, among people of the same class and total score.

Within a class, a pattern's log-likelihood is a sum over the answered items, so its moments are
sums too. Standardising it gives the usual lz, which flags too few people, because the class was
chosen to suit the pattern. So the part that the total score explains is taken out first, the
skew of the remainder is corrected, and the classes' values are averaged by membership.
"""

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log, divide_or_default
from ordmix.inference.group_sums import sum_by_row

_BLOCK_VALUES = 16_000  # of patterns x classes, which keeps the arithmetic in the cache
_MAX_SKEW = 3.0  # beyond this the cube-root correction fails
_POWERS = [(2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)]


def compute_person_fit(
    codes: IntArray, membership: FloatArray, table: FloatArray, scores: FloatArray
) -> FloatArray:
    """A standard normal value for each pattern, negative for an unlikely one.

    NaN where the total score leaves nothing to judge, as with one binary item.
    """
    n_items, _, n_classes = table.shape
    log_p, score = (
        values - (table * values).sum(axis=1, keepdims=True)
        for values in (compute_log(table), scores[:, :, None])
    )
    deviations = np.concatenate([log_p, score], axis=2)
    moments = np.stack([(table * log_p**a * score**b).sum(axis=1) for a, b in _POWERS], axis=1)
    moments = moments.reshape(n_items, -1)
    of_all_items = moments.sum(axis=0, keepdims=True)

    fit, step = np.empty(len(codes)), max(_BLOCK_VALUES // n_classes, 1)
    for start in range(0, len(codes), step):
        rows = slice(start, start + step)
        is_answered = codes[rows] >= 0
        of_answered = of_all_items if is_answered.all() else is_answered @ moments
        z, defined = _standardize_residuals(
            _split_by_class(sum_by_row(codes[rows], deviations), n_classes),
            _split_by_class(of_answered, n_classes),
        )
        weights = membership[rows] * defined
        fit[rows] = divide_or_default(np.einsum("ir,ir->i", weights, z), weights.sum(axis=1))
    return fit


def _split_by_class(sums: FloatArray, n_classes: int) -> FloatArray:
    return np.ascontiguousarray(sums.reshape(len(sums), -1, n_classes).swapaxes(0, 1))


def _standardize_residuals(
    deviations: FloatArray, moments: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """z by (pattern, class), and 1 where it exists. `ls` is E[log-likelihood * score], etc."""
    log_likelihood, score = deviations
    ll, ls, ss, lll, lls, lss, sss = moments
    slope = ls / np.maximum(ss, 1e-12)
    variance = ll - slope * ls
    defined = variance > 1e-8
    variance = np.where(defined, variance, 1.0)
    deviation = np.sqrt(variance)
    z = (log_likelihood - slope * score) / deviation
    third = lll - slope * (3 * lls - slope * (3 * lss - slope * sss))
    skew = np.clip(third / (variance * deviation), -_MAX_SKEW, _MAX_SKEW)
    root = np.cbrt(1 + skew * z / 2)  # Wilson and Hilferty's, in a form that allows no skew
    return 3 * z / (root * root + root + 1) + skew / 6, defined * 1.0
