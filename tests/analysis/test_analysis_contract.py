"""What holds for every table, whatever the data and the model."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import ordmix as om

pytestmark = pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning", "error::RuntimeWarning")

MODELS = [om.LatentRank(3), om.OrdinalMixture(2)]


def build_tables(fit):
    """All that does not have a row for each person."""
    return {
        "items": fit.item_table(),
        "pairs": fit.local_dependence().sort_index(),
        "indices": fit.fit_indices(),
        "overall": fit.overall_fit().to_frame(),
        "scores": fit.score_by_class(),
        "drift": fit.anchor_drift(),
        "test": pd.DataFrame([[fit.rank_correlation, *fit.alignment, fit.findings()]]),
    }


def assert_same_tables(first, second):
    for a, b in zip(build_tables(first).values(), build_tables(second).values(), strict=True):
        assert_frame_equal(a, b, atol=1e-6)


@pytest.fixture(scope="module")
def answers():
    frame, _ = om.LatentRank(3).simulate(250, n_items=8, n_categories=3)
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.2)
    return frame.set_axis([f"person {i}" for i in range(250)])


@pytest.mark.parametrize("model", [*MODELS, om.LatentRank(3, anchors={"a": [0.2, 0.5, 0.8]})])
def test_weight_equals_repeated_row(answers, model):
    answers = answers.assign(a=(answers.sum(axis=1) + np.arange(250) % 7 > 9) * 1).reset_index(
        drop=True
    )
    weights = np.random.default_rng(0).integers(4, size=len(answers))
    repeated = answers.iloc[answers.index.repeat(weights)].reset_index(drop=True)
    assert_same_tables(
        model.fit(answers, weights=weights, n_starts=1), model.fit(repeated, n_starts=1)
    )


def test_weight_equals_repeated_row_for_keyed_options(answers):
    key, weights = dict.fromkeys(answers, 2), np.arange(len(answers)) % 3
    repeated = answers.iloc[np.arange(len(answers)).repeat(weights)].reset_index(drop=True)
    first = MODELS[0].fit(om.Responses(answers, key=key), weights=weights, n_starts=1)
    second = MODELS[0].fit(om.Responses(repeated, key=key), n_starts=1)
    assert_frame_equal(first.distractors(), second.distractors(), atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_empty_row_leaves_tables_unchanged(answers, model):
    fit = model.fit(answers.reindex([*answers.index, "absent"]))
    assert_same_tables(fit, model.fit(answers))
    row = fit.person_table().loc["absent"]
    assert row.dropna().to_dict() == {
        "n_answered": 0,
        "unlikely_pattern": False,
        "few_answers": False,
    }
    assert fit.distances().loc["absent"].isna().all()
    assert pd.isna(fit.distance_ranks()["absent"])


@pytest.mark.parametrize("model", MODELS)
def test_loaded_fit_scores_single_row_as_in_batch(answers, model, tmp_path):
    fit = model.fit(answers)
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    alone = pd.concat(loaded.person_table(answers.iloc[[i]]) for i in range(30))
    assert_frame_equal(alone, fit.person_table()[:30], rtol=1e-10)
    assert_frame_equal(loaded.distances(answers), fit.distances())
    assert_frame_equal(loaded.item_table(), fit.item_table()[loaded.item_table().columns])
    assert loaded.findings() == ()


def test_absent_items_equal_missing_answers(answers):
    fit, first = MODELS[0].fit(answers), answers.columns[0]
    assert_frame_equal(
        fit.person_table(answers.drop(columns=first), absent="missing"),
        fit.person_table(answers.assign(**{first: np.nan})),
    )


def test_person_table_accepts_covariates(answers):
    frame = answers.assign(age=answers.mean(axis=1) + np.arange(len(answers)) % 3)
    fit = MODELS[1].fit(frame, covariates="age")
    assert_frame_equal(fit.person_table(frame), fit.person_table())
    assert fit.overall_fit()["df"] == MODELS[1].fit(answers).overall_fit()["df"]
    with pytest.raises(ValueError, match="`covariates`"):
        fit.person_table(covariates="age")


def test_text_categories_and_labels(answers):
    words = ["never", "sometimes", "often"]
    labels = pd.Series(np.where(answers.mean(axis=1) > 1, "ill", "well"), answers.index)
    labels = labels.where(np.arange(len(answers)) < 50)
    data = om.Responses(answers.map(lambda k: words[int(k)], na_action="ignore"), categories=words)
    fit = MODELS[1].fit(data, labels=labels)
    assert_same_tables(fit, MODELS[1].fit(answers, labels=labels))
    table = fit.person_table()
    assert list(table)[:4] == ["cluster", "p_ill", "p_well", "probability"]
    assert table["labelled"].equals(labels.notna())
    assert "rank_up_odds" not in table
    assert "steepest_rank" not in fit.item_table()


def test_returned_tables_are_copies(answers):
    fit = MODELS[0].fit(answers)
    for method in fit.person_table, fit.item_table, fit.local_dependence, fit.fit_indices:
        table = method()
        table["n_answered"] = -1
        assert not method().equals(table)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n_people=st.integers(0, 25),
    sizes=st.lists(st.integers(2, 4), min_size=1, max_size=5),
    n_classes=st.integers(1, 4),
    blank=st.sampled_from([0, 0.3, 0.8]),
    kind=st.sampled_from(["map", "ml", "gtm", "mixture", "keyed"]),
)
def test_tiny_data_give_values_in_range(n_people, sizes, n_classes, blank, kind):
    rng = np.random.default_rng(n_people)
    values = rng.integers(sizes, size=(n_people, len(sizes))).astype(float)
    values[rng.random(values.shape) < blank] = np.nan
    frame = pd.DataFrame([[0] * len(sizes), [1] * len(sizes), *values])
    data = om.Responses(frame, key=dict.fromkeys(frame, 1)) if kind == "keyed" else frame
    model = om.OrdinalMixture(n_classes) if kind == "mixture" else om.LatentRank(n_classes)
    fit = model.fit(data, method=kind if kind in ("ml", "gtm") else "map")

    found, people = build_tables(fit), fit.person_table()
    assert not np.isinf(people["person_fit"]).any()
    assert not (people.filter(like="odds") > 1 + 1e-9).any(axis=None)
    assert found["items"]["classical_difficulty"].between(0, 1).all()
    assert found["items"]["misfit"].between(0, 1).all()
    assert found["scores"].sum(axis=None) == frame.notna().any(axis=1).sum()
    assert (found["indices"]["null_chi_square"] > -1e-9).all()
    assert fit.distances().dropna().stack().between(0, 1).all()
    assert not abs(fit.rank_correlation) > 1 + 1e-9


def test_tables_import_no_slow_library():
    script = (
        "import sys, ordmix as om\n"
        "fit = om.LatentRank(2).fit(om.LatentRank(2).simulate(100)[0])\n"
        "fit.findings(), fit.person_table(), fit.overall_fit(), fit.rank_correlation\n"
        "print({'pymc', 'arviz', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
