"""Kept columns, weight types, survey designs, nominal items, item texts and vague labels."""

import dataclasses
import warnings

import numpy as np
import pandas as pd
import pytest

import ordmix as om
from ordmix.cli import main
from ordmix.common.exceptions import DataWarning
from ordmix.data import align_by_id, as_responses, read_responses

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 60
ITEMS = ["Q1", "Q2", "Q3", "Q4"]


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    ability = rng.normal(size=(ROW_COUNT, 1))
    frame = pd.DataFrame(np.digitize(ability + rng.normal(size=(ROW_COUNT, 4)), [-0.7, 0.7]))
    frame = frame.set_axis(ITEMS, axis=1).set_axis([f"p{i}" for i in range(ROW_COUNT)])
    return frame.rename_axis("id").assign(
        room=["007", "012"] * 30,
        income=rng.integers(10, 99, ROW_COUNT) / 2,
        wt=rng.uniform(500, 3000, ROW_COUNT),
        stratum=np.arange(ROW_COUNT) // 20,
        unit=np.arange(ROW_COUNT) // 10 % 2,
        status=["ill", "well", "unsure", None, "mild", "not well"] * 10,
    )


@pytest.fixture
def survey_path(survey, tmp_path):
    survey.to_csv(tmp_path / "survey.csv")
    return tmp_path / "survey.csv"


def test_kept_columns_reach_both_commands_output_as_written(survey, tmp_path):
    path, out = tmp_path / "survey.csv", tmp_path / "out"
    survey[[*ITEMS, "room"]].assign(rank="sergeant").to_csv(path)
    keep = ["--keep-columns", "room,rank"]
    assert main(["rank", str(path), "--ranks", "2", "--out", str(out), *keep]) == 0
    assert (
        main(["score", str(out / "model.json"), str(path), "--out", str(out / "new.csv"), *keep])
        == 0
    )
    for name in "people.csv", "new.csv":
        people = pd.read_csv(out / name, dtype=str)
        assert people.columns[:4].tolist() == ["id", "room", "rank_kept", "rank"]
        assert people["room"].tolist() == survey["room"].tolist()
    assert om.load(out / "model.json").coding.items == tuple(ITEMS)


def test_resolve_column_parses_names_and_aligns_values(survey, survey_path):
    data = read_responses(survey_path, items="Q*", keep_columns="room,income").take(slice(1, None))
    assert data.resolve_column("income", "outcome").tolist() == survey["income"].tolist()[1:]
    assert data.resolve_column("room", "groups").cat.categories.tolist() == ["007", "012"]
    assert data.resolve_columns(["unit", "status"], "covariates")["status"].isna().sum() == 10
    partial = data.resolve_column(pd.Series({"p2": 5.0, "p1": 4.0}), "outcome")
    assert (partial.name, partial.iloc[:2].tolist(), partial.count()) == ("outcome", [4, 5], 2)
    assert data.resolve_column(list(range(59)), "outcome").index.equals(data.ids)
    with pytest.raises(ValueError, match="`groups` names 'school'"):
        data.resolve_column("school", "groups")
    with pytest.raises(ValueError, match="`groups` has 3 values for 59 rows"):
        data.resolve_column(np.arange(3), "groups")


def test_align_by_id_matches_numbers_to_text_and_checks_coverage():
    ids = pd.Index(["1", "2", "3"], name="id")
    values = pd.Series([30, 10, 40], pd.Index([3.0, 1.0, 4.0], name="id"))
    assert align_by_id(values, ids, "x", coverage="any").fillna(0).tolist() == [10, 0, 30]
    assert align_by_id(values.iloc[:2], ids, "x", coverage="subset").count() == 2
    for coverage in "all", "subset":
        with pytest.raises(ValueError, match="lacks the IDs '2'"):
            align_by_id(values, ids, "x", coverage=coverage)


def test_sampling_weights_have_no_scale(survey):
    survey.iloc[0, :4] = np.nan
    fits = [
        om.OrdinalMixture(2).fit(survey[ITEMS], weights=survey["wt"] * factor)
        for factor in (1, 1 / survey["wt"].sum())
    ]
    assert fits[0].responses.weight_type == "sampling"
    assert fits[0].responses.frequencies.sum() == pytest.approx(ROW_COUNT - 1)
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood)
    assert fits[0].responses.take(slice(10, 30)).weights.mean() == pytest.approx(1)
    assert not fits[0].responses.has_count_weights


def test_large_whole_weights_beside_ids_need_a_type(survey):
    frame = survey[ITEMS].assign(wt=survey["wt"].round())
    with pytest.raises(
        ValueError, match=r"(?s)whole numbers.*weights='wt', weight_type='sampling'"
    ):
        read_responses(frame, weights="wt")
    assert read_responses(
        frame, weights="wt", weight_type="sampling"
    ).weights.mean() == pytest.approx(1)
    counted = read_responses(frame, weights="wt", weight_type="frequency")
    assert counted.weights.tolist() == frame["wt"].tolist()
    assert as_responses(counted, weights="wt").has_count_weights
    patterns = frame.reset_index(drop=True).rename(columns={"wt": "count"})
    assert read_responses(patterns, weights="count").weight_type == "frequency"


