"""Adjacent categories (Simon 1974): `log(P(Y = k) / P(Y = k + 1)) = cutpoint_k - effect`."""

import math
from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import copy_array
from ordmix.models.ordinal.links.link import Link


def compute_probabilities(logits: Any, xp: Any) -> Any:
    negative_log_odds = logits[:, :-1].cumsum(axis=1)
    weights = xp.exp(negative_log_odds.min(axis=1, keepdims=True) - negative_log_odds)
    return weights / weights.sum(axis=1, keepdims=True)


@jit_compile
def fill_probabilities(logits: FloatArray, table: FloatArray) -> None:
    for j in range(len(table)):
        for r in range(table.shape[2]):
            minimum, total = logits[j, 0, r], 0.0
            for k in range(1, table.shape[1]):
                logits[j, k, r] += logits[j, k - 1, r]
                minimum = min(minimum, logits[j, k, r])
            for k in range(table.shape[1]):
                table[j, k, r] = math.exp(minimum - logits[j, k, r])
                total += table[j, k, r]
            for k in range(table.shape[1]):
                table[j, k, r] /= total


@jit_compile
def compute_derivatives(table: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    item_count, category_count, class_count = table.shape
    gradient = np.zeros((item_count, class_count, category_count - 1))
    information = np.zeros((item_count, class_count, category_count - 1, category_count - 1))
    above, count_above = np.zeros(category_count), np.zeros(category_count)
    for j in range(item_count):
        for r in range(class_count):
            for k in range(category_count - 2, -1, -1):
                above[k] = above[k + 1] + table[j, k + 1, r]
                count_above[k] = count_above[k + 1] + counts[j, k + 1, r]
            n, below = count_above[0] + counts[j, 0, r], 0.0
            for k in range(category_count - 1):
                below += table[j, k, r]
                gradient[j, r, k] = n * above[k] - count_above[k]
                for h in range(k, category_count - 1):
                    information[j, r, k, h] = information[j, r, h, k] = n * below * above[h]
    return gradient, information


@jit_compile
def fill_gradient(table: FloatArray, counts: FloatArray, gradient: FloatArray) -> None:
    copy_array(compute_derivatives(table, counts)[0], gradient)


ADJACENT_CATEGORY = Link(
    compute_probabilities, fill_probabilities, compute_derivatives, fill_gradient, ordered=False
)
