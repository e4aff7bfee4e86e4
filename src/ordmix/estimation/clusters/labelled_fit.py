"""Fitting with labels: the label model, the weight of the unlabelled rows, and the calibration."""

from dataclasses import replace

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_plural, format_values
from ordmix.estimation.clusters.calibration import Candidate
from ordmix.estimation.clusters.candidates import replace_weights
from ordmix.estimation.clusters.label_validation import LabelValidator
from ordmix.estimation.clusters.records import Validation
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.estimation.state import FitState
from ordmix.inference.class_prior import softmax
from ordmix.inference.em import EMRun, StoppingCriteria
from ordmix.inference.kernels.e_step import split_counts
from ordmix.models.label_model import LabelModel, find_set_labels
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification

_LABEL_MIX_ITERATIONS = 30
_LABEL_MIX_TOLERANCE = 1e-3
_LABEL_MIX_STOP = StoppingCriteria(tolerance=0.05, max_passes=30)


def estimate_with_labels(
    specification: AnySpecification,
    problem: Problem,
    options: FitOptions,
    always_validates: bool = False,
) -> FitState:
    """Without `always_validates`, the labels are held out only if something is chosen by them."""
    model, is_map = specification.model, options.method == "map"
    chooses_weight = is_map and model.unlabelled_weight == "auto"
    calibrates = is_map and model.calibration == "auto"
    weight = 1.0 if model.unlabelled_weight == "auto" else model.unlabelled_weight
    problem = _estimate_label_mix(specification, problem, options)
    state = _estimate_at_weight(specification, problem, options, weight)
    if not (chooses_weight or calibrates or always_validates):
        return state

    with np.errstate(all="ignore"):  # a trial step may overflow; the line search then rejects it
        validator = LabelValidator(state, weight, options.random_seed)
        result = validator.validate_fit(chooses_weight, calibrates)
    validation = Validation(labels=result.summary, folds=result.folds)
    if (chosen := result.summary.unlabelled_weight) != weight:
        validation = replace(validation, full_weight_log_likelihood=state.record.log_likelihood)
        parameter_count = state.record.parameter_count  # at weight 0 too, with the proportions
        state = _estimate_at_weight(specification, problem, replace(options, n_starts=1), chosen)
        state = replace(state, record=replace(state.record, parameter_count=parameter_count))
    if result.calibration is not None:
        assert state.optimum is not None
        has_fitted_proportions = state.optimum.mixture.structural.size and (
            chosen > 0 or model.random_labels
        )
        if not (has_fitted_proportions or problem.fully_labelled):
            state = _replace_proportions(state, result.calibration.target_proportions)
        own = Candidate.from_model(state.scorer.logits, state.proportions)
        others = result.calibration.candidates[1:]
        calibration = replace(result.calibration, candidates=(own, *others))
        state = replace(state, scorer=replace(state.scorer, calibration=calibration))
    return replace(state, validation=validation)


def _estimate_at_weight(
    specification: AnySpecification, problem: Problem, options: FitOptions, weight: float
) -> FitState:
    """Maximise the weighted likelihood. The record's log-likelihood counts every row in full."""
    if weight == 1 or problem.fully_labelled:
        return estimate_by_em(specification, problem, options)
    if weight == 0 and problem.unlabelled_classes.any():
        raise ValueError(
            f"With `unlabelled_weight` 0, the {format_plural(specification.class_name)} "
            f"{format_values(problem.classes[problem.unlabelled_classes])} have no rows to be "
            "fitted to. Give it a value above 0, or ask for fewer."
        )
    patterns = problem.patterns
    weights = patterns.weights * np.where(patterns.labels < 0, weight, 1.0)
    weighted = replace(problem, patterns=replace_weights(patterns, weights))
    state = estimate_by_em(specification, weighted, options)
    record = replace(state.record, person_count=problem.person_count, fully_labelled=False)
    # The warning that few rows determine the proportions is about people, not about their weight.
    warnings = tuple(w for w in state.warnings if "`random_labels`" not in str(w))
    return _update_log_likelihood(replace(state, problem=problem, record=record, warnings=warnings))


def _replace_proportions(state: FitState, proportions: FloatArray) -> FitState:
    """At weight 0 no unlabelled row informs the proportions, so they are the calibration's.

    Covariate effects come from the labelled rows, whose mix of classes changes only the intercept.
    """
    logits = state.scorer.logits.copy()
    logits[0] = np.log(softmax(logits[0] + np.log(proportions / state.proportions)))
    scorer = replace(state.scorer, logits=logits)
    return _update_log_likelihood(replace(state, scorer=scorer, proportions=proportions))


def _update_log_likelihood(state: FitState) -> FitState:
    patterns = state.require_problem().patterns
    scores = state.scorer.score_patterns(patterns, by_component=True)
    log_likelihood = float(patterns.weights @ scores.log_likelihood)
    return replace(state, record=replace(state.record, log_likelihood=log_likelihood))


def _estimate_label_mix(
    specification: AnySpecification, problem: Problem, options: FitOptions
) -> Problem:
    """Estimate the mix of classes among the labelled rows, by EM, if any label leaves it open.

    A row that is labelled "mild or severe" is then as likely to be mild as the labelled rows are.
    With `random_labels`, the model's own proportions play that part.
    """
    if problem.patterns.label_table is None:
        return problem
    plain = problem.with_encoding(label_model=None)
    patterns, error_rate = plain.patterns, specification.model.label_error
    table = np.eye(len(problem.classes)) if patterns.label_table is None else patterns.label_table
    is_set = np.append(find_set_labels(table), False)[patterns.labels]
    is_vague = is_set & (patterns.labels >= len(problem.classes))
    if not (error_rate or is_vague.any()) or specification.uses_labels_in_proportions(problem):
        return problem

    def with_label_mix(class_counts: FloatArray) -> Problem:
        smoothed = np.where(plain.unlabelled_classes, 0.0, class_counts + 1)
        label_model = LabelModel(error_rate, smoothed / smoothed.sum())
        labelled_patterns = label_model.apply_to_patterns(patterns)
        return replace(plain, patterns=labelled_patterns, label_model=label_model)

    problem = with_label_mix(plain.label_counts)
    optimum = estimate_by_em(specification, problem, replace(options, progress=False)).optimum
    assert optimum is not None
    state = optimum.state
    is_set_group = np.bincount(patterns.packed.groups, is_set, len(patterns.group_labels)) > 0
    for _ in range(_LABEL_MIX_ITERATIONS):
        group_counts = split_counts(state.counts, state.measurement.table.shape)[1]
        previous, problem = problem.label_model, with_label_mix(is_set_group @ group_counts)
        assert previous is not None
        assert problem.label_model is not None
        if (
            np.abs(problem.label_model.class_weights - previous.class_weights).max()
            < _LABEL_MIX_TOLERANCE
        ):
            break
        mixture = specification.build_mixture(problem, problem.patterns, options.method == "map")
        run = EMRun(
            mixture, state.counts, state.measurement, mixture.structural.initialize_estimate()
        )
        with np.errstate(all="ignore"):
            state = run.run_iterations(_LABEL_MIX_STOP).state
    return problem
