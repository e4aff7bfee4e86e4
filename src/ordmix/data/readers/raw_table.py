"""A loaded table whose columns have no roles yet."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from ordmix.common.formatting import format_value
from ordmix.data.cells import Code, parse_code
from ordmix.data.messages import Notes, RecoverableError
from ordmix.data.option_syntax import format_numbered_name

UNNAMED_PREFIX = "Unnamed: "
"""Followed by its index, the name of a column that has no header, as in pandas."""


@dataclass(frozen=True)
class ColumnMetadata:
    """What a file says about a column, apart from its cells.

    Attributes
    ----------
    value_labels, missing_codes
        The names of codes, and the codes declared as missing, in SPSS, Stata and SAS files.
    text
        The variable label or the question's text.
    maximum_score
        The full marks of a question, if the header gives them.
    error, warning
        A message to raise or emit if the column is used.
    """

    value_labels: Mapping[Code, str] = field(default_factory=dict)
    missing_codes: tuple[Code, ...] = ()
    text: str | None = None
    maximum_score: float | None = None
    error: str | None = None
    warning: str | None = None


_NO_METADATA = ColumnMetadata()


@dataclass(frozen=True)
class RawTable:
    """Cells under distinct column names, and what a message needs in order to locate one.

    Attributes
    ----------
    frame
        The cells. For a file, the index holds row numbers as a spreadsheet shows them.
    is_from_file
        Whether the index holds those numbers, and not IDs.
    is_text
        Whether every cell is text, so that a categorical column only saves memory.
    score_columns, answer_columns
        In a quiz export, the columns of the questions' scores and of the chosen answers.
    first_row_number
        The number of the first person, which is the ID in a file that has none.
    """

    frame: pd.DataFrame
    notes: Notes = field(default_factory=Notes)
    is_from_file: bool = False
    is_text: bool = False
    metadata: Mapping[Hashable, ColumnMetadata] = field(default_factory=dict)
    score_columns: tuple[Hashable, ...] = ()
    answer_columns: tuple[Hashable, ...] = ()
    first_row_number: int = 1

    @cached_property
    def columns(self) -> list[Hashable]:
        """The column names."""
        return list(self.frame.columns.tolist())

    def get_metadata(self, name: Hashable) -> ColumnMetadata:
        """Return what the file says about a column."""
        return self.metadata.get(name, _NO_METADATA)

    def check_column(self, name: Hashable) -> None:
        """Raise the error, or emit the warning, that the reader attached to a column."""
        metadata = self.get_metadata(name)
        if metadata.error:
            raise ValueError(metadata.error)
        if metadata.warning:
            self.notes.add_warning(metadata.warning)

    def get_column(
        self, name: Hashable, missing: Collection[Code] = (), *, use_value_labels: bool = True
    ) -> pd.Series:
        """Return a column that is not an item, with value labels in place of codes.

        Cells that hold one of `missing`, or a code that the file declares missing, are empty.
        """
        self.check_column(name)
        column: pd.Series = self.frame[name]
        metadata = self.get_metadata(name)
        if self.is_text:
            column = column.astype("str").str.strip()
        if missing := {*missing, *metadata.missing_codes}:
            missing |= {code for code, label in metadata.value_labels.items() if label in missing}
            cells = [cell for cell in column.dropna().unique() if parse_code(cell) in missing]
            column = column.mask(column.isin(cells)).infer_objects()
        if use_value_labels and (labels := metadata.value_labels):
            codes = sorted(column.dropna().unique())
            if all(code in labels for code in codes):
                order = list(dict.fromkeys(labels[code] for code in codes))
                return column.map(labels).astype(pd.CategoricalDtype(order, ordered=True))
        return column

    def take(self, rows: Any) -> Self:
        """Return the table of some of the rows."""
        return replace(self, frame=self.frame.iloc[rows])

    def drop_columns(self, names: Collection[Hashable]) -> Self | None:
        """Return the table of the other columns, or None if there are none."""
        indices = [j for j, name in enumerate(self.columns) if name not in names]
        return replace(self, frame=self.frame.iloc[:, indices]) if indices else None

    def describe_row(self, row_index: int) -> str:
        """Return the name of a row in a message."""
        return f"row {format_value(self.frame.index[row_index])}"

    def describe_row_removal(self, row_indices: Sequence[int]) -> str:
        """Return the instruction that removes rows that are not people."""
        pronoun = "it" if len(row_indices) == 1 else "them"
        if not self.is_from_file:
            return f"drop {pronoun} from the table"
        numbers = ",".join(str(self.frame.index[i]) for i in row_indices)
        return f"leave {pronoun} out with `skip_rows` {numbers}"

    def make_row_error(self, message: str, row_indices: Sequence[int]) -> RecoverableError:
        """Return an error whose remedy is to skip rows."""
        numbers = [int(self.frame.index[i]) for i in row_indices] if self.is_from_file else []
        return RecoverableError(message, {"skip_rows": numbers} if numbers else None)


def deduplicate_names(names: Sequence[Hashable]) -> list[Hashable]:
    """Append its column number to each name that is repeated."""
    counts = Counter(names)
    return [x if counts[x] == 1 else format_numbered_name(x, j) for j, x in enumerate(names)]
