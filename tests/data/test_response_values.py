"""What a cell, a key, a label or a weight is read as."""

import numpy as np
import pandas as pd
import pytest

from ordmix.common.exceptions import DataWarning
from ordmix.data import Responses, as_responses, read_responses

pytestmark = pytest.mark.filterwarnings("error")

CODES = np.array([[0, 1, 3], [1, 2, 2], [2, 3, 0], [3, 0, 1], [1, 1, 2], [0, 2, 2]])
WORDS = pd.DataFrame({"a": ["low", "high", "low", "medium"], "b": ["high", "low", None, "low"]})


def build_survey(**columns):
    return pd.DataFrame(CODES + 1, columns=["a", "b", "c"]).assign(**columns)


@pytest.mark.parametrize(
    "scale",
    [
        (0, 1, 2, 3),
        (1, 2, 3, 4),
        (-2, -1, 0, 1),
        (0, 10, 20, 30),
        (0, 100, 200, 300),
        (0, 33, 66, 99),
    ],
)
def test_any_coding_gives_the_same_codes(scale):
    data = as_responses(np.array(scale)[CODES])
    assert data.codes.tolist() == CODES.tolist()
    assert data.codes.dtype == np.int8
    assert data.codes.flags.c_contiguous
    assert data.categories == (scale,) * 3
    assert data.total_score.tolist() == np.array(scale)[CODES].sum(axis=1).tolist()


def test_words_need_an_order():
    with pytest.raises(ValueError, match=r"'high', 'low', 'medium' are answers.*`categories`"):
        as_responses(WORDS)
    ordered = WORDS.astype(pd.CategoricalDtype(["low", "medium", "high"], ordered=True))
    for data in Responses(WORDS, categories="low,medium,high"), as_responses(ordered):
        assert data.codes.tolist() == [[0, 2], [2, 0], [0, -1], [1, 0]]
        assert data.total_score.tolist() == [2, 2, 0, 1]
        assert data.to_frame().equals(ordered)


def test_an_unordered_categorical_is_not_sorted_by_alphabet():
    with pytest.raises(ValueError, match="`categories`"):
        as_responses(WORDS.astype("category"))


def test_spellings_of_a_code():
    cells = [True, "1.0", "\N{FULLWIDTH DIGIT ONE}", " 1 ", "FALSE", 0.0, "", "NA", None, pd.NA]
    data = as_responses(pd.DataFrame({"a": cells}))
    assert data.codes[:, 0].tolist() == [1, 1, 1, 1, 0, 0, -1, -1, -1, -1]
    assert data.categories == ((0, 1),)


def test_mixed_column_types():
    frame = pd.DataFrame({"a": [True, False, True], "b": [1.0, np.nan, 0.0]})
    for table in frame, frame.convert_dtypes(), frame.to_numpy().tolist():
        assert as_responses(table).codes.tolist() == [[1, 1], [0, -1], [1, 0]]
    assert as_responses(np.ma.masked_equal([[0, 9], [1, 0]], 9)).codes.tolist() == [[0, -1], [1, 0]]


@pytest.mark.parametrize("value", [1.5, np.inf, "#DIV/0!"])
def test_invalid_cell_error_names_row_and_column(value):
    with pytest.raises(ValueError, match=f"Column 'b' has '?{value}'? in row 2"):
        as_responses(build_survey(b=[1, 2, value, 4, 1, 2]))


@pytest.mark.parametrize("code", [9, 99, -9, -1, 999])
def test_outlier_code_raises_until_declared(code):
    frame = build_survey(b=[1, 2, code, 4, 5, 3])
    with pytest.raises(ValueError, match=f"'b' has {code} in row 2.*`missing`.*`categories`"):
        as_responses(frame)
    assert read_responses(frame, missing=str(code)).codes[:, 1].tolist() == [0, 1, -1, 3, 4, 2]
    scale = sorted([1, 2, 3, 4, 5, code])
    assert read_responses(frame, categories=scale).categories[1] == tuple(scale)


