"""Biclustering: the optimum, the choice of both numbers, stated certainty, and speed.

python benchmarks/biclustering.py DATA_DIRECTORY [--rscript PATH] [--only SECTION]
"""

import argparse
import itertools
import json
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from speed.datasets import get_dataset_path, load_dataset
from speed.markdown import format_duration, format_number, print_environment, print_table

import ordmix as om

# Data, ranks, fields, monotone; the marginal log-likelihood of exametrika 2.0.0's tables, and the
# best of 40 to 300 random starts of an independent implementation.
REFERENCES = [
    ("J35S515", 6, 5, False, -7647.034, -7643.392),
    ("J35S500", 5, 5, False, -21762.600, -20832.138),
    ("J35S515", 6, 5, True, -7676.714, None),
    ("J35S500", 5, 5, True, -21772.877, None),
]
REAL_TESTS = ["ecpe", "fractions", "J15S500", "J35S515"]


def measure_optima(options):
    for name, n_ranks, n_fields, monotone, peer, reference in REFERENCES:
        data, model = load_dataset(options.data, name), om.Biclustering(n_ranks, n_fields, monotone)
        values = [model.fit(data, method="ml", random_seed=s).log_likelihood for s in range(10)]
        hit_count = sum(value > (reference or max(values)) - 0.01 for value in values)
        figures = (f"{value:.3f}" if value else "" for value in (peer, reference, max(values)))
        yield name, f"{n_ranks} x {n_fields}", monotone, *figures, f"{hit_count}/10"


def simulate_design(rng, n_ranks, n_fields, monotone, n_categories):
    """500 people and 6 items a field. Success is 0.15 or 0.85, and no two ranks or fields agree."""
    while True:
        is_high = rng.random((n_fields, n_ranks)) < 0.5
        if monotone:
            is_high = np.arange(n_ranks) >= rng.permutation(n_ranks + 1)[:n_fields, None]
        if all(len(np.unique(rows, axis=0)) == len(rows) for rows in (is_high, is_high.T)):
            break
    success = (0.15 + 0.7 * is_high).repeat(6, axis=0)[:, rng.integers(n_ranks, size=500)]
    return rng.binomial(n_categories - 1, success.T)


def measure_selection(options):
    for monotone, n_categories in itertools.product((True, False), (2, 4)):
        rng, results, start = np.random.default_rng(n_categories), [], time.process_time()
        for counts in [(2, 3), (3, 2), (4, 4), (5, 4), (6, 5)] * 4:
            answers = simulate_design(rng, *counts, monotone, n_categories)
            model = om.Biclustering(monotone=monotone).fit(answers).model
            results.append((model.n_ranks, model.n_fields) == counts)
        seconds = (time.process_time() - start) / len(results)
        yield monotone, n_categories, f"{sum(results)}/{len(results)}", format_duration(seconds)


def measure_simulated_accuracy(options):
    """A normal ability and 30 two-parameter logistic items, which form no true fields."""
    for n_people, n_ranks in (3_000, 3), (600, 5), (100, 5):
        results = []
        for seed in range(3 if n_people > 100 else 10):
            rng = np.random.default_rng(seed)
            ability = rng.normal(size=n_people)
            logits = ability[:, None] * rng.lognormal(0, 0.3, 30) + rng.normal(size=30)
            answers = 1 * (logits + rng.logistic(size=logits.shape) > 0)
            truth = pd.qcut(ability, n_ranks, labels=False) + 1
            fits = (
                om.Biclustering(n_ranks, 5, ability=a).fit(answers) for a in ("discrete", "auto")
            )
            results.append([(fit.accuracy, (fit.assignments == truth).mean()) for fit in fits])
        yield n_people, n_ranks, *map(format_pair, np.mean(results, axis=0))


def compute_half_agreement(fit, answers):
    """How often two random halves of the items give the same rank; the mean of six splits."""
    rng, agreements = np.random.default_rng(0), []
    for _ in range(6):
        halves = np.array_split(rng.permutation(answers.columns), 2)
        ranks = [fit.predict(answers[half], absent="missing").idxmax(axis=1) for half in halves]
        agreements.append((ranks[0] == ranks[1]).mean())
    return np.mean(agreements)


