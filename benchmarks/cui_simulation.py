"""Cui's simulation study: bias, interval coverage, ARI and the error-bar figure.

    python benchmarks/cui_simulation.py [--replicates 100] [--method map] [--figure FILE]

The true values, the sample sizes and the labelled 10% are the paper's. The three mixes of
labels are ours.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ordmix as om
from ordmix.charts.style import GRID, INK, get_sequential_colours
from ordmix.parallel import run_all

MODEL = om.OrdinalMixture(3, effects="cluster + item")
TRUTH = {
    "cutpoint": [-0.693, 1.307],
    "cluster_effect": [-2.0, 0.0, 2.0],
    "item_effect": [-2.0, -1.5, 0.3, 1.0, 2.2],
    "proportion": [1 / 3] * 3,
}
SYMBOLS = {"cutpoint": "mu", "cluster_effect": "alpha", "item_effect": "beta", "proportion": "pi"}
SIZES = (300, 1000, 3000)
LABELLED = 0.1
SCENARIOS = {
    "1/3, 1/3, 1/3": [1 / 3] * 3,
    "0.6, 0.3, 0.1": [0.6, 0.3, 0.1],
    "0.5, 0.5, 0": [0.5, 0.5, 0],
}


def compute_unlabelled_proportions(labelled_proportions):
    """Those that put a third of all rows in each cluster: the true proportions."""
    return (1 / 3 - LABELLED * np.array(labelled_proportions)) / (1 - LABELLED)


def simulate(n_people, labelled_proportions, rng):
    """Answers, true clusters and labels, from the paper's formula and not from ordmix's."""
    known = np.repeat(
        range(3), [round(LABELLED * n_people * share) for share in labelled_proportions]
    )
    unknown = rng.choice(
        3, n_people - len(known), p=compute_unlabelled_proportions(labelled_proportions)
    )
    clusters = np.concatenate([known, unknown])
    labels = np.concatenate([known + 1, np.full(len(unknown), np.nan)])
    effect = np.take(TRUTH["cluster_effect"], clusters)[:, None] + TRUTH["item_effect"]
    latent = effect + rng.logistic(size=effect.shape)
    return 1 + np.searchsorted(TRUTH["cutpoint"], latent), clusters, labels


def run_replicate(scenario, n_people, method, seed):
    """A row for each parameter of one fit."""
    answers, clusters, labels = simulate(n_people, SCENARIOS[scenario], np.random.default_rng(seed))
    fit = MODEL.fit(answers, labels=labels, method=method, progress=False)
    unlabelled = np.isnan(labels)
    truth = TRUTH | {"proportion": compute_unlabelled_proportions(SCENARIOS[scenario])}
    uncalibrated = replace(MODEL, unlabelled_weight=1, calibration=None)
    paper = uncalibrated.fit(answers, labels=labels, method=method, progress=False)
    log_loss, paper_log_loss = (
        -np.log(one.membership.to_numpy()[unlabelled, clusters[unlabelled]]).mean()
        for one in (fit, paper)
    )
    rows = fit.parameters.loc[list(truth)].reset_index()
    return rows.assign(
        name=[f"{SYMBOLS[kind]}_{i + 1}" for kind in truth for i in range(len(truth[kind]))],
        truth=np.concatenate(list(truth.values())),
        scenario=scenario,
        n=n_people,
        log_loss=log_loss,
        paper_log_loss=paper_log_loss,
        is_unchanged=log_loss == paper_log_loss,
        ari=om.agreement(fit.assignments[unlabelled], clusters[unlabelled]).ari,
    )


def run_study(n_replicates, method, seed):
    cases = list(product(SCENARIOS, SIZES, range(n_replicates)))
    seeds = np.random.SeedSequence(seed).spawn(len(cases))
    tasks = [
        partial(run_replicate, s, n, method, x) for (s, n, _), x in zip(cases, seeds, strict=True)
    ]
    rows = pd.concat(run_all(tasks, progress=True))
    return rows.assign(
        error=rows["estimate"] - rows["truth"],
        covered=rows["truth"].between(rows["lower"], rows["upper"]),  # no interval is a miss
    )


def summarize_errors(rows):
    by_case = rows.groupby(["scenario", "n"], sort=False)
    bias = rows.pivot_table("error", ["scenario", "n"], "name", sort=False)
    return pd.DataFrame(
        {
            "largest bias": bias.abs().max(axis=1),
            "in": bias.abs().idxmax(axis=1),
            "rmse": by_case["error"].agg(lambda error: np.sqrt(np.mean(error**2))),
            "coverage": by_case["covered"].mean(),
            "ari": by_case["ari"].mean(),
            "log loss ratio": by_case["log_loss"].mean() / by_case["paper_log_loss"].mean(),
            "unchanged": by_case["is_unchanged"].mean(),
        }
    )


def plot_errors(rows, path):
    figure, panels = plt.subplots(
        3, figsize=(9, 7.5), sharex=True, sharey=True, layout="constrained"
    )
    names = rows["name"].unique()
    for panel, (scenario, case) in zip(panels, rows.groupby("scenario", sort=False), strict=True):
        panel.axhline(0, color=INK, linewidth=0.8)
        for shift, n, colour in zip(
            (-0.22, 0, 0.22), SIZES, get_sequential_colours(4), strict=False
        ):
            errors = case[case["n"] == n].groupby("name", sort=False)["error"]
            where = np.arange(len(names)) + shift
            panel.vlines(where, errors.quantile(0.025), errors.quantile(0.975), color=colour)
            panel.plot(where, errors.mean(), "o", color=colour, markersize=4, label=f"n = {n:,}")
        panel.set_title(f"Labelled shares {scenario}", loc="left", fontsize=10)
        panel.grid(axis="y", color=GRID)
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    truth = np.concatenate(list(TRUTH.values()))
    ticks = [f"$\\{name}$\n{value:g}" for name, value in zip(names, truth, strict=True)]
    panels[-1].set_xticks(range(len(names)), [*ticks[:-3], *(f"$\\{name}$" for name in names[-3:])])
    panels[-1].set_xlabel("Parameter and its true value")
    panels[0].legend(ncols=3, frameon=False, loc="upper right")
    figure.supylabel("Estimate minus truth: mean and middle 95% of replicates", fontsize=10)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--method", choices=["map", "ml"], default="map")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figure", default="cui-simulation.png")
    options = parser.parse_args()

    rows = run_study(options.replicates, options.method, options.seed)
    largest = rows[rows["n"] == SIZES[-1]]
    by_name = largest.pivot_table(["error", "covered"], "name", "scenario", sort=False)
    print("The three scenarios' labelled shares are ours, not the paper's.\n")
    print(summarize_errors(rows).round(3).to_string(), "\n")
    print(f"Mean error and coverage at n = {SIZES[-1]}:\n{by_name.round(3).to_string()}\n")
    print(f"Coverage at n = {SIZES[-1]}: {largest['covered'].mean():.1%}")
    print(f"Coverage at all sizes: {rows['covered'].mean():.1%}")
    plot_errors(rows, options.figure)


if __name__ == "__main__":
    main()
