"""One row for each rank: its usual scores, its information, and what it masters."""

import pandas as pd

from ordmix.analysis.can_do import DEFAULT_THRESHOLD, compute_mastery, describe_step
from ordmix.analysis.item_labels import format_item
from ordmix.analysis.reliability import summarize_reliability
from ordmix.common.array_types import IntArray
from ordmix.estimation.state import FitState


def describe_ranks(state: FitState, threshold: float = DEFAULT_THRESHOLD) -> pd.DataFrame:
    """See `Result.describe_ranks`."""
    mastery, record = compute_mastery(state, threshold), summarize_reliability(state)
    coding, rank_indices = state.coding, range(len(state.classes))

    def format_steps(steps: IntArray) -> str:
        items = (format_item(coding, coding.items[index]) for index in mastery.item_indices[steps])
        answers = (describe_step(state, mastery, step) for step in steps)
        pairs = zip(items, answers, strict=True)
        return "; ".join(f"{item} ({answer})" if answer else item for item, answer in pairs)

    prefix = "percent" if record.has_percent_scores else "score"
    columns = {
        f"{prefix}_lower": record.score_ranges[0],
        f"{prefix}_upper": record.score_ranges[1],
        "information": record.information,
        "newly_mastered": [format_steps(mastery.select_new_steps(index)) for index in rank_indices],
        "next_to_master": [
            format_steps(mastery.select_next_steps(index)) for index in rank_indices
        ],
    }
    return pd.DataFrame(columns, state.classes)
