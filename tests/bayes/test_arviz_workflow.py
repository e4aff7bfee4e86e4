"""ArviZ's workflow runs on `to_arviz`, for every model that can be sampled."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.cases import BINARY, select_first_labels, simulate_covariates, simulate_survey

import ordmix as om
from ordmix.analysis import arviz_export

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning"),
    pytest.mark.filterwarnings("ignore:Estimated shape parameter"),
    pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated"),
]
QUICK = {"draws": 100, "chains": 2, "tune": 100}
ANSWERS, TRUTH = simulate_survey(120, (2, 2, 3, 3, 3, 3), blank=0.05)
LABELS, COVARIATES = {"labels": select_first_labels(TRUTH, 0.3)}, simulate_covariates(TRUTH)
MIXED = om.Responses(ANSWERS, nominal=["Q3"])
MODELS = {
    "discrete ranks": (om.LatentRank(3, ability="discrete"), ANSWERS, {}),
    "continuous ranks": (
        om.LatentRank(3, ability="continuous"),
        ANSWERS,
        {"covariates": COVARIATES},
    ),
    "blocks": (om.LatentRank(3, ability="discrete", item_blocks=[["Q1", "Q2"]]), ANSWERS, {}),
    "clusters": (om.OrdinalMixture(3), ANSWERS, LABELS),
    "mixed items": (om.OrdinalMixture(2), MIXED, {}),
    "classes": (om.LatentClass(2), ANSWERS, {"covariates": COVARIATES}),
    "fields": (om.Biclustering(2, 2), simulate_survey(120, BINARY)[0], {}),
}


@pytest.fixture(scope="module")
def post():
    return om.LatentRank(3, ability="discrete").sample(ANSWERS, **LABELS, **QUICK)


@pytest.mark.parametrize("name", MODELS)
def test_arviz_workflow_runs(name):
    model, answers, roles = MODELS[name]
    post = model.sample(answers, **roles, **QUICK)
    tree = post.to_arviz()
    assert set(arviz_export.GROUPS) <= set(tree.children)

    loo = az.loo(tree)
    assert_allclose(loo.elpd_i, post.loo().elpd_i)
    comparison = az.compare({"arviz": loo, "ordmix": post.loo()}, round_to="none")
    assert_allclose(comparison["elpd_diff"].astype(float), 0, atol=1e-8)
    profile = {dim: tree.posterior[dim][:1] for dim in tree.posterior["profiles"].dims[2:-1]}
    sensitivity = az.psense_summary(tree, var_names="profiles", coords=profile)
    assert (sensitivity["likelihood"] > 0).all()
    assert ("total_score" in tree.observed_data) == (name != "classes")
    variable = "answers" if name == "classes" else "total_score"
    checked = tree.sel(item="Q4") if name == "classes" else tree
    observed, replicated = checked.observed_data[variable], checked.posterior_predictive[variable]
    assert abs(replicated.mean() - observed.mean()) < 0.1 * observed.std()
    assert ((tree.prior_predictive["answers"] < 0) >= (tree.observed_data["answers"] < 0)).all()
    assert tree.prior["profiles"].std("draw").mean() > tree.posterior["profiles"].std("draw").mean()
    az.plot_ppc_rootogram(checked, var_names=variable)
    az.plot_prior_posterior(tree, var_names="profiles", coords=profile)
    plt.close("all")

    imported = om.Posterior.from_pymc(model.to_pymc(answers, **roles), post.idata)
    assert_allclose(imported.membership, post.membership, atol=1e-9)


def test_prior_group_has_the_stated_priors():
    prior = om.MixturePrior(cluster_effect=0.5, cutpoint=2, proportions=4)
    model = om.OrdinalMixture(2, effects="cluster", prior=prior)
    tree = model.sample(ANSWERS[["Q1", "Q2"]], draws=500, chains=2).to_arviz("prior")
    deviations = [tree.prior[name].std() for name in ("cluster_effect", "cutpoint", "proportions")]
    assert_allclose(deviations, [0.5 / np.sqrt(2), 2, 1 / 6], rtol=0.1)
    assert "log_likelihood" not in tree.children


def test_frequency_weights_equal_repeated_rows():
    model, counts = om.LatentRank(2, ability="discrete"), np.arange(120) % 3
    weighted = model.sample(ANSWERS, weights=counts, **QUICK)
    repeated = model.sample(ANSWERS.loc[ANSWERS.index.repeat(counts)].to_numpy(), **QUICK)
    tree = weighted.to_arviz()
    assert tree.posterior_predictive.sizes["person"] == counts.sum()
    assert az.loo(tree).elpd == pytest.approx(weighted.loo().elpd)
    assert weighted.loo().elpd == pytest.approx(repeated.loo().elpd)


def test_sampling_weights_have_no_log_likelihood():
    model = om.LatentRank(2, ability="discrete")
    post = model.sample(ANSWERS, weights=np.linspace(0.5, 2, 120), **QUICK)
    assert set(arviz_export.GROUPS) - set(post.to_arviz().children) == {"log_likelihood"}
    with pytest.raises(ValueError, match="whole numbers"):
        post.to_arviz("log_likelihood")


def test_subsampled_loo_is_marked_cached_and_comparable():
    post = om.LatentRank(3, ability="discrete").sample(simulate_survey(200, (3,) * 8)[0], **QUICK)
    full, subsampled = post.loo(), post.loo(max_patterns=100)
    assert "Subsampled" in str(subsampled)
    assert "Subsampled" not in str(full)
    assert subsampled.subsample_size == subsampled.pareto_k.count() < 200
    assert abs(subsampled.elpd - full.elpd) < 4 * subsampled.subsampling_se < 1
    assert post.loo() is full
    trees = {"subsampled": subsampled, "tree": post.to_arviz("log_likelihood")}
    assert az.compare(trees)["dse"].max() < 0.2


def test_thinning_keeps_groups_aligned(post, monkeypatch):
    full, thinned = post.to_arviz("log_likelihood"), post.to_arviz(max_draws=70)
    assert thinned.posterior["draw"].values.tolist() == list(range(0, 100, 3))
    for name in "posterior", "log_likelihood", "sample_stats":
        assert (
            thinned[name].to_dataset().equals(full[name].to_dataset().isel(draw=slice(0, 100, 3)))
        )

    monkeypatch.setattr(arviz_export, "_DEFAULT_BYTES", 8 * 120 * 100)
    with pytest.raises(MemoryError, match="`max_draws`"):
        post.to_arviz("log_likelihood")
    monkeypatch.setattr(arviz_export, "_MIN_THINNED_DRAWS", 100)
    with pytest.warns(om.OrdmixWarning, match="keeps 100"):
        assert post.to_arviz("log_likelihood").log_likelihood.sizes["draw"] == 50


def test_loaded_posterior_exports_the_same_tree(post, tmp_path):
    post.save(tmp_path / "posterior.nc")
    loaded, expected = om.load(tmp_path / "posterior.nc").to_arviz(), post.to_arviz()
    for name in arviz_export.GROUPS:
        assert loaded[name].to_dataset().equals(expected[name].to_dataset())


@pytest.mark.parametrize("arguments", [{"groups": ["predictions"]}, {"max_draws": 1}])
def test_invalid_export_argument_raises(post, arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}`"):
        post.to_arviz(**arguments)
