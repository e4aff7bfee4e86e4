"""Tests answered by people of continuous ability, and a literal transcription of the curves."""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special


class SimulatedTest(NamedTuple):
    answers: pd.DataFrame
    abilities: np.ndarray

    def get_ranks(self, rank_count):
        """The quantile bands of a standard normal ability, from 1."""
        return 1 + (special.ndtr(self.abilities) * rank_count).astype(int)


def simulate_test(person_count, category_counts=(2,) * 20, seed=0, mean=0.0, blank=0.0):
    """The graded response model. The items depend on `category_counts` alone."""
    item_rng, rng = np.random.default_rng(len(category_counts)), np.random.default_rng(seed)
    abilities, columns = mean + rng.normal(size=person_count), {}
    for index, count in enumerate(category_counts):
        thresholds = item_rng.normal(0, 0.8) + np.linspace(-2, 2, count + 1)[1:-1]
        latent = item_rng.lognormal(0.2, 0.3) * abilities + rng.logistic(size=person_count)
        columns[f"Q{index + 1}"] = np.searchsorted(thresholds, latent)
    answers = pd.DataFrame(columns)
    if blank:
        answers = answers.mask(rng.random(answers.shape) < blank)
    return SimulatedTest(answers, abilities)


def compute_item_table(abilities, log_slope_coefficients, mean_threshold, log_gaps):
    """One item's (category, node) probabilities, from the formulas of docs/ranks.md."""
    levels = [0.0]
    for lower, upper in pairwise(abilities):
        percentile = NormalDist().cdf((lower + upper) / 2)
        log_slope = log_slope_coefficients[0] + sum(
            value * math.sqrt(2) * math.cos(math.pi * order * percentile) / order
            for order, value in enumerate(log_slope_coefficients[1:], start=1)
        )
        levels.append(levels[-1] + (upper - lower) * math.exp(log_slope))
    thresholds = -np.cumsum([0.0, *np.exp(log_gaps)])
    thresholds += mean_threshold - thresholds.mean()
    central = levels[len(levels) // 4 : len(levels) - len(levels) // 4]
    boundaries = special.expit(thresholds[:, None] + levels - np.mean(central))
    return -np.diff(boundaries, axis=0, prepend=1.0, append=0.0)
