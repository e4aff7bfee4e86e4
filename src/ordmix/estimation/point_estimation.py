"""MAP and maximum likelihood by EM, from a problem to a `FitState`."""

from functools import partial
from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import unwrap_keyboard_interrupt
from ordmix.common.progress import create_progress_bar
from ordmix.estimation.fit_warnings import collect_fit_warnings
from ordmix.estimation.options import FitOptions
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitRecord, FitState, Optimum
from ordmix.estimation.survey_design import compute_weighting_effect
from ordmix.inference.kernels.e_step import split_counts
from ordmix.inference.mixture import EMState, Mixture
from ordmix.inference.multistart import MultistartSearch, SearchResult, search_optimum
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification


def estimate_by_em(
    specification: AnySpecification, problem: Problem, options: FitOptions
) -> FitState:
    """Search for the best optimum of exactly this model. The state holds its warnings unemitted."""
    result = search_by_em(specification, problem, options)
    return build_state_from_search(specification, problem, options, result)


@unwrap_keyboard_interrupt()
def search_by_em(
    specification: AnySpecification,
    problem: Problem,
    options: FitOptions,
    search_type: type[MultistartSearch] = MultistartSearch,
) -> SearchResult:
    build_mixture = partial(specification.build_mixture, problem, use_prior=options.method == "map")
    mixture = build_mixture(problem.patterns)
    budget = options.choose_search_budget(specification.class_count)
    criteria = options.build_stopping_criteria(problem)
    # A trial step may overflow; the line search then rejects it.
    with (
        create_progress_bar("Searching", "runs", show=options.progress) as bar,
        np.errstate(all="ignore"),
    ):
        return search_optimum(
            build_mixture, mixture, budget, criteria, options.random_seed, bar.update, search_type
        )


def build_state_from_search(
    specification: AnySpecification, problem: Problem, options: FitOptions, result: SearchResult
) -> FitState:
    best, runs, alternative_modes = result
    mixture = best.mixture
    state = _sort_classes(specification, problem, mixture, best.state)
    return build_fit_state(
        specification,
        problem,
        state,
        mixture.structural.get_variables(state.structural)["proportions"],
        Optimum(specification, problem, mixture, state, alternative_modes),
        method=str(options.method),
        parameter_count=mixture.measurement.size + mixture.structural.size,
        stop_reason=best.outcome,
        history=tuple(best.history),
        runs=tuple(runs),
    )


def build_fit_state(
    specification: AnySpecification,
    problem: Problem,
    state: EMState,
    proportions: FloatArray,
    optimum: Optimum | None = None,
    **record_fields: Any,
) -> FitState:
    """`record_fields` are the fields of `FitRecord` that depend on how `state` was reached."""
    table, class_map = state.measurement.table, specification.build_class_map()
    scorer = Scorer(
        problem.responses.coding,
        problem.classes,
        table,
        state.structural.parameters,
        problem.covariates,
        specification.uses_labels_in_proportions(problem),
        specification.has_ordered_classes,
        class_map,
        label_model=problem.label_model,
        scale=specification.scale,
        population_design=problem.population_design,
    )
    record = FitRecord(
        log_likelihood=state.log_likelihood,
        objective=state.objective,
        person_count=problem.person_count,
        fully_labelled=problem.fully_labelled,
        design_effect=compute_weighting_effect(problem.responses),
        **record_fields,
    )
    sizes = split_counts(state.counts, table.shape)[1].sum(axis=0)
    class_sizes = sizes if class_map is None else sizes @ class_map
    return FitState(
        specification=specification,
        scorer=scorer,
        proportions=proportions,
        problem=problem,
        warnings=collect_fit_warnings(specification, problem, record, class_sizes),
        record=record,
        optimum=optimum,
    )


def _sort_classes(
    specification: AnySpecification, problem: Problem, mixture: Mixture, state: EMState
) -> EMState:
    """Sort the exchangeable classes by the specification's sort key."""
    indices = np.flatnonzero(specification.find_exchangeable_classes(problem))
    if len(indices) < 2:
        return state
    variables = mixture.measurement.get_variables(state.measurement)
    variables |= mixture.structural.get_variables(state.structural)
    table = state.measurement.table
    key = specification.compute_sort_key(problem.responses.coding, variables, table)
    order = np.arange(table.shape[-1])
    order[indices] = indices[np.argsort(key[indices], kind="stable")]
    return mixture.permute_classes(state, order)
