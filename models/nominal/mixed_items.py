"""Nominal items beside the items of another measurement submodel."""

import numpy as np
import pandas as pd

from ordmix.data import Coding
from ordmix.inference.mixture import Submodel
from ordmix.models.composite import CompositeMeasurement
from ordmix.models.nominal.measurement import NominalMeasurement
from ordmix.models.problem import build_boundary_names
from ordmix.models.variables import Variable

#: The dimension of the ordinal items, where they are not all the items.
ORDINAL_DIM = "ordinal_item"


def select_ordinal_items(coding: Coding) -> Coding:
    """Return the coding of the items that are not nominal, of which there must be one."""
    if not coding.nominal:
        return coding
    if coding.is_nominal.all():
        raise ValueError(
            "Every item is `nominal`, and this model needs an ordinal one. "
            "Use ordmix.LatentClass, or the command `ordmix classes`."
        )
    return coding.select(coding.items[j] for j in np.flatnonzero(~coding.is_nominal))


def add_nominal_items(
    ordinal: Submodel, coding: Coding, class_count: int, smoothing: float | None
) -> Submodel:
    """Extend the submodel of `select_ordinal_items(coding)` to all the items."""
    if not coding.nominal:
        return ordinal
    nominal = NominalMeasurement(coding.n_categories[coding.is_nominal], class_count, smoothing)
    return CompositeMeasurement(
        [
            (ordinal, np.flatnonzero(~coding.is_nominal)),
            (nominal, np.flatnonzero(coding.is_nominal)),
        ]
    )


def declare_nominal_variables(coding: Coding, classes: pd.Index) -> list[Variable]:
    """Declare the variable of a `NominalMeasurement` on all the items of `coding`."""
    categories = build_boundary_names(coding, slice(None)).rename("nominal_category")
    return [Variable("probabilities", (categories, classes), "probability", is_probability=True)]
