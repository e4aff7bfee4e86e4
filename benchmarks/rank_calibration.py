"""Is the stated certainty of ranks true, and is their number right?

python benchmarks/rank_calibration.py DATA_DIRECTORY [SECTION ...]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from speed.markdown import print_table

import ordmix as om

# People, ranks, truth, data sets.
DESIGNS = [
    (3000, 3, "2PL", 6),
    (3000, 5, "2PL", 6),
    (600, 5, "guessing", 20),
    (100, 5, "2PL", 60),
    (40, 3, "2PL", 100),
    (3000, 3, "discrete ranks", 6),
    (1000, 5, "graded", 10),
    (1000, 5, "skewed ability", 10),
    (1000, 5, "30% blanks", 10),
    (1000, 5, "a five-part question", 10),
]
REAL_TESTS = ["ecpe", "sat12", "fims", "pirls_reading", "J35S515"]
ITEM_COUNT = 30


def load_test(data_directory, name):
    """The scored items of a public test, without the rows that have no answers."""
    frame = pd.read_csv(data_directory / f"{name}.csv", index_col="id")
    if name == "sat12":
        key = pd.read_csv(data_directory / "sat12_key.csv")["key"].to_numpy()
        return frame.eq(key).astype(float).where(frame.notna())
    if name == "pirls_reading":
        return frame.filter(like="R31").replace(9, 0)
    return frame.filter(like="M1") if name == "fims" else frame


def simulate_design(person_count, rank_count, truth, rng):
    """Slopes are lognormal(0, 0.3) and intercepts normal. A true rank is a quantile band."""
    scores = rng.normal(size=person_count)
    ranks = (special.ndtr(scores) * rank_count).astype(int)
    if truth == "discrete ranks":
        levels = special.ndtri((np.arange(rank_count) + 0.5) / rank_count)
        scores = levels[ranks] / levels.std()
    elif truth == "skewed ability":  # standardized lognormal(0, 0.5), with skewness 1.75
        scores = (np.exp(scores / 2 - 1 / 8) - 1) / np.sqrt(np.expm1(1 / 4))
    logits = rng.normal(size=ITEM_COUNT) + rng.lognormal(0, 0.3, ITEM_COUNT) * scores[:, None]
    if truth == "a five-part question":
        logits[:, :5] = 2 * logits[:, :5] + rng.normal(0, 3, (person_count, 1))
    thresholds = [-1.2, 0, 1.2] if truth == "graded" else [0]
    answers = np.searchsorted(thresholds, logits + rng.logistic(size=logits.shape)).astype(float)
    if truth == "guessing":
        answers[rng.random(answers.shape) < 0.2] = 1
    elif truth == "30% blanks":
        answers[rng.random(answers.shape) < 0.3] = np.nan
    return answers, ranks + 1


def build_papers_model(rank_count):
    return om.LatentRank(rank_count, ability="discrete", item_blocks=None)


def measure_accuracy(_):
    rows = []
    for index, (person_count, rank_count, truth, data_set_count) in enumerate(DESIGNS):
        results, hits = [], []
        for seed in range(data_set_count):
            rng = np.random.default_rng([index, seed])
            answers, ranks = simulate_design(person_count, rank_count, truth, rng)
            fit = om.LatentRank(rank_count).fit(answers, progress=False)
            papers = build_papers_model(rank_count).fit(answers, n_starts=1)
            results.append(
                [
                    value
                    for result in (fit, papers)
                    for value in (result.accuracy, (result.assignments == ranks).mean())
                ]
                + [fit.ability == "discrete"]
            )
            is_near = fit.membership.sub(0.8).abs().le(0.05).to_numpy()
            hits += (ranks[:, None] == fit.classes.to_numpy())[is_near].tolist()
        stated, true, papers_stated, papers_true, discrete = np.mean(results, axis=0)
        rows.append(
            [
                *(f"{person_count:,}", rank_count, truth, data_set_count),
                *(f"{stated:.3f} / {true:.3f}", f"{np.mean(hits):.1%}", f"{discrete:.0%}"),
                f"{papers_stated:.3f} / {papers_true:.3f}",
            ]
        )
    columns = ["People", "Ranks", "Truth", "Data sets", "Default: stated / true"]
    columns += ["Right, given 0.75 to 0.85", "Fitted as discrete", "Discrete: stated / true"]
    print_table("Stated and true accuracy", columns, rows)


def compute_split_agreement(fit, answers, halves):
    ranks = [fit.predict(answers[items], absent="missing").to_numpy().argmax(1) for items in halves]
    return (ranks[0] == ranks[1]).mean()


def measure_split_halves(data_directory, split_count=12):
    def measure_model(model, answers):
        fit, rng = model.fit(answers, progress=False), np.random.default_rng(0)
        simulated = fit.simulate(20_000).answers
        splits = [np.array_split(rng.permutation(answers.columns), 2) for _ in range(split_count)]
        real, expected = (
            np.mean([compute_split_agreement(fit, data, halves) for halves in splits])
            for data in (answers, simulated)
        )
        return f"{expected:.3f} / {real:.3f}"

    rows = (
        [name, *(measure_model(m, load_test(data_directory, name)) for m in models)]
        for name in REAL_TESTS
        for models in [(om.LatentRank(4), build_papers_model(4))]
    )
    columns = ["Data", "Default: simulated / real", "Discrete: simulated / real"]
    print_table("Agreement of random halves of the items, 4 ranks", columns, rows)


def format_frequencies(counts):
    return ", ".join(f"{k}: {v}" for k, v in pd.Series(counts).value_counts().sort_index().items())


def measure_counts(data_directory, data_set_count=40):
    answers, seeds = load_test(data_directory, "ecpe"), range(data_set_count)

    def choose_count(data):
        return om.LatentRank().fit(data, n_starts=1).model.n_ranks

    rows = [["ecpe, everybody", choose_count(answers)]]
    for size in 40, 100, 400:
        counts = [choose_count(answers.sample(size, random_state=seed)) for seed in seeds]
        rows.append([f"ecpe, {size} people", format_frequencies(counts)])
    for size in 40, 400:
        noise = (np.random.default_rng(seed).integers(2, size=(size, 30)) for seed in seeds)
        rows.append([f"Noise, {size} people", format_frequencies(list(map(choose_count, noise)))])
    for gap in 3, 2, 1:
        for count in 2, 3, 4, 5:
            tests = (simulate_levels(count, gap, np.random.default_rng(seed)) for seed in seeds)
            counts = list(map(choose_count, tests))
            rows.append([f"{count} discrete ranks, {gap} logits apart", format_frequencies(counts)])
    print_table("The chosen number of ranks", ["Data", "Count: data sets"], rows)


def simulate_levels(rank_count, gap, rng):
    """1,000 people in equal ranks, 30 items that cover their range, and 10% blanks."""
    levels = gap * (np.arange(rank_count) - (rank_count - 1) / 2)
    logits = levels[:, None] - rng.uniform(-1, 1, ITEM_COUNT) * max(levels[-1], 1)
    logits = (logits * rng.uniform(0.8, 1.2, ITEM_COUNT))[rng.integers(rank_count, size=1000)]
    answers = logits + rng.logistic(size=logits.shape) > 0
    return np.where(rng.random(logits.shape) < 0.1, np.nan, answers)


def measure_fairness(data_directory):
    answers = load_test(data_directory, "ecpe")
    coins = np.random.default_rng(0).integers(2, size=len(answers))
    one_flipped = np.where(np.arange(len(coins)) == 0, 1 - coins, coins)
    rows = []
    for model in (
        om.LatentRank(5),
        build_papers_model(5),
        om.LatentRank(5, covariate_effects="free"),
    ):
        plain, tossed, flipped = (
            model.fit(answers, covariates=values, progress=False).assignments
            for values in (None, coins, one_flipped)
        )
        rows.append([f"`{model}`", f"{(plain != tossed).mean():.1%}", (tossed != flipped).sum()])
    columns = ["Model", "Ranks that a coin toss changes", "Ranks that one person's toss changes"]
    print_table("Covariates, on ecpe", columns, rows)


def measure_linking(_, data_set_count=20):
    """Three groups one standard deviation apart, on chained forms; a stronger group, equated."""
    groups, results = np.arange(900) // 300, []
    for seed in range(data_set_count):
        rng = np.random.default_rng(seed)
        slopes, intercepts = rng.lognormal(0, 0.3, 50), rng.normal(size=50)

        def draw_answers(abilities, slopes=slopes, intercepts=intercepts, rng=rng):
            logits = intercepts + slopes * abilities[:, None]
            return pd.DataFrame((logits + rng.logistic(size=logits.shape) > 0) * 1).add_prefix("Q")

        complete = draw_answers(groups - 1 + rng.normal(0, 0.8, 900))
        offsets = np.arange(50) - 15 * groups[:, None]
        means = [
            om.LatentRank(5).fit(data).assignments.groupby(groups).mean()
            for data in (complete, complete.where((offsets >= 0) & (offsets < 20)))
        ]
        old = om.LatentRank(5).fit(draw_answers(rng.normal(size=1000)).iloc[:, :30])
        abilities = rng.normal(0.7, 1, 1000)
        new = om.LatentRank(anchors=old).fit(draw_answers(abilities).iloc[:, 20:])
        ranks = 1 + (5 * special.ndtr(abilities)).astype(int)
        bias = new.proportions @ new.classes.to_numpy() - ranks.mean()
        error = (means[0] - means[1]).abs().max()
        results.append([error, new.accuracy, (new.assignments == ranks).mean(), bias])
    columns = ["Booklets: largest error of a mean rank", "Equated: stated accuracy"]
    columns += ["True accuracy", "Bias of the mean rank"]
    print_table("Linking, 5 ranks", columns, [[f"{v:.3f}" for v in np.mean(results, axis=0)]])


SECTIONS = {
    "accuracy": measure_accuracy,
    "halves": measure_split_halves,
    "counts": measure_counts,
    "fairness": measure_fairness,
    "linking": measure_linking,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.data_directory)


if __name__ == "__main__":
    main()
