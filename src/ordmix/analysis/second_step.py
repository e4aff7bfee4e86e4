"""What every second-step analysis shares: each row's likelihoods, and the fit's uncertainty.

A second step fits a small model to the rows' component likelihoods, with the measurement model held
fixed. Its error is its own rows' influence plus, through its gradient in the measurement model's
coordinates, the first step's (Bakk and Kuha, 2018). Both are added by row, so one survey design
gives the variance of the sum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.exceptions import OrdmixWarning, emit_warning
from ordmix.data import Responses
from ordmix.estimation.clusters.calibration import Calibration
from ordmix.estimation.linearization import Linearization, get_survey_design, linearize_fit
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.estimation.survey_design import DesignVariance
from ordmix.inference.class_prior import build_label_masks
from ordmix.inference.group_sums import sum_by_answer
from ordmix.inference.item_residuals import ItemScore, MatchedRows
from ordmix.inference.kernels.patterns import Patterns, pack_patterns
from ordmix.inference.latent_space import LatentSpace, compute_posterior

_MIN_LIKELIHOOD = 1e-100  # relative to the row's total; a label may contradict the answers
_MIN_PROPORTION = 1e-9
_BLOCK_SIZE = 2_000_000  # derivatives held at once


@dataclass(frozen=True, eq=False)
class FirstStep:
    """A fit, as the measurement model of a second step. Rows are those of `state.responses`."""

    state: FitState

    @cached_property
    def space(self) -> LatentSpace:
        scorer = self.state.scorer
        baseline = np.maximum(scorer.mean_baseline, _MIN_PROPORTION)
        return LatentSpace(
            scorer.class_matrix,
            baseline / baseline.sum(),
            scale.abilities if (scale := scorer.scale) and scale.is_continuous else None,
            scorer.has_ordered_classes,
        )

    @property
    def design(self) -> DesignVariance:
        return get_survey_design(self.state)

    @property
    def size(self) -> int:
        """The number of coordinates whose uncertainty is carried."""
        return 0 if self._linearization is None else len(self._linearization.coordinates)

    @cached_property
    def likelihoods(self) -> FloatArray:
        """(row, component): the likelihood of the row's answers and label, up to a factor."""
        return self._apply_labels(self.compute_likelihoods(self.state.responses))

    def compute_likelihoods(self, responses: Responses) -> FloatArray:
        """(row, component): the likelihood of the answers alone, up to a factor in each row."""
        if (problem := self.state.problem) is not None and responses is problem.responses:
            patterns = problem.patterns
        else:
            patterns = pack_patterns(responses.codes, responses.coding.n_categories)
        likelihoods, scorer = self._score_patterns(patterns), self.state.scorer
        if (calibration := self._label_calibration) is not None:
            baseline, targets = self.space.baseline, calibration.target_proportions
            membership = calibration.calibrate_membership(
                scorer.collapse_patterns(patterns).codes,
                np.zeros((len(patterns), scorer.logits.shape[-2] - 1)),
                compute_posterior(baseline, likelihoods)[0],
                np.log(baseline),
            )
            targets = targets * (baseline @ (targets > 0))
            likelihoods = membership / np.where(targets > 0, targets, baseline) + _MIN_LIKELIHOOD
        return likelihoods.take(patterns.of_row, axis=0)

    def _score_patterns(self, patterns: Patterns) -> FloatArray:
        """Memberships under equal proportions are proportional to the likelihoods."""
        prior = np.ones((len(patterns.group_labels), len(self.space.baseline)))
        membership = self._mean_scorer.run_e_step(patterns, prior).membership
        return np.maximum(membership, _MIN_LIKELIHOOD)

    def compute_item_likelihoods(self, items: BoolArray) -> FloatArray:
        """`likelihoods` from the selected `items` only, and without any calibration."""
        if items.all() and self._label_calibration is None:
            return self.likelihoods
        return self._apply_labels(self._score_items(items))

    def expand_to_blocks(self, items: BoolArray) -> BoolArray:
        """Add to the selected `items` those that share a block with one."""
        if (item_design := self.state.scorer.item_design) is None:
            return items
        blocks = item_design.block_of_item
        return items | np.isin(blocks, blocks[items & (blocks >= 0)])

    def _score_items(self, items: BoolArray) -> FloatArray:
        codes = np.where(items, self.state.responses.codes, -1).astype(np.int8)
        patterns = pack_patterns(codes, self.state.coding.n_categories)
        return self._score_patterns(patterns).take(patterns.of_row, axis=0)

    @cached_property
    def codes_by_item(self) -> IntArray:
        return np.ascontiguousarray(self.state.responses.codes.T)

    def score_item(
        self, item: int, rows: IntArray, matched: MatchedRows, is_in_membership: bool = True
    ) -> tuple[MatchedRows, ItemScore]:
        """The arguments of `sum_residuals` for `item`, scored by its category's index.

        An item of a block depends on the block's other items, so those leave the memberships too.
        """
        block = self.expand_to_blocks(np.arange(len(self.state.coding.items)) == item)
        if is_in_membership and np.count_nonzero(block) > 1:
            membership = matched.membership / self._score_items(block).take(rows, axis=0).T
            matched = matched._replace(membership=np.ascontiguousarray(membership))
            is_in_membership = False
        size = self.state.coding.n_categories[item]
        return matched, ItemScore(
            self.codes_by_item[item, rows],
            np.arange(size, dtype=float),
            self.state.scorer.mean_table[item, :size],
            is_in_membership,
        )

    def backpropagate_rows(
        self, rows: IntArray, differentiate_rows: Callable[[slice], FloatArray]
    ) -> FloatArray:
        """The gradient of some estimates in the first step's coordinates, (coordinate, estimate).

        `differentiate_rows(block)` gives their derivatives in the log-likelihoods of
        `rows[block]`, as (row, component, estimate).
        """
        shape = differentiate_rows(slice(1)).shape
        gradient, codes = np.zeros((self.size, shape[2])), self.state.responses.codes
        step = max(_BLOCK_SIZE // max(shape[1] * shape[2], 1), 1_000)
        for first in range(0, len(rows) if self.size else 0, step):
            block = slice(first, first + step)
            gradient += self.backpropagate_block(codes[rows[block]], differentiate_rows(block))
        return gradient

    def backpropagate_block(self, codes: IntArray, derivatives: FloatArray) -> FloatArray:
        """`backpropagate_rows` for any answers `codes`, given all their `derivatives`."""
        gradient = np.zeros((self.size, derivatives.shape[2]))
        if self._linearization is not None:
            jacobian = self._linearization.table_jacobian
            if (item_design := self.state.scorer.item_design) is not None:
                codes = item_design.collapse_codes(codes)
            counts = sum_by_answer(codes, derivatives, jacobian.table_shape[1])
            gradient[: jacobian.size] = jacobian.backpropagate_counts(counts)
        return gradient

    def compute_influence(self, gradient: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each fitted row's influence through `gradient`, and the covariance due to the prior."""
        if (linearization := self._linearization) is None:
            emit_warning(
                OrdmixWarning(
                    "The standard errors treat the item profiles as known, because this fit has no "
                    "covariance: it was loaded from a file, fitted by the SOM or GTM, or has too "
                    "many parameters."
                )
            )
            n_rows = 0 if self.state.problem is None else len(self.state.responses)
            return np.zeros((n_rows, gradient.shape[1])), np.zeros((gradient.shape[1],) * 2)
        directions = linearization.inverse_information @ gradient
        values, vectors = np.linalg.eigh(directions.T @ linearization.information[1] @ directions)
        prior_covariance = (vectors * np.maximum(values, 0)) @ vectors.T
        return linearization.compute_influence(gradient.T), prior_covariance

    def compute_covariance(self, influence: FloatArray, gradient: FloatArray) -> FloatArray:
        """The covariance of estimates with their own `influence` by row, and `gradient`."""
        first_step_influence, prior_covariance = self.compute_influence(gradient)
        return self.design.compute_covariance(influence + first_step_influence) + prior_covariance

    @property
    def _label_calibration(self) -> Calibration | None:
        """Labels correct the model's likelihood ratios.

        Without labels, a calibration only discounts memberships for the instability of the
        clusters, and its ratios are not likelihoods.
        """
        validation = self.state.validation
        return self.state.scorer.calibration if validation and validation.labels else None

    @property
    def _linearization(self) -> Linearization | None:
        return linearize_fit(self.state)

    @cached_property
    def _mean_scorer(self) -> Scorer:
        """The scorer with a posterior's mean table. Only `run_e_step` applies to it."""
        fitted = self.state.scorer.collapse_items()
        return replace(fitted, table=fitted.mean_table).expand_items(self.state.scorer.item_design)

    def _apply_labels(self, likelihoods: FloatArray) -> FloatArray:
        """Restrict labelled rows to their classes, and allow for which classes were labelled."""
        patterns, space = self.state.require_problem().patterns, self.space
        if (patterns.group_labels < 0).all():
            return likelihoods
        labels = patterns.labels[patterns.of_row]
        masks = build_label_masks(
            labels, space.n_classes, True, space.class_map, label_table=patterns.label_table
        ).free
        if not self.state.scorer.random_labels and (labels < 0).any():
            # The labelled rows may be any mix of classes, so having no label is evidence too.
            weights = self.design.weights
            unlabelled = space.baseline * (weights @ (labels < 0))
            joint = (masks * likelihoods * space.baseline)[labels >= 0]
            labelled = weights[labels >= 0] @ (joint / joint.sum(axis=1, keepdims=True))
            masks[labels < 0] = (unlabelled + _MIN_PROPORTION) / (
                unlabelled + labelled + _MIN_PROPORTION
            )
        return likelihoods * np.maximum(masks, _MIN_LIKELIHOOD**2)


@cache_on_state
def get_first_step(state: FitState) -> FirstStep:
    if len(state.classes) < 2:
        raise ValueError(
            f"This analysis needs at least 2 classes, but the fit has 1 {state.classes.name}."
        )
    return FirstStep(state)
