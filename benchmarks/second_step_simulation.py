"""Coverage and false-flag rates of the second-step analyses, on data with a known truth.

python benchmarks/second_step_simulation.py [--only coverage,...] [--models ...] [--trials 200]

The data are simulated here, without ordmix. Every fit uses its model's default settings.
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

import ordmix as om

N_PEOPLE = 2_000
GROUP_COUNT = 4
SCHOOL_SIZE = 20
POPULATION_SIZE = 2_000_000  # simulated people, whose true classes define the true values
TRANSITIONS = np.array([[0.75, 0.15, 0.10], [0.10, 0.70, 0.20], [0.05, 0.15, 0.80]])
CLASS_MEANS = np.array([-1.0, 0.0, 1.0])


@dataclass(frozen=True)
class DiscreteTruth:
    """Three classes with a relative entropy near 0.6."""

    profiles: np.ndarray  # (class, item): the probability of a 1
    is_ordered: bool

    def draw_latent(self, shifts, rng):
        return draw_categories(softmax(shifts[:, None] * CLASS_MEANS, axis=1), rng)

    def draw_next(self, latent, rng):
        return draw_categories(TRANSITIONS[latent], rng)

    def get_classes(self, latent):
        return latent

    def compute_outcome_means(self, latent):
        return CLASS_MEANS[latent]

    def compute_probabilities(self, latent):
        return self.profiles[latent]


@dataclass(frozen=True)
class AbilityTruth:
    """A 2PL test. The true rank is the third of the first wave's population."""

    slopes: np.ndarray
    intercepts: np.ndarray
    is_ordered: bool = True

    def draw_latent(self, shifts, rng):
        # The shifts have a variance near 1, and explain about a quarter of the ability's.
        return 0.5 * shifts + np.sqrt(0.75) * rng.normal(size=len(shifts))

    def draw_next(self, latent, rng):
        return 0.3 + 0.85 * latent + 0.5 * rng.normal(size=len(latent))

    def get_classes(self, latent):
        return ndtri([1 / 3, 2 / 3]).searchsorted(latent)

    def compute_outcome_means(self, latent):
        return latent

    def compute_probabilities(self, latent):
        return expit(latent[:, None] * self.slopes + self.intercepts)


def build_scenarios():
    rng = np.random.default_rng(0)
    unordered = np.repeat([[0.2, 0.2], [0.8, 0.2], [0.8, 0.8]], 3, axis=1)
    ordered = expit(1.25 * CLASS_MEANS[:, None] + np.linspace(-1, 1, 12))
    ability = AbilityTruth(rng.lognormal(0.2, 0.3, 25), rng.normal(size=25))
    return {
        "classes": (DiscreteTruth(unordered, False), lambda: om.LatentClass(3)),
        "clusters": (DiscreteTruth(ordered, False), lambda: om.OrdinalMixture(3)),
        "discrete": (
            DiscreteTruth(ordered, True),
            lambda: om.LatentRank(3, proportions="estimated"),
        ),
        "continuous": (ability, lambda: om.LatentRank(3)),
    }


SCENARIOS = build_scenarios()


def draw_categories(probabilities, rng):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def draw_answers(truth, latent, rng, blank_rate=0.0, logit_shifts=0.0):
    probabilities = truth.compute_probabilities(latent)
    probabilities = expit(np.log(probabilities / (1 - probabilities)) + logit_shifts)
    answers = pd.DataFrame(rng.random(probabilities.shape) < probabilities, dtype=float)
    return answers.mask(rng.random(answers.shape) < blank_rate).add_prefix("q").rename_axis("id")


def draw_people(truth, n_people, rng):
    """The covariate is the group's mean, plus the school's, plus the person's own part."""
    schools = np.arange(n_people) // SCHOOL_SIZE
    groups = schools % GROUP_COUNT
    school_means = np.linspace(-0.9, 0.9, GROUP_COUNT)[groups]
    school_means += 0.4 * rng.normal(size=schools[-1] + 1)[schools]
    covariate = school_means + np.sqrt(0.39) * rng.normal(size=n_people)
    latent = truth.draw_latent(covariate, rng)
    outcome = truth.compute_outcome_means(latent) + rng.exponential(size=n_people)
    return pd.DataFrame(
        {"group": groups, "school": schools, "school_mean": school_means, "x": covariate}
        | {"latent": latent, "next": truth.draw_next(latent, rng), "outcome": outcome}
    )


@cache
def compute_true_values(name):
    truth, rng = SCENARIOS[name][0], np.random.default_rng(1)
    people = draw_people(truth, POPULATION_SIZE, rng)
    classes, later = truth.get_classes(people["latent"]), truth.get_classes(people["next"])
    slopes = CLASS_MEANS
    if isinstance(truth, AbilityTruth):  # d log P(rank | x) / dx at x = 0
        residual = np.sqrt(0.75)
        densities = np.exp(-((ndtri([0, 1 / 3, 2 / 3, 1]) / residual) ** 2) / 2) / np.sqrt(
            2 * np.pi
        )
        at_mean = np.bincount(truth.get_classes(truth.draw_latent(np.zeros(len(people)), rng)))
        slopes = -np.diff(densities) * 0.5 / residual / (at_mean / at_mean.sum())
    return {
        "group shares": pd.crosstab(people["group"], classes, normalize="index").to_numpy(),
        "odds ratios": np.exp(slopes[1:] - slopes[0]),
        "outcome means": people["outcome"].groupby(classes).mean().to_numpy(),
        "transitions": pd.crosstab(classes, later, normalize="index").to_numpy(),
    }


