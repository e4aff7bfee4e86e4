"""Cross-validation by person: of the likelihood, and of the labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ordmix.api.estimator import Estimator, estimate_problem, get_specification
from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import DataWarning, emit_warning, emit_warnings
from ordmix.data import Responses
from ordmix.estimation.clusters.label_validation import count_confusion
from ordmix.estimation.clusters.pipeline import disable_corrections
from ordmix.estimation.clusters.records import LabelAccuracy, build_confusion_frame
from ordmix.estimation.folds import Fold, make_stratified_folds, select_weighted_rows
from ordmix.estimation.options import FitOptions
from ordmix.estimation.prepare import prepare_problem
from ordmix.estimation.state import FitState
from ordmix.inference.som import SOM
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification
from ordmix.parallel import run_all


def compute_held_out_deviance(
    specification: AnySpecification, problem: Problem, options: FitOptions, fold: Fold
) -> float:
    """-2 times the log-likelihood of the fold's people, under a fit to the others."""
    plain = disable_corrections(specification)
    state, held_out_responses = _fit_without(plain, problem, options, fold)
    patterns = problem.pack_responses(held_out_responses)
    return float(-2 * patterns.weights @ state.scorer.score_patterns(patterns).log_likelihood)


def label_accuracy(
    model: Estimator,
    data: Any,
    *,
    labels: Any = None,
    weights: Any = None,
    covariates: Any = None,
    method: str | SOM = "map",
    n_starts: int | None = None,
    n_folds: int = 5,
    random_seed: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> LabelAccuracy:
    """Whether the answers predict the labels at all, by cross-validation on the labelled rows.

    Each fold of labelled people is left out in turn, and is then assigned without its labels.
    Unlabelled people take part in every fit. The arguments are those of `ordmix.select`.

    Examples
    --------
    >>> import ordmix as om
    >>> answers, truth = om.LatentRank(2).simulate(300)
    >>> result = om.label_accuracy(om.LatentRank(2), answers, labels=truth.where(truth.index < 99))
    >>> result.accuracy > 0.9 > result.baseline
    True
    """
    specification, options = get_specification(model), FitOptions(method, n_starts, random_seed)
    options.check_method(specification)
    responses = specification.encode_data(
        data, labels=labels, weights=weights, covariates=covariates
    )
    problem = prepare_problem(specification, responses)
    if not problem.label_counts.any():
        raise ValueError("No row with answers has a label. Pass `labels`: a column name or values.")
    folds = make_stratified_folds(
        problem.responses, problem.covariates, n_folds, random_seed, labelled_only=True
    )
    tasks = [
        partial(_compute_fold_confusion, specification, problem, options, fold) for fold in folds
    ]
    n_cells = problem.responses.codes.size
    counts = np.sum(run_all(tasks, n_jobs=n_jobs, n_cells=n_cells, progress=progress), axis=0)

    tested, classes = counts.any(axis=1), problem.classes
    emit_warnings(problem.warnings)
    if singleton_labels := classes[(problem.label_counts > 0) & ~tested].tolist():
        emit_warning(
            DataWarning(f"Labels that only one person has cannot be tested: {singleton_labels}.")
        )
    return LabelAccuracy(build_confusion_frame(counts, classes), n_folds)


def _compute_fold_confusion(
    specification: AnySpecification, problem: Problem, options: FitOptions, fold: Fold
) -> FloatArray:
    state, held_out_responses = _fit_without(specification, problem, options, fold)
    patterns = problem.pack_responses(held_out_responses)
    unlabelled_patterns = problem.pack_responses(replace(held_out_responses, labels=None))
    scores = state.scorer.score_patterns(unlabelled_patterns)
    membership = scores.membership[unlabelled_patterns.of_row]
    likelihood = problem.with_responses(held_out_responses).label_probabilities
    likelihood = (likelihood / likelihood.max(axis=1)[:, None])[patterns.labels[patterns.of_row]]
    return count_confusion(membership, likelihood, fold.held_out_weights[fold.held_out_weights > 0])


def _fit_without(
    specification: AnySpecification, problem: Problem, options: FitOptions, fold: Fold
) -> tuple[FitState, Responses]:
    """A fit to the others, with the whole data's items and categories, and the fold's people."""
    training_responses, held_out_responses = (
        select_weighted_rows(problem.responses, fold.rows, weights)
        for weights in (fold.training_weights, fold.held_out_weights)
    )
    state = estimate_problem(specification, problem.with_responses(training_responses), options)
    return state, held_out_responses
