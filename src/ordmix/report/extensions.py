"""Loading the registered section modules, and validating the arguments that they read."""

from collections.abc import Hashable, Mapping
from importlib import import_module
from typing import Any

from ordmix.analysis.can_do import DEFAULT_THRESHOLD, check_threshold
from ordmix.analysis.reliability import check_pass_rank
from ordmix.charts.selection import SelectionView
from ordmix.common.formatting import format_values
from ordmix.estimation.state import FitState
from ordmix.report.context import ReportContext, ReportExtension
from ordmix.report.registry import SECTION_MODULES


def load_extensions() -> list[ReportExtension]:
    return [import_module(f"ordmix.report.sections.{name}").EXTENSION for name in SECTION_MODULES]


def build_context(
    state: FitState,
    selection: SelectionView | None = None,
    tables: Mapping[str, Any] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    pass_rank: Hashable | None = None,
) -> ReportContext:
    """Validate the arguments. An entry of `tables` that is None is dropped."""
    if selection is not None and not hasattr(selection, "fits"):
        raise TypeError(f"`selection` must be what `ordmix.select` returned, not {selection!r}.")
    valid_names = sorted({name for each in load_extensions() for name in each.table_names})
    if not isinstance(tables, Mapping | None):
        raise TypeError(
            f"`tables` must be a dict with keys among {format_values(valid_names, 20)}, "
            f"not a {type(tables).__name__}."
        )
    provided = {name: table for name, table in (tables or {}).items() if table is not None}
    if unknown := [name for name in provided if name not in valid_names]:
        raise ValueError(
            f"`tables` has the key {format_values(unknown)}, but the valid keys are "
            f"{format_values(valid_names, 20)}."
        )
    if pass_rank is not None:
        check_pass_rank(state, pass_rank)
    return ReportContext(state, selection, provided, check_threshold(threshold), pass_rank)
