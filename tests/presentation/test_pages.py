"""People's sheets, groups' pages, and the report's anonymity."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from presentation.exams import FIELDS, build_item_info, fit_exam, mask_booklets, simulate_answers
from presentation.markup import extract_rows, extract_section, extract_text

import ordmix as om
from ordmix.cli import main
from ordmix.report.file_names import build_file_names, write_pages

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ordmix.OrdmixWarning")


def read_page(path):
    return Path(path).read_text(encoding="utf-8")


def find_ids(markup):
    return set(re.findall(r"pupil\d{4}", markup))


def test_sheet_shows_own_result_and_no_other_id(tmp_path):
    fit = fit_exam()
    answers, people = simulate_answers(120), fit.person_table()
    fields = build_item_info(answers.columns)["field"]
    for person, path in fit.write_person_sheets(tmp_path).items():
        markup, row, own = read_page(path), people.loc[person], answers.loc[person]
        assert find_ids(markup) == {person}
        text, profile = extract_text(markup), fit.item_profiles[row["rank"]]
        assert f"Rank {row['rank']} of 3" in text
        assert f"You scored {own.sum()} out of 18" in text
        assert abs(int(re.search(r"chance is >?(\d+)%", text)[1]) - 100 * row["probability"]) <= 1
        mastered, upcoming = (re.findall(r"of (Q\d+)\.", part) for part in text.split("learn next"))
        assert mastered == profile[(own == 1) & (profile >= 0.65)].sort_values().index[:6].tolist()
        assert upcoming == profile[own == 0].sort_values(ascending=False).index[:5].tolist()
        expected = [[field, f"{own[fields == field].sum()} of 6", ""] for field in FIELDS]
        assert extract_rows(markup) == expected


def test_every_result_gets_sheets_and_group_pages(any_result, tmp_path):
    row_count = len(any_result.responses)
    any_result.write_person_sheets(tmp_path / "sheets.html")
    paths = any_result.write_group_pages(np.arange(row_count) // 3 % 2, tmp_path / "groups")
    any_result.write_people_page(tmp_path / "people.html")
    assert read_page(tmp_path / "sheets.html").count("<article>") == row_count
    for path in tmp_path / "sheets.html", tmp_path / "people.html", *paths:
        assert not re.search(r"\b(nan|inf|None)\b|&lt;NA", read_page(path))


def test_loaded_model_writes_sheets_for_new_booklets(tmp_path):
    fit_exam().save(tmp_path / "model.json")
    answers = mask_booklets(simulate_answers(3, seed=1))
    answers.iloc[2] = np.nan
    paths = om.load(tmp_path / "model.json").write_person_sheets(tmp_path / "sheets", answers)
    first, _, empty = (extract_text(read_page(path)) for path in paths)
    assert f"{answers.iloc[0].sum():.0f} out of 12 on the 12 items that you answered" in first
    assert FIELDS[0] not in first
    assert "No answers were recorded" in empty


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=4) | st.text("aA_./ 2", max_size=3) | st.integers(), max_size=12))
@example(["../x", "/etc/x", "C:\\x", "CON", "nul.txt", "", ".", "-rf", "あ" * 300, "あ" * 301])
@example(["ann", "Ann", "ann", "ann.2", "a b", "a_b", "é", "e\N{COMBINING ACUTE ACCENT}", 7, "7"])
def test_file_names_are_portable_and_distinct(keys):
    names = build_file_names(keys)
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names}) == len(keys)
    for name in names:
        assert re.fullmatch(r"\w[\w.-]*\.html", name)
        assert name.split(".")[0].upper() not in ("CON", "NUL")
        assert len(name.encode()) < 255


def test_failed_write_keeps_directory_unchanged(tmp_path):
    def iter_pages():
        yield from ("new a", "new b")
        raise OSError("disk full")

    (tmp_path / "a.html").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_pages(tmp_path, ["a.html", "b.html", "c.html"], iter_pages())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.html": "old"}


def test_rewrite_keeps_file_mode_and_warns_of_stale_pages(tmp_path):
    write_pages(tmp_path, ["a.html", "b.html"], ["old", "old"])
    (tmp_path / "a.html").chmod(0o600)
    with pytest.warns(om.OrdmixWarning, match="1 page that this run did not write: 'b.html'"):
        write_pages(tmp_path, ["a.html"], ["new"])
    assert [read_page(tmp_path / name) for name in ("a.html", "b.html")] == ["new", "old"]
    assert (tmp_path / "a.html").stat().st_mode & 0o777 == 0o600


def test_group_page_counts_and_names_only_its_members(tmp_path):
    fit, answers = fit_exam(), simulate_answers(120)
    groups = pd.Series(np.repeat(["north", "south/east", None], 40), answers.index).iloc[::-1]
    paths = fit.write_group_pages(groups, tmp_path)
    assert paths.index.tolist() == ["north", "south/east"]
    for name, path in paths.items():
        markup, members = read_page(path), groups.index[groups == name]
        assert find_ids(markup) == set(members)
        counts = re.findall(r"(\d+) people \(", extract_text(extract_section(markup, "classes")))
        assert (
            list(map(int, counts)) == fit.assignments[members].value_counts().sort_index().tolist()
        )
        total = extract_rows(extract_section(markup, "fields"))[-1]
        means = answers.loc[members].mean(axis=None), answers.mean(axis=None)
        assert total[:3] == ["All items", *(f"{mean:.0%}" for mean in means)]


def test_group_page_omits_totals_that_reveal_few_outsiders(tmp_path):
    paths = fit_exam().write_group_pages(["class"] * 119 + ["visitor"], tmp_path)
    assert "veryone" not in read_page(paths["class"])
    assert "Among everyone" in read_page(paths["visitor"])


@pytest.mark.parametrize(
    "repeated_id", ["Ann Lee", "O'Neil", "a \"b\" 'c'", "x" * 70, 987654, 9876.5, ("Zed", 987654)]
)
def test_report_masks_id_that_people_page_shows(repeated_id, render, tmp_path):
    answers = simulate_answers(60, item_count=6)
    others = [
        type(repeated_id)(row) if np.isscalar(repeated_id) else ("s", row) for row in range(58)
    ]
    answers.index = pd.Index([repeated_id] * 2 + others)
    fit = om.LatentRank(2).fit(answers)
    token = re.findall(r"\w{3,50}|b", str(repeated_id))[-1].replace("b", '"b"')
    warnings = extract_text(extract_section(render(fit), "warnings"))
    assert "IDs are repeated: [hidden]. Each row counts as a person." in warnings
    assert token not in warnings
    people = read_page(fit.write_people_page(tmp_path / "people.html"))
    assert token in extract_text(extract_section(people, "warnings"))


@pytest.mark.parametrize("is_numeric", [False, True])
def test_report_masks_row_label_of_suspect_cell(is_numeric, render):
    answers = simulate_answers(90, item_count=6)
    answers.index = 987000 + np.arange(90) if is_numeric else answers.index
    answers.iloc[7, 2] = 2
    fit = om.LatentRank(2).fit(answers)
    assert str(answers.index[7]) in fit.responses.warnings[0]
    markup = render(fit)
    assert "'Q3' has 2 in row [hidden]" in extract_text(markup)
    assert str(answers.index[7]) not in markup


def test_commands_write_pages_and_reject_stale_ones(tmp_path, capsys):
    answers, out = simulate_answers(40), tmp_path / "out"
    answers.assign(school=["a", "b"] * 20).to_csv(file := tmp_path / "exam.csv")
    command = ["rank", str(file), "--ranks", "3", "--out", str(out), "--items", "Q*"]
    assert (
        main([*command, "--by", "school", "--person-sheets", "--mastery", ".8", "--pass-rank", "2"])
        == 0
    )
    assert {path.stem for path in (out / "sheets").iterdir()} == set(answers.index)
    assert find_ids(read_page(out / "groups/a.html")) == set(answers.index[::2])
    report = read_page(out / "report.html")
    assert not find_ids(report)
    assert "With a pass at rank 2" in report
    expected = om.load(out / "model.json").build_can_do_table(0.8)["first_rank"].fillna(0)
    assert pd.read_csv(out / "can-do.csv")["first_rank"].fillna(0).tolist() == expected.tolist()

    scoring = ["score", str(out / "model.json"), str(file), "--out", str(tmp_path / "new.csv")]
    assert (
        main(
            [
                *scoring,
                "--person-sheets",
                str(tmp_path / "new"),
                "--mastery",
                ".8",
                "--title",
                "exam.csv",
            ]
        )
        == 0
    )
    assert read_page(tmp_path / "new/pupil0003.html") == read_page(out / "sheets/pupil0003.html")
    assert main(command) != 0
    assert "sheets.html, sheets, groups from an earlier run" in capsys.readouterr().err
    assert main([*command, "--pass-rank", "4"]) != 0
    assert "--pass-rank" in capsys.readouterr().err


def test_command_replaces_pages_together_with_other_outputs(tmp_path, monkeypatch, capsys):
    def run_command(answers):
        answers.assign(school=["a", "b"] * (len(answers) // 2)).to_csv(tmp_path / "exam.csv")
        options = ["--ranks", "2", "--by", "school", "--person-sheets", "--out", str(out)]
        return main(["rank", str(tmp_path / "exam.csv"), *options])

    def read_outputs():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    def raise_failure(*arguments, **options):
        raise OSError("disk full")

    out = tmp_path / "out"
    assert run_command(simulate_answers(32)) == 0
    before = read_outputs()
    with monkeypatch.context() as patch:
        patch.setattr("ordmix.api.page_methods.write_group_pages", raise_failure)
        assert run_command(simulate_answers(30, seed=1)) != 0
    assert read_outputs() == before

    assert run_command(simulate_answers(30, seed=1)) == 0
    after = read_outputs()
    assert [path.stem for path in sorted(before) if after[path] == before[path]] == [
        "pupil0030",
        "pupil0031",
    ]
    assert "2 pages that this run did not write" in capsys.readouterr().err
