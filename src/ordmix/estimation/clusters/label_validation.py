"""Cross-validation on the labelled rows: the weight of the unlabelled ones, and the calibration."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.clusters import stacking
from ordmix.estimation.clusters.calibration import MIN_CLASS_SUPPORT, Calibration
from ordmix.estimation.clusters.candidates import FOLD_COUNT, CandidateFits, CandidateFitter
from ordmix.estimation.clusters.features import has_local_dependence
from ordmix.estimation.clusters.label_shift import (
    estimate_target_proportions,
    estimate_unlabelled_class_scales,
    is_selected_by_answers,
)
from ordmix.estimation.clusters.records import (
    CANDIDATE_COLUMNS,
    EVIDENCE_MARGIN,
    RELIABILITY_COLUMNS,
    HeldOutFold,
    LabelValidation,
    build_confusion_frame,
)
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState
from ordmix.inference.class_prior import compute_class_probabilities
from ordmix.inference.correspondence import compute_pattern_order
from ordmix.inference.group_sums import sum_by_answer

_RELIABILITY_EDGES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1.0)
_MAX_SHIFT_PATTERNS = 10_000  # of unlabelled rows, whose mean prediction is then good to 0.005


class ValidationResult(NamedTuple):
    summary: LabelValidation
    folds: tuple[HeldOutFold, ...]
    calibration: Calibration | None  # its first candidate is the mixture at the chosen weight


class _Entry(NamedTuple):
    """A candidate with its held-out results."""

    fits: CandidateFits
    scores: FloatArray
    tempered: stacking.TemperedCandidate
    total_loss: float


class LabelValidator:
    """Judges a fit, and the alternatives to it, by the labels that each was not given."""

    def __init__(self, state: FitState, weight: float, random_seed: int | None) -> None:
        """`state` is uncalibrated, and its unlabelled rows counted `weight` each."""
        assert state.optimum is not None
        self.state, self.problem = state, state.require_problem()
        self.fitter = fitter = CandidateFitter(self.problem, state.optimum, random_seed)
        likelihood = fitter.get_label_likelihood(fitter.held_out_indices)
        self.labels = stacking.HeldOutLabels(
            likelihood, fitter.held_out_weights, fitter.proportions
        )
        self.fitted = self._evaluate_candidate(fitter.refit_optimum(weight))
        self.weight = weight

        patterns = self.problem.patterns
        self.membership = state.scorer.score_patterns(patterns, by_component=True).membership
        used = self.problem.label_probabilities[np.unique(patterns.labels[fitter.is_labelled])]
        supports = used / np.maximum(used.max(axis=0), 1e-300)
        self.label_groups = np.unique(supports.T.round(9), axis=0, return_inverse=True)[1]
        order = compute_pattern_order(patterns)
        unlabelled = order[(~fitter.is_labelled & (patterns.weights > 0))[order]]
        self.unlabelled = unlabelled[:: max(len(unlabelled) // _MAX_SHIFT_PATTERNS, 1)]
        self.unlabelled_weights = patterns.weights[self.unlabelled]
        self.class_scales = estimate_unlabelled_class_scales(
            fitter.proportions == 0,
            (
                stacking.apply_temperature(self.fitted.scores, 1.0, state.proportions),
                self.labels.weights,
            ),
            (self.membership[self.unlabelled], self.unlabelled_weights),
        )

    def validate_fit(self, chooses_weight: bool, calibrates: bool) -> ValidationResult:
        """Keep the fit as it is unless the data contradict it."""
        if not (chooses_weight or calibrates):
            return self._describe_uncalibrated([self.fitted])
        logits = list(map(self._evaluate_candidate, self.fitter.fit_logits()))
        if self.weight == 1 and self._is_model_adequate(logits):
            return self._describe_uncalibrated([self.fitted, *logits])
        mixtures = [self.fitted]
        if chooses_weight:
            path = self.fitter.fit_mixture_path(self._list_lower_weights())
            mixtures += map(self._evaluate_candidate, reversed(path))
            mixtures.insert(0, mixtures.pop(self._choose_mixture(mixtures)))
        if calibrates:
            return self._calibrate_memberships(mixtures + logits)
        return self._describe_uncalibrated(mixtures + logits)

    def _evaluate_candidate(self, fits: CandidateFits) -> _Entry:
        is_logit = fits.unlabelled_weight is None
        sd = stacking.LOGIT_LOG_SCALE_SD if is_logit else stacking.MIXTURE_LOG_SCALE_SD
        scores = self.fitter.score_held_out_rows(fits)
        tempered = stacking.fit_temperature(scores, sd, self.labels)
        return _Entry(
            fits, scores, tempered, self.labels.compute_total_loss(tempered.probabilities)
        )

    def _is_model_adequate(self, logits: list[_Entry]) -> bool:
        """Whether neither the answers nor the held-out labels depart from the model."""
        table, patterns = self.state.scorer.table, self.problem.patterns
        if has_local_dependence(self.fitter.features, patterns, table, self.membership):
            return False
        if (self.class_scales[self.labels.proportions == 0] < MIN_CLASS_SUPPORT).any():
            return False
        pool = stacking.stack_candidates([e.tempered for e in (self.fitted, *logits)], self.labels)
        own = stacking.apply_temperature(self.fitted.scores, 1.0, self.labels.proportions)
        own_loss, pool_loss, baseline_loss = map(
            self.labels.compute_total_loss, (own, pool.probabilities, self.labels.proportions)
        )
        # With a single labelled class, or no held-out row, the labels have nothing to predict.
        is_predictive = baseline_loss < 1e-9 or own_loss < baseline_loss - EVIDENCE_MARGIN
        # The pool was fitted to these labels, and the model has passed one test already.
        return is_predictive and own_loss < pool_loss + 2 * EVIDENCE_MARGIN

    def _list_lower_weights(self) -> list[float]:
        """0, and the weight at which the unlabelled rows together count as the labelled ones do."""
        labelled_count = self.problem.label_counts.sum()
        if self.problem.fully_labelled:
            return []
        balanced = float(labelled_count / (self.problem.person_count - labelled_count))
        return [0.0, float(f"{balanced:.2g}")] if balanced < 0.5 else [0.0]

    def _choose_mixture(self, mixtures: list[_Entry]) -> int:
        """The highest weight that is not clearly beaten; 1 if labels leave a class undefined."""
        proportions = self.labels.proportions
        if not proportions.all() or len(set(self.label_groups)) < len(proportions):
            return 0
        losses = np.array([entry.total_loss for entry in mixtures])
        return int(np.argmax(losses < losses.min() + EVIDENCE_MARGIN))

    def _calibrate_memberships(self, entries: list[_Entry]) -> ValidationResult:
        stack = stacking.stack_candidates([entry.tempered for entry in entries], self.labels)
        scales = np.array([entry.tempered.score_scales for entry in entries])
        calibration = self._build_calibration(entries, scales, stack)
        result = self._describe_result(entries, calibration, stack.probabilities, True)
        target = self._estimate_target_proportions(result)
        calibration = replace(
            calibration, target_proportions=target, unlabelled_class_scales=self.class_scales
        )
        return result._replace(calibration=calibration)

    def _describe_uncalibrated(self, entries: list[_Entry]) -> ValidationResult:
        probabilities = stacking.apply_temperature(entries[0].scores, 1.0, self.labels.proportions)
        alone = stacking.Stack(np.ones((1, 1)), 1.0, 0.0, probabilities)
        calibration = self._build_calibration(entries[:1], np.ones((1, 1)), alone)
        return self._describe_result(entries, calibration, probabilities, False)

    def _build_calibration(
        self, entries: list[_Entry], scales: FloatArray, stack: stacking.Stack
    ) -> Calibration:
        """The pool among the labelled classes, at the labelled rows' proportions."""
        source = self.labels.proportions
        return Calibration(
            tuple(entry.fits.full for entry in entries),
            scales,
            stack.weights,
            stack.sharpness,
            stack.prior_weight,
            source_proportions=source,
            target_proportions=source,
            label_groups=self.label_groups,
            unlabelled_class_scales=np.zeros(len(source)),
        )

    def _estimate_target_proportions(self, result: ValidationResult) -> FloatArray:
        """Solve for the groups of classes that the labels tell apart."""
        source, patterns = self.labels.proportions, self.problem.patterns
        if not len(self.unlabelled):
            return source
        if self.state.specification.model.random_labels or not result.summary.predicts_labels:
            smoothed: FloatArray = self.problem.label_counts + (source > 0)
            return smoothed / smoothed.sum()
        group_ids = np.unique(self.label_groups[source > 0])
        groups = (self.label_groups[:, None] == group_ids).astype(float)
        membership = self.membership[self.unlabelled]
        # The folds' own classifiers score the unlabelled rows, as they did the held-out ones.
        predictions = np.empty(membership.shape)
        for number, fold in enumerate(result.folds):
            indices = self.unlabelled[rows := slice(number, None, len(result.folds))]
            predictions[rows] = fold.calibration.pool_candidates(
                patterns.codes[indices], self.fitter.design[indices]
            )
        held_out = np.concatenate([fold.probabilities for fold in result.folds])
        targets = self.problem.label_probabilities[patterns.labels[self.fitter.held_out_indices]]
        other_weights = self.unlabelled_weights * np.maximum(1 - membership @ self.class_scales, 0)
        model_weight = result.summary.candidates["weight"][self.fitted.fits.name]
        proportions, covariance = estimate_target_proportions(
            self.problem.label_counts @ groups,
            (held_out @ groups, targets @ groups, self.labels.weights),
            (predictions @ groups, other_weights),
            (self.state.proportions @ groups, float(model_weight)),
        )
        if is_selected_by_answers(
            proportions,
            covariance,
            (
                self._describe_rows(self.fitter.held_out_indices, held_out),
                targets @ groups,
                self.labels.weights,
            ),
            (self._describe_rows(self.unlabelled, predictions), other_weights),
        ):
            return source
        target: FloatArray = source * (groups @ (proportions / (source @ groups)))
        return target

    def _describe_rows(self, indices: IntArray, predictions: FloatArray) -> FloatArray:
        """How sure each pattern's prediction is, and how typical its answers are."""
        return np.column_stack([predictions.max(axis=1), self._typicality[indices]])

    @cached_property
    def _typicality(self) -> FloatArray:
        """Each pattern's log-likelihood per answer, without its label."""
        scorer, patterns = self.state.scorer, self.problem.patterns
        prior = compute_class_probabilities(scorer.logits, patterns.group_design)
        if self.weight < 1:  # the fit favors the labelled rows, so count all rows alike
            weighted = (self.membership * patterns.weights[:, None])[..., None]
            counts = sum_by_answer(patterns.codes, weighted, scorer.table.shape[1])[..., 0]
            counts += scorer.table
            scorer = replace(scorer, table=counts / counts.sum(axis=1, keepdims=True))
        log_likelihood = scorer.run_e_step(patterns, prior).log_likelihood
        return log_likelihood / np.maximum(patterns.n_answers, 1)

    def _describe_result(
        self,
        entries: list[_Entry],
        calibration: Calibration,
        probabilities: FloatArray,
        is_calibrated: bool,
    ) -> ValidationResult:
        labels, pooled_count = self.labels, len(calibration.candidates)
        row_count = float(labels.weights.sum()) or np.nan
        temperatures, weights = np.full(len(entries), np.nan), np.zeros(len(entries))
        temperatures[:pooled_count] = 1 / np.exp(np.log(calibration.score_scales).mean(axis=1))
        weights[:pooled_count] = calibration.weights.sum(axis=1)
        candidates = pd.DataFrame(
            np.column_stack([[e.total_loss / row_count for e in entries], temperatures, weights]),
            pd.Index([entry.fits.name for entry in entries], name="candidate"),
            CANDIDATE_COLUMNS,
        )
        counts = count_confusion(probabilities, labels.likelihood, labels.weights)
        summary = LabelValidation(
            build_confusion_frame(counts, self.problem.classes),
            FOLD_COUNT,
            labels.compute_total_loss(probabilities) / row_count,
            labels.compute_total_loss(labels.proportions) / row_count,
            _build_reliability_table(probabilities, labels),
            candidates,
            entries[0].fits.unlabelled_weight or 0.0,
            is_calibrated,
        )
        folds, start = [], 0
        for number, indices in enumerate(self.fitter.fold_indices):
            rows = slice(start, start := start + len(indices))
            members = tuple(entry.fits.by_fold[number] for entry in entries[:pooled_count])
            pool = replace(calibration, candidates=members)
            folds.append(HeldOutFold(indices, labels.weights[rows], probabilities[rows], pool))
        return ValidationResult(summary, tuple(folds), None)


