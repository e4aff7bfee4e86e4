"""Simulated repeats of the test: the source of consistency, information and usual scores.

A simulated person is a fitted row, drawn by weight. They keep that row's blanks and covariates, and
get a mixture component from its posterior. Their answers are then drawn afresh for each sitting.
"""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.estimation.state import FitState
from ordmix.inference.kernels.patterns import Patterns, pack_patterns
from ordmix.inference.random_draws import draw_classes

SITTING_COUNT = 4  # which gives six pairs of sittings for each person
_MAX_PERSON_COUNT = 10_000  # the Monte Carlo standard error of consistency is then about 0.003
_MIN_PERSON_COUNT = 2_000
_MAX_CELL_COUNT = 2_000_000


class RetestSample(NamedTuple):
    """Arrays with a row for each person and sitting, in the order (sitting, person)."""

    components: IntArray  # (row,)
    codes: IntArray  # (row, item), with no blanks
    is_answered: BoolArray  # (row, item)
    patterns: Patterns  # of the answered cells
    membership: FloatArray  # (row, class)


def simulate_retests(state: FitState) -> RetestSample:
    """Simulate from a point estimate, with a fixed seed. Without rows, nothing is left blank."""
    scorer, rng, category_counts = state.scorer, np.random.default_rng(0), state.coding.n_categories
    person_count = _MAX_CELL_COUNT // (SITTING_COUNT * len(category_counts))
    person_count = min(max(person_count, _MIN_PERSON_COUNT), _MAX_PERSON_COUNT)
    if state.problem is None:
        is_answered = np.ones((person_count, len(category_counts)), bool)
        design = np.zeros((person_count, len(scorer.logits) - 1))
        prior = state.proportions if scorer.class_map is None else scorer.mean_baseline
        posterior = np.tile(prior, (person_count, 1))
    else:
        patterns = state.problem.patterns
        cumulative = patterns.weights.cumsum()
        quantiles = (np.arange(person_count) + 0.5) / person_count
        selected = np.searchsorted(cumulative / cumulative[-1], quantiles)
        distinct, inverse = np.unique(selected, return_inverse=True)
        subset = patterns.take_patterns(distinct)
        posterior = scorer.score_patterns(subset, by_component=True).membership
        posterior = posterior[subset.of_row[inverse]]
        is_answered = patterns.codes[selected] >= 0
        design = patterns.group_design[patterns.packed.groups[selected]]

    components = np.tile(draw_classes(posterior, rng), SITTING_COUNT)
    is_answered, design = (np.tile(array, (SITTING_COUNT, 1)) for array in (is_answered, design))
    codes = scorer.draw_codes(components, rng)
    retests = pack_patterns(np.where(is_answered, codes, -1), category_counts, None, None, design)
    membership = scorer.score_patterns(retests).membership[retests.of_row]
    return RetestSample(components, codes, is_answered, retests, membership)
