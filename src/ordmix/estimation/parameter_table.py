"""The layout of tables of estimates, such as the `parameters` of a fit or a posterior."""

from collections.abc import Container, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import OrdmixWarning
from ordmix.models.variables import Variable

ESTIMATE_COLUMNS = ("estimate", "std_error", "lower", "upper")


class ParameterTable(NamedTuple):
    frame: pd.DataFrame
    warning: OrdmixWarning | None = None  # why standard errors are missing, if they are


def select_reported(variables: Iterable[Variable], present: Container[str]) -> list[Variable]:
    """Return those `variables` that have rows in `parameters`, and whose names are `present`."""
    return [variable for variable in variables if variable.reported_as and variable.name in present]


def build_parameter_frame(variables: Iterable[Variable], *columns: FloatArray) -> pd.DataFrame:
    """Index `columns` by (parameter, level). A level on two dimensions is "first:second"."""
    rows = [
        (variable.reported_as, level[0] if len(level) == 1 else ":".join(map(str, level)))
        for variable in variables
        for level in product(*variable.axes)
    ]
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "level"])
    return build_estimate_table(index, *columns)


def build_estimate_table(
    index: pd.Index,
    estimate: FloatArray,
    std_error: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
) -> pd.DataFrame:
    columns = [np.ravel(values) for values in (estimate, std_error, lower, upper)]
    return pd.DataFrame(dict(zip(ESTIMATE_COLUMNS, columns, strict=True)), index)
