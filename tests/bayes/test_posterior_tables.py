"""A posterior's tables against literal computations on its draws, and its comparisons."""

import pickle
from functools import partial
from itertools import combinations
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import mixture
from oracles.cases import (
    RAGGED,
    Mixture,
    build_anchor_table,
    select_first_labels,
    simulate_covariates,
    simulate_survey,
)
from scipy.stats import entropy

import ordmix as om

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")]
Ranks = partial(om.LatentRank, ability="discrete", item_blocks=None)
QUICK = {"draws": 100, "chains": 2, "tune": 100}
ANSWERS, TRUTH = simulate_survey(150, RAGGED, blank=0.1)
LABELS = select_first_labels(TRUTH)


@pytest.fixture(scope="module")
def post():
    return Ranks(3, proportions="estimated").sample(ANSWERS, labels=LABELS, **QUICK)


def get_tables(post):
    return post.idata.posterior["profiles"].to_numpy().reshape(-1, *post.profiles.shape)


def score_each_draw(post, answers, labels=None, proportions=None):
    """(draw, person) log-likelihoods and (draw, person, class) memberships."""
    if proportions is None:
        proportions = post.idata.posterior["proportions"].to_numpy().reshape(-1, len(post.classes))
    index, classes = post.profiles.index, post.classes
    draws = [
        mixture.score_rows(pd.DataFrame(table, index, classes), own, answers, labels)
        for table, own in zip(get_tables(post), proportions, strict=True)
    ]
    return (np.array(part) for part in zip(*draws, strict=True))


@pytest.mark.parametrize("new", [False, True])
def test_membership_summary_equals_literal_computation(post, new):
    answers = simulate_survey(40, RAGGED, blank=0.2, seed=5)[0] if new else ANSWERS
    logs, draws = score_each_draw(post, answers, None if new else LABELS)
    table = post.membership_summary(answers if new else None, prob=0.8)
    mean = draws.mean(axis=0)
    best = mean.argmax(axis=1)
    assigned_draws = draws[:, np.arange(len(best)), best]

    assert table["rank"].tolist() == (best + 1).tolist()
    assert_allclose(table[["p_1", "p_2", "p_3"]], mean, atol=1e-12)
    expected = {
        "probability": mean.max(axis=1),
        "lower": np.quantile(assigned_draws, 0.1, axis=0),
        "upper": np.quantile(assigned_draws, 0.9, axis=0),
        "win_share": (draws.argmax(axis=2) == best).mean(axis=0),
        "entropy": entropy(mean, axis=1),
        "parameter_entropy": entropy(mean, axis=1) - entropy(draws, axis=2).mean(axis=0),
        "p_at_least_2": mean[:, 1] + mean[:, 2],
        "p_at_least_3": mean[:, 2],
    }
    for column, values in expected.items():
        assert_allclose(table[column], values, atol=1e-10, err_msg=column)
    subsets = [ranks for size in (1, 2, 3) for ranks in combinations((1, 2, 3), size)]
    for p, found in zip(mean, table["credible_set"], strict=True):
        mass = {ranks: sum(p[r - 1] for r in ranks) for ranks in subsets}
        sufficient_sets = [ranks for ranks in subsets if mass[ranks] >= 0.8]
        assert found == min(sufficient_sets, key=lambda ranks: (len(ranks), -mass[ranks]))
    if new:
        assert_allclose(post.predict(answers), mean, atol=1e-12)
        assert_allclose(post.score(answers), np.log(np.exp(logs).mean(axis=0)))


def test_covariates_enter_every_draws_memberships():
    age = simulate_covariates(TRUTH)[["age"]]
    post = Mixture(2, effects="cluster").sample(ANSWERS, covariates=age, **QUICK)
    draws = (
        post.idata.posterior.to_dataset().stack(sample=["chain", "draw"]).transpose("sample", ...)
    )
    odds = draws["baseline_proportions"].to_numpy()[:, None] * np.exp(
        (age - age.mean()).to_numpy() @ draws["covariate_effect"].to_numpy()
    )
    proportions = odds / odds.sum(axis=2, keepdims=True)
    _, membership = score_each_draw(post, ANSWERS, proportions=proportions)
    assert_allclose(post.membership, membership.mean(axis=0), atol=1e-10)
    assert_allclose(post.proportions, proportions.mean(axis=(0, 1)), atol=1e-10)


