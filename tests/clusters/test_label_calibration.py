"""The weight of unlabelled rows and the calibration, against known truth."""

import json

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
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

import ordmix as om
from ordmix.estimation.clusters.label_shift import is_selected_by_answers
from ordmix.estimation.clusters.ridge_logit import fit_ridge_logits
from ordmix.storage.versions import add_checksum

CLASSES = draw_classes(1500, [0.5, 0.5])
ANSWERS, LABELS = simulate_nuisance(CLASSES), label_first_rows(CLASSES, 150)


@pytest.fixture(scope="module")
def fit():
    return om.OrdinalMixture(2).fit(ANSWERS, labels=LABELS)


@pytest.mark.parametrize("is_cross_entropy", [False, True])
def test_ridge_logits_match_a_generic_optimizer(is_cross_entropy):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(40, 4)), rng.dirichlet([0.2] * 3, 40)
    weights, penalties = rng.integers(3, size=(2, 40)).astype(float), np.array([0.5, 4.0])
    fitted = fit_ridge_logits(features, labels, weights, penalties, is_cross_entropy)

    def compute_loss(flat, index):
        coefficients = flat.reshape(3, 5)
        p = softmax(coefficients[:, 0] + features @ coefficients[:, 1:].T, axis=1)
        scores = (labels * np.log(p)).sum(1) if is_cross_entropy else np.log((labels * p).sum(1))
        return -weights[index] @ scores + penalties[index] * (coefficients[:, 1:] ** 2).sum() / 2

    for index in range(2):
        minimum = minimize(compute_loss, np.zeros(15), (index,)).fun
        assert compute_loss(fitted[index].ravel(), index) == pytest.approx(minimum, abs=0.03)


def test_stated_accuracy_is_true_where_the_model_is_false(fit):
    paper = om.OrdinalMixture(2, **PAPER).fit(ANSWERS, labels=LABELS)
    paper_loss, paper_accuracy = measure_fit(paper, CLASSES, LABELS)
    loss, accuracy = measure_fit(fit, CLASSES, LABELS)
    assert paper.accuracy - paper_accuracy > 0.3
    assert fit.accuracy == pytest.approx(accuracy, abs=0.05)
    assert accuracy > 0.78
    assert loss < paper_loss / 3
    assert fit.label_validation.unlabelled_weight < 1
    assert fit.label_validation.accuracy == pytest.approx(accuracy, abs=0.08)
    assert paper.label_validation.accuracy == pytest.approx(paper_accuracy, abs=0.1)


def test_tables_of_the_model_stay_coherent(fit):
    table = fit.profiles
    logs = sum(np.log(table.loc[item].loc[ANSWERS[item]].to_numpy()) for item in ANSWERS)
    prior = np.where(LABELS.notna().to_numpy()[:, None], np.eye(2)[CLASSES], fit.proportions)
    assert fit.log_likelihood == pytest.approx(np.log((np.exp(logs) * prior).sum(axis=1)).sum())
    assert fit.n_people == 1500
    assert fit.membership.to_numpy()[:150] == pytest.approx(np.eye(2)[CLASSES[:150]])


def test_result_is_the_paper_s_where_its_model_holds():
    classes = draw_classes(600, [1 / 3] * 3)
    answers, labels = simulate_clusters(classes, [-2, 0, 2], 5), label_first_rows(classes, 60)
    default = om.OrdinalMixture(3).fit(answers, labels=labels)
    paper = om.OrdinalMixture(3, **PAPER).fit(answers, labels=labels)
    pd.testing.assert_frame_equal(default.membership, paper.membership, check_exact=True)
    assert not default.label_validation.is_calibrated


def test_maximum_likelihood_is_never_corrected():
    default = om.OrdinalMixture(2).fit(ANSWERS, labels=LABELS, method="ml", n_starts=1)
    paper = om.OrdinalMixture(2, **PAPER).fit(ANSWERS, labels=LABELS, method="ml", n_starts=1)
    pd.testing.assert_frame_equal(default.membership, paper.membership, check_exact=True)


