"""The complete command that an error about the input suggests."""

import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence


def format_suggested_command(
    arguments: Sequence[str], suggested_options: Mapping[str, str], flags: Mapping[str, str]
) -> str:
    """Return the user's command line with the suggested options added or replaced."""
    values = {flags[name]: text for name, text in suggested_options.items()}
    words, remaining = ["ordmix"], iter(arguments)
    for word in remaining:
        if word in values:
            next(remaining, None)
        elif word.partition("=")[0] not in values:
            words.append(word)
    for flag, text in values.items():
        words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
