"""Output survives signals, locks, pipes and symlinks; saved models survive no damage unnoticed."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordmix as om
from ordmix.cli import main
from ordmix.cli.output import stage_output
from ordmix.common import limits

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and links")


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def write_run(directory, content, names=("a.csv", "b.csv", "c.csv")):
    with stage_output(directory) as staging_directory:
        for name in names:
            (staging_directory / name).write_text(content)


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_termination_removes_private_temporary_files(tmp_path, signal_name):
    code = f"""
import pathlib, signal, sys
from ordmix.cli.output import stage_output
from ordmix.common.atomic_write import write_atomically
signal.signal(signal.{signal_name}, signal.SIG_DFL)
with stage_output(pathlib.Path(sys.argv[1])) as staged, write_atomically(staged / "a.csv") as path:
    path.write_text("names")
    print(oct(path.parent.stat().st_mode & 0o777), oct(staged.stat().st_mode & 0o777), flush=True)
    signal.raise_signal(signal.{signal_name})
"""
    write_run(tmp_path, "earlier")
    before = read_directory(tmp_path)
    process = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert (process.stdout, process.returncode) == ("0o700 0o700\n", -getattr(signal, signal_name))
    assert read_directory(tmp_path) == before


def test_locked_file_is_named_and_earlier_output_stays_whole(tmp_path, monkeypatch):
    write_run(tmp_path, "earlier", ["b.csv", "c.csv"])
    before, replace_file = read_directory(tmp_path), os.replace

    def replace_unless_locked(source, target):
        if Path(target) == tmp_path / "c.csv":
            raise PermissionError(13, "Access is denied")
        replace_file(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    with pytest.raises(PermissionError, match=r"c\.csv: it is locked"):
        write_run(tmp_path, "later")
    assert read_directory(tmp_path) == before


@posix_only
def test_symlinked_output_writes_its_target_and_keeps_its_mode(tmp_path):
    write_run(tmp_path / "shared", "earlier", ["target.csv"])
    (target := tmp_path / "shared/target.csv").chmod(0o640)
    (tmp_path / "a.csv").symlink_to(target)
    write_run(tmp_path, "later")
    assert (tmp_path / "a.csv").is_symlink()
    assert (read_directory(target.parent), target.stat().st_mode & 0o777) == (
        {"target.csv": b"later"},
        0o640,
    )


def test_file_of_an_earlier_run_stops_the_command_before_reading(tmp_path, capsys):
    write_run(tmp_path, "earlier", ["people.csv", "posterior.nc"])
    before = read_directory(tmp_path)
    assert main(["rank", "absent.csv", "--out", str(tmp_path)]) == 1
    assert "holds posterior.nc from an earlier run" in capsys.readouterr().err
    assert read_directory(tmp_path) == before


@posix_only
def test_results_are_written_after_the_pipe_closes(quiz, write_file, tmp_path, monkeypatch):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w", buffering=1) as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        arguments = [
            "cluster",
            str(write_file(quiz)),
            "--clusters",
            "1",
            "--out",
            str(tmp_path / "out"),
        ]
        assert main(arguments) == 0
    assert (tmp_path / "out/people.csv").exists()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/7/step", {"jobs/7/step/memory.max": "max", "jobs/7/memory.max": "2000"}),
        ("4:memory:/docker/ab\n3:cpu:/", {"memory/memory.limit_in_bytes": "2000"}),
    ],
)
def test_nested_and_version_1_cgroup_limits_are_found(tmp_path, membership, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert limits.read_cgroup_memory_limits(tmp_path) == (2000,)


@posix_only
def test_address_space_limit_counts(monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (10**8, 10**8))
    with pytest.raises(MemoryError, match="This job needs"):
        limits.require_memory(2e8, "This job")


@pytest.fixture(
    scope="module", params=["model.json", pytest.param("posterior.nc", marks=pytest.mark.slow)]
)
def saved_model(request, tmp_path_factory):
    answers, path = (
        om.LatentRank(2).simulate(60, n_items=4)[0],
        tmp_path_factory.mktemp("saved") / request.param,
    )
    model = om.OrdinalMixture(2)
    result = (
        model.fit(answers) if path.suffix == ".json" else model.sample(answers, draws=30, chains=1)
    )
    result.save(path)
    return path, answers, result.predict(answers)


@pytest.mark.filterwarnings("ignore::ordmix.common.exceptions.OrdmixWarning")
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(
    st.integers(0, 999),
    st.sampled_from([b"7", b"-", b"9" * 400, bytes(4096), b"\xff" * 8, b"null", None]),
)
def test_damaged_model_gives_a_clear_error_or_the_same_scores(saved_model, permille, replacement):
    path, answers, expected = saved_model
    content = path.read_bytes()
    start = len(content) * permille // 1000
    tail = b"" if replacement is None else replacement + content[start + len(replacement) :]
    (damaged_path := path.with_stem("damaged")).write_bytes(content[:start] + tail)
    try:
        loaded = om.load(damaged_path)
    except ValueError as error:
        message = str(error)
    else:
        message = damaged_path.name
        np.testing.assert_allclose(loaded.predict(answers), expected, atol=1e-12)
    assert damaged_path.name in message