@pytest.mark.parametrize("weight", [0, 0.25])
def test_given_weight_equals_row_weights(weight):
    model = om.OrdinalMixture(2, unlabelled_weight=weight, calibration=None)
    weighted = om.Responses(
        ANSWERS, labels=LABELS, weights=np.where(LABELS.isna(), weight, 1), weight_type="frequency"
    )
    expected = om.OrdinalMixture(2, **PAPER).fit(weighted)
    assert_allclose(model.fit(ANSWERS, labels=LABELS).profiles, expected.profiles, atol=1e-4)


def test_equal_label_counts_from_unequal_classes():
    classes = np.append([0, 1] * 100, draw_classes(1500, [0.8, 0.2]))
    labels = label_first_rows(classes, 200)
    fit = om.OrdinalMixture(2).fit(simulate_nuisance(classes), labels=labels)
    assert fit.membership[200:].mean().iloc[0] == pytest.approx(0.8, abs=0.07)
    assert fit.accuracy == pytest.approx(measure_fit(fit, classes, labels)[1], abs=0.05)


def test_labels_chosen_by_their_answers_do_not_move_the_proportions():
    classes = draw_classes(1500, [0.7, 0.3])
    answers = simulate_nuisance(classes)
    is_hard = (answers["Q0"] - answers["Q1"]).between(-1, 2) & (answers.index < 400)
    labels = pd.Series(classes + 1).where(is_hard)
    fit = om.OrdinalMixture(2).fit(answers, labels=labels)
    calibration = fit._state.scorer.calibration
    assert_allclose(calibration.target_proportions, calibration.source_proportions)
    assert fit.accuracy == pytest.approx(measure_fit(fit, classes, labels)[1], abs=0.05)


@pytest.mark.parametrize(("std_error", "expected"), [(0.01, True), (0.1, False)])
def test_error_of_the_proportions_is_not_taken_for_selection_by_answers(std_error, expected):
    """The statistic is the class itself, and the estimated proportions are 0.1 off."""
    targets = np.eye(2)[[0, 1] * 500]
    held_out, unlabelled = (targets[:, :1], targets, np.ones(1000)), (targets[:, :1], np.ones(1000))
    covariance = std_error**2 * np.array([[1, -1], [-1, 1]])
    is_selected = is_selected_by_answers(np.array([0.6, 0.4]), covariance, held_out, unlabelled)
    assert is_selected == expected


def test_unrelated_labels_are_reported():
    labels = label_first_rows(draw_classes(1500, [0.5, 0.5], seed=5), 150)
    fit = om.OrdinalMixture(2).fit(ANSWERS, labels=labels)
    assert not fit.label_validation.predicts_labels
    assert fit.accuracy < 0.62
    assert fit.findings()[0].startswith("The answers do not predict the labels")
    assert "do not predict the labels" in fit.summary()


def test_class_without_labels_is_kept_only_if_it_is_new():
    classes = draw_classes(600, [1 / 3] * 3)
    answers = simulate_clusters(classes, [-3, 0, 3], 6)
    answers = answers.join(answers.add_suffix("_copy"))
    labels = label_first_rows(classes, 90).replace(3, np.nan)
    fit = om.OrdinalMixture(3).fit(answers, labels=labels)
    accuracy = measure_fit(fit, classes, labels)[1]
    assert fit.label_validation.is_calibrated
    assert accuracy > 0.9
    assert fit.accuracy == pytest.approx(accuracy, abs=0.05)

    divided = om.OrdinalMixture(3).fit(ANSWERS, labels=LABELS)
    assert (divided.assignments == 3).mean() < 0.01
    assert any("part of the labelled groups" in text for text in divided.findings())


def test_frequency_weights_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(1, 4, 400)
    data = ANSWERS[:400].assign(label=LABELS)
    repeated = data.loc[data.index.repeat(counts)][::-1].reset_index(drop=True)
    weighted = om.OrdinalMixture(2).fit(data, labels="label", weights=counts)
    expected = om.OrdinalMixture(2).fit(repeated, labels="label")
    assert_allclose(weighted.predict(ANSWERS), expected.predict(ANSWERS), atol=1e-6)


