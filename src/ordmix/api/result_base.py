"""The base of `Result`'s groups of methods."""

from typing import Any

import pandas as pd

from ordmix.common.exceptions import emit_warning
from ordmix.data import Responses, as_responses
from ordmix.data.encoding.options import Absent
from ordmix.estimation.parameter_table import ParameterTable
from ordmix.estimation.scoring import ScoredResponses
from ordmix.estimation.state import FitState


class ResultBase:
    """Holds the `FitState`, and has no public member. Each direct subclass adds one topic."""

    def __init__(self, state: FitState) -> None:
        self._state = state

    def _score_optional(self, data: Any, covariates: Any, absent: Absent) -> ScoredResponses | None:
        """Score `data`, or return None, which stands for the fitted rows."""
        if data is not None:
            return self._state.scorer.score_data(data, covariates=covariates, absent=absent)
        if covariates is not None:
            raise ValueError("`covariates` has no effect without `data`, the people they describe.")
        return None

    def _encode_optional(self, data: Any, absent: Absent) -> Responses:
        """Encode `data`, or return the fitted rows if it is None."""
        if data is None:
            return self._state.responses
        return as_responses(data, coding=self._state.coding, absent=absent)


def copy_table(table: ParameterTable) -> pd.DataFrame:
    """Emit the table's warning, and return a frame that the caller may modify."""
    if table.warning is not None:
        emit_warning(table.warning)
    return table.frame.copy()
