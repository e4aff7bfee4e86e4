"""A run's output directory, which changes all at once or not at all, and its standard streams."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, cast

from ordmix.common.atomic_write import check_unlocked, create_private_directory, replace_files

_LOCK_TIMEOUT = 120  # seconds


def check_output_files(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Reject outputs that are inputs, are not ordinary files, or are locked."""
    existing = [output for output in outputs if output.exists()]
    for source in inputs:
        if any(os.path.isfile(source) and output.samefile(source) for output in existing):
            raise ValueError(f"The output would overwrite the input {source}. Change --out.")
    for output in existing:
        if not output.is_file():
            raise ValueError(f"Cannot write {output}: it is not an ordinary file. Change --out.")
        check_unlocked(output)


def check_output_directory(directory: Path, omitted_files: Mapping[str, str | None]) -> None:
    """Reject, before a long fit, a directory that is read-only or that would mix two runs.

    `omitted_files` maps the files that this run does not write to the options that write them.
    """
    nearest = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"--out must be a directory, but {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise ValueError(f"You may not write in {nearest}. Change --out.")
    if stale := [name for name in omitted_files if (directory / name).exists()]:
        options = dict.fromkeys(omitted_files[name] for name in stale)
        flags = "" if None in options else f", add {' and '.join(f'`{x}`' for x in options)}"
        raise ValueError(
            f"{directory} holds {', '.join(stale)} from an earlier run, which this run would not "
            f"replace. Change --out{flags} or move that away. Nothing was changed."
        )


@contextmanager
def stage_output(directory: Path) -> Iterator[Path]:
    """Yield a private directory, whose files move into `directory` if the block succeeds."""
    from filelock import SoftFileLock

    directory.mkdir(parents=True, exist_ok=True)
    with create_private_directory(directory) as staging_directory:
        yield staging_directory
        with SoftFileLock(directory / ".ordmix.lock", timeout=_LOCK_TIMEOUT):
            replace_files(dict(_iter_moves(staging_directory, directory)))


def _iter_moves(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Yield (target, source) pairs. A subdirectory moves whole, or merges with an existing one."""
    for path in sorted(source.iterdir()):
        if path.is_dir() and (target / path.name).is_dir():
            yield from _iter_moves(path, target / path.name)
        else:
            yield target / path.name, path


@contextmanager
def suppress_broken_pipes() -> Iterator[None]:
    """Discard what is printed after the reader has left, as `head` does, and carry on."""
    stdout, stderr = (cast("TextIO", _PipeStream(x)) for x in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            yield
        finally:
            stdout.flush()


class _PipeStream:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._try_method("write", text)
        return len(text)

    def flush(self) -> None:
        self._try_method("flush")

    def _try_method(self, name: str, *arguments: str) -> None:
        if self._stream is None:
            return
        try:
            getattr(self._stream, name)(*arguments)
        except BrokenPipeError:  # Python would otherwise fail again, flushing at exit.
            with open(os.devnull, "wb") as null_device:
                os.dup2(null_device.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
