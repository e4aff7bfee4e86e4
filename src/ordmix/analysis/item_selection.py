"""A few items that classify nearly as well as all of them, by greedy forward selection."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.validation import get_held_out_folds
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_values
from ordmix.common.numerics import compute_log
from ordmix.common.validation import check_count
from ordmix.data import Coding
from ordmix.estimation.block_estimation import collapse_state
from ordmix.estimation.clusters.calibration import Candidate
from ordmix.estimation.clusters.features import ItemFeatures
from ordmix.estimation.clusters.label_validation import count_confusion
from ordmix.estimation.clusters.records import HeldOutFold
from ordmix.estimation.clusters.ridge_logit import fit_ridge_logits
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState
from ordmix.inference.class_prior import softmax

_MAX_ROWS = 3_000  # of each kind, labelled and unlabelled; an accuracy is then good to 0.01
_MIN_COMPLETE_ROWS = 100  # that answered a whole short form, for it to be judged on real answers
_PENALTY = 1.0  # a standard normal prior on each coefficient


def select_items(state: FitState, item_count: int, costs: Any) -> pd.DataFrame:
    """See `Result.select_items`."""
    coding, state = state.coding, state.point_estimate
    check_count("n_items", item_count, maximum=len(coding.items))
    if len(state.classes) < 2:
        raise ValueError("`select_items` needs a model with at least 2 classes to tell apart.")
    item_costs = _validate_costs(costs, coding)
    folds = get_held_out_folds(state) if state.problem is not None else ()
    if folds and np.count_nonzero(state.require_problem().label_counts) > 1:
        order, results = _select_by_labels(state, folds, item_count, item_costs)
    else:
        order, results = _select_by_model(state, item_count, item_costs)
    index = pd.Index([coding.items[j] for j in order], name="item")
    table = pd.DataFrame(results, index, ["accuracy", "log_loss"])
    if costs is None:
        return table
    return table.assign(cost=item_costs[order], total_cost=item_costs[order].cumsum())


def _validate_costs(costs: Any, coding: Coding) -> FloatArray:
    if costs is None:
        return np.ones(len(coding.items))
    if isinstance(costs, Mapping | pd.Series):
        costs = dict(costs)
        if absent := [item for item in coding.items if item not in costs]:
            raise ValueError(
                f"`costs` has no value for {format_values(absent)}. Give every item one."
            )
        costs = [costs[item] for item in coding.items]
    values = pd.to_numeric(pd.Series(costs, dtype=object), errors="coerce").to_numpy(float)
    if len(values) != len(coding.items) or not ((values > 0) & np.isfinite(values)).all():
        raise ValueError(
            f"`costs` must be {len(coding.items)} positive numbers, by item or in order, "
            f"not {format_values(pd.Series(costs, dtype=object))}."
        )
    return values


def _select_by_labels(
    state: FitState, folds: tuple[HeldOutFold, ...], item_count: int, costs: FloatArray
) -> tuple[list[int], FloatArray]:
    """Imitate the classifier of all items, which also gives the unlabelled rows a target.

    Each fold selects its own items, without its labels, so the results allow for the choice.
    """
    problem = collapse_state(state).require_problem()
    patterns, responses, rng = problem.patterns, state.responses, np.random.default_rng(0)
    is_labelled = patterns.labels[patterns.of_row] >= 0
    rows = np.concatenate(
        [
            rng.permutation(np.flatnonzero(kind & (responses.frequencies > 0)))[:_MAX_ROWS]
            for kind in (is_labelled, ~is_labelled)
        ]
    )
    indices = patterns.of_row[rows]
    codes = responses.codes[rows]
    weights = responses.frequencies[rows]
    labels, is_labelled = problem.label_probabilities[patterns.labels[indices]], is_labelled[rows]
    likelihood = labels / np.maximum(problem.label_counts, 1e-300)
    likelihood /= likelihood.max(axis=1, keepdims=True)
    design = patterns.group_design[patterns.packed.groups[indices]]

    sums, all_targets = np.zeros((item_count, 3)), []
    for fold in folds:
        fractions = np.zeros(len(patterns))
        fractions[fold.indices] = fold.weights / patterns.weights[fold.indices]
        held_out = weights * fractions[indices]
        targets = fold.calibration.pool_candidates(patterns.codes[indices], design)
        all_targets.append(np.where(is_labelled[:, None], labels, targets))
        steps = _iter_logit_steps(codes, all_targets[-1], weights - held_out, state.coding, costs)
        for totals, (_, probabilities) in zip(sums, steps, strict=False):
            correct = count_confusion(probabilities, likelihood, held_out).trace()
            loss = -held_out @ compute_log(np.vecdot(probabilities, likelihood))
            totals += correct, loss, held_out.sum()
    steps = _iter_logit_steps(codes, np.mean(all_targets, axis=0), weights, state.coding, costs)
    return [item for item, _ in islice(steps, item_count)], sums[:, :2] / sums[:, 2:]


def _iter_logit_steps(
    codes: IntArray, targets: FloatArray, weights: FloatArray, coding: Coding, costs: FloatArray
) -> Iterator[tuple[int, FloatArray]]:
    """Yield each added item, and every row's probabilities under a logit on the items so far."""
    weights, sizes = np.maximum(weights, 0.0), coding.n_categories
    indicators = ItemFeatures.from_codes(codes, weights, sizes, np.ones(len(sizes), bool))
    indicator_matrix = indicators.build_matrix(codes)
    squares, chosen = indicator_matrix**2, list[int]()
    probabilities = np.tile(weights @ targets / weights.sum(), (len(codes), 1))
    while len(chosen) < len(sizes):
        # One diagonal Newton step's gain, less what noise alone would give, for each feature.
        residuals = targets - probabilities
        gradients = indicator_matrix.T @ (weights[:, None] * residuals)
        noise = squares.T @ (weights[:, None] * residuals**2)
        curvature = squares.T @ (weights[:, None] * probabilities * (1 - probabilities)) + _PENALTY
        gains = np.bincount(indicators.items, ((gradients**2 - noise) / curvature).sum(axis=1))
        chosen.append(_choose_item(gains, costs, chosen))

        matrix = indicator_matrix[:, np.isin(indicators.items, chosen)]
        coefficients = fit_ridge_logits(
            matrix, targets, weights[None], np.array([_PENALTY]), is_cross_entropy=True
        )[0]
        probabilities = softmax(coefficients[:, 0] + matrix @ coefficients[:, 1:].T)
        yield chosen[-1], probabilities


