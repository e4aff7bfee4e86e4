import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from presentation.markup import extract_rows, extract_section, extract_text

import ordmix as om
from ordmix.charts.panels import Panel, Series
from ordmix.report.spreadsheets import write_workbook
from ordmix.report.svg import SvgLayout

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ordmix.OrdmixWarning")


def test_report_is_complete_and_offline(any_result, render):
    markup = render(any_result)
    assert not re.search(r"\b(nan|inf|None)\b|&lt;NA", markup)
    assert not re.search(r"<script|src=|url\(|@import|href=\"(?!#)", markup)
    counts = re.findall(
        r"([\d,]+) (?:person|people) \(", extract_text(extract_section(markup, "classes"))
    )
    weights = any_result.responses.weights
    weights = np.ones(len(any_result.responses)) if weights is None else weights
    assigned = any_result.assignments
    assert counts == [f"{weights[assigned.isin([name])].sum():.0f}" for name in any_result.classes]
    for warning in any_result.warnings:
        assert str(warning).replace("`", "")[:40] in extract_text(
            extract_section(markup, "warnings")
        )


def test_workbook_has_every_person_and_category(any_result, tmp_path):
    book = openpyxl.load_workbook(write_workbook(any_result, tmp_path / "tables.xlsx"))
    assert book["People"].max_row == len(any_result.responses) + 1
    assert book["Profiles"].max_row == any_result.coding.n_categories.sum() + 1


def test_data_summary_counts_missing_and_excluded(render):
    answers, _ = om.LatentRank(2).simulate(101, n_items=4)
    answers = answers.astype(float).assign(school="north")
    answers.iloc[:20, 0] = answers.iloc[100, :4] = np.nan
    text = extract_text(
        render(om.LatentRank(2).fit(om.read_responses(answers, items="Q*")), title="Mock")
    )
    assert "Mock 100 people sorted into 2 ranks by their answers to 4 items." in text
    assert "Missing 20 cells (5%) No answers 1 more person, not placed Left out school" in text


def test_reading_warning_appears_once_before_sections(render):
    answers, _ = om.LatentRank(2).simulate(60, n_items=4)
    data = om.read_responses(answers.assign(id=["ann", "bo"] * 30), id_column="id")
    before, after = render(om.LatentRank(2).fit(data)).split('<section id="classes">')
    assert "IDs are repeated" in before
    assert "IDs are repeated" not in after


def test_wrong_key_warns_and_flags_item_card(render):
    right = om.LatentRank(3).simulate(600, n_items=10).answers
    wrong = np.random.default_rng(0).choice(["A", "C"], right.shape)
    options = pd.DataFrame(np.where(right == 1, "B", wrong), columns=right.columns)
    markup = render(om.LatentRank(3).fit(om.read_responses(options, key=list("BBBBABBBBB"))))
    assert "'Q5' looks mis-keyed" in extract_text(extract_section(markup, "warnings"))
    flagged = re.findall(r'<figure class="flagged">.*?</figcaption>', markup, re.S)
    assert list(map(extract_text, flagged)) == ["Q5 Check the key: B may be right."]


def test_people_page_lists_every_row(case, tmp_path):
    fit = case("ranks")
    listed = extract_rows(fit.write_people_page(tmp_path / "people.html").read_text())
    assert [row[0].split()[0] for row in listed] == list(map(str, fit.responses.ids))
    assert [int(row[1]) for row in listed] == fit.assignments.tolist()
    shown = [int(row[2].strip(">%")) for row in listed]
    np.testing.assert_allclose(shown, 100 * fit.membership.max(axis=1), atol=1)


def test_weight_two_equals_repeated_row(render):
    answers = om.LatentRank(3).simulate(150, n_items=8).answers.astype(float)
    answers.iloc[:10, 0] = np.nan
    weights = 1 + np.arange(150) % 2
    repeated = answers.loc[answers.index.repeat(weights)].reset_index(drop=True)
    first = render(om.LatentRank(3).fit(answers, weights=weights, n_starts=1))
    second = render(om.LatentRank(3).fit(repeated, n_starts=1))
    for name in "classes", "items":
        assert extract_text(extract_section(first, name)) == extract_text(
            extract_section(second, name)
        )
    opening = (
        extract_text(first)
        .replace("Weights frequency weights, on 150 rows ", "")
        .split("What each rank means")[0]
    )
    assert extract_text(second).startswith(opening)


@pytest.mark.parametrize(("n_people", "n_items"), [(30_000, 10), (100, 1_000)])
def test_report_size_is_bounded(n_people, n_items, render):
    answers, _ = om.LatentRank(3).simulate(n_people, n_items=n_items)
    assert len(render(om.LatentRank(3).fit(answers, n_starts=1))) < 250_000


@pytest.mark.parametrize("name", ["keyed", "some labels"])
def test_loaded_fit_report_has_no_person_data(name, case, render, tmp_path):
    case(name).save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    markup = render(loaded)
    assert "holds nobody's answers" in extract_text(markup)
    assert 'id="people"' not in markup
    assert all(str(item) in extract_section(markup, "items") for item in loaded.coding.items)
    book = openpyxl.load_workbook(write_workbook(loaded, tmp_path / "tables.xlsx"))
    assert "People" not in book
    assert "Profiles" in book


def test_selection_shows_best_model_and_note(render):
    answers, _ = om.LatentRank(4).simulate(500)
    selection = om.select([om.LatentRank(1), om.LatentRank(2)], answers, n_starts=1)
    markup = render(selection.best, selection=selection)
    assert selection.note in extract_text(extract_section(markup, "warnings"))
    assert [row[0] for row in extract_rows(markup) if row[-1] == "best"] == ["2 ranks"]
    assert "this one did best by BIC" in markup
    assert "another did best by BIC" in render(selection.fits[0], selection=selection)


def test_failed_write_keeps_existing_file(case, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(TypeError, match="`selection`"):
        case("ranks").report(path, selection=object())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_svg_points_align_with_grid_lines():
    values = np.array([0.0, 20.0, 100.0])
    layout = SvgLayout(Panel("", [1, 2, 3], [Series("", values)], "", "", (0, 100)))
    height_of = {label: y for y, label in layout.y_ticks}
    assert [y for _, y in layout.to_points(values)] == [height_of[k] for k in ("0", "20", "100")]
    assert height_of["100"] < height_of["20"] < height_of["0"] < layout.height


def test_point_fit_report_skips_slow_modules(tmp_path):
    code = (
        "import sys, ordmix as om; model = om.LatentRank(2);"
        "model.fit(model.simulate(100).answers).report(sys.argv[1]);"
        "slow = 'matplotlib', 'arviz', 'arviz_stats', 'pymc', 'scipy.stats', 'xlsxwriter';"
        "print([name for name in slow if name in sys.modules])"
    )
    command = [sys.executable, "-c", code, tmp_path / "report.html"]
    assert subprocess.check_output(command, text=True).strip() == "[]"
