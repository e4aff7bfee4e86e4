"""Choosing between models: numbers of classes, effects, links, or the two families."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordmix.api.estimator import Estimator, estimate_problem, get_specification
from ordmix.api.fit import Fit
from ordmix.charts.selection import CRITERIA
from ordmix.common import limits
from ordmix.common.exceptions import emit_warnings
from ordmix.common.validation import check_choice, check_count, reject_unused_arguments
from ordmix.data import Responses
from ordmix.estimation.clusters.records import Validation
from ordmix.estimation.folds import Fold, make_stratified_folds
from ordmix.estimation.options import FitOptions
from ordmix.estimation.prepare import prepare_problem
from ordmix.estimation.state import get_state
from ordmix.inference.som import SOM
from ordmix.models.label_model import get_label_names
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification
from ordmix.parallel import run_all
from ordmix.selection import rank_counts
from ordmix.selection.comparison import Selection
from ordmix.selection.cross_validation import compute_held_out_deviance

_DEFAULT_FOLD_COUNT = 5


def select(
    models: Iterable[Estimator],
    data: Any,
    *,
    criterion: str | None = None,
    labels: Any = None,
    weights: Any = None,
    covariates: Any = None,
    method: str | SOM = "map",
    n_starts: int | None = None,
    n_folds: int | None = None,
    random_seed: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Selection:
    """Fit each model to the same data, and choose the best.

    Each fit is the one that `model.fit` gives with the same arguments. Only the best fit's warnings
    are given; the others' stay in their fits' `warnings`. The criteria use the log-likelihood at
    the fitted values, which for MAP is a little below its maximum; `method="ml"` gives the
    textbook's.

    Parameters
    ----------
    criterion
        `"bic"`, `"aic"`, `"aicc"`, `"adjusted_bic"`, `"caic"`, `"icl"`, or `"cv"`: -2 times the
        log-likelihood of people who were held out. Or `"labels"`: -2 times the log probability of
        held-out labels, with BIC between models that are within 4 of the best. Lower is better for
        all. The default is
        `"labels"` for clusters that are validated on their labels, and otherwise `"bic"`.
    n_folds
        Of cross-validation: 5.
    n_jobs
        The number of joblib's workers. By default an active `joblib.parallel_config` decides, and
        without one only long jobs start workers. The results do not depend on it.

    Examples
    --------
    >>> import ordmix as om
    >>> answers, _ = om.LatentRank(3).simulate(800, n_items=20)
    >>> om.select([om.LatentRank(n) for n in range(1, 6)], answers).best.model
    LatentRank(n_ranks=3)
    """
    if not isinstance(models, Iterable) or not (models := list(models)):
        raise TypeError(f"`models` must be a list of one or more models, not {models!r}.")
    specifications = [get_specification(model) for model in models]
    options = FitOptions(method, n_starts, random_seed)
    responses = specifications[0].encode_data(
        data, labels=labels, weights=weights, covariates=covariates
    )
    evaluator = _CandidateEvaluator(responses, criterion, options, n_folds, n_jobs, progress)
    if len({specification.class_count for specification in specifications}) > 1:
        specifications = rank_counts.resolve_abilities(specifications, responses, options)
    return _emit_best_fit_warnings(evaluator.evaluate_models(specifications))


def select_upwards(
    model: Estimator,
    data: Any,
    *,
    first: int = 1,
    last: int = 20,
    max_non_improving: int = 3,
    criterion: str | None = None,
    labels: Any = None,
    weights: Any = None,
    covariates: Any = None,
    method: str | SOM = "map",
    n_starts: int | None = None,
    n_folds: int | None = None,
    random_seed: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Selection:
    """Try `model` with more and more classes, until `max_non_improving` counts do no better.

    The counts run from `first`, or from the fewest that the labels allow, to `last` at most. If
    every row is labelled, the labels settle the count. The other arguments are those of `select`.
    """
    specification, options = get_specification(model), FitOptions(method, n_starts, random_seed)
    check_count("last", last, minimum=check_count("first", first), maximum=limits.MAX_CLASSES)
    check_count("max_non_improving", max_non_improving)
    responses = specification.encode_data(
        data, labels=labels, weights=weights, covariates=covariates
    )
    first = max(first, _get_minimum_class_count(specification, responses))
    evaluator = _CandidateEvaluator(responses, criterion, options, n_folds, n_jobs, progress)
    (specification,) = rank_counts.resolve_abilities([specification], responses, options)
    selection = evaluator.evaluate_models([specification.with_class_count(first)])
    while not get_state(selection.best).record.fully_labelled:
        tried = len(selection.fits[-1].classes)
        counts = range(tried + 1, min(len(selection.best.classes) + max_non_improving, last) + 1)
        if not counts:
            break
        selection = evaluator.evaluate_models(
            [specification.with_class_count(count) for count in counts]
        )
    return _emit_best_fit_warnings(selection)


class _CandidateEvaluator:
    """Fits batches of models to the same responses and on the same folds."""

    def __init__(
        self,
        responses: Responses,
        criterion: str | None,
        options: FitOptions,
        n_folds: int | None,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        if criterion is not None:
            check_choice("criterion", criterion, CRITERIA)
        if criterion != "cv":
            reject_unused_arguments("unless `criterion` is 'cv'", n_folds=n_folds)
        self.responses, self.criterion, self.options = responses, criterion, options
        self.n_folds = _DEFAULT_FOLD_COUNT if n_folds is None else n_folds
        self.run = partial(run_all, n_jobs=n_jobs, n_cells=responses.codes.size, progress=progress)
        self.latest: Problem | None = None
        self.folds: list[Fold] = []
        self.fits: list[Fit] = []
        self.deviances: list[float] = []

    def evaluate_models(self, models: Sequence[AnySpecification]) -> Selection:
        """The selection among these models and all the earlier ones."""
        for specification in models:
            self.options.check_method(specification)
        entries = [(model, self._prepare_shared_problem(model)) for model in models]
        if len({m.uses_labels_in_proportions(p) for m, p in entries if p.label_counts.any()}) > 1:
            raise ValueError(
                "Models that differ in `random_labels` have likelihoods of different things, which "
                "cannot be compared. Give them all the same."
            )
        if self.criterion == "cv" and not self.folds:
            covariates, seed = entries[0][1].covariates, self.options.random_seed
            self.folds = make_stratified_folds(self.responses, covariates, self.n_folds, seed)

        tasks: list[Any] = []
        for model, problem in entries:
            tasks.append(partial(estimate_problem, model, problem, self.options))
            tasks += [
                partial(compute_held_out_deviance, model, problem, self.options, f)
                for f in self.folds
            ]
        results, step = self.run(tasks), 1 + len(self.folds)
        self.fits += map(Fit, results[::step])
        if self.folds:
            self.deviances += [sum(results[i + 1 : i + step]) for i in range(0, len(tasks), step)]
        return Selection(tuple(self.fits), self._choose_criterion(), tuple(self.deviances))

    def _choose_criterion(self) -> str:
        """By default, held-out labels if every fit was validated on two or more, and else BIC."""
        if self.criterion == "labels":
            validations = [fit.label_validation for fit in self.fits]
        else:
            validations = [(get_state(fit).validation or Validation()).labels for fit in self.fits]
        can_score_labels = all(v is not None and len(v.confusion) > 1 for v in validations)
        if self.criterion == "labels" and not can_score_labels:
            raise ValueError(
                "`criterion='labels'` needs models of clusters or classes, and `labels` of which "
                "at least two occur more than once."
            )
        return self.criterion or ("labels" if can_score_labels else "bic")

    def _prepare_shared_problem(self, specification: AnySpecification) -> Problem:
        """The model's problem, which shares the last one's arrays if it can."""
        problem, old = prepare_problem(specification, self.responses), self.latest
        if (
            old is not None
            and old.responses.coding == problem.responses.coding
            and old.patterns.label_table is problem.patterns.label_table
            and np.array_equal(old.patterns.of_row, problem.patterns.of_row)
            and np.array_equal(old.patterns.group_labels, problem.patterns.group_labels)
        ):
            problem = replace(problem, responses=old.responses, patterns=old.patterns)
        self.latest = problem
        return problem


def _emit_best_fit_warnings(selection: Selection) -> Selection:
    emit_warnings(selection.best.warnings)
    return selection


def _get_minimum_class_count(specification: AnySpecification, responses: Responses) -> int:
    """A cluster for each label; or, since labels are ranks, as many ranks as the highest."""
    names = get_label_names(responses)
    if specification.has_ordered_classes and pd.api.types.is_integer_dtype(names) and len(names):
        return int(names.max())
    return len(names)
