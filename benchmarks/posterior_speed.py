"""Effective draws per CPU second at default settings, and the cost of `ResponseMixture`.

    python benchmarks/posterior_speed.py DATA_DIRECTORY [JOB ...]

The script also runs on release 0.1.0: put that source on PYTHONPATH to compare the two.
"""

import argparse
import inspect
import time
import timeit
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd

import ordmix as om

CUI = {
    "cutpoints": [-0.693, 1.307],
    "cluster_effect": [-2, 0, 2],
    "item_effect": [-2, -1.5, 0.3, 1.0, 2.2],
}
PAPER_ARGUMENTS = {
    "ability": "discrete",
    "item_blocks": None,
    "unlabelled_weight": 1,
    "calibration": None,
}
RANK_COUNTS = {"J15S500": 5, "ecpe": 5, "J15S3810": 4}
# The default of release 0.1.0 on these data, so that both versions use the same smoothing.
SMOOTHING = {
    "J15S500": 0.6666666666666666,
    "ecpe": 1.6116244392951273,
    "J15S3810": 0.5312459150169743,
}
JOBS = [
    "cui",
    "bfi",
    *RANK_COUNTS,
    *(f"{name}-continuous" for name in RANK_COUNTS),
    "ecpe-discrete",
    "few-labels",
    "few-labels-misspecified",
    "pymc-gradient",
]


def build_paper_model(model_type, class_count, **arguments):
    """Select the paper's model with those arguments that this version of ordmix has."""
    names = inspect.signature(model_type).parameters
    paper = {name: value for name, value in PAPER_ARGUMENTS.items() if name in names}
    return model_type(class_count, **paper | arguments)


def build_job(name, directory):
    """Return the model, the answers and the labels."""
    additive = build_paper_model(om.OrdinalMixture, 3, effects="cluster + item")
    if name == "cui":
        answers, truth = additive.simulate(3000, **CUI)
        return additive, answers, truth.where(truth.index < 300)
    if name.startswith("few-labels"):
        answers, truth = additive.simulate(1500, **CUI, random_seed=1)
        effects = "cluster" if name.endswith("misspecified") else "cluster + item"
        model = build_paper_model(om.OrdinalMixture, 3, effects=effects)
        return model, answers, truth.where(truth.index < 30)
    if name == "bfi":
        answers = pd.read_csv(directory / "bfi.csv").filter(regex=r"^[A-Z]\d$")
        return build_paper_model(om.OrdinalMixture, 4), answers, None
    stem, _, ability = name.partition("-")
    arguments = (
        {"ability": ability} if ability else {"prior": om.RankPrior(smoothing=SMOOTHING[stem])}
    )
    model = build_paper_model(om.LatentRank, RANK_COUNTS[stem], **arguments)
    return model, om.read_responses(directory / f"{stem}.csv"), None


def measure_sampling(name, directory):
    model, answers, labels = build_job(name, directory)
    model.sample(answers, labels=labels, draws=10, chains=1, tune=20)  # loads the kernels
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    post = model.sample(answers, labels=labels)
    cpu_seconds, wall_seconds = time.process_time() - cpu_start, time.perf_counter() - wall_start
    r_hat, ess, divergences, _ = post.diagnostics
    tail_ess = az.ess(post.idata, method="tail").to_dataset().min().to_dataarray().min().item()
    return (
        f"{cpu_seconds:.2f} | {wall_seconds:.2f} | {ess:,.0f} | {ess / cpu_seconds:,.1f} | "
        f"{tail_ess:,.0f} | {r_hat:.3f} | {divergences}"
    )


def measure_pymc_gradient(uses_data_container):
    """Return the microseconds of a log density and gradient, for 3,000 x 28 and 5 classes."""
    import pymc as pm

    rng = np.random.default_rng(0)
    codes = rng.integers(0, 2, (3000, 28))
    with pm.Model() as model:
        correct = pm.Beta("correct", 1, 1, shape=(28, 5))
        table = pm.math.stack([1 - correct, correct], axis=1)
        observed = pm.Data("codes", codes) if uses_data_container else codes
        om.ResponseMixture("answers", table, pm.Dirichlet("p", np.ones(5)), observed=observed)
    function, point = model.logp_dlogp_function(ravel_inputs=True), rng.normal(size=28 * 5 + 4)
    function.set_extra_values({})
    timer = timeit.Timer(lambda: function(point), timer=time.process_time)
    return min(timer.repeat(6, 100)) * 1e4


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("jobs", nargs="*", choices=JOBS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    print("| Job | CPU s | Wall s | Bulk ESS | Per CPU s | Tail ESS | R-hat | Divergences |")
    for job in options.jobs or JOBS:
        if job == "pymc-gradient":
            constant, container = map(measure_pymc_gradient, (False, True))
            print(f"{job}: {constant:.0f} microseconds; {container:.0f} with pm.Data")
        else:
            print(f"| {job} | {measure_sampling(job, options.directory)} |", flush=True)
