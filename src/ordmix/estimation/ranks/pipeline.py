"""The steps of `LatentRank.fit`: booklets, the kind of ability, the count, and the covariates."""

from dataclasses import replace

import numpy as np

from ordmix.common import limits
from ordmix.common.array_types import BoolArray
from ordmix.common.exceptions import IdentificationWarning, unwrap_keyboard_interrupt
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.estimation.ranks import booklets, discreteness
from ordmix.estimation.ranks.continuous import estimate_continuous, fit_pilot
from ordmix.estimation.ranks.covariate_effects import estimate_covariate_effects
from ordmix.estimation.ranks.curve_fitting import estimate_reliability
from ordmix.estimation.ranks.rise_prior import estimate_rise_prior
from ordmix.estimation.ranks.som_gtm import fit_som_or_gtm
from ordmix.estimation.state import FitState
from ordmix.inference import gtm
from ordmix.models.ability_scale import compute_strata
from ordmix.models.problem import Problem, build_numbered_classes
from ordmix.models.rank.specification import RankSpecification

_BIC_LOOKAHEAD = 2  # counts that are tried beyond the best so far


@unwrap_keyboard_interrupt()
def estimate_ranks(
    specification: RankSpecification, problem: Problem, options: FitOptions
) -> FitState:
    """Fit the user's arguments. What an earlier fit estimated in `specification` is ignored."""
    specification = replace(
        specification, scale=None, item_scales=None, adjustment=None, rise_exponent=None
    )
    if problem.population_design is not None:
        problem = problem.with_encoding(population_design=None)
    if specification.model.n_ranks is None and problem.label_counts.any():
        specification = specification.with_class_count(len(problem.classes))
    allows_continuous = specification.allows_continuous_ability(options.method)
    problem, masks = _check_booklets(specification, problem, allows_continuous)

    is_two_step = problem.covariates is not None and specification.has_ordered_effects
    is_two_step &= options.method in ("map", "ml")
    first_problem = problem.with_encoding(covariates=None) if is_two_step else problem
    if allows_continuous:
        state = _estimate_ability(specification, first_problem, masks, options)
    else:
        state = _estimate_discrete(specification, first_problem, options)
    model = state.specification.model
    has_default_prior = options.method == "map" and model.prior.smoothing is None
    is_free = state.scorer.scale is None and state.specification.fixed_proportions is None
    if has_default_prior and is_free and model.monotone and len(state.classes) > 1:
        state = estimate_rise_prior(state)
    if not is_two_step:
        return state
    problem = replace(problem, classes=state.classes, warnings=state.require_problem().warnings)
    if len(state.classes) == 1 and state.scorer.scale is None:
        return estimate_by_em(state.specification, problem, options)
    masks = masks if state.scorer.scale is not None else None
    return estimate_covariate_effects(state, _add_population_design(problem, masks), options)


@np.errstate(all="ignore")  # a trial step may overflow; the line search then rejects it
def _estimate_ability(
    specification: RankSpecification, problem: Problem, masks: BoolArray | None, options: FitOptions
) -> FitState:
    """Fit a continuous ability, unless `ability="auto"` and the data favor discrete ranks."""
    pilot_problem = problem if masks is None else _add_population_design(problem, masks)
    pilot, count = fit_pilot(specification, pilot_problem), specification.model.n_ranks
    strata = compute_strata(reliability := estimate_reliability(pilot))
    is_automatic = specification.model.ability == "auto" and specification.anchor_scale is None
    is_undecided = is_automatic and masks is None and specification.favors_discrete is None
    if is_undecided and (found := discreteness.find_discrete_count(pilot, problem, strata)):
        return _estimate_count(specification, problem, found, options)

    if count is None:
        count = min(max(round(strata), 1), limits.MAX_CLASSES)
        if count == 1:
            warnings = (_describe_single_rank(reliability), *problem.warnings)
            problem = replace(problem, warnings=warnings)
            pilot_problem = replace(pilot_problem, warnings=warnings)
    if count == 1 and is_automatic:
        return _estimate_count(specification, problem, 1, options)
    return estimate_continuous(pilot, _set_count(pilot_problem, count), reliability, options)


def _estimate_count(
    specification: RankSpecification, problem: Problem, count: int, options: FitOptions
) -> FitState:
    """Fit the papers' model with `count` ranks."""
    estimate = estimate_by_em if options.method in ("map", "ml") else fit_som_or_gtm
    return estimate(specification.with_class_count(count), _set_count(problem, count), options)


def _estimate_discrete(
    specification: RankSpecification, problem: Problem, options: FitOptions
) -> FitState:
    """Without a count, fit 1, 2, ... ranks and keep the best BIC."""
    best = _estimate_count(specification, problem, specification.class_count, options)
    if specification.model.n_ranks is not None:
        return best
    for count in range(2, 1 + (gtm.MAX_RANKS if options.method == "gtm" else limits.MAX_CLASSES)):
        if count > len(best.classes) + _BIC_LOOKAHEAD:
            break
        state = _estimate_count(specification, problem, count, options)
        best = state if state.record.bic < best.record.bic else best
    return best


def _check_booklets(
    specification: RankSpecification, problem: Problem, allows_continuous: bool
) -> tuple[Problem, BoolArray | None]:
    """Warn of unlinked booklets, and return their masks if each needs its own distribution."""
    if (found := booklets.find_booklets(problem.patterns)) is None:
        return problem, None
    is_anchored = specification.find_anchored_items(problem.responses.coding)
    warning = booklets.check_booklet_links(problem, found, is_anchored)
    if warning is not None and str(warning) not in map(str, problem.warnings):
        problem = replace(problem, warnings=(warning, *problem.warnings))
    is_counted = specification.model.random_labels or not problem.fully_labelled
    # Anchors can link booklets that share no item, and the test cannot compare those.
    is_needed = (
        allows_continuous
        and is_counted
        and (is_anchored.any() or booklets.has_unequal_groups(problem.patterns, found))
    )
    return problem, found.masks if is_needed else None


def _describe_single_rank(reliability: float) -> IdentificationWarning:
    return IdentificationWarning(
        "Everybody is in one rank, because these answers do not tell people apart: how people do "
        f"on one item says little about the others (reliability {reliability:.2f}). Check the "
        "key and any reversed items, or add items. `n_ranks` forces more ranks."
    )


def _set_count(problem: Problem, count: int) -> Problem:
    return replace(problem, classes=build_numbered_classes(count, str(problem.classes.name)))


def _add_population_design(problem: Problem, masks: BoolArray | None) -> Problem:
    design = booklets.build_population_design(problem, masks)
    return problem.with_encoding(population_design=design)
