"""Whether pairs of items are independent within a component, as the likelihood assumes.

A person's *product* for two items is sum_r membership[r] * (x_a - mean_ar) * (x_b - mean_br).
It is the score for an association within components, and so has mean 0 under the model. Residuals
from a person's expected score, as in Yen's Q3, lean negative instead.
"""

import math

import numpy as np
import pandas as pd

from ordmix.analysis.components import compute_component_counts, score_training_components
from ordmix.analysis.flags import TABLE_RATE
from ordmix.analysis.nominal_dependence import measure_nominal_dependence
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import cast_integral_counts, divide_or_default, subsample_weights
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.simd import (
    Lanes,
    allocate_aligned_rows,
    get_lanes,
    load_vector,
    sum_lanes,
)

MIN_CORRELATION = 0.1  # in a large sample, smaller ones are significant and harmless
_MIN_PERSON_COUNT = 10  # who answered both items, for a test
_MAX_PRODUCTS = 1e8  # beyond which a sample of the people is used
_VECTOR_WIDTH = 8  # more components than this count as several products
_MIN_SAMPLE_SIZE = 5_000


@cache_on_state
def compute_local_dependence(state: FitState) -> pd.DataFrame:
    counts, patterns = compute_component_counts(state), state.scored.patterns
    membership = score_training_components(state).membership
    sizes, scores = counts.sum(axis=1), state.coding.scores
    # The components' own means, not the profiles: that an item misfits is no sign of dependence.
    means = divide_or_default(np.einsum("jkr,jk->jr", counts, scores), sizes, 0.0)
    deviations = scores[:, :, None] - means[:, None]
    squares = (counts * deviations**2).sum(axis=1)
    spread = np.sqrt(divide_or_default(squares.sum(axis=1), sizes.sum(axis=1)))
    spread[spread < 1e-6] = 0.0

    weights = _limit_sample_size(patterns.weights, patterns.n_answers, membership.shape[1])
    rows = np.flatnonzero(weights)
    sums = _sum_products(
        patterns.codes[rows], weights[rows], membership[rows], deviations,
        divide_or_default(squares, sizes, 0.0), get_lanes(membership.shape[1]),
    )  # fmt: skip
    is_observed = sums[:, 0] > 0
    b, a = (items[is_observed] for items in np.tril_indices(len(scores), -1))
    n, total, observed_variance, model_variance = sums[is_observed].T
    correlation = divide_or_default(total / n, spread[a] * spread[b]).clip(-1, 1)
    # With rare answers, each variance alone is too small in one tail.
    z = divide_or_default(total, np.sqrt(np.maximum(observed_variance, model_variance)))
    z /= math.sqrt(state.record.design_effect)
    if state.coding.nominal:
        is_nominal = state.coding.is_nominal[a] | state.coding.is_nominal[b]
        unordered = measure_nominal_dependence(
            state.coding, patterns, membership, counts, state.record.design_effect
        )
        correlation[is_nominal], z[is_nominal] = (values[a, b][is_nominal] for values in unordered)
    z[(n < _MIN_PERSON_COUNT) | np.isnan(correlation)] = np.nan
    p_value = np.fromiter(map(math.erfc, (np.abs(z) / math.sqrt(2)).tolist()), float, len(z))
    significant = p_value * np.isfinite(z).sum() < TABLE_RATE
    flagged = significant & (np.abs(correlation) >= MIN_CORRELATION)
    if (design := state.scorer.item_design) is not None:  # the model explains a block's pairs
        blocks = design.block_of_item
        flagged &= (blocks[a] != blocks[b]) | (blocks[a] < 0)

    # Flagged pairs go by their size, and the others by their evidence.
    order = np.argsort(np.where(flagged, -np.abs(correlation), p_value), kind="stable")
    names = pd.Index(state.coding.items, tupleize_cols=False)
    pairs = pd.MultiIndex.from_product([names, names], names=["item_a", "item_b"])
    pairs = pairs[(a * len(names) + b)[order]]
    columns = {"n_answered": cast_integral_counts(n), "residual_correlation": correlation, "z": z}
    columns |= {"p_value": p_value, "flagged": flagged}
    return pd.DataFrame({name: values[order] for name, values in columns.items()}, pairs)


def _limit_sample_size(
    weights: FloatArray, n_answers: IntArray, component_count: int
) -> FloatArray:
    """The patterns' weights, or on very large data those of an evenly spaced sample of people."""
    n_answers = n_answers[weights > 0]
    n_products = max(float(n_answers @ (n_answers - 1.0)) / 2, 1.0)
    n_products *= max(component_count / _VECTOR_WIDTH, 1.0)
    n_kept = max(len(n_answers) * _MAX_PRODUCTS / n_products, _MIN_SAMPLE_SIZE)
    return weights if n_kept >= len(n_answers) else subsample_weights(weights, n_kept)


@jit_compile
def _sum_products(
    codes: IntArray,
    weights: FloatArray,
    membership: FloatArray,
    deviations: FloatArray,
    variances: FloatArray,
    lanes: Lanes,
) -> FloatArray:
    """For each pair a < b: its people, and their products, squared products and variances."""
    n_items, _, n_classes = deviations.shape
    sums = np.zeros((n_items * (n_items - 1) // 2, 4))
    answered, variance = np.empty(n_items, np.int64), np.empty(n_items)
    residuals = allocate_aligned_rows(n_items + 1, len(lanes))  # the last row: the memberships
    residuals[:] = 0.0
    for i in range(len(codes)):
        n, weight = 0, weights[i]
        for j in range(n_items):
            if codes[i, j] >= 0:
                category, total = np.uint8(codes[i, j]), 0.0
                for r in range(n_classes):
                    residuals[n, r] = deviations[j, category, r]
                    total += membership[i, r] * variances[j, r]
                answered[n], variance[n] = j, total
                n += 1
        for r in range(n_classes):
            residuals[n_items, r] = membership[i, r]
        for b in range(1, n):
            factors = load_vector(residuals, n_items, lanes) * load_vector(residuals, b, lanes)
            first = answered[b] * (answered[b] - 1) // 2
            for a in range(b):
                pair = np.uint64(first + answered[a])
                product = sum_lanes(factors * load_vector(residuals, a, lanes))
                sums[pair, 0] += weight
                sums[pair, 1] += weight * product
                sums[pair, 2] += weight * product**2
                sums[pair, 3] += weight * variance[a] * variance[b]
    return sums
