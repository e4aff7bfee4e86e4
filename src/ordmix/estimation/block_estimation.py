"""Fitting any model with blocks of dependent items, each of which it sees as one graded item."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ordmix.common import limits
from ordmix.common.array_types import IntArray
from ordmix.common.formatting import format_values
from ordmix.estimation import block_detection
from ordmix.estimation.options import FitOptions
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.models.item_block import ItemBlock
from ordmix.models.item_design import BlockNames, ItemDesign, restore_items
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification

type EstimateFunction = Callable[[AnySpecification, Problem, FitOptions], FitState]


def estimate_with_blocks(
    estimate: EstimateFunction,
    specification: AnySpecification,
    problem: Problem,
    options: FitOptions,
) -> FitState:
    """Call `estimate` on the fitted items, and return its state on the observed ones.

    `item_blocks="auto"` is a correction, so only MAP applies it. Blocks that it finds are kept only
    if they raise the likelihood and lower AIC, since items that rise at the same discrete rank can
    look like a block too.
    """
    requested = specification.item_blocks
    is_automatic = requested == "auto" and options.method == "map"
    given = [] if requested is None else _find_anchored_blocks(specification, problem)
    if requested is not None and requested != "auto":
        given += find_block_indices(specification, problem, requested)

    def estimate_design(found: Sequence[IntArray]) -> FitState:
        if not given and not found:
            return estimate(specification, problem, options)
        design = build_item_design(specification, problem, [*given, *found])
        state = estimate(specification, collapse_problem(problem, design), options)
        return _expand_state(state, design, problem)

    plain, coding = estimate_design([]), problem.responses.coding
    if not is_automatic:
        return plain
    is_free = ~specification.find_anchored_items(coding)
    found = block_detection.find_candidate_blocks(problem.patterns, coding.n_categories, is_free)
    if not found:
        return plain
    state = estimate_design(found)
    confirmed = [indices for indices in _find_confirmed_blocks(state) if is_free[indices].all()]
    if not confirmed:
        return plain
    state = state if len(confirmed) == len(found) else estimate_design(confirmed)
    gain = state.record.log_likelihood - plain.record.log_likelihood
    added_count = state.record.parameter_count - plain.record.parameter_count
    return state if gain > max(added_count, 0) else plain


def _find_anchored_blocks(specification: AnySpecification, problem: Problem) -> list[IntArray]:
    """Return those blocks of the anchors' fit that the data have whole."""
    items = problem.responses.items
    blocks = [block for block in specification.anchored_blocks if set(block) <= set(items)]
    block_indices = [np.array([items.index(item) for item in block]) for block in blocks]
    return [indices for indices in block_indices if _has_complete_row(problem, indices)]


def _has_complete_row(problem: Problem, indices: IntArray) -> bool:
    return bool(problem.patterns.weights @ (problem.patterns.codes[:, indices].min(axis=1) >= 0))


def find_block_indices(
    specification: AnySpecification, problem: Problem, blocks: BlockNames
) -> list[IntArray]:
    """Check the user's blocks against the data, and return their items' indices."""
    coding, block_indices = problem.responses.coding, []
    for block in blocks:
        if block in specification.anchored_blocks:
            continue
        name = f"[{format_values(block)}]"
        if absent := [item for item in block if item not in coding.items]:
            raise ValueError(
                f"`item_blocks` names {format_values(absent)}, but the items that can be fitted "
                f"are {format_values(coding.items)}."
            )
        if anchored := [item for item in block if item in specification.anchored_items]:
            raise ValueError(
                f"`item_blocks` names {format_values(anchored)}, which `anchors` holds fixed. "
                "Leave them out of one of the two."
            )
        if nominal := [item for item in block if item in coding.nominal]:
            raise ValueError(
                f"`item_blocks` names {format_values(nominal)}, but `nominal` items have no sum."
            )
        indices = np.array([coding.items.index(item) for item in block])
        sum_count = (coding.n_categories[indices] - 1).sum() + 1
        limits.require_at_most(sum_count, limits.MAX_CATEGORIES, f"sums of the block {name}")
        if not _has_complete_row(problem, indices):
            raise ValueError(f"No row answers all of {name}, so `item_blocks` cannot join them.")
        block_indices.append(indices)
    return block_indices


def build_item_design(
    specification: AnySpecification, problem: Problem, block_indices: Sequence[IntArray]
) -> ItemDesign:
    """Unless the model makes every item rise with the class, a block's items are oriented alike."""
    coding = problem.responses.coding
    codes = problem.patterns.codes
    weights = problem.patterns.weights
    blocks = []
    for indices in block_indices:
        is_reversed = np.zeros(len(indices), bool)
        is_anchored = coding.items[indices[0]] in specification.anchored_items
        if not (specification.has_order_constraint or is_anchored):
            is_reversed = block_detection.find_reversed_items(codes[:, indices], weights)
        blocks.append(
            ItemBlock.from_codes(indices, is_reversed, coding.n_categories, codes, weights)
        )
    return ItemDesign(coding, tuple(blocks))


def collapse_problem(problem: Problem, design: ItemDesign) -> Problem:
    return problem.with_responses(design.collapse_responses(problem.responses))


@cache_on_state
def _collapse_state(state: FitState) -> FitState:
    design = state.scorer.item_design
    assert design is not None
    problem = state.problem and collapse_problem(state.problem, design)
    return replace(state, scorer=state.scorer.collapse_items(), problem=problem)


def collapse_state(state: FitState) -> FitState:
    """Return the state on the fitted items, which are independent given the component."""
    return state if state.scorer.item_design is None else _collapse_state(state)


def _expand_state(state: FitState, design: ItemDesign, observed: Problem) -> FitState:
    """The log-likelihood becomes that of the answers, with partly answered blocks included."""
    fitted = state.require_problem()
    problem = fitted.with_responses(restore_items(fitted.responses, observed.responses))
    scorer, record = state.scorer.expand_items(design), state.record
    scores = scorer.score_patterns(problem.patterns, by_component=True)
    fitted_scores = state.scorer.score_patterns(fitted.patterns, by_component=True)
    shift = float(
        problem.patterns.weights @ scores.log_likelihood
        - fitted.patterns.weights @ fitted_scores.log_likelihood
    )
    record = replace(
        record,
        log_likelihood=record.log_likelihood + shift,
        objective=record.objective + shift,
        history=tuple(value + shift for value in record.history),
        runs=tuple(run._replace(objective=run.objective + shift) for run in record.runs),
        parameter_count=record.parameter_count + sum(b.parameter_count for b in design.blocks),
        person_count=problem.person_count,
    )
    return replace(state, scorer=scorer, problem=problem, record=record)


def _find_confirmed_blocks(state: FitState) -> list[IntArray]:
    """Return the item indices of those blocks of the fit that it confirms."""
    patterns, design = state.require_problem().patterns, state.scorer.item_design
    assert design is not None
    membership = state.scorer.score_patterns(patterns, by_component=True).membership
    confirmed = []
    for block, sum_table in design.iter_sum_tables(state.scorer.collapse_items().table):
        sums = block.compute_sums(patterns.codes)
        rows = np.flatnonzero(sums >= 0)
        rows = rows[:: max(len(rows) // block_detection.MAX_ROWS, 1)]
        codes = patterns.codes[rows]
        likelihoods = sum_table[sums[rows]] * np.exp(block.compute_log_conditionals(codes))[:, None]
        if block_detection.is_block_confirmed(
            block.compute_oriented_codes(codes),
            patterns.weights[rows],
            membership[rows],
            likelihoods,
        ):
            confirmed.append(block.indices)
    return confirmed
