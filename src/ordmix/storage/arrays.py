"""Checks of saved numbers. The compiled E-step trusts every shape that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.storage.schema_v1 import Matrix


def decode_array(values: Any, *shape: int) -> FloatArray:
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"a table should hold numbers of shape {tuple(map(int, shape))}")
    return array


def encode_table(table: FloatArray, category_counts: IntArray) -> list[Matrix]:
    """Return a table (item, category, component) without the categories that an item lacks."""
    return [item[:count].tolist() for item, count in zip(table, category_counts, strict=True)]


def decode_table(
    saved: Sequence[Matrix], category_counts: IntArray, component_count: int
) -> FloatArray:
    """The inverse of `encode_table`."""
    table = np.zeros((len(category_counts), category_counts.max(), component_count))
    for item, count, values in zip(table, category_counts, saved, strict=True):
        item[:count] = decode_array(values, count, component_count)
    return table


def check_probabilities(array: FloatArray, name: str, axis: int = -1) -> None:
    if not (array.min() >= 0 and np.allclose(array.sum(axis=axis), 1, rtol=0, atol=1e-8)):
        raise ValueError(f"its {name} are not probabilities")
