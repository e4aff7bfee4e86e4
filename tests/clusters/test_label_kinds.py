"""Vague, soft and wrong labels, the rows to label next, and the choice of items."""

import numpy as np
import pandas as pd
import pytest
from cluster_data import (
    PAPER,
    draw_classes,
    label_first_rows,
    measure_fit,
    simulate_clusters,
    simulate_nuisance,
)
from numpy.testing import assert_allclose

import ordmix as om

CLASSES = draw_classes(900, [0.4, 0.5, 0.1])
ANSWERS = simulate_clusters(CLASSES, [-2.5, 0, 2.5], 12)
NAMES = np.array(["healthy", "mild", "severe"])


def compute_class_likelihoods(fit):
    table = fit.profiles
    return np.prod([table.loc[item].loc[ANSWERS[item]].to_numpy() for item in ANSWERS], axis=0)


def read_vague_labels(definite_count):
    labels = pd.Series(np.where(CLASSES == 0, "healthy", "ill"), dtype=object)
    labels[:definite_count], labels[500:] = NAMES[CLASSES[:definite_count]], None
    return om.Responses(ANSWERS, labels=labels, label_sets={"ill": ["mild", "severe"]})


@pytest.mark.parametrize("random_labels", [False, True])
def test_soft_labels_give_the_literal_likelihood(random_labels):
    rng = np.random.default_rng(0)
    soft = 0.7 * np.eye(3)[CLASSES[:200]] + 0.3 * rng.dirichlet([1] * 3, 200)
    model = om.OrdinalMixture(3, random_labels=random_labels, **PAPER)
    fit = model.fit(ANSWERS, labels=pd.DataFrame(soft, columns=NAMES).reindex(ANSWERS.index))
    prior = np.tile(fit.proportions, (900, 1))
    prior[:200] = prior[:200] * soft / soft.max(axis=1, keepdims=True) if random_labels else soft
    joint = compute_class_likelihoods(fit) * prior
    assert fit.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert_allclose(fit.membership, joint / joint.sum(axis=1, keepdims=True), atol=1e-10)
    assert (fit.assignments == NAMES[CLASSES]).mean() > 0.92


def test_memberships_of_an_earlier_fit_are_labels():
    first = om.OrdinalMixture(3).fit(simulate_clusters(CLASSES, [-2.5, 0, 2.5], 6, seed=1)[:300])
    second = om.OrdinalMixture().fit(ANSWERS, labels=first.membership.reindex(ANSWERS.index))
    accuracy = (second.assignments == CLASSES + 1)[300:].mean()
    assert accuracy > 0.92
    assert second.accuracy == pytest.approx(accuracy, abs=0.04)


def test_vague_labels_take_the_mix_of_the_labelled_rows(tmp_path):
    data = read_vague_labels(30)
    fit = om.OrdinalMixture().fit(data)
    vague = fit.membership[30:500][CLASSES[30:500] > 0]
    assert (vague["healthy"] == 0).all()
    assert vague["severe"].mean() == pytest.approx((CLASSES[vague.index] == 2).mean(), abs=0.02)
    assert fit.person_table()["labelled"].sum() == 500
    fit.save(tmp_path / "model.json")
    assert om.load(
        tmp_path / "model.json"
    )._state.scorer.label_model.class_weights == pytest.approx(
        np.bincount(CLASSES[:500]) / 500, abs=0.02
    )


def test_classes_that_no_label_separates_come_from_the_model():
    data = read_vague_labels(0)
    doubled = om.Responses(
        ANSWERS.join(ANSWERS.add_suffix("_copy")), labels=data.label_likelihood.pipe(normalize_rows)
    )
    for one in data, doubled:
        fit = om.OrdinalMixture().fit(one)
        assert om.agreement(fit.assignments[500:].to_numpy(), CLASSES[500:]).ari > 0.75
    assert fit.label_validation.is_calibrated


def normalize_rows(frame):
    return frame.div(frame.sum(axis=1), axis=0)


def simulate_label_errors():
    rng = np.random.default_rng(2)
    is_wrong = (rng.random(900) < 0.15) & (np.arange(900) < 400)
    noisy = np.where(is_wrong, (CLASSES + rng.integers(1, 3, 900)) % 3, CLASSES)
    return label_first_rows(noisy, 400), is_wrong