def test_classification_table_counts_unlabelled_rows(post):
    for result in post, post.fit:
        p = result.membership[LABELS.isna()].to_numpy()
        expected = [p[p.argmax(axis=1) == r].sum(axis=0) for r in range(3)]
        assert_allclose(result.classification_table, np.transpose(expected))
        assert result.accuracy == pytest.approx(p.max(axis=1).mean())
        assert result.relative_entropy == pytest.approx(1 - entropy(p, axis=1).mean() / np.log(3))


def test_bands_are_quantiles_of_each_draws_profiles(post):
    draws, codes = get_tables(post), post.profiles.index.get_level_values("category").to_numpy()
    totals = np.einsum("dkr,k->dr", draws, codes)[:, None]
    for kind, values in ("category", draws), ("test", totals):
        bands = post.profile_bands(kind, prob=0.5)
        assert_allclose([bands["lower"], bands["upper"]], np.quantile(values, [0.25, 0.75], axis=0))
    assert post.profile_bands("boundary").index.equals(post.boundary_profiles.index)
    assert post.profile_bands("item").index.equals(post.item_profiles.index)


def test_empty_row_has_no_class_and_no_elpd_term():
    answers = ANSWERS.reindex(range(-1, 150))
    post = Ranks(2).sample(answers, **QUICK)
    assert post.membership_summary().isna().all(axis=1).tolist() == [True] + [False] * 150
    assert post.loo().n_data_points == post.waic().n_data_points == 150


def test_loo_accepts_rows_of_anchored_items():
    """No draw changes their likelihood, so leaving them out changes nothing."""
    answers = ANSWERS.copy()
    answers.iloc[:5] = [1, 2, np.nan, np.nan, np.nan]
    post = Ranks(3, anchors=build_anchor_table()).sample(answers, **QUICK)
    loo = post.loo()
    assert_allclose(loo.elpd_i[:5], post.fit.score(answers)[:5])
    assert not (loo.pareto_k[:5] > loo.good_k).any()


def test_subsampled_loo_is_close_to_full_loo():
    post = Ranks(3).sample(simulate_survey(600, (3,) * 8)[0], **QUICK)
    full, subsampled = post.loo(), post.loo(max_patterns=100)
    assert subsampled.elpd == pytest.approx(full.elpd, abs=0.5)
    assert subsampled.pareto_k.isnull().any()


def test_compare_prefers_the_generating_model_across_families():
    answers, _ = Mixture(2, effects="cluster + item").simulate(
        400, cutpoints=[-1, 1], cluster_effect=[-1.2, 1.2], item_effect=[-1, -0.5, 0, 0.5, 1]
    )
    models = {
        "no items": Mixture(2, effects="cluster"),
        "true": Mixture(2, effects="cluster + item"),
        "one rank": Ranks(1),
    }
    posteriors = {name: model.sample(answers, **QUICK) for name, model in models.items()}
    for criterion in "loo", "waic":
        table = om.compare(posteriors, criterion)
        assert table.index[0] == "true"
        assert table.loc["one rank", "elpd"] == getattr(posteriors["one rank"], criterion)().elpd


@pytest.mark.parametrize(
    ("difference", "answers", "roles"),
    [
        ("people", ANSWERS[:-1], {"labels": LABELS[:-1]}),
        ("items", ANSWERS.iloc[:, 1:], {"labels": LABELS}),
        ("answers", ANSWERS.assign(Q1=1 - ANSWERS["Q1"]), {"labels": LABELS}),
        ("labels", ANSWERS, {}),
        ("weights", ANSWERS, {"labels": LABELS, "weights": np.full(150, 2)}),
    ],
)
def test_compare_rejects_different_data(post, difference, answers, roles):
    other = Ranks(3).sample(answers, **roles, draws=20, chains=1, tune=20)
    with pytest.raises(ValueError, match=f"different {difference}"):
        om.compare({"one": post, "other": other})


