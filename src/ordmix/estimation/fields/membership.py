"""The probability that another sample of people puts each item in each field, by a bootstrap.

The likelihood's own value is nearly always 0 or 1, because it takes the profiles and the other
items' fields as known, and every item as fitting one of the profiles exactly. Refitting under
random row weights needs none of those assumptions.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.exceptions import unwrap_keyboard_interrupt
from ordmix.common.numerics import iter_greedy_matches
from ordmix.estimation.fields.ability import remove_population
from ordmix.estimation.fields.search import FieldSearch
from ordmix.estimation.fields.selection import replace_classes
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.em import StoppingCriteria
from ordmix.inference.kernels.e_step import compute_expected_counts
from ordmix.models.fields.specification import BiclusteringSpecification
from ordmix.models.problem import Problem

REPLICATE_COUNT = 50  # a standard error of at most 0.07, and of 0.04 at a probability of 0.9
_VARIANCE = 2.0  # of a weight: two samples differ by twice the variance of one
_STOP = StoppingCriteria(tolerance=0.1, max_passes=100)


@cache_on_state
def compute_field_membership(state: FitState) -> FloatArray:
    """Return the share of replicates that put each item in each field, (item, field)."""
    if state.draws is not None:
        return compute_field_membership(state.point_estimate)
    specification = cast(BiclusteringSpecification, state.specification)
    solution = specification.require_solution()
    if solution.membership is not None:
        return solution.membership
    with unwrap_keyboard_interrupt(), np.errstate(all="ignore"):
        replicates = _refit_fields(state, specification, solution.indices)
    shares: FloatArray = np.eye(len(solution.names))[replicates].mean(axis=0)
    return shares


def _refit_fields(
    state: FitState, specification: BiclusteringSpecification, fields: IntArray
) -> IntArray:
    """Return the fields of each replicate, (replicate, item), numbered as the fitted `fields`."""
    candidates, rng = specification.require_solution().candidates, np.random.default_rng(0)
    searched = specification.clear_estimates()
    if candidates:
        searched = searched.with_class_count(candidates[0].n_ranks)
    problem = replace_classes(searched, remove_population(searched, state.require_problem()))
    mixture = searched.build_mixture(problem, problem.patterns, state.record.method == "map")
    search = FieldSearch(mixture, _STOP, rng, lambda: None)
    fixed, field_count = search.measurement.constraints[1:]
    if fixed.min() >= 0 or field_count in (1, len(fields)):
        return fields[None]

    # The search numbers the user's fields first.
    keys = np.full(field_count, field_count)
    keys[fields[fixed >= 0]] = fixed[fixed >= 0]
    order = np.argsort(keys, kind="stable")
    start = np.argsort(order)[fields]
    table = np.ascontiguousarray(state.scorer.class_table)
    prior = search.initializer.structural.table
    counts = search.initializer.initialize_by_score()
    if len(problem.classes) == len(state.classes):
        counts = compute_expected_counts(problem.patterns.packed, table, prior)[1]
    fitted = search.create_run_with_fields(counts, start).run_iterations(_STOP).state
    replicates = np.empty((REPLICATE_COUNT, len(fields)), np.int64)
    for index in range(REPLICATE_COUNT):
        packed = problem.patterns.packed._replace(weights=_draw_weights(problem, rng))
        search.mixture = replace(mixture, patterns=replace(problem.patterns, packed=packed))
        counts = search.mixture.e_step(fitted.measurement, fitted.structural).counts
        refitted = search.refit_from(counts, start)
        replicates[index] = order[_match_fields(refitted, start, fixed.max() + 1)]
    return replicates


def _draw_weights(problem: Problem, rng: np.random.Generator) -> FloatArray:
    """Give each person a gamma weight with mean 1, and sum the weights by pattern."""
    responses, patterns = problem.responses, problem.patterns
    if responses.weight_type != "sampling":
        return rng.gamma(patterns.weights / _VARIANCE, _VARIANCE)
    weights = responses.frequencies * rng.gamma(1 / _VARIANCE, _VARIANCE, responses.n_people)
    totals = np.bincount(patterns.of_row, weights * (responses.n_answered > 0), len(patterns))
    return totals.astype(float)


def _match_fields(fields: IntArray, reference: IntArray, fixed_count: int) -> IntArray:
    """Renumber the free fields as those of `reference`, pairing the largest overlaps first."""
    field_count = reference.max() + 1
    overlaps = np.zeros((field_count, field_count))
    np.add.at(overlaps, (fields, reference), 1.0)
    overlaps[np.diag_indices(fixed_count)] = np.inf
    numbers = np.empty(field_count, np.int64)
    for own, other in iter_greedy_matches(overlaps):
        numbers[own] = other
    return numbers[fields]
