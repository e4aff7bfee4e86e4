import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy.stats import spearmanr

import ordmix as om
from ordmix import plots
from ordmix.charts.style import BLUE, measure_text_width, truncate_text

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error:Glyph", "ignore::ordmix.OrdmixWarning"
)


def render_figure(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return figure


def get_curves(figure):
    return np.array([line.get_ydata() for axes in figure.axes for line in axes.lines])


def get_bar_heights(axes):
    return [bar.get_height() for bar in axes.patches]


def get_panel_values(figure):
    return np.array([get_bar_heights(axes) or axes.lines[0].get_ydata() for axes in figure.axes])


def get_all_series(figure):
    grouped = [each.datavalues for axes in figure.axes for each in axes.containers]
    return np.array(grouped) if grouped else get_curves(figure)


def get_whiskers(axes):
    return np.array(axes.collections[0].get_segments())[:, :, 1]


def test_plotted_values_equal_result_tables(any_result):
    result, ids = any_result, [0, 3, 6]  # in one case these have weight 0, and 3 has no answers
    np.testing.assert_allclose(
        get_all_series(render_figure(plots.category_profiles(result))), result.profiles
    )
    np.testing.assert_allclose(get_panel_values(plots.distribution(result)).T, result.distribution)
    plotted = get_panel_values(render_figure(plots.membership_profiles(result, ids)))
    np.testing.assert_allclose(plotted, result.membership.loc[ids], atol=1e-12)
    plotted = get_panel_values(plots.distance_profiles(result, ids))
    np.testing.assert_allclose(plotted, result.distances().loc[ids])
    shades = plots.classification_table(result).axes[0].images[0].get_array()
    table = result.classification_table
    np.testing.assert_allclose(shades * table.sum(axis=1).to_numpy()[:, None], table, atol=1e-9)
    if result.coding.nominal:
        for plot in plots.item_profiles, plots.score_by_class:
            with pytest.raises(ValueError, match=r"no (total )?score"):
                plot(result)
        return
    np.testing.assert_allclose(get_panel_values(plots.item_profiles(result)), result.item_profiles)
    plotted = get_all_series(plots.boundary_profiles(result))
    np.testing.assert_allclose(plotted, result.boundary_profiles)
    np.testing.assert_allclose(get_panel_values(plots.test_profile(result))[0], result.test_profile)
    for plot in plots.score_by_class, plots.distance_ranks:
        columns = plot(result).axes[0].collections[0].get_offsets()[:, 0]
        assert set(columns) == set(np.flatnonzero(result.distribution["assigned"]))


def test_titles_show_spearman_correlation(case):
    fit = case("ranks")
    others = {
        plots.score_by_class: fit.responses.total_score,
        plots.distance_ranks: fit.distance_ranks().to_numpy(int),
    }
    for plot, other in others.items():
        rho = spearmanr(fit.assignments.to_numpy(int), other).statistic
        assert render_figure(plot(fit)).axes[0].get_title() == f"Rank correlation {rho:.3f}"


def test_key_series_is_thick_blue_line(case):
    (axes,) = render_figure(plots.distractors(case("keyed"), "Q2")).axes
    assert np.argmax([line.get_linewidth() for line in axes.lines]) == 1  # B, of A, B and C
    colours = [line.get_color() for line in axes.lines]
    assert [colour == BLUE for colour in colours] == [False, True, False]
    np.testing.assert_allclose(sum(line.get_ydata() for line in axes.lines), 1)


def test_error_bars_and_true_values(case):
    fit = case("some labels")
    truth = pd.Series({("cluster_effect", "low"): -9.0})
    (axes,) = render_figure(plots.parameters(fit, "cluster_effect", truth=truth)).axes
    table = fit.parameters.loc["cluster_effect"]
    assert [label.get_text() for label in axes.get_yticklabels()] == table.index.tolist()
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])
    np.testing.assert_array_equal(axes.lines[-1].get_xdata() == -9, table.index == "low")


def test_long_parameter_table_plots_every_row():
    index = pd.MultiIndex.from_tuples([("a" if i < 7 else "b", f"n{i}") for i in range(150)])
    table = pd.DataFrame({"estimate": np.arange(150.0), "lower": np.nan, "upper": np.nan}, index)
    plotted = [x for axes in plots.parameters(table).axes for x in axes.lines[1].get_xdata()]
    assert plotted == list(range(150))


def test_measurements_match_people_by_id(case):
    fit = case("ranks")
    data = pd.DataFrame({"weight": 10.0 * fit.assignments.astype(int)}).iloc[::-1]
    np.testing.assert_allclose(
        get_curves(render_figure(plots.measurements(fit, data))), [[10, 20, 30]]
    )


def test_selection_curve_marks_best_model():
    answers, _ = om.LatentRank(2).simulate(300)
    selection = om.select([om.LatentRank(n) for n in (3, 1, 2)], answers, n_starts=1)
    figure = render_figure(plots.selection_curve(selection))
    bic, best = (line.get_ydata() for line in figure.axes[0].lines)
    assert [axes.get_ylabel()[:3] for axes in figure.axes] == ["BIC", "AIC", "ICL"]
    np.testing.assert_allclose(bic, [selection.fits[i].bic for i in (1, 2, 0)])
    np.testing.assert_allclose(best, [np.nan, bic[1], np.nan])