def test_sentinel_is_detected_beside_a_long_scale():
    frame = build_survey(b=[1, 2, 9, 4, 3, 3], d=[5, 6, 7, 8, 9, 10])
    with pytest.raises(ValueError, match="'b' has 9"):
        as_responses(frame)
    assert read_responses(frame, missing="a:c=9").n_answered.tolist() == [4, 4, 3, 4, 4, 4]


def test_declared_and_observed_categories():
    frame = pd.DataFrame({"a": [0, 1, 3], "b": [0, 2, 2], "c": [1, 1, 1], "d": np.nan})
    assert as_responses(frame).categories == ((0, 1, 3), (0, 2), (1,), ())
    assert as_responses(frame).coding.scores.tolist() == [
        [0, 1, 3],
        [0, 2, 0],
        [1, 0, 0],
        [0, 0, 0],
    ]
    assert read_responses(frame, categories="0-4").categories == ((0, 1, 2, 3, 4),) * 4
    assert read_responses(frame, categories="a,b=0..3;c=0,1").coding.n_categories.tolist() == [
        4,
        4,
        2,
        0,
    ]
    with pytest.raises(ValueError, match="'a' has 3 in row 2"):
        read_responses(frame, categories=[0, 1, 2])


def test_constant_binary_item_has_both_codes():
    assert as_responses([[1, 0], [1, 1]]).codes.tolist() == [[1, 0], [1, 1]]


def test_hyphenated_answers_are_not_ranges():
    frame = pd.DataFrame({"a": ["1-2", "0", "3-5", "0"], "b": ["no", "yes, a bit", "no", "no"]})
    data = read_responses(frame, categories="a=0,1-2,3-5;b=no|yes, a bit")
    assert data.codes.tolist() == [[1, 0], [0, 1], [2, 0], [0, 0]]


def test_reverse():
    data = read_responses(build_survey(), reverse="b")
    assert data.categories[1] == (4, 3, 2, 1)
    assert data.codes[:, 1].tolist() == (3 - CODES[:, 1]).tolist()
    assert data.total_score.tolist() == build_survey(b=lambda x: 5 - x.b).sum(axis=1).tolist()
    assert data.to_frame().equals(build_survey())


@pytest.mark.parametrize(
    "key", [{"a": 4, "b": 1}, pd.Series({"b": 1, "a": 4}), [4, 1], "4,1", "41", "a=4,b=1"]
)
def test_a_key_scores_the_original_values(key):
    data = read_responses(pd.DataFrame({"a": [1, 2, 4, None], "b": [1, 1, 2, 4]}), key=key)
    assert data.codes.tolist() == [[0, 1], [0, 1], [1, 0], [-1, 0]]
    assert data.coding.options["a"] == (1, 2, 4)
    assert data.choices.tolist() == [[0, 0], [1, 0], [2, 1], [-1, 2]]


@pytest.mark.parametrize(
    "text", ["item,key\na,B\nb,A\n", "a;B\nb;A\n", "a,b\nB,A\n", "topic,item,Key\nx,b,A\ny,a,B\n"]
)
def test_key_files(tmp_path, text):
    (tmp_path / "key.csv").write_text(text)
    frame = pd.DataFrame({"a": ["B", "b", "C"], "b": ["A", "C", "a"]})
    data = read_responses(frame, key=str(tmp_path / "key.csv"))
    assert data.codes.tolist() == [[1, 1], [1, 0], [0, 1]]
    assert data.coding.options["a"] == ("A", "B", "C")


def test_suspicious_keys_warn_or_raise():
    with pytest.warns(DataWarning, match="Nobody chose the keyed option of 'b'"):
        read_responses(build_survey(), key=[1, 5, 1])
    with pytest.warns(DataWarning, match="does not cover 'c'"):
        read_responses(build_survey(), key={"a": 1, "b": 2})
    with pytest.raises(ValueError, match="`key` names 'z'"):
        read_responses(build_survey(), key={"z": 1})
    with pytest.raises(ValueError, match="'b' has 9"):
        read_responses(build_survey(b=[1, 2, 9, 4, 1, 2]), key=[1, 2, 3])
    with pytest.raises(ValueError, match="unlike the options"):
        read_responses(build_survey(), key="ABC")


