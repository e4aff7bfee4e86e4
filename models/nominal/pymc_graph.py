"""The prior and the table of nominal items, in PyMC."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from ordmix.models.composite import CompositeMeasurement
from ordmix.models.nominal.measurement import NominalMeasurement
from ordmix.models.nominal.mixed_items import ORDINAL_DIM


def build_pymc_table(measurement: NominalMeasurement, class_dim: str) -> Any:
    """Create `probabilities`: a Dirichlet for each item and class, stacked by (category, class)."""
    items = measurement.has_category.nonzero()[0]
    shape = len(items), measurement.shape[2]
    pseudo_counts = measurement.pseudo_counts[items, None]

    def logp(value: Any) -> Any:
        density = (pseudo_counts * pt.log(value)).sum() + measurement.log_normalizer
        return pt.switch(pt.isnan(density), -np.inf, density)

    def draw_probabilities(rng: Any, size: Any) -> Any:
        draws = rng.gamma(1 + pseudo_counts, size=(*(size or ()), *shape))
        starts = items.searchsorted(np.arange(measurement.shape[0]))
        return draws / np.add.reduceat(draws, starts, axis=-2)[..., items, :]

    uniform = measurement.initialize_estimate().table[measurement.has_category]
    probabilities = pm.CustomDist(
        "probabilities",
        logp=logp,
        random=draw_probabilities,
        support_point=lambda rv, size: pt.as_tensor(uniform),
        signature="->({},{})".format(*shape),
        default_transform=ItemSoftmax(measurement),
        dims=("nominal_category", class_dim),
    )
    return pt.zeros(measurement.shape)[measurement.has_category.nonzero()].set(probabilities)


def build_mixed_table(measurement: Any, build_ordinal: Callable[..., Any], class_dim: str) -> Any:
    """Build the table of `add_nominal_items`. `build_ordinal` takes a submodel and `item_dim`."""
    if not isinstance(measurement, CompositeMeasurement):
        return build_ordinal(measurement, item_dim="item")
    ordinal, nominal = (cast(Any, part.submodel) for part in measurement.parts)
    tables = build_ordinal(ordinal, item_dim=ORDINAL_DIM), build_pymc_table(nominal, class_dim)
    combined = pt.zeros(measurement.shape)
    for part, table in zip(measurement.parts, tables, strict=True):
        combined = combined[part.items, : part.category_count].set(table)
    return combined


class ItemSoftmax(Transform):  # type: ignore[misc]
    """Between (category, class) probabilities and the coordinates of `NominalMeasurement`."""

    name = "logits"

    def __init__(self, measurement: NominalMeasurement) -> None:
        self.measurement = measurement
        self.items, self.categories = measurement.has_category.nonzero()

    def forward(self, value: Any, *_: Any) -> Any:
        rows = np.flatnonzero(self.categories > 0)
        logits = pt.log(value[rows] / value[rows - self.categories[rows]])
        return pt.specify_shape(logits.ravel(), self.measurement.size)

    def backward(self, value: Any, *_: Any) -> Any:
        return pt.exp(self._compute_log_probabilities(value))

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return self._compute_log_probabilities(value).sum()

    def _compute_log_probabilities(self, x: Any) -> Any:
        shape, is_free = self.measurement.shape, self.categories > 0
        padding = np.where(self.measurement.has_category[:, :, None], np.zeros(shape), -1e30)
        cells = self.items[is_free], self.categories[is_free]
        logits = pt.as_tensor(padding)[cells].set(x.reshape((int(is_free.sum()), shape[2])))
        return pt.special.log_softmax(logits, axis=1)[self.items, self.categories]
