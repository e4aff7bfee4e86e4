"""The public data sets, by file name, and simulated ones, by names such as "2049x36"."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

_NON_ITEM_COLUMNS = [
    *["id", "label", "country", "gender", "education", "age_band"],
    *["instructor", "course", "repeats", "attendance", "difficulty"],
]
_SHAPE_PATTERN = re.compile(r"(\d+)x(\d+)(?:-(\d+)levels)?(?:-(\d+)missing)?")


def get_dataset_path(data_directory, name):
    path = Path(data_directory, f"{name}.csv")
    return path if path.exists() else path.with_suffix(".csv.gz")


def load_dataset(data_directory, name):
    """The items alone, without the rows that have no answers."""
    if shape := _SHAPE_PATTERN.fullmatch(name):
        n_people, n_items, n_levels, percent = (int(part or 0) for part in shape.groups())
        return simulate_graded_responses(n_people, n_items, n_levels or 2, percent / 100)
    frame = pd.read_csv(get_dataset_path(data_directory, name)).drop(
        columns=_NON_ITEM_COLUMNS, errors="ignore"
    )
    return frame.dropna(how="all").reset_index(drop=True)


def simulate_graded_responses(n_people, n_items, n_levels, missing_fraction):
    """A graded response model. Its ability is continuous, as in real tests: EM converges slowly."""
    rng = np.random.default_rng(0)
    ability = rng.normal(size=n_people)
    thresholds = np.linspace(-3, 3, n_levels + 1)[1:-1]
    items = {}
    for item in range(1, n_items + 1):
        latent = rng.uniform(0.8, 2) * (ability - rng.normal(0, 0.8)) + rng.logistic(size=n_people)
        codes = thresholds.searchsorted(latent).astype(np.int8)
        items[f"Q{item}"] = (
            np.where(rng.random(n_people) < missing_fraction, np.nan, codes)
            if missing_fraction
            else codes
        )
    return pd.DataFrame(items).dropna(how="all").reset_index(drop=True)


def simulate_cui_design():
    """The paper's largest simulation: 3,000 people, 5 items, 3 clusters, a tenth labelled."""
    rng = np.random.default_rng(0)
    clusters = np.arange(3000) % 3 + 1
    effects = 2 * (clusters[:, None] - 2) + np.array([-2, -1.5, 0.3, 1, 2.2])
    responses = 1 + np.searchsorted([-0.693, 1.307], effects + rng.logistic(size=effects.shape))
    return pd.DataFrame(responses).add_prefix("Q").assign(label=pd.Series(clusters[:300]))


def write_dataset(data_directory, name, path):
    """The file that every program is given: a column of IDs, then the items."""
    frame = simulate_cui_design() if name == "cui_design" else load_dataset(data_directory, name)
    frame.index = pd.Index([f"p{row:07}" for row in frame.index], name="id")
    frame.astype("Int8" if frame.isna().any(axis=None) else "int8").to_csv(path)


def read_dataset(path):
    return pd.read_csv(path, index_col="id")
