"""What a module in `sections/` receives, and what it declares."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ordmix.analysis.can_do import DEFAULT_THRESHOLD
from ordmix.charts.selection import SelectionView
from ordmix.common.formatting import format_display_name, format_plural
from ordmix.estimation.state import FitState
from ordmix.report.blocks import Section
from ordmix.report.tables import has_long_names

type Worksheet = tuple[str, pd.DataFrame]


@dataclass(frozen=True)
class ReportContext:
    """A fitted model, and the arguments of `report` or `write_workbook`."""

    state: FitState
    selection: SelectionView | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)  # see `ReportExtension.table_names`
    threshold: float = DEFAULT_THRESHOLD  # the probability at which a rank masters an item
    pass_rank: Hashable | None = None

    @property
    def noun(self) -> str:
        """What a class is called, such as "rank"."""
        return self.state.specification.class_name

    @property
    def plural_noun(self) -> str:
        return format_plural(self.noun)

    @property
    def is_ordered(self) -> bool:
        return self.state.specification.has_ordered_classes

    @property
    def class_headings(self) -> list[str]:
        """Column headings such as "Rank 1", or the bare names if those would be too wide."""
        headings = list(map(self.format_class, self.state.classes))
        return list(map(str, self.state.classes)) if has_long_names(headings) else headings

    @property
    def has_people(self) -> bool:
        """Whether the fitted rows are present. A model loaded from JSON has none."""
        return self.state.problem is not None

    def format_class(self, name: object) -> str:
        return format_display_name(self.noun, name)


def _iter_nothing(context: ReportContext) -> Iterable[Any]:
    return ()


class ReportExtension(NamedTuple):
    """The `EXTENSION` of a module that `registry.py` lists. Each function may yield nothing."""

    #: For the report, which must contain no person's ID.
    iter_sections: Callable[[ReportContext], Iterable[Section]] = _iter_nothing
    #: For the workbook.
    iter_worksheets: Callable[[ReportContext], Iterable[Worksheet]] = _iter_nothing
    #: For the page of people, which shows IDs.
    iter_people_sections: Callable[[ReportContext], Iterable[Section]] = _iter_nothing
    #: The keys of `ReportContext.tables` that the module reads. Other keys are rejected.
    table_names: tuple[str, ...] = ()
