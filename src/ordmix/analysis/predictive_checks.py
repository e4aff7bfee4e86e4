"""Posterior predictive checks: statistics of the data and of replicates for the same people."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.membership_uncertainty import compute_credible_interval
from ordmix.analysis.profiles import compute_profile_values
from ordmix.analysis.replication import iter_replicates
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.estimation.state import FitState

MAX_CELLS = 500_000  # larger data are checked on a random sample of the people
MAX_PAIRED_ITEMS = 300  # and with more items, the pairs among the most answered
_MIN_PAIR_COUNT = 10  # people who answered both items of a pair


class PredictiveChecks(NamedTuple):
    """Tables of `observed`, `expected`, `lower`, `upper` and `p_value`.

    `p_value` is the proportion of replicates above the data, with ties counting half.
    """

    scores: pd.DataFrame  # the proportion of people with each total score
    categories: pd.DataFrame  # the proportion of an item's answers in each category
    pairs: pd.DataFrame  # the correlation of two items, which tests local independence


def compute_predictive_checks(
    state: FitState, n_replicates: int = 200, prob: float = 0.9, seed: int | None = 0
) -> PredictiveChecks:
    rng = np.random.default_rng(seed)
    coding = state.coding
    patterns = state.require_problem().patterns
    people = _sample_people(patterns.weights, max(MAX_CELLS // len(coding.items), 2_000), rng)
    observed = patterns.codes[people]
    statistics = _Statistics(observed >= 0, coding.scores)
    draws = np.linspace(0, len(state.scorer.table) - 1, n_replicates).astype(int)
    replicates = iter_replicates(state.scorer, patterns, people, draws, rng)
    rows = [statistics(observed), *map(statistics, replicates)]
    totals, frequencies, correlations = (np.array(part) for part in zip(*rows, strict=True))

    values: FloatArray = np.unique(totals.round(6))
    indices: IntArray = values.searchsorted(totals.round(6))
    proportions = np.array([np.bincount(row, minlength=len(values)) for row in indices]) / len(
        people
    )
    categories, names = compute_profile_values(state.coding, frequencies[..., None], "category")
    items = np.array(coding.items, object)[statistics.paired]
    pairs = pd.MultiIndex.from_arrays([items[i] for i in statistics.pairs], names=["item", "other"])
    scores = _build_check_table(proportions, pd.Index(values, name="total_score"), prob)
    return PredictiveChecks(
        scores.iloc[:0] if coding.is_nominal.all() else scores,
        _build_check_table(categories[..., 0], names, prob),
        _build_check_table(correlations, pairs, prob),
    )


def _sample_people(weights: FloatArray, maximum: int, rng: np.random.Generator) -> IntArray:
    """Sample patterns systematically. Integer `weights` up to `maximum` give each person once."""
    total = weights.sum()
    size = max(min(round(total), maximum), 1)
    return weights.cumsum().searchsorted((np.arange(size) + rng.uniform(0.1, 0.9)) * total / size)


class _Statistics:
    """Total scores, category proportions and pairwise correlations, over the answered cells."""

    def __init__(self, answered: BoolArray, scores: FloatArray) -> None:
        self.answered, self.scores = answered, scores
        self.offsets = np.arange(len(scores)) * scores.shape[1]
        self.paired = np.sort(np.argsort(-answered.sum(axis=0), kind="stable")[:MAX_PAIRED_ITEMS])
        self.paired = self.paired[scores[self.paired].any(axis=1)]  # nominal items have no scores
        self.mask = answered[:, self.paired].astype(float)
        self.pair_counts = self.mask.T @ self.mask
        self.pairs = np.triu(self.pair_counts >= _MIN_PAIR_COUNT, k=1).nonzero()

    def __call__(self, codes: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        cells = codes + self.offsets
        values = self.scores.ravel()[cells] * self.answered
        counts = np.bincount(cells[self.answered], minlength=self.scores.size)
        proportions = (
            counts.reshape(self.scores.shape) / np.maximum(self.answered.sum(axis=0), 1)[:, None]
        )

        x, n = values[:, self.paired], np.maximum(self.pair_counts, 1)
        means = x.T @ self.mask / n
        variances = np.maximum((x * x).T @ self.mask / n - means**2, 1e-12)
        correlations = (x.T @ x / n - means * means.T) / np.sqrt(variances * variances.T)
        return values.sum(axis=1), proportions, correlations[self.pairs]


def _build_check_table(values: FloatArray, index: pd.Index, prob: float) -> pd.DataFrame:
    observed, replicates = values[0], values[1:]
    lower, upper = (
        compute_credible_interval(replicates, prob) if len(index) else (observed, observed)
    )
    p_value = (np.sign((replicates - observed).round(12)).mean(axis=0) + 1) / 2
    columns = {"observed": observed, "expected": replicates.mean(axis=0)}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper, "p_value": p_value}, index)
