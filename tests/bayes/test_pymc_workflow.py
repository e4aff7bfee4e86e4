"""PyMC's functions work on `to_pymc`, and `from_pymc` takes their draws back."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from oracles import mixture
from oracles.cases import RAGGED, Mixture, select_first_labels, simulate_survey
from scipy import stats
from scipy.special import expit, softmax

import ordmix as om

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")]
QUICK = {"draws": 50, "chains": 2, "tune": 100}
MODELS = {
    "rank": (om.LatentRank(3, proportions="estimated", ability="discrete"), RAGGED),
    "cluster": (Mixture(3, effects="cluster + item"), (3,) * 5),
}
ANSWERS, TRUTH = simulate_survey(80, n_classes=2, gap=3.0)


@pytest.fixture(scope="module", params=MODELS)
def model_and_posterior(request):
    model, sizes = MODELS[request.param]
    answers, truth = simulate_survey(120, sizes, blank=0.1)
    answers, labels = answers.rename(index="p{}".format), select_first_labels(truth, 0.3).to_numpy()
    return model.to_pymc(answers, labels=labels), model.sample(answers, labels=labels, **QUICK)


@pytest.mark.usefixtures("uncompiled_graphs")
def test_find_map_equals_fit(model_and_posterior):
    pymc_model, post = model_and_posterior
    point = pm.find_MAP(
        model=pymc_model, progressbar=False, jitter=False, return_inferencedata=True
    )
    assert_allclose(
        point.posterior["profiles"].values.ravel(), post.fit.profiles.to_numpy().ravel(), atol=2e-3
    )


@pytest.mark.usefixtures("uncompiled_graphs")
def test_prior_predictive_keeps_categories_and_missing_cells(model_and_posterior):
    pymc_model, post = model_and_posterior
    prior = pm.sample_prior_predictive(30, model=pymc_model, random_seed=0)
    draws, observed = prior.prior_predictive["answers"], post.idata.observed_data["answers"]
    assert draws.dims[2:] == ("person", "item")
    assert ((draws < 0) == (observed < 0)).all()
    assert (draws.max(["chain", "draw", "person"]) == observed.max("person")).all()
    assert (prior.prior["profiles"].std("draw") > 0.01).all()


@pytest.mark.usefixtures("uncompiled_graphs")
def test_posterior_predictive_matches_item_means_and_labels(model_and_posterior):
    pymc_model, post = model_and_posterior
    result = pm.sample_posterior_predictive(
        post.idata, model=pymc_model, random_seed=0, progressbar=False
    )
    draws, observed = result.posterior_predictive["answers"], post.idata.observed_data["answers"]
    assert_allclose(draws.mean(["chain", "draw", "person"]), observed.mean("person"), atol=0.08)
    labelled_totals = draws.clip(0).sum("item").mean(["chain", "draw"])[:36]
    assert np.corrcoef(labelled_totals, observed.clip(0).sum("item")[:36])[0, 1] > 0.7


@pytest.mark.usefixtures("uncompiled_graphs")
def test_log_densities_loo_and_waic_equal_pymc(model_and_posterior):
    pymc_model, post = model_and_posterior
    idata = pm.compute_log_likelihood(post.idata.copy(), model=pymc_model, progressbar=False)
    pm.stats.compute_log_prior(idata, model=pymc_model, progressbar=False)
    exported = post.to_arviz(["log_likelihood", "log_prior"])
    assert_allclose(exported.log_likelihood["answers"], idata.log_likelihood["answers"])
    priors = (tree.log_prior.to_dataset() for tree in (exported, idata))
    assert_allclose(
        *(p.sum(set(p.dims) - {"chain", "draw"}).to_dataarray().sum("variable") for p in priors)
    )

    expected, loo = az.loo(idata, pointwise=True), post.loo()
    assert loo.elpd_i["person"].values.tolist() == post.membership.index.tolist()
    assert_allclose([loo.elpd_i, loo.pareto_k], [expected.elpd_i, expected.pareto_k], atol=1e-6)
    assert (loo.elpd, loo.se, loo.p) == pytest.approx((expected.elpd, expected.se, expected.p))
    logs = idata.log_likelihood["answers"].to_numpy().reshape(100, -1)
    waic_terms = np.log(np.exp(logs).mean(axis=0)) - logs.var(axis=0, ddof=1)
    assert_allclose(post.waic().elpd_i, waic_terms, atol=1e-9)


def test_idata_has_the_variables_and_coordinates_of_pymc(model_and_posterior):
    pymc_model, post = model_and_posterior
    posterior = post.idata.posterior
    assert set(posterior.data_vars) == {x.name for x in pymc_model.unobserved_RVs}
    for name, variable in posterior.data_vars.items():
        assert variable.dims[2:] == tuple(pymc_model.named_vars_to_dims[name])
        for dim in variable.dims[2:]:
            assert posterior[dim].values.tolist() == list(pymc_model.coords[dim])
    table = az.summary(post.idata, var_names=["proportions"], round_to="none")
    assert_allclose(table["mean"], post.proportions)


def test_from_pymc_aligns_a_switched_chain():
    model = Mixture(2, effects="cluster + item")
    post = model.sample(ANSWERS, **QUICK)
    aligned = post.idata.posterior.to_dataset()
    aligned["user_variable"] = 2 * aligned["cluster_effect"]
    switched = aligned.isel(chain=[1], cluster=[1, 0]).assign_coords(cluster=aligned["cluster"])
    draws = xr.concat([aligned.isel(chain=[0]), switched], "chain")
    idata = xr.DataTree.from_dict({"posterior": draws.copy(deep=True)})

    imported = om.Posterior.from_pymc(model.to_pymc(ANSWERS), idata)
    xr.testing.assert_allclose(imported.idata.posterior.to_dataset(), aligned)
    xr.testing.assert_equal(idata.posterior.to_dataset(), draws)
    assert_allclose(imported.membership, post.membership, atol=1e-12)
    assert_allclose(imported.parameters, post.parameters)
    assert imported.loo().elpd == pytest.approx(post.loo().elpd, abs=0.01)


def test_from_pymc_scores_a_model_without_to_pymc(tmp_path):
    rng, codes = np.random.default_rng(0), ANSWERS.clip(upper=1).to_numpy()
    with pm.Model(coords={"item": ANSWERS.columns, "person": ANSWERS.index + 100}) as pymc_model:
        correct = pm.math.sigmoid(pm.Normal("logit", shape=(5, 2)))
        table = pm.math.stack([1 - correct, correct], axis=1)
        om.ResponseMixture("y", table, [0.3, 0.7], observed=codes, dims=("person", "item"))
    logits = rng.normal([2, -1], 0.2, (2, 20, 5, 2))
    draws = {"logit": logits, "proportions": rng.random((2, 20, 7))}  # a name that ordmix also uses
    post = om.Posterior.from_pymc(pymc_model, az.from_dict({"posterior": draws}))

    success = expit(logits).reshape(40, 1, 5, 2)
    joint = np.where(codes[:, :, None], success, 1 - success).prod(axis=2) * [0.3, 0.7]
    assert_allclose(post.membership, (joint / joint.sum(axis=2, keepdims=True)).mean(axis=0))
    assert post.membership.index.equals(ANSWERS.index + 100)
    assert post.loo().n_data_points == 80
    assert_allclose(post.parameters.loc["proportion", "estimate"], [0.3, 0.7])
    post.report(tmp_path / "report.html")
    post.save(tmp_path / "posterior.nc")
    assert om.load(tmp_path / "posterior.nc").membership.equals(post.membership)


def test_hierarchical_model_recovers_school_effects(tmp_path):
    """Compiled as a user's model is, with a MultiIndex of IDs and mixed item names."""
    rng, school = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    effects = stats.norm.ppf((np.arange(12) + 0.5) / 12)
    ranks = rng.random(480) < expit(1.5 * effects[school])
    codes = (rng.random((480, 6)) < np.where(ranks, 0.85, 0.2)[:, None]).astype(float)
    codes[0] = np.nan
    ids = pd.MultiIndex.from_arrays([school, np.arange(480)])
    answers = pd.DataFrame(codes, ids, [1, "b", 3, "d", 5, "f"])
    model = om.LatentRank(2, ability="discrete", item_blocks=None)

    with pm.Model(coords={"school": range(12)}):
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread", 2), dims="school")
        probabilities = pm.math.softmax(effect[school, None] * np.array([0, 1]), axis=-1)
        pymc_model = model.to_pymc(answers, class_probabilities=probabilities)
        idata = pm.sample(150, tune=150, chains=2, cores=1, random_seed=0, progressbar=False)
    post, flat = om.Posterior.from_pymc(pymc_model, idata), model.sample(answers, **QUICK)

    draws = post.idata.posterior["effect"].to_numpy().reshape(300, 12)
    assert np.abs((draws.mean(axis=0) - 1.5 * effects) / draws.std(axis=0)).max() < 3
    assert np.corrcoef(draws.mean(axis=0), effects)[0, 1] > 0.9
    assert_allclose(post.profiles, flat.profiles, atol=0.03)
    comparison = om.compare({"flat": flat, "schools": post})
    assert comparison.loc["flat", "elpd_diff"] < -4 * comparison.loc["flat", "dse"]

    rows, tables = slice(1, None, 40), post.idata.posterior["profiles"].to_numpy()
    expected = [
        mixture.score_rows(
            pd.DataFrame(table, post.profiles.index, post.classes),
            softmax(draw[school[rows], None] * [0, 1], axis=1),
            answers[rows],
        )[1]
        for table, draw in zip(tables.reshape(300, -1, 2), draws, strict=True)
    ]
    assert_allclose(post.membership[rows], np.mean(expected, axis=0))
    assert post.predict(answers[rows]).notna().all(axis=None)
    totals = post.to_arviz().posterior_predictive["total_score"].mean(["chain", "draw"])
    assert np.corrcoef(totals, effects[school[1:]])[0, 1] > 0.9

    post.report(tmp_path / "report.html")
    post.save(tmp_path / "posterior.nc")
    assert om.load(tmp_path / "posterior.nc").membership_summary().equals(post.membership_summary())


