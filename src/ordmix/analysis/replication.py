"""The people of a posterior as ArviZ counts them, and answers simulated for them."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from ordmix.common import limits
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.posterior_state import select_draws
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitState
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.random_draws import draw_classes
from ordmix.models.datatree_layout import build_observed_data

_PRIOR_BATCH_BYTES = 16e6


class PersonIndex(NamedTuple):
    """Every row with an answer. A row with the frequency weight n is repeated n times."""

    pattern_indices: IntArray  # (person,)
    answers: xr.DataArray  # (person, item)

    @classmethod
    def from_state(cls, state: FitState) -> Self:
        responses, patterns = state.responses, state.require_problem().patterns
        is_answered = responses.n_answered > 0
        counts = responses.frequencies[is_answered]
        counts = counts if responses.has_count_weights else np.sign(counts)
        limits.require_memory(counts.sum() * (responses.n_items + 64), "One term for each person")
        rows = np.repeat(np.arange(len(counts)), counts.astype(int))
        return cls(patterns.of_row[is_answered][rows], build_observed_data(responses)[rows])

    def expand_patterns(self, values: FloatArray) -> xr.DataArray:
        """Give each person the value of their pattern."""
        coords = {"person": self.answers["person"]}
        return xr.DataArray(values[self.pattern_indices], coords, "person")


def iter_replicates(
    scorer: Scorer,
    patterns: Patterns,
    pattern_indices: IntArray,
    draw_indices: IntArray,
    rng: np.random.Generator,
) -> Iterator[IntArray]:
    """For each draw, yield answers (person, item), given the patterns' labels and covariates.

    An item that a pattern lacks is missing in its replicates too.
    """
    groups = patterns.packed.groups[pattern_indices]
    missing_mask = -(patterns.codes[pattern_indices] < 0).astype(np.int8)
    byte_count = 8 * len(draw_indices) * len(patterns.group_design) * scorer.table.shape[-1]
    batch_count = min(math.ceil(byte_count / _PRIOR_BATCH_BYTES), len(draw_indices))
    for batch in np.array_split(draw_indices, batch_count):
        batch_scorer = select_draws(scorer, batch)
        for draw, prior in enumerate(batch_scorer.compute_prior(patterns)):
            components = draw_classes(prior[groups], rng)
            yield batch_scorer.draw_codes(components, rng, draw) | missing_mask
