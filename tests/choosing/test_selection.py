"""Choosing between models."""

import warnings

import numpy as np
import pandas as pd
import pytest

import ordmix as om
from ordmix.selection import select_upwards


def build_rank_models(*counts, **options):
    return [om.LatentRank(n, **options) for n in counts]


def simulate_separated_classes(n_classes, n_people=500, seed=0):
    """Three-category answers of classes three logits apart."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n_people)
    latent = 3 * (truth[:, None] - (n_classes - 1) / 2) + np.linspace(-1.5, 1.5, 10)
    codes = np.digitize(latent + rng.logistic(size=latent.shape), [-1, 1])
    return pd.DataFrame(codes).add_prefix("Q"), pd.Series(truth + 1)


@pytest.mark.parametrize("family", [om.LatentRank, om.OrdinalMixture])
@pytest.mark.parametrize("n_true", [1, 2, 3])
def test_the_true_count_is_found(family, n_true):
    data, _ = simulate_separated_classes(n_true)
    selection = om.select([family(n) for n in range(1, 5)], data)
    assert selection.best.model == family(n_true)
    assert selection.note is None
    upwards = select_upwards(family(7), data)
    assert upwards.best.model == family(n_true)
    assert upwards.table["n_classes"].tolist() == list(range(1, n_true + 4))


def test_the_table_follows_the_formulas():
    data, _ = simulate_separated_classes(2, 300)
    data.iloc[0] = np.nan
    selection = om.select(build_rank_models(3, 1, 2, ability="discrete"), data)
    assert selection.table.index.tolist() == ["3 ranks", "1 rank", "2 ranks"]
    assert selection.table["best"].tolist() == [False, False, True]
    for fit, row in zip(selection.fits, selection.table.itertuples(), strict=True):
        alone, membership = fit.model.fit(data), fit.membership.dropna().to_numpy()
        d, n, deviance = 10 * 2 * row.n_classes, 299, -2 * alone.score(data).sum()
        entropy = -(membership * np.log(membership)).sum()
        assert row.n_parameters == d
        assert row.log_likelihood == alone.log_likelihood
        assert row.aic == pytest.approx(deviance + 2 * d)
        assert row.aicc == pytest.approx(deviance + 2 * d * n / (n - d - 1))
        assert row.bic == pytest.approx(deviance + d * np.log(n))
        assert row.icl == pytest.approx(row.bic + 2 * entropy)
        assert row.smallest_class == pytest.approx(membership.mean(axis=0).min())


@pytest.mark.parametrize("criterion", ["bic", "aic", "aicc", "icl", "cv"])
def test_lowest_criterion_is_selected(criterion):
    data, _ = om.LatentRank(5).simulate(600, n_items=15)
    selection = om.select(build_rank_models(1, 2, 3, 4, 5), data, criterion=criterion)
    table = selection.table
    assert selection.best.model.n_ranks == table.loc[table[criterion].idxmin(), "n_classes"]
    assert ("cv" in table) == (criterion == "cv")


def test_note_reports_selection_of_largest_count():
    data, _ = simulate_separated_classes(3)
    for selection in (
        om.select(build_rank_models(2, 1), data),
        select_upwards(om.LatentRank(1), data, last=2),
    ):
        assert "most ranks tried, 2" in selection.note
        assert selection.note in repr(selection)
        assert selection.note in selection._repr_html_()
    links = [om.OrdinalMixture(3, link=link) for link in ("proportional-odds", "stereotype")]
    assert om.select(links, data, n_starts=1).note is None


def test_model_names_are_unique():
    models = [om.OrdinalMixture(2), om.OrdinalMixture(2, effects="cluster")]
    models += [
        *build_rank_models(2, 2),
        om.LatentRank(2, monotone=False, prior=om.RankPrior(smoothing=2)),
    ]
    assert om.select(
        models, simulate_separated_classes(2, 100)[0], n_starts=1
    ).table.index.tolist() == [
        "2 clusters, cluster * item",
        "2 clusters, cluster",
        "2 ranks, monotone",
        "2 ranks, monotone (2)",
        "2 ranks, not monotone, prior smoothing 2",
    ]


def test_only_best_fit_emits_warnings():
    data = simulate_separated_classes(1, 200)[0].iloc[:, :2].assign(empty=np.nan)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        selection = om.select(build_rank_models(1, 2, 6), data)
    assert [warning.category for warning in caught] == [om.DataWarning]
    assert caught[0].filename == __file__
    assert any(isinstance(w, om.IdentificationWarning) for w in selection.fits[-1].warnings)


def test_upwards_starts_where_the_labels_allow():
    data, truth = simulate_separated_classes(3)
    some = truth.where(truth.index < 60)
    words = some.map({1: "low", 3: "high"})
    by_cluster = select_upwards(om.OrdinalMixture(1), data, labels=words)
    assert by_cluster.table["n_classes"].iloc[0] == 2
    assert by_cluster.best.model.n_clusters == 3
    by_rank = select_upwards(om.LatentRank(1), data, labels=some.where(some != 2))
    assert by_rank.table["n_classes"].iloc[0] == 3
    settled = select_upwards(om.OrdinalMixture(1), data, labels=truth)
    assert settled.table["n_classes"].tolist() == [3]
    assert settled.note is None


@pytest.mark.parametrize("method", ["ml", "gtm", "som"])
def test_other_methods_select_too(method):
    selection = select_upwards(
        om.LatentRank(1), simulate_separated_classes(3, 80)[0], last=3, method=method
    )
    assert [fit.method for fit in selection.fits] == [method] * 3
    assert selection.best.model.n_ranks > 1


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "`models`"),
        (om.LatentRank(2), {}, "`models`"),
        ([2, 3], {}, "A model is"),
        (build_rank_models(2), {"criterion": "dic"}, "`criterion`"),
        (build_rank_models(2), {"n_folds": 3}, "`n_folds` has no effect"),
        (build_rank_models(2), {"criterion": "cv", "n_folds": 1}, "`n_folds`"),
        (build_rank_models(2), {"criterion": "cv", "n_folds": 41}, "only 40 people"),
        (build_rank_models(2), {"n_jobs": 0}, "`n_jobs`"),
        ([om.OrdinalMixture(2)], {"method": "som"}, "`method`"),
        (
            build_rank_models(2) + build_rank_models(2, random_labels=True),
            {"labels": [1, None] * 20},
            "`random_labels`",
        ),
    ],
)
def test_bad_arguments_are_named(models, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        om.select(models, simulate_separated_classes(2, 40)[0], **options)
