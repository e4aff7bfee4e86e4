"""Whether two tables describe the same classes in another order, or different modes."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ordmix.common.array_types import BoolArray, FloatArray, IntArray


def find_matching_orders(
    tables: FloatArray, reference: FloatArray, exchangeable: BoolArray
) -> dict[int, IntArray]:
    """Return, by index, the class order that brings each switched table nearest to `reference`.

    Only the `exchangeable` classes move. Tables that are already in the best order are omitted.
    """
    indices, class_count = np.flatnonzero(exchangeable), len(exchangeable)
    if len(indices) < 2:
        return {}
    profiles = reference.reshape(-1, class_count)
    similarity = profiles.T @ tables.reshape(len(tables), -1, class_count)
    similarity -= np.square(profiles).sum(axis=0)[:, None] / 2
    similarity = similarity[:, indices][:, :, indices]
    # If every class is nearest to its own reference, no permutation can be nearer.
    is_candidate = (similarity.argmax(axis=1) != np.arange(len(indices))).any(axis=1)
    orders: dict[int, IntArray] = {}
    for table_index in np.flatnonzero(is_candidate).tolist():
        order = np.arange(class_count)
        order[indices] = indices[linear_sum_assignment(similarity[table_index], maximize=True)[1]]
        if (order[indices] != indices).any():
            orders[table_index] = order
    return orders


def find_matching_order(
    table: FloatArray, reference: FloatArray, exchangeable: BoolArray
) -> IntArray | None:
    """Return the class order that brings `table` nearest to `reference`, or None if it has it."""
    return find_matching_orders(table[None], reference, exchangeable).get(0)


def compute_mode_visit_fraction(
    tables: FloatArray, best_mode: FloatArray, other_mode: FloatArray
) -> float:
    """Return the fraction of `tables` at least two thirds of the way to `other_mode`."""
    direction = (other_mode - best_mode).ravel()
    projections = tables.reshape(len(tables), -1) @ direction - best_mode.ravel() @ direction
    return float((projections > 2 / 3 * (direction @ direction)).mean())
