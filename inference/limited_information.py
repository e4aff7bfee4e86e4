"""Maydeu-Olivares and Joe's (2006) M2: how well a mixture fits the one- and two-way margins.

A margin is the sum of a centred category indicator, or of the product of two, over the rows that
answered its items. The covariance of two margins is proportional to the number of rows that
answered the items of both, so blanks need no imputation. Centring makes the statistic independent
of the category that each item omits; on complete rows it changes nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.pair_sums import iter_pair_sums
from ordmix.inference.table_jacobian import TableJacobian

#: The covariance matrix of this many margins takes about 1 s and 100 MB.
MAX_MARGINS = 3_500
_RANK_TOLERANCE = 1e-7  # relative; above the error of the Jacobian's central differences
#: A direction is fitted if one prior standard deviation moves its margins by more than this many
#: standard errors, so that they outweigh the prior. Fitting the others makes M2 a little smaller.
_MIN_PRIOR_SHIFT = 1.0
_RIDGE = 1e-10  # for margins that maximum likelihood has made collinear
_BLOCK_SIZE = 4_000_000  # values held at once


class Margins(NamedTuple):
    """Category k of item a, times category h of item b. A one-way margin has b = a and h = k."""

    cells: IntArray  # (margin, 4): a, k, b, h
    item_sets: IntArray  # (item set, 2) the distinct (a, b)
    set_indices: IntArray  # (margin,) into `item_sets`
    centers: FloatArray  # (item, category) the observed proportions
    observed: FloatArray  # (margin,) the weighted sums


@dataclass(frozen=True, eq=False)
class MarginResiduals:
    """The residuals of the margins, in orthonormal directions that no parameter can change."""

    margins: Margins
    deviations: FloatArray  # (item, category, component) the means of the centred indicators
    by_component: FloatArray  # (margin, component) the mean term of one row
    residuals: FloatArray  # (margin,) whitened, and orthogonal to `basis`
    cholesky: FloatArray  # of the margins' covariance
    basis: FloatArray  # (margin, rank) the whitened span of the parameters

    @classmethod
    def from_tables(
        cls,
        codes: IntArray,
        weights: FloatArray,
        table: FloatArray,
        priors: FloatArray,
        jacobian: TableJacobian,
        has_free_proportions: bool,
        prior_scales: FloatArray | None = None,
    ) -> Self:
        """`priors` is (row, component): each row's component probabilities before its answers.

        `prior_scales` are the coordinates' standard deviations under a smoothing prior. Directions
        that such a prior determines are not fitted, and so keep their degrees of freedom.
        """
        margins = _select_margins(codes, weights, table.shape[1])
        a, k, b, h = margins.cells.T
        deviations = table - margins.centers[:, :, None]
        first, second = deviations[a, k], np.where((a == b)[:, None], 1.0, deviations[b, h])
        by_component = first * second
        overlaps, set_priors = _count_overlaps(codes, weights, priors, margins.item_sets)
        component_sizes = set_priors[margins.set_indices]
        sizes, expected = component_sizes.sum(axis=1), (component_sizes * by_component).sum(axis=1)

        derivatives = np.zeros((len(a), jacobian.size))
        for item, (columns, block) in enumerate(jacobian.iter_blocks()):
            slopes = block * table[item, :, :, None]
            for rows, categories, other in (
                (a == item, k, second),
                ((b == item) & (a != b), h, first),
            ):
                factors = component_sizes[rows] * other[rows]
                terms = np.einsum("mc,mca->ma", factors, slopes[categories[rows]])
                derivatives[np.ix_(rows, columns)] += terms
        proportions = weights @ priors / weights.sum()
        if has_free_proportions:
            centered = by_component - (by_component @ proportions)[:, None]
            derivatives = np.hstack([derivatives, sizes[:, None] * centered * proportions])

        indicators = np.eye(table.shape[1]) - margins.centers[:, None]  # (item, answer, category)
        products = np.einsum("jyc,jyk,jyh->jkhc", table, indicators, indicators, order="C")
        covariance = _compute_covariance(
            margins.cells, margins.set_indices, overlaps, deviations, products, proportions
        )
        covariance.flat[:: len(a) + 1] *= 1 + _RIDGE
        cholesky = scipy.linalg.cholesky(covariance, lower=True, overwrite_a=True)
        whitened = scipy.linalg.solve_triangular(
            cholesky, np.column_stack([margins.observed - expected, derivatives]), lower=True
        )
        basis = whitened[:, 1:]
        if prior_scales is not None and jacobian.size:
            scaled = basis[:, : jacobian.size] * prior_scales
            directions, shifts, _ = scipy.linalg.svd(scaled, full_matrices=False)
            is_fitted = shifts > _MIN_PRIOR_SHIFT
            basis = np.hstack([(directions * shifts)[:, is_fitted], basis[:, jacobian.size :]])
        if basis.size:
            basis = scipy.linalg.orth(basis, _RANK_TOLERANCE)
        residuals = whitened[:, 0] - basis @ (basis.T @ whitened[:, 0])
        return cls(margins, deviations, by_component, residuals, cholesky, basis)

    @property
    def df(self) -> int:
        return len(self.residuals) - int(self.basis.shape[1])

    def compute_terms(
        self, codes: IntArray, priors: FloatArray, membership: FloatArray | None
    ) -> FloatArray:
        """Each row's (row, margin) term in the raw residuals.

        A margin with a blank has the term 0 or, given `membership`, its expectation.
        """
        terms: FloatArray = -priors @ self.by_component.T
        _add_terms(
            np.require(codes, np.int8, ["C", "W"]),
            np.empty((len(codes), 0)) if membership is None else membership,
            self.margins.cells,
            self.margins.centers,
            self.deviations,
            terms,
        )
        return terms

    def project_residuals(self, raw: FloatArray) -> FloatArray:
        """Whiten raw residuals, along the first axis, and remove the span of the parameters."""
        whitened: FloatArray = scipy.linalg.solve_triangular(self.cholesky, raw, lower=True)
        return whitened - self.basis @ (self.basis.T @ whitened)


def _select_margins(codes: IntArray, weights: FloatArray, category_count: int) -> Margins:
    """Each item omits its most frequent category, which the others imply, and any unused one.

    Above `MAX_MARGINS`, only the pairs of items that are nearest in the items' order are kept.
    """
    tables = [sums[..., 0] for sums in iter_pair_sums(codes, weights[:, None], category_count)]
    one_way = np.array([np.diag(table[:, 0]) for table in tables])
    centers = one_way / np.maximum(one_way.sum(axis=1, keepdims=True), 1e-300)
    is_kept = (one_way > 0) & (np.arange(category_count) != one_way.argmax(axis=1)[:, None])
    categories = [np.flatnonzero(row).tolist() for row in is_kept]
    indicators = [
        (np.eye(category_count) - row)[:, kept] for row, kept in zip(centers, is_kept, strict=True)
    ]
    cells = [(a, k, a, k) for a, kept in enumerate(categories) for k in kept]
    observed, item_count = [np.zeros(len(cells))], len(tables)
    for a, b in ((a, a + gap) for gap in range(1, item_count) for a in range(item_count - gap)):
        if (counts := tables[a][:, b - a]).any():
            if len(cells) + len(categories[a]) * len(categories[b]) > MAX_MARGINS:
                break
            cells += [(a, k, b, h) for k in categories[a] for h in categories[b]]
            observed.append((indicators[a].T @ counts @ indicators[b]).ravel())
    array = np.array(cells, np.int64).reshape(-1, 4)
    item_sets, set_indices = np.unique(array[:, ::2], axis=0, return_inverse=True)
    return Margins(array, item_sets, set_indices, centers, np.concatenate(observed))


def _count_overlaps(
    codes: IntArray, weights: FloatArray, priors: FloatArray, item_sets: IntArray
) -> tuple[FloatArray, FloatArray]:
    """The people who answered both of two item sets, and each set's people by component."""
    packed, mask_indices = np.unique(np.packbits(codes >= 0, axis=1), axis=0, return_inverse=True)
    masks = np.unpackbits(packed, axis=1).astype(bool)
    mask_priors = np.column_stack([np.bincount(mask_indices, weights * p) for p in priors.T])
    overlaps, set_priors = np.zeros((len(item_sets),) * 2), np.zeros((1, 1))
    step = max(_BLOCK_SIZE // len(item_sets), 1)
    for first in range(0, len(masks), step):
        block, block_priors = masks[first : first + step], mask_priors[first : first + step]
        answered = (block[:, item_sets[:, 0]] & block[:, item_sets[:, 1]]).astype(float)
        set_priors = set_priors + answered.T @ block_priors
        answered *= np.sqrt(block_priors.sum(axis=1, keepdims=True))
        overlaps += answered.T @ answered
    return overlaps, set_priors


@jit_compile
def _compute_covariance(
    cells: IntArray,
    set_indices: IntArray,
    overlaps: FloatArray,
    deviations: FloatArray,
    products: FloatArray,
    proportions: FloatArray,
) -> FloatArray:
    """The lower triangle of the margins' covariance.

    Within a component, an item of one margin contributes its mean, `deviations`, and an item of
    both the mean of the product of its two indicators, `products`.
    """
    covariance, means = np.zeros((len(cells), len(cells))), np.zeros(len(cells))
    for m in range(len(cells)):
        a, k, b, h = cells[m, 0], cells[m, 1], cells[m, 2], cells[m, 3]
        for c in range(len(proportions)):
            means[m] += (
                proportions[c] * deviations[a, k, c] * (deviations[b, h, c] if b != a else 1)
            )
        for n in range(m + 1):
            a2, k2, b2, h2 = cells[n, 0], cells[n, 1], cells[n, 2], cells[n, 3]
            # The other margin's category of item a and of item b, or -1 if it lacks the item.
            with_a = k2 if a2 == a else h2 if b2 == a else -1
            with_b = k2 if a2 == b else h2 if b2 == b else -1
            adds_first, adds_second = a2 != a and a2 != b, b2 != a and b2 != b and b2 != a2
            joint = 0.0
            for c in range(len(proportions)):
                term = deviations[a, k, c] if with_a < 0 else products[a, k, with_a, c]
                if b != a:
                    term *= deviations[b, h, c] if with_b < 0 else products[b, h, with_b, c]
                term *= deviations[a2, k2, c] if adds_first else 1.0
                joint += proportions[c] * term * (deviations[b2, h2, c] if adds_second else 1.0)
            overlap = overlaps[set_indices[m], set_indices[n]]
            covariance[m, n] = overlap * (joint - means[m] * means[n])
    return covariance


@jit_compile
def _add_terms(
    codes: IntArray,
    membership: FloatArray,
    cells: IntArray,
    centers: FloatArray,
    deviations: FloatArray,
    terms: FloatArray,
) -> None:
    for i in range(len(codes)):
        for m in range(len(cells)):
            a, k, b, h = cells[m, 0], cells[m, 1], cells[m, 2], cells[m, 3]
            first = (codes[i, a] == k) - centers[a, k]
            second = (codes[i, b] == h) - centers[b, h] if b != a else 1.0
            if codes[i, a] >= 0 and codes[i, b] >= 0:
                terms[i, m] += first * second
            elif not membership.shape[1]:
                terms[i, m] = 0.0
            else:
                for c in range(membership.shape[1]):
                    if codes[i, a] < 0:
                        first = deviations[a, k, c]
                    if codes[i, b] < 0 and b != a:
                        second = deviations[b, h, c]
                    terms[i, m] += membership[i, c] * first * second
