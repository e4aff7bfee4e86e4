"""Files as people and programs save them."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest

from ordmix.common.exceptions import DataWarning
from ordmix.data import iter_responses, read_responses
from ordmix.data.readers import rows

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "id,Q1,Q2,Q3\n"
BODY = "007,1,2,3\nNA,2,,1\nc,3,1,2\nd,1,3,\ne,,,\n"
CLEAN = HEADER + BODY
IDS = ["007", "NA", "c", "d", "e"]
CODES = [[0, 1, 2], [1, -1, 0], [2, 0, 1], [0, 2, -1], [-1, -1, -1]]
FRAME = pd.DataFrame(np.array(CODES) + 1, columns=["Q1", "Q2", "Q3"]).replace(0, np.nan)
FRAME.insert(0, "id", IDS)


@pytest.fixture
def save(tmp_path):
    def write_content(content, name="answers.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


def assert_clean(path, **options):
    data = read_responses(path, **options)
    assert (data.items, data.ids.tolist(), data.codes.tolist()) == (("Q1", "Q2", "Q3"), IDS, CODES)
    options.pop("items", None)
    chunks = list(iter_responses(path, data.coding, chunk_rows=2, **options))
    assert [person for chunk in chunks for person in chunk.ids] == IDS
    assert np.vstack([chunk.codes for chunk in chunks]).tolist() == CODES


LAYOUTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "bom": "\N{BYTE ORDER MARK}" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN[:-1],
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("c,", "\n,,,\n  \nc,") + ",,,\n\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "leading column": "," + CLEAN.replace("\n", "\n,")[:-1],
    "title": "Spring exam, class 3\n\n" + CLEAN,
    "export details": "Exported:,2024-03-01,,\nBy:,office,,\n,,,\n" + CLEAN,
    "wide details": "Course,Maths,Teacher,Lee\n\n" + CLEAN,
    "comment": "# exported with id, Q1, Q2, Q3, and no more\n" + CLEAN,
    "groups above the header": ",Part A,,Part B\n" + CLEAN,
    "row names of R": "Q1,Q2,Q3\n" + BODY,
    "index of pandas": FRAME.to_csv(),
    "qualtrics": HEADER
    + 'Response ID,"Do you,\nor not?",Second,Third\n'
    + ",".join(f'"{{""ImportId"":""QID{j}""}}"' for j in range(4))
    + "\n"
    + BODY,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(save, layout):
    assert_clean(save(LAYOUTS[layout]))


def test_a_file_of_several_chunks(save, monkeypatch):
    monkeypatch.setattr(rows, "_CHUNK_CELLS", 4)
    assert_clean(save(CLEAN))


def test_gzip(save):
    assert_clean(save(gzip.compress(CLEAN.encode()), "answers.csv.gz"))
    with pytest.raises(ValueError, match="damaged"):
        read_responses(save(gzip.compress(CLEAN.encode())[:-12], "answers.csv.gz"))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (CLEAN + "Total,7,6,6\n", 7),
        (CLEAN + "Overall average,2,2,2\n", 7),
        (HEADER + "KEY,1,2,3\n" + BODY, 2),
        (HEADER + "code,points,points,points\n" + BODY, 2),
        (HEADER + "-,-,-,-\n" + BODY, 2),
        (CLEAN + HEADER, 7),
        (CLEAN + "f,1,2,3,4\n", 7),
        (CLEAN + "f,1", 7),
    ],
)
def test_non_person_rows_raise_with_skip_rows(save, text, row):
    with pytest.raises(ValueError, match=f"`skip_rows` {row}"):
        read_responses(save(text))
    assert_clean(save(text), skip_rows=str(row))


def test_totals_without_an_id(save):
    with pytest.raises(ValueError, match="`skip_rows` 22"):
        read_responses(save("a,b\n" + "1,0\n0,1\n" * 10 + "10,10\n"))


def test_comment_row_is_dropped_with_warning(save):
    with pytest.warns(DataWarning, match="Row 8 holds only the remark"):
        assert_clean(save(CLEAN + "\nSource: the school office\n"))


def test_without_ids_rows_are_numbered_and_may_be_empty(save):
    path = save("a,b\n1,0\n,\n\n0,1\n,\n")
    data = read_responses(path)
    assert (data.ids.tolist(), data.n_answered.tolist()) == ([1, 2, 3], [2, 0, 2])
    assert [x.ids[0] for x in iter_responses(path, data.coding, chunk_rows=1)] == [1, 2, 3]
    with pytest.raises(ValueError, match="cannot be matched"):
        read_responses(path, labels=pd.Series(["x", "y", "x"]))


def test_without_a_header(save):
    with pytest.raises(ValueError, match="`header_row`"):
        read_responses(save("1,0,1\n0,1,1\n1,0,0\n"))
    assert read_responses(save("1,0,1\n0,1,1\n1,0,0\n"), header_row="0").n_people == 3
    assert read_responses(save("1,2,3\n0,1,1\n1,0,0\n")).items == ("1", "2", "3")


def test_the_answer_none(save):
    data = read_responses(save("id,pain\n1,None\n2,Some\n3,\n"), categories="None,Some")
    assert data.codes[:, 0].tolist() == [0, 1, -1]


def test_decimal_commas(save):
    data = read_responses(
        save("a;b;w\n1,0;0;1,5\n0,0;1;1,125\n"), weights="w", weight_type="frequency"
    )
    assert (data.codes.tolist(), data.weights.tolist()) == ([[1, 0], [0, 1]], [1.5, 1.125])
    with pytest.raises(ValueError, match="'1,125' in row 3"):
        read_responses(save('a,b,w\n1,0,2\n0,1,"1,125"\n'), weights="w")


@pytest.mark.parametrize(
    "cells", [("1,882.5", "2,000"), ("1.882,5", "2.000"), ("1\N{NO-BREAK SPACE}882,5", "2 000")]
)
def test_thousands_separators_are_read_where_a_decimal_mark_shows_them(save, cells):
    path = save("a;b;w\n1;0;{}\n0;1;{}\n".format(*cells))
    assert read_responses(path, weights="w", weight_type="frequency").weights.tolist() == [
        1882.5,
        2000,
    ]


@pytest.mark.parametrize("encoding", ["cp932", "utf-16"])
def test_other_encodings(save, encoding):
    path = save(("期末試験\n" + CLEAN).encode(encoding))
    with pytest.raises(ValueError, match="`encoding`"):
        read_responses(path)
    assert_clean(path, encoding=encoding)


def test_columns_beside_the_items(save):
    frame = FRAME.assign(name="Lee, A.", time="2024-03-01 10:00", email="a@example.org")
    path = save(frame.to_csv(index=False))
    with pytest.raises(ValueError, match=r"cannot be items.*'name'.*'time'.*'email'.*`items`"):
        read_responses(path)
    assert_clean(path, items="Q*")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        (HEADER, "a.csv", "no rows"),
        (CLEAN + 'f,"1,2,3\n', "a.csv", "Row 7 has a quotation mark"),
        (CLEAN, "a.xlsx", "cannot be read"),
    ],
)
def test_unreadable_files(save, content, name, message):
    with pytest.raises(ValueError, match=message):
        read_responses(save(content, name))


def test_excel(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        book.book.add_worksheet("Cover").write(0, 0, "Spring exam")
        FRAME.to_excel(book, sheet_name="Answers", index=False, startrow=2, startcol=1)
        FRAME.to_excel(book, sheet_name="Broken", index=False)
        book.sheets["Broken"].write_formula(2, 1, "=1/0", None, "#DIV/0!")
    with pytest.warns(DataWarning, match="Sheet 'Answers' was read"):
        assert_clean(path)
    assert_clean(path, sheet="2")
    with pytest.raises(ValueError, match="'Q1' has '#DIV/0!' in row 3"):
        read_responses(path, sheet="Broken")
    with pytest.raises(ValueError, match="'Cover', 'Answers'"):
        read_responses(path, sheet="Other")


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    for frame in FRAME, FRAME.set_index("id"):
        frame.to_parquet(tmp_path / "answers.parquet")
        assert_clean(tmp_path / "answers.parquet")


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_are_ordered_by_code(tmp_path, suffix):
    pyreadstat = pytest.importorskip("pyreadstat")
    path, frame = tmp_path / f"answers.{suffix}", FRAME.assign(health=[1, 2, 1, 2, 1])
    names = {"Q1": {1: "low", 2: "medium", 3: "high"}, "health": {1: "well", 2: "ill"}}
    if suffix == "sav":
        frame = frame.fillna({"Q2": 9})
        pyreadstat.write_sav(frame, path, variable_value_labels=names, missing_ranges={"Q2": [9]})
    else:
        pyreadstat.write_dta(frame, path, variable_value_labels=names)
    assert_clean(path, items="Q*")
    assert read_responses(path, labels="health").labels.categories.tolist() == ["well", "ill"]


def test_missing_optional_dependency_is_named(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[files\]"'):
        read_responses(save("", "answers.sav"))


def test_long_format_file(save):
    long = FRAME.melt("id", var_name="item", value_name="answer")
    assert_clean(save(long.to_csv(index=False)), long="id,item,answer")


def test_ids_and_labels_of_digits_stay_as_written(save):
    data = read_responses(save("id,a,room\n007,1,01\n010,0,02\n"), labels="room")
    assert (data.ids.tolist(), data.labels.tolist()) == (["007", "010"], ["01", "02"])


def test_summary_rows_with_valid_codes_are_rejected(save):
    with pytest.raises(ValueError, match=r"'Average' in row 4.*`skip_rows` 4"):
        read_responses(save("id,name,a,b\n1,Ann,1,3\n2,Bo,3,1\n,Average,2,2\n"), items="a,b")
    with pytest.raises(ValueError, match="`skip_rows` 4"):
        read_responses(save("id,a,b\ns1,1,3\ns2,3,1\nMax,3,3\n"))
    assert read_responses(save("id,a,b\nAnn,1,3\nBo,3,1\nMax,3,3\n")).n_people == 3
