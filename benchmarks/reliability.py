"""Stated retest consistency against simulated retests and real split halves, and output speed.

python benchmarks/reliability.py DATA_DIRECTORY [--only retests,halves,sheets,outputs]
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

import ordmix as om
from ordmix.report.spreadsheets import write_csv, write_workbook

RETEST_ROW_COUNT = 60_000  # for each data set, so that the true figure has an error near 0.002


class Design(NamedTuple):
    person_count: int = 3_000
    item_count: int = 30
    rank_count: int | None = 4
    category_count: int = 2
    guessing: float = 0.0
    testlet_deviation: float = 0.0  # of an effect shared by five items, drawn again at each sitting
    has_booklets: bool = False
    is_discrete: bool = False
    is_skewed: bool = False
    seed_count: int = 3


DESIGNS = {
    "2PL": Design(),
    "2PL, count chosen": Design(rank_count=None),
    "2PL, 80 items, 6 ranks": Design(item_count=80, rank_count=6),
    "2PL, 10 items, 3 ranks": Design(item_count=10, rank_count=3),
    "guessing": Design(person_count=600, guessing=0.2, seed_count=6),
    "skewed ability": Design(is_skewed=True),
    "graded": Design(item_count=12, category_count=4),
    "testlets": Design(testlet_deviation=1.0),
    "booklets": Design(item_count=60, has_booklets=True),
    "discrete ranks": Design(rank_count=3, is_discrete=True),
    "100 people": Design(person_count=100, seed_count=20),
    "30 people": Design(person_count=30, rank_count=3, seed_count=40),
}


def compare_retest(design, seed):
    """Return the stated and the true consistency, overall and at the middle pass mark."""
    rng = np.random.default_rng([seed, 16])
    abilities = rng.normal(size=design.person_count)
    if design.is_discrete:
        abilities = ndtri((np.floor(3 * ndtr(abilities)) + 0.5) / 3) * 1.25
    if design.is_skewed:
        abilities = (np.exp(abilities / 2) - 1.13) / 0.6
    slopes, intercepts = (
        rng.lognormal(0, 0.3, design.item_count),
        rng.normal(size=design.item_count),
    )
    steps = np.arange(design.category_count - 1) - (design.category_count - 2) / 2
    is_shown = np.ones((design.person_count, design.item_count), bool)
    if design.has_booklets:
        offsets = np.arange(design.item_count) // 10 - np.arange(design.person_count)[:, None]
        is_shown = offsets % 6 < 2

    def draw_sittings(count):
        ability = np.tile(abilities, count)[:, None]
        testlets = rng.normal(
            0, design.testlet_deviation, (len(ability), design.item_count // 5 + 1)
        )
        logits = slopes * ability + intercepts + testlets[:, np.arange(design.item_count) // 5]
        probabilities = design.guessing + (1 - design.guessing) * expit(logits[..., None] - steps)
        codes = (rng.random((*logits.shape, 1)) < probabilities).sum(axis=2)
        return pd.DataFrame(np.where(np.tile(is_shown, (count, 1)), codes, np.nan)).add_prefix("Q")

    answers = om.read_responses(draw_sittings(1), categories=list(range(design.category_count)))
    fit = om.LatentRank(design.rank_count).fit(answers)
    count, pass_rank = RETEST_ROW_COUNT // design.person_count, len(fit.classes) // 2 + 1
    retests = draw_sittings(count)[list(fit.coding.items)]
    second = fit.predict(retests).to_numpy().argmax(axis=1) + 1
    first, stated = (
        np.tile(fit.assignments.to_numpy(int), count),
        fit.compute_reliability(pass_rank),
    )
    return {
        "stated": stated["consistency"],
        "retest": (first == second).mean(),
        "stated pass": stated["pass_consistency"],
        "retest pass": ((first >= pass_rank) == (second >= pass_rank)).mean(),
    }


def run_retests(data_directory):
    rows = {}
    for name, design in DESIGNS.items():
        table = pd.DataFrame([compare_retest(design, seed) for seed in range(design.seed_count)])
        errors = (table["stated"] - table["retest"]).abs()
        rows[name] = {**table.mean(), "mean error": errors.mean(), "sets": len(table)}
    print(pd.DataFrame(rows).T.round(3))


def run_halves(data_directory):
    """Two random halves of a real test stand in for a test and its retest."""
    rows = {}
    for name in "ecpe", "sat12", "fims", "pirls_reading", "fractions":
        frame = pd.read_csv(data_directory / f"{name}.csv", index_col=0)
        if name == "sat12":
            frame = frame.eq(pd.read_csv(data_directory / "sat12_key.csv", index_col=0)["key"]) * 1
        frame = frame.filter(regex={"fims": "^M1", "pirls_reading": "^R31"}.get(name, ".")).replace(
            9, 0
        )
        results = []
        for seed in range(6):
            items = np.random.default_rng(seed).permutation(frame.columns)
            fits = [om.LatentRank(4).fit(frame[items[start::2]]) for start in (0, 1)]
            first, second = (fit.assignments.to_numpy(int) for fit in fits)
            stated = sum(fit.compute_reliability(3) for fit in fits) / 2
            results.append(
                {
                    "stated": stated["consistency"],
                    "halves": (first == second).mean(),
                    "stated pass": stated["pass_consistency"],
                    "halves pass": ((first >= 3) == (second >= 3)).mean(),
                }
            )
        rows[name] = pd.DataFrame(results).mean()
    print(pd.DataFrame(rows).T.round(3))


def run_sheets(data_directory):
    """CPU seconds, the median of five runs after one to warm up."""
    rng, person_count, item_count = np.random.default_rng(0), 10_000, 40
    logits = rng.normal(size=(person_count, 1)) * rng.lognormal(0, 0.3, item_count)
    correct = rng.logistic(size=logits.shape) < logits + rng.normal(size=item_count)
    frame = pd.DataFrame(correct * 1, [f"p{row:05}" for row in range(person_count)]).add_prefix("Q")
    info = pd.DataFrame(
        {"text": frame.columns + " asks a question of a usual length"}, frame.columns
    )
    info["field"] = [f"Field {index % 5}" for index in range(item_count)]
    data, rows = om.read_responses(frame, item_info=info), []
    for _ in range(6):
        with tempfile.TemporaryDirectory() as directory:
            times = [time.process_time()]
            fit = om.LatentRank().fit(data)
            times.append(time.process_time())
            fit.report(Path(directory, "report.html"))
            times.append(time.process_time())
            paths = fit.write_person_sheets(Path(directory, "sheets"))
            times.append(time.process_time())
            content = Path(paths.iloc[0]).read_bytes()
            for row in range(person_count):
                Path(directory, f"{row}.html").write_bytes(content)
            rows.append(np.diff([*times, time.process_time()]))
    medians = pd.Series(np.median(rows[1:], axis=0), ["fit", "report", "sheets", "bare files"])
    print(medians.round(3).to_string())
    print(
        f"sheets / (fit + report): {medians['sheets'] / (medians['fit'] + medians['report']):.1f}"
    )


def run_outputs(data_directory):
    """CPU seconds of each output of a fresh fit with 6 ranks, and the report's size."""
    rows, rng = {}, np.random.default_rng(0)
    for shape in (200, 10, 0), (2_000, 40, 0), (100_000, 40, 0), (5_000, 1_000, 0.95):
        person_count, item_count, missing = shape
        logits = rng.normal(size=(person_count, 1)) + rng.normal(size=item_count)
        frame = pd.DataFrame((rng.logistic(size=logits.shape) < logits) * 1)
        fit = om.LatentRank(6).fit(frame.mask(rng.random(frame.shape) < missing))
        with tempfile.TemporaryDirectory() as directory:
            times = [time.process_time()]
            size = fit.report(Path(directory, "report.html")).stat().st_size
            times.append(time.process_time())
            with Path(directory, "people.csv").open("w", newline="") as file:
                write_csv(fit.person_table(), file)
            times.append(time.process_time())
            write_workbook(fit, Path(directory, "tables.xlsx"))
            rows[shape] = [*np.diff([*times, time.process_time()]), size / 1000]
    table = pd.DataFrame(rows, ["report", "people.csv", "workbook", "report kB"]).T
    print(table.iloc[1:].round(2))  # the first row only loads the libraries and the templates


def main():
    studies = {
        "retests": run_retests,
        "halves": run_halves,
        "sheets": run_sheets,
        "outputs": run_outputs,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--only", default=",".join(studies))
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    pd.set_option("display.width", 200, "display.max_columns", 20)
    for name in options.only.split(","):
        studies[name](options.data_directory)


if __name__ == "__main__":
    main()
