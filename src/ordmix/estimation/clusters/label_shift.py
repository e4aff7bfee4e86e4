"""The class proportions of the unlabelled rows, when the labelled rows may be any mix of classes.

The mean prediction on the unlabelled rows is the proportions times each class's mean held-out
prediction. That linear system holds even for a miscalibrated classifier. It is solved under three
hypotheses, which are averaged by their evidence: the labelled rows are a random sample, nothing is
known, or the mixture's own proportions are right.
"""

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.numerics import compute_log
from ordmix.inference.class_prior import softmax

#: The prior odds that rows were selected by class, if every class has the same number of labels,
#: and otherwise the odds that they were not. Equal numbers are how people usually select, but a
#: stratified sample of equal classes has them too.
_SELECTION_ODDS = 4.0
_CRITICAL_Z = 2.58  # a two-sided test at 1%


def estimate_target_proportions(
    label_counts: FloatArray,
    held_out: tuple[FloatArray, FloatArray, FloatArray],
    unlabelled: tuple[FloatArray, FloatArray],
    model: tuple[FloatArray, float],
) -> tuple[FloatArray, FloatArray]:
    """The posterior mean, (class,), and covariance of the unlabelled rows' proportions.

    `held_out` holds the labelled rows' predictions and class probabilities given their labels, both
    (row, class), and their weights. `unlabelled` holds the other rows' predictions and weights.
    `model` holds the mixture's own proportions, and its weight among the candidates.
    """
    (predictions, targets, weights), (other_predictions, other_weights) = held_out, unlabelled
    class_count, other_count = len(label_counts), other_weights.sum()
    source: FloatArray = label_counts / label_counts.sum()
    if class_count == 1 or other_count < 1:
        return source, np.zeros((class_count, class_count))
    observed = other_weights @ other_predictions / other_count

    # Each class has one pseudo-row, at the mean that it has if the predictions are calibrated. That
    # stands in for a class whose only labelled row cannot be held out.
    weighted = other_predictions.T * other_weights
    class_weights = weighted.sum(axis=1, keepdims=True) + 1e-12
    implied_means = weighted @ other_predictions / class_weights
    inverse_gram = np.linalg.inv((targets.T * weights) @ targets + np.eye(class_count))
    class_means = inverse_gram @ ((targets.T * weights) @ predictions + implied_means)
    residuals = predictions - targets @ class_means
    implied_scatter = (
        weighted @ other_predictions - (implied_means.T * class_weights.T) @ implied_means
    )
    scatter = (residuals.T * weights) @ residuals + class_count * implied_scatter / other_count
    # The inverse-Wishart mean: the class means and the covariance itself use degrees of freedom.
    within_covariance = scatter / max(weights.sum() - class_count - 1, class_count)

    means, covariances, log_evidence = [], [], []
    model_proportions, model_weight = model
    for concentration in (
        label_counts + 1,
        np.ones(class_count),
        other_count * model_proportions + 1,
    ):
        mean = concentration / concentration.sum()
        # The Dirichlet's moments, for the proportions realised among the unlabelled rows.
        covariance = (np.diag(mean) - np.outer(mean, mean)) * (
            1 / (concentration.sum() + 1) + 1 / other_count
        )
        second_moment = covariance + np.outer(mean, mean)
        noise = within_covariance * (np.vdot(inverse_gram, second_moment) + 1 / other_count)
        # Predictions sum to 1, so the last class is redundant.
        loading = class_means[:, :-1]
        total = loading.T @ covariance @ loading + noise[:-1, :-1] + 1e-12 * np.eye(class_count - 1)
        residual, precision = observed[:-1] - mean @ loading, np.linalg.inv(total)
        gain = covariance @ loading @ precision
        means.append(mean + gain @ residual)
        covariances.append(covariance - gain @ loading.T @ covariance)
        log_evidence.append(-(residual @ precision @ residual + np.linalg.slogdet(total)[1]) / 2)
    odds = _SELECTION_ODDS if np.ptp(label_counts) < 1e-9 else 1 / _SELECTION_ODDS
    prior = np.append(np.array([1, odds]) * (1 - model_weight) / (1 + odds), model_weight)
    posterior = softmax(np.array(log_evidence) + compute_log(prior))
    # The normal approximation can leave the simplex; no class is rarer than its uncertainty allows.
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    floor = np.sqrt(np.maximum(variances, 0)) / 2 + 0.5 / (other_count + class_count)
    proportions = posterior @ np.maximum(means, floor)
    deviations = np.array(means) - posterior @ means
    covariance = np.tensordot(posterior, covariances, 1) + (deviations.T * posterior) @ deviations
    return proportions / proportions.sum(), covariance


def is_selected_by_answers(
    proportions: FloatArray,
    covariance: FloatArray,
    held_out: tuple[FloatArray, FloatArray, FloatArray],
    unlabelled: tuple[FloatArray, FloatArray],
) -> bool:
    """Whether the labelled rows differ from the others by more than their mix of classes explains.

    Then they were chosen by their answers. That leaves P(class | answers) as it is, so there is
    nothing to correct, and the estimate `proportions` is biased. It and its `covariance` come from
    `estimate_target_proportions`. The other arguments are that function's, with statistics
    (row, statistic) for the predictions.
    """
    (statistics, targets, weights), (other_statistics, other_weights) = held_out, unlabelled
    class_contrasts = weights * targets.T / np.maximum(weights @ targets, 1e-12)[:, None]
    contrast = proportions @ class_contrasts
    contrast, other_count = contrast / contrast.sum(), other_weights.sum()
    mean, other_mean = contrast @ statistics, other_weights @ other_statistics / other_count
    variance = np.maximum(
        contrast @ (statistics - mean) ** 2,
        other_weights @ (other_statistics - other_mean) ** 2 / other_count,
    )
    inverse_count = (contrast**2 / weights).sum() + 1 / other_count
    # A statistic that differs between classes also inherits the error of `proportions`.
    class_means = class_contrasts @ statistics
    error_variance = variance * inverse_count + np.diag(class_means.T @ covariance @ class_means)
    return bool(((mean - other_mean) ** 2 > _CRITICAL_Z**2 * error_variance).any())


def estimate_unlabelled_class_scales(
    is_unlabelled: BoolArray,
    held_out: tuple[FloatArray, FloatArray],
    unlabelled: tuple[FloatArray, FloatArray],
) -> FloatArray:
    """The share of each class with no label that is more than a part of the labelled classes.

    `held_out` and `unlabelled` hold the model's memberships, (row, class), and the rows' weights.
    No labelled row is in such a class, so the held-out rows measure its false positive rate. If the
    model is right, that is the rate that it expects, and the share is 1.
    """
    (held_out_membership, held_out_weights), (membership, weights) = held_out, unlabelled
    if not (is_unlabelled.any() and weights.any()):
        return np.zeros(len(is_unlabelled))
    if not held_out_weights.any():
        return is_unlabelled.astype(float)
    sizes = np.maximum(weights @ membership, 1e-300)
    proportions, sensitivities = sizes / weights.sum(), weights @ membership**2 / sizes
    # Half a pseudo-row, drawn from the unlabelled rows, keeps a rate of 0 from being certain.
    false_positive_rates = (held_out_weights @ held_out_membership + proportions / 2) / (
        held_out_weights.sum() + 0.5
    )
    corrected = (proportions - false_positive_rates) / np.maximum(
        sensitivities - false_positive_rates, 1e-12
    )
    return np.where(is_unlabelled, np.clip(corrected / proportions, 1e-6, 1.0), 0.0)
