"""The linear map from an `AbilityDistribution`'s coordinates to its logits, and its transpose."""

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile


@jit_compile
def fill_effect_logits(
    offset: FloatArray, rows: IntArray, features: FloatArray, x: FloatArray, logits: FloatArray
) -> None:
    """Write `offset`, plus `x[i] * features[i]` in row `rows[i]`, to `logits`."""
    for row in range(len(offset)):
        for component in range(offset.shape[1]):
            logits[row, component] = offset[row, component]
    for index in range(len(x)):
        for component in range(offset.shape[1]):
            logits[rows[index], component] += x[index] * features[index, component]


@jit_compile
def fill_effect_gradient(
    terms: FloatArray,
    rows: IntArray,
    features: FloatArray,
    probabilities: FloatArray,
    counts: FloatArray,
    residuals: FloatArray,
    gradient: FloatArray,
) -> None:
    """Write the gradient of `sum(counts * log(probabilities))`, by way of that in the logits.

    `terms` is (1 + term, group), and `residuals` (1 + term, component) is scratch space.
    """
    residuals.fill(0.0)
    for group in range(len(counts)):
        size = counts[group].sum()
        for row in range(len(terms)):
            if terms[row, group] != 0.0:
                for component in range(counts.shape[1]):
                    residual = counts[group, component] - size * probabilities[group, component]
                    residuals[row, component] += terms[row, group] * residual
    for index in range(len(gradient)):
        total = 0.0
        for component in range(counts.shape[1]):
            total += residuals[rows[index], component] * features[index, component]
        gradient[index] = total
