"""Comparisons with peers. Each section prints its measurements, and yields its summary rows."""

import sys
from statistics import geometric_mean, median

from .markdown import format_number, print_table
from .runner import select_fastest

BINARY = [("J15S500", 6), ("J35S515", 10), ("fractions", 6), ("ecpe", 5), ("ecpe", 10)]
GRADED = [("science", 3), ("J15S3810", 5)]
LARGE = ("100000x40", 10)
MIXTURES = [
    ("science", 2, "cluster + item"),
    ("science", 3, "cluster + item"),
    ("science", 2, "cluster * item"),
    ("simulated_cui_3000", 3, "cluster + item"),
]
POSTERIORS = {"mixture, Cui's design": "cui_design", "ranks, 2049 x 36": "2049x36"}
# The peers fit the papers' models, which these arguments select.
PAPER_RANKS = {"ability": "discrete", "item_blocks": None}
PAPER_CLUSTERS = {"unlabelled_weight": 1, "calibration": None}
SAMPLERS = ["plain PyMC", "ordmix"]
METRIC_COLUMNS = ["CPU", "Peak memory", "Log-likelihood"]


def compute_ratio(numerator, denominator, field="seconds"):
    values = getattr(numerator, field), getattr(denominator, field)
    return None if None in values else values[0] / values[1]


def aggregate_ratios(aggregate, ratios):
    return None if None in ratios else aggregate(ratios)


def format_quantity(value, unit="x"):
    return "" if value is None else format_number(value) + unit


def build_summary_row(job, value, unit="x"):
    return job, format_quantity(value, unit) or "a program was absent, failed or timed out"


def print_comparison(title, cases):
    """Print {case: (peers, ours)}, each {program: run}. Return our ratios to the fastest peer."""
    rows, ratios = [], {}
    for case, (peers, ordmix_runs) in cases.items():
        rows += [(case, program, *run.format_cells(), "") for program, run in peers.items()]
        for program, run in ordmix_runs.items():
            ratios[case, program] = compute_ratio(select_fastest(peers.values()), run)
            rows.append(
                (case, program, *run.format_cells(), format_quantity(ratios[case, program]))
            )
    print_table(title, ["Data", "Program", *METRIC_COLUMNS, "Times faster"], rows)
    return ratios


def benchmark_one_pass(runner):
    name, n_classes = LARGE

    def run_program(program, cores):
        job = f"fits.time_{program.lower()}_iteration"
        return runner.run_python_job(
            job, name, required_package=program, cores=cores, n_classes=n_classes
        )

    # Background load dominates a job this short, so the programs are interleaved.
    rounds = [
        [run_program("StepMix", 1), run_program("ordmix", 1), run_program("ordmix", 2)]
        for _ in range(5)
    ]
    stepmix, ordmix_runs, _ = map(select_fastest, zip(*rounds, strict=True))
    peers = {
        "StepMix": stepmix,
        "polca": run_program("polca", 1),
        "exametrika": runner.run_r_job("exametrika", "pass", *LARGE),
    }
    ratios = print_comparison("One EM pass, 10 classes", {name: (peers, {"ordmix": ordmix_runs})})
    yield build_summary_row("One EM pass, against the fastest peer", ratios[name, "ordmix"])
    speedups = [compute_ratio(one, two, "wall_seconds") for _, one, two in rounds]
    print_table(
        "Two cores against one (wall)",
        ["Round", "Times faster"],
        enumerate(map(format_quantity, speedups), 1),
    )
    yield build_summary_row(
        "The same, two cores against one: the median",
        aggregate_ratios(median, speedups),
    )


