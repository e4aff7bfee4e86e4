"""Sections without a peer: each feature on five data sets, extreme sizes, and the first run."""

import json
import tempfile
from functools import partial

from .comparisons import aggregate_ratios, build_summary_row
from .markdown import format_duration, print_table
from .runner import Measurement, select_fastest

# Small, large, wide, sparse, and with many categories.
DATASETS = [
    *["bfi", "pisa2009_reading_survey", "5000x2000-95missing"],
    *["pisa2012_us_math", "3000x20-30levels"],
]
STRESS_MODELS = {"5 ranks": {"n_ranks": 5}, "4 clusters": {"n_clusters": 4}}
# For each job of `stress.py`: the size of its warm-up, then the sizes that are timed.
STRESS_SIZES = {
    "people": (300, 100_000, 1_000_000),
    "items": (40, 200, 2_000),
    "groups": (20, 500, 5_000),
    "replicates": (4, 10, 100),
    "waves": (2, 2, 10),
}
GROUPS = ["reading", "fitting", "tables", "choosing", "sampling", "presenting"]


def _select_datasets(runner):
    return [name for name in DATASETS if name not in runner.excluded_names]


def benchmark_library(group, runner):
    def format_cell(metrics):
        run = Measurement(**metrics)
        return f"{run}, {run.log_likelihood:.1f}" if group == "fitting" and not run.error else run

    paths = [runner.prepare_csv(name) for name in _select_datasets(runner)]
    command_arguments = runner.build_worker_command(
        "features.measure_group",
        group=group,
        warm_up_path=runner.prepare_csv("300x6-3levels"),
        paths=paths,
        timeout=runner.feature_timeout,
    )
    process, output = runner.run_command(*command_arguments, timeout=100 * runner.feature_timeout)
    if process.error:
        rows = [("All", *[process] * len(paths))]
    else:
        results = json.loads(output.splitlines()[-1])
        rows = [(name, *map(format_cell, runs)) for name, runs in results.items()]
    metrics = "CPU, peak memory" + ", log-likelihood" * (group == "fitting")
    print_table(f"{group.capitalize()}: {metrics}", ["Feature", *_select_datasets(runner)], rows)
    return ()


def benchmark_commands(runner):
    def get_output_directory(command, name):
        """A command refuses a directory that holds another command's outputs."""
        return runner.temporary_directory / f"{name} {command}"

    def run_subcommand(command, name, timeout=runner.feature_timeout):
        """Return the faster of two runs, since the first may compile."""
        subcommand, *options = command.split()
        inputs, output = [runner.prepare_csv(name)], get_output_directory(command, name)
        if subcommand == "score":
            inputs.insert(0, get_output_directory(all_shape_commands[0], name) / "model.json")
            output = output.with_suffix(".csv")
        arguments = subcommand, *inputs, "--out", output, *options
        return select_fastest([runner.run_ordmix(*arguments, timeout=timeout) for _ in range(2)])

    all_shape_commands = [
        "rank --ranks 5",
        "score",
        "rank --ranks 5 --xlsx",
        "cluster --clusters 4",
        "rank",
        "cluster",
        "classes",
        "bicluster",
    ]
    small_data_commands = [
        "rank --ranks 3 --sample",
        "cluster --clusters 3 --sample",
    ]

    def iter_rows():
        for command_arguments in all_shape_commands:
            yield (
                f"`ordmix {command_arguments}`",
                *(run_subcommand(command_arguments, name) for name in _select_datasets(runner)),
            )

    def iter_small_rows():
        for command_arguments in small_data_commands:
            yield (
                f"`ordmix {command_arguments}`, science",
                run_subcommand(command_arguments, "science", 5 * runner.feature_timeout),
            )
        yield (
            "`ordmix demo`",
            runner.run_ordmix("demo", "--out", runner.temporary_directory / "demo"),
        )
        yield "`ordmix --help`", runner.run_ordmix("--help")

    print_table("Commands: CPU, peak memory", ["Command", *_select_datasets(runner)], iter_rows())
    print_table("Other commands", ["Command", "CPU, peak memory"], iter_small_rows())
    return ()


def benchmark_stress(runner):
    def measure_job(dimension, model, size):
        warm_up_size = STRESS_SIZES[dimension][0]
        return runner.run_worker(
            "stress.time_job",
            dimension=dimension,
            model=model,
            size=size,
            warm_up_size=warm_up_size,
        )

    rows = (
        (
            f"{size:,} {dimension}",
            *(measure_job(dimension, m, size) for m in STRESS_MODELS.values()),
        )
        for dimension, (_, *sizes) in STRESS_SIZES.items()
        for size in sizes
    )
    print_table("Extreme sizes: CPU, peak memory", ["Job", *STRESS_MODELS], rows)
    return ()


def benchmark_first_run(runner):
    rows, compile_times = [], []
    for command_arguments in (
        "rank --ranks 5",
        "rank --ranks 5 --method som",
        "cluster --clusters 3",
    ):
        cache_directory = tempfile.mkdtemp(dir=runner.temporary_directory)
        arguments = (
            *command_arguments.split(),
            runner.prepare_csv("bfi"),
            "--out",
            runner.temporary_directory / "first",
        )
        cold, warm = (
            runner.run_ordmix(*arguments, NUMBA_CACHE_DIR=cache_directory) for _ in range(2)
        )
        compile_times.append(None if cold.error or warm.error else cold.seconds - warm.seconds)
        rows.append(
            (
                f"`ordmix {command_arguments}`, bfi",
                cold,
                warm,
                format_duration(compile_times[-1]) if compile_times[-1] else "",
            )
        )
    print_table(
        "The first run, with an empty cache", ["Command", "First", "Second", "Compiling"], rows
    )
    yield build_summary_row(
        "Compiling for a point fit: the longest",
        aggregate_ratios(max, compile_times),
        unit=" s",
    )


SECTIONS = {group: partial(benchmark_library, group) for group in GROUPS}
SECTIONS |= {
    "commands": benchmark_commands,
    "stress": benchmark_stress,
    "first_run": benchmark_first_run,
}
