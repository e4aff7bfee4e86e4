"""The tables that `LABEL_TABLE_OPTIONS` ask for."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import pandas as pd

from ordmix.api.result import Result
from ordmix.common.validation import check_count, reject_unused_arguments
from ordmix.data import Responses
from ordmix.data.option_syntax import parse_mapping, select_column


def check_label_options(options: Namespace, data: Responses) -> None:
    """Refuse bad values before the fit."""
    if options.suspect_labels and data.labels is None:
        reject_unused_arguments("without `labels`", suspect_labels=True)
    if options.n_rows is not None:
        check_count("n_rows", options.n_rows)
    if options.n_items is None:
        reject_unused_arguments("without `n_items`", costs=options.costs)
    else:
        check_count("n_items", options.n_items, maximum=data.n_items)
    _parse_costs(options.costs, data)


def compute_label_tables(
    result: Result, options: Namespace, data: Responses
) -> dict[str, pd.DataFrame]:
    """Return each table under the stem of its file's name."""
    tables = {}
    if options.suspect_labels:
        tables["suspect_labels"] = result.find_suspect_labels()
    if options.n_rows is not None:
        tables["rows_to_label"] = result.suggest_rows_to_label(options.n_rows)
    if options.n_items is not None:
        item_count = min(options.n_items, len(result.coding.items))
        tables["selected_items"] = result.select_items(
            item_count, _parse_costs(options.costs, data)
        )
    return tables


def _parse_costs(text: str | None, data: Responses) -> dict[Hashable, Any] | None:
    if text is None:
        return None
    if (mapping := parse_mapping(text)) is None:
        raise ValueError(f"`costs` must look like 'Q1=5;Q2=20', not {text!r}.")
    given = {select_column(name, data.items, "costs"): cost for name, cost in mapping.items()}
    return dict.fromkeys(data.items, 1.0) | given
