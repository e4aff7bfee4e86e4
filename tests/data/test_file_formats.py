"""Workbooks, statistical packages' files, Arrow data, and files that are damaged or too large."""

import gzip
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordmix as om
from ordmix.common import limits
from ordmix.common.exceptions import DataWarning
from ordmix.data import read_responses
from ordmix.data.readers import rows, sources

pytestmark = pytest.mark.filterwarnings("error")

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="xlsxwriter"),
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
    "por": pyreadstat.write_por,
}


@st.composite
def labelled_tables(draw):
    scale = draw(st.sampled_from([[0, 1], [-2, -1, 0, 1], [0, 0.5, 1], [10, 20, 30]]))
    row_count, item_count = draw(st.integers(2, 6)), draw(st.integers(2, 4))

    def draw_column(values):
        return draw(st.lists(st.sampled_from(values), min_size=row_count, max_size=row_count))

    frame = pd.DataFrame(
        {f"Q{j}": draw_column([*scale, 98, 99, np.nan]) for j in range(item_count)}
    )
    frame = frame.astype(float).assign(GROUP=draw_column(["ill", "well, mostly", ""]))
    frame.insert(0, "ID", [f"00{i}" for i in range(row_count)])
    return frame, {"categories": scale, "missing": [99], "omitted": [98], "labels": "GROUP"}


@pytest.mark.parametrize("suffix", WRITERS)
@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(labelled_tables())
def test_table_round_trips_through_every_format(tmp_path_factory, suffix, case):
    frame, options = case
    path = tmp_path_factory.getbasetemp() / f"round_trip.{suffix}"
    WRITERS[suffix](frame, path)
    actual, expected = (read_responses(source, **options) for source in (path, frame))
    assert (actual.ids.tolist(), actual.coding) == (expected.ids.tolist(), expected.coding)
    assert np.array_equal(actual.codes, expected.codes)
    assert pd.Series(actual.labels).tolist() == pd.Series(expected.labels).tolist()


class TestSpssMetadata:
    @pytest.fixture
    def frame(self, quiz):
        frame = quiz.astype(float).reset_index().assign(status=[1, 2, 9] * 50)
        frame.iloc[:3, 1], frame.iloc[0, 2] = [97, 99, np.nan], 97
        return frame

    @pytest.fixture
    def path(self, frame, tmp_path):
        pyreadstat.write_sav(
            frame,
            tmp_path / "answers.sav",
            column_labels={"Q1": "Adds fractions"},
            missing_ranges={"Q1": [{"lo": 97, "hi": 99}], "Q2": [97]},
            variable_value_labels={
                "status": {1: "low", 2: "high", 9: "unknown"},
                "Q1": {1: "right"},
            },
        )
        return tmp_path / "answers.sav"

    @pytest.mark.parametrize(
        "options", [{"missing": "97,99", "skipped": "wrong"}, {"missing": 97, "omitted": 99}]
    )
    def test_declared_missing_codes_act_as_in_csv(self, frame, path, options):
        actual, expected = (read_responses(x, items="Q*", **options) for x in (path, frame))
        assert np.array_equal(actual.codes, expected.codes)

    def test_declared_missing_codes_are_never_answers(self, path):
        assert read_responses(path, items="Q*").codes[:3, 0].tolist() == [-1, -1, -1]
        with pytest.warns(DataWarning, match="declares 97, 99 as missing"):
            assert read_responses(path, items="Q*", skipped="wrong").codes[:3, 0].tolist() == [
                -1,
                -1,
                0,
            ]

    def test_labelled_unknown_class_is_missing_once_declared(self, path):
        with pytest.raises(ValueError, match="code 9, whose value label is 'unknown'"):
            read_responses(path, labels="status")
        with pytest.warns(DataWarning, match="label 9 count as unlabelled"):
            labels = read_responses(path, labels="status", missing=9).labels
        assert (labels.categories.tolist(), labels.codes[:3].tolist()) == (
            ["low", "high"],
            [0, 1, -1],
        )

    def test_labels_reach_the_item_table_and_the_saved_model(self, path, tmp_path):
        fit = om.OrdinalMixture(1).fit(read_responses(path, items="Q*"))
        assert fit.item_table().loc["Q1", ["text", "value_labels"]].tolist() == [
            "Adds fractions",
            "1 = right",
        ]
        fit.save(tmp_path / "model.json")
        assert om.load(tmp_path / "model.json").coding == fit.coding


