"""The coding and the table of answer probabilities that a user gives."""

from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value
from ordmix.data import Coding


def parse_profiles(profiles: Any) -> tuple[Coding, FloatArray]:
    by_item: dict[Any, Any] = {}
    try:
        if isinstance(profiles, pd.DataFrame):
            for (item, category), row in zip(profiles.index, profiles.to_numpy(), strict=True):
                by_item.setdefault(item, {})[category] = row
        else:
            by_item = dict(profiles)
        rows = [np.array(list(categories.values()), float) for categories in by_item.values()]
        table = np.stack([np.pad(x, [(0, max(map(len, rows)) - len(x)), (0, 0)]) for x in rows])
    except AttributeError, TypeError, ValueError:
        raise ValueError(
            "`profiles` must be a table by (item, category) with a column for each class, or "
            "{item: {category: [a probability for each class]}}."
        ) from None
    for item, item_table in zip(by_item, table, strict=True):
        if not (item_table.min() >= 0 and np.abs(item_table.sum(axis=0) - 1).max() < 0.01):
            raise ValueError(
                f"The `profiles` of item {format_value(item)} must be probabilities that sum to 1 "
                f"in each class, but their sums are {item_table.sum(axis=0).round(3).tolist()}."
            )
    items = tuple(by_item)
    return Coding(items, tuple(tuple(by_item[item]) for item in items), nominal=items), table
