"""Progress bars, which appear only in a terminal or a notebook, and only for long work."""

import os
import sys
from typing import Any

from tqdm import tqdm

_DELAY_SECONDS = 2.0


def is_quiet() -> bool:
    """Whether the environment variable `ORDMIX_QUIET` disables progress output."""
    return bool(os.environ.get("ORDMIX_QUIET"))


def is_interactive() -> bool:
    """Whether progress output is enabled, and goes to a terminal or a notebook."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return not is_quiet() and (is_terminal or "ipykernel" in sys.modules)


def create_progress_bar(title: str, unit: str, total: int | None = None, show: bool = True) -> Any:
    """Return a context manager whose `update()` counts one finished step."""
    is_disabled = not (show and is_interactive())
    return tqdm(
        desc=title,
        unit=f" {unit}",
        total=total,
        leave=False,
        delay=_DELAY_SECONDS,
        disable=is_disabled,
    )
