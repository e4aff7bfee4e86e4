"""Choosing the numbers of ranks and of fields.

The criterion approximates -2 log P(answers, partition). It is BIC on the likelihood with the ranks
summed out, plus the cost of stating each free item's field under a uniform prior.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from ordmix.common import limits
from ordmix.common.exceptions import unwrap_keyboard_interrupt
from ordmix.common.progress import create_progress_bar
from ordmix.estimation.fields.search import FieldSearch
from ordmix.estimation.options import FitOptions
from ordmix.inference.em import StoppingCriteria
from ordmix.inference.kernels.e_step import split_counts
from ordmix.inference.multistart import MAP_BUDGET, search_optimum
from ordmix.models.fields.measurement import AssignmentMeasurement
from ordmix.models.fields.specification import BiclusteringSpecification, CountCandidate
from ordmix.models.problem import Problem

_INITIAL_RANKS, _INITIAL_FIELDS = 3, 8  # surplus fields do not hide ranks, and too few do
_LOOKAHEAD = 2  # a scan ends after this many numbers in a row fail to improve the criterion
_BUDGET = MAP_BUDGET._replace(min_starts=3, max_starts=3, max_moves=0)
_STOP = StoppingCriteria(tolerance=0.01, max_passes=400)


@unwrap_keyboard_interrupt()
def compare_candidates(
    specification: BiclusteringSpecification,
    problem: Problem,
    options: FitOptions,
    field_counts: range,
) -> list[CountCandidate]:
    """Scan the ranks and the fields in turn until neither changes. Return the best pair first."""
    n_ranks = specification.model.n_ranks
    rank_counts = range(n_ranks or 1, (n_ranks or limits.MAX_CLASSES) + 1)
    if n_ranks is None:
        # With equal proportions, a large class would be split only to fit its size.
        specification = specification.with_arguments(proportions="estimated")
    candidates: dict[tuple[int, int], CountCandidate] = {}
    bar = create_progress_bar("Choosing ranks and fields", "models", show=options.progress)

    def compute_criterion(ranks: int, fields: int) -> float:
        if (ranks, fields) not in candidates:
            candidate = specification.with_arguments(n_ranks=ranks, n_fields=fields)
            candidates[ranks, fields] = _evaluate_candidate(candidate, problem, options)
            bar.update()
        return candidates[ranks, fields].criterion

    best = (_clip_count(_INITIAL_RANKS, rank_counts), _clip_count(_INITIAL_FIELDS, field_counts))
    previous = None
    with bar, np.errstate(all="ignore"):
        while best != previous:
            ranks, fields = previous = best
            ranks = _scan_counts(partial(compute_criterion, fields=fields), ranks, rank_counts)
            best = ranks, _scan_counts(partial(compute_criterion, ranks), fields, field_counts)
    return sorted(candidates.values(), key=lambda candidate: candidate.criterion)


def replace_classes(specification: BiclusteringSpecification, problem: Problem) -> Problem:
    """Return `problem` with the specification's number of ranks."""
    if len(problem.classes) == specification.class_count:
        return problem
    return replace(problem, classes=specification.build_classes(problem.responses))


def _scan_counts(compute_criterion: Callable[[int], float], start: int, counts: range) -> int:
    best = start
    for step in 1, -1:
        count = best + step
        while count in counts and abs(count - best) <= _LOOKAHEAD:
            if compute_criterion(count) < compute_criterion(best):
                best = count
            count += step
    compute_criterion(best)
    return best


def _evaluate_candidate(
    specification: BiclusteringSpecification, problem: Problem, options: FitOptions
) -> CountCandidate:
    problem = replace_classes(specification, problem)
    build_mixture = partial(specification.build_mixture, problem, use_prior=options.method == "map")
    mixture = build_mixture(problem.patterns)
    state = search_optimum(
        build_mixture, mixture, _BUDGET, _STOP, options.random_seed, lambda: None, FieldSearch
    ).best.state
    _, fixed, field_count = cast(AssignmentMeasurement, mixture.measurement).constraints

    # A field has a parameter for each rank and each of its categories but one.
    is_used = np.zeros((field_count, state.measurement.table.shape[1]), bool)
    item_counts = split_counts(state.counts, state.measurement.table.shape)[0]
    np.logical_or.at(is_used, state.measurement.parameters.fields, item_counts.any(axis=2))
    boundary_count = np.maximum(is_used.sum(axis=1) - 1, 1).sum()
    parameter_count = boundary_count * specification.class_count + mixture.structural.size
    free_field_count = field_count - fixed.max() - 1
    log_partition_count = np.count_nonzero(fixed < 0) * math.log(field_count)
    log_partition_count -= math.lgamma(free_field_count + 1)
    penalty = parameter_count * math.log(problem.person_count) + 2 * log_partition_count
    criterion = float(penalty - 2 * state.log_likelihood)
    return CountCandidate(specification.class_count, field_count, state.log_likelihood, criterion)


def _clip_count(count: int, counts: range) -> int:
    return min(max(count, counts[0]), counts[-1])
