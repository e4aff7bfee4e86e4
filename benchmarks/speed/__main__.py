"""Time ordmix beside each installed peer, and time each of its features. Prints Markdown."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from . import comparisons, feature_sections
from .markdown import print_environment, print_table
from .runner import BenchmarkRunner

SECTION_GROUPS = {
    "peers": {
        section.__name__.removeprefix("benchmark_"): section for section in comparisons.SECTIONS
    },
    "features": {"classes": comparisons.benchmark_classes} | feature_sections.SECTIONS,
}
SECTIONS = SECTION_GROUPS["peers"] | SECTION_GROUPS["features"]
PACKAGES = ["ordmix", "numpy", "numba", "pandas", "pymc", "nutpie", "StepMix", "polca"]
METHOD = """
Times are CPU time on one core. Each job has a process of its own, whose peak memory is shown. A
fit is warm, and the best of 3 to 30 repeats; one that takes over 5 s runs once, as does sampling.
ordmix is timed from a DataFrame to its result; the R peers from data already in their own format.
Ratios are to the fastest peer. Log-likelihoods are marginal; MAP gives up a little by design.
Data named by a shape, such as 2049x36, are simulated from a graded response model. A library
feature runs in a fork, whose peak holds its inputs but lacks some 100 MB of shared libraries."""


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*SECTION_GROUPS, *SECTIONS],
        default=list(SECTION_GROUPS),
        metavar="SECTION",
        help="; ".join(
            f"{part}, or any of {', '.join(names)}" for part, names in SECTION_GROUPS.items()
        ),
    )
    parser.add_argument(
        "--exclude",
        nargs="+",
        default=[],
        metavar="DATA_SET",
        help="data sets to omit from the comparisons of fits and from the feature tables",
    )
    parser.add_argument("--rscript", default="Rscript", help="the R with exametrika and clustord")
    parser.add_argument("--timeout", type=int, default=2400, help="CPU seconds for any job")
    parser.add_argument("--feature-timeout", type=int, default=30, help="CPU seconds for a feature")
    options = parser.parse_args()
    if not options.data_directory.is_dir():
        parser.error(f"{options.data_directory} is not a directory")
    return options


def main():
    options = parse_arguments()
    names = dict.fromkeys(
        name for choice in options.only for name in SECTION_GROUPS.get(choice, [choice])
    )
    with tempfile.TemporaryDirectory(prefix="ordmix-speed-") as temporary_directory:
        rscript = shutil.which(options.rscript)
        runner = BenchmarkRunner(
            options.data_directory,
            Path(temporary_directory),
            rscript,
            options.timeout,
            options.feature_timeout,
            options.exclude,
        )
        r_packages = {"R": "base", "exametrika": "exametrika", "clustord": "clustord"}
        print_environment(
            PACKAGES, {name: runner.get_r_version(package) for name, package in r_packages.items()}
        )
        print(METHOD)
        summary = []
        for name in names:
            start = time.perf_counter()
            summary += SECTIONS[name](runner)
            print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    if summary:
        print_table("Summary", ["Job", "Measured"], summary)


if __name__ == "__main__":
    main()
