"""The command line and the pages, for labels and stability."""

import pandas as pd
import pytest
from cluster_data import draw_classes, label_first_rows, simulate_nuisance

import ordmix as om
from ordmix.cli import main


@pytest.fixture
def survey_path(tmp_path):
    classes = draw_classes(500, [0.5, 0.5])
    labels = label_first_rows(classes, 150).map({1: "<b>ill", 2: "well"})
    frame = simulate_nuisance(classes).assign(status=labels)
    frame.rename(index="person{}".format).to_csv(tmp_path / "survey.csv", index_label="id")
    return tmp_path / "survey.csv"


def test_label_options_write_their_tables_and_sections(survey_path, capsys):
    out = survey_path.parent / "out"
    options = "--labels status --suspect-labels --rows-to-label 5 --select-items 2 --costs Q5=9"
    assert main(["cluster", str(survey_path), "--out", str(out), "--xlsx", *options.split()]) == 0
    assert "always guessing the commonest" in capsys.readouterr().out
    assert set(pd.read_csv(out / "selected_items.csv")["item"]) == {"Q0", "Q1"}
    assert "error_probability" in pd.read_csv(out / "suspect_labels.csv")
    report, people = (out / "report.html").read_text(), (out / "people.html").read_text()
    first = pd.read_csv(out / "rows_to_label.csv")["id"][0]
    assert "Are the probabilities true?" in report
    assert "<b>ill" not in report
    assert first not in report
    assert first in people.partition("Whom to label next</h2>")[2]
    sheets = pd.read_excel(out / "tables.xlsx", sheet_name=None, engine="calamine")
    assert {"Held-out labels", "Rows to label", "Selected items"} <= set(sheets)
    assert len(om.plots.plot_label_reliability(om.load(out / "model.json")).axes) == 1


def test_model_options_select_the_paper_s_model(survey_path):
    out = survey_path.parent / "out"
    options = "--labels status --unlabelled-weight 1 --calibration none --label-error 0.1"
    assert main(["cluster", str(survey_path), "--out", str(out), *options.split()]) == 0
    expected = om.OrdinalMixture(2, unlabelled_weight=1, calibration=None, label_error=0.1)
    assert om.load(out / "model.json").model == expected


def test_report_without_labels_shows_the_counts_tried(survey_path):
    out = survey_path.parent / "out"
    assert main(["cluster", str(survey_path), "--items", "Q*", "--out", str(out)]) == 0
    assert "BIC (lower fits better)" in (out / "report.html").read_text()
