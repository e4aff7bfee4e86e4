"""The library's messages, in the command line's spelling."""

import re
import sys
from collections.abc import Mapping


def format_as_flags(message: str, flags: Mapping[str, str]) -> str:
    """Rewrite `option` and `option=value` with their `flags`, which are by argument name."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "").strip("=\"'")
        if name not in flags or "(" in value:  # a call exists only in Python
            return match[0]
        if value == "False":
            return f"--no-{flags[name][2:]}"
        return f"{flags[name]} {value}".strip()

    return re.sub(r"`(\w+)(=[^`]*)?`", format_flag, message)


def format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def print_diagnostic(severity: str, message: str, flags: Mapping[str, str]) -> None:
    print(f"ordmix: {severity}: {format_as_flags(message, flags)}", file=sys.stderr)
