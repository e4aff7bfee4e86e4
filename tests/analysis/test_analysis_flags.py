"""Flags find planted faults, and hold their rates on clean data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordmix as om
from ordmix.analysis import dependence
from ordmix.analysis.findings import Findings

MODEL = om.LatentRank(4)


def simulate_answers(n_people, n_items, n_categories=2, blank=0.0, seed=0):
    answers, _ = MODEL.simulate(
        n_people, n_items=n_items, n_categories=n_categories, random_seed=seed
    )
    return answers.mask(np.random.default_rng([seed, 1]).random(answers.shape) < blank)


@pytest.mark.parametrize(("n_categories", "blank"), [(2, 0.0), (2, 0.3), (4, 0.3)])
def test_clean_data_raise_flags_at_about_the_nominal_rate(n_categories, blank):
    fits = [
        MODEL.fit(simulate_answers(1000, 25, n_categories, blank, seed), n_starts=1)
        for seed in range(20)
    ]
    assert 0.03 < np.mean([fit.person_table()["unlikely_pattern"] for fit in fits]) < 0.06
    assert 0.025 < np.mean([fit.local_dependence()["p_value"] < 0.05 for fit in fits]) < 0.06
    assert sum(fit.local_dependence()["flagged"].any() for fit in fits) <= 3
    # With 30% blanks, some people really have few answers: that finding is no false alarm.
    assert sum(any("few answers" not in text for text in fit.findings()) for fit in fits) <= 3
    assert not any(fit.item_table()["looks_reversed"].any() for fit in fits)


def test_random_responders_are_flagged():
    answers = simulate_answers(1000, 30, 5)
    answers.iloc[:100] = np.random.default_rng(0).integers(5, size=(100, 30))
    fit = MODEL.fit(answers)
    flagged = fit.person_table()["unlikely_pattern"]
    # No test of uniform guessing beats a cut on the pattern's probability (Neyman and Pearson).
    cut = fit.score(fit.simulate(5000)[0]).quantile(0.05)
    assert flagged[:100].mean() > max(0.5, 0.75 * (fit.score(answers[:100]) < cut).mean())
    assert flagged[100:].mean() < 0.05
    assert any("unlikely answer patterns" in sentence for sentence in fit.findings())


@pytest.mark.parametrize("sampled", [False, True])
def test_near_duplicate_is_first_in_dependence_table(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(dependence, "_MAX_PRODUCTS", 1)
        monkeypatch.setattr(dependence, "_MIN_SAMPLE_SIZE", 400)
    answers = simulate_answers(1000, 20, blank=0.2)
    source = answers.iloc[:, 2]
    answers["copy"] = source.where(np.random.default_rng(0).random(1000) < 0.95, 1 - source)
    fit = replace(MODEL, item_blocks=None).fit(answers)
    worst = fit.local_dependence().iloc[0]
    assert worst.name == (source.name, "copy")
    assert worst["flagged"]
    assert worst["n_answered"] == pytest.approx(source.count() * (0.4 if sampled else 1), rel=0.1)
    assert f"{source.name!r} and 'copy'" in fit.findings()[0]


@pytest.mark.parametrize(("n_items", "n_reversed"), [(5, 1), (5, 2), (21, 10)])
def test_reversed_items_and_no_others_are_flagged(n_items, n_reversed):
    answers = simulate_answers(600, n_items, 5, blank=0.1)
    turned = list(answers.columns[:n_reversed])
    answers[turned] = 4 - answers[turned]
    fit = MODEL.fit(answers)
    assert fit.item_table().query("looks_reversed").index.tolist() == turned
    assert all(repr(item) in fit.findings()[0] for item in turned)
    mended = MODEL.fit(om.Responses(answers, reverse=turned))
    assert not mended.item_table()["looks_reversed"].any()


def test_labelled_clusters_report_dependence_but_no_reversal():
    answers, truth = MODEL.simulate(600, n_items=10, n_categories=3)
    answers["a"] = answers["b"] = 2 - answers.pop(answers.columns[0])
    fit = om.OrdinalMixture(4).fit(answers, labels=truth)
    assert fit.item_table()["looks_reversed"][["a", "b"]].all()
    assert "'a' and 'b'" in fit.findings()[0]
    assert not any("reversed" in sentence for sentence in fit.findings())


def test_wrongly_reversed_item_gets_removal_advice():
    answers = simulate_answers(600, 8, 5)
    fit = MODEL.fit(om.Responses(answers, reverse=[answers.columns[0]]))
    assert "out of `reverse`" in fit.findings()[0]


def test_unequal_booklets_cause_no_reversal_flag():
    answers = simulate_answers(1000, 21)
    easy = answers.iloc[:, 1:].mean().sort_values().index
    answers.loc[:499, easy[4:]] = np.nan
    answers.loc[500:, easy[:4]] = np.nan
    assert (MODEL.fit(answers).item_table()["item_rest_correlation"] > 0.15).all()


@pytest.fixture(scope="module")
def choices():
    """Option "b" is right throughout, but the first item's key says "d"."""
    right = simulate_answers(800, 15, blank=0.1)
    wrong = np.random.default_rng(0).choice(list("acd"), right.shape)
    frame = pd.DataFrame(np.where(right == 1, "b", wrong), columns=right.columns).mask(right.isna())
    return frame, dict.fromkeys(frame, "b") | {frame.columns[0]: "d"}


