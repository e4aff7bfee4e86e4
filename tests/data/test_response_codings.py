"""Codings of items and covariates: what they keep, and properties of any table."""

import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordmix.data import Coding, CovariateCoding, as_responses, iter_responses, read_responses
from ordmix.storage import schema_v1, schema_v2
from ordmix.storage.codings import (
    decode_coding,
    decode_covariates,
    encode_coding,
    encode_covariates,
)

pytestmark = pytest.mark.filterwarnings("ignore::ordmix.common.exceptions.DataWarning")
seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)

PEOPLE = pd.DataFrame({"age": [20.0, 30, 50, 60, 25], "site": ["b", "a", "c", "a", "b"]})


@st.composite
def tables(draw):
    """A table on one declared scale, and options to read it with."""
    scale = draw(st.sampled_from([[0, 1], [-2, -1, 0, 1], [10, 20, 30], ["None", "a bit", "lots"]]))
    items = [f"Q{j}" for j in range(draw(st.integers(1, 4)))]
    row = st.lists(st.sampled_from([*scale, 99, None]), min_size=len(items), max_size=len(items))
    frame = pd.DataFrame(draw(st.lists(row, min_size=1, max_size=6)), columns=items)
    frame.index = pd.Index([f"p{i}" for i in range(len(frame))], name="id")
    rule = draw(st.sampled_from([{}, {"reverse": "Q0"}, {"key": [scale[1]] * len(items)}]))
    skipped = draw(st.sampled_from(["missing", "wrong"]))
    return frame, {"categories": scale, "missing": 99, "skipped": skipped, **rule}


def load_from_json(coding):
    if isinstance(coding, Coding):
        saved = msgspec.json.decode(json.dumps(encode_coding(coding)), type=schema_v2.Coding)
        return decode_coding(saved)
    saved = msgspec.json.decode(json.dumps(encode_covariates(coding)), type=schema_v1.Covariates)
    return decode_covariates(saved)


@seeded
@given(tables())
def test_a_saved_coding_encodes_each_person_as_in_the_batch(case):
    frame, options = case
    data = read_responses(frame, **options)
    coding = load_from_json(data.coding)
    assert coding == data.coding
    alone = [chunk.codes for chunk in iter_responses(frame.iloc[:, ::-1], coding, chunk_rows=1)]
    assert np.array_equal(np.vstack(alone), data.codes)
    assert np.array_equal(
        data.recode(coding.select(frame.columns[::-1])).codes, data.codes[:, ::-1]
    )


@seeded
@given(tables(), st.sampled_from(",;\t"))
def test_a_file_reads_as_its_frame(tmp_path_factory, case, separator):
    frame, options = case
    path = tmp_path_factory.getbasetemp() / "property.csv"
    frame.to_csv(path, sep=separator)
    from_file, from_frame = read_responses(path, **options), read_responses(frame, **options)
    assert from_file.ids.equals(from_frame.ids)
    assert np.array_equal(from_file.codes, from_frame.codes)


def test_shared_categories_keep_reversal():
    frame = pd.DataFrame({"a": [1, 2, 4], "b": [2, 3, 3], "c": np.nan})
    data = read_responses(frame, reverse="b")
    shared = data.recode(data.coding.with_shared_categories())
    assert shared.categories == ((1, 2, 3, 4), (4, 3, 2, 1), (1, 2, 3, 4))
    assert shared.codes.tolist() == [[0, 2, -1], [1, 1, -1], [3, 1, -1]]
    assert shared.to_frame().equals(data.to_frame())


def test_words_are_shared_only_in_one_order():
    assert Coding((0, 1), (("lo", "mid"), ("mid", "hi"))).with_shared_categories().categories[
        0
    ] == (
        "lo",
        "mid",
        "hi",
    )
    for other in ("no", "yes"), ("mid", "lo"):
        with pytest.raises(ValueError, match="cannot share one scale"):
            Coding((0, 1), (("lo", "mid"), other)).with_shared_categories()
    with pytest.raises(ValueError, match="not all among"):
        Coding((0,), ((1, 2),)).with_categories({0: (2, 3)})


def test_cuts_and_numbered_items_survive_json():
    coding = read_responses(np.random.default_rng(0).normal(size=(9, 2)), quantiles=3).coding
    assert load_from_json(coding) == coding


@pytest.mark.parametrize(
    "damage",
    [
        {"items": None},
        {"items": []},
        {"items": [{"name": 0, "categories": "01"}]},
        {"items": [{"name": 0, "categories": [1, 1]}]},
        {"items": [{"name": 0, "categories": [0, 1], "key": 3, "options": [1, 2]}]},
        {"items": [{"name": 0, "categories": [1, 2, 3], "cuts": [2.0, 1.0]}]},
        {"reverse": ["absent"]},
        {"skipped": "perhaps"},
    ],
)
def test_corrupt_saved_coding_raises(damage):
    content = encode_coding(as_responses([[0], [1]]).coding) | damage
    with pytest.raises((ValueError, msgspec.ValidationError)):
        decode_coding(msgspec.json.decode(json.dumps(content), type=schema_v2.Coding))


def test_the_design_is_centred_and_scaled():
    weights = np.array([1.0, 2, 1, 3, 1])
    coding = CovariateCoding.from_frame(PEOPLE, weights)
    assert coding.terms == ("age", "site[b]", "site[c]")
    assert load_from_json(coding) == coding
    repeated = coding.build_design(PEOPLE.loc[PEOPLE.index.repeat(weights.astype(int))])
    assert repeated.mean(axis=0) == pytest.approx(0)
    assert repeated[:, 0].std() == pytest.approx(1)
    assert coding.scale[1:].tolist() == [1, 1]
    assert np.array_equal(
        coding.build_design(PEOPLE.iloc[[2], ::-1]), coding.build_design(PEOPLE)[[2]]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": [20, None, 50, 60, 25]}, "'age' is missing in 1 of the rows, first in row 1"),
        ({"site": ["a", "b", "", "a", "b"]}, "'site' is missing"),
        ({"age": [20, "?", 50, 60, 25]}, r"'age' has '\?' in row 1"),
        ({"year": 2024}, "'year' is the same for everybody"),
        ({"born": 2024 - PEOPLE.age}, "'born' is collinear"),
    ],
)
def test_invalid_covariates_raise_value_error(change, message):
    with pytest.raises(ValueError, match=message):
        CovariateCoding.from_frame(PEOPLE.assign(**change))


def test_new_covariates_must_match_coding():
    coding = CovariateCoding.from_frame(PEOPLE)
    with pytest.raises(ValueError, match="'d' in row 0, which is not one of the fitted levels"):
        coding.build_design(PEOPLE.assign(site="d"))
    with pytest.raises(ValueError, match="'site', which are absent"):
        coding.build_design(PEOPLE[["age"]])
    content = encode_covariates(coding) | {"scale": [1.0]}
    with pytest.raises(ValueError, match="shape"):
        decode_covariates(msgspec.convert(content, schema_v1.Covariates))
