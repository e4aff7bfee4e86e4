"""Newton's step for a multinomial logit with many terms, by preconditioned conjugate gradients.

A dense solve takes time cubic in terms x classes. An iteration here is linear in each.
"""

import numpy as np

from ordmix.common.array_types import FloatArray

_MAX_ITERATIONS = 50
_RELATIVE_TOLERANCE = 1e-4  # on the squared preconditioned residual


class MultinomialSystem:
    """The information of coefficients (term, contrast), for `terms` (term, group).

    `sizes` are the groups' weights, `basis` (class, contrast) is orthonormal, and `precision`
    (term,) is that of a normal prior.
    """

    def __init__(
        self, terms: FloatArray, sizes: FloatArray, basis: FloatArray, precision: FloatArray
    ) -> None:
        self.terms, self.basis, self.precision = terms, basis, precision[:, None]
        weighted = terms * sizes
        gram = weighted @ terms.T + np.diag(precision + 1e-10 * sizes.sum())
        self.projection = np.linalg.solve(gram, weighted)  # group logits -> coefficients
        # The preconditioner inverts each group's information separately, which is exact if every
        # group has its own term. Groups with low leverage share terms, and get nearly equal weight.
        leverage = (terms * self.projection).sum(axis=0)
        floor = np.maximum(1 - leverage, 0) / len(basis) + precision.max() / sizes.sum()
        self.floor = (sizes * floor)[:, None] + 1e-300

    def solve_step(
        self, sizes: FloatArray, probabilities: FloatArray, gradient: FloatArray
    ) -> FloatArray:
        """Return an ascent direction that is close to Newton's step, flat like `gradient`."""
        terms, basis, expected = self.terms, self.basis, probabilities * sizes[:, None]
        inverse_weights = 1 / (expected + self.floor)
        residual = gradient.reshape(len(terms), -1).copy()
        step, direction = np.zeros((2, *residual.shape))
        previous = initial = 0.0
        for _ in range(_MAX_ITERATIONS):
            by_group = self.projection.T @ (residual @ basis.T) * inverse_weights
            preconditioned = self.projection @ by_group @ basis
            norm = float(np.vdot(residual, preconditioned))
            if not norm > _RELATIVE_TOLERANCE * (initial := initial or norm):
                break
            direction = preconditioned + (norm / previous if previous else 0.0) * direction
            logits = terms.T @ (direction @ basis.T)
            logits -= (logits * probabilities).sum(axis=1, keepdims=True)
            product = terms @ (expected * logits) @ basis + self.precision * direction
            length, previous = norm / np.vdot(direction, product), norm
            step += length * direction
            residual -= length * product
        return np.ravel(step)
