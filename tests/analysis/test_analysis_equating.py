"""Anchored profiles are fixed, invalid ones raise, and GTM orders its ranks ascending."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ordmix as om

MODEL = om.LatentRank(3, ability="discrete")


@pytest.mark.parametrize("method", ["map", "ml", "gtm"])
@pytest.mark.parametrize("n_categories", [2, 4])
def test_anchors_from_saved_model_keep_their_profiles(method, n_categories, tmp_path):
    answers, _ = MODEL.simulate(800, n_items=12, n_categories=n_categories)
    old, common = MODEL.fit(answers.iloc[:400, :8]), list(answers.columns[4:8])
    old.save(tmp_path / "old.json")
    model = om.LatentRank(3, anchors=om.load(tmp_path / "old.json"))
    new = model.fit(answers.iloc[400:, 4:], method=method)
    assert_allclose(new.profiles.loc[common], old.profiles.loc[common], rtol=1e-12)
    assert sorted(new.anchor_drift().index) == sorted(common)
    anchored = new.fit_indices().loc[common]
    assert_allclose(anchored["df"], anchored["null_df"] + n_categories - 1)


@pytest.mark.parametrize("profile", [[0.6, 0.5, 0.9], [0.0, 0.5, 0.9], [0.2, 0.5, 1.2], [0.2, 0.5]])
def test_invalid_anchor_profile_raises_value_error(profile):
    with pytest.raises(ValueError, match="anchor"):
        om.LatentRank(3, anchors={"a": profile})


@pytest.mark.parametrize("monotone", [True, False])
@pytest.mark.parametrize("n_categories", [2, 4])
def test_gtm_recovers_ranks_in_ascending_order(monotone, n_categories):
    answers, truth = MODEL.simulate(600, n_items=30, n_categories=n_categories)
    answers = answers.mask(np.random.default_rng(1).random(answers.shape) < 0.2)
    fit = om.LatentRank(3, monotone=monotone).fit(answers, method="gtm")
    assert fit.alignment.weak
    assert (fit.assignments == truth).mean() > 0.9
