"""The second-step tables that `report` and `write_workbook` receive in `tables`."""

from collections.abc import Hashable, Iterator, Mapping

import pandas as pd

from ordmix.report.blocks import Aside
from ordmix.report.context import ReportContext
from ordmix.report.formatting import format_people

#: By key of `tables`: the method that returns the table, and a column that identifies it.
_SOURCES = {
    "groups": ("compare_groups", "n_people"),
    "invariance": ("check_invariance", "effect_size"),
    "odds_ratios": ("regress_membership", "log_odds"),
    "transitions": ("estimate_transitions", "movers"),
}


def get_study_table(context: ReportContext, name: str) -> pd.DataFrame | None:
    """Return `tables[name]`, or None if it was not given."""
    table, (method, column) = context.tables.get(name), _SOURCES[name]
    if table is not None and not (isinstance(table, pd.DataFrame) and column in table):
        raise TypeError(f"`tables[{name!r}]` must be what `{method}` returned.")
    return table


def get_outcome_tables(context: ReportContext) -> Mapping[Hashable, pd.DataFrame]:
    tables = context.tables.get("outcomes", {})
    if not isinstance(tables, Mapping) or not all(
        isinstance(table, pd.DataFrame) and "wald_p_value" in table for table in tables.values()
    ):
        raise TypeError(
            "`tables['outcomes']` must be a dict from each outcome's name to what "
            "`estimate_outcome` returned."
        )
    return tables


def stack_outcome_tables(tables: Mapping[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """Return one table by (outcome, class, level). A numeric outcome's level is "mean"."""
    frames = {
        name: table.assign(level="mean").set_index("level", append=True)
        if table.index.nlevels == 1
        else table
        for name, table in tables.items()
    }
    return pd.concat(frames, names=["outcome"])


def iter_exclusion_note(table: pd.DataFrame, missing_value: str) -> Iterator[Aside]:
    if count := table.attrs.get("n_excluded"):
        yield Aside(f"Left out for a missing {missing_value}: {format_people(count)}.")
