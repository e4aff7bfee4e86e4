"""Read the rows of a worksheet with calamine."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ordmix.common.formatting import format_value, format_values
from ordmix.data.messages import Notes
from ordmix.data.readers.header import Row
from ordmix.data.readers.raw_table import RawTable

_MAX_SPARSE_CELLS = 2_000_000
_MAX_AREA_PER_CELL = 50
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_CELL_START = re.compile(rb"<(?:\w+:)?c [^>]*[^/]>")
_EMPTY_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)\s*'
    rb"(?:<v\s*/>|<v></v>)?\s*</c>"
)


@dataclass
class Worksheet:
    """A loaded sheet, and the rows of its cells that need a message, by column index."""

    sheet: Any
    empty_formulas: dict[int, list[int]]
    merged_rows: dict[int, list[int]] = field(default_factory=dict)

    def iter_rows(self) -> Iterator[Row]:
        """Yield the rows as text. A cell merged down a column repeats in each of its rows."""
        from python_calamine import CellError, MergedCellsNotSupported

        rows = self.sheet.to_python(skip_empty_area=False, preserve_errors=True)
        try:
            merged_ranges = self.sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            merged_ranges = []
        is_used = [any(cell != "" for cell in row) for row in rows] if merged_ranges else []
        for (top, left), (bottom, right) in merged_ranges:
            # A merged cell in the first row, or beside empty rows, is only a tall heading.
            indices = [i for i in range(top + 1, min(bottom + 1, len(rows))) if top and is_used[i]]
            if indices and left == right < len(rows[top]) and rows[top][left] != "":
                self.merged_rows.setdefault(left, []).append(top + 1)
                for i in indices:
                    rows[i][left] = rows[top][left]

        def format_cell(cell: object) -> str:
            if isinstance(cell, float):
                return str(int(cell) if cell.is_integer() else cell)
            return cell.value if isinstance(cell, CellError) else str(cell)

        for number, row in enumerate(rows, start=1):
            yield number, list(map(format_cell, row))
        yield len(rows) + 1, []

    def attach_messages(self, table: RawTable) -> RawTable:
        """Attach messages about merged cells and unevaluated formulas to their columns."""
        metadata = dict(table.metadata)
        for j, name in enumerate(table.columns):
            if rows := [n for n in self.merged_rows.get(j, []) if n in table.frame.index]:
                warning = (
                    f"Column {format_value(name)} has merged cells, starting in rows "
                    f"{format_values(rows)}. Each one's value is read in all of its rows."
                )
                metadata[name] = replace(table.get_metadata(name), warning=warning)
            if rows := [n for n in self.empty_formulas.get(j, []) if n in table.frame.index]:
                error = (
                    f"Column {format_value(name)} has formulas without stored values, in rows "
                    f"{format_values(rows)}. Open the workbook in a spreadsheet program and save "
                    "it, which stores them."
                )
                metadata[name] = replace(table.get_metadata(name), error=error)
        return replace(table, metadata=metadata)


def load_worksheet(path: Path, sheet: str | int | None, notes: Notes) -> Worksheet:
    """Load the sheet with a name or a number from 1, or else the first large visible one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
            hidden_names = [name for name in book.sheet_names if name not in names]
            if sheet is not None:
                names = [_resolve_sheet_name(sheet, names, hidden_names)]
            elif not names:
                raise ValueError(
                    f"Every sheet is hidden: {format_values(hidden_names)}. Set `sheet`."
                )
            empty_formulas = _scan_xlsx_sheets(path, names)
            sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(f"{path.name!r} cannot be read as a workbook: {error}") from None
    largest_area = max(x.height * x.width for x in sheets)
    selected, *alternatives = (x for x in sheets if x.height * x.width >= largest_area / 4)
    other_names = [x.name for x in sheets if x.height and x is not selected]
    if other_names := other_names + (hidden_names if sheet is None else []):
        (notes.add_warning if alternatives else notes.add_note)(
            f"Sheet {selected.name!r} was read, and not {format_values(other_names)}; `sheet` "
            "picks another."
        )
    return Worksheet(selected, empty_formulas.get(selected.name, {}))


def _resolve_sheet_name(sheet: str | int, names: list[str], hidden_names: list[str]) -> str:
    if isinstance(sheet, str) and sheet in names + hidden_names:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(
        f"`sheet` must be one of {format_values(names + hidden_names)}, or a visible sheet's "
        f"number from 1, not {sheet!r}."
    )


def _scan_xlsx_sheets(path: Path, sheet_names: list[str]) -> dict[str, dict[int, list[int]]]:
    """Find formulas without stored values, by sheet and column, and reject a huge sparse sheet.

    calamine reads the former as empty cells, and allocates every cell of the latter.
    """
    empty_formulas: dict[str, dict[int, list[int]]] = {}
    if not zipfile.is_zipfile(path):
        return empty_formulas
    with zipfile.ZipFile(path) as archive:
        for name, member in _find_sheet_members(archive).items():
            if name not in sheet_names or member not in archive.namelist():
                continue
            xml = archive.read(member)
            dimension = _DIMENSION.search(xml[:4096])
            area = dimension and (_parse_column_letters(dimension[1]) + 1) * int(dimension[2])
            if area is None or area > _MAX_SPARSE_CELLS:
                _reject_sparse_sheet(name, xml)
            for letters, row in _EMPTY_FORMULA.findall(xml) if b"<f" in xml else []:
                rows = empty_formulas.setdefault(name, {})
                rows.setdefault(_parse_column_letters(letters), []).append(int(row))
    return empty_formulas


def _find_sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    members = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not set(members) <= set(archive.namelist()):
        return {}
    workbook, relationships = (ElementTree.fromstring(archive.read(x)) for x in members)
    targets = {x.get("Id"): x.get("Target", "").removeprefix("/xl/") for x in relationships}
    return {
        sheet.get("name", ""): f"xl/{targets.get(value)}"
        for sheet in workbook.iterfind(".//{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    }


def _reject_sparse_sheet(name: str, xml: bytes) -> None:
    """Only cells with values count: the declared dimension includes those with just a format."""
    references = (re.search(rb' r="([A-Z]+)(\d+)"', x[0]) for x in _CELL_START.finditer(xml))
    cell_count, lowest, rightmost = 0, (0, b""), (0, b"", 0)
    for reference in filter(None, references):
        letters, row = reference[1], int(reference[2])
        cell_count += 1
        lowest = max(lowest, (row, letters))
        rightmost = max(rightmost, (len(letters), letters, row))
    area = lowest[0] * (_parse_column_letters(rightmost[1]) + 1)
    if area > max(_MAX_SPARSE_CELLS, _MAX_AREA_PER_CELL * cell_count):
        corners = {f"{lowest[1].decode()}{lowest[0]}", f"{rightmost[1].decode()}{rightmost[2]}"}
        raise ValueError(
            f"Sheet {name!r} has only {cell_count:,} values, but they reach as far as "
            f"{' and '.join(sorted(corners))}. Delete the cells that lie far outside the table, or "
            "choose another `sheet`."
        )


def _parse_column_letters(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
