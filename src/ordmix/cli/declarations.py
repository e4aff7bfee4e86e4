"""Commands and their options, as data. Nothing here imports NumPy, so `--help` is instant."""

import argparse
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Option:
    """An argument of a command. Unless given, it is None, so that the library's default holds.

    `name` is the library's name for it, which messages use. `flag` is by default `--name`; one
    without dashes makes the argument positional. `settings` go to `add_argument`.
    """

    def __init__(self, name: str, text: str, *, flag: str | None = None, **settings: Any) -> None:
        self.name, self.flag = name, flag or "--" + name.replace("_", "-")
        self._settings = {"help": text, **settings}

    def add_to_parser(self, group: Any) -> None:
        if self.flag.startswith("-"):
            group.add_argument(self.flag, **{"dest": self.name, "default": None} | self._settings)
        else:
            group.add_argument(self.name, **self._settings)


class Command(NamedTuple):
    name: str
    summary: str
    example: str
    groups: Mapping[str | None, Sequence[Option]]  # by heading in the help; None has no heading
    run: Callable[[Namespace], None]


class JoinValues(argparse.Action):
    """A repeated option extends its list, instead of replacing it."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        if previous := getattr(namespace, self.dest):
            value = f"{previous}{';' if '=' in previous + value else ','}{value}"
        setattr(namespace, self.dest, value)


def get_provided(options: Namespace, *names: str | Iterable[Option]) -> dict[str, Any]:
    """Return the options that were given, out of some names or lists of `Option`."""
    flat = [
        name
        for entry in names
        for name in ([entry] if isinstance(entry, str) else [option.name for option in entry])
    ]
    return {name: value for name in flat if (value := getattr(options, name, None)) is not None}
