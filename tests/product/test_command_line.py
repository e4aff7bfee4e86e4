import errno
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ordmix as om
from ordmix.cli import main
from ordmix.cli.messages import format_as_flags
from ordmix.cli.registry import collect_flags

OUTPUTS = {"people.csv", "items.csv", "model.json", "report.html", "people.html", "can-do.csv"}


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def with_ids(frame):
    return frame.set_axis(pd.Index([f"{n:04}" for n in range(len(frame))], name="student"))


def read_people(path):
    return pd.read_csv(path, dtype={"student": str}, index_col="student")


@pytest.fixture
def exam(tmp_path):
    answers = with_ids(om.LatentRank(3).simulate(600, n_items=20).answers).astype("Int64")
    answers.iloc[3] = pd.NA
    answers.to_csv(tmp_path / "exam.csv")
    return tmp_path / "exam.csv"


@pytest.fixture
def survey(tmp_path):
    answers, truth = om.OrdinalMixture(2).simulate(
        400, cutpoints=[-1, 1], cluster_effect=[-1.5, 1.5], item_effect=[-1, 0, 0, 1, 0, 0]
    )
    answers["health"] = truth.map({1: "poor", 2: "good"})[:40]
    answers["age"] = np.random.default_rng(0).normal(40 + 5 * truth, 8).round(1)
    with_ids(answers).to_csv(tmp_path / "survey.csv")
    return tmp_path / "survey.csv"


def test_rank_output_equals_library_result(exam, tmp_path):
    assert run_command("rank", exam, "--ranks", 3, "--out", tmp_path / "out") == 0
    assert set(read_directory(tmp_path / "out")) == OUTPUTS
    people = read_people(tmp_path / "out/people.csv")
    fit = om.LatentRank(3).fit(om.read_responses(exam))
    assert people.index.tolist() == fit.membership.index.tolist()
    assert people.columns[0] == "rank"
    assert np.isnan(people.loc["0003", "rank"])
    np.testing.assert_allclose(people[["p_1", "p_2", "p_3"]], fit.membership, atol=1e-11)


def test_the_number_of_ranks_is_chosen_and_shown(exam, tmp_path, capsys):
    assert run_command("rank", exam, "--out", tmp_path / "out") == 0
    assert "Latent rank model: 3 ranks" in capsys.readouterr().out
    assert run_command("rank", exam, "--criterion", "bic", "--out", tmp_path / "out") == 0
    assert "Best by BIC (lower is better): 3 ranks" in capsys.readouterr().out
    assert om.load(tmp_path / "out/model.json").model.n_ranks == 3


def test_score_reproduces_the_fitted_rows(exam, tmp_path):
    run_command("rank", exam, "--ranks", 3, "--out", tmp_path / "out")
    shuffled = pd.read_csv(exam, dtype=str).iloc[:, ::-1].assign(comment="fine")
    shuffled.to_csv(tmp_path / "new.csv", index=False)
    model = tmp_path / "out/model.json"
    assert run_command("score", model, tmp_path / "new.csv", "--out", tmp_path / "scores.csv") == 0
    expected = read_people(tmp_path / "out/people.csv")
    pd.testing.assert_frame_equal(read_people(tmp_path / "scores.csv"), expected)


def test_cluster_with_labels_and_covariates_then_score(survey, tmp_path):
    out = tmp_path / "out"
    assert (
        run_command("cluster", survey, "--labels", "health", "--covariates", "age", "--out", out)
        == 0
    )
    people = read_people(out / "people.csv")
    assert set(people["cluster"]) == {"good", "poor"}
    assert run_command("score", out / "model.json", survey, "--out", tmp_path / "scores.csv") == 0
    unlabelled = ~people["labelled"]
    scores = read_people(tmp_path / "scores.csv")
    np.testing.assert_allclose(scores["p_good"][unlabelled], people["p_good"][unlabelled])


