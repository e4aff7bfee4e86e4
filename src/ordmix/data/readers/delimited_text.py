"""Read the rows of a delimited text file with the `csv` module."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import IO, Any

from ordmix.data.readers.header import Row
from ordmix.data.readers.rows import SAMPLE_ROW_COUNT

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_MAX_LINE_LENGTH = 4_000_000
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
# An ID, spaces and one character for each item, as optical mark readers write them.
_ANSWER_STRING_LINE = re.compile(r"(\S*\d +)([A-Z0-9][A-Z0-9 .*_-]{3,})\n?")


def iter_text_rows(
    path: Path, encoding: str | None, separator: str | None, header_row: int | None
) -> Iterator[Row]:
    """Yield each record with its number. A final newline gives a last row of no cells."""
    lines = _iter_lines(path, encoding)
    head = list(islice(lines, SAMPLE_ROW_COUNT + (header_row or 0)))
    if head and (declaration := _SEPARATOR_LINE.fullmatch(head[0])):
        separator, head[0] = separator or declaration[1], "\n"
    if separator is None and header_row is None and (start := _find_answer_column(head)):
        yield from _split_fixed_width(chain(head, lines), start)
        return
    try:
        separator = separator or _find_separator(head)
    except csv.Error as error:
        raise ValueError(f"{path.name!r} is not a table of delimited text: {error}.") from None
    # Leading spaces are otherwise kept, because in a string of answers they are skipped items.
    skip_spaces = separator == " " or any(f'{separator} "' in line for line in head)
    yield from _parse_records(chain(head, lines), delimiter=separator, skipinitialspace=skip_spaces)


def count_lines(path: Path, limit: int) -> int:
    """Count the file's newlines without parsing it, and stop soon after `limit`."""
    line_count = 0
    with _open_file(path, "rb") as file:
        while line_count <= limit and (block := file.read(1 << 22)):
            line_count += block.count(b"\n")
    return line_count


def _open_file(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, encoding=encoding)
    return file


def _iter_lines(path: Path, encoding: str | None) -> Iterator[str]:
    try:
        with _open_file(path, "rt", encoding or "utf-8") as file:
            line = file.readline(_MAX_LINE_LENGTH).removeprefix("\N{BYTE ORDER MARK}")
            if "\0" in line:
                raise UnicodeError
            lines = chain([line], iter(partial(file.readline, _MAX_LINE_LENGTH), ""))
            for line in lines:
                if len(line) >= _MAX_LINE_LENGTH - 1:
                    raise ValueError(
                        f"{path.name!r} has a line of over {_MAX_LINE_LENGTH:,} characters, which "
                        "is the limit. It needs a line for each person."
                    )
                yield line
            if line.endswith("\n"):
                yield "\n"
    except UnicodeError:
        raise _make_decoding_error(path, encoding) from None
    except LookupError:
        raise ValueError(f"`encoding` {encoding!r} is unknown. Try cp1252 or cp932.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path.name!r} is damaged or is not gzip: {error}") from None


def _make_decoding_error(path: Path, encoding: str | None) -> ValueError:
    with _open_file(path, "rb") as file:
        start = file.read(512)
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff")) or start[1:8:2] == bytes(4)
    if not is_utf16 and (_CONTROL_BYTES.search(start) or start.startswith(b"%PDF")):
        return ValueError(
            f"{path.name!r} is a binary file, and its suffix is not that of a format that ordmix "
            "reads (.xlsx, .xls, .ods, .parquet, .feather, .sav, .por, .dta, .sas7bdat, .xpt, "
            ".csv.gz). Correct the suffix, or export the table as CSV."
        )
    return ValueError(
        f"{path.name!r} is not {encoding or 'UTF-8'} text. Name its `encoding`: Excel writes "
        "cp1252 in Western Europe and America, cp932 in Japan, and utf-16 as 'Unicode Text'."
    )


def _find_separator(lines: list[str]) -> str:
    """Find the separator that splits the most lines into the same number of cells."""

    def count_modal_rows(separator: str) -> tuple[int, int]:
        if not any(separator in line for line in lines):
            return 0, 0
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 0))

    return max(_SEPARATORS, key=count_modal_rows)


def _parse_records(lines: Iterable[str], **dialect: Any) -> Iterator[Row]:
    """Parse leniently, but reject an unclosed quotation mark, which would swallow people."""
    lines, copies = tee(lines)
    reader, number, line_count = csv.reader(lines, **dialect), 1, 0
    try:
        for cells, line in zip(reader, copies, strict=False):
            line_count += 1
            if reader.line_num > line_count or line[-1:] != "\n":
                record_lines = [line, *islice(copies, reader.line_num - line_count)]
                next(csv.reader(record_lines, strict=True, **dialect), None)
                line_count = reader.line_num
            yield number, cells
            number += 1
    except csv.Error as error:
        raise ValueError(f"Row {number} has a quotation mark out of place: {error}.") from None


def _find_answer_column(lines: list[str]) -> int | None:
    """Find where the answers start, if most lines are an ID and a string of answers."""
    lines = [line for line in lines if line.strip()]
    if any(separator in line for line in lines for separator in _SEPARATORS):
        return None
    matches = filter(None, map(_ANSWER_STRING_LINE.fullmatch, lines))
    starts = Counter(len(match[1]) for match in matches if " " not in match[2].strip()[:2])
    start, line_count = max(starts.items(), key=lambda pair: pair[1], default=(0, 0))
    is_aligned = all(line[start - 1 : start] in " \n" for line in lines)
    return start if line_count > len(lines) / 2 and is_aligned else None


def _split_fixed_width(lines: Iterable[str], start: int) -> Iterator[Row]:
    yield 0, ["id", "answers"]
    for number, line in enumerate(lines, start=1):
        yield number, [line[:start].strip(), line[start:].rstrip("\n")] if line.strip() else []
