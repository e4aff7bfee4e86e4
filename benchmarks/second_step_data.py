"""The second-step analyses on public data: reference values, fims's item effects, and speed.

python benchmarks/second_step_data.py DATA_DIRECTORY [--only reference,fims,speed]
"""

import argparse
import copy
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ordmix as om

SCHOOL_COUNT = 3_000


def read_table(data_directory, name):
    return pd.read_csv(next(data_directory.glob(f"{name}.csv*")), index_col="id")


def compare_reference_values(data_directory):
    """Against the vignette of glca 1.4.2, and against StepMix 3.0.0."""
    model, rows = om.LatentClass(3), {}
    gss = read_table(data_directory, "gss08")
    gss = gss[gss.iloc[:, :6].notna().any(axis=1)]
    items, groups = gss.iloc[:, :6], gss[["DEGREE", "SEX"]].astype("category")
    split = om.split_items(items, items.columns, groups["DEGREE"])
    fits = {
        "pooled": (model.fit(items, method="ml"), -687.45, 20),
        "shares by DEGREE": (
            model.fit(items, covariates=groups[["DEGREE"]], method="ml"),
            -672.41,
            26,
        ),
        "items also by DEGREE": (model.fit(split, method="ml"), -650.95, 80),
        "shares by DEGREE + SEX": (model.fit(items, covariates=groups, method="ml"), -666.7097, 28),
    }
    for name, (fit, log_likelihood, parameter_count) in fits.items():
        rows[f"gss08, {name}: log-likelihood"] = fit.log_likelihood, log_likelihood
        rows[f"gss08, {name}: parameters"] = fit.n_parameters, parameter_count
    effects = fit.parameters.loc["covariate_effect", "estimate"].filter(like="SEX").to_numpy()
    least_permissive = fit.profiles.xs(1, level="category").sum().argmin()
    contrasts = np.sort(np.delete(effects - effects[least_permissive], least_permissive))
    for index, expected in enumerate([-1.1140, -1.0306]):
        rows[f"gss08, SEX coefficient {index + 1}"] = contrasts[index], expected

    for name, log_likelihood in ("response", -7322.2983), ("covariate", -7333.7201):
        frame = read_table(data_directory, f"bakk_{name}")
        fit = model.fit(frame.drop(columns="z"), method="ml")
        rows[f"{name}: step one"] = fit.log_likelihood, log_likelihood
        high, mixed, low = fit.profiles.xs(1, level="category").sum().nlargest(3).index
        if name == "response":
            values = fit.estimate_outcome(frame["z"]).loc[[high, mixed, low], "estimate"]
            references = [-1.1677, 0.9763, -0.0622]
        else:
            values = fit.regress_membership(frame[["z"]], high).loc[[mixed, low], "log_odds"]
            references = [2.5907, -1.0637, -3.3855, 0.9666]
        for (key, value), expected in zip(values.items(), references, strict=True):
            rows[f"{name}: {key}"] = value, expected
    return pd.DataFrame(rows, ["ordmix", "reference"]).T.round(4)


def compute_mantel_haenszel(items, groups):
    """Each item's ETS delta between two groups, matched on the total score."""
    totals, deltas = items.sum(axis=1).to_numpy(), {}
    for item, answers in items.items():
        counts = np.zeros((totals.max() + 1, 2, 2))
        np.add.at(counts, (totals, pd.factorize(groups, sort=True)[0], answers), 1)
        counts /= np.sqrt(np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1))
        odds_ratio = (counts[:, 0, 0] @ counts[:, 1, 1]) / (counts[:, 0, 1] @ counts[:, 1, 0])
        deltas[item] = 2.35 * np.log(odds_ratio)
    return pd.Series(deltas).round(2)


def check_fims(data_directory):
    frame = read_table(data_directory, "fims")
    items = frame.filter(like="M1")
    fit = om.LatentRank().fit(items)
    print(f"{len(fit.classes)} ranks, {fit.ability} ability")
    print(fit.compare_groups(frame["country"]).round(3).to_string())
    print(
        "Averaged memberships:", fit.membership.groupby(frame["country"]).mean().round(3), sep="\n"
    )
    tables = {
        column: fit.check_invariance(frame[column])[["effect_size", "p_value", "flagged"]].assign(
            mantel_haenszel=compute_mantel_haenszel(items, frame[column])
        )
        for column in ("country", "SEX")
    }
    return pd.concat(tables, axis=1).round(4)


def measure_seconds(call, *arguments):
    start = time.process_time()
    value = call(*arguments)
    return time.process_time() - start, value


def time_analyses(model, frame):
    """Each analysis gets a fit with nothing cached, so it pays for the fit's covariance."""
    rng, items = np.random.default_rng(0), frame.drop(columns="country")
    country, schools = frame["country"], rng.integers(SCHOOL_COUNT, size=len(frame))
    covariates = frame[["country"]].assign(x=rng.normal(size=len(frame)))
    fit_seconds, fit = measure_seconds(model.fit, items)
    # A second wave in which a fifth of the people have someone else's answers.
    sources = np.where(rng.random(len(items)) < 0.2, rng.permutation(len(items)), range(len(items)))
    waves = [
        fit.responses,
        om.Responses.from_codes(fit.responses.codes[sources], fit.coding, items.index),
    ]
    analyses = {
        "compare_groups, 3 countries": lambda fit: fit.compare_groups(country),
        f"compare_groups, {SCHOOL_COUNT:,} groups": lambda fit: fit.compare_groups(schools),
        "regress_membership, 3 terms": lambda fit: fit.regress_membership(covariates),
        "estimate_outcome, 3 levels": lambda fit: fit.estimate_outcome(country),
        "check_invariance, 3 countries": lambda fit: fit.check_invariance(country),
        "estimate_transitions, 2 waves": lambda fit: fit.estimate_transitions(waves),
    }
    seconds = {"fit": fit_seconds}
    for name, analysis in analyses.items():
        seconds[name] = measure_seconds(analysis, type(fit)(copy.replace(fit._state)))[0]
    return seconds


def measure_speed(data_directory):
    frame, columns = read_table(data_directory, "pisa2009_reading_survey"), {}
    for name, model in {
        "5 ranks": om.LatentRank(5),
        "4 clusters": om.OrdinalMixture(4),
        "4 classes": om.LatentClass(4),
    }.items():
        time_analyses(model, frame.iloc[::50, [*range(6), frame.columns.get_loc("country")]])
        columns[name] = time_analyses(model, frame)  # the call above loaded the kernels
    return pd.DataFrame(columns).round(2)


STUDIES = {"reference": compare_reference_values, "fims": check_fims, "speed": measure_speed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument("--only", default=",".join(STUDIES))
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    for name in options.only.split(","):
        print(f"\n{name}\n{STUDIES[name](options.data_directory).to_string()}", flush=True)


if __name__ == "__main__":
    main()