def test_covariates_inform_calibrated_memberships():
    covariates = pd.DataFrame({"x": 3 * CLASSES + np.random.default_rng(1).normal(size=1500)})
    fit = om.OrdinalMixture(2).fit(ANSWERS, labels=LABELS, covariates=covariates)
    accuracy = measure_fit(fit, CLASSES, LABELS)[1]
    assert accuracy > 0.92
    assert fit.accuracy == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("item_blocks", [None, [["Q2", "Q3"]]])
def test_saved_fit_keeps_calibration_and_validation(item_blocks, tmp_path):
    fit = om.OrdinalMixture(2, item_blocks=item_blocks).fit(ANSWERS, labels=LABELS)
    fit = fit.rename_classes({1: "b", 2: "a"})
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(ANSWERS)[150:], fit.membership[150:], atol=1e-12)
    for name in "confusion", "reliability", "candidates":
        pd.testing.assert_frame_equal(
            getattr(loaded.label_validation, name), getattr(fit.label_validation, name)
        )
    assert loaded.label_validation.confusion.index.tolist() == ["b", "a"]


def test_calibration_of_the_wrong_shape_is_refused(fit, tmp_path):
    fit.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    del content["checksum"]
    content["calibration"]["candidates"][1]["scores"][0].pop()
    path.write_text(json.dumps(add_checksum(content)))
    with pytest.raises(ValueError, match="shape"):
        om.load(path)


@pytest.mark.filterwarnings("ignore::ordmix.ConvergenceWarning")
def test_posterior_is_calibrated_draw_by_draw(fit, tmp_path):
    posterior = om.OrdinalMixture(2).sample(ANSWERS, labels=LABELS, draws=40, chains=2, tune=100)
    assert_allclose(posterior.membership, fit.membership, atol=0.06)
    assert_allclose(posterior.proportions, fit.proportions, atol=0.1)
    patterns = posterior._state.problem.patterns
    draws = next(posterior._state.scorer.iter_draw_scores(patterns))[1].membership
    assert 1e-4 < draws.std(axis=0).mean() < 0.1
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    assert_allclose(loaded.membership, posterior.membership, atol=1e-12)
    pd.testing.assert_frame_equal(loaded.find_suspect_labels(0), fit.find_suspect_labels(0))


@pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 9999), st.sampled_from([None, 3, 4]), st.sampled_from([0, 1, 2, 3, 8, 99]))
def test_any_small_table_gives_probabilities(seed, cluster_count, label_count):
    rng = np.random.default_rng(seed)
    shape = rng.integers(6, 40), rng.integers(1, 6)
    answers = pd.DataFrame(rng.integers(3, size=shape), dtype=float).mask(rng.random(shape) < 0.15)
    answers.iloc[:3] = np.tile(np.arange(3.0)[:, None], shape[1])
    classes = np.append([0, 1, 2], rng.integers(3, size=shape[0] - 3))
    labels = label_first_rows(classes, label_count) if label_count else None
    if labels is not None and labels[answers.notna().any(axis=1)].notna().all():
        cluster_count = None
    fit = om.OrdinalMixture(cluster_count).fit(answers, labels=labels)
    membership = fit.membership[answers.notna().any(axis=1)].to_numpy()
    assert (membership >= 0).all()
    assert_allclose(membership.sum(axis=1), 1)
    assert 0 < fit.accuracy <= 1 + 1e-12
    assert "nan" not in f"{fit.summary()} {fit.findings()} {fit.label_validation}"


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"unlabelled_weight": 1.5}, {}, "`unlabelled_weight` must"),
        ({"unlabelled_weight": True}, {}, "`unlabelled_weight` must"),
        ({"calibration": "platt"}, {}, "`calibration` must"),
        ({"label_error": 0.5}, {}, "`label_error` must"),
        ({"label_error": 0.1}, {}, "without `labels`"),
        ({"unlabelled_weight": 0.5}, {}, "without `labels`"),
        ({"unlabelled_weight": 0.5}, {"labels": LABELS, "method": "ml"}, "`method`"),
        ({"unlabelled_weight": 0}, {"labels": LABELS}, "have no rows"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        om.OrdinalMixture(3, **arguments).fit(ANSWERS, **options)