def compute_school_shares(truth, people, rng, draw_count=4_000):
    means = people.groupby("school")["school_mean"].first().to_numpy().repeat(draw_count)
    latent = truth.draw_latent(means + np.sqrt(0.39) * rng.normal(size=len(means)), rng)
    return np.eye(3)[truth.get_classes(latent)].reshape(-1, draw_count, 3).mean(axis=1)


def match_classes(truth, fit):
    """The fitted classes' names, in the order of the true classes."""
    if truth.is_ordered:
        return list(fit.classes)
    fitted = fit.profiles.xs(1, level="category")
    return min(
        map(list, permutations(fit.classes)),
        key=lambda names: np.sum((fitted[names].to_numpy().T - truth.profiles) ** 2),
    )


def summarize_table(table, true_values):
    true_values = np.ravel(true_values)
    is_covered = (table["lower"] <= true_values) & (true_values <= table["upper"])
    return np.column_stack([is_covered, table["estimate"] - true_values, table["std_error"]])


def run_coverage_trial(name, rng, is_survey=False):
    (truth, build_model), true_values = SCENARIOS[name], compute_true_values(name)
    people, options = draw_people(truth, N_PEOPLE * (2 if is_survey else 1), rng), {}
    if is_survey:  # whole schools are drawn, and people in them at rates that depend on x
        rates = expit(people["x"]).clip(0.25, 0.75)
        people = people.assign(weight=1 / rates)[rng.random(len(people)) < rates]
        options = {"weights": "weight", "psu": "school", "strata": "group"}
    else:  # independent people: each is from a school of their own
        population = draw_people(truth, N_PEOPLE * SCHOOL_SIZE, rng)
        people = population.iloc[::SCHOOL_SIZE]
    people = people.reset_index(drop=True).rename_axis("id")
    first = draw_answers(truth, people["latent"].to_numpy(), rng, blank_rate=0.03)
    second = draw_answers(truth, people["next"].to_numpy(), rng, blank_rate=0.03)
    first = om.read_responses(first.join(people[list(options.values())]), **options)
    fit = build_model().fit(first, progress=False)
    order = match_classes(truth, fit)
    odds = fit.regress_membership(people[["x"]], reference=order[0]).xs("x", level="term")
    transitions = fit.estimate_transitions([first, second[rng.random(len(second)) < 0.8]])
    tables = {
        "group shares": fit.compare_groups(people["group"]).loc[
            [(group, c) for group in range(GROUP_COUNT) for c in order]
        ],
        "odds ratios": odds.loc[order[1:]],
        "outcome means": fit.estimate_outcome(people["outcome"]).loc[order],
        "transitions": transitions.loc[[(2, a, b) for a in order for b in order]],
    }
    results = {key: summarize_table(table, true_values[key]) for key, table in tables.items()}
    return results, fit.relative_entropy


def run_school_trial(name, rng):
    truth, build_model = SCENARIOS[name]
    people = draw_people(truth, N_PEOPLE, rng)
    fit = build_model().fit(draw_answers(truth, people["latent"].to_numpy(), rng), progress=False)
    keys = pd.MultiIndex.from_product([people["school"].unique(), match_classes(truth, fit)])
    table = fit.compare_groups(people["school"].to_numpy()).loc[keys]
    summary = summarize_table(table, compute_school_shares(truth, people, rng))
    return {"shares of schools of 20": summary.reshape(-1, 3, 3)}, fit.relative_entropy


def summarize_coverage(trials):
    rows = {}
    for key in trials[0][0]:
        values = np.array([results[key] for results, _ in trials])
        values = values.reshape(-1, *values.shape[-2:])
        coverage, errors = values[..., 0].mean(axis=0), values[..., 1]
        rows[key] = {
            "entropy": np.mean([entropy for _, entropy in trials]),
            "coverage": coverage.mean(),
            "lowest": coverage.min(),
            "highest": coverage.max(),
            "largest bias": np.abs(errors.mean(axis=0)).max(),
            "standard deviation": errors.std(axis=0).mean(),
            "standard error": np.median(values[..., 2], axis=0).mean(),
        }
    return pd.DataFrame(rows).T


def measure_coverage(name, generators):
    return summarize_coverage([run_coverage_trial(name, rng) for rng in generators])


def measure_survey(name, generators):
    return summarize_coverage([run_coverage_trial(name, rng, is_survey=True) for rng in generators])


def measure_schools(name, generators):
    return summarize_coverage([run_school_trial(name, rng) for rng in generators[::4]])


