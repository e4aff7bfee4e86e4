"""Write files so that a failure or a signal leaves the previous ones, and nothing else."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

type PathLike = str | os.PathLike[str]

_TERMINATION_SIGNALS = [getattr(signal, x) for x in ("SIGTERM", "SIGHUP") if hasattr(signal, x)]


class _Terminated(BaseException):
    """Unwinds the stack on a signal whose default action would skip the cleanup."""


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a private temporary path, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its directory does not exist.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not an ordinary file.")
    with create_private_directory(target.parent) as directory:
        yield directory / target.name
        _replace_file(directory / target.name, target)


@contextmanager
def create_private_directory(parent: Path) -> Iterator[Path]:
    """Yield a directory that only this user can open. It is removed on SIGTERM and SIGHUP too."""

    def raise_terminated(signal_number: int, _: Any) -> None:
        raise _Terminated(signal_number)

    unhandled = [x for x in _TERMINATION_SIGNALS if signal.getsignal(x) == signal.SIG_DFL]
    try:
        with (
            _handle_signals(unhandled, raise_terminated),
            tempfile.TemporaryDirectory(prefix=".ordmix-", dir=parent) as directory,
        ):
            yield Path(directory)
    except _Terminated as termination:
        if unhandled:  # Otherwise an enclosing block installed the handler, and cleans up first.
            signal.raise_signal(termination.args[0])
        raise


def replace_files(sources_by_target: Mapping[Path, Path]) -> None:
    """Move each source over its target, or over a symlink's target: all of them, or none.

    A source may be a directory if its target does not exist.
    """
    with ExitStack() as stack:
        directories: dict[Path, Path] = {}
        moves: list[tuple[Path, Path, Path | None]] = []
        for index, (path, source) in enumerate(sources_by_target.items()):
            target = path.resolve()
            if target.parent not in directories:  # A rename cannot cross file systems.
                directories[target.parent] = stack.enter_context(
                    create_private_directory(target.parent)
                )
            staged, backup = (directories[target.parent] / f"{index}.{x}" for x in ("new", "old"))
            shutil.move(source, staged)
            if target.is_file():
                with _report_locked_file(target):
                    shutil.copy2(target, backup)
            moves.append((staged, target, backup if target.is_file() else None))
        with _suppress_signals(), ExitStack() as rollback:
            for staged, target, previous in moves:
                _replace_file(staged, target)
                if previous is None:
                    rollback.callback(shutil.rmtree if target.is_dir() else os.unlink, target)
                else:
                    rollback.callback(previous.replace, target)
            rollback.pop_all()


def check_unlocked(path: Path) -> None:
    """Raise `PermissionError` if another program holds `path` open exclusively, as Excel does."""
    if path.is_file() and os.access(path, os.R_OK | os.W_OK):
        with _report_locked_file(path):
            path.open("r+b").close()


def _replace_file(source: Path, target: Path) -> None:
    if target.exists():
        source.chmod(target.stat().st_mode)
    with _report_locked_file(target):
        source.replace(target)


@contextmanager
def _report_locked_file(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise PermissionError(
            f"Cannot replace {path}: it is locked or protected. Close it in any program that has "
            "it open, such as Excel, and run again. The earlier output is unchanged."
        ) from None


@contextmanager
def _suppress_signals() -> Iterator[None]:
    """Deliver Ctrl-C and termination signals only after the block."""
    received: list[int] = []
    with _handle_signals([signal.SIGINT, *_TERMINATION_SIGNALS], lambda x, _: received.append(x)):
        yield
    for signal_number in received:
        if signal_number != signal.SIGINT:  # After the block, Ctrl-C has nothing left to stop.
            signal.raise_signal(signal_number)


@contextmanager
def _handle_signals(
    signal_numbers: list[int], handler: Callable[[int, Any], None]
) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal_numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
