import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from presentation.exams import FIELDS, draw_answers, fit_exam, mask_booklets, simulate_answers
from presentation.markup import extract_rows, extract_section, extract_text

import ordmix as om
from ordmix.report.spreadsheets import write_workbook

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ordmix.OrdmixWarning")


def find_first_ranks(profiles, threshold):
    return [
        next((rank for rank, value in row.items() if value >= threshold), 0)
        for _, row in profiles.iterrows()
    ]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0.05, 0.95))
def test_first_rank_is_lowest_rank_at_threshold(threshold):
    fit = fit_exam()
    table = fit.build_can_do_table(threshold)
    assert table["first_rank"].fillna(0).tolist() == find_first_ranks(fit.item_profiles, threshold)


def test_graded_item_has_row_for_each_step(case):
    fit = case("ragged")
    steps = fit.build_can_do_table(0.5, by_step=True)
    assert steps.index.tolist() == fit.boundary_profiles.index.tolist()
    assert steps["first_rank"].fillna(0).tolist() == find_first_ranks(fit.boundary_profiles, 0.5)
    top_steps = steps.groupby("item", sort=False).tail(1).droplevel("step")
    pd.testing.assert_frame_equal(fit.build_can_do_table(0.5), top_steps)


def test_rank_descriptions_partition_mastered_items():
    fit = fit_exam()
    first_ranks, table = fit.build_can_do_table()["first_rank"].fillna(4), fit.describe_ranks()
    for rank, row in table.iterrows():
        for column, expected_rank in ("newly_mastered", rank), ("next_to_master", rank + 1):
            names = {entry.split(":")[0] for entry in row[column].split("; ")}
            assert names == set(first_ranks.index[first_ranks == expected_rank])


def test_score_ranges_equal_quantiles_of_true_rank_scores():
    rng = np.random.default_rng(1)
    abilities = rng.normal(size=4000)
    answers = draw_answers(abilities, rng)
    expected = answers.sum(axis=1).groupby(pd.qcut(abilities, 3, labels=False)).quantile([0.1, 0.9])
    table = om.LatentRank(3).fit(answers).describe_ranks()
    np.testing.assert_allclose(table[["score_lower", "score_upper"]], expected.unstack(), atol=1)


def test_booklet_scores_refer_to_items_taken(render):
    answers = mask_booklets(simulate_answers(900))
    fit = om.LatentRank(3).fit(answers)
    table, percents = fit.describe_ranks(), 100 * answers.mean(axis=1)
    for rank, row in table.iterrows():
        assert (
            row["percent_lower"] < percents[fit.assignments == rank].median() < row["percent_upper"]
        )
    rows = extract_rows(extract_section(render(fit), "can-do"))[-3:]
    assert [row[:3] for row in rows] == [[number, "300", "12"] for number in "123"]
    assert all(int(cell.split()[-1]) <= 12 for row in rows for cell in row[3:])


def test_chart_groups_items_by_field_and_marks_first_rank(render):
    fit = fit_exam()
    markup = extract_section(render(fit, threshold=0.8), "can-do")
    rows, table = extract_rows(markup), fit.build_can_do_table(0.8)
    assert [row[0] for row in rows if len(row) == 1] == FIELDS
    shown = [row[0].split()[-1] for row in rows if len(row) > 1]
    assert table.loc[shown, "field"].tolist() == np.repeat(FIELDS, 6).tolist()
    assert markup.count('class="first"') == table["first_rank"].notna().sum()
    assert markup.count("<td class=") == (fit.item_profiles >= 0.8).sum().sum()


def test_plotted_chart_shows_every_item_with_its_text():
    fit = fit_exam()
    (axes,) = om.plots.plot_can_do_chart(fit).axes
    items, texts = zip(
        *(label.get_text().split(": ") for label in axes.get_yticklabels()), strict=True
    )
    table = fit.build_can_do_table().loc[list(items)]
    assert list(texts) == table["text"].tolist()
    is_first = np.asarray(axes.images[0].get_array()) == 2
    assert (is_first @ [1, 2, 3]).tolist() == table["first_rank"].fillna(0).tolist()
    heights = [bar.get_height() for bar in om.plots.plot_information(fit).axes[0].patches]
    np.testing.assert_allclose(heights, fit.describe_ranks()["information"])


def test_item_texts_appear_wherever_items_are_named(tmp_path, render):
    answers = simulate_answers(300, item_count=8)
    answers["Q4"] = 1 - answers["Q4"]
    fit = om.LatentRank(3).fit(om.read_responses(answers, item_info={"Q4": "Count backwards"}))
    assert fit.item_table().loc["Q4", "text"] == "Count backwards"
    assert "'Q4' (Count backwards) looks reversed" in fit.findings()[0]
    assert "Count backwards" in om.plots.item_profiles(fit, "Q4").axes[0].get_title()
    assert "Count backwards" in extract_text(extract_section(render(fit), "items"))
    book = openpyxl.load_workbook(write_workbook(fit, tmp_path / "tables.xlsx"))
    for name in "Items", "Profiles", "Item pairs", "Fit indices", "Can do":
        assert any("Count backwards" in row for row in book[name].values), name


def test_reversed_item_steps_count_downwards():
    answers, _ = om.LatentRank(3).simulate(200, n_items=4, n_categories=4)
    answers["Q1"] = 3 - answers["Q1"]
    fit = om.LatentRank(3).fit(om.read_responses(answers, reverse=["Q1"]))
    legend = om.plots.boundary_profiles(fit, "Q1").legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["2 or below", "1 or below", "0"]


@pytest.mark.parametrize(
    ("name", "threshold", "error", "message"),
    [
        ("ranks", 65, ValueError, "`threshold` must lie between 0 and 1"),
        ("ranks", float("nan"), ValueError, "`threshold`"),
        ("ranks", "high", TypeError, "`threshold` must be a number"),
        ("some labels", 0.65, ValueError, "clusters have no order"),
    ],
)
def test_invalid_can_do_request_raises(name, threshold, error, message, case):
    with pytest.raises(error, match=message):
        case(name).build_can_do_table(threshold)
