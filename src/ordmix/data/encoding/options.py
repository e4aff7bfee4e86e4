"""The reading options that say what a table's columns mean."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

from ordmix.data.coding import ItemRules

type Absent = Literal["error", "missing"]


@dataclass(frozen=True)
class ReadOptions:
    """`read_responses` documents each field but the last two.

    `scoring_rules` stand in for `anchors`, and `excluded_columns` from the remedies of errors.
    """

    id_column: Hashable | None = None
    items: Any = None
    keep_columns: Any = None
    labels: Any = None
    label_sets: Any = None
    weights: Any = None
    weight_type: str = "auto"
    strata: Any = None
    psu: Any = None
    replicate_weights: Any = None
    replicate_scale: float | str | None = None
    covariates: Any = None
    categories: Any = None
    nominal: Any = None
    missing: Any = None
    reverse: Any = None
    key: Any = None
    skipped: Literal["missing", "wrong"] | None = None
    omitted: Any = None
    quantiles: Any = None
    item_info: Any = None
    anchors: Any = None
    scoring_rules: tuple[ItemRules, ...] = ()
    excluded_columns: tuple[Hashable, ...] = ()
