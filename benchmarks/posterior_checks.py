"""Checks of the posterior that are too slow for the tests, or that need public data or JAX.

python benchmarks/posterior_checks.py DATA_DIRECTORY [SECTION ...]
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from posterior_speed import CUI, build_job, build_paper_model

import ordmix as om

STRUCTURES = ("cluster", "cluster + item", "cluster * item")


def measure_call(function, *arguments, **keywords):
    """Return the result and its CPU seconds."""
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def check_memory(_):
    """This section must run first, because the peak is that of the whole process."""
    model = build_paper_model(om.LatentRank, 5)
    post, sampling_seconds = measure_call(model.sample, model.simulate(50_000, n_items=30)[0])
    summary, seconds = measure_call(post.membership_summary)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{len(summary):,} people: sampling {sampling_seconds:.0f} s (Pareto k {post.pareto_k}),")
    print(f"membership summary {seconds:.0f} s, {peak:.2f} GB at the peak")


def check_convergence(directory):
    model, answers, _ = build_job("cui", directory)
    truth = model.simulate(3000, **CUI)[1]
    skin = om.read_responses(directory / "dermatology.csv", labels="label")
    diagnosis = pd.Series(skin.labels, skin.ids)
    known = diagnosis.groupby(diagnosis).sample(frac=0.1, random_state=0).reindex(skin.ids)
    jobs = {
        "Cui's design, 1% labelled": (model, answers, truth.where(truth.index < 30)),
        "Cui's design, no labels": (model, answers, None),
        "dermatology, 10% labelled": (om.OrdinalMixture(6), skin, known),
        "fractions, default ranks": (om.LatentRank(), directory / "fractions.csv", None),
        "science, default ranks": (om.LatentRank(), directory / "science.csv", None),
        "carcinoma, 3 classes": (om.LatentClass(3), directory / "carcinoma.csv", None),
        "J35S515, 5 ranks, 5 fields": (om.Biclustering(5, 5), directory / "J35S515.csv", None),
    }
    print("| Data | R-hat | Least ESS | Divergences | CPU s | Warnings |")
    for name, (model, data, labels) in jobs.items():
        responses = om.read_responses(data) if isinstance(data, Path) else data
        model.sample(responses, labels=labels, draws=10, chains=1, tune=20)  # loads the kernels
        post, seconds = measure_call(model.sample, responses, labels=labels)
        r_hat, ess, divergences, _ = post.diagnostics
        warning_types = ", ".join(type(warning).__name__ for warning in post.warnings)
        print(f"| {name} | {r_hat:.3f} | {ess:,.0f} | {divergences} | {seconds:.1f} | ", end="")
        print(warning_types, "|", flush=True)


def check_approximation(directory):
    frame = pd.read_csv(directory / "pisa2009_reading_survey.csv.gz", index_col="id")
    responses, model = om.Responses(frame.drop(columns="country")), om.OrdinalMixture(4)
    model.sample(responses.take(np.arange(300)), method="laplace", draws=10)  # loads the kernels
    _, fit_seconds = measure_call(model.fit, responses)
    default, default_seconds = measure_call(model.sample, responses)
    exact, nuts_seconds = measure_call(model.sample, responses, method="nuts")
    print(f"CPU s: fit {fit_seconds:.1f}, default {default_seconds:.1f}, NUTS {nuts_seconds:.1f}")
    print(f"Default: Pareto k {default.pareto_k}, {default.diagnostics}; NUTS: {exact.diagnostics}")
    estimates, expected = default.parameters, exact.parameters
    shifts = (estimates["estimate"] - expected["estimate"]) / expected["std_error"]
    ratios = estimates.eval("upper - lower") / expected.eval("upper - lower")
    print(f"{len(shifts)} parameters. Means differ by at most {shifts.abs().max():.3f} SD.")
    print(
        f"Ratios of 95% widths: {ratios.min():.3f} to {ratios.max():.3f}, mean {ratios.mean():.3f}"
    )


def check_loo(_):
    interaction = 0.6 * np.outer([1, -2, 1], [1, -1, 0, 1, -1])
    truths = [{"item_effect": np.zeros(5)}, {}, {"interaction": interaction}]
    models = {name: build_paper_model(om.OrdinalMixture, 3, effects=name) for name in STRUCTURES}
    print("| Truth | LOO (SE) | 10-fold | WAIC | LOO ranks it first | Another leads by 2 SE |")
    for effects, changes in zip(STRUCTURES, truths, strict=True):
        first_count = beaten_count = 0
        for seed in range(10):
            answers, truth = models[effects].simulate(1000, **CUI | changes, random_seed=seed)
            labels = truth.where(truth.index < 100)
            posts = {name: model.sample(answers, labels=labels) for name, model in models.items()}
            row = om.compare(posts).loc[effects]
            first_count += row["rank"] == 0
            beaten_count += -row["elpd_diff"] > 2 * row["dse"]
        criteria = format_criteria(posts[effects], answers, labels)
        print(
            f"| {effects} | {criteria} | {first_count} of 10 | {beaten_count} of 10 |", flush=True
        )
    model = build_paper_model(om.LatentRank, 3)
    answers, truth = model.simulate(600, n_items=15)
    print(
        f"| 3 ranks | {format_criteria(model.sample(answers), answers, truth.where(truth < 0))} |"
    )


def format_criteria(post, answers, labels):
    loo, refitted = post.loo(), 0.0
    for fold in range(10):
        is_held_out = answers.index % 10 == fold
        training = post.model.sample(answers[~is_held_out], labels=labels[~is_held_out])
        refitted += training.score(answers[is_held_out], labels=labels[is_held_out]).sum()
    return f"{loo.elpd:.1f} ({loo.se:.1f}) | {refitted:.1f} | {post.waic().elpd:.1f}"


def check_numpyro(directory):
    """Needs jax and numpyro."""
    import pymc as pm

    answers = om.read_responses(directory / "science.csv")
    models = om.OrdinalMixture(2), om.LatentRank(3), build_paper_model(om.LatentRank, 3)
    for model in models:
        with model.to_pymc(answers) as pymc_model:
            idata = pm.sample(300, tune=300, chains=1, nuts_sampler="numpyro", random_seed=0)
        post, expected = om.Posterior.from_pymc(pymc_model, idata), model.sample(answers)
        difference = (post.profiles - expected.profiles).abs().max(axis=None)
        print(f"{post.model}: {post.diagnostics}; profiles differ by {difference:.3f}", flush=True)


SECTIONS = {
    "memory": check_memory,
    "convergence": check_convergence,
    "approximation": check_approximation,
    "loo": check_loo,
    "numpyro": check_numpyro,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    for section in options.sections or SECTIONS:
        SECTIONS[section](options.directory)
