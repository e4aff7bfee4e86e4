import csv
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordmix as om
from ordmix.report import spreadsheets
from ordmix.report.spreadsheets import write_csv, write_workbook

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1+1", " =1+1", "\r=1", "\uff1d1+1"]


def format_csv(frame, **options):
    write_csv(frame, file := io.StringIO(newline=""), **options)
    return file.getvalue()


def parse_cells(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas_become_text_in_cells_index_and_header(formula, dtype):
    frame = pd.DataFrame({formula: [formula]}, pd.Index([formula], name=formula), dtype=dtype)
    written = [cell for row in parse_cells(format_csv(frame)) for cell in row]
    assert [cell[0] for cell in written] == ["'"] * 4
    assert [cell.replace("'", "") for cell in written] == [formula] * 4


def test_ordinary_text_and_negative_numbers_are_unchanged():
    ids = ["007", "-12", "-1.5e3", "+", "O'Neil", 'say "hi", twice', "山田", "a\nb", "x-y=z"]
    frame = pd.DataFrame({"whole": -3, "real": -0.25, "flag": True}, pd.Index(ids, name="id"))
    assert parse_cells(format_csv(frame))[1:] == [[name, "-3", "-0.25", "True"] for name in ids]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text('=@a;,"\t\n\r ', max_size=6), min_size=1, max_size=4))
def test_no_cell_starts_formula_under_any_separator(texts):
    written = format_csv(pd.DataFrame({"text": texts}, texts))
    for delimiter in ",;\t":
        for row in parse_cells(written, delimiter):
            assert not any(cell.lstrip().startswith(("=", "@")) for cell in row)
    restored = [[cell.replace("'", "") for cell in row] for row in parse_cells(written)[1:]]
    assert restored == [[text, text] for text in texts]


def test_batched_output_round_trips(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_BATCH_CELLS", 20)
    values = np.random.default_rng(0).normal(size=30) * 10.0 ** np.arange(-20, 10)
    frame = pd.DataFrame(
        {"value": values, "gaps": np.where(values > 0, values, np.nan)},
        pd.MultiIndex.from_product([["a", "b"], 2**60 + np.arange(15)], names=["item", "n"]),
    ).assign(rank=pd.array([1, None, 3] * 10))
    written = format_csv(frame[:11]) + format_csv(frame[11:], header=False)
    assert written == format_csv(frame)
    read = pd.read_csv(io.StringIO(written), index_col=[0, 1], dtype={"rank": "Int64"})
    pd.testing.assert_frame_equal(read, frame, rtol=1e-11, atol=0)


def test_floats_have_twelve_significant_digits():
    values = np.random.default_rng(0).normal(size=400) * 10.0 ** np.arange(-200, 200)
    values[:4] = 0, np.inf, 0.1 + 0.2, 3
    written = [row[1] for row in parse_cells(format_csv(pd.DataFrame({"x": values})))[1:]]
    assert written[:4] == ["0", "inf", "0.3", "3"]
    np.testing.assert_allclose(
        np.array(written, float), [float(f"{x:.12g}") for x in values], 3e-16
    )


def test_writer_import_skips_slow_modules():
    code = (
        "import sys, ordmix.report.spreadsheets;"
        "print([m for m in ('jinja2', 'xlsxwriter', 'matplotlib', 'numba') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    answers, _ = om.LatentRank(2).simulate(60, n_items=4)
    ids = ["=1+1", "{=1+1}", "007", "http://example.invalid", "<r>a & b</r>", "1e5"]
    answers.index = [*ids, *(f"p{i}" for i in range(60 - len(ids)))]
    answers.columns = ["=A1", "@b", "+c", "問"]
    fit = om.LatentRank(2).fit(answers)
    path = write_workbook(fit, tmp_path / "tables.xlsx")

    book = openpyxl.load_workbook(path)
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert not any(cell.hyperlink for cell in book["People"]["A"])
    assert [cell.value for cell in book["People"]["A"][1:]] == answers.index.tolist()
    assert [cell.value for cell in book["Items"]["A"][1:]] == answers.columns.tolist()
    people = pd.read_excel(path, "People", engine="openpyxl")
    np.testing.assert_allclose(people[["p_1", "p_2"]], fit.membership)
    assert zipfile.ZipFile(path).testzip() is None


def test_long_table_spans_several_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "SHEET_ROWS", 25)
    answers, _ = om.LatentRank(2).simulate(60, n_items=4)
    answers.index = 10**17 + answers.index  # more digits than Excel keeps in a number
    path = write_workbook(om.LatentRank(2).fit(answers), tmp_path / "tables.xlsx")
    book = openpyxl.load_workbook(path)
    sheets = [book[name] for name in ("People", "People 2", "People 3")]
    assert [c.value for sheet in sheets for c in sheet["A"][1:]] == list(map(str, answers.index))
