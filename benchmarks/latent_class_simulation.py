"""Coverage under a survey design, and the size and power of the tests of fit.

Usage: python benchmarks/latent_class_simulation.py [--only coverage,fit,...] [--runs N]
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

import ordmix as om

STRATUM_COUNT, PSU_POPULATION = 30, 100  # two PSUs in each stratum
PSU_SD = 0.5  # of a PSU's effect on each class's logit
INCLUSION = np.array([0.2, 0.4, 0.6])  # by class, before a lognormal factor
LOGITS = np.log([0.5, 0.3, 0.2]) + np.random.default_rng(0).normal(0, 0.3, (STRATUM_COUNT, 3))


def build_table(item_count: int = 8, gap: float = 1.45) -> np.ndarray:
    """(item, category, class): three ordered classes, and items of three categories."""
    cutpoints = np.linspace(-0.6, 0.6, item_count)[:, None, None] + np.array([[-0.8], [0.8]])
    return np.diff(special.expit(cutpoints - gap * np.arange(-1, 2)), axis=1, prepend=0, append=1)


def draw_answers(table, classes, rng) -> pd.DataFrame:
    edges = table.cumsum(axis=1)[:, :-1, classes]
    codes = (rng.random((len(table), 1, len(classes))) > edges).sum(axis=1)
    return pd.DataFrame(codes.T).add_prefix("Q")


def draw_survey(table, rng) -> tuple[pd.DataFrame, dict]:
    """A stratified cluster sample, in which selection depends on the class."""
    units = np.arange(2 * STRATUM_COUNT).repeat(PSU_POPULATION)
    logits = LOGITS.repeat(2, axis=0) + rng.normal(0, PSU_SD, (2 * STRATUM_COUNT, 3))
    classes = (logits[units] + rng.gumbel(size=(len(units), 3))).argmax(axis=1)
    inclusion = np.minimum(INCLUSION[classes] * rng.lognormal(0, 0.4, len(units)), 1)
    rows = rng.random(len(units)) < inclusion
    design = {"weights": 1 / inclusion[rows], "strata": units[rows] // 2, "psu": units[rows]}
    return draw_answers(table, classes[rows], rng), design


def compute_true_proportions() -> np.ndarray:
    effects = np.random.default_rng(1).normal(0, PSU_SD, (100_000, 1, 3))
    return special.softmax(LOGITS + effects, axis=-1).mean(axis=(0, 1))


def check_intervals(result, table, proportions) -> dict[str, float]:
    """Whether each true proportion is covered, and the fraction of the true profiles that is."""
    profiles, truth = result.estimate_profiles(), table.reshape(-1, 3)
    distances = np.square(truth[:, :, None] - result.profiles.to_numpy()[:, None]).sum(axis=0)
    order = optimize.linear_sum_assignment(distances)[1]
    lower, upper = (
        profiles[name].to_numpy().reshape(-1, 3)[:, order] for name in ("lower", "upper")
    )
    rows = result.parameters.loc["proportion"].iloc[order]
    is_covered = ((rows["lower"] <= proportions) & (proportions <= rows["upper"])).tolist()
    return {f"class {r + 1}": value for r, value in enumerate(is_covered)} | {
        "profiles": ((lower <= truth) & (truth <= upper)).mean(),
        "entropy": result.relative_entropy,
    }


def measure_coverage(run_count: int) -> pd.DataFrame:
    table, proportions, rows = build_table(), compute_true_proportions(), []
    classes, mixture = om.LatentClass(3, calibration=None), om.OrdinalMixture(3, calibration=None)
    for seed in range(run_count):
        answers, design = draw_survey(table, np.random.default_rng(seed))
        weights, psu = design["weights"], design["psu"]
        signs = linalg.hadamard(32)[:, 1 + psu // 2].T * (-1.0) ** psu[:, None]
        replicates = weights[:, None] * (1 + signs / 2)
        cases = {
            "LatentClass, strata and PSUs": (classes, design),
            "LatentClass, Fay's replicates": (
                classes,
                {"weights": weights, "replicate_weights": replicates},
            ),
            "OrdinalMixture, strata and PSUs": (mixture, design),
            "LatentRank, strata and PSUs": (om.LatentRank(3, proportions="estimated"), design),
            "LatentClass, weights as frequencies": (
                classes,
                {"weights": weights / weights.mean(), "weight_type": "frequency"},
            ),
        }
        for name, (model, options) in cases.items():
            fit = model.fit(om.Responses(answers, **options), progress=False)
            rows.append({"case": name} | check_intervals(fit, table, proportions))
    return pd.DataFrame(rows).groupby("case", sort=False).mean()


def measure_posterior_coverage(run_count: int) -> pd.DataFrame:
    table, proportions, rows = build_table(), compute_true_proportions(), []
    for seed in range(run_count):
        answers, design = draw_survey(table, np.random.default_rng(seed))
        posterior = om.LatentClass(3, calibration=None).sample(
            om.Responses(answers, **design), draws=400, chains=2, tune=150, progress=False
        )
        rows.append(check_intervals(posterior, table, proportions))
    return pd.DataFrame(rows).mean().to_frame("LatentClass, posterior").T


def measure_rank_coverage(run_count: int) -> pd.DataFrame:
    """Default ranks of a normal ability, without a design: the profiles are its bands' means."""
    slopes, intercepts = np.linspace(0.8, 2, 20), np.sin(np.arange(20))
    grid = special.ndtri((np.arange(4_000) + 0.5) / 4_000)
    truth = special.expit(np.outer(slopes, grid) + intercepts[:, None]).reshape(20, 4, -1).mean(-1)
    rows = []
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        logits = np.outer(rng.normal(size=800), slopes) + intercepts
        answers = (logits > rng.logistic(size=logits.shape)) * 1
        fit = om.LatentRank(4).fit(answers, progress=False)
        right = fit.estimate_profiles().xs(1, level="category")
        rows.append(((right["lower"] <= truth.ravel()) & (truth.ravel() <= right["upper"])).mean())
    return pd.DataFrame({"profiles": [np.mean(rows)]}, ["LatentRank, continuous ability"])


