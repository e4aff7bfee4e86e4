"""What charts and reports read from a model selection."""

from collections.abc import Sequence
from typing import Protocol

import pandas as pd

from ordmix.estimation.state import StateHolder

CRITERIA = {
    "bic": "BIC",
    "aic": "AIC",
    "aicc": "AICc",
    "adjusted_bic": "adjusted BIC",
    "caic": "CAIC",
    "icl": "ICL",
    "cv": "cross-validation",
    "labels": "held-out labels",
}


class SelectionView(Protocol):
    """The part of `ordmix.Selection` that the layers below `selection` use."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def criterion(self) -> str: ...

    @property
    def note(self) -> str | None: ...

    @property
    def fits(self) -> Sequence[StateHolder]: ...

    @property
    def best(self) -> StateHolder: ...


def get_criterion_label(criterion: str) -> str:
    """Return the criterion's name for a heading or an axis."""
    name = CRITERIA[criterion]
    return name[0].upper() + name[1:]
