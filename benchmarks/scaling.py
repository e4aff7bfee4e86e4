"""How the CPU time of a default point fit grows with the items, categories, classes and rows.

python benchmarks/scaling.py [--only TEXT]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from speed.datasets import simulate_graded_responses
from speed.markdown import format_duration, format_number, print_environment, print_table

import ordmix as om

N_PEOPLE = 2_000
BASE = {"items": 20, "categories": 4, "classes": 3}
MODELS = {"LatentRank": om.LatentRank, "OrdinalMixture": om.OrdinalMixture}


def simulate_clusters(n_people, items, categories, classes):
    """Return proportional-odds answers with item-by-cluster effects, and the true clusters."""
    rng = np.random.default_rng(0)
    clusters, effects = rng.integers(classes, size=n_people), rng.normal(0, 1.2, (classes, items))
    latent = effects[clusters] + rng.logistic(size=(n_people, items))
    codes = np.linspace(-3, 3, categories + 1)[1:-1].searchsorted(latent)
    return pd.DataFrame(codes).add_prefix("Q"), clusters


def simulate_answers(kind, items, categories, classes, n_people=N_PEOPLE):
    if kind == "ability":
        return om.Responses(simulate_graded_responses(n_people, items, categories, 0))
    return om.Responses(simulate_clusters(n_people, items, categories, classes)[0])


def measure_fit(model, data, **options):
    """Return the least CPU time of up to three fits. One start first loads the kernels."""
    model.fit(data, **options | {"n_starts": 1}, progress=False)
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 1:
        start = time.process_time()
        fit = model.fit(data, **options, progress=False)
        seconds.append(time.process_time() - start)
    return min(seconds), fit


def measure_growth(pattern):
    jobs = [
        ("LatentRank", "ability"),
        ("OrdinalMixture", "clusters"),
        ("OrdinalMixture", "ability"),
    ]
    for name, kind in jobs:
        base_seconds = None
        for dimension, size in BASE.items():
            if pattern not in f"{name} {kind} {dimension}":
                continue
            if base_seconds is None:
                data = simulate_answers(kind, **BASE)
                base_seconds, _ = measure_fit(MODELS[name](BASE["classes"]), data)
            sizes = BASE | {dimension: 10 * size}
            seconds, _ = measure_fit(
                MODELS[name](sizes["classes"]), simulate_answers(kind, **sizes)
            )
            times = format_duration(base_seconds), format_duration(seconds)
            yield (
                name,
                kind,
                f"{10 * size} {dimension}",
                *times,
                format_number(seconds / base_seconds),
            )


def measure_search(pattern):
    for name, kind in ("LatentRank", "ability"), ("OrdinalMixture", "clusters"):
        if pattern in f"search {name}":
            data, model = simulate_answers(kind, 40, 2, 6, n_people=50_000), MODELS[name](6)
            (one, first), (search, best) = (measure_fit(model, data, n_starts=n) for n in (1, None))
            times = format_duration(one), format_duration(search), format_number(search / one)
            yield name, *times, f"{abs(best.objective - first.objective):.2f}"


def measure_covariate_levels(pattern):
    answers, clusters = simulate_clusters(10_000, **BASE)
    noise = np.random.default_rng(1).integers(120, size=len(answers))
    for name, model_type in MODELS.items():
        if pattern in f"levels {name}":
            sites = pd.DataFrame({"site": 40 * clusters + noise})
            times = [
                measure_fit(
                    model_type(3), om.Responses(answers, covariates="site " + levels.astype(str))
                )[0]
                for levels in (sites // 10, sites)
            ]
            yield name, *map(format_duration, times), format_number(times[1] / times[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the rows whose description has this text")
    pattern = parser.parse_args().only
    warnings.simplefilter("ignore", om.OrdmixWarning)
    print_environment(["ordmix", "numpy", "numba"])
    print_table(
        f"Ten times the size, from {N_PEOPLE:,} people, 20 items, 4 categories and 3 classes",
        ["Model", "Data", "Larger job", "Base", "Larger", "Ratio"],
        measure_growth(pattern),
    )
    print_table(
        "The default search against one start: 50,000 people, 40 binary items, 6 classes",
        ["Model", "One start", "Default", "Ratio", "Gain in the objective"],
        measure_search(pattern),
    )
    print_table(
        "A categorical covariate: 10,000 people, 3 classes",
        ["Model", "20 levels", "200 levels", "Ratio"],
        measure_covariate_levels(pattern),
    )


if __name__ == "__main__":
    main()
