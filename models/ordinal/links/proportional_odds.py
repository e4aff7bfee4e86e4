"""Proportional odds (McCullagh 1980), Cui's link: `logit P(Y <= k) = cutpoint_k - effect`."""

import math
from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import copy_array
from ordmix.models.ordinal.links.link import Link


def compute_probabilities(logits: Any, xp: Any) -> Any:
    """The difference of two logistic functions, in a form that is exact in both tails."""
    odds = xp.exp(logits)
    scale = 1.0 + odds
    return (odds[:, 1:] - odds[:, :-1]) / (scale[:, 1:] * scale[:, :-1])


@jit_compile
def fill_probabilities(logits: FloatArray, table: FloatArray) -> None:
    for j in range(len(table)):
        for k in range(logits.shape[1]):
            for r in range(table.shape[2]):
                logits[j, k, r] = upper = math.exp(logits[j, k, r])
                if k:
                    lower = logits[j, k - 1, r]
                    table[j, k - 1, r] = (upper - lower) / ((1.0 + upper) * (1.0 + lower))


@jit_compile
def compute_derivatives(table: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    item_count, category_count, class_count = table.shape
    gradient = np.zeros((item_count, class_count, category_count - 1))
    information = np.zeros((item_count, class_count, category_count - 1, category_count - 1))
    above = np.zeros(category_count)
    for j in range(item_count):
        for r in range(class_count):
            for k in range(category_count - 2, -1, -1):
                above[k] = above[k + 1] + table[j, k + 1, r]
            below = previous = 0.0
            for k in range(category_count - 1):
                if table[j, k, r] <= 0 or table[j, k + 1, r] <= 0:
                    break
                below += table[j, k, r]
                # Derivatives in the logit of its two adjacent categories' log probabilities.
                lower_rate = below * above[k] / table[j, k, r]
                upper_rate = below * above[k] / table[j, k + 1, r]
                lower_count, upper_count = counts[j, k, r], counts[j, k + 1, r]
                gradient[j, r, k] = lower_count * lower_rate - upper_count * upper_rate
                information[j, r, k, k] = (
                    lower_count * lower_rate**2
                    + upper_count * upper_rate**2
                    + (below - above[k]) * gradient[j, r, k]
                )
                if k:
                    shared = -lower_count * lower_rate * previous
                    information[j, r, k, k - 1] = information[j, r, k - 1, k] = shared
                previous = upper_rate
    return gradient, information


@jit_compile
def fill_gradient(table: FloatArray, counts: FloatArray, gradient: FloatArray) -> None:
    copy_array(compute_derivatives(table, counts)[0], gradient)


PROPORTIONAL_ODDS = Link(
    compute_probabilities, fill_probabilities, compute_derivatives, fill_gradient, ordered=True
)
