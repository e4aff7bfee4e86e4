"""Tables, and a description of the machine, in Markdown."""

import os
import platform
from importlib import metadata
from pathlib import Path


def print_table(title, columns, rows):
    """Print each row as soon as it is ready."""
    print(f"\n## {title}\n")
    _print_row(columns)
    _print_row(["---"] * len(columns))
    for row in rows:
        _print_row(row)


def format_number(value):
    """Three significant digits, and no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_duration(seconds):
    return f"{format_number(1000 * seconds)} ms" if seconds < 1 else f"{format_number(seconds)} s"


def get_package_version(package):
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def print_environment(packages, other_versions=None):
    versions = {"Python": platform.python_version()} | {
        name: get_package_version(name) for name in packages
    }
    versions |= other_versions or {}
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    print(
        f"Hardware: {_get_processor_name()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()} {platform.machine()}; load {os.getloadavg()[0]:.1f} at the start.\n"
    )
    print("Versions:", ", ".join(f"{name} {v or 'absent'}" for name, v in versions.items()) + ".")


def _get_processor_name():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())


def _print_row(cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
