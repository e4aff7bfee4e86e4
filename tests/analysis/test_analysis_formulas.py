"""Every table against a slow, literal statement of its formula."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ordmix as om
from ordmix.analysis.items import compute_profile_indices
from ordmix.analysis.person_fit import compute_person_fit


@pytest.fixture(scope="module")
def binary():
    answers, _ = om.LatentRank(4).simulate(400, n_items=10)
    return answers, om.LatentRank(4, monotone=False).fit(answers, method="gtm")


@pytest.fixture(scope="module")
def mixed():
    """Two to four categories, a fifth blank."""
    answers, _ = om.LatentRank(3).simulate(300, n_items=6, n_categories=4)
    answers = answers.clip(upper=[1, 2, 3, 1, 2, 3], axis=1)
    answers = answers.mask(np.random.default_rng(1).random(answers.shape) < 0.2).dropna(how="all")
    return answers, om.LatentRank(3, ability="discrete").fit(answers)


def test_person_columns(mixed):
    answers, fit = mixed
    table = fit.person_table()
    assert list(table) == [
        *["rank", "p_1", "p_2", "p_3", "probability", "rank_up_odds", "rank_down_odds"],
        *["total_score", "n_answered", "person_fit", "unlikely_pattern", "few_answers"],
        *["expected_rank", "p_at_least_2", "p_at_least_3"],
    ]
    assert_allclose(table["total_score"], answers.sum(axis=1))
    assert_allclose(table["n_answered"], answers.count(axis=1))
    for person, p in fit.membership.iterrows():
        rank = p.idxmax()
        odds = [p.get(rank + step, np.nan) / p[rank] for step in (1, -1)]
        found = table.loc[person, ["rank", "probability", "rank_up_odds", "rank_down_odds"]]
        assert_allclose(found.to_numpy(float), [rank, p.max(), *odds])


def test_person_fit_against_the_enumerated_patterns():
    rng = np.random.default_rng(0)
    table = rng.dirichlet([4, 4, 4], (5, 2)).swapaxes(1, 2)
    scores, membership = np.tile([0.0, 1.0, 3.0], (5, 1)), np.array([[0.3, 0.7]])
    answered = [0, 1, 3, 4]
    patterns = np.array(list(product(range(3), repeat=4)))
    total, expected = scores[answered, patterns].sum(axis=1), 0.0
    for r in range(2):
        p = table[answered, patterns, r].prod(axis=1)
        line = np.polyfit(total, np.log(p), 1, w=np.sqrt(p))
        residual = np.log(p) - np.polyval(line, total)
        z = residual / np.sqrt(p @ residual**2)
        skew = p @ z**3
        expected += membership[0, r] * (6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)
    codes = np.insert(patterns, 2, -1, axis=1)
    assert_allclose(
        compute_person_fit(codes, membership.repeat(81, axis=0), table, scores), expected
    )


def test_classical_statistics(binary):
    answers, fit = binary
    table = fit.item_table()
    assert_allclose(table["classical_difficulty"], answers.mean())
    rest = answers.rsub(answers.sum(axis=1), axis=0)
    assert_allclose(table["item_rest_correlation"], answers.corrwith(rest))


def test_classical_statistics_with_blanks(mixed):
    answers, fit = mixed
    table, centred = fit.item_table(), answers - answers.mean()
    assert_allclose(table["n_answered"], answers.count())
    assert_allclose(table["classical_difficulty"], answers.mean() / answers.max())
    expected = [answers[item].corr(centred.drop(columns=item).mean(axis=1)) for item in answers]
    assert_allclose(table["item_rest_correlation"], expected)


def test_profile_indices():
    compute_indices = pd.DataFrame(compute_profile_indices(np.array([[0.2, 0.1, 0.55, 0.9, 0.85]])))
    assert_allclose(compute_indices.iloc[0], [2, 0.45, 3, 0.55, 0.5, -0.15])


def test_graded_indices_use_the_share_of_the_range():
    answers, _ = om.LatentRank(3).simulate(300, n_items=5, n_categories=5)
    fit = om.LatentRank(3).fit(answers + 1)
    table = fit.item_table()
    assert_allclose(table.filter(like="expected_"), fit.item_profiles)
    assert_allclose(table["steepest_rise"], fit.item_profiles.diff(axis=1).max(axis=1) / 4)


def test_misfit(mixed):
    answers, fit = mixed
    for item in answers:
        counts = fit.membership.groupby(answers[item]).sum()
        gaps = (counts / counts.sum()).to_numpy() - fit.profiles.loc[item].to_numpy()
        expected = np.sqrt(np.average((gaps**2).mean(axis=0), weights=counts.sum()))
        assert fit.item_table()["misfit"][item] == pytest.approx(expected)


def test_fit_indices(binary):
    answers, fit = binary
    score, n = answers.sum(axis=1), len(answers)
    trace = 2 * 0.85 + 4 * 0.85 / 1.85

    def compute_indices(x, df, x0, df0):
        shortfalls = [
            x / x0,
            (x / df) / (x0 / df0),
            (x - df) / (x0 - df),
            (x / df - 1) / (x0 / df0 - 1),
            (x - df) / (x0 - df0),
        ]
        rmsea = np.sqrt(max(x - df, 0) / (df * (n - 1)))
        return [x, df, x0, df0, *(1 - np.clip(shortfalls, 0, 1)), rmsea]

    terms = []
    for item, u in answers.items():
        by_rank = stats.bernoulli.logpmf(u.to_numpy()[:, None], fit.item_profiles.loc[item])
        model = (fit.membership.to_numpy() * by_rank).sum()
        benchmark = stats.bernoulli.logpmf(u, u.groupby(score).transform("mean")).sum()
        null, groups = stats.bernoulli.logpmf(u, u.mean()).sum(), score.nunique()
        terms.append([2 * (benchmark - model), groups - trace, 2 * (benchmark - null), groups - 1])
    assert_allclose(
        fit.fit_indices().loc[:, "chi_square":], [compute_indices(*row) for row in terms]
    )
    assert_allclose(fit.overall_fit()["chi_square":], compute_indices(*np.sum(terms, axis=0)))


def test_mixture_degrees_of_freedom_use_its_parameter_count():
    answers, _ = om.LatentRank(3).simulate(300, n_items=6, n_categories=3)
    fit = om.OrdinalMixture(3, effects="cluster + item").fit(answers)
    overall, cutpoints, proportions = fit.overall_fit(), 6 * 2, 2
    spent = overall["null_df"] + cutpoints - overall["df"]
    assert spent == pytest.approx(fit.n_parameters - proportions)


def test_local_dependence(mixed):
    answers, fit = mixed
    table, residuals, variances, pooled = fit.local_dependence(), {}, {}, {}
    for item, x in answers.items():
        m = fit.membership[x.notna()]
        means = m.mul(x.dropna(), axis=0).sum() / m.sum()
        residuals[item] = x.to_numpy()[:, None] - means.to_numpy()
        squares = (fit.membership * residuals[item] ** 2).sum()
        variances[item], pooled[item] = fit.membership @ (squares / m.sum()), squares.sum() / len(m)
    assert len(table) == 15
    for a, b in combinations(answers, 2):
        s = (fit.membership * residuals[a] * residuals[b]).dropna().sum(axis=1)
        z = s.sum() / np.sqrt(max((s**2).sum(), (variances[a] * variances[b])[s.index].sum()))
        expected = [len(s), s.mean() / np.sqrt(pooled[a] * pooled[b]), z, 2 * stats.norm.sf(abs(z))]
        assert_allclose(table.loc[(a, b)].to_numpy(float)[:4], expected)


def test_distances(mixed):
    answers, fit = mixed
    boundaries, squares = fit.boundary_profiles, []
    for item, x in answers.items():
        v = boundaries.loc[item]
        u = x.to_numpy()[:, None] >= v.index.to_numpy()
        mean = ((v.to_numpy() - u[:, :, None]) ** 2).mean(axis=1)
        squares.append(np.where(x.notna().to_numpy()[:, None], mean, np.nan))
    expected = np.nanmean(squares, axis=0)
    assert_allclose(fit.distances(), expected)
    assert_allclose(fit.distances(answers.iloc[:5, ::-1]), expected[:5])
    assert fit.distance_ranks().tolist() == (expected.argmin(axis=1) + 1).tolist()


def test_equal_distances_give_the_lower_rank():
    profiles = {"a": [0.3, 0.7], "b": [0.3, 0.7]}
    answers = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]})
    fit = om.LatentRank(2, anchors=profiles).fit(answers)
    assert fit.distance_ranks().tolist() == [1, 1, 1, 2]


def test_score_table_and_rank_correlation(mixed):
    answers, fit = mixed
    score, ranks = answers.sum(axis=1), fit.assignments.astype(int)
    assert_allclose(fit.score_by_class(), pd.crosstab(score, ranks))
    assert fit.rank_correlation == pytest.approx(stats.spearmanr(score, ranks).statistic)


@pytest.mark.parametrize(
    ("second", "expected"),
    [([0.4, 0.4], (True, True)), ([0.5, 0.4], (True, False)), ([0.9, 0.1], (False, False))],
)
def test_alignment(second, expected):
    answers = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]})
    fit = om.LatentRank(2, monotone=False, anchors={"a": [0.3, 0.7], "b": second}).fit(answers)
    assert (fit.alignment.weak, fit.alignment.strong) == expected
    assert any("out of order" in sentence for sentence in fit.findings()) != expected[0]
