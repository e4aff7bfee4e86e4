"""Compare the results and the CPU time of the checkout with those of an earlier commit.

    python benchmarks/compare_commit.py COMMIT DATA_DIRECTORY

Each job runs in both trees, in alternating processes, and its best time counts. The jobs select
the papers' models, whose results must not change. Files that the earlier commit saved are then
loaded by the checkout, and must give the same tables.
"""

import argparse
import contextlib
import inspect
import io
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
ROUND_COUNT = 2
UNCORRECTED = {
    "ability": "discrete",
    "item_blocks": None,
    "unlabelled_weight": 1,
    "calibration": None,
}


def build_model(model_type, *arguments, **options):
    """Build the paper's model, with whichever corrections this version has switched off."""
    known = inspect.signature(model_type).parameters
    return model_type(*arguments, **options, **{k: v for k, v in UNCORRECTED.items() if k in known})


def collect_tables(result):
    names = "membership", "profiles", "proportions", "parameters", "classification_table"
    return {name: getattr(result, name) for name in names} | {
        "people": result.person_table(),
        "items": result.item_table(),
        "fit": result.fit_indices(),
    }


def collect_saved_tables(result, data):
    tables = {name: getattr(result, name) for name in ("profiles", "parameters", "proportions")}
    return tables | {"predict": result.predict(data), "table": result.classification_table}


def build_jobs(data_directory, output_directory):
    import ordmix as om
    from ordmix.cli import main

    def read_data(name, **options):
        return om.read_responses(data_directory / f"{name}.csv", **options)

    def run_command(command, name, *options):
        out = output_directory / name
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            status = main([command, f"{data_directory / name}.csv", *options, "--out", str(out)])
        assert status == 0
        return {file: pd.read_csv(out / file, index_col=0) for file in ("people.csv", "items.csv")}

    def fit_model(model, data, **options):
        return collect_tables(model.fit(data, **options))

    def sample_model(model, data):
        posterior = model.sample(data, draws=100, tune=100, chains=2)
        return collect_tables(posterior) | {"loo": pd.Series([posterior.loo().elpd])}

    rank, mixture = partial(build_model, om.LatentRank), partial(build_model, om.OrdinalMixture)
    test, survey = read_data("J15S500"), read_data("simulated_cui_3000")
    skin = read_data("dermatology", labels="label").to_frame()
    labels = pd.read_csv(data_directory / "dermatology.csv")["label"].to_numpy(object)
    labels[np.arange(len(labels)) % 4 > 0] = None
    graded, science = read_data("J15S3810"), read_data("science")
    election = pd.read_csv(data_directory / "election.csv", index_col=0).dropna()
    fixed = rank(4, prior=om.RankPrior(smoothing=1.0))
    jobs = {
        "ranks, MAP": partial(fit_model, fixed, read_data("ecpe")),
        "ranks, ML, graded": partial(fit_model, rank(3), graded, method="ml"),
        "ranks, SOM": partial(fit_model, rank(5), test, method="som"),
        "ranks, GTM": partial(fit_model, rank(6), test, method="gtm"),
        "mixture, labels": partial(fit_model, mixture(6), skin, labels=labels),
        "mixture, stereotype": partial(fit_model, mixture(2, link="stereotype"), science),
        "mixture, covariates": partial(
            fit_model, mixture(3), election.iloc[:, :12], covariates=election[["PARTY", "AGE"]]
        ),
        "posterior, ranks": partial(sample_model, fixed, test),
        "posterior, mixture": partial(sample_model, mixture(2, effects="cluster + item"), survey),
        "ordmix rank": partial(
            run_command, "rank", "sat12", "--key", f"{data_directory / 'sat12_key.csv'}",
            "--ranks", "4", "--method", "ml",
        ),
        "ordmix cluster": partial(
            run_command, "cluster", "science", "--clusters", "2", "--method", "ml"
        ),
    }  # fmt: skip
    saved = {
        "ranks.json": (partial(rank(4).fit, graded), graded),
        "mixture.json": (partial(mixture(6).fit, skin, labels=labels), skin),
        "posterior.nc": (partial(rank(3).sample, test, draws=50, tune=50, chains=2), test),
    }
    return jobs, saved


def run_worker(data_directory, output_path, saved_directory, saves_files):
    import ordmix as om

    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as output_directory:
        jobs, saved = build_jobs(data_directory, Path(output_directory))
        results = {}
        for name, job in jobs.items():
            tables, times = job(), []
            for _ in range(3):
                start = time.process_time()
                job()
                times.append(time.process_time() - start)
            results[name] = tables, min(times)
    for name, (estimate, data) in saved.items():
        if saves_files:
            estimate().save(saved_directory / name)
        tables = collect_saved_tables(om.load(saved_directory / name), data)
        results[f"load {name}"] = tables, np.nan
    output_path.write_bytes(pickle.dumps(results))


def compute_largest_difference(old_tables, new_tables):
    """Compare the rows and columns that the earlier version has."""
    largest = 0.0
    for name, table in old_tables.items():
        old = pd.DataFrame(table).select_dtypes(["number", "bool"])
        new = pd.DataFrame(new_tables[name]).reindex(index=old.index, columns=old.columns)
        a, b = (frame.to_numpy(float, na_value=np.nan) for frame in (old, new))
        errors = np.where(np.isnan(a) & np.isnan(b), 0, np.abs(a - b) / np.maximum(np.abs(a), 1))
        largest = max(largest, np.nan_to_num(errors, nan=np.inf).max())
    return largest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("data_directory", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
        runs = {directory: [], ROOT: []}
        for tree in [directory, ROOT] * ROUND_COUNT:
            paths = options.data_directory, directory / "results.pickle", directory
            command = [sys.executable, __file__, "--worker", *paths, str(int(tree == directory))]
            environment = {"PYTHONPATH": str(tree / "src"), "OMP_NUM_THREADS": "1"}
            subprocess.run(command, env=os.environ | environment, check=True)
            runs[tree].append(pickle.loads(paths[1].read_bytes()))
    old, new = runs[directory], runs[ROOT]
    print(
        "| Job | Largest relative difference | Earlier, s | Now, s | Ratio |\n|---|--:|--:|--:|--:|"
    )
    for job, (tables, _) in old[-1].items():
        difference = compute_largest_difference(tables, new[-1][job][0])
        before, now = (min(run[job][1] for run in version) for version in (old, new))
        print(f"| {job} | {difference:.1e} | {before:.3f} | {now:.3f} | {now / before:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        run_worker(*map(Path, sys.argv[2:5]), saves_files=sys.argv[5] == "1")
    else:
        main()
