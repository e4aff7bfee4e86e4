"""The interface of a link function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ordmix.common.array_types import FloatArray


@dataclass(frozen=True)
class Link:
    """A map from an item's logits, `cutpoint_k - slope_k * effect`, to its probabilities.

    Attributes
    ----------
    compute_probabilities
        `(logits, xp) -> table`, written once for `xp` = NumPy or `pytensor.tensor`. The logits are
        (item, category + 1, class): one below each category and one above the last, with those
        past the ends of the item's scale set to large magnitudes.
    fill_probabilities
        The same map as a kernel, `(logits, table)`, which may overwrite the logits.
    compute_derivatives
        `(table, counts) -> (gradient, information)` of `sum(counts * log(table))` in the logits
        between categories: (item, class, boundary) and (item, class, boundary, boundary).
    fill_gradient
        That gradient as a kernel, `(table, counts, gradient)`.
    ordered
        Whether the cutpoints must rise.
    scored
        Whether the slopes are estimated, as steps between scores that rise from 0 to 1, or all 1.
    """

    compute_probabilities: Callable[[Any, Any], Any]
    fill_probabilities: Callable[[FloatArray, FloatArray], None]
    compute_derivatives: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]
    fill_gradient: Callable[[FloatArray, FloatArray, FloatArray], None]
    ordered: bool
    scored: bool = False
