"""Which columns and rows are what, and the scoring of new rows."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ordmix.common import limits
from ordmix.common.exceptions import DataWarning
from ordmix.data import Responses, as_responses, read_responses

pytestmark = pytest.mark.filterwarnings("error")

N = 30
IDS = [f"p{i}" for i in range(N)]


@pytest.fixture
def frame():
    values = np.random.default_rng(0).integers(1, 5, (N, 4))
    return pd.DataFrame(values, columns=["Q1", "Q2", "Q3", "Q4"])


def with_first(frame, name, values):
    return pd.concat([pd.Series(values, name=name), frame], axis=1)


def test_empty_rows_and_booklets_are_kept():
    data = as_responses([[1, None], [None, 0], [None, None]])
    assert data.n_answered.tolist() == [1, 1, 0]
    assert data.total_score.tolist() == [1, 0, 0]


def test_many_items_and_many_rows():
    for shape in (20, 2000), (100_000, 6):
        values = np.random.default_rng(0).integers(0, 2, shape)
        data = as_responses(values)
        assert np.array_equal(data.codes, values)
        assert np.array_equal(data.total_score, values.sum(axis=1))


@pytest.mark.parametrize(
    ("name", "ids"),
    [("id", range(N)), ("fish", IDS), ("fish", range(1, N + 1)), ("fish", np.arange(N) ** 2 + 900)],
)
def test_an_id_is_never_an_item(frame, name, ids):
    table = with_first(frame, name, ids)
    assert read_responses(table).ids.tolist() == list(ids)
    data = as_responses(table)
    assert (data.items, data.left_out) == (tuple(frame), (name,))
    assert data.ids.equals(table.index)


@pytest.mark.parametrize("name", ["Q0", "id", "student"])
def test_an_item_is_never_the_id(frame, name):
    assert as_responses(with_first(frame, name, frame.Q2)).n_items == 5


def test_a_few_distinct_answers_are_not_ids():
    assert as_responses([[1, 2], [2, 2], [3, 1], [4, 3]]).n_items == 2
    assert Responses([["low", "mid"], ["high", "mid"]], categories="low,mid,high").n_items == 2


def test_duplicate_ids_warn_and_duplicate_items_raise(frame):
    with pytest.warns(DataWarning, match="IDs are repeated: 'p0'"):
        read_responses(with_first(frame, "id", ["p0", *IDS[:-1]]))
    with pytest.raises(ValueError, match="repeated: 'Q1'"):
        as_responses(frame.set_axis(["Q1", "Q2", "Q1", "Q4"], axis=1))


def test_columns_that_are_not_items(frame):
    with pytest.raises(ValueError, match="'score' is the sum"):
        as_responses((frame > 2).assign(score=lambda x: x.sum(axis=1)))
    with pytest.raises(ValueError, match=r"cannot be items.*'age'"):
        as_responses(frame.assign(age=np.arange(N) + 5))


@pytest.mark.parametrize("items", ["Q2:Q4", "Q[2-4]", "Q2, Q3,Q4", ["Q2", "Q3:Q4"]])
def test_choosing_items(frame, items):
    data = read_responses(frame, items=items)
    assert (data.items, data.left_out) == (("Q2", "Q3", "Q4"), ("Q1",))


def test_invalid_arguments_raise(frame):
    with pytest.raises(TypeError, match="colour"):
        Responses(frame, colour=1)
    with pytest.raises(ValueError, match="`sheet` has no effect"):
        read_responses(frame, sheet=1)
    with pytest.raises(ValueError, match=r"`labels` names 'x'.*'Q1'"):
        as_responses(frame, labels="x")
    with pytest.raises(TypeError, match="read_responses"):
        as_responses("exam.csv")
    with pytest.raises(ValueError, match="no rows"):
        as_responses(frame[:0])


def test_values_are_matched_by_id(frame):
    frame.index = IDS
    weights = pd.Series(np.arange(N), index=IDS)
    data = as_responses(frame, weights=weights[::-1], labels=pd.Series({"p1": "x"}))
    assert data.weights.tolist() == list(range(N))
    assert data.labels.codes.tolist() == [-1, 0] + [-1] * (N - 2)
    with pytest.raises(ValueError, match="`labels` cannot be matched"):
        as_responses(frame, labels=pd.Series(["x"] * N))
    with pytest.raises(ValueError, match="`weights` cannot be matched"):
        as_responses(frame, weights=weights[1:])


def test_column_passed_as_labels_is_not_an_item(frame):
    assert as_responses(frame, labels=frame.Q4.where(frame.Q1 > 2)).items == ("Q1", "Q2", "Q3")
    assert as_responses(frame, labels=frame.Q4 > 2).n_items == 4


def test_roles_for_responses(frame):
    data = read_responses(frame.assign(site=["x", "y"] * 15, w=2.0), items="Q*", weights="w")
    assert as_responses(data) is data
    assert as_responses(data, coding=data.coding) is data
    changed = as_responses(data, labels="Q4", covariates=["site"], weights="w")
    assert (changed.items, changed.left_out) == (("Q1", "Q2", "Q3"), ())
    assert changed.labels.tolist() == frame.Q4.tolist()
    assert changed.covariates.site.tolist() == ["x", "y"] * 15
    assert changed.weights.tolist() == [2] * N


def test_scoring_matches_items_by_name(frame):
    fitted = read_responses(frame, reverse="Q2")
    new = frame.iloc[[7], ::-1].assign(remark="late")
    assert as_responses(new, coding=fitted.coding).codes.tolist() == fitted.codes[[7]].tolist()


@pytest.mark.parametrize("read", [lambda frame: frame, as_responses])
def test_scoring_with_an_unseen_code_or_an_absent_item(frame, read):
    coding = read_responses(frame, skipped="wrong").coding
    with pytest.raises(ValueError, match="'Q2' has 5 in row 0"):
        as_responses(read(frame.assign(Q2=5)), coding=coding)
    short = read(frame.drop(columns="Q3"))
    with pytest.raises(ValueError, match=r"absent: 'Q3'.*`absent`"):
        as_responses(short, coding=coding)
    assert (as_responses(short, coding=coding, absent="missing").codes[:, 2] == -1).all()


def test_a_saved_key_applies_to_responses_read_without_it(frame):
    frame = frame.astype(float)
    frame.iloc[0, :2] = [9, np.nan]
    fitted = read_responses(frame, key=[1, 2, 3, 4], missing=9, skipped="wrong")
    for options in {}, {"key": [4, 3, 2, 1]}, {"reverse": "Q1"}:
        new = as_responses(read_responses(frame, missing=9, **options), coding=fitted.coding)
        assert np.array_equal(new.codes, fitted.codes)
        assert np.array_equal(new.choices, fitted.choices)


def test_take_select_replace_and_pickle(frame):
    data = read_responses(frame, key=[1, 2, 3, 4], labels=["x", "y"] * 15, covariates=np.arange(N))
    part = data.take(np.arange(N) % 2 == 1).select(["Q4", "Q1"])
    assert np.array_equal(part.choices, data.choices[1::2, [3, 0]])
    assert part.codes.flags.c_contiguous
    assert part.covariates.index.equals(part.ids)
    assert set(part.labels) == {"y"}
    assert part.coding.key == {"Q1": 1, "Q4": 4}
    changed = pickle.loads(pickle.dumps(dataclasses.replace(data, labels=None, weights=[2] * N)))
    assert changed.weights.dtype == np.float64
    assert (
        repr(changed) == "<Responses: 30 people x 4 items; categories 0, 1; weighted; covariates 0>"
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.labels = None


def test_from_codes(frame):
    data = read_responses(frame, key=[1, 2, 3, 4])
    rebuilt = Responses.from_codes(data.codes.astype(int), data.coding)
    assert np.array_equal(rebuilt.recode(data.coding.select(["Q2"])).codes, data.codes[:, [1]])
    with pytest.raises(ValueError, match="positions"):
        Responses.from_codes(data.codes + 1, data.coding)


def test_long_form():
    rows = [
        ("ann", "Q1", 1, "x"),
        ("ann", "Q2", None, "x"),
        ("bo", "Q2", 1, "y"),
        ("cy", "Q1", 0, ""),
    ]
    long = pd.DataFrame(rows, columns=["who", "item", "answer", "group"])
    data = Responses.from_long(long, person="who", labels="group", skipped="wrong")
    assert data.ids.tolist() == ["ann", "bo", "cy"]
    assert data.codes.tolist() == [[1, 0], [-1, 1], [0, -1]]
    assert data.labels.codes.tolist() == [0, 1, -1]
    with pytest.raises(ValueError, match="'bo' answers item 'Q2' a second time"):
        Responses.from_long(pd.concat([long, long[2:3]]), person="who")


def test_limits():
    with pytest.raises(ValueError, match="too many items"):
        as_responses(np.zeros((2, limits.MAX_ITEMS + 1)))
    with pytest.raises(ValueError, match="more than 100 different values"):
        as_responses(np.arange(2000).reshape(-1, 1) % 300)
    limits.require_memory(1e6, "A small job")
    with pytest.raises(MemoryError, match="This job needs about"):
        limits.require_memory(1e18, "This job")


def test_import_does_not_load_slow_libraries():
    heavy = "{'numba', 'scipy', 'pymc', 'pyreadstat', 'python_calamine'}"
    code = f"import sys, ordmix.data; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
