"""Comparing numbers of ranks, which is a question of likelihood only if they are discrete."""

from collections.abc import Sequence
from dataclasses import replace

from ordmix.analysis.ability import get_strata
from ordmix.api.estimator import estimate_problem
from ordmix.data import Responses
from ordmix.estimation.options import FitOptions
from ordmix.estimation.prepare import prepare_problem
from ordmix.estimation.state import FitState
from ordmix.models.rank.specification import RankSpecification
from ordmix.models.specification import AnySpecification


def resolve_abilities(
    specifications: Sequence[AnySpecification], responses: Responses, options: FitOptions
) -> list[AnySpecification]:
    """Decide `ability="auto"` once, with the count free, so that all counts are of one kind."""
    undecided = [
        specification
        for specification in specifications
        if isinstance(specification, RankSpecification)
        and specification.model.ability == "auto"
        and specification.with_class_count(2).allows_continuous_ability(options.method)
    ]
    if not undecided:
        return list(specifications)
    free = undecided[0].with_arguments(n_ranks=None)
    state = estimate_problem(free, prepare_problem(free, responses), replace(options, n_starts=1))
    is_continuous = state.scorer.class_map is not None
    settled = {id(one): replace(one, favors_discrete=not is_continuous) for one in undecided}
    return [settled.get(id(specification), specification) for specification in specifications]


def require_discrete_ranks(specification: AnySpecification) -> AnySpecification:
    """Return the specification for a likelihood ratio test of its number of classes."""
    if not isinstance(specification, RankSpecification):
        return specification
    if specification.model.ability == "continuous" or specification.model.n_ranks is None:
        raise ValueError(
            "The bootstrap tests a number of discrete ranks, so it needs `n_ranks` and not "
            "`ability='continuous'`, whose likelihood is the same for every number. "
            "`LatentRank().fit` chooses the number of bands."
        )
    return replace(specification, favors_discrete=True)


def find_best_resolution(states: Sequence[FitState], index: int) -> int:
    """Among the fits that differ from `states[index]` only in their bands, match the resolution."""
    if (strata := get_strata(states[index])) is None:
        return index
    best = states[index].specification
    equivalent = [
        other
        for other, state in enumerate(states)
        if get_strata(state)
        and vars(state.specification.model) | {"n_ranks": best.class_count} == vars(best.model)
    ]
    return min(equivalent, key=lambda other: abs(len(states[other].classes) - strata))