def _compare_rank_fits(runner, title, cases, **options):
    """Each method's ratios, in the order of `cases`."""
    runs = {}
    for name, n_ranks in runner.filter_cases(cases):
        model = {"n_ranks": n_ranks} | PAPER_RANKS
        runs[f"{name}, {n_ranks} ranks"] = (
            {"exametrika": runner.run_r_job("exametrika", "ranks", name, n_ranks)},
            {
                f"ordmix, {method.upper()}": runner.run_python_job(
                    "fits.time_ordmix_fit", name, model=model, method=method, **options
                )
                for method in ("map", "ml")
            },
        )
    ratios = print_comparison(title, runs)
    return {
        method: [ratios[case, f"ordmix, {method}"] for case in runs] for method in ("MAP", "ML")
    }


def benchmark_one_start(runner):
    by_method = _compare_rank_fits(
        runner, "Ranks, one start", [*BINARY, *GRADED, LARGE], n_starts=1
    )
    for method, ratios in by_method.items():
        job = f"Ranks, one start, {method}, against exametrika"
        yield build_summary_row(f"{job}: geometric mean", aggregate_ratios(geometric_mean, ratios))
        yield build_summary_row(f"{job}: the least", aggregate_ratios(min, ratios))


def benchmark_search(runner):
    for kind, cases in ("binary", BINARY), ("graded", GRADED):
        ratios = _compare_rank_fits(runner, f"Ranks with the default search, {kind}", cases)["MAP"]
        job = f"Ranks, default fit, {kind}, against exametrika: geometric mean"
        yield build_summary_row(job, aggregate_ratios(geometric_mean, ratios))


def benchmark_som(runner):
    name = "2049x36"
    peer = runner.run_r_job("exametrika", "som", name, 10, 100)
    ordmix_runs = runner.run_python_job(
        "fits.time_ordmix_fit", name, model={"n_ranks": 10} | PAPER_RANKS, epochs=100
    )
    print_comparison(
        "SOM, 10 ranks, 100 epochs", {name: ({"exametrika": peer}, {"ordmix": ordmix_runs})}
    )
    yield build_summary_row("SOM, against exametrika", compute_ratio(peer, ordmix_runs))


def benchmark_mixture(runner):
    runs = {}
    for name, n_clusters, effects in runner.filter_cases(MIXTURES):
        model = {"n_clusters": n_clusters, "effects": effects} | PAPER_CLUSTERS
        runs[f"{name}, {n_clusters} clusters, {effects}"] = (
            {"clustord": runner.run_r_job("clustord", "mixture", name, n_clusters, effects)},
            {
                f"ordmix, {method.upper()}": runner.run_python_job(
                    "fits.time_ordmix_fit", name, model=model, method=method
                )
                for method in ("map", "ml")
            },
        )
    ratios = print_comparison("Mixtures with the default search", runs)
    mean = aggregate_ratios(geometric_mean, [ratios[case, "ordmix, MAP"] for case in runs])
    yield build_summary_row("Mixture, default fit, against clustord: geometric mean", mean)


def benchmark_classes(runner):
    """StepMix and polca fit neither of the papers' models, but ordmix can fit theirs."""
    runs = {}
    for name, n_classes in ("fractions", 6), ("ecpe", 5):
        model = {"n_ranks": n_classes, "monotone": False, "proportions": "estimated"} | PAPER_RANKS
        runs[f"{name}, {n_classes} classes"] = (
            {
                peer: runner.run_python_job(
                    f"fits.time_{peer.lower()}_fit",
                    name,
                    required_package=peer,
                    n_classes=n_classes,
                )
                for peer in ["StepMix", "polca"]
            },
            {
                f"ordmix, ML, {starts}": runner.run_python_job(
                    "fits.time_ordmix_fit", name, model=model, method="ml", n_starts=n_starts
                )
                for starts, n_starts in [("one start", 1), ("search", None)]
            },
        )
    print_comparison("Unordered latent classes, against the peers' one start", runs)
    return ()


