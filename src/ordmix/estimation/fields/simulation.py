"""Simulating people from a biclustering model that has not been fitted."""

from typing import Any

import numpy as np

from ordmix.common import limits
from ordmix.common.validation import check_count
from ordmix.estimation.simulation import Simulation, build_default_coding, simulate_people
from ordmix.inference.cumulative import to_table
from ordmix.models.fields.specification import BiclusteringArguments
from ordmix.models.problem import build_numbered_classes


def simulate_fields(
    model: BiclusteringArguments,
    n_people: int,
    n_items: int | None,
    n_categories: int,
    proportions: Any,
    random_seed: int | None,
) -> Simulation:
    if model.n_ranks is None or model.n_fields is None or model.fields is not None:
        raise ValueError(
            f"`simulate` needs `n_ranks` and `n_fields`, and no `fields`, but this is {model!r}. "
            "To simulate from estimates, call a fit's `simulate`."
        )
    rank_count, field_count = model.n_ranks, model.n_fields
    item_count = 5 * field_count if n_items is None else n_items
    check_count("n_items", item_count, minimum=field_count, maximum=limits.MAX_ITEMS)
    check_count("n_categories", n_categories, minimum=2, maximum=limits.MAX_CATEGORIES)
    fields = np.arange(item_count) * field_count // item_count
    # Abilities and difficulties at even steps over 6 logits, and thresholds over 2.4.
    ability = 6 * (np.arange(rank_count) + 0.5) / rank_count
    difficulty = 6 * (fields[:, None, None] + 0.5) / field_count
    steps = 2.4 * (np.arange(1, n_categories) / n_categories - 0.5)[:, None]
    sizes = np.full(item_count, n_categories)
    table = to_table(1 / (1 + np.exp(difficulty + steps - ability)), sizes)
    ranks, coding = build_numbered_classes(rank_count, "rank"), build_default_coding(sizes, first=0)
    return simulate_people(coding, ranks, table, proportions, n_people, random_seed)
