"""Fitting the candidate classifiers, to all the labelled rows and without each fold of them."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log
from ordmix.estimation.clusters.calibration import Candidate
from ordmix.estimation.clusters.features import ItemFeatures
from ordmix.estimation.clusters.ridge_logit import fit_ridge_logits
from ordmix.estimation.folds import split_patterns
from ordmix.estimation.state import Optimum
from ordmix.inference.em import EMRun, StoppingCriteria
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.mixture import EMState
from ordmix.models.problem import Problem

FOLD_COUNT = 5
_SUFFICIENT_HELD_OUT_COUNT = 2_500  # gives an accuracy to 0.01; no further fold is fitted
_FOLD_STOP = StoppingCriteria(tolerance=0.3, max_passes=40)  # far below sampling error, in nats
#: Prior standard deviations of a class's logit over people: weak, strong and near-perfect answers.
_LOGIT_SDS = (1.0, 3.0, 9.0)
_MAX_LOGIT_PATTERNS, _MIN_LOGIT_CLASS_PATTERNS = 24_000, 4_000  # more labelled rows are sampled
_MIN_ROWS_PER_COEFFICIENT = 50  # from which the penalty is immaterial, and one is enough


class CandidateFits(NamedTuple):
    """One classifier, fitted to all labelled rows and without each fold."""

    name: str
    unlabelled_weight: float | None  # None for a logit
    full: Candidate
    by_fold: list[Candidate]


class CandidateFitter:
    """Holds the labelled patterns of a problem and their folds."""

    def __init__(self, problem: Problem, optimum: Optimum, random_seed: int | None) -> None:
        """`optimum` is on the patterns of `problem`, whose unlabelled rows it may weight less."""
        self.problem, self.optimum, self.patterns = problem, optimum, problem.patterns
        patterns = problem.patterns
        self.is_labelled = patterns.labels >= 0
        self.design = patterns.group_design[patterns.packed.groups]
        self.proportions: FloatArray = problem.label_counts / problem.label_counts.sum()

        self.fold_weights: list[FloatArray] = []  # (pattern,) the weight that is held out
        rng = np.random.default_rng(random_seed)
        for fold in split_patterns(
            problem.responses, patterns, FOLD_COUNT, rng, labelled_only=True
        ):
            is_sufficient = np.sum(self.fold_weights) >= _SUFFICIENT_HELD_OUT_COUNT
            if fold.held_out_weights.any() and not is_sufficient:
                indices = patterns.of_row[fold.rows]
                self.fold_weights.append(np.bincount(indices, fold.held_out_weights, len(patterns)))
        self.fold_indices = [np.flatnonzero(weights) for weights in self.fold_weights]
        self.held_out_indices = np.concatenate([np.empty(0, int), *self.fold_indices])
        self.held_out_weights = np.concatenate(
            [np.empty(0), *(w[w > 0] for w in self.fold_weights)]
        )
        self.training_weights = [patterns.weights]
        self.training_weights += [np.maximum(patterns.weights - w, 0.0) for w in self.fold_weights]

    @cached_property
    def features(self) -> ItemFeatures:
        return ItemFeatures.from_patterns(self.patterns, self.problem.responses.coding)

    def get_label_likelihood(self, indices: IntArray) -> FloatArray:
        """P(label | class) of some labelled patterns, (index, class), scaled to a maximum of 1."""
        posterior = self.problem.label_probabilities[self.patterns.labels[indices]]
        likelihood: FloatArray = posterior / np.where(self.proportions > 0, self.proportions, 1.0)
        return likelihood / likelihood.max(axis=1, keepdims=True)

    def score_held_out_rows(self, fits: CandidateFits) -> FloatArray:
        """Return the scores of `held_out_indices`, each from the fit without its fold."""
        scores = [
            candidate.compute_scores(self.patterns.codes[indices], self.design[indices])
            for candidate, indices in zip(fits.by_fold, self.fold_indices, strict=True)
        ]
        return np.concatenate([np.empty((0, len(self.proportions))), *scores])

    def refit_optimum(self, weight: float) -> CandidateFits:
        """Cross-validate the mixture of `optimum`, whose unlabelled rows have this `weight`."""
        full = self.optimum.state
        states = [self._run_em(training, weight, full) for training in self.training_weights[1:]]
        return self._describe_mixture(weight, [full, *states])

    def fit_mixture_path(self, weights: list[float]) -> list[CandidateFits]:
        """Fit the mixture at rising `weights`, each from its fold's fit at the weight before.

        From weight 0, a held-out label cannot influence which optimum its fold reaches.
        """
        states, results = [self.optimum.state] * len(self.training_weights), list[CandidateFits]()
        for weight in weights:
            full = self._run_em(self.training_weights[0], weight, states[0])
            starts = states[1:] if results else [full] * len(self.fold_weights)
            pairs = zip(self.training_weights[1:], starts, strict=True)
            states = [full, *(self._run_em(training, weight, start) for training, start in pairs)]
            results.append(self._describe_mixture(weight, states))
        return results

    def fit_logits(self) -> list[CandidateFits]:
        """Fit ridge logits on the answers and covariates of the labelled rows, at each penalty."""
        (indices, factors), is_present = self._sample_labelled_patterns(), self.proportions > 0
        item_matrix = self.features.build_matrix(self.patterns.codes[indices])
        matrix = np.column_stack([item_matrix, self.design[indices]])
        weights = np.array(self.training_weights)[:, indices] * factors
        means = weights[0] @ matrix / weights[0].sum()
        is_large = weights[0].sum() > _MIN_ROWS_PER_COEFFICIENT * matrix.shape[1] * is_present.sum()
        sds = np.array(_LOGIT_SDS[-1:] if is_large else _LOGIT_SDS)
        total_variance = self.patterns.codes.shape[1] + self.design.shape[1]
        fitted = fit_ridge_logits(
            matrix - means,
            self.get_label_likelihood(indices)[:, is_present],
            np.tile(weights, (len(sds), 1)),
            (total_variance / sds**2).repeat(len(weights)),
        ).reshape(len(sds), len(weights), -1, 1 + matrix.shape[1])

        # A score leaves out the class prior that the intercept learnt from its training rows.
        class_counts = weights @ self.problem.label_probabilities[self.patterns.labels[indices]]
        fitted[..., 0] -= fitted[..., 1:] @ means + compute_log(class_counts[:, is_present])
        coefficients = np.zeros((*fitted.shape[:2], len(is_present), fitted.shape[-1]))
        coefficients[:, :, is_present] = fitted
        coefficients[:, :, ~is_present] = fitted.mean(axis=2, keepdims=True)
        split = 1 + item_matrix.shape[1]
        tables = self.features.build_log_table(coefficients[..., 1:split])
        logits = np.concatenate([coefficients[..., :1], coefficients[..., split:]], axis=-1).mT
        results = []
        for sd, sd_tables, sd_logits in zip(sds, tables, logits, strict=True):
            full, *by_fold = map(Candidate, sd_tables, sd_logits, strict=True)
            results.append(CandidateFits(f"logistic, prior sd {sd:g}", None, full, by_fold))
        return results

    def _sample_labelled_patterns(self) -> tuple[IntArray, FloatArray]:
        """Thin each large class evenly. Returns the indices, and the factors on their weights."""
        labels = self.patterns.definite_labels
        limit = max(_MAX_LOGIT_PATTERNS // len(self.proportions), _MIN_LOGIT_CLASS_PATTERNS)
        indices, factors = [], []
        for label in np.unique(labels[self.is_labelled]):
            members = np.flatnonzero(self.is_labelled & (labels == label))
            indices.append(members[:: (step := math.ceil(len(members) / limit))])
            factors.append(np.full(len(indices[-1]), float(step)))
        return np.concatenate(indices), np.concatenate(factors)

    def _run_em(self, training_weights: FloatArray, weight: float, start: EMState) -> EMState:
        weights = np.where(self.is_labelled, training_weights, weight * training_weights)
        mixture = replace(self.optimum.mixture, patterns=replace_weights(self.patterns, weights))
        counts = mixture.e_step(start.measurement, start.structural).counts
        run = EMRun(mixture, counts, start.measurement, start.structural)
        return run.run_iterations(_FOLD_STOP).state

    def _describe_mixture(self, weight: float, states: list[EMState]) -> CandidateFits:
        full, *by_fold = map(self._build_candidate, states)
        return CandidateFits(f"mixture, unlabelled weight {weight:.2g}", weight, full, by_fold)

    def _build_candidate(self, state: EMState) -> Candidate:
        """The score is log P(answers, class | covariates) - log P(class)."""
        logits = np.array(state.structural.parameters)
        if len(logits) == 1:
            logits[0] = 0.0
        else:
            variables = self.optimum.mixture.structural.get_variables(state.structural)
            logits[0] -= compute_log(variables["proportions"])
        return Candidate(compute_log(state.measurement.table), logits)


def replace_weights(patterns: Patterns, weights: FloatArray) -> Patterns:
    """Return the same patterns, in the same order, with other weights."""
    return replace(patterns, packed=patterns.packed._replace(weights=weights))
