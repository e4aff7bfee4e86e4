"""Cross-validation folds, whose unit is the person."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.validation import check_count
from ordmix.data import CovariateCoding, Responses
from ordmix.inference.correspondence import compute_pattern_order
from ordmix.inference.kernels.patterns import Patterns
from ordmix.models.problem import to_patterns

_MAX_PERSON_COUNT = 1e9  # people; NumPy's limit for drawing without replacement


class Fold(NamedTuple):
    """Some rows of the data, with the weight of each that is fitted and that is held out."""

    rows: IntArray
    training_weights: FloatArray
    held_out_weights: FloatArray


def count_pattern_frequencies(
    responses: Responses, patterns: Patterns
) -> tuple[IntArray, IntArray] | None:
    """A row that shows each pattern, and its number of people; None if weights are not counts."""
    if not responses.has_count_weights:
        return None
    rows = np.empty(len(patterns), np.int64)
    rows[patterns.of_row] = np.arange(len(responses))
    frequencies = patterns.weights.astype(np.int64)
    return rows[frequencies > 0], frequencies[frequencies > 0]


def make_stratified_folds(
    responses: Responses,
    covariates: CovariateCoding | None,
    n_folds: int,
    random_seed: int | None,
    labelled_only: bool = False,
) -> list[Fold]:
    """Assign the people to folds, stratified by label.

    Whole-number weights count people, who are assigned individually, as repeated rows are. With
    any other weights each row is one person. A singleton label is never held out.
    The people of one primary sampling unit stay together, unless they hold all of a label.
    """
    check_count("n_folds", n_folds, minimum=2)
    names = pd.Index([]) if responses.labels is None else responses.labels.categories
    patterns, rng = to_patterns(responses, names, covariates), np.random.default_rng(random_seed)
    folds = split_patterns(responses, patterns, n_folds, rng, labelled_only)
    if (filled_count := sum(fold.held_out_weights.any() for fold in folds)) < n_folds:
        raise ValueError(f"`n_folds` is {n_folds}, but only {filled_count} people can be held out.")
    return folds


def split_patterns(
    responses: Responses,
    patterns: Patterns,
    fold_count: int,
    rng: np.random.Generator,
    labelled_only: bool = False,
) -> list[Fold]:
    """`make_stratified_folds` for responses that are already packed. A fold may be empty."""
    counted = count_pattern_frequencies(responses, patterns)
    has_units = responses.survey_design is not None and responses.survey_design.psu is not None
    if counted is not None and not has_units and counted[1].sum() < _MAX_PERSON_COUNT:
        (rows, frequencies), unit_weights = counted, np.ones(1)
    else:
        rows = np.flatnonzero(responses.frequencies)
        rows = rows[np.lexsort([responses.frequencies[rows], patterns.of_row[rows]])]
        frequencies, unit_weights = np.ones(len(rows), np.int64), responses.frequencies[rows]
    # The patterns' own order depends on the codes, and on the order of the items.
    positions = np.argsort(compute_pattern_order(patterns))[patterns.of_row[rows]]
    order = np.argsort(positions, kind="stable")
    rows, frequencies = rows[order], frequencies[order]
    unit_weights = np.broadcast_to(unit_weights, len(rows))[order]

    strata = patterns.labels
    if patterns.label_table is not None:
        strata = np.append(patterns.label_table.argmax(axis=1), -1)[strata]
    strata = strata[patterns.of_row[rows]]
    held_out_counts, assigned_count = np.zeros((fold_count, len(rows)), np.int32), 0
    unit_folds = _assign_sampling_units(responses, rows, positions[order], fold_count, rng)
    for stratum in np.unique(strata[strata >= 0] if labelled_only else strata):
        members = np.flatnonzero(strata == stratum)
        remaining_counts = frequencies[members]
        if (total := int(remaining_counts.sum())) == 1 and stratum >= 0:
            continue
        if unit_folds is not None and np.ptp(unit_folds[members]):
            held_out_counts[unit_folds[members], members] = remaining_counts
        elif total == len(members):
            fold_numbers = (assigned_count + rng.permutation(total)) % fold_count
            held_out_counts[fold_numbers, members] = 1
        else:
            for offset in range(fold_count):
                size = (total + fold_count - 1 - offset) // fold_count
                fold_counts = rng.multivariate_hypergeometric(remaining_counts, size)
                held_out_counts[(assigned_count + offset) % fold_count, members] = fold_counts
                remaining_counts = remaining_counts - fold_counts
        assigned_count += total
    return [
        Fold(rows, (frequencies - fold_counts) * unit_weights, fold_counts * unit_weights)
        for fold_counts in held_out_counts
    ]


def _assign_sampling_units(
    responses: Responses,
    rows: IntArray,
    positions: IntArray,
    fold_count: int,
    rng: np.random.Generator,
) -> IntArray | None:
    """Return each row's fold by its primary sampling unit, if there are enough units.

    Units are numbered by the `positions` of their rows' patterns, not by their first rows.
    """
    if (design := responses.survey_design) is None or design.psu is None:
        return None
    keys = [key[rows] for key in (design.strata, design.psu) if key is not None]
    units = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
    if (unit_count := int(units.max()) + 1) < 2 * fold_count:
        return None
    unit_numbers = np.bincount(units, np.sqrt(positions)).argsort(kind="stable").argsort()
    return (rng.permutation(unit_count) % fold_count)[unit_numbers[units]]


def select_weighted_rows(responses: Responses, rows: IntArray, weights: FloatArray) -> Responses:
    """Return one side of a fold: those of its `rows` whose `weights` are positive."""
    return replace(responses.take(rows[weights > 0]), weights=weights[weights > 0])
