"""The sampler draws from the right distribution, and says when it may not have."""

import warnings
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import mixture
from oracles.cases import CASES, RAGGED, Mixture, build_anchor_table, simulate_survey
from scipy import stats
from scipy.special import expit

import ordmix as om

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")]
Ranks = partial(om.LatentRank, ability="discrete", item_blocks=None)
QUICK = {"draws": 100, "chains": 2, "tune": 100}


def assert_moments(draws, grid, weights):
    """The draws' means and deviations are those of the weighted grid, to Monte Carlo error."""
    for sample, values in zip(draws, grid, strict=True):
        mean = np.average(values, weights=weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert sample.mean() == pytest.approx(mean, abs=0.08 * deviation)
        assert sample.std() == pytest.approx(deviation, rel=0.07)


def test_rank_posterior_equals_quadrature():
    """The prior is `smoothing` on each gap, as a density of low, high and the middle's share."""
    anchor = np.array([0.15, 0.5, 0.85])
    counts = np.array([[9, 4], [3, 8]])  # by the answers to the anchor and to the free item
    answers = pd.DataFrame([(a, b) for a, b in np.ndindex(2, 2)], columns=["anchor", "free"])
    model = Ranks(3, anchors={"anchor": anchor}, prior=om.RankPrior(smoothing=0.7))
    post = model.sample(answers, weights=counts.ravel(), draws=2_000, chains=2)

    low, high, share = np.meshgrid(*[(np.arange(60) + 0.5) / 60] * 3)
    low, high, share = low[low < high], high[low < high], share[low < high]
    p = np.array([low, low + share * (high - low), high])
    density = np.diff(p, axis=0, prepend=0, append=1).prod(axis=0) ** 0.7
    for (a, b), count in np.ndenumerate(counts):
        density *= ((anchor if a else 1 - anchor) @ (p if b else 1 - p)) ** count
    assert_moments(post.idata.posterior["boundaries"].to_numpy().reshape(-1, 3).T, p, density)


def test_cluster_posterior_equals_quadrature():
    rows = [(0, "a", 9), (1, "a", 3), (0, "b", 2), (1, "b", 8), (0, None, 5), (1, None, 15)]
    frame = pd.DataFrame(rows, columns=["Q", "label", "count"])
    post = Mixture(2).sample(frame, labels="label", weights="count", draws=2_000, chains=2)

    line = np.linspace(-5, 5, 81)
    mu, alpha, pi = np.meshgrid(line, line, (np.arange(50) + 0.5) / 50)
    a, b, prior = expit(alpha - mu), expit(-alpha - mu), om.MixturePrior()
    density = stats.norm.pdf(mu, 0, prior.cutpoint) * (pi * (1 - pi)) ** (prior.proportions - 1)
    density *= stats.norm.pdf(alpha, 0, prior.cluster_effect / np.sqrt(2))
    for answer, label, count in rows:
        p = {"a": a, "b": b, None: pi * a + (1 - pi) * b}[label]
        density *= (p if answer else 1 - p) ** count
    names = "cutpoint", "cluster_effect", "proportions"
    draws = [post.idata.posterior[name].to_numpy()[..., 0] for name in names]
    assert_moments(draws, (mu, alpha, pi), density)


def test_proportions_of_known_ranks_are_dirichlet():
    answers, truth = simulate_survey(20, (2, 4))
    model = Ranks(3, proportions="estimated", anchors=build_anchor_table(), random_labels=True)
    post = model.sample(answers, labels=truth, draws=2_000, chains=2)
    exact = stats.dirichlet(truth.value_counts().sort_index() + model.prior.proportions)
    assert_allclose(post.proportions, exact.mean(), atol=0.008)
    assert_allclose(post.parameters["std_error"], np.sqrt(exact.var()), rtol=0.07)


@pytest.mark.parametrize("name", CASES)
def test_every_model_samples_scores_and_saves(name, tmp_path):
    model, answers, roles = CASES[name]
    post = model.sample(answers, **roles, **QUICK)
    assert post.diagnostics.r_hat < 1.25
    assert np.abs(post.profiles - post.fit.profiles).max(axis=None) < 0.12
    assert np.abs(post.membership - post.fit.membership).mean(axis=None) < 0.06
    assert_allclose(post.membership.sum(axis=1), 1)
    assert_allclose(post.profiles.groupby("item").sum(), 1)
    assert post.parameters.index.tolist() == post.fit.parameters.index.tolist()
    given = {role: roles.get(role) for role in ("labels", "covariates")}
    assert_allclose(post.predict(answers, **given), post.membership, atol=1e-12)

    post.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    assert loaded.predict(answers, **given).equals(post.predict(answers, **given))
    assert loaded.membership_summary().equals(post.membership_summary())
    assert loaded.parameters.equals(post.parameters)
    assert loaded.idata.posterior.equals(post.idata.posterior)
    assert loaded.loo().elpd == post.loo().elpd
    assert loaded.summary() == post.summary()


def test_anchors_are_constant_and_other_items_monotone():
    anchors = build_anchor_table()
    post = Ranks(3, anchors=anchors).sample(simulate_survey(sizes=RAGGED)[0], **QUICK)
    draws = post.idata.posterior["profiles"].to_numpy()
    assert (draws[:, :, :6] == anchors.to_numpy()).all()
    assert (draws[:, :, 6:].std(axis=(0, 1)) > 0).all()
    assert (post.idata.posterior["boundaries"].diff("rank") > 0).all()
    assert_allclose(post.profiles.iloc[:6], anchors, atol=1e-13, rtol=0)


def test_model_without_parameters_raises():
    with pytest.raises(ValueError, match="nothing to sample"):
        Ranks(3, anchors=build_anchor_table()).sample(simulate_survey(sizes=(2, 4))[0])


@pytest.mark.parametrize("model", [Ranks(2), Mixture(2, effects="cluster")])
def test_frequency_weights_and_seed_reproduce_draws(model):
    answers, _ = simulate_survey(100, n_classes=2)
    counts = 1 + np.arange(100) % 2
    weighted = model.sample(answers, weights=counts, **QUICK)
    repeated = model.sample(answers.loc[answers.index.repeat(counts)].to_numpy(), **QUICK)
    assert np.array_equal(weighted.profiles, repeated.profiles)
    assert (weighted.loo().elpd, weighted.loo().se) == (repeated.loo().elpd, repeated.loo().se)
    assert weighted.waic().elpd == repeated.waic().elpd
    assert np.array_equal(weighted.predictive_checks().pairs, repeated.predictive_checks().pairs)
    other = model.sample(answers, weights=counts, random_seed=1, **QUICK)
    assert not other.profiles.equals(weighted.profiles)


def test_thread_count_does_not_change_draws(monkeypatch):
    draws = []
    for thread_count in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        draws.append(Ranks(3).sample(simulate_survey()[0], **QUICK).idata.posterior.to_dataset())
    assert draws[0].equals(draws[1])


def test_switched_clusters_are_aligned_in_every_variable():
    answers, _ = simulate_survey(60, n_classes=2, gap=0.8)
    post = Mixture(2, effects="cluster").sample(answers, draws=400, chains=2)
    draws = post.idata.posterior
    effect = draws["cluster_effect"].to_numpy()
    assert (effect[..., 1] >= effect[..., 0]).mean() > 0.95
    lowest = expit(draws["cutpoint"].to_numpy()[..., :1] - effect)
    assert_allclose(draws["profiles"].sel(item="Q1", category=0), lowest)
    tables = draws["profiles"].to_numpy().reshape(800, -1, 2)
    logs = [
        mixture.score_rows(pd.DataFrame(table, post.profiles.index), proportions, answers)[0].sum()
        for table, proportions in zip(
            tables[::40], draws["proportions"].values.reshape(-1, 2)[::40], strict=True
        )
    ]
    assert np.mean(logs) > post.fit.log_likelihood - post.fit.n_parameters


def test_default_sampling_emits_no_warning():
    answers, truth = simulate_survey(400, (3,) * 8)
    with warnings.catch_warnings(action="error"):
        post = Mixture(3, effects="cluster + item").sample(answers, labels=truth[:40])
    assert post.idata.posterior.sizes["chain"] == 4
    assert post.diagnostics.r_hat <= 1.01
    assert post.diagnostics.divergences == 0
    assert_allclose(post.parameters["std_error"], post.fit.parameters["std_error"], rtol=0.2)


@pytest.mark.parametrize("sizes", [[200, 200, 201], [200, 200, 200]], ids=["lower", "as high"])
def test_unvisited_mode_warns(sizes):
    """Two clusters for three equal groups: whichever two are merged, the fit is about as good."""
    groups = pd.DataFrame(np.kron(np.eye(3, dtype=int), np.ones(4, int)))
    with pytest.warns(om.IdentificationWarning, match="several modes"):
        Mixture(2).sample(groups, weights=sizes, **QUICK)


def test_short_divergent_chains_warn():
    answers, _ = simulate_survey()
    with pytest.warns(om.ConvergenceWarning) as caught:
        post = Ranks(3).sample(answers, draws=20, tune=20, target_accept=0.02)
    text = " ".join(str(warning.message) for warning in caught)
    assert all(remedy in text for remedy in ("R-hat", "`draws`", "`target_accept`"))
    assert post.diagnostics.divergences == post.idata.sample_stats["diverging"].sum() > 0
    ess = az.ess(post.idata).to_dataset().min().to_dataarray().min()
    assert post.diagnostics.ess == pytest.approx(float(ess))


@pytest.mark.parametrize(
    "arguments",
    [{"draws": 0}, {"chains": 0}, {"tune": -1}, {"target_accept": 1}, {"method": "map"}],
)
def test_invalid_setting_raises(arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}`"):
        Ranks(2).sample(simulate_survey()[0], **arguments)