def test_a_wrong_key_is_flagged_with_the_right_option(choices):
    frame, key = choices
    fit = MODEL.fit(om.Responses(frame, key=key))
    flagged = fit.item_table().query("looks_reversed")
    assert flagged["suggested_key"].to_dict() == {frame.columns[0]: "b"}
    assert "option 'b'" in fit.findings()[0]


@pytest.mark.parametrize("skipped", ["missing", "wrong"])
def test_distractor_shares(choices, skipped):
    frame, key = choices
    key = key | {frame.columns[0]: "b"}
    fit = MODEL.fit(om.Responses(frame, key=key, skipped=skipped))
    right = (frame == "b").astype(float).mask(frame.isna() & (skipped == "missing"))
    assert_allclose(fit.person_table()["total_score"], right.sum(axis=1))
    for item, chosen in frame.items():
        table, counts = fit.distractors().loc[item], fit.membership.groupby(chosen).sum()
        assert table["is_key"].to_dict() == {option: option == "b" for option in "abcd"}
        assert_allclose(table["n_chosen"], chosen.value_counts().sort_index())
        assert_allclose(table.filter(like="share_"), counts / counts.sum())
        rest = (right - right.mean()).drop(columns=item).mean(axis=1)[chosen.notna()]
        expected = [rest.corr((chosen == option) * 1.0) for option in "abcd"]
        assert_allclose(table["rest_correlation"], expected)


def test_distractors_require_key():
    with pytest.raises(ValueError, match="key="):
        MODEL.fit(simulate_answers(200, 10)).distractors()


@pytest.fixture(scope="module")
def forms():
    """Last year's fit, and the true profiles of a form that shares 10 of its 30 items."""
    rng = np.random.default_rng(0)
    logits = 1.4 * (np.linspace(-1.5, 1.5, 4) - rng.uniform(-1.2, 1.2, (50, 1)))
    profiles = pd.DataFrame(1 / (1 + np.exp(-logits))).rename("q{}".format)
    first, _ = MODEL.simulate(2000, profiles=profiles[:30], random_seed=1)
    return MODEL.fit(first), profiles[20:]


def fit_equated(old, profiles, **options):
    answers, truth = MODEL.simulate(
        2000, profiles=profiles, proportions=[0.05, 0.15, 0.3, 0.5], random_seed=2
    )
    return om.LatentRank(4, anchors=old, **options).fit(answers), truth


@pytest.mark.parametrize("proportions", ["equal", "estimated"])
def test_a_stronger_group_is_not_drift(forms, proportions):
    fit, truth = fit_equated(*forms, proportions=proportions)
    drift = fit.anchor_drift()
    assert sorted(drift.index) == [f"q{j}" for j in range(20, 30)]
    assert not drift["flagged"].any()
    assert (fit.assignments == truth).mean() > 0.83
    advised = any("proportions='estimated'" in sentence for sentence in fit.findings())
    assert advised == (proportions == "equal")


@pytest.mark.parametrize(("change", "column"), [(0.2, "drift"), ([0.45, 0.3, 0.0, -0.2], "tilt")])
def test_a_changed_anchor_is_flagged(forms, change, column):
    old, profiles = forms
    item = profiles[:10].mean(axis=1).sub(0.4).abs().idxmin()
    changed = profiles.copy()
    changed.loc[item] = np.sort(np.clip(changed.loc[item] + change, 0.01, 0.99))
    fit, _ = fit_equated(old, changed, proportions="estimated")
    drift = fit.anchor_drift()
    assert drift.index[drift["flagged"]].tolist() == [item] == [drift.index[0]]
    assert drift[column][item] > 0.1 if column == "drift" else drift[column][item] < -0.1
    assert f"{item!r} no longer fits" in fit.findings()[0]
    assert f"`anchors=fit.profiles.drop({item!r}, level='item')`" in fit.findings()[0]


def test_findings_html_escapes_item_names():
    findings = Findings(["Item <b> is odd.", "Use `reverse`."])
    assert repr(findings) == "- Item <b> is odd.\n- Use `reverse`."
    assert "<li>Item &lt;b&gt; is odd.</li><li>Use <code>reverse</code>." in findings._repr_html_()
    assert repr(Findings()) == "No findings."
