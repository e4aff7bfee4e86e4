"""The largest input that ordmix accepts."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_ROWS = 20_000_000
MAX_ITEMS = 5_000
MAX_COLUMNS = 20_000
MAX_CATEGORIES = 100
MAX_CLASSES = 50
MAX_LEVELS = 200

_NEGLIGIBLE_BYTES = 50_000_000  # less than NumPy and pandas take, so the limit need not be read


def require_at_most(count: int, limit: int, description: str) -> None:
    """Raise `ValueError` if there are more than `limit` of what `description` names."""
    if count > limit:
        raise ValueError(
            f"There are too many {description}: {count:,}, and the limit is {limit:,}."
        )


def require_memory(n_bytes: float, description: str) -> None:
    """Raise `MemoryError` if a job, named as the subject of a sentence, cannot fit in memory."""
    if n_bytes > _NEGLIGIBLE_BYTES and n_bytes > (limit := get_memory_limit()):
        raise MemoryError(
            f"{description} needs about {n_bytes / 1e9:,.1f} GB of memory, but this computer "
            f"allows {limit / 1e9:,.1f} GB. Use fewer rows, items or classes, or a larger computer."
        )


def get_memory_limit() -> int:
    """Return the least of the physical memory, the cgroup's limit and the free address space."""
    import psutil

    limits = [psutil.virtual_memory().total, *read_cgroup_memory_limits(Path("/"))]
    if sys.platform != "win32":
        import resource

        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(max(0, address_space - psutil.Process().memory_info().vms))
    return int(min(limits))


@cache
def read_cgroup_memory_limits(root: Path) -> tuple[int, ...]:
    """Read the limits of this process's cgroups (v1 or v2) and of their ancestors."""
    membership, mount, limits = root / "proc/self/cgroup", root / "sys/fs/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for directory in (path := Path(group.lstrip("/")), *path.parents):
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                limits.append(int((mount / controllers / directory / name).read_text()))
    return tuple(limits)
