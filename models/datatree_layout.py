"""How answers and profiles are named in a DataTree and in the PyMC model."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ordmix.common.array_types import IntArray
from ordmix.data import Coding, Responses
from ordmix.inference.cumulative import to_boundaries


class ProfileLayout(NamedTuple):
    """`table[cells]` is the variable `profiles`, whose leading dimensions are `axes`.

    They are item and category if all items have the same categories. Otherwise they are one
    dimension, `response`, with labels such as "Q1:3".
    """

    cells: tuple[IntArray, IntArray]
    axes: tuple[pd.Index, ...]

    @classmethod
    def from_coding(cls, coding: Coding) -> ProfileLayout:
        scale = coding.categories[0]
        if all(set(codes) == set(scale) for codes in coding.categories):
            indices = np.array([[codes.index(c) for c in scale] for codes in coding.categories])
            axes = pd.Index(coding.items, name="item"), pd.Index(scale, name="category")
            return cls((np.arange(len(indices))[:, None], indices), axes)
        pairs = zip(coding.items, coding.categories, strict=True)
        names = [f"{item}:{code}" for item, codes in pairs for code in codes]
        item, category = coding.has_category.nonzero()
        return cls((item, category), (pd.Index(names, name="response"),))


def compute_boundary_values(coding: Coding, table: Any) -> Any:
    """Return the variable `boundaries`, from a NumPy or PyTensor (..., item, category, class)."""
    item, step = coding.has_category[:, 1:].nonzero()
    return to_boundaries(table)[..., item, step, :]


def build_observed_data(responses: Responses) -> xr.DataArray:
    """The category numbers of everyone who answered anything, with -1 for a blank."""
    rows = responses.n_answered > 0
    coords = {
        "person": responses.ids.to_flat_index()[rows].to_numpy(),
        "item": pd.Index(responses.items).to_numpy(),
    }
    return xr.DataArray(responses.codes[rows], coords, ("person", "item"), name="answers")