def measure_split_halves(options):
    for name in REAL_TESTS:
        answers, cells = load_dataset(options.data, name), []
        for ability in "discrete", "auto":
            fit = om.Biclustering(4, ability=ability).fit(answers)
            samples = fit.simulate(5_000).answers, answers
            cells.append(format_pair([compute_half_agreement(fit, sample) for sample in samples]))
        yield name, fit.model.n_fields, *cells


def compute_own_field_probability(fit):
    return fit.field_membership.to_numpy()[np.arange(len(fit.fields)), fit.fields.cat.codes].mean()


def measure_field_replication(options):
    """Fit two random halves of the people. Compare their agreement with the stated one."""
    for name, n_fields in itertools.product(REAL_TESTS, (3, 6)):
        answers, rng, results = load_dataset(options.data, name), np.random.default_rng(0), []
        model = om.Biclustering(4, n_fields, ability="discrete")
        for _ in range(6):
            is_first = rng.permutation(len(answers)) < len(answers) / 2
            fits = model.fit(answers[is_first]), model.fit(answers[~is_first])
            overlaps = pd.crosstab(fits[0].fields, fits[1].fields).to_numpy()
            matched = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
            stated = np.mean([compute_own_field_probability(fit) for fit in fits])
            results.append((stated, matched / overlaps.sum()))
        yield name, n_fields, format_pair(np.mean(results, axis=0))


def measure_time(model, data, **options):
    seconds = []
    while len(seconds) < 30 and sum(seconds[1:]) < 1:
        start = time.process_time()
        model.fit(data, **options)
        seconds.append(time.process_time() - start)
    return min(seconds)


def measure_speed(options):
    for name, n_ranks, n_fields, monotone, *_ in REFERENCES:
        data = om.Responses(load_dataset(options.data, name))
        model, peer_cells = om.Biclustering(n_ranks, n_fields, monotone), ["not run", ""]
        seconds = measure_time(model, data, method="ml", n_starts=1)
        if options.rscript:
            script = Path(__file__).parent / "speed" / "peers.R"
            arguments = get_dataset_path(options.data, name), n_ranks, n_fields, "BR"[monotone]
            command = list(map(str, [options.rscript, script, "bicluster", *arguments]))
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            peer = json.loads(output.splitlines()[-1])["seconds"]
            peer_cells = [format_duration(peer), f"{format_number(peer / seconds)}x"]
        others = measure_time(model, data), measure_time(om.Biclustering(monotone=monotone), data)
        yield name, monotone, format_duration(seconds), *peer_cells, *map(format_duration, others)


def format_pair(values):
    return "{:.3f} / {:.3f}".format(*values)


SECTIONS = {
    "optimum": (
        measure_optima,
        ["Data", "Ranks x fields", "Monotone", "exametrika", "Best known", "ordmix", "Seeds"],
    ),
    "selection": (measure_selection, ["Monotone", "Categories", "Both numbers right", "CPU a fit"]),
    "accuracy": (
        measure_simulated_accuracy,
        ["People", "Ranks", "Discrete: stated / true", "Default: stated / true"],
    ),
    "halves": (
        measure_split_halves,
        ["Data", "Fields", "Discrete: simulated / real", "Default: simulated / real"],
    ),
    "replication": (measure_field_replication, ["Data", "Fields", "Agreement: stated / real"]),
    "speed": (
        measure_speed,
        ["Data", "Monotone", "One start", "exametrika", "Ratio", "Default", "Choosing the numbers"],
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", metavar="DATA_DIRECTORY")
    parser.add_argument("--rscript", help="an Rscript that can load exametrika")
    parser.add_argument("--only", choices=SECTIONS, action="append")
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    print_environment(["ordmix", "numpy", "numba", "pandas"])
    for name in options.only or SECTIONS:
        measure_rows, columns = SECTIONS[name]
        print_table(name.capitalize(), columns, measure_rows(options))


if __name__ == "__main__":
    main()
