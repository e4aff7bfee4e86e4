"""One start of `LatentClass` beside poLCAParallel, and the time of the standard tables.

Usage: python benchmarks/latent_class_speed.py DATA_DIRECTORY [--rscript Rscript]

R must find poLCAParallel, for example through R_LIBS. Both sides use one thread, and CPU time.
"""

# ruff: noqa: B023 (each lambda is called within its iteration)

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ordmix as om

# The arguments are a CSV file, the number of classes and the number of seeds.
PEER_PROGRAM = """
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
formula <- as.formula(paste0("cbind(", paste(names(data), collapse = ","), ") ~ 1"))
for (seed in seq_len(as.integer(arguments[3]))) {
  set.seed(seed)
  time <- system.time(fit <- poLCAParallel::poLCA(
    formula, data, nclass = as.integer(arguments[2]), nrep = 1, n.thread = 1, na.rm = FALSE,
    maxiter = 5000, calc.se = FALSE, calc.chisq = FALSE, verbose = FALSE))
  cat(time[1] + time[2], format(fit$llik, digits = 12), "\\n")
}
"""


def simulate_large_table() -> pd.DataFrame:
    """50,000 people in 6 classes, and 40 items of 4 categories."""
    table = np.random.default_rng(0).dirichlet(np.full(4, 2.0), (40, 6))
    profiles = {f"Q{j}": dict(enumerate(item.T, start=1)) for j, item in enumerate(table)}
    return om.LatentClass(6).simulate(50_000, profiles=profiles).answers


def time_call(function, repeat_count: int = 1):
    """Return the median CPU seconds, and the last result."""
    times = []
    for _ in range(repeat_count):
        start, result = time.process_time(), function()
        times.append(time.process_time() - start)
    return float(np.median(times)), result


def run_peer(rscript: str, table: pd.DataFrame, class_count: int, seed_count: int) -> np.ndarray:
    """Return each seed's seconds and log-likelihood, without the seed that loads the package."""
    with tempfile.TemporaryDirectory() as directory:
        data_path, program_path = Path(directory, "data.csv"), Path(directory, "peer.R")
        table.to_csv(data_path, index=False)
        program_path.write_text(PEER_PROGRAM)
        command = [rscript, program_path, data_path, str(class_count), str(seed_count + 1)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return np.array([line.split() for line in output.splitlines()[1:]], float)


def compare_with_peer(directory: Path, rscript: str) -> pd.DataFrame:
    jobs = {
        "election, 4": (pd.read_csv(directory / "election.csv", index_col=0).iloc[:, :12], 4, 11),
        "bfi, 5": (pd.read_csv(directory / "bfi.csv", index_col=0).iloc[:, :25], 5, 7),
        "50,000 x 40, 6": (simulate_large_table(), 6, 3),
    }
    rows = {}
    for name, (table, class_count, count) in jobs.items():
        model, responses = om.LatentClass(class_count), om.Responses(table, nominal=True)
        options = {"method": "ml", "progress": False}
        model.fit(responses, n_starts=1, **options)  # loads the compiled kernels
        seconds, fit = time_call(lambda: model.fit(responses, n_starts=1, **options), 3 * count)
        from_frame, _ = time_call(lambda: model.fit(table, n_starts=1, **options), count)
        search_seconds, searched = time_call(lambda: model.fit(responses, **options))
        peer_seconds, peer_log_likelihood = np.median(
            run_peer(rscript, table, class_count, count), 0
        )
        rows[name] = {
            "ms": 1e3 * seconds,
            "ms from a frame": 1e3 * from_frame,
            "peer ms": 1e3 * peer_seconds,
            "ratio": peer_seconds / seconds,
            "ratio from a frame": peer_seconds / from_frame,
            "log-likelihood": fit.log_likelihood,
            "peer's median": peer_log_likelihood,
            "search ms": 1e3 * search_seconds,
            "search log-likelihood": searched.log_likelihood,
        }
    return pd.DataFrame(rows)


def time_tables(directory: Path) -> pd.DataFrame:
    tables = {
        "election": pd.read_csv(directory / "election.csv", index_col=0).iloc[:, :12],
        "pisa2009": pd.read_csv(directory / "pisa2009_reading_survey.csv.gz", index_col=0),
    }
    tables["pisa2009"].pop("country")
    rows = {}
    for name in "election", "election", "pisa2009":  # the first run loads the compiled kernels
        responses = om.Responses(tables[name], nominal=True)
        seconds, fit = time_call(lambda: om.LatentClass(4).fit(responses, progress=False))
        rows[name] = {
            "parameters": fit.n_parameters,
            "default fit": seconds,
            "standard errors": time_call(lambda: fit.parameters)[0],
            "goodness of fit": time_call(fit.compute_goodness_of_fit)[0],
        }
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    print(compare_with_peer(arguments.directory, arguments.rscript).round(1).to_string())
    print(time_tables(arguments.directory).round(2).to_string())


if __name__ == "__main__":
    main()
