"""Invariants of fits that combine features."""

import numpy as np
import pandas as pd
import pytest
from oracles.ability import simulate_test

import ordmix as om
from ordmix.cli import main


def test_m2_tests_a_continuous_ability_on_a_short_test():
    first, second = (simulate_test(600, (2,) * 10, seed).answers for seed in (0, 1))
    two_abilities = pd.concat([first.iloc[:, :5], second.iloc[:, 5:]], axis=1)
    model = om.LatentRank(3, ability="continuous", item_blocks=None)
    true_model, false_model = (
        model.fit(answers).compute_goodness_of_fit(0).loc["m2"]
        for answers in (first, two_abilities)
    )
    assert 33 <= true_model["df"] <= 35  # 55 margins, less about 2 parameters for each item
    assert true_model["p_value"] > 0.05
    assert false_model["p_value"] < 0.01


@pytest.mark.parametrize("design", [{}, {"psu": "school"}])
def test_calibration_does_not_depend_on_row_or_column_order(design):
    answers, abilities = simulate_test(240, (3,) * 8)
    answers["Q9"] = answers["Q1"].where(answers.index % 8 > 0, 1)  # a dependent item
    labels = pd.Series(np.where(abilities > 0, "high", "low")).head(80)
    frame = answers.assign(label=labels, **dict.fromkeys(design.values(), answers.index % 20))
    first, second = (
        om.OrdinalMixture().fit(om.read_responses(table, labels="label", **design))
        for table in (frame, frame.sample(frac=1, random_state=0).iloc[:, ::-1])
    )
    assert first.label_validation.is_calibrated
    pd.testing.assert_frame_equal(second.membership.sort_index(), first.membership, atol=1e-4)


def test_biclustering_takes_covariates_beside_booklets():
    answers, abilities = simulate_test(300, (2,) * 12)
    answers, is_abler = answers.astype(float), abilities > 0
    answers.loc[is_abler, "Q1":"Q4"] = answers.loc[~is_abler, "Q9":"Q12"] = np.nan
    ages = pd.DataFrame({"age": abilities + np.random.default_rng(1).normal(size=300)})
    model = om.Biclustering(3, 3, ability="continuous")
    fit = model.fit(answers, covariates=ages)
    assert fit.parameters.loc["covariate_effect", "lower"].item() > 0
    pd.testing.assert_frame_equal(fit.membership, model.fit(answers).membership, atol=1e-4)


def test_pass_rank_is_a_number_beside_class_names(tmp_path):
    simulate_test(200).answers.to_csv(tmp_path / "exam.csv", index=False)
    options = ["--ranks", "3", "--class-names", "low,middle,high", "--pass-rank", "2"]
    assert main(["rank", str(tmp_path / "exam.csv"), "--out", str(tmp_path / "out"), *options]) == 0
    assert "With a pass at rank middle" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("has_covariates", [False, True])
def test_proportions_at_weight_0_are_those_of_the_unlabelled_rows(has_covariates):
    answers, clusters = om.OrdinalMixture(2).simulate(
        1000, cutpoints=[-1, 0, 1], cluster_effect=[-0.6, 0.6], item_effect=[0] * 40
    )
    labels = clusters.where(clusters.groupby(clusters).cumcount() < clusters.map({1: 80, 2: 20}))
    covariates = pd.DataFrame({"site": answers.index % 2}) if has_covariates else None
    fit = om.OrdinalMixture(unlabelled_weight=0).fit(answers, labels=labels, covariates=covariates)
    expected = clusters[labels.isna()].eq(1).mean()
    assert fit.proportions[1] == pytest.approx(expected, abs=0.06)
