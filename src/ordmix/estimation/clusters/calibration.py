"""The map from a model's memberships to calibrated ones, as a record that can be saved.

A *candidate* gives each row an additive score for each class, which is a log-likelihood up to a
constant. A calibration pools the candidates' tempered probabilities, and moves the result from the
class proportions of the labelled rows to those of the rows to be scored.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.numerics import MIN_PROBABILITY, compute_log
from ordmix.inference.class_prior import LabelMasks
from ordmix.inference.kernels.jit import jit_compile

#: The least `unlabelled_class_scales` of a class that is new, and not part of the labelled ones.
MIN_CLASS_SUPPORT = 0.5


@dataclass(frozen=True, eq=False)
class Candidate:
    """A classifier whose score is a sum over items and covariate terms."""

    log_table: FloatArray | None  # (item, category, class); None for the scorer's own model
    logits: FloatArray  # (1 + term, class): the intercept, then covariate effects

    @classmethod
    def from_model(cls, logits: FloatArray, proportions: FloatArray) -> Self:
        """Stand for the scorer's own model, so that the score follows each posterior draw.

        The intercept turns its baseline `logits` into its `proportions`, which are averaged over
        any covariates.
        """
        offsets = np.zeros_like(logits)
        offsets[0] = logits[0] - np.log(proportions)
        return cls(None, offsets)

    def compute_scores(self, codes: IntArray, design: FloatArray) -> FloatArray:
        """The (row, class) scores of category numbers and standardised covariates."""
        assert self.log_table is not None
        scores = self.logits[0] + design @ self.logits[1:]
        _add_item_scores(np.ascontiguousarray(codes), np.ascontiguousarray(self.log_table), scores)
        scores -= scores.max(axis=1, keepdims=True)
        clipped: FloatArray = np.maximum(scores, np.log(MIN_PROBABILITY))
        return clipped


@dataclass(frozen=True, eq=False)
class Calibration:
    """The pooled candidates, and the proportions that they are moved between."""

    candidates: tuple[Candidate, ...]
    score_scales: FloatArray  # (candidate, node) inverse temperatures
    weights: FloatArray  # (candidate, node), summing to 1
    sharpness: float  # the exponent on the pooled likelihood ratios
    prior_weight: float  # the share of the source proportions in the sharpened pool
    source_proportions: FloatArray  # (class,) of the labelled rows; 0 for a class with no label
    target_proportions: FloatArray  # (class,) of the unlabelled rows, among the labelled classes
    label_groups: IntArray  # (class,) equal for classes that no label distinguishes
    unlabelled_class_scales: FloatArray  # (class,) factors on memberships; 0 for a labelled class

    @property
    def unsupported_classes(self) -> BoolArray:
        """The classes with no label that mostly hold members of the labelled ones."""
        is_unlabelled: BoolArray = self.source_proportions == 0
        return is_unlabelled & (self.unlabelled_class_scales < MIN_CLASS_SUPPORT)

    def pool_candidates(
        self, codes: IntArray, design: FloatArray, model_scores: FloatArray | None = None
    ) -> FloatArray:
        """Return the probabilities of the labelled classes, at the target proportions.

        `model_scores`, (..., row, class), are those of the scorer's own model, which the first
        candidate may stand for. The result has their leading axis of draws.
        """
        pooled, source = np.zeros((len(codes), len(self.label_groups))), self.source_proportions
        for index in reversed(range(len(self.candidates))):
            if (candidate := self.candidates[index]).log_table is None:
                assert model_scores is not None
                scores = model_scores + candidate.logits[0]
            else:
                scores = candidate.compute_scores(codes, design)
            scales, weights = self.score_scales[index], self.weights[index]
            pooled = pooled + pool_scores(scores, scales, weights, source)
        pooled = rescale_probabilities(pooled, self.sharpness, source, source)
        pooled = (1 - self.prior_weight) * pooled + self.prior_weight * source
        return rescale_probabilities(pooled, 1.0, source, self.target_proportions)

    def calibrate_membership(
        self, codes: IntArray, design: FloatArray, membership: FloatArray, baseline: FloatArray
    ) -> FloatArray:
        """Calibrate label-free memberships, (..., row, class), under one fit or under each draw.

        `baseline`, (..., class), holds the log proportions that `membership` was computed with.
        """
        model_scores = compute_log(membership) - baseline[..., None, :]
        pooled = self.pool_candidates(codes, design, model_scores)
        return self._fill_unjudged_classes(pooled, membership)

    def apply_labels(self, membership: FloatArray, masks: LabelMasks) -> FloatArray:
        """Condition calibrated memberships on the rows' labels, whose `masks` are by row."""
        proportions = np.where(self.target_proportions > 0, self.target_proportions, 1.0)
        joint = np.maximum(membership, MIN_PROBABILITY) * (masks.free + masks.fixed / proportions)
        conditioned: FloatArray = joint / joint.sum(axis=-1, keepdims=True)
        return conditioned

    def _fill_unjudged_classes(self, pooled: FloatArray, membership: FloatArray) -> FloatArray:
        """Take from the model's `membership` what the labels cannot determine."""
        same_group = (self.label_groups[:, None] == self.label_groups).astype(float)
        if same_group.sum() > len(same_group):
            floored = np.maximum(membership, MIN_PROBABILITY)
            pooled = (pooled @ same_group) * floored / (floored @ same_group)
        if self.unlabelled_class_scales.any():
            unlabelled = self.unlabelled_class_scales * membership
            pooled = pooled * np.maximum(1 - unlabelled.sum(axis=-1, keepdims=True), 0) + unlabelled
        return pooled


def pool_scores(
    scores: FloatArray, scales: FloatArray, weights: FloatArray, proportions: FloatArray
) -> FloatArray:
    """`sum_n weights[n] * normalize(proportions * exp(scales[n] * scores))` on the last axis."""
    rows = np.ascontiguousarray(scores).reshape(-1, len(proportions))
    pooled = np.zeros(rows.shape)
    _add_tempered_probabilities(
        rows, np.array(scales), np.array(weights), proportions + 0.0, pooled
    )
    return pooled.reshape(scores.shape)


def rescale_probabilities(
    probabilities: FloatArray, sharpness: float, source: FloatArray, target: FloatArray
) -> FloatArray:
    """Raise the likelihood ratios to the power `sharpness`, and replace the class prior."""
    ratios = probabilities / np.where(source > 0, source, 1.0)
    odds = (ratios if sharpness == 1 else ratios**sharpness) * target
    shifted: FloatArray = odds / (odds @ np.ones((len(target), 1)))
    return shifted


@jit_compile
def _add_item_scores(codes: IntArray, log_table: FloatArray, scores: FloatArray) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                for r in range(scores.shape[1]):
                    scores[i, r] += log_table[j, codes[i, j], r]


@jit_compile
def _add_tempered_probabilities(
    scores: FloatArray,
    scales: FloatArray,
    weights: FloatArray,
    proportions: FloatArray,
    pooled: FloatArray,
) -> None:
    class_count = len(proportions)
    odds = np.zeros(class_count)
    for i in range(len(scores)):
        maximum = -np.inf
        for r in range(class_count):
            if proportions[r] > 0:
                maximum = max(maximum, scores[i, r])
        for node in range(len(scales)):
            total = 0.0
            for r in range(class_count):
                if proportions[r] > 0:
                    gap = scores[i, r] - maximum
                    odds[r] = proportions[r] * (np.exp(scales[node] * gap) if gap else 1.0)
                    total += odds[r]
            for r in range(class_count):
                pooled[i, r] += odds[r] * (weights[node] / total)
