"""The self-organising learning of Shojima (2007), for binary and graded items."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.validation import check_choice, check_count
from ordmix.inference.cumulative import build_initial_table, to_boundaries, to_table
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.kernels.simd import (
    Lanes,
    allocate_aligned_rows,
    broadcast_scalar,
    get_lanes,
    load_vector,
    store_vector,
    sum_lanes,
)

_RESOLUTION = 1e-15  # of a difference between boundaries; added, so that no product is zero
_RESCALE_EVERY = 16  # items


@dataclass(frozen=True, kw_only=True)
class SOM:
    """The settings of self-organising learning. The defaults are the paper's.

    Parameters
    ----------
    epochs
        T, the number of passes over the people: 100 for a binary test and 500 for a graded one.
    learning_rate
        alpha_1, which falls linearly over the epochs (eq. 23).
    first_width, last_width
        sigma_1 and sigma_0, the neighbourhood's width in ranks (eq. 24).
    winner
        Choose the rank that learns most from a person by `"likelihood"` (eq. 6, 21) or by
        squared `"distance"` (eq. 2, 4).
    """

    epochs: int | None = None
    learning_rate: float = 0.1
    first_width: float = 10.0
    last_width: float = 1.0
    winner: Literal["likelihood", "distance"] = "likelihood"

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        check_choice("winner", self.winner, ("likelihood", "distance"))
        if not 0 < self.learning_rate <= 1:
            raise ValueError(f"`learning_rate` must be in (0, 1], not {self.learning_rate}.")
        if not (self.first_width > 0 and self.last_width > 0):
            raise ValueError("`first_width` and `last_width` must be positive.")


def fit_som(
    patterns: Patterns, n_ranks: int, monotone: bool, som: SOM, rng: np.random.Generator
) -> FloatArray:
    """Lines L1-L8. A monotone model sorts each boundary across the ranks after every epoch."""
    if (patterns.weights % 1).any():
        raise ValueError("The SOM presents people one by one, so `weights` must be whole numbers.")
    people = np.repeat(np.arange(len(patterns)), patterns.weights.astype(int))
    n_categories = patterns.packed.n_categories
    n_items, n_rows = len(n_categories), int(n_categories.max()) + 1
    lanes = get_lanes(n_ranks)

    # The reference matrix V, between a row of ones and a row of zeros (eq. 9, 10).
    padded = allocate_aligned_rows(n_items * n_rows, len(lanes)).reshape(n_items, n_rows, -1)
    padded[:] = 0.0
    padded[:, 0, :n_ranks] = 1.0
    reference = padded[:, 1:-1, :n_ranks]
    reference[:] = to_boundaries(build_initial_table(n_categories, n_ranks))

    epochs = som.epochs or (100 if n_categories.max() == 2 else 500)
    by_distance = som.winner == "distance"
    rank_distance = np.arange(n_ranks)[:, None] - np.arange(n_ranks)
    neighborhood = np.zeros((n_ranks, len(lanes)))
    for epoch, sigma in enumerate(np.linspace(som.first_width, som.last_width, epochs)):  # eq. 24
        alpha = som.learning_rate * (epochs - epoch) / epochs  # eq. 23
        exponent = -((rank_distance / max(sigma, 1e-3)) ** 2) / 2
        neighborhood[:, :n_ranks] = alpha * np.exp(exponent)  # eq. 22
        order = rng.permutation(people)
        _run_epoch(patterns.codes, order, n_categories, padded, neighborhood, by_distance, lanes)
        if monotone:
            reference.sort(axis=2)
    return to_table(reference, n_categories)


@jit_compile
def _run_epoch(
    codes: IntArray,
    order: IntArray,
    n_categories: IntArray,
    padded: FloatArray,
    neighborhood: FloatArray,
    by_distance: bool,
    lanes: Lanes,
) -> None:
    n_items, n_rows, _ = padded.shape
    similarity = np.empty(len(lanes))
    for i in order:
        if by_distance:
            _compute_negative_distance(codes[i], n_categories, padded, similarity, lanes)
        else:
            _compute_likelihood(codes[i], padded, similarity, lanes)
        winner = 0
        for r in range(1, len(neighborhood)):
            if similarity[r] > similarity[winner]:
                winner = r
        h = load_vector(neighborhood, winner, lanes)
        for j in range(n_items):  # L7a
            for k in range(1, n_categories[j] if codes[i, j] >= 0 else 0):
                u, v = (
                    broadcast_scalar(1.0 * (codes[i, j] >= k), lanes),
                    load_vector(padded, j * n_rows + k, lanes),
                )
                store_vector(padded, j * n_rows + k, v + h * (u - v))


@jit_compile
def _compute_likelihood(
    answers: IntArray, padded: FloatArray, similarity: FloatArray, lanes: Lanes
) -> None:
    """Eq. 21, up to a factor."""
    n_items, n_rows, _ = padded.shape
    product = broadcast_scalar(1.0, lanes)
    for j in range(n_items):
        if answers[j] >= 0:
            row = j * n_rows + answers[j]
            gap = load_vector(padded, row, lanes) - load_vector(padded, row + 1, lanes)
            product = product * (gap + broadcast_scalar(_RESOLUTION, lanes))
        if (j + 1) % _RESCALE_EVERY == 0:
            product = product * broadcast_scalar(1.0 / math.fabs(sum_lanes(product)), lanes)
    store_vector(similarity, 0, product)


@jit_compile
def _compute_negative_distance(
    answers: IntArray,
    n_categories: IntArray,
    padded: FloatArray,
    similarity: FloatArray,
    lanes: Lanes,
) -> None:
    """Minus the distance of eq. 4."""
    n_items, n_rows, _ = padded.shape
    negative_distance = broadcast_scalar(0.0, lanes)
    for j in range(n_items):
        item_weight = broadcast_scalar(1.0 / (n_categories[j] - 1), lanes)
        for k in range(1, n_categories[j] if answers[j] >= 0 else 0):
            indicator = broadcast_scalar(1.0 * (answers[j] >= k), lanes)
            residual = load_vector(padded, j * n_rows + k, lanes) - indicator
            negative_distance = negative_distance - item_weight * residual * residual
    store_vector(similarity, 0, negative_distance)
