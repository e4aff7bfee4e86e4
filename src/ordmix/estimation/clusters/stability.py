"""Whether classes replicate: fits to two random halves of the people, compared on all of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log, iter_greedy_matches
from ordmix.estimation.clusters.calibration import Calibration, Candidate
from ordmix.estimation.clusters.stacking import apply_temperature
from ordmix.estimation.folds import split_patterns
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState, Optimum
from ordmix.inference.class_prior import compute_class_probabilities
from ordmix.inference.em import EMRun, StoppingCriteria
from ordmix.inference.initialization import Initializer
from ordmix.inference.kernels.e_step import compute_memberships
from ordmix.inference.kernels.patterns import Patterns

_MAX_SPLITS = 3
_CONCLUSIVE_RANGE = (0.5, 0.9)  # a mean ARI outside it needs no further split
_HALF_STOP = StoppingCriteria(tolerance=0.1, max_passes=100)
_MAX_ALTERNATIVE_MODES = 2
_ACCURACY_MARGIN = 0.02  # by which the stated accuracy may exceed the halves' agreement


class Stability(NamedTuple):
    """Means over the splits."""

    ari: float  # the adjusted Rand index of the two fits' assignments, floored at 0
    agreement: float  # the share of people with the same class in both, once classes are matched


def measure_stability(state: FitState, random_seed: int | None) -> Stability:
    """Refit the model of `state`, which has an `optimum`, to halves of its people."""
    optimum, class_count = state.optimum, len(state.classes)
    assert optimum is not None
    if class_count == 1:
        return Stability(1.0, 1.0)
    responses, patterns = optimum.problem.responses, optimum.problem.patterns
    rng, results = np.random.default_rng(random_seed), []
    for _ in range(_MAX_SPLITS):
        assignments = []
        for fold in split_patterns(responses, state.require_problem().patterns, 2, rng):
            weights = np.bincount(patterns.of_row[fold.rows], fold.training_weights, len(patterns))
            indices = np.flatnonzero(weights)
            if not len(indices):
                return Stability(0.0, 1 / class_count)
            half = patterns.take_patterns(indices, weights[indices])
            assignments.append(_classify_by_half(optimum, half, state.record.method == "map", rng))
        cells = assignments[0] * class_count + assignments[1]
        counts = np.bincount(cells, patterns.weights, class_count**2).reshape(class_count, -1)
        results.append((compute_adjusted_rand_index(counts), _compute_matched_fraction(counts)))
        ari, agreement = np.mean(results, axis=0)
        if not _CONCLUSIVE_RANGE[0] < ari < _CONCLUSIVE_RANGE[1]:
            break
    return Stability(max(float(ari), 0.0), float(agreement))


def compute_adjusted_rand_index(counts: FloatArray) -> float:
    """The ARI of a table of people by their class in each of two clusterings."""
    return compute_ari_from_sizes((counts, counts.sum(1), counts.sum(0)), float(counts.sum()))


def compute_ari_from_sizes(sizes: Sequence[FloatArray], self_pairs: float) -> float:
    """The ARI from the `sizes` of a table's cells, of its rows and of its columns.

    `self_pairs` is the weight of the pairs of a person with themselves, which do not count.
    """
    both, first, second = (float((values**2).sum()) - self_pairs for values in sizes)
    expected = first * second / max(float(sizes[0].sum()) ** 2 - self_pairs, 1e-300)
    maximum = (first + second) / 2
    return (both - expected) / (maximum - expected) if maximum > expected else 1.0


def limit_stated_accuracy(state: FitState, agreement: float) -> FitState:
    """Soften the memberships, if they claim more than two independent fits agree on.

    Where the classes are real, such fits differ only on people near a boundary, and so agree more
    often than either is right.
    """
    patterns, proportions = state.require_problem().patterns, state.proportions
    scores = compute_log(state.scored.scores.membership) - np.log(proportions)

    def compute_accuracy(log_scale: float) -> float:
        membership = apply_temperature(scores, np.exp(log_scale), proportions)
        return float(np.average(membership.max(axis=1), weights=patterns.weights))

    lower, upper = -8.0, 0.0
    if compute_accuracy(upper) <= agreement + _ACCURACY_MARGIN:
        return state
    # No temperature states less than the largest class's share, at which all rows are in it.
    target = max(agreement, (compute_accuracy(upper) + 3 * proportions.max()) / 4)
    for _ in range(14):
        middle = (lower + upper) / 2
        lower, upper = (lower, middle) if compute_accuracy(middle) > target else (middle, upper)
    calibration = Calibration(
        (Candidate.from_model(state.scorer.logits, proportions),),
        np.exp([[lower]]),
        np.ones((1, 1)),
        1.0,
        0.0,
        proportions,
        proportions,
        np.arange(len(proportions)),
        np.zeros(len(proportions)),
    )
    return replace(state, scorer=replace(state.scorer, calibration=calibration))


def _classify_by_half(
    optimum: Optimum, half: Patterns, use_prior: bool, rng: np.random.Generator
) -> IntArray:
    """Assign every pattern, without its label, by the best of a few fits to `half`.

    The starts are the whole data's best optima, which a half's own search would have to beat, and
    two that owe nothing to the other half.
    """
    mixture = optimum.specification.build_mixture(optimum.problem, half, use_prior)
    initializer, fitted = Initializer(mixture), optimum.state.measurement
    modes = [optimum.state, *optimum.alternative_modes[:_MAX_ALTERNATIVE_MODES]]
    starts = [mixture.e_step(mode.measurement, initializer.structural).counts for mode in modes]
    starts += [initializer.initialize_by_score(), initializer.initialize_randomly(rng)]
    best = None
    with np.errstate(all="ignore"):  # a trial step may overflow; the line search then rejects it
        for counts in starts:
            best_objective = -np.inf if best is None else best.objective
            run = EMRun(mixture, counts, fitted, initializer.structural)
            run.run_iterations(_HALF_STOP, best_objective, _HALF_STOP.tolerance)
            best = run.state if best is None or run.objective > best_objective else best
    assert best is not None
    patterns = optimum.problem.patterns
    prior = compute_class_probabilities(best.structural.parameters, patterns.group_design)
    scores = compute_memberships(patterns.packed, best.measurement.table, prior)
    return find_most_probable(scores.membership)


def _compute_matched_fraction(counts: FloatArray) -> float:
    """Match the classes greedily, largest cell first, which is optimal if they mostly agree."""
    return float(sum(counts[pair] for pair in iter_greedy_matches(counts)) / counts.sum())
