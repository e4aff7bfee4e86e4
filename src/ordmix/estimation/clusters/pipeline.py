"""`fit` for any model of unordered classes with an `UnorderedSpecification`."""

from dataclasses import replace
from typing import Any

from ordmix.common.exceptions import unwrap_keyboard_interrupt
from ordmix.common.validation import reject_unused_arguments
from ordmix.estimation.clusters.class_count import CountSearch, find_further_class, with_class_count
from ordmix.estimation.clusters.labelled_fit import estimate_with_labels
from ordmix.estimation.clusters.records import Validation
from ordmix.estimation.clusters.stability import Stability, limit_stated_accuracy, measure_stability
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.estimation.state import FitState
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification
from ordmix.models.unordered import UnorderedSpecification


@unwrap_keyboard_interrupt()
def estimate_clusters(
    specification: UnorderedSpecification[Any], problem: Problem, options: FitOptions
) -> FitState:
    """Choose what the model leaves open, fit it, and make its stated certainty true."""
    model, has_labels = specification.model, bool(problem.label_counts.any())
    if model.unlabelled_weight not in ("auto", 1):
        if options.method != "map":
            reject_unused_arguments("unless `method` is 'map'", unlabelled_weight=True)
        if not has_labels:
            reject_unused_arguments("without `labels`", unlabelled_weight=True)
    if model.label_error and not has_labels:
        reject_unused_arguments("without `labels`", label_error=True)
    if specification.given_class_count is not None:
        return _estimate_given_count(specification, problem, options)

    if has_labels and (len(problem.classes) > 1 or problem.fully_labelled):
        specification = specification.with_class_count(len(problem.classes))
        state = estimate_with_labels(specification, problem, options)
        return _update_validation(
            state, further_class_proportion=find_further_class(state, options)
        )

    search = CountSearch(specification, problem, options)
    count = search.choose_count()
    if search.is_sampled or has_labels or options.method != "map":
        state = _estimate_given_count(*with_class_count(specification, problem, count), options)
    else:
        state = _apply_stability(search.states[count], search.stabilities[count])
    return _update_validation(state, count_trials=search.trials)


def disable_corrections(specification: AnySpecification) -> AnySpecification:
    """Return the model whose likelihood counts every row in full, with no calibration."""
    if not isinstance(specification, UnorderedSpecification):
        return specification
    return specification.with_arguments(unlabelled_weight=1.0, calibration=None)


def _estimate_given_count(
    specification: AnySpecification, problem: Problem, options: FitOptions
) -> FitState:
    if problem.label_counts.any():
        return estimate_with_labels(specification, problem, options)
    state = estimate_by_em(specification, problem, options)
    if options.method != "map" or options.n_starts == 1 or specification.model.calibration is None:
        return state
    return _apply_stability(state, measure_stability(state, options.random_seed))


def _apply_stability(state: FitState, stability: Stability) -> FitState:
    if state.specification.model.calibration is not None:
        state = limit_stated_accuracy(state, stability.agreement)
    return _update_validation(state, stability=stability.ari, half_agreement=stability.agreement)


def _update_validation(state: FitState, **changes: Any) -> FitState:
    return replace(state, validation=replace(state.validation or Validation(), **changes))
