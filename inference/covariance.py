"""From an information matrix to standard errors, with unidentified directions set apart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.inference.kernels.e_step import compute_memberships
from ordmix.inference.mixture import Mixture

#: The step of central differences. Truncation and rounding errors are both near 1e-11.
STEP = 1e-5
_MIN_INFORMATION = 1e-3  # per squared logit; a direction with less is flat
_MIN_DATA_FRACTION = 0.02  # of the information in a direction; below it the prior determines it
_MAX_SLOPE = 1e-3  # of an identified quantity along an unidentified direction


class InformationFactor(NamedTuple):
    """A factor of the inverse information, `root @ root.T`, without its flat directions."""

    root: FloatArray  # (coordinate, rank)
    flat_directions: FloatArray  # (coordinate, direction) unit vectors with no information
    prior_directions: FloatArray  # (rank, direction) orthonormal; the prior alone determines them

    def find_unidentified(self, jacobian: FloatArray, uses_prior: bool) -> BoolArray:
        """Mask the quantities with this (quantity, coordinate) Jacobian that have no error.

        Without `uses_prior`, that includes those whose variance is mostly the prior's.
        """
        is_unidentified: BoolArray = (
            np.linalg.norm(jacobian @ self.flat_directions, axis=1) > _MAX_SLOPE
        )
        if uses_prior or not self.prior_directions.size:
            return is_unidentified
        whitened = jacobian @ self.root
        from_prior = np.square(whitened @ self.prior_directions).sum(axis=1)
        total = np.square(whitened).sum(axis=1)
        is_unidentified |= (from_prior > total / 2) & (from_prior > _MAX_SLOPE**2)
        return is_unidentified


def factorize_information(
    information: FloatArray, prior_information: FloatArray
) -> InformationFactor:
    """`information` is that of the log posterior, and includes `prior_information`."""
    size = len(information)
    margin = (1 - _MIN_DATA_FRACTION) * information - prior_information
    if _is_positive_definite(information - _MIN_INFORMATION * np.eye(size)):
        root, flat = np.linalg.inv(np.linalg.cholesky(information)).T, np.empty((size, 0))
    else:
        eigenvalues, vectors = np.linalg.eigh(information)
        is_flat = eigenvalues < _MIN_INFORMATION
        root, flat = vectors[:, ~is_flat] / np.sqrt(eigenvalues[~is_flat]), vectors[:, is_flat]
    if _is_positive_definite(margin + _MIN_INFORMATION * flat @ flat.T):
        return InformationFactor(root, flat, np.empty((root.shape[1], 0)))
    fractions, rotation = np.linalg.eigh(root.T @ prior_information @ root)
    return InformationFactor(root, flat, rotation[:, fractions > 1 - _MIN_DATA_FRACTION])


def compute_jacobian(function: Callable[[FloatArray], FloatArray], x: FloatArray) -> FloatArray:
    """The Jacobian, (output, coordinate), by central differences."""
    if not len(x):
        return np.empty((len(function(x)), 0))
    steps = np.eye(len(x)) * STEP
    return np.array([function(x + h) - function(x - h) for h in steps]).T / (2 * STEP)


def find_unidentified_directions(complete: Mixture, x: FloatArray) -> FloatArray:
    """The directions, as columns, that change no probability of any pattern in `complete`.

    On a short test, whose patterns can all be listed, this finds what no data could identify.
    """

    def compute_root_probabilities(point: FloatArray) -> FloatArray:
        tables = (density.estimate.table for density in complete.compute_densities(point))
        return np.exp(compute_memberships(complete.patterns.packed, *tables).log_likelihood / 2)

    jacobian = compute_jacobian(compute_root_probabilities, x)
    eigenvalues, vectors = np.linalg.eigh(jacobian.T @ jacobian)
    return vectors[:, eigenvalues < 1e-12]


def _is_positive_definite(matrix: FloatArray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True
