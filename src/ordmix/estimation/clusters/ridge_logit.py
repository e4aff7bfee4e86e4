"""Ridge multinomial logits on a label likelihood, many at a time.

The folds and penalties of a cross-validation share one design matrix, so each iteration of all the
fits together costs two matrix products.
"""

from collections import deque

import numpy as np

from ordmix.common.array_types import FloatArray

_HISTORY_SIZE = 6  # correction pairs of L-BFGS
_MAX_ITERATIONS = 60
_TOLERANCE = 0.005  # predicted decrease of the penalised log loss, in nats, at which a fit stops

type _History = deque[tuple[FloatArray, FloatArray, FloatArray]]


def fit_ridge_logits(
    features: FloatArray,
    label_likelihood: FloatArray,
    weights: FloatArray,
    penalties: FloatArray,
    is_cross_entropy: bool = False,
) -> FloatArray:
    """Minimise `-sum_i w_i log sum_r L_ir softmax(b_0 + x_i B)_r + penalty |B|^2 / 2` by L-BFGS.

    `features` is (row, feature) and centred, `label_likelihood` (row, class), `weights` (fit, row)
    and `penalties` (fit,). Returns the coefficients, (fit, class, 1 + feature), intercept first.
    With `is_cross_entropy`, each row of `label_likelihood` is a target distribution instead.
    """
    row_count, class_count = label_likelihood.shape
    mean_weights = weights.mean(axis=0)
    # The penalty is invariant to rotation, and on the principal axes the Hessian is near diagonal.
    scaled = features * np.sqrt(mean_weights)[:, None]
    if row_count < features.shape[1]:
        _, singular_values, axes = np.linalg.svd(scaled, full_matrices=False)
        variances, axes = singular_values**2, axes.T
    else:
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
    design = np.column_stack([np.ones(row_count), features @ axes])
    precision = np.outer(penalties, np.arange(design.shape[1]) > 0)[:, None, :] + 1e-3
    curvature = np.append(mean_weights.sum(), variances) / (2 * class_count)
    preconditioner = 1 / (precision + curvature)
    likelihood = np.ascontiguousarray(label_likelihood.T)

    def evaluate_objective(coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        logits = (coefficients.reshape(-1, design.shape[1]) @ design.T).reshape(
            len(weights), class_count, row_count
        )
        logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -200.0)
        odds = np.exp(logits)
        total = odds.sum(axis=1)
        if is_cross_entropy:
            targets, log_evidence = likelihood, (logits * likelihood).sum(axis=1)
        else:
            joint = odds * likelihood
            evidence = joint.sum(axis=1)
            targets, log_evidence = joint / evidence[:, None], np.log(evidence)
        residuals = (odds / total[:, None] - targets) * weights[:, None]
        shrinkage = precision * coefficients
        loss = np.vecdot(weights, np.log(total) - log_evidence)
        loss += _compute_dot(shrinkage, coefficients) / 2
        gradient = (residuals.reshape(-1, row_count) @ design).reshape(coefficients.shape)
        return loss, gradient + shrinkage

    coefficients = np.zeros((len(weights), class_count, design.shape[1]))
    loss, gradient = evaluate_objective(coefficients)
    history: _History = deque(maxlen=_HISTORY_SIZE)
    step_sizes = np.ones(len(weights))
    for _ in range(_MAX_ITERATIONS):
        direction = _compute_direction(gradient, preconditioner, history)
        if (_compute_dot(direction, gradient) < 2 * _TOLERANCE).all():
            break
        step = -step_sizes[:, None, None] * direction
        new_loss, new_gradient = evaluate_objective(coefficients + step)
        change = new_gradient - gradient
        product = _compute_dot(step, change)
        inverse = np.divide(1, product, out=np.zeros_like(product), where=product > 1e-12)
        history.append((step, change, inverse))
        accepted = new_loss <= loss
        coefficients[accepted] += step[accepted]
        loss[accepted], gradient[accepted] = new_loss[accepted], new_gradient[accepted]
        step_sizes = np.where(accepted, 1.0, step_sizes / 2)
    return np.concatenate([coefficients[..., :1], coefficients[..., 1:] @ axes.T], axis=-1)


def _compute_direction(
    gradient: FloatArray, preconditioner: FloatArray, history: _History
) -> FloatArray:
    """The two-loop recursion, for each fit. A pair whose `inverse` is 0 has no effect."""
    direction, factors = gradient.copy(), []
    for step, change, inverse in reversed(history):
        factors.append(inverse * _compute_dot(step, direction))
        direction -= factors[-1][:, None, None] * change
    direction *= preconditioner
    if history:
        _, change, inverse = history[-1]
        scale = inverse * _compute_dot(change, preconditioner * change)
        direction /= np.where(scale > 0, scale, 1.0)[:, None, None]
    for (step, change, inverse), factor in zip(history, reversed(factors), strict=True):
        direction += (factor - inverse * _compute_dot(change, direction))[:, None, None] * step
    return direction


def _compute_dot(left: FloatArray, right: FloatArray) -> FloatArray:
    products: FloatArray = np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1))
    return products
