"""The warnings that ordmix gives. Errors are plain `ValueError` and `TypeError`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_OWN_CODE = tuple(
    str(directory)
    for directory in (_PACKAGE, (_PACKAGE / "models").resolve(), (_PACKAGE / "inference").resolve())
)


class OrdmixWarning(UserWarning):
    """The base of every ordmix warning."""


class DataWarning(OrdmixWarning):
    """Something in the answers deserves a look: an empty item, a key that nobody chose."""


class ConvergenceWarning(OrdmixWarning):
    """The optimiser or the sampler did not finish its job."""


class IdentificationWarning(OrdmixWarning):
    """The data cannot determine the model: an empty class, too many parameters."""


def emit_warning(warning: OrdmixWarning) -> None:
    """Give a warning that points at the user's own line of code."""
    warnings.warn(warning, skip_file_prefixes=_OWN_CODE, stacklevel=2)


def emit_warnings(held_warnings: Iterable[OrdmixWarning]) -> None:
    for warning in held_warnings:
        emit_warning(warning)


@contextmanager
def unwrap_keyboard_interrupt() -> Iterator[None]:
    """Undo the `SystemError` that numba makes of a Ctrl-C that arrives as a kernel returns."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
