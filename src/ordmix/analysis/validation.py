"""A result's held-out labels and stability: as its fit found them, or else computed on demand."""

from dataclasses import replace

from ordmix.estimation.block_estimation import collapse_state
from ordmix.estimation.clusters.labelled_fit import estimate_with_labels
from ordmix.estimation.clusters.records import HeldOutFold, LabelValidation, Validation
from ordmix.estimation.clusters.stability import measure_stability
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.models.unordered import UnorderedSpecification


def get_label_validation(state: FitState) -> LabelValidation | None:
    """Return None without labels, for ordered classes, or if a saved fit lacks it."""
    labels = (state.validation and state.validation.labels) or _validate_labels(state).labels
    if labels is None:
        return None
    # The classes may have been renamed since the fit.
    confusion, classes = labels.confusion, state.classes
    index = classes[confusion.columns.get_indexer(confusion.index)].rename("label")
    confusion = confusion.set_axis(index).set_axis(classes.rename("predicted"), axis=1)
    reliability, candidates = labels.reliability.copy(), labels.candidates.copy()
    return replace(labels, confusion=confusion, reliability=reliability, candidates=candidates)


def get_held_out_folds(state: FitState) -> tuple[HeldOutFold, ...]:
    """Return the folds of the labelled patterns of `collapse_state(state)`, if there are any."""
    if state.validation is not None and state.validation.folds is not None:
        return state.validation.folds
    return _validate_labels(state).folds or ()


@cache_on_state
def get_stability(state: FitState) -> float | None:
    """Return None if every class has labels, for ordered classes, or if a saved fit lacks it."""
    if state.validation is not None and state.validation.stability is not None:
        return state.validation.stability
    if not _can_validate(state) or not state.require_problem().unlabelled_classes.any():
        return None
    fitted = collapse_state(state.point_estimate)
    if fitted.optimum is None:
        options = FitOptions(state.record.method)
        fitted = estimate_by_em(fitted.specification, fitted.require_problem(), options)
    return measure_stability(fitted, random_seed=0).ari


def _can_validate(state: FitState) -> bool:
    return isinstance(state.specification, UnorderedSpecification) and state.problem is not None


@cache_on_state
def _validate_labels(state: FitState) -> Validation:
    if not _can_validate(state) or not state.require_problem().label_counts.any():
        return Validation()
    problem, options = collapse_state(state).require_problem(), FitOptions(state.record.method)
    refitted = estimate_with_labels(state.specification, problem, options, always_validates=True)
    return refitted.validation or Validation()
