"""Values and lists of values, formatted for messages."""

from collections.abc import Callable, Iterable

_MAX_TEXT_LENGTH = 60


def format_value(value: object) -> str:
    """Format one value: text is quoted, and shortened in the middle to 60 characters."""
    if not isinstance(value, str):
        return str(value)
    is_short, end_length = len(value) <= _MAX_TEXT_LENGTH, (_MAX_TEXT_LENGTH - 3) // 2
    return repr(str(value) if is_short else f"{value[:end_length]}...{value[-end_length:]}")


def format_values[T](
    values: Iterable[T], max_count: int = 8, formatter: Callable[[T], str] = format_value
) -> str:
    """Format the first `max_count` values and count the rest: "'a', 'b' and 3 more"."""
    values = list(values)
    texts = list(map(formatter, shown := values[:max_count]))
    if formatter is format_value and len(set(texts)) < len(set(map(repr, shown))):
        texts = list(map(repr, shown))  # Shortening would make different names look alike.
    text = ", ".join(texts)
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count:,} more"


def format_count(count: float, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun: "1 rank", "3 ranks", "1,200 people"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,.0f} {plural or format_plural(noun)}"


def format_plural(noun: str) -> str:
    """Return the regular plural of `noun`: "ranks", "classes"."""
    return noun + ("es" if noun.endswith("s") else "s")


def format_display_name(noun: str, name: object) -> str:
    """Return "Rank 2" for a numbered class, field, group or person, and any other's own name."""
    return name if isinstance(name, str) else f"{noun.capitalize()} {name}"
