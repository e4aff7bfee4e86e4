"""WAIC and PSIS-LOO terms, from the draws' log-likelihoods of some people."""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray


def compute_log_mean_exp(values: FloatArray) -> FloatArray:
    """Return `log(mean(exp(values)))` along the first axis."""
    maximum = values.max(axis=0)
    result: FloatArray = maximum + np.log(np.exp(values - maximum).mean(axis=0))
    return result


class WaicTerms(NamedTuple):
    fitted: FloatArray  # the log pointwise predictive density
    penalty: FloatArray  # the variance of the log-likelihood


def compute_waic_terms(log_likelihood: FloatArray) -> WaicTerms:
    """`log_likelihood` is (draw, person)."""
    return WaicTerms(compute_log_mean_exp(log_likelihood), log_likelihood.var(axis=0, ddof=1))


def compute_loo_terms(
    log_likelihood: FloatArray, efficiency: float
) -> tuple[FloatArray, FloatArray]:
    """Each person's leave-one-out log density, and Pareto k, by ArviZ's smoothing."""
    from arviz_stats.base import array_stats

    # A row of anchored items alone has a constant likelihood, and so no Pareto tail.
    is_variable = np.ptp(log_likelihood, axis=0) > 1e-9
    terms, pareto_k = log_likelihood.mean(axis=0), np.zeros(len(is_variable))
    if is_variable.any():
        draws = log_likelihood[:, is_variable]
        log_weights, pareto_k[is_variable] = array_stats.psislw(draws.T, r_eff=efficiency, axis=-1)
        terms[is_variable] = compute_log_mean_exp(log_weights.T + draws) + np.log(len(draws))
    return terms, pareto_k
