"""The summary of a test's precision, which a saved model keeps because it needs the fitted rows."""

from typing import NamedTuple

from ordmix.common.array_types import FloatArray


class ReliabilityRecord(NamedTuple):
    """A value that is undefined for the model or the data is NaN."""

    alpha: float
    marginal: float
    retest_table: FloatArray  # (class, class): the joint distribution of two sittings' assignments
    information: FloatArray  # (class,): the mean Fisher information about a standard normal ability
    score_ranges: FloatArray  # (2, class): the usual total scores
    has_percent_scores: bool  # whether those are percentages, as people took different items
