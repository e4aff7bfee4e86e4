"""Each row's prior over classes: proportions, covariates and labels."""

from typing import Any, NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray


def softmax(logits: FloatArray, axis: int = -1) -> FloatArray:
    """Normalised exponentials."""
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    probabilities: FloatArray = odds / odds.sum(axis=axis, keepdims=True)
    return probabilities


def compute_class_probabilities(logits: FloatArray, design: FloatArray) -> FloatArray:
    """The multinomial logit: (..., 1 + term, class) coefficients -> (..., group, class)."""
    # NumPy is several times faster with the long axis last.
    by_class = logits.mT[..., :1] + logits.mT[..., 1:] @ design.T
    return np.ascontiguousarray(softmax(by_class, axis=-2).mT)


class LabelMasks(NamedTuple):
    """How each group's label changes its prior. Both masks have the shape (group, component)."""

    free: FloatArray  # multiplies the probabilities
    fixed: FloatArray  # is added to the product

    def build_prior(self, probabilities: Any) -> Any:
        """Return each group's prior, from a NumPy or PyTensor array of component probabilities."""
        return probabilities * self.free + self.fixed


def build_label_masks(
    labels: IntArray,
    class_count: int,
    random_labels: bool,
    class_map: FloatArray | None = None,
    *,
    label_table: FloatArray | None = None,
    weights: FloatArray | None = None,
) -> LabelMasks:
    """Build the masks of groups whose `labels` are class indices, or -1 where unknown.

    In Cui's likelihood a labelled row has weight 1 in its class, and no proportion factor. With
    `random_labels`, it keeps that factor. `class_map`, (component, class), spreads a label over
    the components of its class, in proportion to their `weights` (equal by default). With
    `label_table`, `labels` index its rows of class weights.
    """
    known = (labels[:, None] == np.arange(class_count)).astype(float)
    if label_table is not None:
        scales = label_table.max(axis=1) if random_labels else label_table.sum(axis=1)
        known = np.vstack([label_table / scales[:, None], np.zeros(class_count)])[labels]
    if class_map is not None:
        joint = class_map if weights is None else class_map * weights[:, None]
        known = known @ (class_map if random_labels else joint / joint.sum(axis=0)).T
    unknown = np.broadcast_to(labels[:, None] < 0, known.shape).astype(float)
    if random_labels:
        return LabelMasks(unknown + known, np.zeros_like(known))
    return LabelMasks(unknown, known)
