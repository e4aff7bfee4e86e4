"""Random classes and answers, as category numbers."""

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray


def draw_classes(prior: FloatArray, rng: np.random.Generator) -> IntArray:
    """A class for each row of `prior`, (person, class), which need not sum to one."""
    edges = prior.cumsum(axis=1)
    classes: IntArray = (rng.random((len(prior), 1)) * edges[:, -1:] >= edges[:, :-1]).sum(axis=1)
    return classes


def draw_answers(table: FloatArray, classes: IntArray, rng: np.random.Generator) -> IntArray:
    """Every item's answer, (person, item), for people in these classes."""
    edges = table.cumsum(axis=1).transpose(1, 2, 0)
    edges = edges[:-1] / edges[-1]
    codes = np.zeros((len(classes), len(table)), np.int8)
    batch_size = max(1, 1_000_000 // len(table))
    for first in range(0, len(classes), batch_size):
        rows = slice(first, first + batch_size)
        batch_classes, block = classes[rows], codes[rows]
        uniform = rng.random(block.shape)
        for edge in edges:
            block += uniform >= edge[batch_classes]
    return codes
