"""Portable file names for people and groups, and writing many files into one directory."""

import hashlib
import os
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ordmix.common.exceptions import OrdmixWarning, emit_warning
from ordmix.common.formatting import format_count, format_values

_MAX_STEM_LENGTH = 50  # characters of up to 4 bytes, within the usual limit of 255 bytes
_BUFFER = 2**14  # bytes; an explicit size spares `open` a system call
_UNSAFE_CHARACTERS = re.compile(r"[^\w-]+")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\w", re.IGNORECASE)


def build_file_names(keys: Iterable[object]) -> list[str]:
    """Return a distinct HTML file name for each key, also on a case-insensitive file system.

    A key that is not a safe name, or that differs from another only in case, gets a hash of itself
    after a dot. Repeats of one key are numbered.

    Examples
    --------
    >>> build_file_names(["p1", "../Ann Lee", "p1"])
    ['p1.html', 'Ann_Lee.ec558e8f75d2.html', 'p1.2.html']
    """
    texts = list(map(str, keys))
    stems = {
        text: _UNSAFE_CHARACTERS.sub("_", unicodedata.normalize("NFKC", text)).strip("_-")
        for text in texts
    }
    folded_counts = Counter(stem.casefold() for text, stem in stems.items() if stem == text)
    for text, stem in stems.items():
        is_device = _WINDOWS_DEVICE.fullmatch(stem) is not None
        is_ambiguous = folded_counts[stem.casefold()] > 1
        if stem != text or is_device or is_ambiguous or not 0 < len(stem) <= _MAX_STEM_LENGTH:
            digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
            stems[text] = f"{stem[:_MAX_STEM_LENGTH]}{'_' * (is_device or not stem)}.{digest}"
    occurrences, names = Counter[str](), []
    for text in texts:
        number = occurrences[text] = occurrences[text] + 1
        names.append(f"{stems[text]}.html" if number == 1 else f"{stems[text]}.{number}.html")
    return names


def check_page_directory(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise ValueError(f"Cannot write pages into {directory}: it is a file, not a directory.")


def write_pages(directory: Path, names: Sequence[str], pages: Iterable[str]) -> None:
    """Write `pages` as `names`. A failure leaves the files as they were, and none is deleted.

    Only the files that already exist are staged, since a rename costs as much as a write.
    """
    check_page_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    existing = {entry.name: entry for entry in os.scandir(directory)}
    if blocked := [name for name in names if name in existing and existing[name].is_dir()]:
        raise ValueError(f"Cannot write {directory / blocked[0]}: it is a directory. Remove it.")
    folded_names = {name.casefold() for name in existing}
    created, staged = list[str](), list[str]()
    with tempfile.TemporaryDirectory(prefix=".ordmix-", dir=directory) as staging:
        try:
            for name, page in zip(names, pages, strict=True):
                is_staged = name.casefold() in folded_names
                with open(f"{staging if is_staged else directory}/{name}", "xb", _BUFFER) as file:
                    (staged if is_staged else created).append(name)
                    file.write(page.encode(errors="replace"))
        except BaseException:
            for name in created:
                (directory / name).unlink()
            raise
        for name in staged:
            if name in existing and existing[name].is_file():
                os.chmod(f"{staging}/{name}", existing[name].stat().st_mode)
            os.replace(f"{staging}/{name}", f"{directory}/{name}")
    warn_of_stale_pages(directory, names)


def warn_of_stale_pages(directory: Path, names: Iterable[str]) -> None:
    """Emit a warning if `directory` holds pages other than `names`."""
    existing = os.listdir(directory) if directory.is_dir() else []
    if stale := sorted(name for name in set(existing) - set(names) if name.endswith(".html")):
        emit_warning(
            OrdmixWarning(
                f"{directory} also holds {format_count(len(stale), 'page')} that this run did not "
                f"write: {format_values(stale, 3)}. Remove those that are out of date."
            )
        )
