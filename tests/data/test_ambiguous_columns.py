"""Columns, rows and indexes that are easily taken for something else."""

import numpy as np
import pandas as pd
import pytest

import ordmix as om
from ordmix.cli import main
from ordmix.common.exceptions import DataWarning, IdentificationWarning
from ordmix.data import iter_responses

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def exam():
    return om.LatentRank(3).simulate(200, n_items=8)[0]


@pytest.fixture
def saved(tmp_path):
    def save(frame):
        frame.to_csv(tmp_path / "file.csv", index=False)
        return tmp_path / "file.csv"

    return save


@pytest.mark.parametrize("ids", [{}, {"id": range(1, 201)}])
def test_row_numbers_are_never_matched_to_ids(exam, saved, ids):
    data = om.read_responses(saved(exam.assign(**ids)))
    model = om.OrdinalMixture(2)
    from_file, from_frame = model.fit(data), model.fit(exam)
    result = om.agreement(from_file, from_frame)
    assert (result.ari, result.n_people) == (1, 200)
    with pytest.raises(ValueError, match="row numbers"):
        om.agreement(from_file, from_frame.assignments[5:50])
    with pytest.raises(ValueError, match="row numbers"):
        model.fit(data, labels=from_frame.assignments[5:50])
    with pytest.raises(ValueError, match="row numbers"):
        model.fit(exam, labels=from_file.assignments.iloc[5:50])
    labels = model.fit(data, labels={1: "a", 2: "b"}).responses.labels
    assert labels[:2].tolist() == ["a", "b"]


def test_agreement_matches_a_files_ids_to_the_same_numbers(exam, saved):
    exam = exam.assign(id=range(1, 201))
    fit = om.LatentRank(2).fit(om.read_responses(saved(exam)))
    assert om.agreement(fit, om.LatentRank(2).fit(exam.set_index("id")[::-1])).ari == 1


def test_total_or_age_beside_keyed_items_is_rejected(exam):
    options = exam.map({0: "B", 1: "A"}.get)
    key = dict.fromkeys(exam.columns, "a")
    with pytest.raises(ValueError, match="'score' is the sum"):
        om.read_responses(options.assign(score=exam.sum(axis=1)), key=key)
    with pytest.raises(ValueError, match=r"different values.*'age'"):
        om.read_responses(options.assign(age=np.arange(200) % 23 + 18), key=key)


@pytest.mark.parametrize("columns", [slice(None), slice(4), slice(2, 5)])
def test_subtotal_column_is_rejected(exam, columns):
    frame = exam.assign(part=exam.iloc[:, columns].sum(axis=1), essay=np.arange(200) % 3)
    with pytest.raises(ValueError, match="'part' is the sum"):
        om.read_responses(frame)
    assert om.read_responses(frame.drop(columns="part")).n_items == 9


def test_numeric_ids_among_measurements():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"tag": rng.choice(90_000, 60, replace=False), "x": rng.random(60)})
    with pytest.raises(ValueError, match="'tag' has a different whole number"):
        om.read_responses(frame, quantiles=4)
    assert om.read_responses(frame, quantiles=4, items="tag,x").items == ("tag", "x")
    assert om.read_responses(frame.rename(columns={"tag": "FishID"}), quantiles=4).items == ("x",)


@pytest.mark.parametrize("title", ["Max points", "Max Marks", "Out of", "% correct", "Weight"])
def test_gradebook_summary_row_is_rejected(exam, saved, title):
    ids = [f"p{n}" for n in range(199)] + [title]
    with pytest.raises(ValueError, match="`skip_rows` 201"):
        om.read_responses(saved(exam.assign(id=ids)))


def test_constant_correct_item_counts_in_total_score(exam):
    frame = exam.assign(easy=1, essay=np.arange(200) % 4)
    with pytest.warns(DataWarning, match="tell nobody apart"):
        fit = om.LatentRank(2).fit(frame)
    assert fit.person_table()["total_score"].tolist() == frame.sum(axis=1).tolist()


@pytest.mark.parametrize(("code", "message"), [(2, "has 2 in row 7"), (-1, "lowest answer")])
def test_rare_code_in_binary_items_warns(exam, code, message):
    exam.iloc[7, 3] = code
    with pytest.warns(DataWarning, match=message):
        om.read_responses(exam)


def test_invalid_options_raise_value_error(exam):
    first, *others = exam.columns
    with pytest.raises(ValueError, match="none of the items"):
        om.read_responses(exam, items=others, reverse=first)
    with pytest.raises(ValueError, match="twice, with different options"):
        om.read_responses(exam, key=pd.DataFrame({"item": [first, first], "key": [0, 1]}))


def test_new_rows_may_count_a_double_mark_as_wrong(saved):
    coding = om.read_responses(pd.DataFrame({"a": [*"ABA"], "b": [*"BBA"]}), key="AB").coding
    path = saved(pd.DataFrame({"a": ["AB", "A"], "b": ["B", "B"]}))
    (chunk,) = iter_responses(path, coding, omitted="AB")
    assert chunk.codes.tolist() == [[0, 1], [1, 1]]


def test_ordered_names_for_ranks():
    exam, truth = om.LatentRank(3).simulate(200, n_items=8)
    known = truth.where(truth.index < 30)
    names = pd.Categorical(known.map({1: "low", 2: "fair", 3: "top"}), ["low", "fair", "top"], True)
    by_name, by_number = (om.LatentRank(3).fit(exam, labels=x) for x in (names, known))
    assert by_name.log_likelihood == by_number.log_likelihood


def test_proportions_from_one_unlabelled_row_warn():
    exam, truth = om.LatentRank(2).simulate(200, n_items=8)
    labels = truth.where(truth.index > 0)
    with pytest.warns(IdentificationWarning, match="`random_labels`"):
        om.OrdinalMixture(2).fit(exam, labels=labels)
    assert not om.OrdinalMixture(2, random_labels=True).fit(exam, labels=labels).warnings


def test_value_labels_do_not_replace_numeric_covariate(exam, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = exam.assign(dose=np.arange(200) % 2 + 1)
    fit = om.LatentRank(2).fit(frame, covariates="dose")
    labels = {"dose": {1: "10", 2: "50"}}
    pyreadstat.write_sav(frame, tmp_path / "new.sav", variable_value_labels=labels)
    with pytest.raises(ValueError, match=r"'dose' was fitted as numbers.*10, 50, as value labels"):
        fit.predict(om.read_responses(tmp_path / "new.sav", covariates="dose"))


def test_array_width_error_lists_fitted_items(exam):
    fit = om.LatentRank(2).fit(exam.drop(columns="Q3"))
    with pytest.raises(ValueError, match="8 columns for the 7 fitted items, 'Q1', 'Q2', 'Q4'"):
        fit.predict(exam.to_numpy())


def test_id_header_that_collides_with_result_is_renamed(exam, saved, tmp_path):
    source = saved(exam.assign(rank=[f"p{n}" for n in range(200)]))
    out = tmp_path / "out"
    assert (
        main(["rank", str(source), "--id-column", "rank", "--ranks", "2", "--out", str(out)]) == 0
    )
    people = pd.read_csv(out / "people.csv")
    assert people["rank_id"].tolist() == [f"p{n}" for n in range(200)]
    assert set(people["rank"]) == {1, 2}
