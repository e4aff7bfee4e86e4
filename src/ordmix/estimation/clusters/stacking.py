"""Temperatures and weights of candidates, from their held-out scores of the labelled rows.

One fitted temperature is far too cautious with a few dozen labels, so each candidate is averaged
over a posterior for its temperature. The candidates are then stacked on their leave-one-out
predictions under that posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import MIN_PROBABILITY, compute_log
from ordmix.estimation.clusters.calibration import pool_scores, rescale_probabilities
from ordmix.inference.class_prior import softmax

# Priors on log scales, all centred on no correction. A mixture that counts the same evidence up to
# 7 times is within 2 standard deviations; a penalised logit is off by less, and a pool by little.
MIXTURE_LOG_SCALE_SD = 1.0
LOGIT_LOG_SCALE_SD = 0.7
_LOG_SHARPNESS_SD = 0.2

_LOG_SCALE_GRID = np.linspace(-7.0, 2.0, 28)
_SHARPNESS_GRID = np.linspace(-3.0, 3.0, 9) * _LOG_SHARPNESS_SD
QUADRATURE_NODES = math.sqrt(3) * np.array([-1.0, 0.0, 1.0])  # Gauss-Hermite
QUADRATURE_WEIGHTS = np.array([1.0, 4.0, 1.0]) / 6
_WEIGHT_ITERATIONS = 40
# Three equally likely hypotheses: the answers inform about every row, about no row, or about all
# but a share that is uniform in its logarithm.
_PRIOR_WEIGHT_GRID = np.append(0.0, np.geomspace(0.002, 1.0, 11))
# At least this share of the held-out error rate is taken to fall on any row alike. Without it, a
# weak classifier extrapolates to certainty on outlying rows, which no held-out row resembles.
_UNFORESEEN_ERROR_SHARE = 0.05
_PRIOR_WEIGHT_PRIOR = np.array([10.0, *[1.0] * 10, 10.0]) / 30


class TemperedCandidate(NamedTuple):
    """A candidate's temperature posterior, and its held-out predictions under it."""

    score_scales: FloatArray  # (node,) quadrature nodes of the inverse temperature
    probabilities: FloatArray  # (row, class)


class Stack(NamedTuple):
    """The fields of a `Calibration` that the held-out rows determine, and their predictions."""

    weights: FloatArray  # (candidate, node)
    sharpness: float
    prior_weight: float
    probabilities: FloatArray  # (row, class)


class HeldOutLabels(NamedTuple):
    """The held-out rows' labels. With no rows, every estimate is its prior."""

    likelihood: FloatArray  # (row, class) P(label | class), up to a factor for each row
    weights: FloatArray  # (row,)
    proportions: FloatArray  # (class,) of all the labelled rows

    def compute_total_loss(self, probabilities: FloatArray) -> float:
        """The weighted sum of -log P(label), in nats."""
        return -float(self.weights @ compute_log(np.vecdot(probabilities, self.likelihood)))


def stack_candidates(candidates: list[TemperedCandidate], labels: HeldOutLabels) -> Stack:
    """Fit the weights of a linear pool, and its sharpness."""
    label_likelihood, row_weights, proportions = labels
    predictions = np.array([candidate.probabilities for candidate in candidates])
    evidence = np.maximum(np.vecdot(predictions, label_likelihood), MIN_PROBABILITY)

    # EM under a prior of one pseudo-row, shared equally by the candidates.
    weights = np.full(len(candidates), 1 / len(candidates))
    for _ in range(_WEIGHT_ITERATIONS):
        weights = weights * (evidence @ (row_weights / (weights @ evidence))) + 1 / len(candidates)
        weights /= row_weights.sum() + 1

    # A linear pool of calibrated candidates is underconfident (Ranjan and Gneiting, 2010).
    pooled = np.tensordot(weights, predictions, 1)
    log_posterior = -((_SHARPNESS_GRID / _LOG_SHARPNESS_SD) ** 2) / 2
    for index, exponent in enumerate(np.exp(_SHARPNESS_GRID)):
        sharpened = rescale_probabilities(pooled, exponent, proportions, proportions)
        log_posterior[index] -= labels.compute_total_loss(sharpened)
    sharpness = math.exp(softmax(log_posterior) @ _SHARPNESS_GRID)
    sharpened = rescale_probabilities(pooled, sharpness, proportions, proportions)
    prior_weight = _estimate_prior_weight(sharpened, labels)
    probabilities = (1 - prior_weight) * sharpened + prior_weight * proportions
    return Stack(np.outer(weights, QUADRATURE_WEIGHTS), sharpness, prior_weight, probabilities)


def _estimate_prior_weight(probabilities: FloatArray, labels: HeldOutLabels) -> float:
    """The posterior mean share of rows whose answers say nothing about their class.

    It bounds every probability. The bound is tight where the labels cannot rule out such rows:
    where they are few, or where the answers are weak evidence anyway.
    """
    if not labels.weights.any():
        return 0.0
    informative = np.vecdot(probabilities, labels.likelihood)
    uninformative = labels.likelihood @ labels.proportions
    evidence = informative + np.outer(_PRIOR_WEIGHT_GRID, uninformative - informative)
    log_posterior = compute_log(evidence) @ labels.weights + np.log(_PRIOR_WEIGHT_PRIOR)
    correct = labels.likelihood[np.arange(len(probabilities)), probabilities.argmax(axis=1)]
    guessing_errors = max(float(labels.weights @ (1 - uninformative)), MIN_PROBABILITY)
    minimum = _UNFORESEEN_ERROR_SHARE * min(
        float(labels.weights @ (1 - correct)) / guessing_errors, 1.0
    )
    return float(max(softmax(log_posterior) @ _PRIOR_WEIGHT_GRID, minimum))


def apply_temperature(scores: FloatArray, scale: float, proportions: FloatArray) -> FloatArray:
    """Class probabilities at one inverse temperature."""
    return pool_scores(scores, np.array([scale]), np.ones(1), proportions)


def fit_temperature(
    scores: FloatArray, log_scale_sd: float, labels: HeldOutLabels
) -> TemperedCandidate:
    """Compute the posterior on a grid, which also gives exact leave-one-out predictions."""
    label_likelihood, row_weights, proportions = labels
    is_present = proportions > 0
    by_class = np.ascontiguousarray(scores.T[is_present])
    by_class -= by_class.max(axis=0)
    likelihood = np.ascontiguousarray(label_likelihood.T[is_present])
    grid = _LOG_SCALE_GRID
    while True:
        exponents = np.maximum(np.exp(grid)[:, None, None] * by_class, -600.0)
        probabilities = np.exp(exponents) * proportions[is_present, None]
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        log_evidence = compute_log((probabilities * likelihood).sum(axis=1))
        log_posterior = log_evidence @ row_weights - (grid / log_scale_sd) ** 2 / 2
        posterior, spacing = softmax(log_posterior), grid[1] - grid[0]
        mean = posterior @ grid
        sd = math.sqrt(posterior @ (grid - mean) ** 2)
        if sd > spacing / 2 or spacing < 0.05:
            break
        grid = mean + spacing * np.linspace(-2.0, 2.0, 13)  # the posterior is narrower than a step

    leave_one_out = log_posterior[:, None] - log_evidence * np.minimum(row_weights, 1.0)
    predictions = np.zeros(scores.shape)
    predictions[:, is_present] = np.einsum(
        "gi,gri->ir", softmax(leave_one_out, axis=0), probabilities
    )
    return TemperedCandidate(np.exp(mean + sd * QUADRATURE_NODES), predictions)