def test_survey_design_follows_the_rows_and_the_weights_scale(survey):
    frame = survey.assign(
        wt1=2 * survey["wt"] * survey["unit"], wt2=2 * survey["wt"] * (1 - survey["unit"])
    )
    options = {"items": "Q*", "weights": "wt", "strata": "stratum", "psu": "unit"}
    data = read_responses(frame, replicate_weights="wt*", replicate_scale="0.5", **options)
    part = data.take(slice(5, 45)).select(["Q2", "Q1"])
    design = part.survey_design
    assert design.strata.tolist() == survey["stratum"].tolist()[5:45]
    assert design.psu.tolist() == survey["unit"].tolist()[5:45]
    assert design.replicate_weights.mean(axis=1) == pytest.approx(part.weights)
    assert design.replicate_scale == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_type": "sampling"}, "no effect without `weights`"),
        ({"weights": "wt", "weight_type": "design"}, "`weight_type` must be one of"),
        ({"weights": "wt", "weight_type": "frequency", "psu": "unit"}, "does not go with"),
        ({"strata": "status"}, "`strata` has no value in row 'p3'"),
        ({"replicate_weights": "wt,income"}, "the full `weights`"),
        ({"label_sets": "a=b,c"}, "no effect without `labels`"),
        ({"labels": "status", "label_sets": "usure=ill,well"}, "'usure', which no row has"),
        ({"labels": "status", "label_sets": "unsure=Ill,well"}, "differ only by case"),
        ({"labels": "income,wt"}, "sum to 1"),
        ({"nominal": "Q1", "reverse": "Q1"}, "both name 'Q1'"),
        ({"item_info": {"X1": "text"}}, "names none of the items"),
    ],
)
def test_inconsistent_options_raise_value_error(survey, options, message):
    with pytest.raises(ValueError, match=message):
        read_responses(survey, items="Q*", **options)


def test_nominal_words_need_no_order_and_add_nothing_to_the_total(survey):
    frame = survey[ITEMS].assign(pet=["cat", "Dog", "dog", "fish"] * 15)
    data = read_responses(frame, nominal="pet")
    assert data.categories[-1] == ("Dog", "cat", "fish")
    assert data.total_score.tolist() == survey[ITEMS].sum(axis=1).tolist()
    assert data.select(["pet", "Q1"]).coding.is_nominal.tolist() == [True, False]
    assert as_responses(frame, nominal=True).coding == as_responses(data, nominal=True).coding


def test_item_info_from_a_file_is_saved_with_the_model(survey, tmp_path):
    (tmp_path / "info.csv").write_text(
        "Field,item,text\nsums,q2,Adds\nwords,Q1,Reads\n,Q3,\nx,Q9,y\n"
    )
    with pytest.warns(DataWarning, match="no row for 'Q4'"):
        data = read_responses(survey[ITEMS], item_info=tmp_path / "info.csv")
    assert data.coding.item_texts == {"Q1": "Reads", "Q2": "Adds"}
    assert data.select(["Q2"]).coding.item_fields == {"Q2": "sums"}
    om.OrdinalMixture(1).fit(data).save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").coding.item_fields == {"Q1": "words", "Q2": "sums"}


def test_vague_labels_become_a_likelihood(survey_path):
    sets = "unsure=ill,mild,well;not well=ill,mild"
    data = read_responses(survey_path, items="Q*", labels="status", label_sets=sets).take(slice(6))
    assert data.label_likelihood.columns.tolist() == ["ill", "mild", "well"]
    assert data.labels.codes.tolist() == [0, 2, -1, -1, 1, -1]
    expected = [[1, 0, 0], [0, 0, 1], [1, 1, 1], [0, 0, 0], [0, 1, 0], [1, 1, 0]]
    assert data.label_likelihood.to_numpy().tolist() == expected
    assert dataclasses.replace(data, labels=None).label_likelihood is None
    assert as_responses(data, labels=list("ababab")).label_likelihood is None


def test_soft_labels_are_matched_by_id(survey):
    probabilities = pd.DataFrame({"well": [0.25, 1], "ill": [0.75, 0]}, index=["p2", "p0"])
    data = as_responses(survey[ITEMS], labels=probabilities)
    assert data.labels.categories.tolist() == ["well", "ill"]
    assert data.labels.codes[:3].tolist() == [0, -1, -1]
    assert data.label_likelihood.to_numpy()[:3].tolist() == [[1, 0], [0, 0], [0.25, 0.75]]
    by_name = read_responses(survey[ITEMS].join(probabilities), labels="well,ill")
    assert by_name.label_likelihood.equals(data.label_likelihood)


@pytest.mark.slow
def test_new_fields_survive_a_saved_posterior(survey, tmp_path):
    frame = survey.assign(
        wt1=survey["wt"] * survey["unit"], wt2=survey["wt"] * (1 - survey["unit"])
    )
    data = read_responses(
        frame,
        items="Q*",
        keep_columns="room,income",
        labels="status",
        label_sets={"unsure": ["ill", "well"], "mild": "ill", "not well": "ill"},
        weights="wt",
        strata="stratum",
        replicate_weights="wt1,wt2",
    )
    with warnings.catch_warnings(action="ignore"):  # of the short chain
        posterior = om.OrdinalMixture(2).sample(data, draws=20, tune=20, chains=1)
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc").responses
    assert loaded.weight_type == "sampling"
    assert loaded.kept_columns.equals(data.kept_columns)
    assert loaded.label_likelihood.equals(data.label_likelihood)
    assert np.array_equal(loaded.survey_design.strata, data.survey_design.strata)
    assert np.allclose(loaded.survey_design.replicate_weights, data.survey_design.replicate_weights)
