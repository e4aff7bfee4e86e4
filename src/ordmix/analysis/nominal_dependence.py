"""Local dependence of pairs that include a nominal item, whatever the order of its categories.

A nominal item's residual is the vector of its category indicators less their means within the
component; an ordinal item's is its score less the mean. The statistic is the squared norm of the
summed products of two whitened residuals, with Satterthwaite's chi-square approximation.
"""

import numpy as np
import scipy

from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import divide_or_default
from ordmix.data import Coding
from ordmix.inference.kernels.pair_sums import iter_pair_sums
from ordmix.inference.kernels.patterns import Patterns


def measure_nominal_dependence(
    coding: Coding,
    patterns: Patterns,
    membership: FloatArray,
    counts: FloatArray,
    design_effect: float,
) -> tuple[FloatArray, FloatArray]:
    """Return the (item, later item) residual correlation and z, neither of which has a sign.

    `counts` is (item, category, component). The correlation is the root of the summed squares of
    the canonical correlations, less their expectation under independence.
    """
    item_count, category_count, _ = counts.shape
    probabilities = divide_or_default(counts, counts.sum(axis=1, keepdims=True), 0.0)
    residuals = _whiten_residuals(coding, counts, probabilities)
    norms = np.square(residuals).sum(axis=-1)
    covariances = np.einsum("jkr,jkrf,jkrg->jrfg", probabilities, residuals, residuals)
    traces = np.einsum("jrff->jr", covariances)
    product_traces = np.einsum("jrfg,jsfg->jrs", covariances, covariances)

    correlations, p_values = np.full((2, item_count, item_count), np.nan)
    weighted = membership * patterns.weights[:, None]
    for a, sums in enumerate(iter_pair_sums(patterns.codes, weighted, category_count)):
        sizes = sums.sum(axis=(0, 2))
        half = np.einsum("kbhr,krf->bfhr", sums, residuals[a], optimize=True)
        products = half.reshape(*half.shape[:2], -1) @ residuals[a:].reshape(
            len(half), -1, category_count
        )
        statistics = np.square(products).sum(axis=(1, 2))
        means = (sizes * traces[a] * traces[a:]).sum(axis=1)
        variances = np.einsum(
            "br,bs,rs,brs->b", sizes, sizes, product_traces[a], product_traces[a:]
        )
        # With rare answers, the model's variance alone is too small in the upper tail.
        observed_means = np.einsum("kbhr,kr,bhr->b", sums, norms[a], norms[a:])
        df = divide_or_default(means**2, variances)
        ratios = divide_or_default(statistics, design_effect * np.maximum(means, observed_means))
        p_values[a, a:] = scipy.special.chdtrc(df, df * ratios)
        excess = np.sqrt(np.maximum(statistics - design_effect * means, 0))
        correlations[a, a:] = divide_or_default(excess, sizes.sum(axis=1) * (means > 0)).clip(max=1)
    return correlations, -scipy.special.ndtri(np.maximum(p_values, 1e-300) / 2)


def _whiten_residuals(coding: Coding, counts: FloatArray, probabilities: FloatArray) -> FloatArray:
    """(item, category, component, feature) residuals with unit covariance within components."""
    category_count = counts.shape[1]
    scores = coding.scores[:, :, None] * np.eye(1, category_count)
    features = np.where(coding.is_nominal[:, None, None], np.eye(category_count), scores)
    residuals = features[:, :, None] - np.einsum("jkr,jkf->jrf", probabilities, features)[:, None]
    weights = divide_or_default(counts, counts.sum(axis=(1, 2), keepdims=True), 0.0)
    eigenvalues, vectors = np.linalg.eigh(
        np.einsum("jkr,jkrf,jkrg->jfg", weights, residuals, residuals)
    )
    scales = np.sqrt(divide_or_default(np.ones(1), eigenvalues * (eigenvalues > 1e-9), 0.0))
    whitened: FloatArray = residuals @ (vectors * scales[:, None])[:, None]
    return whitened
