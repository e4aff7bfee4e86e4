"""Default ranks beside mirt's 2PL and exametrika: held-out log-likelihood, and CPU time.

python benchmarks/rank_prediction.py DATA_DIRECTORY [SECTION ...] [--rscript PATH]

A peer that is not installed, or that cannot fit the data, leaves its cell empty.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from rank_calibration import load_test
from speed.markdown import format_duration, print_environment, print_table

import ordmix as om

HELD_OUT_TESTS = ["J15S500", "J35S515", "fractions", "ecpe", "sat12", "pisa2012_us_math"]
TIMED_TESTS = ["ecpe", "pisa2012_us_math", "J15S3810"]
FOLD_COUNT = 5


def run_peer(rscript, job, answers, *arguments):
    with tempfile.TemporaryDirectory() as directory:
        answers.to_csv(path := Path(directory, "answers.csv"), index=False, na_rep="NA")
        script = Path(__file__).with_name("rank_peers.R")
        command = [rscript, script, job, path, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
    return np.nan if process.returncode else float(process.stdout.split()[-1])


def cross_validate(model, answers):
    folds = (np.arange(len(answers)) % FOLD_COUNT == fold for fold in range(FOLD_COUNT))
    return sum(
        model.fit(answers[~rows], progress=False).score(answers[rows]).sum() for rows in folds
    )


def measure_held_out(data_directory, rscript):
    table = pd.DataFrame(index=HELD_OUT_TESTS, dtype=float)
    for name in HELD_OUT_TESTS:
        answers = load_test(data_directory, name)
        table.loc[name, "mirt 2PL"] = run_peer(rscript, "mirt", answers)
        for count in 3, 5:
            table.loc[name, f"exametrika, {count} ranks"] = run_peer(
                rscript, "exametrika", answers, count
            )
            table.loc[name, f"ordmix, {count} ranks"] = cross_validate(
                om.LatentRank(count), answers
            )
        without_blocks = om.LatentRank(5, item_blocks=None)
        table.loc[name, "5 ranks, no blocks"] = cross_validate(without_blocks, answers)
    rows = table.map(lambda value: "" if np.isnan(value) else f"{value:,.1f}").itertuples()
    print_table("Held-out log-likelihood, summed over five folds", ["Data", *table], rows)


def time_default_ranks(answers):
    start = time.process_time()
    om.LatentRank().fit(answers, progress=False).person_table()
    return time.process_time() - start


def measure_speed(data_directory, rscript):
    rows, ratios = [], []
    for name in TIMED_TESTS:
        answers = load_test(data_directory, name)
        seconds = min(time_default_ranks(answers) for _ in range(4))
        peer_seconds = run_peer(rscript, "time", answers)
        ratios.append(peer_seconds / seconds)
        rows.append([name, *map(format_duration, (peer_seconds, seconds)), f"{ratios[-1]:.0f}x"])
    rows.append(["Geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.0f}x"])
    print_table("A fit and the table of people", ["Data", "mirt", "ordmix", "Ratio"], rows)


SECTIONS = {"held-out": measure_held_out, "speed": measure_speed}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    print_environment(["ordmix", "numpy", "numba"])
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.data_directory, arguments.rscript)


if __name__ == "__main__":
    main()
