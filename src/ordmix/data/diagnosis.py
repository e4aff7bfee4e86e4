"""Read a source, or raise one error with all of its problems and the options that resolve them.

A check raises a `RecoverableError` that carries a remedy. The source is read again with that
remedy, until it succeeds, so the options in the final error are known to work together.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields as get_dataclass_fields
from dataclasses import replace
from itertools import groupby
from typing import Any

from ordmix.data.cells import Code, CodesByColumn, sort_codes
from ordmix.data.coding import Coding
from ordmix.data.encoding.assembly import assemble_fields
from ordmix.data.encoding.column_roles import get_role_columns
from ordmix.data.encoding.long_format import pivot_to_wide
from ordmix.data.encoding.options import ReadOptions
from ordmix.data.messages import InputError, Notes, RecoverableError
from ordmix.data.option_syntax import parse_codes_by_column, parse_row_numbers
from ordmix.data.readers.raw_table import RawTable
from ordmix.data.readers.sources import Source, read_table

_MAX_ATTEMPTS = 12
_BY_COLUMN_OPTIONS = ("missing", "omitted", "categories")
_PLAIN_NAME = re.compile(r"[^,;=:*?\[\]#<>\n]{1,30}")


def read_fields(
    source: Source, options: ReadOptions, long: Any = None, *, keep_index: bool = False
) -> dict[str, Any]:
    """Return the fields of the source's `Responses`, under an inferred coding."""
    reader = _Reader(source, options, long, keep_index)
    try:
        return reader.read_fields(Notes())
    except RecoverableError as error:
        raise (reader.collect_problems(error) if error.remedy else error) from None


