"""Do the posterior's intervals and membership probabilities mean what they say?

    python benchmarks/calibration.py [--data-sets 100]

The truths are logistic curves and uniform effects, not draws from the prior. The data sets cycle
through binary and graded items, and equal and estimated, unequal proportions.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special  # not `expit` by name, which joblib cannot send to its workers

import ordmix as om


def build_rank_case(rng, index):
    n_ranks, n_categories = (3, 4)[index // 4 % 2], (2, 4)[index % 2]
    n_items, is_unequal = (20, 10)[index % 2], index // 2 % 2
    slope = rng.uniform(0.8, 2.0, (n_items, 1, 1))
    difficulty = rng.uniform(-1.2, 1.2, (n_items, 1, 1))
    difficulty = difficulty + np.linspace(-1.6, 1.6, n_categories + 1)[1:-1, None]
    above = special.expit(slope * (np.linspace(-1.5, 1.5, n_ranks) - difficulty))
    table = -np.diff(above, axis=1, prepend=1, append=0)
    rows = pd.MultiIndex.from_product([[f"Q{j + 1}" for j in range(n_items)], range(n_categories)])
    profiles = pd.DataFrame(table.reshape(-1, n_ranks), rows)
    proportions = rng.permutation(np.arange(1.0, n_ranks + 1)) if is_unequal else np.ones(n_ranks)
    proportions /= proportions.sum()

    model = om.LatentRank(
        n_ranks,
        proportions="estimated" if is_unequal else "equal",
        ability="discrete",
        item_blocks=None,
    )
    answers, truth = model.simulate(
        1000, profiles=profiles, proportions=proportions, random_seed=index
    )
    data = om.Responses(answers, categories=range(n_categories))
    true_values = (
        {"profiles": table, "proportions": proportions} if is_unequal else {"profiles": table}
    )
    kind = f"{'graded' if index % 2 else 'binary'}, {model.proportions} proportions"
    return model, data, None, truth, true_values, kind


def build_continuous_case(rng, index):
    """A normal ability and logistic items. The true profile is the mean over a band of ability."""
    slope, difficulty = rng.uniform(0.8, 2.0, (20, 1)), rng.uniform(-1.2, 1.2, (20, 1))
    grid = special.ndtri((np.arange(3000) + 0.5) / 3000)
    correct = special.expit(slope * (grid - difficulty)).reshape(20, 3, -1).mean(axis=2)
    ability = rng.normal(size=1000)
    answers = rng.random((1000, 20)) < special.expit(slope * (ability - difficulty)).T
    truth = pd.Series(1 + (3 * special.ndtr(ability)).astype(int))
    true_values = {"profiles": np.stack([1 - correct, correct], axis=1)}
    return om.LatentRank(3), answers.astype(int), None, truth, true_values, "default arguments"


def build_mixture_case(rng, index):
    n_categories, effects = (
        (3, 5)[index % 2],
        ("cluster + item", "cluster * item")[index // 2 % 2],
    )
    cluster = np.array([-2.0, 0.0, 2.0]) + rng.uniform(-0.3, 0.3, 3)
    item = rng.uniform(-1.5, 1.5, 8)
    true_values = {"cluster_effect": cluster - cluster.mean(), "item_effect": item - item.mean()}
    if "*" in effects:
        interaction = rng.uniform(-0.8, 0.8, (3, 8))
        interaction -= interaction.mean(axis=0)
        true_values["interaction"] = interaction - interaction.mean(axis=1, keepdims=True)
    true_values["proportions"] = rng.permutation([0.2, 0.3, 0.5])
    cutpoints = np.linspace(-3, 3, n_categories + 1)[1:-1] + rng.uniform(-0.3, 0.3)

    model = om.OrdinalMixture(3, effects=effects, unlabelled_weight=1, calibration=None)
    answers, truth = model.simulate(1000, cutpoints=cutpoints, **true_values, random_seed=index)
    labels = truth.where(truth.index < 100) if index // 4 % 2 else None
    kind = f"{effects}, {'no' if labels is None else '10%'} labels"
    data = om.Responses(answers, categories=range(1, n_categories + 1))
    return model, data, labels, truth, true_values | {"cutpoint": cutpoints}, kind


def count_hits(build_case, index):
    model, data, labels, truth, true_values, kind = build_case(
        np.random.default_rng([1, index]), index
    )
    with warnings.catch_warnings(action="ignore", category=om.OrdmixWarning):
        post = model.sample(data, labels=labels, draws=500, chains=2, tune=250, progress=False)
    rows = []
    for name, value in true_values.items():
        lower, upper = (
            post.idata["posterior"][name].quantile([0.05, 0.95], ("chain", "draw")).values
        )
        is_covered = (lower <= value) & (value <= upper)
        rows.append((kind, name, is_covered.sum(), is_covered.size))
    is_near = post.membership.sub(0.8).abs().le(0.05).to_numpy()
    is_member = truth.to_numpy()[:, None] == post.classes.to_numpy()
    return [*rows, (kind, "membership 0.75-0.85", is_member[is_near].sum(), is_near.sum())]


def compute_hit_rates(table, by):
    sums = table.groupby(by)[["hits", "total"]].sum()
    return sums["hits"] / sums["total"]


FAMILIES = {
    "rank": build_rank_case,
    "continuous": build_continuous_case,
    "mixture": build_mixture_case,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--family", choices=FAMILIES)
    options = parser.parse_args()
    for family, build_case in FAMILIES.items():
        if options.family not in (None, family):
            continue
        runs = Parallel(options.jobs)(
            delayed(count_hits)(build_case, n) for n in range(options.data_sets)
        )
        columns = ["design", "quantity", "hits", "total"]
        table = pd.DataFrame([row for rows in runs for row in rows], columns=columns)
        print(f"\n{family}: share of true values inside 90% intervals, or of people in the class")
        print(compute_hit_rates(table, ["design", "quantity"]).unstack().round(3).to_string())
        is_interval = ~table["quantity"].str.startswith("membership")
        overall = compute_hit_rates(
            table, is_interval.map({True: "intervals", False: "memberships"})
        )
        print("overall:", overall.round(3).to_dict())