def count_bic_choices(run_count: int) -> pd.DataFrame:
    """The number of classes with the lowest BIC; the truth is 3."""
    table, choices = build_table(12, gap=2), {"sampling": Counter(), "frequency": Counter()}
    for seed in range(run_count // 4):
        answers, design = draw_survey(table, np.random.default_rng(seed))
        weights = design["weights"] * np.random.default_rng(seed).lognormal(0, 0.8, len(answers))
        for weight_type, counts in choices.items():
            data = om.Responses(answers, weights=weights / weights.mean(), weight_type=weight_type)
            fits = [
                om.LatentClass(n, calibration=None).fit(data, progress=False) for n in (2, 3, 4)
            ]
            counts[min(fits, key=lambda fit: fit.bic).model.n_classes] += 1
    return pd.DataFrame(choices).sort_index().fillna(0).astype(int).T


def iter_fit_cases(rng):
    """Yield a name, a model and data. The model is true unless the name says otherwise."""
    two = om.LatentClass(2, calibration=None)
    short, long = build_table(4)[:, :, ::2], build_table()
    answers = draw_answers(short, rng.integers(2, size=2_000), rng)
    yield "4 items, complete", two, answers
    yield "4 items, 20% blank", two, answers.mask(rng.random(answers.shape) < 0.2)
    booklets = answers.copy().astype(float)
    booklets.iloc[:500, :2] = np.nan
    yield "4 items, a quarter skip two", two, booklets
    is_skipped = (answers["Q0"] == 0) & (rng.random(len(answers)) < 0.7)
    yield "4 items, skips that depend on Q0", two, answers.assign(Q1=answers["Q1"].mask(is_skipped))
    weights = rng.lognormal(0, 0.5, len(answers))
    yield "4 items, sampling weights", two, om.Responses(answers, weights=weights)
    longer = draw_answers(long[:, :, ::2], rng.integers(2, size=1_500), rng).astype(float)
    longer.loc[(longer["Q0"] == 0) & (rng.random(1_500) < 0.8), "Q5":] = np.nan
    yield "8 items, Q0 skips three", two, longer
    yield "the same with 1 class (false)", om.LatentClass(1), longer
    sparse = draw_answers(long[:6, :, ::2], rng.integers(2, size=300), rng)
    yield "6 items, 300 people", two, sparse
    answers, design = draw_survey(long, rng)
    yield (
        "8 items, strata and PSUs",
        om.LatentClass(3, calibration=None),
        om.Responses(answers, **design),
    )
    yield "the same with 2 classes (false)", two, om.Responses(answers, **design)
    logits = rng.normal(size=(1_000, 1)) * np.linspace(0.8, 2, 24) + np.sin(np.arange(24))
    yield (
        "24 items, continuous ability",
        om.LatentRank(4),
        (logits > rng.logistic(size=logits.shape)) * 1,
    )


def measure_rejection_rates(run_count: int) -> pd.DataFrame:
    """At the 5% level. `any flag` is that of `local_dependence`."""
    rows = []
    for seed in range(run_count):
        for name, model, data in iter_fit_cases(np.random.default_rng(seed)):
            fit = model.fit(data, progress=False)
            p_values = fit.compute_goodness_of_fit(19 if "300" in name else 0)["p_value"].dropna()
            is_flagged = fit.local_dependence()["flagged"].any()
            rows.append({"case": name, **(p_values <= 0.05) * 1.0, "any flag": is_flagged})
    return pd.DataFrame(rows).groupby("case", sort=False).mean()


def main() -> None:
    studies = {
        "coverage": measure_coverage,
        "posterior": measure_posterior_coverage,
        "ranks": measure_rank_coverage,
        "criteria": count_bic_choices,
        "fit": measure_rejection_rates,
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default=",".join(studies))
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    for name in arguments.only.split(","):
        start, table = time.process_time(), studies[name](arguments.runs)
        print(f"\n{name}, {time.process_time() - start:.0f} s\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
