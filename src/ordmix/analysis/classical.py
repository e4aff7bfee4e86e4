"""Classical item statistics, which need no model, and the reversed items that they reveal.

A person's *rest score* is the mean of their other answers, each measured from its item's mean.
With complete answers it correlates as the total of the other items does. With blanks it is not
moved by how many items a person saw, or by how hard they were.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordmix.analysis.flags import ITEM_RATE
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.numerics import compute_critical_z, divide_or_default
from ordmix.data import Coding
from ordmix.estimation.scoring import ScoredResponses
from ordmix.inference.group_sums import sum_by_answer, sum_by_row

_MAX_ROUNDS = 10


class RestScoreSums(NamedTuple):
    """The rest scores of those who gave each answer, (item, category)."""

    counts: FloatArray
    total: FloatArray
    squares: FloatArray

    def compute_correlation(self, values: FloatArray) -> FloatArray:
        """With a value for each answer, (..., item, category)."""
        n, total = self.counts.sum(axis=-1), self.total.sum(axis=-1)
        values = values - divide_or_default((self.counts * values).sum(axis=-1), n)[..., None]
        own = (self.counts * values**2).sum(axis=-1)
        rest = self.squares.sum(axis=-1) - divide_or_default(total**2, n)
        scale = np.sqrt(np.where(np.minimum(own, rest) > 1e-12 * n, own * rest, 0.0))
        return divide_or_default((self.total * values).sum(axis=-1), scale).clip(-1, 1)

    def z(self, values: FloatArray) -> FloatArray:
        """The correlation in standard errors from none, or 0 if there is no correlation."""
        return np.nan_to_num(self.compute_correlation(values) * np.sqrt(self.counts.sum(axis=-1)))


def compute_rest_scores(
    codes: IntArray, weights: FloatArray, centred: FloatArray, answers: IntArray, own: FloatArray
) -> RestScoreSums:
    """Tabulate by `answers` (the codes, or the chosen options), each worth `own` in the total."""
    is_scored = np.broadcast_to(centred.any(axis=1, keepdims=True), centred.shape)  # not nominal
    total, n_answered = sum_by_row(codes, np.dstack([centred, is_scored])).T
    share = divide_or_default(np.ones(len(codes)), n_answered - 1, 0.0)
    mean = total * share
    terms = np.column_stack([np.sign(share), mean, share, mean**2, mean * share, share**2])
    sums = sum_by_answer(answers, terms * weights[:, None], own.shape[1])
    counts, m, s, mm, ms, ss = np.moveaxis(sums, 2, 0)
    return RestScoreSums(counts, m - own * s, mm - 2 * own * ms + own**2 * ss)


def get_score_range(coding: Coding) -> tuple[FloatArray, FloatArray]:
    """Each item's lowest score, and the distance from there to its highest."""
    lowest = coding.scores[:, 0]
    return lowest, coding.scores[np.arange(len(lowest)), coding.n_categories - 1] - lowest


def compute_unit_scores(coding: Coding) -> FloatArray:
    """Scores that run from 0 to 1 on every item, (item, category)."""
    lowest, span = get_score_range(coding)
    return divide_or_default(coding.scores - lowest[:, None], span[:, None], 0.0).clip(0, 1)


class ClassicalStatistics:
    """The statistics of some people's answers, given how many gave each, (item, category)."""

    def __init__(self, scored: ScoredResponses, counts: FloatArray) -> None:
        self.responses, self.patterns, _ = scored
        coding = self.responses.coding
        self.scores, self.n_answered = coding.scores, counts.sum(axis=1)
        self.difficulty = divide_or_default(
            (counts * compute_unit_scores(coding)).sum(axis=1), self.n_answered * ~coding.is_nominal
        )
        means = divide_or_default((counts * self.scores).sum(axis=1), self.n_answered, 0.0)
        self.centred = self.scores - means[:, None]
        rest = self._compute_rest_scores(self.centred)
        self.item_rest = rest.compute_correlation(self.scores)
        self.signs, rest = self._find_item_signs(rest)
        self.reversed: BoolArray = rest.z(self.scores) < -compute_critical_z(ITEM_RATE)

    def _compute_rest_scores(self, centred: FloatArray) -> RestScoreSums:
        codes = self.patterns.codes
        return compute_rest_scores(codes, self.patterns.weights, centred, codes, centred)

    def _find_item_signs(self, rest: RestScoreSums) -> tuple[FloatArray, RestScoreSums]:
        """Negate the reversed items, so that they do not bias the rest scores of any item.

        Each round negates the item with the lowest z, and the candidates that correlate with it.
        The majority of the items determines the direction of the scale.
        """
        codes, signs = self.patterns.codes, np.ones(len(self.scores))
        for _ in range(_MAX_ROUNDS):
            z = signs * rest.z(self.scores)
            if not (candidates := z < -compute_critical_z(ITEM_RATE)).any():
                break
            worst, oriented = z.argmin(), signs[:, None] * self.centred
            values = np.append(oriented[worst], 0.0)[codes[:, worst]] * self.patterns.weights
            products = sum_by_answer(codes, values[:, None], oriented.shape[1])[..., 0] * oriented
            signs[candidates & (products.sum(axis=1) >= 0)] *= -1
            signs *= -1 if signs.sum() < 0 else 1
            rest = self._compute_rest_scores(signs[:, None] * self.centred)
        return signs, rest

    @cached_property
    def options(self) -> tuple[FloatArray, FloatArray]:
        """How choosing each option correlates with the rest score, and its z: (item, option)."""
        responses = self.responses
        assert responses.choices is not None
        is_key = build_key_mask(responses.coding)
        centred = self.signs[:, None] * self.centred
        own = np.where(is_key, centred[:, 1:2], centred[:, :1])
        rest = compute_rest_scores(
            responses.codes, responses.frequencies, centred, responses.choices, own
        )
        chosen = np.eye(is_key.shape[1])[:, None, :]
        return rest.compute_correlation(chosen).T, rest.z(chosen).T

    def suggest_keys(self) -> "pd.Series[Any]":
        """The distractor that goes with high rest scores, and does so more than the key does."""
        coding, (_, z) = self.responses.coding, self.options
        is_key = build_key_mask(coding)
        suggested = pd.Series([None] * len(z), dtype=object)
        for j in coding.get_item_indices(coding.key):
            options, best = coding.options[coding.items[j]], z[j].argmax()
            threshold = (
                0.0 if self.reversed[j] else compute_critical_z(ITEM_RATE / max(len(options), 2))
            )
            if z[j, best] > threshold and not is_key[j, best]:
                suggested[j] = options[best]
        return suggested


def build_key_mask(coding: Coding) -> BoolArray:
    """Where each keyed item's right option stands, (item, option)."""
    mask = np.zeros((len(coding.items), max(map(len, coding.options.values()))), bool)
    for j, item in zip(coding.get_item_indices(coding.key), coding.key, strict=True):
        mask[j, list(map(coding.options[item].index, coding.get_correct_options(item)))] = True
    return mask