def test_predictive_checks_describe_the_data_and_find_a_copied_item():
    answers, _ = simulate_survey(400, (3,) * 8, blank=0.05)
    answers["copy"] = answers["Q1"].where(answers.index % 3 > 0, answers["Q2"])
    checks = Ranks(3).sample(answers, **QUICK).predictive_checks(100)
    totals = answers.sum(axis=1).value_counts(normalize=True)
    assert_allclose(checks.scores["observed"], totals.reindex(checks.scores.index, fill_value=0))
    proportions = answers["Q3"].value_counts(normalize=True).sort_index()
    assert_allclose(checks.categories.loc["Q3", "observed"], proportions)
    correlations = answers.corr()
    assert_allclose(checks.pairs["observed"], [correlations.loc[p] for p in checks.pairs.index])
    assert checks.pairs.eval("observed - expected").idxmax() == ("Q1", "copy")
    assert checks.pairs.loc[("Q1", "copy"), "p_value"] == 0
    assert checks.categories["p_value"].between(0.02, 0.98).all()


def test_text_codes_reversed_items_and_ids_round_trip(tmp_path):
    words = ["low", "middling", "high"]
    answers, truth = simulate_survey(100)
    answers = answers.assign(Q2=2 - answers["Q2"]).map(words.__getitem__).rename("{:03}".format)
    data = om.Responses(answers, categories=words, reverse=["Q2"])
    labels = select_first_labels(truth).map({1: "ill", 3: "well"}).to_numpy()
    post = Mixture(3, effects="cluster + item").sample(data, labels=labels, **QUICK)
    mean = post.idata.posterior["profiles"].mean(["chain", "draw"])
    assert_allclose(mean.sel(item="Q2", category="low"), post.profiles.loc["Q2", "low"])
    assert post.profiles.loc[("Q2", "low"), "well"] > post.profiles.loc[("Q2", "low"), "ill"]

    post.save(tmp_path / "posterior.nc")
    for other in om.load(tmp_path / "posterior.nc"), pickle.loads(pickle.dumps(post)):
        assert other.membership_summary().equals(post.membership_summary())
        assert other.predict(answers).equals(post.predict(answers))


@pytest.mark.parametrize(
    "ids",
    [pd.MultiIndex.from_product([range(75), ["a", "b"]]), pd.date_range("2020", periods=150)],
    ids=["two levels", "dates"],
)
def test_any_index_round_trips(ids, tmp_path):
    post = Ranks(2).sample(ANSWERS.set_axis(ids), draws=20, chains=1, tune=20)
    post.save(tmp_path / "posterior.nc")
    assert om.load(tmp_path / "posterior.nc").membership.equals(post.membership)


def test_truncated_or_foreign_file_raises(post, tmp_path):
    path = tmp_path / "posterior.nc"
    post.save(path)
    content = path.read_bytes()
    for length in 10, len(content) // 2, len(content) - 1:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged"):
            om.load(path)
    post.idata.to_netcdf(tmp_path / "plain.nc")
    with pytest.raises(ValueError, match="not a saved ordmix model"):
        om.load(tmp_path / "plain.nc")


def test_format_1_posterior_loads():
    """The file was written by release 0.1.0. Never write it again: add one for a new format."""
    post = om.load(Path(__file__).with_name("posterior-format-1.nc"))
    answers, labels = simulate_survey(30, n_classes=2)
    labels = select_first_labels(labels).map({1: "ill", 2: "well"})
    assert post.model == Mixture(2, effects="cluster")
    _, draws = score_each_draw(post, answers, labels)
    assert_allclose(post.membership, draws.mean(axis=0))
    assert np.isfinite(post.waic().elpd)
    assert az.loo(post.to_arviz()).elpd == pytest.approx(post.loo().elpd)
