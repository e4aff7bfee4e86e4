"""The optimum reached, and accuracy with few labels.

python benchmarks/accuracy.py DATA_DIRECTORY
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from speed.comparisons import PAPER_CLUSTERS, PAPER_RANKS
from speed.datasets import get_dataset_path, load_dataset
from speed.markdown import format_duration, print_environment, print_table

import ordmix as om

N_SEEDS = 10
TOLERANCE = 0.1

# Data, ranks; the log-likelihood of exametrika's default, and the best known. exametrika cannot fit
# binary data with missing cells.
RANKS = [
    ("J15S500", 6, -4131.845, -4131.566),
    ("J35S515", 10, -6936.609, -6876.587),
    ("fractions", 6, -4386.987, -4362.096),
    ("ecpe", 5, -42457.833, -42453.147),
    ("ecpe", 10, -42368.772, -42364.655),
    ("pisa2012_us_math", 6, None, -57746.196),
    ("science", 3, -1605.477, -1605.471),
    ("J15S3810", 5, -40427.777, -40382.962),
]
# Data, clusters, effects; the log-likelihood of clustord's default, and the best known.
MIXTURES = [
    ("science", 2, "cluster + item", -1645.820, -1644.726),
    ("science", 3, "cluster + item", -1639.939, -1628.575),
    ("science", 2, "cluster * item", -1634.846, -1634.206),
    ("simulated_cui_3000", 3, "cluster + item", -12703.077, -12699.272),
    ("turkiye_evaluation", 5, "cluster + item", None, -126244.885),
    ("bfi", 3, "cluster * item", None, -108252.290),
]
LABELLED = 0.1
OPTIMUM_COLUMNS = ["Best known", "ordmix best", "ordmix worst", "Hits", "CPU a fit"]


def format_number(value, digits=3):
    return "" if value is None else f"{value:.{digits}f}"


def measure_optimum(model, data, peer, best_known):
    fits, seconds = [], []
    for seed in range(N_SEEDS):
        start = time.process_time()
        fits.append(model.fit(data, method="ml", random_seed=seed, progress=False).log_likelihood)
        seconds.append(time.process_time() - start)
    hits = sum(value >= best_known - TOLERANCE for value in fits)
    values = map(format_number, [peer, best_known, max(fits), min(fits)])
    return (
        *values,
        f"{hits}/{N_SEEDS}",
        format_duration(np.median(seconds)),
    )


def measure_rank_optima(data_directory):
    for name, n_ranks, peer, best_known in RANKS:
        yield (
            name,
            n_ranks,
            *measure_optimum(
                om.LatentRank(n_ranks, **PAPER_RANKS),
                load_dataset(data_directory, name),
                peer,
                best_known,
            ),
        )


def measure_mixture_optima(data_directory):
    for name, n_clusters, effects, peer, best_known in MIXTURES:
        model = om.OrdinalMixture(n_clusters, effects=effects, cutpoints="shared", **PAPER_CLUSTERS)
        yield (
            name,
            n_clusters,
            effects,
            *measure_optimum(model, load_dataset(data_directory, name), peer, best_known),
        )


def measure_labelled_accuracy(data_directory):
    data = load_dataset(data_directory, "dermatology")
    truth = pd.read_csv(get_dataset_path(data_directory, "dermatology"))["label"]
    model, scores = om.OrdinalMixture(truth.nunique()), []
    for seed in range(N_SEEDS):
        labels = truth.groupby(truth).sample(frac=LABELLED, random_state=seed).reindex(truth.index)
        right = model.fit(data, labels=labels, progress=False).assignments == truth
        scores.append(right[labels.isna()].mean())
    mean = np.mean(scores)
    values = map(format_number, [mean, min(scores), max(scores)])
    yield "dermatology", *values


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", metavar="DATA_DIRECTORY")
    data_directory = parser.parse_args().data_directory
    warnings.simplefilter("ignore", om.OrdmixWarning)

    print_environment(["ordmix", "numpy", "numba", "pandas"])
    print(
        f"\nA hit is a maximum likelihood within {TOLERANCE} of the best known, or above it. "
        "The peers' figures are recorded ones, from exametrika 2.0.0 and clustord 2.0.1 "
        "with their defaults."
    )
    columns = ["Data", "Ranks", "exametrika", *OPTIMUM_COLUMNS]
    print_table("Latent rank: the optimum", columns, measure_rank_optima(data_directory))
    columns = ["Data", "Clusters", "Effects", "clustord", *OPTIMUM_COLUMNS]
    print_table("Ordinal mixture: the optimum", columns, measure_mixture_optima(data_directory))
    columns = ["Data", f"Mean of {N_SEEDS} splits", "Worst", "Best"]
    print_table(
        f"Accuracy on the rest, with {LABELLED:.0%} labelled",
        columns,
        measure_labelled_accuracy(data_directory),
    )


if __name__ == "__main__":
    main()