def test_label_error_gives_the_literal_likelihood_and_corrects_labels():
    labels, is_wrong = simulate_label_errors()
    model = om.OrdinalMixture(3, label_error=0.15, random_labels=True, **PAPER)
    fit = model.fit(ANSWERS, labels=labels)
    joint = compute_class_likelihoods(fit) * fit.proportions.to_numpy()
    joint[:400] *= np.where(labels.to_numpy()[:400, None] == [1, 2, 3], 0.85, 0.075)
    assert_allclose(fit.membership, joint / joint.sum(axis=1, keepdims=True), atol=1e-10)
    default = om.OrdinalMixture(3, label_error=0.15).fit(ANSWERS, labels=labels)
    assert (default.assignments == CLASSES + 1)[is_wrong].mean() > 0.75
    assert default.accuracy == pytest.approx(measure_fit(default, CLASSES, labels)[1], abs=0.03)


@pytest.mark.parametrize("model", [om.OrdinalMixture(3), om.LatentRank(3, proportions="estimated")])
def test_suspects_are_real_mistakes(model):
    labels, is_wrong = simulate_label_errors()
    suspects = model.fit(ANSWERS, labels=labels).find_suspect_labels()
    assert is_wrong[suspects.index].mean() > 0.8
    assert len(suspects) > 0.7 * is_wrong.sum()
    assert suspects["error_probability"].is_monotonic_decreasing
    assert suspects["label"].tolist() == labels[suspects.index].tolist()
    assert len(model.fit(ANSWERS, labels=label_first_rows(CLASSES, 400)).find_suspect_labels()) < 4


def test_suggestions_are_unlabelled_uncertain_and_distinct():
    answers = pd.concat([ANSWERS[:300]] * 2, ignore_index=True)
    labels = label_first_rows(np.tile(CLASSES[:300], 2), 60).replace(3, np.nan)
    fit = om.OrdinalMixture(3).fit(answers, labels=labels)
    rows = fit.suggest_rows_to_label(15)
    assert labels[rows.index].isna().all()
    assert not answers.loc[rows.index].duplicated().any()
    assert CLASSES[rows.index[0] % 300] == 2
    assert rows["probability"][1:].mean() < fit.membership.max(axis=1)[labels.isna()].mean() - 0.03
    assert sorted(fit.suggest_rows_to_label(10**6).index) == list(labels.index[labels.isna()])


def test_labels_select_the_informative_items_within_costs():
    classes = draw_classes(1000, [0.5, 0.5])
    answers = simulate_nuisance(classes).assign(copy=lambda frame: frame["Q0"])
    fit = om.OrdinalMixture(2).fit(answers, labels=label_first_rows(classes, 300))
    items = fit.select_items(3, costs=dict.fromkeys(answers, 1) | {"Q0": 2})
    assert set(items.index[:2]) == {"copy", "Q1"}
    assert "Q0" not in items.index
    assert items["total_cost"].tolist() == [1, 2, 3]
    two = om.OrdinalMixture(2).fit(answers[["Q0", "Q1"]], labels=label_first_rows(classes, 300))
    accuracy = measure_fit(two, classes, label_first_rows(classes, 300))[1]
    assert items["accuracy"].iloc[1] == pytest.approx(accuracy, abs=0.05)


def test_choice_among_noise_items_is_not_credited():
    answers = pd.DataFrame(np.random.default_rng(0).integers(2, size=(120, 80)))
    fit = om.OrdinalMixture(2).fit(answers, labels=np.arange(120) % 2, n_starts=1)
    assert fit.select_items(6)["accuracy"].max() < 0.62


def test_short_form_of_ranks_takes_the_steep_items(tmp_path):
    rng = np.random.default_rng(0)
    ability, slopes = rng.normal(size=1500), np.tile([2.5, 0.5, 0.5], 6)
    answers = pd.DataFrame(1 * (np.outer(ability, slopes) > rng.logistic(size=(1500, 18))))
    fit = om.LatentRank(2).fit(answers.add_prefix("Q"))
    items = fit.select_items(5)
    assert set(items.index) < {f"Q{j}" for j in range(0, 18, 3)}
    short = fit.predict(answers.add_prefix("Q")[items.index], absent="missing").idxmax(axis=1)
    assert items["accuracy"].iloc[-1] == pytest.approx(
        (short == 1 + (ability > 0)).mean(), abs=0.03
    )
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json").select_items(5)
    pd.testing.assert_frame_equal(loaded, items, atol=0.04)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("select_items", (13,), "`n_items`"),
        ("select_items", (2, {"Q0": 1}), "no value for 'Q1'"),
        ("select_items", (2, [0] * 12), "positive"),
        ("suggest_rows_to_label", (0,), "`n_rows`"),
        ("find_suspect_labels", (), "`labels`"),
        ("find_suspect_labels", (2,), "`min_probability`"),
    ],
)
def test_bad_arguments_are_named(method, arguments, message):
    fit = om.OrdinalMixture(2).fit(ANSWERS[:100], n_starts=1)
    with pytest.raises(ValueError, match=message):
        getattr(fit, method)(*arguments)