def test_anchors_fix_the_rank_count_and_profiles(exam, tmp_path):
    run_command("rank", exam, "--ranks", 3, "--items", "Q1:Q8", "--out", tmp_path / "old")
    assert (
        run_command(
            "rank", exam, "--anchors", tmp_path / "old/model.json", "--out", tmp_path / "new"
        )
        == 0
    )
    old, new = (om.load(tmp_path / name / "model.json").profiles for name in ("old", "new"))
    pd.testing.assert_frame_equal(new.loc[old.index], old, check_exact=True)


@pytest.mark.slow
def test_sample_adds_intervals_and_a_posterior_that_scores(survey, tmp_path):
    out, options = tmp_path / "out", ["--items", "Q*", "--labels", "health", "--clusters", 2]
    assert (
        run_command("cluster", survey, *options, "--sample", "--draws", 200, "--xlsx", "--out", out)
        == 0
    )
    assert set(read_directory(out)) == OUTPUTS - {"can-do.csv"} | {"posterior.nc", "tables.xlsx"}
    people = read_people(out / "people.csv").query("not labelled")
    assert (people["lower"] < people["upper"]).all()
    assert run_command("score", out / "posterior.nc", survey, "--out", tmp_path / "scores.csv") == 0
    scores = read_people(tmp_path / "scores.csv").loc[people.index]
    np.testing.assert_allclose(scores["lower"], people["lower"], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ranks", 0], "--ranks must be from 1 to 50"),
        (["--items", "nothing"], "nothing"),
        (["--ranks", 3, "--draws", 100], "--draws has no effect without --sample"),
        (["--ranks", 3, "--criterion", "aic"], "--criterion has no effect"),
        (["--ranks", 3, "--method", "som", "--starts", 4], "--starts has no effect"),
        (["--anchors", "absent.json"], "No such file or directory: absent.json"),
    ],
)
def test_invalid_options_print_one_error_line_and_write_nothing(
    exam, tmp_path, capsys, options, message
):
    assert run_command("rank", exam, *options, "--out", tmp_path / "out") == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("ordmix: error: ")
    assert message in error
    assert not (tmp_path / "out").exists()


def build_numba_interrupt():
    error = SystemError("returned a result with an exception set")
    error.__cause__ = KeyboardInterrupt()
    return error


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (OSError(errno.ENOSPC, "No space left"), 1),
        (KeyboardInterrupt(), 130),
        (build_numba_interrupt(), 130),
    ],
)
def test_write_failure_preserves_earlier_output(exam, tmp_path, monkeypatch, failure, status):
    run_command("rank", exam, "--ranks", 2, "--out", tmp_path / "out")
    before = read_directory(tmp_path / "out")

    def raise_failure(*_, **__):
        raise failure

    monkeypatch.setattr("ordmix.cli.pages.write_workbook", raise_failure)
    assert run_command("rank", exam, "--ranks", 3, "--xlsx", "--out", tmp_path / "out") == status
    assert read_directory(tmp_path / "out") == before


@pytest.mark.slow
@pytest.mark.parametrize("limit", [1_000, 100_000])  # bytes: too few for any file, or for a sheet
def test_file_size_limit_prints_one_error_line_and_leaves_no_file(exam, tmp_path, limit):
    resource = pytest.importorskip("resource")
    arguments = ["rank", str(exam), "--ranks", "3", "--xlsx", "--out"]
    run_command(*arguments, tmp_path / "warm")  # so that numba has nothing to write
    (tmp_path / "temp").mkdir()
    process = subprocess.run(
        [sys.executable, "-m", "ordmix", *arguments, tmp_path / "out"],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path / "temp")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert process.returncode == 1
    (line,) = process.stderr.splitlines()
    assert os.strerror(errno.EFBIG) in line
    assert read_directory(tmp_path / "out") == read_directory(tmp_path / "temp") == {}


