"""The parametric bootstrap likelihood-ratio test."""

import numpy as np
import pandas as pd
import pytest
from oracles.hooks import prepare_data

import ordmix as om
from ordmix.selection.bootstrap import simulate_responses

QUICK = {"n_replicates": 19, "n_starts": 1}


def test_a_missing_class_is_detected():
    data, _ = om.LatentRank(2).simulate(300, n_items=10)
    result = om.bootstrap_test(om.LatentRank(1), data, **QUICK)
    one, two = (om.LatentRank(n).fit(data, n_starts=1).log_likelihood for n in (1, 2))
    assert result.statistic == pytest.approx(2 * (two - one))
    assert result.p_value == 1 / 20
    assert len(set(result.replicates)) == 19
    assert "1 against 2 ranks" in repr(result)


def test_p_values_are_uniform_under_the_null():
    model, options = (
        om.LatentRank(1, ability="discrete", item_blocks=None),
        {"n_replicates": 9, "n_starts": 1},
    )
    p = [
        om.bootstrap_test(
            model, model.simulate(100, n_items=5, random_seed=i)[0], random_seed=i, **options
        ).p_value
        for i in range(100)
    ]
    assert np.mean(p) == pytest.approx(0.55, abs=3 * 0.029)
    assert np.mean(np.array(p) <= 0.2) == pytest.approx(0.2, abs=3 * 0.04)


def test_a_replicate_keeps_blanks_labels_and_covariates():
    rng = np.random.default_rng(0)
    group = np.arange(8000) % 2
    high = rng.random(8000) < np.where(group, 0.8, 0.3)
    data = pd.DataFrame(rng.random((8000, 6)) < np.where(high, 0.9, 0.2)[:, None], dtype=float)
    data = data.mask(rng.random(data.shape) < 0.2)
    labels = pd.Series(high + 1).where(data.index < 2000)
    roles = {"labels": labels, "covariates": pd.DataFrame({"group": group})}
    model = om.LatentRank(2, proportions="estimated")
    drawn = simulate_responses(
        model.fit(data, **roles)._state.scorer, prepare_data(model, data, **roles), rng
    ).to_frame()

    assert drawn.isna().equals(data.isna())
    assert (drawn == data).to_numpy().mean() < 0.7
    share = drawn.mean(axis=1)
    assert share.groupby(labels).mean().tolist() == pytest.approx([0.2, 0.9], abs=0.03)
    expected = [0.2 + 0.7 * 0.3, 0.2 + 0.7 * 0.8]
    assert share[2000:].groupby(group[2000:]).mean().tolist() == pytest.approx(expected, abs=0.03)


def test_weights_equal_repeated_rows():
    data, truth = om.LatentRank(2).simulate(60, n_items=5)
    data = data.assign(label=truth.map({1: "low"}).where(truth.index < 20))
    weights = np.random.default_rng(0).integers(4, size=60)
    repeated = data.loc[data.index.repeat(weights)][::-1].reset_index(drop=True)
    model, options = om.OrdinalMixture(1), {"labels": "label", "n_replicates": 5, "n_starts": 1}
    weighted = om.bootstrap_test(model, data, weights=weights, **options)
    plain = om.bootstrap_test(model, repeated, **options)
    assert weighted.statistic == pytest.approx(plain.statistic)
    assert weighted.replicates == pytest.approx(plain.replicates)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"weights": [1.5] * 40}, "whole numbers"), ({"n_replicates": 0}, "`n_replicates`")],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        om.bootstrap_test(om.LatentRank(1), om.LatentRank(1).simulate(40)[0], **options)
