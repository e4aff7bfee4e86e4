"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

The values equal ArviZ's. ArviZ ranks each variable three times, and would take as long as the
sampler; these kernels sort it once.
"""

import math

import numpy as np
from scipy.special import ndtri

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.threads import run_chunks_in_threads

_VARIABLES_PER_BATCH = 64


def compute_chain_statistics(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return R-hat and the bulk ESS of each variable in `draws`, (chain, draw, variable)."""
    chain_count, draw_count, variable_count = draws.shape
    length = draw_count // 2
    size = 2 * chain_count * length
    normal_scores = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))  # by half-ranks
    r_hat, ess = np.empty((2, variable_count))

    def process_batches(start: int, stop: int) -> None:
        for batch in range(start, stop):
            columns = slice(batch * _VARIABLES_PER_BATCH, (batch + 1) * _VARIABLES_PER_BATCH)
            halves = np.concatenate([draws[:, :length, columns], draws[:, -length:, columns]])
            values = np.ascontiguousarray(halves.reshape(size, -1).T, float)
            order = np.argsort(values, axis=1)
            _fill_statistics(values, order, length, normal_scores, r_hat[columns], ess[columns])

    run_chunks_in_threads(process_batches, max(math.ceil(variable_count / _VARIABLES_PER_BATCH), 1))
    return r_hat, ess


@jit_compile
def _fill_statistics(
    values: FloatArray,
    order: IntArray,
    length: int,
    normal_scores: FloatArray,
    r_hat: FloatArray,
    ess: FloatArray,
) -> None:
    size = values.shape[1]
    scores, distances, folded_order = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for variable in range(len(values)):
        series, ranking = values[variable], order[variable]
        low, high = size // 2 - 1, size // 2
        median = (series[ranking[low]] + series[ranking[high]]) / 2
        for i in range(size):
            distances[i] = abs(series[i] - median)
        for i in range(size):  # merge the two sides of the median, by distance from it
            if high == size or (low >= 0 and distances[ranking[low]] <= distances[ranking[high]]):
                folded_order[i], low = ranking[low], low - 1
            else:
                folded_order[i], high = ranking[high], high + 1

        _fill_normal_scores(distances, folded_order, normal_scores, scores)
        within, pooled = _subtract_chain_means(scores.reshape(-1, length))
        folded_ratio = pooled / within
        _fill_normal_scores(series, ranking, normal_scores, scores)
        within, pooled = _subtract_chain_means(scores.reshape(-1, length))
        r_hat[variable] = math.sqrt(max(pooled / within, folded_ratio))
        time = _compute_autocorrelation_time(scores.reshape(-1, length), within, pooled)
        ess[variable] = size / max(time, 1 / math.log10(size))


@jit_compile
def _fill_normal_scores(
    values: FloatArray, order: IntArray, normal_scores: FloatArray, scores: FloatArray
) -> None:
    """Replace each value by the normal score of its rank; ties share their mean rank."""
    start = 0
    for stop in range(1, len(values) + 1):
        if stop == len(values) or values[order[stop]] != values[order[start]]:
            for i in range(start, stop):
                scores[order[i]] = normal_scores[start + stop - 1]
            start = stop


@jit_compile
def _subtract_chain_means(chains: FloatArray) -> tuple[float, float]:
    """Subtract each chain's mean, and return the within-chain and the pooled variance."""
    chain_count, length = chains.shape
    squares = mean_total = mean_squares = 0.0
    for chain in range(chain_count):
        mean = 0.0
        for i in range(length):
            mean += chains[chain, i] / length
        for i in range(length):
            chains[chain, i] -= mean
            squares += chains[chain, i] ** 2
        mean_total, mean_squares = mean_total + mean, mean_squares + mean**2
    between = (mean_squares - mean_total**2 / chain_count) / (chain_count - 1)
    return squares / (chain_count * (length - 1)), squares / chains.size + between


@jit_compile
def _compute_autocorrelation_time(chains: FloatArray, within: float, pooled: float) -> float:
    """Sum Geyer's initial monotone sequence of the centred `chains`."""
    even, odd = 1.0, _compute_autocorrelation(chains, 1, within, pooled)
    total, bound, lag = 0.0, math.inf, 1
    while lag < chains.shape[1] - 3 and even + odd > 0:
        bound = min(bound, even + odd)
        total += bound
        even = _compute_autocorrelation(chains, lag + 1, within, pooled)
        odd = _compute_autocorrelation(chains, lag + 2, within, pooled)
        lag += 2
    return 2 * total - 1 + (even if even > 0 or even + odd >= 0 else 0.0)


@jit_compile
def _compute_autocorrelation(chains: FloatArray, lag: int, within: float, pooled: float) -> float:
    total = 0.0
    for chain in range(len(chains)):
        earlier, later = chains[chain], chains[chain, lag:]
        for i in range(len(later)):
            total += earlier[i] * later[i]
    return 1 - (within - total / chains.size) / pooled
