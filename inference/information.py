"""The observed information and the rows' scores, without a pass over the data per parameter.

Louis (1982): the observed information is the complete-data information, which depends on the
expected counts alone, less the variance of the complete-data score given the answers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.covariance import STEP
from ordmix.inference.kernels.e_step import compute_memberships, split_counts
from ordmix.inference.kernels.pair_sums import PASS_WIDTH, iter_pair_sums
from ordmix.inference.mixture import Density, Estimate, Mixture, Submodel
from ordmix.inference.table_jacobian import TableJacobian

_BLOCK_SIZE = 4_000_000  # scores held at once
_MIN_MEMBERSHIP = 1e-8  # smaller ones change a standard error in its seventh digit
# Relative costs of one item pair in a pass, one item in an E-step, and one multiply-add in BLAS.
_PAIR_COST, _E_STEP_COST, _BLAS_COST = 1.0, 0.7, 0.04


@dataclass(frozen=True, eq=False)
class MixtureDerivatives:
    """A mixture's first and second derivatives at the coordinates `x`."""

    mixture: Mixture
    x: FloatArray

    @cached_property
    def estimates(self) -> tuple[Estimate, Estimate]:
        measurement, structural = self.mixture.compute_densities(self.x)
        return measurement.estimate, structural.estimate

    @cached_property
    def membership(self) -> FloatArray:
        """(pattern, component), with negligible ones set to 0 so that the kernels skip them."""
        tables = (estimate.table for estimate in self.estimates)
        membership = compute_memberships(self.mixture.patterns.packed, *tables).membership
        membership = membership * (membership > _MIN_MEMBERSHIP)
        normalized: FloatArray = membership / membership.sum(axis=1, keepdims=True)
        return normalized

    @cached_property
    def table_jacobian(self) -> TableJacobian:
        pairs = _iter_density_pairs(self.mixture.measurement, self.x[: self._split])
        derivatives = ((up.estimate.table - down.estimate.table) / (2 * STEP) for up, down in pairs)
        return TableJacobian.from_derivatives(self.estimates[0].table, derivatives)

    @cached_property
    def structural_scores(self) -> FloatArray:
        """(pattern, coordinate) the scores in the coordinates of the class probabilities."""
        prior, groups = self.estimates[1].table, self.mixture.patterns.packed.groups
        ratios = self.membership / np.maximum(prior, 1e-300)[groups]
        scores = np.empty((len(groups), self.mixture.structural.size))
        pairs = _iter_density_pairs(self.mixture.structural, self.x[self._split :])
        for column, (up, down) in zip(scores.T, pairs, strict=True):
            derivative = (up.estimate.table - down.estimate.table) / (2 * STEP)
            column[:] = np.einsum("ic,ic->i", ratios, derivative[groups])
        return scores

    def iter_scores(self, patterns: IntArray) -> Iterator[tuple[slice, FloatArray]]:
        """Blocks of the (row, coordinate) scores of rows with these `patterns`, by position."""
        step = max(_BLOCK_SIZE // max(len(self.x), 1), 1)
        for first in range(0, len(patterns), step):
            block = patterns[first : first + step]
            scores = self.table_jacobian.compute_scores(
                self.mixture.patterns.codes[block], self.membership[block]
            )
            yield slice(first, first + step), np.hstack([scores, self.structural_scores[block]])

    def project_scores(self, directions: FloatArray) -> FloatArray:
        """Each pattern's score times `directions`, (coordinate, direction)."""
        patterns, jacobian = self.mixture.patterns, self.table_jacobian
        if directions.shape[1] * patterns.codes.shape[1] > 4 * len(jacobian.columns):
            blocks = self.iter_scores(np.arange(len(patterns)))
            return np.concatenate([scores @ directions for _, scores in blocks])
        projected = jacobian.project_directions(directions[: self._split])
        scores = projected.compute_scores(patterns.codes, self.membership)
        return scores + self.structural_scores @ directions[self._split :]

    def compute_information(self) -> tuple[FloatArray, FloatArray]:
        """Minus the Hessians of the log posterior and of the log prior."""
        mixture, split, size = self.mixture, self._split, len(self.x)
        measurement, structural = self.estimates
        counts = split_counts(
            mixture.e_step(measurement, structural).counts, measurement.table.shape
        )[0]
        hessian, prior_hessian = np.zeros((2, size, size))
        no_counts, no_rows = np.zeros_like(counts), np.zeros_like(structural.table)
        costs = self._estimate_costs()
        method = min(costs, key=costs.__getitem__)

        for index, pair in enumerate(_iter_density_pairs(mixture.measurement, self.x[:split])):
            prior_hessian[index, :split] = _differentiate_gradient(pair, no_counts)
            if method != "differences":
                hessian[index, :split] = _differentiate_gradient(pair, counts)
        for index, pair in enumerate(_iter_density_pairs(mixture.structural, self.x[split:])):
            prior_hessian[split + index, split:] = _differentiate_gradient(pair, no_rows)
        # The class probabilities have few coordinates, so differences of the gradient are cheap.
        for index in range(0 if method == "differences" else split, size):
            step = STEP * (np.arange(size) == index)
            up, down = (mixture.compute_log_posterior(self.x + sign * step)[1] for sign in (1, -1))
            hessian[index] = (up - down) / (2 * STEP)
        hessian[:split, split:] = hessian[split:, :split].T
        if method == "class pairs":
            hessian[:split, :split] += self._sum_variances_by_class_pair()
        elif method == "scores":
            hessian[:split, :split] += self._sum_variances_by_scores()
        return -(hessian + hessian.T) / 2, -(prior_hessian + prior_hessian.T) / 2

    @property
    def _split(self) -> int:
        return self.mixture.measurement.size

    def _estimate_costs(self) -> dict[str, float]:
        """The time per pattern of three methods that give the same matrix."""
        item_count, _, component_count = self.estimates[0].table.shape
        pass_cost, size = _PAIR_COST * item_count**2 / 2, self._split
        pair_count = component_count * (component_count - 1) / 2
        return {
            "class pairs": pass_cost * np.ceil(pair_count / PASS_WIDTH),
            "scores": pass_cost * np.ceil(component_count / PASS_WIDTH) + _BLAS_COST * size**2 / 2,
            "differences": 2 * size * _E_STEP_COST * item_count * np.ceil(component_count / 8),
        }

    def _sum_variances_by_class_pair(self) -> FloatArray:
        """A variance over classes is `sum_{c<d} m_c * m_d * (score_c - score_d)**2`."""
        membership, component_count = self.membership, self.membership.shape[1]
        if component_count == 1:
            return np.zeros((self._split, self._split))
        first, second = np.triu_indices(component_count, 1)
        contrasts = np.eye(component_count)[first] - np.eye(component_count)[second]
        products = np.einsum("pc,pd->pcd", contrasts, contrasts)
        return self._sum_outer_products(membership[:, first] * membership[:, second], products)

    def _sum_variances_by_scores(self) -> FloatArray:
        """The mean square less the squared mean, which suits many components."""
        patterns, step = self.mixture.patterns, max(_BLOCK_SIZE // max(self._split, 1), 1)
        variances = self._sum_outer_products(self.membership, None)
        for first in range(0, len(patterns), step):
            rows = slice(first, first + step)
            # The scores are linear in the memberships, which are the cheaper to weight.
            weighted = self.membership[rows] * np.sqrt(patterns.weights[rows, None])
            scores = self.table_jacobian.compute_scores(patterns.codes[rows], weighted)
            variances -= scores.T @ scores
        return variances

    def _sum_outer_products(self, values: FloatArray, products: FloatArray | None) -> FloatArray:
        """`sum_i w_i sum_cd V_icd * score_ic * score_id'`, with complete-data scores.

        `V_i` is `values[i] @ products`, or without `products` the diagonal matrix of `values[i]`.
        """
        patterns, jacobian = self.mixture.patterns, self.table_jacobian
        shape = jacobian.table_shape
        sums = iter_pair_sums(patterns.codes, values * patterns.weights[:, None], shape[1])
        half = np.zeros((jacobian.size, *shape))
        for item, ((columns, block), pair_sums) in enumerate(
            zip(jacobian.iter_blocks(), sums, strict=True)
        ):
            pair_sums[:, 0] /= 2  # adding the transpose counts an item with itself twice
            if products is None:
                terms = np.einsum("kca,klhc->alhc", block, pair_sums, optimize=True)
            else:
                by_class = np.tensordot(pair_sums, products, 1)
                terms = np.tensordot(block, by_class, ((0, 1), (0, 3)))
            half[columns, item:] += terms
        triangle = jacobian.backpropagate_counts(np.moveaxis(half, 0, -1))
        return triangle + triangle.T


def _iter_density_pairs(submodel: Submodel, x: FloatArray) -> Iterator[tuple[Density, Density]]:
    """The densities one step above and below `x`, for each coordinate."""
    for index in range(len(x)):
        step = STEP * (np.arange(len(x)) == index)
        yield submodel.compute_density(x + step, False), submodel.compute_density(x - step, False)


def _differentiate_gradient(pair: tuple[Density, Density], counts: FloatArray) -> FloatArray:
    return (pair[0].gradient(counts) - pair[1].gradient(counts)) / (2 * STEP)
