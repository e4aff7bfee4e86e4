"""The invariance test finds planted effects and keeps its level; split items differ by group."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import ordmix as om
from ordmix.analysis.invariance import flag_by_holm


def test_shifted_item_is_flagged_alone_with_its_size(fit_classes, study):
    is_shifted = (study.columns["group"] == "c").to_numpy()
    # Two classes of three have a probability of 0.15 on item E.
    shifts = 0.3 * np.outer(is_shifted & (study.classes < 2), np.arange(6) == 4)
    table = fit_classes(study.draw_answers(study.classes, shifts)).check_invariance(is_shifted)
    assert table.index[table["flagged"]].tolist() == ["E"]
    assert table.loc["E", "effect_size"] == pytest.approx(0.18, abs=0.06)


def test_effect_that_cancels_over_classes_is_nonuniform(fit_classes, study):
    groups = np.arange(len(study.classes)) % 2
    shifts = 0.4 * np.outer(groups * (1 - study.classes), np.arange(6) == 0)
    table = fit_classes(study.draw_answers(study.classes, shifts)).check_invariance(groups)
    assert table.loc["A", "flagged"]
    assert table.loc["A", "nonuniform_p_value"] < 1e-6 < table.loc["A", "uniform_p_value"]


def test_p_values_are_uniform_for_groups_that_differ_only_in_class(fit, study):
    p_values = np.array(
        [
            fit.check_invariance(study.classes + study.rng.normal(size=len(study.classes)) > 1).loc[
                :, "p_value"
            ]
            for _ in range(40)
        ]
    )
    assert 0.01 <= np.mean(p_values < 0.05) <= 0.10
    assert 0.42 <= p_values.mean() <= 0.58


def test_item_effects_of_psus_are_not_taken_for_group_effects(fit_classes, study):
    schools = np.arange(len(study.classes)) % 30
    school_effects = np.repeat([-0.15, 0.15], 15)
    answers = study.draw_answers(study.classes, school_effects[schools, None] * (np.arange(6) == 0))
    plain, clustered = (fit_classes(om.Responses(answers, psu=psu)) for psu in (None, schools))
    groupings = [study.rng.permutation(30)[schools] % 2 for _ in range(40)]
    rates = [
        np.mean([f.check_invariance(g).loc["A", "uniform_p_value"] < 0.05 for g in groupings])
        for f in (plain, clustered)
    ]
    assert rates[1] <= 0.1 < 0.2 <= rates[0]


def test_order_of_nominal_codes_changes_nothing(fit_classes, study):
    answers = study.answers.assign(
        G=(study.classes + study.rng.choice(4, 1_500, p=[0.5, 0.2, 0.2, 0.1])) % 4
    )
    recoded = answers.assign(G=np.array([2, 0, 3, 1])[answers["G"]])
    first, second = (
        fit_classes(frame).check_invariance(study.columns["group"]) for frame in (answers, recoded)
    )
    assert_allclose(
        first[["effect_size", "p_value"]], second[["effect_size", "p_value"]], atol=1e-4
    )


def test_graded_item_in_a_block_is_tested_by_itself():
    rng = np.random.default_rng(0)
    groups, ability = np.arange(2_000) % 2, rng.normal(size=2_000)
    logits = 1.5 * (ability + 0.4 * groups)[:, None] + rng.logistic(size=(2_000, 12))
    logits[:, :2] += 2 * rng.normal(size=(2_000, 1))
    logits[:, 0] -= 1.5 * groups
    answers = pd.DataFrame(np.digitize(logits, [-1, 1])).add_prefix("q")
    table = om.LatentRank(5, item_blocks=[["q0", "q1"]]).fit(answers).check_invariance(groups)
    assert table.index[table["flagged"]].tolist() == ["q0"]
    assert table.loc["q0", "highest_group"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_flags_equal_holms_procedure(seed):
    from statsmodels.stats.multitest import multipletests

    p_values = expit(np.random.default_rng(seed).normal(-5, 1.5, 12))
    flagged = flag_by_holm(np.append(p_values, np.nan))
    assert flagged.tolist() == [*multipletests(p_values, 0.05, "holm")[0], False]


def test_splitting_every_item_equals_a_fit_for_each_group(study):
    model, groups = om.LatentClass(2), study.columns["group"]
    split = model.fit(om.split_items(study.answers, study.answers.columns, groups), method="ml")
    separate = [model.fit(rows, method="ml") for _, rows in study.answers.groupby(groups)]
    assert split.log_likelihood == pytest.approx(sum(f.log_likelihood for f in separate), abs=1e-3)
    assert split.n_parameters == sum(fit.n_parameters for fit in separate)


def test_copies_keep_the_key_and_are_not_shown_to_other_groups():
    frame = pd.DataFrame({"a": list("ABAB"), "b": ["A", None, "B", "A"], "site": list("xxyy")})
    data = om.Responses(frame, key=["A", "A"], skipped="wrong", keep_columns="site")
    split = om.split_items(data, "b", "site")
    assert split.codes.tolist() == [[1, 1, -1], [0, 0, -1], [1, -1, 0], [0, -1, 1]]
    assert split.coding.key["b[site=y]"] == "A"
    assert split.n_skipped.tolist() == [0, 1, 0, 0]
    with pytest.raises(ValueError, match="`groups` is missing in 1 row"):
        om.split_items(data, "b", ["x", "x", None, "y"])