def benchmark_posterior(runner):
    rows, summary = [], []
    for (case, name), draws in zip(POSTERIORS.items(), (1000, 500), strict=True):
        rates = []
        for program in SAMPLERS:
            run = runner.run_python_job(
                "posteriors.measure_efficiency", name, program=program, draws=draws
            )
            rates.append(None if run.error else run.ess / run.seconds)
            checks = format_quantity(run.ess, ""), f"{run.r_hat:.3f}" if run.r_hat else ""
            rows.append(
                (
                    case,
                    program,
                    draws,
                    *run.format_cells()[:2],
                    *checks,
                    format_quantity(rates[-1], ""),
                )
            )
        job = f"Posterior, least bulk ESS per CPU second, against plain PyMC: {case}"
        summary.append(
            build_summary_row(job, aggregate_ratios(lambda pair: pair[1] / pair[0], rates))
        )
    columns = [
        "Model",
        "Program",
        "Draws a chain",
        *METRIC_COLUMNS[:2],
        "Least ESS",
        "R-hat",
        "ESS/s",
    ]
    print_table("Posterior: four chains, each with 400 tuning draws", columns, rows)
    return summary


def benchmark_wait(runner):
    def time_second_run(name, program):
        return select_fastest(
            [
                runner.run_python_job("posteriors.measure_wait", name, program=program)
                for _ in range(2)
            ]
        )

    runs = {
        case: tuple({program: time_second_run(name, program)} for program in SAMPLERS)
        for case, name in POSTERIORS.items()
    }
    for (case, _), value in print_comparison(
        "Wait before the first draw, with imports", runs
    ).items():
        yield build_summary_row(f"Wait before the first draw, times shorter: {case}", value)


def benchmark_startup(runner):
    exam, new, output_directory = (
        runner.prepare_csv("2000x40"),
        runner.prepare_csv("200x40"),
        runner.temporary_directory / "startup",
    )
    ordmix = sys.executable, "-m", "ordmix"
    rank = *ordmix, "rank", exam, "--out", output_directory
    score = *ordmix, "score", output_directory / "model.json", new
    commands = {
        'python -c "import pandas, numba"': (sys.executable, "-c", "import pandas, numba"),
        "ordmix --help": (*ordmix, "--help"),
        "ordmix rank, 2000 x 40, choosing the ranks": rank,
        "ordmix rank --ranks 10, 2000 x 40": (*rank, "--ranks", 10),
        "ordmix score, 200 x 40": (*score, "--out", output_directory / "new.csv"),
    }
    rounds = [[runner.run_command(*command)[0] for command in commands.values()] for _ in range(5)]
    runs = [select_fastest(runs) for runs in zip(*rounds, strict=True)]
    rows = [(f"`{job}`", *run.format_cells()[:2]) for job, run in zip(commands, runs, strict=True)]
    print_table("Whole commands, with their reports", ["Command", *METRIC_COLUMNS[:2]], rows)
    return ()


def benchmark_memory(runner):
    output_directory = runner.temporary_directory / "million"
    runs = {
        "rank --ranks 10, 1000000x100": runner.run_ordmix(
            "rank", runner.prepare_csv("1000000x100"), "--ranks", 10, "--out", output_directory
        )
    }
    for name in "100000x100", "1000000x100":
        command_arguments = (
            "score",
            output_directory / "model.json",
            runner.prepare_csv(name),
            "--out",
            output_directory / "new.csv",
        )
        runs[f"score, {name}"] = runner.run_ordmix(*command_arguments)
    rows = [(f"`ordmix {job}`", *run.format_cells()[:2]) for job, run in runs.items()]
    print_table("Large CSV files", ["Command", *METRIC_COLUMNS[:2]], rows)
    fit, small, large = runs.values()
    yield build_summary_row(
        "Peak memory of `ordmix rank`, 1,000,000 x 100", fit.megabytes, unit=" MB"
    )
    growth = compute_ratio(large, small, "megabytes")
    yield build_summary_row("Peak memory of `ordmix score`, ten times the rows", growth)


SECTIONS = [
    benchmark_one_pass,
    benchmark_one_start,
    benchmark_search,
    benchmark_som,
    benchmark_mixture,
    benchmark_posterior,
    benchmark_wait,
    benchmark_startup,
    benchmark_memory,
]