@pytest.mark.slow
def test_posterior_plots_show_credible_intervals(case):
    post = case("posterior")
    scores = np.einsum("dkr,k->dr", post._state.scorer.table[:, 1], [0, 1, 2])
    (axes,) = plots.item_profiles(post, "Q2", prob=0.5).axes
    np.testing.assert_allclose(
        get_whiskers(axes).T, np.quantile(scores, [0.25, 0.75], 0), atol=0.01
    )

    summary = post.membership_summary().loc[150]
    (axes,) = plots.membership_profiles(post, 150).axes
    interval = get_whiskers(axes)[post.classes.get_loc(summary["cluster"])]
    np.testing.assert_allclose(interval, [summary["lower"], summary["upper"]])

    lower, upper = get_whiskers(plots.distribution(post).axes[1]).T
    assert post.distribution["expected"].between(lower, upper, inclusive="neither").all()
    assert len(plots.category_profiles(post, "Q1").axes[0].collections) == 3
    scores, _, pairs = render_figure(plots.predictive_checks(post, prob=0.2)).axes
    checks = post.predictive_checks(prob=0.2)
    inside, outside = (line.get_ydata() for line in scores.lines[1:])
    assert np.nansum([inside, outside]) == pytest.approx(1)
    missed = checks.scores.eval("observed < lower - 1e-12 or observed > upper + 1e-12")
    np.testing.assert_array_equal(np.isfinite(outside), missed)
    assert pairs.get_xlim() == pairs.get_ylim()
    worst = checks.pairs.eval("abs(observed - expected)").idxmax()
    assert [text.get_text() for text in pairs.texts] == [" and ".join(worst)]


def test_cluster_bars_do_not_overlap_and_start_at_labelled_tick():
    answers, classes = om.LatentRank(3).simulate(200, n_items=2, n_categories=10)
    labels = classes.map({1: "healthy", 2: "middling", 3: "unhealthy"})
    fit = om.OrdinalMixture(3).fit(answers + 1, labels=labels, n_starts=1)
    axes = plots.item_profiles(fit).axes[0]
    assert axes.get_yticks()[0] == axes.get_ylim()[0] == 1
    assert {label.get_rotation() for label in axes.get_xticklabels()} == {0}
    figure = plots.boundary_profiles(fit, "Q1")
    edges = np.sort([bar.get_x() for bar in figure.axes[0].patches])
    assert np.diff(edges).min() == pytest.approx(figure.axes[0].patches[0].get_width())
    assert [text.get_text() for text in figure.legends[0].get_texts()][-2:] == ["9 or above", "10"]


def test_dollar_signs_are_not_mathtext_and_rcparams_are_unchanged():
    import matplotlib.pyplot as plt

    names = ["$a^^b$", r"$\oops$", "_x"]  # as mathematics, two of these cannot be drawn
    answers, classes = om.LatentRank(3).simulate(90, n_items=3, n_categories=3)
    answers = answers.map(names.__getitem__).set_axis(names, axis=1)
    answers.index = [f"$^^{i}$" for i in range(90)]
    data = om.read_responses(answers, categories=names, labels=[names[c - 1] for c in classes])
    fit, before = om.OrdinalMixture(3).fit(data, n_starts=1), dict(dict.items(mpl.rcParams))
    figures = [
        plots.category_profiles(fit),
        plots.membership_profiles(fit, answers.index[:2]),
        plots.distance_ranks(fit),
        plots.classification_table(fit),
        plots.parameters(fit),
    ]
    for figure in figures:
        assert set(names) <= {text.get_text() for text in render_figure(figure).findobj(Text)}
    assert [text.get_text() for text in figures[0].legends[0].get_texts()] == names
    assert dict(dict.items(mpl.rcParams)) == before
    assert plt.get_fignums() == []


def test_truncated_titles_are_distinct_and_do_not_overlap():
    answers, _ = om.LatentRank(2).simulate(100, n_items=20)
    answers.columns = [f"How satisfied were you with the service in week {j}" for j in range(20)]
    figure = plots.item_profiles(om.LatentRank(2).fit(answers, n_starts=1))
    figure.draw_without_rendering()
    boxes = [axes.title.get_window_extent() for axes in figure.axes]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert len({axes.get_title() for axes in figure.axes}) == 20
    assert measure_text_width(truncate_text("問" * 40, 20)) <= 20


@pytest.mark.parametrize(
    ("plot", "arguments", "error", "message"),
    [
        (plots.item_profiles, ["Q9"], ValueError, "no item 'Q9'"),
        (plots.item_profiles, [["Q1"] * 401], ValueError, "Name some in `items`"),
        (plots.membership_profiles, [["ann"]], ValueError, "`people` has 'ann'"),
        (plots.distractors, [], ValueError, "`key`"),
        (plots.measurements, [], ValueError, "as `data`"),
        (plots.parameters, ["slope"], ValueError, "`names` has 'slope'"),
        (plots.predictive_checks, [], TypeError, "`sample`"),
    ],
)
def test_invalid_argument_error_names_remedy(plot, arguments, error, message, case):
    with pytest.raises(error, match=message):
        plot(case("ranks"), *arguments)


@pytest.mark.slow
def test_notebook_displays_figure_once():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    sources = [
        "import ordmix as om; m = om.LatentRank(2); fit = m.fit(m.simulate(50).answers)",
        "om.plots.test_profile(fit)",
        "import matplotlib.pyplot as plt; plt.plot([1, 2]);",
        "om.plots.test_profile(fit)",
        "figure = om.plots.test_profile(fit)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.execute(notebook)
    images = [sum("image/png" in o.get("data", {}) for o in c.outputs) for c in notebook.cells]
    assert images == [0, 1, 1, 1, 0]
