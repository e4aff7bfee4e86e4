"""Stability, the count when none is given, selection with labels, and shared cutpoints."""

import numpy as np
import pandas as pd
import pytest
from cluster_data import PAPER, draw_classes, label_first_rows, simulate_clusters, simulate_nuisance

import ordmix as om
from ordmix.estimation.clusters.stability import compute_adjusted_rand_index
from ordmix.estimation.folds import make_stratified_folds


def simulate_factors(factor_count, seed=0):
    """No clusters: independent normal factors of equal strength, with four items each."""
    rng = np.random.default_rng(seed)
    factors = 1.5 * rng.normal(size=(600, factor_count)).repeat(12 // factor_count, axis=1)
    return np.digitize(factors + rng.logistic(size=factors.shape), [-1, 1])


def test_adjusted_rand_index_matches_hubert_and_arabie_s_formula():
    counts = np.array([[1.0, 1, 0], [1, 2, 1], [0, 0, 4]])
    both, rows, columns, total = 7, 13, 14, 45  # pairs within cells, rows, columns and in all
    expected = (both - rows * columns / total) / ((rows + columns) / 2 - rows * columns / total)
    assert compute_adjusted_rand_index(counts) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_separated_clusters_are_counted(count):
    classes = draw_classes(600, [1 / count] * count)
    fit = om.OrdinalMixture().fit(
        simulate_clusters(classes, 3 * np.arange(count) - 1.5 * (count - 1))
    )
    assert fit.model == om.OrdinalMixture(count)
    assert fit.stability > 0.85
    assert not any("continuum" in text for text in fit.findings())


def test_equally_distant_clusters_are_counted_past_unstable_counts():
    interaction = 4 * np.eye(5).repeat(3, axis=1) - 1
    answers, _ = om.OrdinalMixture(5).simulate(
        500, cutpoints=[-1, 1], cluster_effect=[0] * 5, interaction=interaction
    )
    assert om.OrdinalMixture().fit(answers).model.n_clusters == 5


def test_unstable_clusters_get_a_lower_accuracy_and_a_finding(tmp_path):
    answers = simulate_factors(3)
    fit, paper = om.OrdinalMixture(5).fit(answers), om.OrdinalMixture(5, **PAPER).fit(answers)
    halves = [om.OrdinalMixture(5, **PAPER).fit(answers[start::2]) for start in (0, 1)]
    ari = om.agreement(*(half.predict(answers) for half in halves)).ari
    assert fit.stability == paper.stability == pytest.approx(ari, abs=0.2)
    assert fit.stability < 0.65
    assert fit.accuracy < paper.accuracy - 0.05
    assert fit.log_likelihood == paper.log_likelihood
    assert "do not replicate" in fit.findings()[0]
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert loaded.stability == fit.stability
    pd.testing.assert_frame_equal(loaded.predict(answers), fit.membership)
    assert om.OrdinalMixture().fit(answers).model.n_clusters < 5


def test_slices_of_a_continuum_point_to_ranks():
    findings = om.OrdinalMixture(2).fit(simulate_factors(1)).findings()
    assert "slices of one continuum" in findings[0]


def test_one_cluster_for_each_label_and_evidence_of_a_further_one():
    classes = draw_classes(600, [1 / 3] * 3)
    labels = label_first_rows(classes, 120).map({1: "low", 2: "middle"})
    fit = om.OrdinalMixture().fit(simulate_clusters(classes, [-3, 0, 3]), labels=labels)
    assert fit.classes.tolist() == ["low", "middle"]
    assert any("further cluster" in text for text in fit.findings())
    assert fit.stability is None

    two = classes % 2
    fit = om.OrdinalMixture().fit(simulate_nuisance(two), labels=label_first_rows(two, 120))
    assert fit.model.n_clusters == 2
    assert not any("further cluster" in text for text in fit.findings())


def test_selection_scores_the_labels():
    classes = draw_classes(800, [0.5, 0.5])
    answers, labels = simulate_nuisance(classes), label_first_rows(classes, 150)
    models = [om.OrdinalMixture(count) for count in (2, 3)]
    selection = om.select(models, answers, labels=labels)
    assert selection.best.model == models[0]
    expected = [2 * 150 * fit.label_validation.log_loss for fit in selection.fits]
    assert selection.table["labels"].tolist() == pytest.approx(expected)
    by_bic = om.select(models, answers, labels=labels, criterion="bic")
    assert by_bic.best.model == models[1]
    paper = om.OrdinalMixture(2, **PAPER).fit(answers, labels=labels)
    assert by_bic.table["bic"].iloc[0] == pytest.approx(paper.bic)
    with pytest.raises(ValueError, match="criterion='labels'"):
        om.select(models, answers, criterion="labels", n_starts=1)


def test_folds_keep_sampling_units_together():
    units = np.arange(200) // 10
    data = om.Responses(simulate_factors(1)[:200], psu=units)
    for fold in make_stratified_folds(data, None, 5, random_seed=0):
        assert sorted(set(np.bincount(units[fold.rows], fold.held_out_weights))) == [0, 10]


def test_unused_category_gives_each_item_its_own_cutpoints():
    answers = simulate_clusters(draw_classes(300, [0.5, 0.5]), [-1.5, 1.5], 12)
    data = om.Responses(answers.assign(Q0=answers["Q0"].replace(1, 0)), categories=[0, 1, 2])
    with pytest.warns(om.DataWarning, match="answer 1 to 'Q0'.*its own"):
        fit = om.OrdinalMixture(2).fit(data)
    assert fit.model.cutpoints == "item"
    assert fit.profiles.loc["Q0", 1].max() < 0.03
    with pytest.warns(om.DataWarning, match="Consider `cutpoints='item'`"):
        assert om.OrdinalMixture(2, cutpoints="shared").fit(data).profiles.loc["Q0", 1].max() > 0.1


def test_cluster_effect_alone_has_no_item_parameters():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame({"a": rng.integers(3, size=40), "b": rng.integers(1, 4, size=40)})
    data = om.Responses(answers, categories={"a": [0, 1, 2], "b": [1, 2, 3]})
    fit = om.OrdinalMixture(1, effects="cluster").fit(data)
    assert fit.n_parameters == 3
    pd.testing.assert_frame_equal(fit.profiles.loc["a"], fit.profiles.loc["b"])