@pytest.mark.usefixtures("uncompiled_graphs")
def test_priors_replace_variables():
    def create_item_effect(name, dims):
        return pm.ZeroSumNormal(name, pm.HalfNormal("item_spread"), dims=dims)

    priors = {
        "cutpoint_spacing": pm.StudentT.dist(nu=3),
        "proportions": pm.Dirichlet.dist([8, 2]),
        "item_effect": create_item_effect,
    }
    pymc_model = Mixture(2, effects="cluster + item").to_pymc(ANSWERS, priors=priors)
    log_density = pm.logp(pymc_model["cutpoint_spacing"], [0.5, -2]).eval()
    assert_allclose(log_density, stats.t(3).logpdf([0.5, -2]))
    log_density = pm.logp(pymc_model["proportions"], [0.6, 0.4]).eval()
    assert_allclose(log_density, stats.beta(8, 2).logpdf(0.6))
    assert pymc_model["item_spread"] in pymc_model.free_RVs
    assert np.isfinite(pymc_model.compile_logp()(pymc_model.initial_point()))


@pytest.mark.usefixtures("uncompiled_graphs")
def test_set_data_scores_other_people():
    model = Mixture(2, effects="cluster")
    pymc_model, post = model.to_pymc(ANSWERS), model.sample(ANSWERS, **QUICK)
    others = simulate_survey(7, blank=0.2, seed=3)[0]
    codes = others.fillna(-1).to_numpy(int)
    pm.set_data({"answer_codes": codes}, pymc_model, coords={"person": range(7)})
    idata = pm.compute_log_likelihood(post.idata.copy(), model=pymc_model, progressbar=False)
    likelihood = np.exp(idata.log_likelihood["answers"]).mean(["chain", "draw"])
    assert_allclose(np.log(likelihood), post.score(others))
    with pytest.raises(ValueError, match="set_data"):
        om.Posterior.from_pymc(pymc_model, idata)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"priors": {"slope": pm.Normal.dist()}}, ValueError, "'slope'.*'cluster_effect'"),
        ({"priors": {"cluster_effect": 3}}, TypeError, "pm.Normal.dist"),
        ({"class_probabilities": np.full((79, 2), 0.5)}, ValueError, r"\(79, 2\).*\(80, 2\)"),
        ({"class_probabilities": np.full((80, 2), 0.4)}, ValueError, "sum to 1"),
        ({"class_probabilities": pm.Dirichlet.dist([1, 1])}, ValueError, "another model"),
        ({"class_probabilities": [0.5, 0.5], "covariates": TRUTH * 1.5}, ValueError, "no effect"),
    ],
)
def test_invalid_extension_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        Mixture(2, effects="cluster").to_pymc(ANSWERS, **arguments)


def test_continuous_ranks_have_the_variable_boundaries():
    answers = om.LatentRank(3).simulate(200, n_items=5).answers
    post = om.LatentRank(3, ability="continuous").sample(answers, draws=50, tune=50, chains=1)
    table = az.summary(post.idata, var_names="boundaries", kind="stats", round_to="none")
    assert table.index[0] == "boundaries[Q1:1, 1]"
    assert_allclose(table["mean"], post.profiles.xs(1, level=1).to_numpy().ravel(), atol=1e-9)