def count_confusion(
    probabilities: FloatArray, likelihood: FloatArray, weights: FloatArray
) -> FloatArray:
    """People by label and predicted class. A label that admits the prediction counts as it.

    `likelihood`, (row, class), is P(label | class), scaled to a maximum of 1.
    """
    predicted = find_most_probable(probabilities)
    is_admitted = likelihood[np.arange(len(predicted)), predicted] > 0.5
    label_classes = np.where(is_admitted, predicted, likelihood.argmax(axis=1))
    counts = np.zeros((probabilities.shape[1],) * 2)
    np.add.at(counts, (label_classes, predicted), weights)
    return counts


def _build_reliability_table(
    probabilities: FloatArray, labels: stacking.HeldOutLabels
) -> pd.DataFrame:
    """Only labels that admit one class can show whether a prediction was right."""
    weights = labels.weights * ((labels.likelihood > 0.5).sum(axis=1) == 1)
    stated = probabilities.max(axis=1)
    is_right = find_most_probable(probabilities) == labels.likelihood.argmax(axis=1)
    bands = np.searchsorted(_RELIABILITY_EDGES[1:-1], stated)
    sums = np.array([np.bincount(bands, weights * value, 7) for value in (1, stated, is_right)]).T
    occupied = np.flatnonzero(sums[:, 0])
    names = [f"{_RELIABILITY_EDGES[i]:.0%} to {_RELIABILITY_EDGES[i + 1]:.0%}" for i in occupied]
    values = np.column_stack([sums[occupied, 0], sums[occupied, 1:] / sums[occupied, :1]])
    return pd.DataFrame(values, pd.Index(names, name="band"), RELIABILITY_COLUMNS)
