"""Cui's case study: clusters from a few fish's histology label a fit of many fish's growth."""

import numpy as np
import pandas as pd
import pytest

import ordmix as om


@pytest.fixture(scope="module")
def fish():
    rng = np.random.default_rng(0)
    health = pd.Series(rng.integers(3, size=1500), [f"fish {i}" for i in range(1500)])
    level = health.to_numpy()[:, None] - 1
    growth = pd.DataFrame(1.5 + 0.2 * level + rng.normal(0, 0.15, (1500, 8)), health.index)
    tissue = np.digitize(2.2 * level + rng.logistic(size=(1500, 9)), [-1.5, 0, 1.5])
    histology = pd.DataFrame(tissue, health.index).sample(300, random_state=0)
    return health + 1, histology.add_prefix("tissue"), growth.add_prefix("stage")


def test_confident_assignments_label_a_fit_of_other_columns_and_more_rows(fish):
    health, histology, growth = fish
    first = om.OrdinalMixture(3).fit(histology)
    labels = first.confident_assignments(0.9)
    known = labels.dropna()
    assert set(known.index) == set(histology.index[first.membership.max(axis=1) >= 0.9])
    assert 150 < len(known) < 300

    data = om.read_responses(growth, quantiles=4)
    models = [om.OrdinalMixture(3, effects=effects) for effects in ("cluster", "cluster * item")]
    second = om.select(models, data, labels=labels).best
    assert second.model.effects == "cluster"
    assert second.responses.labels.notna().sum() == len(known)
    assert second.assignments[known.index].tolist() == known.tolist()
    assert (second.assignments == health).mean() > 0.9
    assert om.label_accuracy(second.model, data, labels=labels).accuracy > 0.85


def test_quantile_cuts_are_saved_and_reused(fish, tmp_path):
    growth = fish[2]
    fit = om.OrdinalMixture(3).fit(om.read_responses(growth, quantiles=4), n_starts=1)
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    cuts = loaded.coding.cuts
    for stage in growth:
        assert [(growth[stage] <= cut).mean() for cut in cuts[stage]] == [0.25, 0.5, 0.75]

    # Heavier fish, whose own quartiles would spread them evenly over the categories.
    new = growth[:200] + 0.3
    codes = new.apply(lambda column: 1 + np.searchsorted(cuts[column.name], column))
    profiles = fit.profiles
    joint = fit.proportions.to_numpy() * np.prod(
        [profiles.loc[stage].loc[codes[stage]].to_numpy() for stage in growth], axis=0
    )
    assert loaded.predict(new).to_numpy() == pytest.approx(joint / joint.sum(axis=1, keepdims=True))