class _Reader:
    """A source and its options, which remedies change between attempts."""

    def __init__(self, source: Source, options: ReadOptions, long: Any, keep_index: bool) -> None:
        self.source, self.options, self.long, self.keep_index = source, options, long, keep_index
        self.table: RawTable | None = None
        self.columns: list[Hashable] = []

    def read_fields(self, notes: Notes) -> dict[str, Any]:
        if self.table is None:
            self.table = read_table(self.source, notes)
        table, options = replace(self.table, notes=notes), self.options
        if self.long is not None:
            table, options = pivot_to_wide(table, self.long, options)
        self.columns = table.columns
        return assemble_fields(table, options, keep_index=self.keep_index)

    def collect_problems(self, error: RecoverableError) -> ValueError:
        """Apply remedies until the source reads, and return the error that reports them all."""
        arguments = self._format_given_arguments()
        problems, changed, placeholders = [str(error)], dict[str, None](), dict[str, Any]()
        while error.remedy and len(problems) <= _MAX_ATTEMPTS:
            self._apply_remedy(error.remedy)
            changed |= dict.fromkeys(error.remedy)
            placeholders |= error.placeholders
            try:
                fields = self.read_fields(Notes(is_muted=True))
            except ValueError as next_error:
                if str(next_error) in problems:
                    break
                problems.append(str(next_error))
                if not isinstance(next_error, RecoverableError):
                    break
                error = next_error
                continue
            suggested = self._format_suggestions(list(changed), placeholders, fields)
            arguments |= {name: repr(text) for name, text in suggested.items()}
            call = ", ".join(f"{name}={text}" for name, text in arguments.items())
            lead = "If that is right, read it with"
            if placeholders:
                lead = "Fill in the words in capitals, and read it with"
            description = f"{_format_problems(problems)}\n{lead}:"
            return InputError(
                f"{description}\n  om.read_responses(source, {call})", description, suggested
            )
        return ValueError(_format_problems(problems))

    def _format_given_arguments(self) -> dict[str, str]:
        values = {
            field.name: value
            for record in (self.options, self.source)
            for field in get_dataclass_fields(record)
            if field.name not in ("data", "scoring_rules")
            and (value := getattr(record, field.name)) is not field.default
        } | ({} if self.long is None else {"long": self.long})
        texts = {
            name: repr(x) if isinstance(x, str | int | list | dict) else ""
            for name, x in values.items()
        }
        return {
            name: text if 0 < len(text) <= 200 else "..."
            for name, text in texts.items()
            if text != "'auto'"
        }

    def _apply_remedy(self, remedy: Mapping[str, Any]) -> None:
        for name, value in remedy.items():
            if name == "skip_rows":
                value = sorted({*parse_row_numbers(self.source.skip_rows), *value})
            elif name == "excluded_columns":
                value = (*self.options.excluded_columns, *value)
            elif name in _BY_COLUMN_OPTIONS:
                current = self._parse_by_column(name)
                extends = current if name != "categories" else {}
                value = current | {x: (*extends.get(x, ()), *codes) for x, codes in value.items()}
            if name in ("skip_rows", "header_row"):
                self.source, self.table = replace(self.source, **{name: value}), None
            else:
                self.options = replace(self.options, **{name: value})

    def _parse_by_column(self, name: str) -> CodesByColumn:
        roles = get_role_columns(self.options, self.columns)
        if name == "missing":
            del roles["labels"]
        reserved = {column for columns in roles.values() for column in columns}
        default_columns = [column for column in self.columns if column not in reserved]
        return parse_codes_by_column(
            getattr(self.options, name), self.columns, default_columns, name
        )

    def _format_suggestions(
        self, names: Sequence[str], placeholders: Mapping[str, Any], fields: Mapping[str, Any]
    ) -> dict[str, str]:
        """Format the changed options as text, which both Python and the command line accept."""
        coding: Coding = fields["coding"]
        suggested = {}
        for name in names:
            if name == "excluded_columns":
                suggested["items"] = _format_selector(coding.items, self.columns)
            elif name == "skip_rows":
                suggested[name] = ",".join(map(str, self.source.skip_rows))
            elif name in _BY_COLUMN_OPTIONS:
                by_column = self._parse_by_column(name) | placeholders.get(name, {})
                suggested[name] = self._format_by_column(name, by_column, fields)
            elif name == "nominal":
                suggested["key"] = placeholders["key"]
            else:
                suggested[name] = str(
                    getattr(self.source if name == "header_row" else self.options, name)
                )
        return suggested

    def _format_by_column(
        self, name: str, by_column: Mapping[Hashable, tuple[Code, ...]], fields: Mapping[str, Any]
    ) -> str:
        coding: Coding = fields["coding"]
        used = {*coding.items, *fields["role_columns"]}
        by_column = {
            column: codes for column, codes in by_column.items() if column in used and codes
        }
        if name == "categories":
            if len(set(by_column.values())) == 1 and by_column.keys() == set(coding.items):
                return _format_codes(by_column[coding.items[0]])
        else:
            codes = set[Code]().union(*by_column.values())
            answers = set[Code]().union(*coding.categories, *coding.options.values())
            if fields.get("labels") is not None:
                answers.update(fields["labels"].categories)
            others = {
                x
                for x, role in fields["role_columns"].items()
                if role != "labels" or name != "missing"
            }
            if codes.isdisjoint(answers) and others.isdisjoint(by_column) and not coding.cuts:
                return _format_codes(sort_codes(codes))
        groups: dict[tuple[Code, ...], list[Hashable]] = {}
        for column, column_codes in by_column.items():
            groups.setdefault(column_codes, []).append(column)
        return ";".join(
            f"{_format_selector(columns, self.columns)}={_format_codes(group_codes)}"
            for group_codes, columns in groups.items()
        )


def _format_problems(problems: Sequence[str]) -> str:
    if len(problems) == 1:
        return problems[0]
    lines = (f"{number}. {problem}" for number, problem in enumerate(problems, start=1))
    return "\n".join([f"The table has {len(problems)} problems.", *lines])


def _format_codes(codes: Sequence[Code]) -> str:
    texts = list(map(str, codes))
    if any("," in text for text in texts):
        return "|".join(texts) + "|" * (len(texts) == 1)
    return ",".join(texts)


def _format_selector(selected: Sequence[Hashable], columns: Sequence[Hashable]) -> str:
    """Format columns as names and ranges, or by number where a name is long or has punctuation."""
    index_by_column = {column: j for j, column in enumerate(columns)}
    indices, parts = sorted(index_by_column[column] for column in selected), []
    for _, pairs in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        run = [j for _, j in pairs]
        ends = [run[0], run[-1]] if len(run) > 2 else run
        are_plain = all(_PLAIN_NAME.fullmatch(str(columns[j])) for j in ends)
        names = [str(columns[j]) if are_plain else f"#{j + 1}" for j in ends]
        parts.append((":" if len(run) > 2 else ",").join(names))
    return ",".join(parts)
