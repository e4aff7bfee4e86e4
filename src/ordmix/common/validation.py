"""Argument checks, whose errors name the argument, its value and the allowed values."""

from collections.abc import Collection
from numbers import Integral


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"`{name}` must be a whole number, not {value!r}.")
    count = int(value)
    if count < minimum or (maximum is not None and count > maximum):
        allowed = f"at least {minimum}" if maximum is None else f"from {minimum} to {maximum:,}"
        raise ValueError(f"`{name}` must be {allowed}, not {count}.")
    return count


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"`{name}` must be True or False, not {value!r}.")


def reject_unused_arguments(reason: str, **arguments: object) -> None:
    """Raise `ValueError` if any of `arguments` is not None, since it would have no effect."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"`{name}` has no effect {reason}. Leave it out.")
