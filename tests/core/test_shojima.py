"""The latent rank model against its paper, and its M-step against other solvers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import hooks, shojima
from oracles.cases import BINARY, RAGGED, simulate_survey
from scipy.optimize import LinearConstraint, isotonic_regression, minimize

import ordmix as om


def to_category_numbers(answers):
    return answers.fillna(-1).to_numpy(int)


def build_reference_matrix(fit):
    return [fit.boundary_profiles.loc[item].to_numpy() for item in fit.coding.items]


@pytest.mark.parametrize("winner", ["likelihood", "distance"])
@pytest.mark.parametrize("monotone", [True, False])
@pytest.mark.parametrize(
    ("sizes", "n_ranks", "blank"), [(BINARY, 3, 0), (RAGGED, 4, 0.15), ((2, 3) * 10, 10, 0.1)]
)
def test_som_matches_oracle(winner, monotone, sizes, n_ranks, blank):
    answers, _ = simulate_survey(60, sizes, blank=blank)
    model = om.LatentRank(n_ranks, monotone=monotone)
    fit = model.fit(answers, method=om.SOM(epochs=6, winner=winner), random_seed=3)
    epochs = hooks.list_som_epochs(model, answers, 6, seed=3)
    for rows in epochs:
        assert sorted(rows.tolist()) == sorted(to_category_numbers(answers).tolist())
    expected = np.vstack(shojima.run_som(epochs, sizes, n_ranks, winner, monotone))
    assert_allclose(fit.boundary_profiles, expected, atol=1e-10)


def test_som_uses_custom_schedule():
    answers, model = simulate_survey(60, RAGGED)[0], om.LatentRank(5)
    som = om.SOM(epochs=4, learning_rate=0.3, first_width=2, last_width=0.4)
    epochs = hooks.list_som_epochs(model, answers, 4, seed=0)
    expected = shojima.run_som(epochs, RAGGED, 5, "likelihood", True, 0.3, 2, 0.4)
    assert_allclose(
        model.fit(answers, method=som).boundary_profiles, np.vstack(expected), atol=1e-10
    )


@pytest.mark.parametrize(("sizes", "epochs"), [(BINARY, 100), (RAGGED, 500)])
def test_som_defaults_match_paper(sizes, epochs):
    answers, model = simulate_survey(80, sizes)[0], om.LatentRank(3)
    spelt_out = om.SOM(epochs=epochs, learning_rate=0.1, first_width=10, last_width=1)
    default = model.fit(answers, method="som").profiles
    assert default.equals(model.fit(answers, method=spelt_out).profiles)
    assert not default.equals(model.fit(answers, method="som", random_seed=1).profiles)


@pytest.mark.parametrize("monotone", [True, False])
@pytest.mark.parametrize(("sizes", "n_ranks"), [((2,) * 12, 3), (RAGGED, 6), ((2,) * 12, 11)])
def test_gtm_matches_oracle(sizes, n_ranks, monotone):
    answers, _ = simulate_survey(200, sizes, blank=0.1)
    fit = om.LatentRank(n_ranks, monotone=monotone).fit(answers, method="gtm", tolerance=1e-13)
    expected = shojima.run_gtm(
        to_category_numbers(answers), sizes, n_ranks, monotone, len(fit.history) + 100
    )
    assert fit.converged
    assert_allclose(fit.boundary_profiles, np.vstack(expected), atol=1e-6)
    per_boundary = {3: 2.7947, 6: 4.7673}.get(n_ranks, shojima.build_rank_filter(n_ranks).trace())
    assert fit.n_parameters == pytest.approx(per_boundary * (sum(sizes) - len(sizes)), rel=1e-4)


@pytest.mark.parametrize("method", ["map", "ml", "som", "gtm"])
@pytest.mark.parametrize("sizes", [BINARY, RAGGED])
def test_ranks_memberships_and_profiles_follow_the_papers_equations(method, sizes):
    answers, _ = simulate_survey(150, sizes, blank=0.1)
    fit = om.LatentRank(3, ability="discrete", item_blocks=None).fit(answers, method=method)
    V = build_reference_matrix(fit)
    likelihoods = np.exp(
        [shojima.compute_log_likelihoods(V, x) for x in to_category_numbers(answers)]
    )
    membership = likelihoods / likelihoods.sum(axis=1, keepdims=True)  # eq. 25, 26
    ranks = (membership > membership.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)  # eq. 21

    assert_allclose(fit.membership, membership, atol=1e-9)
    assert fit.assignments.tolist() == (ranks + 1).tolist()
    assert fit.log_likelihood == pytest.approx(np.log(likelihoods.mean(axis=1)).sum())
    assert_allclose(
        fit.profiles, np.vstack([shojima.compute_pi(v) for v in V]), atol=1e-12
    )  # eq. 8
    assert_allclose(fit.distribution["expected"], membership.sum(axis=0))  # eq. 28
    assert fit.distribution["assigned"].tolist() == np.bincount(ranks, minlength=3).tolist()
    assert_allclose(fit.item_profiles, [v.sum(axis=0) for v in V])
    assert_allclose(fit.test_profile, np.vstack(V).sum(axis=0))
    assert (np.diff(np.vstack(V)) >= -1e-12).all()


def test_tie_assigns_lowest_rank():
    anchors = {"a": [0.2, 0.8], "b": [0.2, 0.8]}
    answers = pd.DataFrame({"a": [0, 1, 1, 0], "b": [1, 0, 1, 0]})
    fit = om.LatentRank(2, anchors=anchors).fit(answers)
    assert fit.assignments.tolist() == [1, 1, 2, 1]


def test_free_ranks_are_sorted_by_expected_score():
    answers, _ = simulate_survey(400, (3,) * 10, n_classes=4)
    for seed in range(3):
        fit = om.LatentRank(4, monotone=False).fit(answers, random_seed=seed)
        assert fit.test_profile.is_monotonic_increasing


def m_step(counts, **options):
    """With every rank known, a fit is one M-step on the (category, rank) counts."""
    category, rank = np.indices(counts.shape).reshape(2, -1)
    answers = om.Responses(pd.DataFrame({"Q": category}))
    fit = om.LatentRank(counts.shape[1], ability="discrete").fit(
        answers, labels=rank + 1, weights=counts.ravel(), n_starts=1, **options
    )
    return fit.profiles.to_numpy()


def draw_tables(n_categories, least):
    shapes = st.tuples(n_categories, st.integers(2, 6))
    return st.tuples(shapes, st.integers(0, 2**30)).map(
        lambda drawn: np.maximum(np.random.default_rng(drawn[1]).integers(-8, 40, drawn[0]), least)
    )


@pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")
@settings(max_examples=40)
@given(draw_tables(st.just(2), least=0).filter(lambda counts: counts.sum(axis=0).all()))
def test_the_binary_m_step_pools_adjacent_violators(counts):
    totals = counts.sum(axis=0)
    expected = isotonic_regression(counts[1] / totals, weights=totals).x
    assert_allclose(m_step(counts, method="ml")[1], expected, atol=2e-4)


@settings(max_examples=25)
@given(draw_tables(st.integers(3, 5), least=1))
def test_the_graded_m_step_is_the_constrained_maximum(counts):
    n_categories, n_ranks = counts.shape
    at_least = np.triu(np.ones((n_categories, n_categories)))[1:]
    rises = np.kron(at_least, np.diff(np.eye(n_ranks), axis=0))
    sums = np.kron(np.ones(n_categories), np.eye(n_ranks))
    weights = counts.ravel() / counts.sum()
    solved = minimize(
        lambda p: (-weights @ np.log(p), -weights / p),
        np.full(counts.size, 1 / n_categories),
        jac=True,
        method="SLSQP",
        bounds=[(1e-6, 1)] * counts.size,
        constraints=[LinearConstraint(rises, 0, np.inf), LinearConstraint(sums, 1, 1)],
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    ours = m_step(counts, method="ml").ravel()
    assert (rises @ ours >= -1e-12).all()
    assert -weights @ np.log(ours) <= solved.fun + 1e-7
    assert_allclose(ours, solved.x, atol=1e-3)
