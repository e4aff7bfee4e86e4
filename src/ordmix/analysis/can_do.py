"""The can-do chart: the rank at which each item, or each step of a graded item, is mastered."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from ordmix.analysis.item_labels import build_item_info, format_step
from ordmix.analysis.profiles import build_profile_frame
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.formatting import format_plural
from ordmix.estimation.state import FitState

DEFAULT_THRESHOLD = 0.65


@dataclass(frozen=True, eq=False)
class Mastery:
    """The steps of all items, in item order. An item's step k is category k or above."""

    threshold: float
    item_indices: IntArray  # (step,)
    category_indices: IntArray  # (step,), from 1
    probabilities: FloatArray  # (step, rank)

    @cached_property
    def is_mastered(self) -> BoolArray:
        """Shape (step, rank). The tolerance keeps an exact tie with the threshold."""
        return self.probabilities >= self.threshold - 1e-12

    @cached_property
    def first_rank_indices(self) -> IntArray:
        """Shape (step,): the lowest rank that masters the step, or the rank count if none does."""
        is_mastered = self.is_mastered
        return np.where(is_mastered.any(axis=1), is_mastered.argmax(axis=1), is_mastered.shape[1])

    def select_new_steps(self, rank_index: int) -> IntArray:
        """Return each item's highest step that is first mastered at this rank, easiest first."""
        steps = np.flatnonzero(self.first_rank_indices == rank_index)[::-1]
        return self._sort_one_per_item(steps, rank_index)

    def select_next_steps(self, rank_index: int) -> IntArray:
        """Return the unmastered steps that the nearest higher rank masters, easiest first.

        If no higher rank masters any, they are the steps that no rank masters.
        """
        first = self.first_rank_indices
        nearest = first[first > rank_index].min(initial=self.probabilities.shape[1])
        return self._sort_one_per_item(np.flatnonzero(first == nearest), rank_index)

    def _sort_one_per_item(self, steps: IntArray, rank_index: int) -> IntArray:
        """Keep each item's first entry in `steps`, and sort by descending probability."""
        steps = steps[np.unique(self.item_indices[steps], return_index=True)[1]]
        order: IntArray = np.argsort(-self.probabilities[steps, rank_index], kind="stable")
        return steps.take(order)


def check_threshold(threshold: object) -> float:
    if isinstance(threshold, bool) or not isinstance(threshold, Real):
        raise TypeError(f"`threshold` must be a number, such as 0.65, not {threshold!r}.")
    if not 0 < float(threshold) < 1:
        raise ValueError(f"`threshold` must lie between 0 and 1, such as 0.65, not {threshold!r}.")
    return float(threshold)


def require_ordered_classes(state: FitState, feature: str) -> None:
    if not state.specification.has_ordered_classes:
        raise ValueError(
            f"{feature} needs ordered ranks, but this model's "
            f"{format_plural(state.specification.class_name)} have no order. Fit `LatentRank`."
        )


def compute_mastery(state: FitState, threshold: float = DEFAULT_THRESHOLD) -> Mastery:
    require_ordered_classes(state, "A can-do table")
    items, steps = state.coding.has_category[:, 1:].nonzero()
    probabilities = build_profile_frame(state, "boundary").to_numpy()
    return Mastery(check_threshold(threshold), items, steps + 1, probabilities)


def build_can_do_table(
    state: FitState, threshold: float = DEFAULT_THRESHOLD, by_step: bool = False
) -> pd.DataFrame:
    """See `Result.build_can_do_table`."""
    mastery, coding = compute_mastery(state, threshold), state.coding
    first = mastery.first_rank_indices
    info = build_item_info(state).iloc[mastery.item_indices]
    first_ranks = state.scorer.get_class_names(
        np.where(first < len(state.classes), first, -1), info.index
    )
    columns = {
        f"p_{name}": column
        for name, column in zip(state.classes, mastery.probabilities.T, strict=True)
    }
    table = info.assign(first_rank=first_ranks.array, **columns)
    if by_step:
        pairs = zip(mastery.item_indices, mastery.category_indices, strict=True)
        steps = pd.Index([coding.categories[item][index] for item, index in pairs], name="step")
        return table.set_index(steps, append=True)
    is_highest = mastery.category_indices == coding.n_categories[mastery.item_indices] - 1
    return pd.DataFrame(table[is_highest]).reindex(build_item_info(state).index)


def describe_step(state: FitState, mastery: Mastery, step: int) -> str:
    """Return the answers that reach a graded item's step, or "" for a binary item."""
    item, coding = int(mastery.item_indices[step]), state.coding
    if coding.categories[item] == (0, 1):
        return ""
    answer = format_step(coding, item, int(mastery.category_indices[step]))
    return f"score {answer}" if answer[:1].isdigit() else answer
