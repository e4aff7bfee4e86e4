"""Edge cases in shape and value, which every model must fit correctly or reject clearly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import mixture
from oracles.cases import EFFECTS, LINKS, RAGGED, select_first_labels, simulate_survey

import ordmix as om

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ordmix.OrdmixWarning")
MODELS = [
    om.LatentRank(3),
    om.LatentRank(3, proportions="estimated", monotone=False),
    om.OrdinalMixture(3, calibration=None, unlabelled_weight=1),
    om.OrdinalMixture(3, effects="cluster + item", link="stereotype", calibration=None),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=["rank", "free", "odds", "stereotype"])
families = pytest.mark.parametrize("model", MODELS[::2], ids=["rank", "cluster"])
both_methods = pytest.mark.parametrize("method", ["map", "ml"])


def assert_valid_fit(fit, answers, labels=None):
    """The fit is finite, converged, and its memberships follow from its tables."""
    logs, membership = mixture.score_rows(fit.profiles, fit.proportions, answers, labels)
    answered = answers[list(fit.coding.items)].notna().any(axis=1).to_numpy()
    assert fit.converged
    assert fit.profiles.min(axis=None) >= 0
    assert_allclose(fit.profiles.groupby("item").sum(), 1, atol=1e-9)
    if fit.ability == "continuous" or fit.item_blocks:  # items are dependent within a class
        logs, membership = fit.score(answers, labels=labels), fit.predict(answers, labels=labels)
        assert_allclose(membership[answered].sum(axis=1), 1, atol=1e-9)
    assert fit.log_likelihood == pytest.approx(logs.sum(), abs=1e-6)
    assert_allclose(fit.membership[answered], membership[answered], atol=1e-8)
    assert np.isfinite([fit.objective, fit.bic, fit.icl, fit.accuracy]).all()


@every_model
def test_fit_is_invariant_to_category_codes(model):
    answers, _ = simulate_survey(sizes=(4,) * 5, blank=0.05)
    reference = model.fit(answers)
    for codes in [1, 2, 3, 4], [-2, -1, 0, 1], [0, 10, 20, 30], ["none", "low", "high", "all"]:
        recoded = answers.map(dict(enumerate(codes)).get)
        fit = model.fit(om.Responses(recoded, categories=codes) if "low" in codes else recoded)
        assert fit.n_parameters == reference.n_parameters
        assert fit.profiles.loc["Q1"].index.tolist() == codes
        assert_allclose(fit.profiles, reference.profiles, atol=1e-12)
        assert_allclose(fit.predict(recoded), reference.membership, atol=1e-12)
        assert set(fit.simulate(500).answers["Q1"]) == set(codes)


@every_model
def test_reverse_option_restores_a_reversed_item(model):
    answers, _ = simulate_survey(sizes=(4,) * 5)
    reversed_answers = answers.assign(Q1=3 - answers["Q1"])
    fit, reference = model.fit(om.Responses(reversed_answers, reverse=["Q1"])), model.fit(answers)
    assert_allclose(fit.predict(reversed_answers), reference.membership, atol=1e-12)
    assert_allclose(fit.test_profile, reference.test_profile)
    assert fit.parameters.equals(reference.parameters)
    assert_valid_fit(fit, reversed_answers)


@every_model
@both_methods
@pytest.mark.parametrize("unused", [0, 2, 4])
def test_unused_declared_category_is_kept(model, method, unused):
    answers, _ = simulate_survey(sizes=(4,) * 5)
    reference, answers = (
        model.fit(answers, method=method, n_starts=1),
        answers + (answers >= unused),
    )
    fit = model.fit(om.Responses(answers, categories=range(5)), method=method, n_starts=1)
    assert_valid_fit(fit, answers)
    assert (fit.profiles.xs(unused, level="category") < 0.05).all(axis=None)
    assert np.isfinite(fit.score(answers.assign(Q1=unused))).all()
    if method == "ml" and "stereotype" not in repr(model):
        assert fit.log_likelihood == pytest.approx(reference.log_likelihood, abs=0.01)


@families
@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ({1: "b", 2: "a ", 3: "c"}, ["a", "b", "c"]),
        ({1: 1.0, 2: 2.0, 3: 3.0}, [1, 2, 3]),
        ({1: 0, 2: 10, 3: 20}, [0, 10, 20]),
    ],
)
def test_labels_keep_their_names_or_must_be_ranks(model, names, classes):
    answers, truth = simulate_survey()
    labels = select_first_labels(truth).map(names)
    if isinstance(model, om.LatentRank) and classes != [1, 2, 3]:
        with pytest.raises(ValueError, match="not one of the ranks"):
            model.fit(answers, labels=labels)
        return
    fit = model.fit(answers.assign(group=labels), labels="group")
    assert fit.classes.tolist() == classes
    assert_allclose(
        np.sort(fit.membership),
        np.sort(model.fit(answers, labels=select_first_labels(truth)).membership),
        atol=1e-4,
    )
    assert fit.assignments[:60].tolist() == [
        x.strip() if isinstance(x, str) else x for x in labels[:60]
    ]


@families
def test_minus_one_is_never_a_class(model):
    answers, truth = simulate_survey()
    with pytest.raises(ValueError, match="-1"):
        model.fit(answers, labels=select_first_labels(truth).fillna(-1))


@every_model
@pytest.mark.parametrize("value", [np.nan, 1])
def test_constant_item_is_dropped_with_a_warning(model, value):
    answers, _ = simulate_survey()
    with pytest.warns(om.DataWarning, match="constant"):
        fit = model.fit(answers.assign(constant=value))
    assert_allclose(fit.membership, model.fit(answers).membership, atol=0.02)


@every_model
def test_booklets_use_every_answer(model):
    answers, truth = simulate_survey(600, (3,) * 18)
    answers = answers.mask(np.arange(600)[:, None] % 3 == np.arange(18) // 6)
    fit = model.fit(answers)
    assert_valid_fit(fit, answers)
    assert fit.n_people == 600
    assert (fit.assignments == truth).mean() > 0.85


@families
def test_twenty_people_and_two_thousand_items(model):
    answers, truth = simulate_survey(20, (2,) * 2_000, gap=1)
    fit = model.fit(answers, progress=False)
    assert_valid_fit(fit, answers)
    assert fit.assignments.tolist() == truth.tolist()


@every_model
@both_methods
def test_default_tolerance_is_sufficient(model, method):
    answers, _ = simulate_survey(1_000, (2,) * 6, gap=1.2)
    fit = model.fit(answers, method=method, n_starts=1)
    tight = model.fit(answers, method=method, n_starts=1, tolerance=1e-15, max_iterations=20_000)
    assert tight.log_likelihood - fit.log_likelihood < 0.01
    assert np.abs(tight.membership - fit.membership).mean(axis=None) < 0.005


@every_model
@both_methods
@pytest.mark.parametrize("end", [0, 2])
def test_floor_and_ceiling_effects(model, method, end):
    answers, _ = simulate_survey(sizes=(3,) * 10)
    answers.iloc[::2] = end
    fit = model.fit(answers, method=method, n_starts=4)
    assert_valid_fit(fit, answers)
    assert (fit.assignments[::2] == end + 1).all()


def test_an_empty_class_is_reported():
    answers = pd.DataFrame([[0] * 30, [1] * 30] * 50)
    with pytest.warns(om.IdentificationWarning, match="empty"):
        om.LatentRank(3, proportions="estimated").fit(answers, labels=[1, 3] * 49 + [None] * 2)


@pytest.mark.parametrize(
    ("model", "method"),
    [(om.LatentRank(1), "ml"), (om.LatentRank(1), "gtm")]
    + [(om.OrdinalMixture(1, link=link), "ml") for link in LINKS],
)
def test_one_class_is_the_independence_model(model, method):
    answers, _ = simulate_survey(sizes=RAGGED, blank=0.1)
    fit = model.fit(answers, method=method)
    counts = [answers[item].value_counts() for item in answers]
    assert fit.log_likelihood == pytest.approx(sum(n @ np.log(n / n.sum()) for n in counts))
    assert fit.n_parameters == sum(RAGGED) - len(RAGGED)
    assert (fit.assignments == 1).all()


@every_model
@both_methods
def test_one_item_fits_with_a_warning(model, method):
    answers, _ = simulate_survey(sizes=(4,))
    with pytest.warns(om.IdentificationWarning, match="not identified"):
        fit = model.fit(answers, method=method)
    assert_valid_fit(fit, answers)


@pytest.mark.parametrize("method", ["map", "ml", "gtm", om.SOM(epochs=20)], ids=str)
def test_twenty_ranks(method):
    answers, truth = simulate_survey(300, (2, 3, 5) * 5, n_classes=20, gap=0.3, blank=0.1)
    one_start = {"n_starts": 1} if method in ("map", "ml") else {}
    fit = om.LatentRank(20).fit(answers, method=method, **one_start)
    assert_valid_fit(fit, answers)
    assert (np.diff(fit.boundary_profiles) >= -1e-10).all()
    assert np.corrcoef(fit.assignments.to_numpy(float), truth)[0, 1] > 0.85


@every_model
@both_methods
def test_thirty_categories(model, method):
    answers, truth = simulate_survey(400, (30, 30, 30, 30, 2, 30))
    fit = model.fit(answers, method=method, n_starts=1)
    assert_valid_fit(fit, answers)
    assert (fit.assignments == truth).mean() > 0.6


@families
def test_unscorable_answers_raise_value_error(model):
    answers, _ = simulate_survey()
    fit = model.fit(answers)
    with pytest.raises(ValueError, match=r"(?s)Q2.*7|7.*Q2"):
        fit.predict(answers.assign(Q2=7))
    with pytest.raises(ValueError, match="Q2"):
        fit.predict(answers.drop(columns="Q2"))
    absent = fit.predict(answers.drop(columns="Q2"), absent="missing")
    assert absent.equals(fit.predict(answers.assign(Q2=np.nan)))


@families
def test_ids_remain_aligned_with_rows(model):
    answers, _ = simulate_survey()
    ids = ["007", "NA", *(f"p{i}" for i in range(298))]
    fit = model.fit(om.Responses(answers.assign(who=ids), id_column="who"))
    assert fit.membership.index.tolist() == fit.assignments.index.tolist() == ids
    assert_allclose(fit.membership, model.fit(answers).membership)


@families
def test_skipped_answers_can_count_as_wrong(model):
    answers, _ = simulate_survey(sizes=(2,) * 8, blank=0.1)
    fit = model.fit(om.Responses(answers, skipped="wrong"))
    assert_allclose(fit.predict(answers), model.fit(answers.fillna(0)).membership, atol=1e-9)


@families
def test_simulated_measurements_score_as_their_categories(model):
    answers, _ = simulate_survey(sizes=(3,) * 8)
    lengths = 100 + 10 * answers + np.random.default_rng(0).random(answers.shape)
    fit = model.fit(om.Responses(lengths, quantiles=3))
    simulated, truth = fit.simulate(500)
    assert (fit.predict(simulated).idxmax(axis=1) == truth).mean() > 0.75


@pytest.mark.parametrize(
    ("model", "arguments", "name"),
    [
        (MODELS[0], {"starts": 3}, "starts"),
        (MODELS[0], {"method": "em"}, "method"),
        (MODELS[2], {"method": "som"}, "method"),
        (MODELS[0], {"method": "gtm", "n_starts": 3}, "n_starts"),
        (MODELS[0], {"method": "som", "tolerance": 0.1}, "tolerance"),
        (MODELS[0], {"method": "som", "labels": [1] * 300}, "labels"),
        (MODELS[0], {"method": "som", "weights": [0.5, 1.5] * 150}, "weights"),
        (MODELS[0], {"method": "gtm", "covariates": np.arange(300.0)[:, None]}, "covariates"),
        (MODELS[1], {"method": "gtm"}, "proportions"),
        (om.LatentRank(3, prior=om.RankPrior(smoothing=9)), {"method": "ml"}, "prior"),
        (MODELS[0], {"n_starts": 0}, "n_starts"),
        (MODELS[0], {"tolerance": -1}, "tolerance"),
        (MODELS[2], {"labels": ["a", "b", "c", "d"] * 75}, "labels"),
        (MODELS[2], {"labels": ["a", "b"] * 150}, "labels"),
    ],
)
def test_invalid_or_unused_argument_raises(model, arguments, name):
    with pytest.raises((TypeError, ValueError), match=name):
        model.fit(simulate_survey()[0], **arguments)


any_model = st.builds(
    om.LatentRank,
    st.integers(1, 10),
    monotone=st.booleans(),
    proportions=st.sampled_from(["equal", "estimated"]),
) | st.builds(
    om.OrdinalMixture,
    st.integers(1, 4),
    calibration=st.none(),
    link=st.sampled_from(LINKS),
    effects=st.sampled_from(EFFECTS),
    cutpoints=st.sampled_from(["auto", "shared", "item"]),
)


@settings(max_examples=100, report_multiple_bugs=False)
@given(any_model, st.sampled_from(["map", "ml"]), st.integers(0, 2**30))
def test_any_small_table_gives_a_valid_fit(model, method, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 6, rng.integers(1, 7))
    answers, _ = simulate_survey(
        rng.integers(2, 40), sizes, 2, rng.choice([0, 0.4]), seed, rng.choice([0, 9])
    )
    assume((answers.nunique() > 1).all())
    used = {item: sorted(answers[item].dropna().unique()) for item in answers}
    data = om.Responses(answers, categories=range(5) if seed % 2 else used)
    fit = model.fit(data, method=method, n_starts=2)
    assert_valid_fit(fit, answers)
    assert (np.diff(fit.history) >= 0).all()


@settings(max_examples=60, report_multiple_bugs=False)
@given(st.integers(1, 4), st.sampled_from(["map", "ml"]), st.integers(0, 2**30))
def test_any_small_nominal_table_gives_a_valid_fit_and_tables(class_count, method, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 6, rng.integers(1, 7))
    answers, _ = simulate_survey(
        rng.integers(2, 40), sizes, 2, rng.choice([0, 0.4]), seed, rng.choice([0, 9])
    )
    assume((answers.nunique() > 1).all())
    is_mixed = len(sizes) > 1 and seed % 3 == 0
    model = (om.OrdinalMixture if is_mixed else om.LatentClass)(class_count, calibration=None)
    design = {"psu": np.arange(len(answers)) % 4} if seed % 5 == 0 else {}
    data = om.Responses(
        answers, categories=range(5), nominal=["Q1"] if is_mixed else True, **design
    )
    fit = model.fit(data, method=method, n_starts=2)
    assert_valid_fit(fit, answers)
    assert fit.compute_goodness_of_fit(0)["p_value"].dropna().between(0, 1).all()
    profiles = fit.estimate_profiles().dropna()
    assert profiles["estimate"].between(profiles["lower"], profiles["upper"]).all()
    assert fit.local_dependence()["p_value"].dropna().between(0, 1).all()
