"""Cross-validation of the likelihood and of the labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordmix as om
from ordmix.estimation.folds import make_stratified_folds

MIXTURE = om.OrdinalMixture(2, effects="cluster + item")


def simulate_people(n, seed=0):
    answers, truth = MIXTURE.simulate(
        n, cutpoints=[-1, 1], cluster_effect=[-1.5, 1.5], item_effect=[0] * 5, random_seed=seed
    )
    return answers, truth.map({1: "ill", 2: "well"})


def test_leaving_one_out_equals_a_literal_loop():
    data, _ = simulate_people(25)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    whole = om.read_responses(data)
    fits = (MIXTURE.fit(whole.take(np.arange(25) != i), n_starts=1) for i in range(25))
    literal = sum(fit.score(whole.take([i])).item() for i, fit in enumerate(fits))
    table = om.select([MIXTURE], data, criterion="cv", n_folds=25, n_starts=1).table
    assert table["cv"].item() == pytest.approx(-2 * literal)


def test_weights_equal_repeated_rows_in_any_order():
    data, truth = simulate_people(90)
    rng = np.random.default_rng(1)
    data = data.assign(
        label=truth.where(truth.index < 40),
        age=rng.integers(3, size=90),
        n=rng.integers(4, size=90),
    )
    repeated = data.loc[data.index.repeat(data["n"])].drop(columns="n")
    repeated = repeated.sample(frac=1, random_state=0, ignore_index=True)
    roles = {"labels": "label", "covariates": ["age"], "n_starts": 1}
    pd.testing.assert_frame_equal(
        om.select([MIXTURE], data, criterion="cv", weights="n", **roles).table,
        om.select([MIXTURE], repeated, criterion="cv", **roles).table,
    )
    pd.testing.assert_frame_equal(
        om.label_accuracy(MIXTURE, data, weights="n", **roles).confusion,
        om.label_accuracy(MIXTURE, repeated, **roles).confusion,
    )


@pytest.mark.parametrize("method", ["map", "ml"])
def test_singleton_categories_give_finite_deviance(method):
    data, _ = simulate_people(60)
    data = data.assign(rare=[1] + [0] * 59, site=["north"] + ["south", "east"] * 29 + ["east"])
    data.loc[1, "Q1"] = 4
    models = [om.LatentRank(2), MIXTURE]
    data = om.Responses(data, items=data.columns.drop("site").tolist(), covariates=["site"])
    options = {"criterion": "cv", "method": method, "n_starts": 1}
    table = om.select(models, data, **options).table
    assert np.isfinite(table["cv"]).all()
    assert (table["cv"] > -2 * table["log_likelihood"]).all()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 6), st.booleans())
def test_each_person_is_held_out_once(seed, n_folds, whole):
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 5, 30) if whole else rng.uniform(0.1, 3, 30)
    data = om.Responses(
        rng.integers(2, size=(30, 3)), weights=weights, labels=["a", "b", None] * 10
    )
    folds = make_stratified_folds(data, None, n_folds, seed)
    sizes = [fold.held_out_weights.sum() for fold in folds]
    assert sum(sizes) == pytest.approx(data.weights.sum())
    for fold in folds:
        assert fold.training_weights + fold.held_out_weights == pytest.approx(
            sum(f.held_out_weights for f in folds)
        )
        if whole:
            assert max(sizes) - min(sizes) <= 1
        else:
            assert not (fold.training_weights * fold.held_out_weights).any()


def test_label_accuracy_equals_a_literal_loop():
    data, truth = simulate_people(60)
    labels = truth.where(truth.index < 20)
    labels[:4] = labels[:4].map({"ill": "well", "well": "ill"})
    fits = (MIXTURE.fit(data.drop(i), labels=labels.drop(i), n_starts=1) for i in range(20))
    predicted = [fit.predict(data).loc[i].idxmax() for i, fit in enumerate(fits)]
    result = om.label_accuracy(MIXTURE, data, labels=labels, n_folds=20, n_starts=1)
    right = labels[:20] == predicted
    assert (
        result.confusion.to_numpy().tolist() == pd.crosstab(labels[:20], predicted).values.tolist()
    )
    assert result.accuracy == pytest.approx(right.mean())
    assert result.balanced_accuracy == pytest.approx(right.groupby(labels).mean().mean())
    assert result.baseline == labels.value_counts(normalize=True).max()


def test_unrelated_labels_are_not_predicted():
    data, truth = simulate_people(600)
    assert om.label_accuracy(MIXTURE, data, labels=truth).accuracy > 0.9
    shuffled = np.random.default_rng(0).permutation(truth)
    assert om.label_accuracy(MIXTURE, data, labels=shuffled).accuracy == pytest.approx(
        0.5, abs=0.07
    )


def test_singleton_label_warns_and_html_is_escaped():
    data, truth = simulate_people(80)
    labels = truth.replace("ill", "<b>ill</b>").mask(truth.index == 0, "odd")
    with pytest.warns(om.DataWarning, match="odd"):
        result = om.label_accuracy(replace(MIXTURE, n_clusters=3), data, labels=labels, n_starts=1)
    assert result.confusion.shape == (2, 3)
    assert result.confusion.to_numpy().sum() == 79
    assert "<b>ill</b>" in repr(result)
    assert "<b>" not in result._repr_html_()


def test_labels_are_needed():
    with pytest.raises(ValueError, match="`labels`"):
        om.label_accuracy(MIXTURE, simulate_people(30)[0])
