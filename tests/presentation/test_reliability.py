import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from presentation.exams import draw_answers, fit_exam, mask_booklets, simulate_answers
from presentation.markup import extract_section
from scipy.special import expit

import ordmix as om
from ordmix.analysis.reliability import compute_alpha
from ordmix.inference.kernels.patterns import pack_patterns

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ordmix.OrdmixWarning")


def compute_textbook_alpha(scores):
    count = scores.shape[1]
    return count / (count - 1) * (1 - scores.var(axis=0).sum() / scores.sum(axis=1).var())


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 8))
def test_alpha_equals_textbook_formula_on_repeated_rows(seed, item_count):
    rng, values = np.random.default_rng(seed), np.array([1, 2, 5])
    codes = np.digitize(rng.normal(size=(40, 1)) + rng.normal(size=(40, item_count)), [-0.5, 0.7])
    weights = rng.integers(1, 4, len(codes))
    coding = om.read_responses(values[codes], categories=values.tolist()).coding
    alpha = compute_alpha(coding, pack_patterns(codes, coding.n_categories, weights))
    assert alpha == pytest.approx(compute_textbook_alpha(values[codes].repeat(weights, axis=0)))


def test_alpha_and_accuracy_are_those_of_the_fit():
    fit = fit_exam()
    values = fit.compute_reliability()
    assert values.index.tolist() == ["alpha", "marginal", "accuracy", "consistency"]
    assert values["alpha"] == pytest.approx(compute_textbook_alpha(fit.responses.codes))
    assert values["accuracy"] == fit.accuracy


@pytest.mark.parametrize("design", ["complete", "booklets", "blocks"])
def test_consistency_matches_simulated_retest(design):
    rng = np.random.default_rng(2)
    abilities = rng.normal(size=3000)

    def draw_sitting(count):
        answers = draw_answers(np.tile(abilities, count), rng).reset_index(drop=True)
        if design == "blocks":  # four items repeat another nine times in ten
            for item in "Q8", "Q9", "Q10", "Q11":
                answers[item] = answers["Q7"].where(rng.random(len(answers)) < 0.9, answers[item])
        return mask_booklets(answers) if design == "booklets" else answers

    fit = om.LatentRank(4).fit(draw_sitting(1))
    first = np.tile(fit.assignments.to_numpy(int), 8)
    second = fit.predict(draw_sitting(8)).to_numpy().argmax(axis=1) + 1
    stated = fit.compute_reliability(pass_rank=3)
    assert stated["consistency"] == pytest.approx((first == second).mean(), abs=0.02)
    is_same = (first >= 3) == (second >= 3)
    assert stated["pass_consistency"] == pytest.approx(is_same.mean(), abs=0.02)
    is_right = (first[:3000] >= 3) == (abilities > 0)
    assert stated["pass_accuracy"] == pytest.approx(is_right.mean(), abs=0.02)


def test_discrete_consistency_matches_enumeration():
    answers, _ = om.LatentRank(3).simulate(2000, n_items=6)
    fit = om.LatentRank(3, ability="discrete", item_blocks=None).fit(answers)
    patterns = np.array(list(itertools.product([0, 1], repeat=6)))
    profiles = fit.item_profiles.to_numpy()
    likelihoods = np.where(patterns[..., None], profiles, 1 - profiles).prod(axis=1)
    assigned_given_true = np.eye(3)[likelihoods.argmax(axis=1)].T @ likelihoods
    expected = (assigned_given_true**2).sum(axis=0) @ fit.membership.mean()
    assert fit.compute_reliability()["consistency"] == pytest.approx(expected, abs=0.01)


def test_information_and_marginal_match_generating_model():
    rng = np.random.default_rng(3)
    abilities = np.sort(rng.normal(size=6000))
    answers = draw_answers(abilities, rng)
    fit = om.LatentRank(3).fit(answers)
    probabilities = expit(1.4 * (abilities[:, None] - np.linspace(-2, 2, 18)))
    information = (1.4**2 * probabilities * (1 - probabilities)).sum(axis=1).reshape(3, -1)
    np.testing.assert_allclose(fit.describe_ranks()["information"], information.mean(axis=1), 0.15)
    # With equal slopes the total score is sufficient, so its group means are the posterior means.
    means = pd.Series(abilities).groupby(answers.sum(axis=1).to_numpy()).transform("mean")
    assert fit.compute_reliability()["marginal"] == pytest.approx(
        means.var() / abilities.var(), abs=0.015
    )


def test_loaded_model_keeps_reliability_of_its_booklets(tmp_path):
    fit = om.LatentRank(3).fit(mask_booklets(simulate_answers(300)))
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    pd.testing.assert_series_equal(loaded.compute_reliability(2), fit.compute_reliability(2))
    pd.testing.assert_frame_equal(loaded.describe_ranks(), fit.describe_ranks())


def test_every_result_has_probabilities_for_reliability(any_result):
    values = any_result.compute_reliability()
    assert values[["accuracy", "consistency"]].between(0, 1 + 1e-12).all()
    is_defined = any_result.classes.name == "rank" and len(any_result.classes) > 1
    assert 0 <= values["marginal"] < 1 if is_defined else np.isnan(values["marginal"])


def test_pass_rank_opens_report_and_may_be_a_class_name(render):
    fit = fit_exam().rename_classes({1: "bronze", 2: "silver", 3: "gold"})
    values = fit.compute_reliability("gold")
    pd.testing.assert_series_equal(values, fit_exam().compute_reliability(3))
    overview = extract_section(render(fit, pass_rank="gold"), "overview")
    assert f"gold, {values['pass_accuracy']:.0%} of decisions are right" in overview


@pytest.mark.parametrize(
    ("name", "pass_rank"), [("ranks", 1), ("ranks", 4), ("some labels", "high")]
)
def test_invalid_pass_rank_raises(name, pass_rank, case):
    with pytest.raises(ValueError, match="`pass_rank`"):
        case(name).compute_reliability(pass_rank)