def test_ascii_stdout_accepts_non_ascii_names(exam, tmp_path, monkeypatch):
    exam.write_text(exam.read_text().replace("student", "氏名"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    assert (
        run_command("rank", exam, "--ranks", 2, "--id-column", "氏名", "--out", tmp_path / "結果")
        == 0
    )
    assert (tmp_path / "結果/people.csv").read_text(encoding="utf-8").startswith("氏名,rank")


def test_misused_paths_and_lists_print_their_remedy(exam, tmp_path, capsys):
    out, new = tmp_path / "out", tmp_path / "new"
    run_command("cluster", exam, "--clusters", 2, "--starts", 1, "--out", out)
    mistakes = {
        "Name the model": ["score", out, exam, "--out", new],
        "new.csv": ["score", out / "model.json", exam, "--out", f"{new}.xlsx"],
        "must be a directory": ["rank", exam, "--out", f"{new}.xlsx"],
        "is a file": ["rank", exam, "--out", exam / "new"],
        "holds clusters": ["rank", exam, "--anchors", out / "model.json", "--out", new],
        "commas": ["rank", exam, "--items", "Q1", "Q2", "--out", new],
    }
    for remedy, arguments in mistakes.items():
        assert run_command(*arguments) in (1, 2)
        assert remedy in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"exam.csv", "out"}
    assert (
        format_as_flags("`anchors` or `anchors=f.drop('a')`", collect_flags())
        == "--anchors or `anchors=f.drop('a')`"
    )


def test_invalid_last_row_preserves_earlier_scores(exam, tmp_path, capsys):
    run_command("rank", exam, "--ranks", 2, "--out", tmp_path / "out")
    (tmp_path / "scores.csv").write_text("earlier")
    with exam.open("a") as file:
        file.write("9999" + ",7" * 20 + "\n")
    assert (
        run_command("score", tmp_path / "out/model.json", exam, "--out", tmp_path / "scores.csv")
        == 1
    )
    assert "Q1" in capsys.readouterr().err
    assert (tmp_path / "scores.csv").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"exam.csv", "out", "scores.csv"}


def test_no_command_overwrites_its_input(exam, tmp_path):
    run_command("rank", exam, "--ranks", 2, "--out", tmp_path / "out")
    model, original = tmp_path / "out/model.json", exam.read_bytes()
    os.link(exam, tmp_path / "people.csv")
    before = read_directory(tmp_path / "out")
    assert run_command("rank", exam, "--ranks", 2, "--out", tmp_path) == 1
    assert run_command("rank", exam, "--anchors", model, "--out", tmp_path / "out") == 1
    assert run_command("score", model, exam, "--out", exam) == 1
    assert run_command("score", model, exam, "--out", model) == 1
    assert run_command("demo", "--out", tmp_path) == 1
    assert exam.read_bytes() == original
    assert read_directory(tmp_path / "out") == before


@pytest.mark.slow
def test_concurrent_runs_do_not_mix_output(exam, tmp_path):
    def run_rank(n_ranks):
        arguments = ["rank", exam, "--ranks", str(n_ranks), "--out", tmp_path / "out"]
        return subprocess.run([sys.executable, "-m", "ordmix", *arguments], capture_output=True)

    with ThreadPoolExecutor() as pool:
        assert [process.returncode for process in pool.map(run_rank, [2, 4])] == [0, 0]
    assert set(read_directory(tmp_path / "out")) == OUTPUTS
    n_ranks = om.load(tmp_path / "out/model.json").model.n_ranks
    assert read_people(tmp_path / "out/people.csv")["rank"].max() == n_ranks


def test_demo_ends_by_naming_its_reports(tmp_path, capsys):
    assert run_command("demo", "--out", tmp_path) == 0
    reports = [line.strip() for line in capsys.readouterr().out.splitlines()[-2:]]
    assert reports == [str(tmp_path / name / "report.html") for name in ("exam", "survey")]
    assert om.load(tmp_path / "exam/model.json").model.n_ranks == 4
    assert om.load(tmp_path / "survey/model.json").classes.tolist() == ["fair", "good", "poor"]
