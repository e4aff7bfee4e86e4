"""Notes and errors about the input."""

from collections.abc import Iterable, Mapping
from typing import Any

from ordmix.common.exceptions import DataWarning, emit_warning


class WarningNote(str):
    """A note that was also emitted as a `DataWarning`."""


class Notes(list[str]):
    """Sentences about what was read. With `is_muted`, warnings are recorded but not emitted."""

    def __init__(self, notes: Iterable[str] = (), *, is_muted: bool = False) -> None:
        super().__init__(notes)
        self.is_muted = is_muted

    def add_note(self, message: str) -> None:
        """Record a message once."""
        if message not in self:
            self.append(message)

    def add_warning(self, message: str) -> None:
        """Record a message once, and emit it as a `DataWarning`."""
        if message not in self:
            self.append(WarningNote(message))
            if not self.is_muted:
                emit_warning(DataWarning(message))


class RecoverableError(ValueError):
    """A problem with the input that other reading options would avoid.

    Attributes
    ----------
    remedy
        The options to add. `ordmix.data.diagnosis` applies them to find further problems.
    placeholders
        Options that only the user can fill in, with the text to show for each. The matching
        entries of `remedy` are provisional, and are never shown.
    """

    def __init__(
        self,
        message: str,
        remedy: Mapping[str, Any] | None = None,
        placeholders: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.remedy = dict(remedy or {})
        self.placeholders = dict(placeholders or {})


class InputError(ValueError):
    """Every problem found in an input, and the reading options that resolve them.

    Attributes
    ----------
    description
        The problems, followed by a line that introduces the options.
    suggested_options
        The options to add or replace, as command-line text.
    """

    def __init__(
        self,
        message: str,
        description: str = "",
        suggested_options: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.description = description
        self.suggested_options = dict(suggested_options or {})