def _choose_item(gains: FloatArray, costs: FloatArray, chosen: list[int]) -> int:
    """The largest gain for its cost; once nothing gains, the least loss."""
    values = np.where(gains > 0, gains / costs, gains * costs)
    values[chosen] = -np.inf
    return int(values.argmax())


def _select_by_model(
    state: FitState, item_count: int, costs: FloatArray
) -> tuple[list[int], FloatArray]:
    """Select on people simulated from the fit, and judge on the real ones or on others."""
    scorer, rng = state.scorer, np.random.default_rng(0)
    prior, class_map = scorer.mean_baseline, scorer.class_matrix
    components = prior.cumsum().searchsorted(rng.random(2 * _MAX_ROWS) * prior.sum())
    codes, targets = scorer.draw_codes(components, rng), class_map[components]
    if scorer.item_design is None:  # the posterior has the true class's mean, and less noise
        full = Candidate(compute_log(scorer.table), np.log(prior)[None])
        targets = softmax(full.compute_scores(codes, np.empty((len(codes), 0)))) @ class_map

    def compute_loss(joint: FloatArray, rows: slice) -> float:
        by_class = joint @ class_map
        log_probabilities = compute_log(by_class) - compute_log(by_class.sum(axis=1))[:, None]
        return -float(np.vdot(targets[rows], log_probabilities)) / _MAX_ROWS

    training, test = slice(_MAX_ROWS), slice(_MAX_ROWS, None)
    joint, chosen, results = np.tile(prior, (len(codes), 1)), list[int](), []
    for _ in range(item_count):
        losses = [
            compute_loss(joint[training] * table[column], training)
            for table, column in zip(scorer.table, codes[training].T, strict=True)
        ]
        gains = compute_loss(joint[training], training) - np.array(losses)
        chosen.append(item := _choose_item(gains, costs, chosen))
        joint = joint * scorer.table[item, codes[:, item]]
        joint /= joint.sum(axis=1, keepdims=True)
        results.append(
            _evaluate_on_real_rows(state, chosen)
            or _compare_memberships(joint[test] @ class_map, targets[test], np.ones(_MAX_ROWS))
        )
    return chosen, np.array(results)


def _evaluate_on_real_rows(state: FitState, items: list[int]) -> tuple[float, float] | None:
    """Score the people who answered all of `items` by those alone; None if they are too few."""
    if state.problem is None:
        return None
    responses = state.responses
    rows = np.flatnonzero(
        (responses.codes[:, items] >= 0).all(axis=1) & (responses.frequencies > 0)
    )
    if responses.frequencies[rows].sum() < _MIN_COMPLETE_ROWS:
        return None
    rows = rows[:: max(len(rows) // _MAX_ROWS, 1)]
    sample = replace(responses.take(rows), labels=None)
    codes = np.full_like(sample.codes, -1)
    codes[:, items] = sample.codes[:, items]
    patterns = state.scorer.pack_responses(replace(sample, codes=codes))
    short = state.scorer.score_patterns(patterns).membership[patterns.of_row]
    full = state.scored.scores.membership[state.problem.patterns.of_row[rows]]
    return _compare_memberships(short, full, responses.frequencies[rows])


def _compare_memberships(
    short: FloatArray, full: FloatArray, weights: FloatArray
) -> tuple[float, float]:
    """The accuracy and log loss of `short` that are expected, given the memberships `full`."""
    is_right = full[np.arange(len(full)), find_most_probable(short)]
    losses = -np.vecdot(full, compute_log(short))
    return float(np.average(is_right, weights=weights)), float(np.average(losses, weights=weights))
