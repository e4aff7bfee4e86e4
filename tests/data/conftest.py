"""Simulated tables, and helpers that save them and follow an error's advice."""

import shlex

import numpy as np
import pandas as pd
import pytest

from ordmix.cli import main


def simulate_answers(category_count, item_count, row_count=150, seed=0):
    """Codes from 0 that rise with one ability, for people with the IDs p0, p1, ..."""
    rng = np.random.default_rng(seed)
    latent = 1.3 * rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, item_count))
    cuts = np.linspace(-2.5, 2.5, category_count + 1)[1:-1]
    ids = pd.Index([f"p{i}" for i in range(row_count)], name="id")
    return pd.DataFrame(np.digitize(latent, cuts), ids, [f"Q{j + 1}" for j in range(item_count)])


@pytest.fixture
def quiz():
    """150 people's marks, 0 or 1, on 10 items."""
    return simulate_answers(2, 10)


@pytest.fixture
def ratings():
    """150 people's ratings, 1 to 5, on 6 items."""
    return simulate_answers(5, 6) + 1


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="answers.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=content.index.name is not None)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


@pytest.fixture
def run_with_suggestion(tmp_path, capsys):
    """Run `ordmix rank`; on an error, run the command that it suggests. Return the people."""

    def run_command(path, *options):
        out = tmp_path / "out"
        arguments = [
            "rank",
            str(path),
            "--ranks",
            "2",
            "--method",
            "ml",
            "--out",
            str(out),
            *options,
        ]
        if main(arguments):
            program, *arguments = shlex.split(capsys.readouterr().err.splitlines()[-1])
            assert program == "ordmix"
            assert main(arguments) == 0
        return pd.read_csv(out / "people.csv", index_col=0)

    return run_command
