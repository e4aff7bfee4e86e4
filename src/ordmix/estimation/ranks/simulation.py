"""Simulating people from a latent rank model that has not been fitted."""

from typing import Any

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.validation import check_count, reject_unused_arguments
from ordmix.data import Coding
from ordmix.estimation.simulation import Simulation, build_default_coding, simulate_people
from ordmix.inference.cumulative import to_table
from ordmix.models.problem import build_numbered_classes
from ordmix.models.rank.anchors import Anchors
from ordmix.models.rank.specification import RankArguments


def simulate_ranks(
    model: RankArguments,
    n_people: int,
    profiles: Any,
    proportions: Any,
    n_items: int | None,
    n_categories: int | None,
    random_seed: int | None,
) -> Simulation:
    if profiles is None:
        if model.n_ranks is None:
            raise ValueError("`simulate` needs `n_ranks` or `profiles`, as in `LatentRank(3)`.")
        sizes = np.full(check_count("n_items", n_items or 20), n_categories or 2)
        check_count("n_categories", sizes[0], minimum=2, maximum=limits.MAX_CATEGORIES)
        coding = build_default_coding(sizes, first=0)
        table = _build_logistic_table(sizes, model.n_ranks)
    else:
        reject_unused_arguments(
            "when `profiles` is given", n_items=n_items, n_categories=n_categories
        )
        if not isinstance(profiles, pd.DataFrame):
            profiles = pd.DataFrame(profiles, build_default_coding([2] * len(profiles), 0).items)
        given = Anchors.from_source(profiles)
        given.check_profiles(model.n_ranks or given.rank_count, model.monotone)
        coding = Coding(given.items, tuple(codes or (0, 1) for codes in given.categories))
        table = given.build_table(coding)
    ranks = build_numbered_classes(table.shape[-1], "rank")
    return simulate_people(coding, ranks, table, proportions, n_people, random_seed)


def _build_logistic_table(n_categories: IntArray, n_ranks: int) -> FloatArray:
    """Items of assorted difficulty and slope, answered by ranks at even steps of ability."""
    rng = np.random.default_rng(len(n_categories))
    ability = 3.6 * ((np.arange(n_ranks) + 0.5) / n_ranks - 0.5)
    slope = rng.uniform(0.9, 1.9, (len(n_categories), 1, 1))
    steps = 2.4 * (np.arange(1, n_categories[0]) / n_categories[0] - 0.5)[:, None]
    difficulty = rng.uniform(-1.0, 1.0, slope.shape) + steps
    return to_table(1 / (1 + np.exp(slope * (difficulty - ability))), n_categories)
