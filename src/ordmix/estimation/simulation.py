"""Drawing people from a table of answer probabilities."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.validation import check_count
from ordmix.data import Coding, Responses
from ordmix.estimation.state import FitState
from ordmix.inference.random_draws import draw_answers, draw_classes


class Simulation(NamedTuple):
    """Simulated people: their `answers`, a column per item, and their true `classes`."""

    answers: pd.DataFrame
    classes: pd.Series


def simulate_people(
    coding: Coding,
    classes: pd.Index,
    table: FloatArray,
    proportions: Any,
    n_people: int,
    random_seed: int | None,
) -> Simulation:
    """Draw people from a table by class; `proportions` None means equal ones."""
    _check_size(n_people, coding)
    equal = np.full(len(classes), 1 / len(classes))
    shares = equal if proportions is None else np.asarray(proportions, float)
    if shares.shape != equal.shape or not (shares.min() >= 0 and abs(shares.sum() - 1) < 0.01):
        raise ValueError(f"`proportions` must be {len(classes)} shares that sum to 1.")
    rng = np.random.default_rng(random_seed)
    class_indices = draw_classes(np.broadcast_to(shares, (n_people, len(shares))), rng)
    return _decode_answers(coding, draw_answers(table, class_indices, rng), classes[class_indices])


def simulate_from_fit(state: FitState, n_people: int, random_seed: int | None) -> Simulation:
    """Draw each person's component, their answers given it, and then their class."""
    _check_size(n_people, state.coding)
    scorer, rng, shares = state.scorer, np.random.default_rng(random_seed), state.proportions
    if scorer.class_map is not None:
        shares = scorer.mean_baseline
    indices = draw_classes(np.broadcast_to(shares, (n_people, len(shares))), rng)
    codes = scorer.draw_codes(indices, rng)
    if scorer.class_map is not None:
        indices = draw_classes(scorer.class_map[indices], rng)
    return _decode_answers(state.coding, codes, state.classes[indices])


def _check_size(n_people: int, coding: Coding) -> None:
    check_count("n_people", n_people, maximum=limits.MAX_ROWS)
    limits.require_memory(20 * n_people * len(coding.items), "Simulating")


def _decode_answers(coding: Coding, codes: IntArray, true_classes: pd.Index) -> Simulation:
    answers = Responses.from_codes(codes, coding).to_frame()
    for item, key in coding.key.items():  # a keyed item is answered with one of its options
        correct = coding.get_correct_options(item)
        wrong = next((option for option in coding.options[item] if option not in correct), None)
        answers[item] = answers[item].map({1: key, 0: wrong})
    for item, cuts in coding.cuts.items():  # and a measurement with a value in its category
        values = [*cuts, cuts[-1] + (np.ptp(cuts) / len(cuts) or abs(cuts[-1]) or 1)]
        answers[item] = answers[item].map(dict(enumerate(values, start=1)))
    return Simulation(answers, pd.Series(true_classes))


def build_default_coding(n_categories: Iterable[int], first: int) -> Coding:
    """Items Q1, Q2, ..., whose codes count up from `first`."""
    categories = tuple(tuple(range(first, first + size)) for size in n_categories)
    return Coding(tuple(f"Q{j + 1}" for j in range(len(categories))), categories)
