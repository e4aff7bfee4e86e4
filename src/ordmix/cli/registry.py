"""The commands, and the parser that is built from them."""

import argparse

from ordmix.cli import (
    bicluster_command,
    classes_command,
    cluster_command,
    demo_command,
    rank_command,
    score_command,
)
from ordmix.common.version import __version__

COMMANDS = [
    demo_command.COMMAND,
    rank_command.COMMAND,
    cluster_command.COMMAND,
    classes_command.COMMAND,
    bicluster_command.COMMAND,
    score_command.COMMAND,
]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ordmix",
        description="Sort people into ranks or clusters from ordinal answers, and say how sure.",
        epilog="New here? Try: ordmix demo",
    )
    parser.add_argument("--version", action="version", version=f"ordmix {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    flags = collect_flags()
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            epilog=f"Example: ordmix {command.name} {command.example}",
            allow_abbrev=False,
        )
        subparser.set_defaults(run=command.run, parser=parser, flags=flags)
        for heading, options in command.groups.items():
            group = subparser if heading is None else subparser.add_argument_group(heading)
            for option in options:
                option.add_to_parser(group)
    return parser


def collect_flags() -> dict[str, str]:
    """Return the flag of each of the library's argument names; the first, if there are several."""
    flags: dict[str, str] = {}
    for command in COMMANDS:
        for options in command.groups.values():
            for option in options:
                if option.flag.startswith("-"):
                    flags.setdefault(option.name, option.flag)
    return flags
