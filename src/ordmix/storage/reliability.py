"""The saved form of a `ReliabilityRecord`. JSON has no NaN, so an undefined value is null."""

from typing import Any

import numpy as np

from ordmix.analysis.reliability import summarize_reliability
from ordmix.common.array_types import FloatArray
from ordmix.estimation.reliability_record import ReliabilityRecord
from ordmix.estimation.state import FitState
from ordmix.storage.arrays import decode_array
from ordmix.storage.schema_v2 import Reliability


def encode_reliability(state: FitState) -> dict[str, Any]:
    def encode_values(values: Any) -> Any:
        return np.where(np.isnan(values), np.array(None), values).tolist()

    record = summarize_reliability(state)
    return {name: encode_values(value) for name, value in record._asdict().items()}


def decode_reliability(saved: Reliability | None, class_count: int) -> ReliabilityRecord | None:
    if saved is None:
        return None

    def decode_values(values: Any, *shape: int) -> FloatArray:
        array = np.array(values, float)
        decode_array(np.nan_to_num(array).tolist(), *shape)  # validates the shape
        return array

    alpha, marginal = decode_values([saved.alpha, saved.marginal], 2).tolist()
    return ReliabilityRecord(
        alpha,
        marginal,
        decode_array(saved.retest_table, class_count, class_count),
        decode_values(saved.information, class_count),
        decode_values(saved.score_ranges, 2, class_count),
        saved.has_percent_scores,
    )
