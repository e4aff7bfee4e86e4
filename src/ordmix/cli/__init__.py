"""The `ordmix` command. A command imports the library only when it runs."""

import io
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from ordmix.cli.messages import format_error, print_diagnostic
from ordmix.cli.output import suppress_broken_pipes
from ordmix.cli.registry import build_parser
from ordmix.cli.suggested_command import format_suggested_command
from ordmix.common.exceptions import OrdmixWarning, unwrap_keyboard_interrupt

_INPUT_ERRORS = (ValueError, TypeError, OSError, MemoryError, ImportError)
_LIST_HINT = "Join a list with commas, as in Q1,Q2, and put quotes round a name that has spaces."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a name's letters
    options, extra = build_parser().parse_known_args(arguments)
    report = partial(print_diagnostic, flags=options.flags)
    if extra:
        hint = "See its --help." if extra[0].startswith("-") else _LIST_HINT
        report("error", f"ordmix {options.command} does not take {' '.join(extra)}. {hint}")
        return 2
    try:
        with unwrap_keyboard_interrupt(), suppress_broken_pipes(), warnings.catch_warnings():
            warnings.simplefilter("default", OrdmixWarning)
            warnings.showwarning = lambda message, *_, **__: report("warning", str(message))
            options.run(options)
    except KeyboardInterrupt:
        report("stopped", "interrupted; earlier output is unchanged.")
        return 130
    except _INPUT_ERRORS as error:
        if suggested := getattr(error, "suggested_options", None):
            report("error", getattr(error, "description", ""))
            words = sys.argv[1:] if arguments is None else arguments
            print(" ", format_suggested_command(words, suggested, options.flags), file=sys.stderr)
        else:
            report("error", format_error(error))
        return 1
    return 0