def run_null_trial(name, rng):
    """Nobody changes class, and every item is invariant although the groups differ."""
    truth, build_model = SCENARIOS[name]
    people = draw_people(truth, N_PEOPLE, rng).rename_axis("id")
    first, second = (draw_answers(truth, people["latent"].to_numpy(), rng) for _ in range(2))
    fit = build_model().fit(first, progress=False)
    movers = fit.estimate_transitions([first, second])["movers"].iloc[0]
    assigned = fit.predict(second).idxmax(axis=1)
    is_upper = people["group"] >= GROUP_COUNT / 2
    shifts = 0.8 * np.outer(is_upper, np.arange(first.shape[1]) == 1)
    shifted = draw_answers(truth, people["latent"].to_numpy(), rng, logit_shifts=shifts)
    flagged = build_model().fit(shifted, progress=False).check_invariance(is_upper)["flagged"]
    return {
        "movers, by assigned class": (assigned != fit.assignments).mean(),
        "movers, estimated": movers,
        "data sets with over 3% movers": movers > 0.03,
        "any flag, 2 groups": fit.check_invariance(is_upper)["flagged"].any(),
        "any flag, 100 schools": fit.check_invariance(people["school"])["flagged"].any(),
        "0.8 logits found": flagged["q1"],
        "another item flagged then": flagged.drop("q1").any(),
    }


def measure_null(name, generators):
    return pd.DataFrame([run_null_trial(name, rng) for rng in generators]).mean().to_frame("mean")


def run_assumption_trial(rng):
    """Skewed ability, a bimodal group, a kinked outcome, and heavy-tailed change."""
    truth, build_model = SCENARIOS["continuous"]

    def draw_population(size):
        group = np.arange(size) % 2
        bimodal = rng.choice([-0.9, 0.9], size) + 0.5 * rng.normal(size=size)
        ability = np.where(group, bimodal, rng.gamma(4, 0.45, size) - 1.6)
        later = 0.1 + ability + 0.35 * rng.standard_t(3, size)
        return group, ability, later, np.maximum(ability, 0) + rng.exponential(size=size)

    group, ability, later, outcome = draw_population(200_000)
    cuts = np.quantile(ability, [1 / 3, 2 / 3])
    ranks, later_ranks = cuts.searchsorted(ability), cuts.searchsorted(later)
    true_values = {
        "group shares": np.bincount(3 * group + ranks) / (len(group) / 2),
        "outcome means": np.bincount(ranks, outcome) / np.bincount(ranks),
        "transitions": np.bincount(3 * ranks + later_ranks) / np.bincount(ranks).repeat(3),
    }
    group, ability, later, outcome = draw_population(N_PEOPLE)
    waves = [draw_answers(truth, values, rng) for values in (ability, later)]
    fit = build_model().fit(waves[0], progress=False)
    tables = (
        fit.compare_groups(group),
        fit.estimate_outcome(outcome),
        fit.estimate_transitions(waves),
    )
    pairs = zip(true_values.items(), tables, strict=True)
    return {key: summarize_table(table, v) for (key, v), table in pairs}, fit.relative_entropy


def measure_assumptions(name, generators):
    if name != "continuous":
        return pd.DataFrame()
    return summarize_coverage([run_assumption_trial(rng) for rng in generators[::2]])


def run_drift_trial(name, rng, n_earlier, n_later):
    """The later group is stronger, and answers every item. The first two thirds are anchors."""
    truth, build_model = SCENARIOS[name]
    earlier = draw_answers(truth, truth.draw_latent(rng.normal(size=n_earlier), rng), rng)
    anchors = build_model().fit(earlier.iloc[:, : earlier.shape[1] * 2 // 3], progress=False)
    model = om.LatentRank(3, anchors=anchors, proportions="estimated")
    latent = truth.draw_latent(1 + rng.normal(size=n_later), rng)
    sound, drifted = (
        model.fit(draw_answers(truth, latent, rng, logit_shifts=shift), progress=False)
        for shift in (0.0, 0.8 * (earlier.columns == "q3"))
    )
    return {
        "any false flag": sound.anchor_drift()["flagged"].any(),
        "0.8 logits found": drifted.anchor_drift()["flagged"]["q3"],
    }


def measure_drift(name, generators):
    if not SCENARIOS[name][0].is_ordered:
        return pd.DataFrame()
    rates = {
        sizes: pd.DataFrame([run_drift_trial(name, rng, *sizes) for rng in generators]).mean()
        for sizes in [(200, 2_000), (2_000, 2_000), (5_000, 300)]
    }
    return pd.DataFrame(rates).T.rename_axis(["earlier", "later"])


STUDIES = {
    "coverage": measure_coverage,
    "survey": measure_survey,
    "schools": measure_schools,
    "null": measure_null,
    "assumptions": measure_assumptions,
    "drift": measure_drift,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(STUDIES))
    parser.add_argument("--models", default=",".join(SCENARIOS))
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    for study in options.only.split(","):
        for name in options.models.split(","):
            generators = np.random.default_rng(2).spawn(options.trials)
            if not (table := STUDIES[study](name, generators)).empty:
                print(f"\n{study}: {name}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
