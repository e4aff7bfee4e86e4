"""The user's own columns in the tables of people and of items."""

import pandas as pd

from ordmix.data import Coding, Responses


def insert_kept_columns(table: pd.DataFrame, responses: Responses) -> pd.DataFrame:
    """Put the kept columns first. One named like a result, such as `rank`, becomes `rank_kept`."""
    if responses.kept_columns is None:
        return table
    columns = {
        f"{name}_kept" if name in table.columns else name: column.array
        for name, column in responses.kept_columns.items()
        if name != responses.ids.name
    }
    results = {name: column.array for name, column in table.items()}
    return pd.DataFrame(columns | results, index=table.index)


def format_value_labels(coding: Coding) -> list[str | None]:
    """Return each item's value labels as "1 = Never, 2 = Often", or None if it has none."""
    return [
        ", ".join(f"{code} = {label}" for code, label in coding.value_labels.get(item, {}).items())
        or None
        for item in coding.items
    ]