def test_skipped_and_not_shown_cells_differ():
    frame = pd.DataFrame({"a": [1, None, 9, None], "b": [0, 1, 1, None]})
    assert read_responses(frame, missing=9).codes[:, 0].tolist() == [1, -1, -1, -1]
    assert read_responses(frame, omitted=9).codes[:, 0].tolist() == [1, -1, 0, -1]
    data = read_responses(frame, missing=9, skipped="wrong")
    assert data.codes.tolist() == [[1, 0], [0, 1], [-1, 1], [-1, -1]]
    assert data.n_skipped.tolist() == [0, 1, 0, 0]


def test_quantiles_agree_with_pandas_and_are_kept():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(103, 2)), columns=["x", "y"])
    with pytest.raises(ValueError, match="`quantiles`"):
        as_responses(frame)
    data = read_responses(frame, quantiles="4")
    assert data.codes[:, 0].tolist() == pd.qcut(frame.x, 4, labels=False).tolist()
    assert data.measurements.equals(frame)
    new = as_responses(pd.DataFrame({"x": [-9.0, np.nan], "y": [9.0, 9.0]}), coding=data.coding)
    assert new.codes.tolist() == [[0, 3], [-1, 3]]


def test_quantiles_count_a_weight_as_repeats():
    frame = pd.DataFrame({"x": np.random.default_rng(1).normal(size=20)})
    weights = np.arange(20) % 3
    weighted = read_responses(frame, quantiles=3, weights=weights)
    repeated = read_responses(frame.to_numpy().repeat(weights, axis=0), quantiles=3)
    assert weighted.coding.cuts["x"] == repeated.coding.cuts[0]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["b", "a ", "", "a", None, " b"], ["a", "b"]),
        ([2.0, 1.0, np.nan, 1.0, np.nan, 2.0], [1, 2]),
        (["10", "9", "", "9.0", "", "10"], [9, 10]),
    ],
)
def test_labels(labels, names):
    data = as_responses(build_survey(group=labels), labels="group")
    assert data.items == ("a", "b", "c")
    assert repr(data.labels.categories.tolist()) == repr(names)
    assert data.labels.codes.tolist() == [1, 0, -1, 0, -1, 1]


def test_a_categorical_keeps_its_order():
    labels = pd.Categorical(list("zazaza"), categories=["z", "m", "a"])
    assert as_responses(build_survey(), labels=labels).labels.categories.tolist() == ["z", "m", "a"]


def test_ambiguous_labels_raise_value_error():
    with pytest.raises(ValueError, match="`labels` has -1 in row 2"):
        as_responses(build_survey(), labels=[0, 1, -1, 0, 1, 1])
    with pytest.warns(DataWarning, match="label -1 count as unlabelled"):
        data = read_responses(build_survey(), labels=[0, 1, -1, 0, 1, 1], missing=-1)
    assert data.labels.codes.tolist() == [0, 1, -1, 0, 1, 1]
    for typo in "sick ", "Sick.":
        with pytest.raises(ValueError, match="differ only by case"):
            as_responses(build_survey(), labels=["Sick", typo] * 3)


@pytest.mark.parametrize(
    "weights", [[1, 1, -1] * 2, [1, np.nan, 1] * 2, [np.inf] * 6, [0] * 6, [1]]
)
def test_invalid_weights_raise_value_error(weights):
    with pytest.raises(ValueError, match="`weights`"):
        as_responses(build_survey(), weights=weights)


def test_skipped_cell_gets_lowest_score():
    ticks = read_responses([[1, None], [None, 1]], skipped="wrong")
    assert ticks.to_frame().to_numpy().tolist() == [[1, 0], [0, 1]]
    graded = read_responses([[0, 2], [1, None], [3, 3]], skipped="wrong")
    assert graded.to_frame()[1].tolist() == [2, 0, 3]
