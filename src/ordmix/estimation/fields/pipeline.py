"""The steps of `Biclustering.fit`: the numbers, the fields, the ability and the covariates."""

from dataclasses import replace

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_count
from ordmix.data import Coding
from ordmix.estimation.fields.ability import add_covariates, choose_ability, remove_population
from ordmix.estimation.fields.search import FieldSearch
from ordmix.estimation.fields.selection import compare_candidates, replace_classes
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import build_state_from_search, search_by_em
from ordmix.estimation.state import FitState
from ordmix.inference.kernels.e_step import split_counts
from ordmix.inference.multistart import SearchResult, create_run_from_state
from ordmix.models.fields.fixed_fields import (
    find_field_count_range,
    generate_field_names,
    list_field_names,
)
from ordmix.models.fields.partition import pool_counts
from ordmix.models.fields.scales import expand_scales, find_field_categories
from ordmix.models.fields.specification import BiclusteringSpecification, FieldSolution
from ordmix.models.problem import Problem

MAX_CHOSEN_FIELDS = 20
_SEARCH_TOLERANCE = 1e-7  # per person; the run given the fields continues to the user's tolerance


def estimate_fields(
    specification: BiclusteringSpecification, problem: Problem, options: FitOptions
) -> FitState:
    """Fit the user's arguments. What an earlier fit estimated in `specification` is ignored."""
    specification, items = specification.clear_estimates(), set(problem.responses.items)
    if fixed := specification.model.fields:  # without the items that were left out as constant
        kept = [(item, name) for item, name in fixed if item in items]
        specification = specification.with_arguments(fields=kept)
    if specification.model.n_ranks is None and problem.label_counts.any():
        specification = specification.with_class_count(len(problem.classes))
    allows_continuous = specification.allows_continuous_ability(options.method)
    state = _estimate_discrete(specification, remove_population(specification, problem), options)
    if allows_continuous:
        state = choose_ability(state, specification.model.n_ranks, options)
    if problem.covariates is not None and specification.has_ordered_effects:
        state = add_covariates(state, problem, options)
    return state


def _estimate_discrete(
    specification: BiclusteringSpecification, problem: Problem, options: FitOptions
) -> FitState:
    coding = problem.responses.coding
    widened = expand_scales(coding)
    searched = _recode_problem(specification, problem, widened)
    field_counts = _list_field_counts(specification, widened)
    n_ranks, n_fields, candidates = specification.model.n_ranks, field_counts[0], []
    if n_ranks is None or len(field_counts) > 1:
        candidates = compare_candidates(specification, searched, options, field_counts)
        n_ranks, n_fields = candidates[0][:2]
    specification = specification.with_arguments(n_ranks=n_ranks, n_fields=n_fields)
    searched = replace_classes(specification, searched)
    coarse = replace(options, tolerance=max(options.tolerance or 0, _SEARCH_TOLERANCE))
    result = search_by_em(specification, searched, coarse, FieldSearch)

    state = result.best.state
    counts = split_counts(state.counts, state.measurement.table.shape)[0]
    solution = _build_solution(specification, widened, state.measurement.parameters.fields, counts)
    specification = replace(specification, solution=replace(solution, candidates=tuple(candidates)))
    if widened is not coding:
        narrowed, counts = _trim_scales(coding, widened, solution.indices, counts)
        searched = _recode_problem(specification, problem, narrowed)
    return _fit_given_fields(specification, searched, options, result, counts)


def _list_field_counts(specification: BiclusteringSpecification, coding: Coding) -> range:
    model = specification.model
    minimum, maximum = find_field_count_range(model.fields, coding)
    if model.n_fields is None:
        return range(minimum, max(min(maximum, MAX_CHOSEN_FIELDS), minimum) + 1)
    if model.n_fields > maximum:
        raise ValueError(
            f"`n_fields` is {model.n_fields}, but the {format_count(len(coding.items), 'item')} "
            f"can fill at most {maximum}{', given `fields`' if model.fields else ''}. Lower it."
        )
    if model.n_fields < minimum:
        raise ValueError(
            f"`n_fields` is {model.n_fields}, but these items need at least {minimum}, because "
            "unrelated scales of different lengths cannot share a field. Raise `n_fields`, or "
            "declare the same `categories` for the items."
        )
    return range(model.n_fields, model.n_fields + 1)


def _recode_problem(
    specification: BiclusteringSpecification, problem: Problem, coding: Coding
) -> Problem:
    if coding.categories == problem.responses.coding.categories:
        return replace_classes(specification, problem)
    return replace_classes(specification, problem).with_responses(problem.responses.recode(coding))


def _build_solution(
    specification: BiclusteringSpecification, coding: Coding, fields: IntArray, counts: FloatArray
) -> FieldSolution:
    """Number the free fields from the highest mean answer down, after the user's own."""
    names, field_count = list_field_names(specification.model.fields, coding), fields.max() + 1
    totals = pool_counts(counts, fields, field_count).sum(axis=2)
    sizes = np.empty(field_count)
    sizes[fields] = coding.n_categories
    means = totals @ np.arange(totals.shape[1]) / (totals.sum(axis=1) + 1e-12) / (sizes - 1)
    order = np.arange(field_count)
    order[len(names) :] = len(names) + np.argsort(-means[len(names) :], kind="stable")
    names += generate_field_names(names, field_count - len(names))
    if not any(isinstance(name, str) for name in names):
        order, names = order[np.argsort(names)], sorted(names)
    return FieldSolution(coding.items, tuple(names), np.argsort(order)[fields])


def _trim_scales(
    coding: Coding, widened: Coding, fields: IntArray, counts: FloatArray
) -> tuple[Coding, FloatArray]:
    """Drop the categories that no item of a field has, from the coding and from the counts."""
    kept = find_field_categories(coding, widened, fields)
    narrowed_counts = np.zeros((len(kept), max(map(len, kept)), counts.shape[2]))
    categories = {}
    for j, (item, indices) in enumerate(zip(coding.items, kept, strict=True)):
        categories[item] = [widened.categories[j][index] for index in indices]
        narrowed_counts[j, : len(indices)] = counts[j, indices]
    return coding.with_categories(categories), narrowed_counts


def _fit_given_fields(
    specification: BiclusteringSpecification,
    problem: Problem,
    options: FitOptions,
    result: SearchResult,
    counts: FloatArray,
) -> FitState:
    """Continue the best run of the search in the smooth model, which has coordinates."""
    mixture = specification.build_mixture(problem, problem.patterns, options.method == "map")
    with np.errstate(all="ignore"):
        measurement = mixture.measurement.m_step(counts, mixture.measurement.initialize_estimate())
        run = create_run_from_state(result.best.state._replace(measurement=measurement), mixture)
        run.run_to_convergence(options.build_stopping_criteria(problem))
    if result.best.outcome != "converged":
        run.outcome = result.best.outcome
    run.history[:0] = [value for value in result.best.history if value < run.history[0]]
    return build_state_from_search(
        specification, problem, options, SearchResult(run, result.runs, [])
    )