@pytest.mark.parametrize("writer", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_dont_know_label_is_an_error_until_declared(ratings, tmp_path, writer):
    path = tmp_path / f"answers.{writer.__name__[-3:]}"
    writer(ratings.reset_index(), path, variable_value_labels={"Q2": {1: "Never", 5: "Don't know"}})
    with pytest.raises(ValueError, match=r"(?s)5 \(\"Don't know\"\).*missing='Q2=5'"):
        read_responses(path)
    assert read_responses(path, missing="Don't know").categories[:2] == (
        (1, 2, 3, 4, 5),
        (1, 2, 3, 4),
    )
    assert len(read_responses(path, categories="1-5").categories[1]) == 5


class TestWorkbook:
    @pytest.fixture
    def book(self):
        book = openpyxl.Workbook()
        for row in ["id", "a", "b", "class"], ["x", 0, 1, "A"], ["y", 1, 1, None], ["z", 1, 0, "B"]:
            book.active.append(row)
        return book

    @pytest.fixture
    def read_book(self, book, tmp_path):
        def save_and_read(**options):
            book.save(tmp_path / "book.xlsx")
            return read_responses(tmp_path / "book.xlsx", **{"items": "a,b"} | options)

        return save_and_read

    def test_hidden_sheet_is_read_only_by_name(self, book, read_book):
        hidden = book.create_sheet("Archive", 0)
        hidden.sheet_state, book.active = "hidden", 1
        for row in [["id", "a", "b"]] + [[f"p{i}", i % 2, 1] for i in range(50)]:
            hidden.append(row)
        assert [read_book(sheet=x).n_people for x in (None, 1, "Archive")] == [3, 3, 50]

    def test_merged_label_applies_to_its_rows(self, book, read_book):
        book.active.merge_cells("D2:D3")
        assert not read_book().warnings
        with pytest.warns(DataWarning, match="'class' has merged cells"):
            assert read_book(labels="class").labels.tolist() == ["A", "A", "B"]

    def test_header_merged_over_an_empty_row_stays_one_row(self, book, read_book):
        book.active.insert_rows(2)
        book.active.insert_rows(1)
        for column in "ABCD":
            book.active.merge_cells(f"{column}2:{column}3")
        assert read_book().ids.tolist() == ["x", "y", "z"]

    def test_formula_without_a_value_is_an_error_if_used(self, book, read_book):
        book.active["C3"] = "=IF(B3=1,1,0)"
        assert read_book(items="a").n_people == 3
        with pytest.raises(ValueError, match="'b' has formulas without stored values, in rows 3"):
            read_book()

    def test_distant_cell_is_named_before_the_sheet_is_loaded(self, book, read_book):
        book.active["XFD1048576"].number_format = "0.00"
        assert read_book().n_people == 3
        book.active["XFD1048576"] = "x"
        with pytest.raises(ValueError, match="as far as XFD1048576"):
            read_book()


def test_polars_and_arrow_columns_read_as_pandas(ratings):
    polars = pytest.importorskip("polars")
    order = ["never", "rarely", "sometimes", "often", "always"]
    words = ratings.map(dict(enumerate(order, 1)).get).astype(pd.CategoricalDtype(order, True))
    table = pa.Table.from_pandas(words.reset_index())
    enums = polars.from_arrow(table).cast(dict.fromkeys(ratings, polars.Enum(order)))
    for source in table, table.to_pandas(types_mapper=pd.ArrowDtype), enums:
        data = read_responses(source)
        assert np.array_equal(data.codes, ratings - 1)
        assert data.ids.tolist() == ratings.index.tolist()


@pytest.mark.parametrize("dtype", ["double[pyarrow]", "int64[pyarrow]", "Int64", "Float64"])
def test_nullable_numeric_ids_are_integers(quiz, dtype):
    ids = read_responses(quiz.reset_index().assign(id=pd.array(range(1, 151), dtype))).ids
    assert (ids.dtype, ids[-1]) == (np.int64, 150)


@pytest.mark.parametrize("use_index", [False, True])
def test_total_row_among_arrow_ids_is_rejected(quiz, use_index):
    frame = quiz.rename({"p149": "Total"}).reset_index().astype({"id": pd.ArrowDtype(pa.string())})
    with pytest.raises(ValueError, match=r"'Total' in row .* is not taken for a person"):
        read_responses(frame.set_index("id") if use_index else frame)


def test_large_parquet_ids_with_a_null_stay_distinct(tmp_path):
    ids = [2**60, 2**60 + 1, None, 2**60 + 2]
    pyarrow.parquet.write_table(pa.table({"id": ids, "a": [0, 1, 1, None]}), tmp_path / "a.parquet")
    with pytest.warns(DataWarning, match="The ID is empty in 1"):
        data = read_responses(tmp_path / "a.parquet")
    assert data.ids.dropna().tolist() == [x for x in ids if x]


def test_rows_that_may_be_shifted_are_all_listed(quiz, write_file, monkeypatch):
    monkeypatch.setattr(rows, "_CHUNK_CELLS", 100)
    lines = quiz.to_csv().splitlines()
    lines[5], lines[120], lines[150] = lines[5][:-2], lines[120] + ",1", lines[150][:-7]
    path = write_file("\n".join(lines))
    with pytest.raises(
        ValueError, match=r"(?s)row 6 has 10.*middle of row 151.*skip_rows='6,121,151'"
    ):
        read_responses(path)
    with pytest.warns(DataWarning, match="Rows 6, 151 have fewer"):
        assert read_responses(path, short_rows="pad", skip_rows=121).n_answered[4] == 9


def test_writer_that_omits_trailing_empty_cells_is_recognised(quiz, write_file):
    blanked = quiz.astype("Int64").mask(np.random.default_rng(0).random(quiz.shape) < 0.1)
    text = "".join(line.rstrip(",") + "\n" for line in blanked.to_csv().splitlines())
    with pytest.warns(DataWarning, match="count as empty"):
        assert np.array_equal(read_responses(write_file(text)).codes, blanked.fillna(-1))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"PK\x03\x04\x14\x00" + uuid.UUID(int=2**128 - 1).bytes, "a.csv", "is a binary file"),
        (b"%PDF-1.7\n%\xe2\xe3", "a.pdf", "is a binary file"),
        (gzip.compress(b"X\n\x00\x00\x00\x03\xff"), "a.rds", "is a binary file"),
        (b"id,a\n1,0\n", "a.sas7bdat", "cannot be read as .sas7bdat"),
        (gzip.compress(b"0," * 3_000_000, 1), "a.csv.gz", "a line of over"),
        (b'id,a,note\nx,1,"open\ny,0,\nz,1,"again"\n', "a.csv", "Row 2 has a quotation mark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_is_described(write_file, content, name, message):
    with pytest.raises(ValueError, match=message):
        read_responses(write_file(content, name))


def test_too_many_rows_are_counted_without_parsing_them(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 50_000)
    monkeypatch.setattr(sources, "_LINE_COUNT_THRESHOLD", 10)
    monkeypatch.setattr(rows, "_CHUNK_CELLS", 10)
    with pytest.raises(ValueError, match="too many rows: 50,001"):
        read_responses(write_file("a,b\n" + "0,1\n" * 20_000 + '"\n' + "1,0\n" * 30_000))
