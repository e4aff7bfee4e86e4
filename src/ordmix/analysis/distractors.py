"""Who chooses each option of a multiple-choice item."""

import numpy as np
import pandas as pd

from ordmix.analysis.classical import build_key_mask
from ordmix.analysis.items import (
    compute_classical_statistics,
)
from ordmix.common.numerics import cast_integral_counts, divide_or_default
from ordmix.estimation.state import FitState
from ordmix.inference.group_sums import sum_by_answer


def build_distractor_table(state: FitState) -> pd.DataFrame:
    scored, coding = state.scored, state.coding
    if (choices := scored.responses.choices) is None:
        raise ValueError(
            "These answers were not scored by a key, so they have no options. Read the chosen "
            "options with `ordmix.read_responses(..., key=...)`."
        )
    is_key = build_key_mask(coding)
    weighted = np.nan_to_num(scored.membership) * scored.responses.frequencies[:, None]
    counts = sum_by_answer(choices, weighted, is_key.shape[1])
    chosen = counts.sum(axis=2)
    shares = divide_or_default(counts, counts.sum(axis=1, keepdims=True))
    columns = {
        "is_key": is_key,
        "n_chosen": cast_integral_counts(chosen),
        "share": divide_or_default(chosen, chosen.sum(axis=1, keepdims=True)),
        "rest_correlation": compute_classical_statistics(state).options[0],
        **{f"share_{name}": shares[:, :, r] for r, name in enumerate(state.classes)},
    }
    offered = {item: coding.options.get(item, ()) for item in coding.items}
    exists = np.arange(is_key.shape[1]) < np.array([*map(len, offered.values())])[:, None]
    pairs = [(item, option) for item, options in offered.items() for option in options]
    index = pd.MultiIndex.from_tuples(pairs, names=["item", "option"])
    return pd.DataFrame({name: values[exists] for name, values in columns.items()}, index)
