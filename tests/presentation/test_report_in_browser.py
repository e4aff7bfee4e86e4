import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from presentation.exams import simulate_answers

import ordmix as om

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")]

ITEMS = [
    "<script>window.ran = 1</script>",
    '"><u onclick="window.ran = 1">quoted</u>',
    "</svg></table><u>closed</u>",
    "{{ 7 * 7 }} &amp; $x_1$",
    "問5 次の文章を読んで、筆者の考えに最も近いものを一つ選びなさい",
    "a_name_" + "x" * 90,
]
TEXTS = [f"<u>Is {number} < 9 & > 0?</u>" for number in range(len(ITEMS))]
FIELDS = ["<u>one</u>", "</td><script>window.ran = 2</script>"]
IDS = ["<img src=x onerror='window.ran = 1'>", "</title><u>Ann</u>", "id007"]
GROUPS = ["<u>north</u>", "../<script>window.ran = 3</script>"]
LABELS = ["<u>well</u>", "'><svg onload='window.ran = 1'>"]
OPTIONS = ["<u>right</u>", "<u>wrong</u>"]
TITLE, EXCLUDED_COLUMN = "</title><u>Term 1</u>", "<u>school</u>"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def page(browser):
    """With the page's own content security policy bypassed, escaping alone has to hold."""
    return browser.new_page(bypass_csp=True)


def fit_markup_names(is_ordered):
    """Fit data in which every name is markup, and two rows share an ID."""
    answers, classes = om.LatentRank(2).simulate(80, n_items=len(ITEMS))
    ids = [*IDS, IDS[1], *(f"pupil{row}" for row in range(79 - len(IDS)))]
    frame = pd.DataFrame(np.where(answers == 1, *OPTIONS), ids, ITEMS)
    frame[EXCLUDED_COLUMN] = "x"
    info = pd.DataFrame({"text": TEXTS, "field": FIELDS * 3}, ITEMS)
    key = dict.fromkeys(ITEMS, OPTIONS[0])
    data = om.read_responses(frame, items=ITEMS, key=key, item_info=info)
    if is_ordered:
        return om.LatentRank(2).fit(data)
    labels = [LABELS[rank - 1] if row % 4 == 0 else None for row, rank in enumerate(classes)]
    return om.OrdinalMixture(2).fit(data, labels=labels)


def assert_shown_as_text(page, path, names):
    address, requests = Path(path).as_uri(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    text = page.inner_text("body")
    assert [name for name in names if name not in text] == []
    assert page.locator("script, img, u, [onload], [onclick]").count() == 0
    assert page.evaluate("window.ran") is None
    assert requests == [address]
    for width in 1200, 360:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("is_ordered", [True, False])
def test_markup_is_shown_as_text_and_report_has_no_id(is_ordered, page, tmp_path):
    fit, groups = fit_markup_names(is_ordered), GROUPS * 40
    labels = [] if is_ordered else LABELS
    tables = {"groups": fit.compare_groups(groups)}
    report = fit.report(tmp_path / "report.html", title=TITLE, tables=tables)
    names = [*ITEMS, *TEXTS, *OPTIONS, *GROUPS, *labels, TITLE, EXCLUDED_COLUMN]
    assert_shown_as_text(page, report, names + FIELDS * is_ordered)
    assert page.title() == TITLE
    content = page.evaluate("document.documentElement.textContent") + page.content()
    assert [name for name in fit.responses.ids if name in content] == []

    assert_shown_as_text(page, fit.write_people_page(tmp_path / "people.html"), IDS + labels)
    paths = fit.write_group_pages(groups, tmp_path / "groups", title=TITLE)
    assert_shown_as_text(page, paths[GROUPS[1]], [GROUPS[1], IDS[1], TITLE, *FIELDS])
    paths = fit.write_person_sheets(tmp_path / "sheets", title=TITLE)
    for name, path in paths.iloc[:2].items():
        assert_shown_as_text(page, path, [name, TITLE, *FIELDS, *labels])
        assert page.title() == f"{name}: {TITLE}"
        assert any(text in page.inner_text("body") for text in TEXTS)


@pytest.mark.parametrize(("field_count", "rank_count"), [(30, 8), (6, 6)])
def test_sheet_with_long_texts_and_many_fields_prints_on_one_page(
    field_count, rank_count, page, tmp_path
):
    answers = simulate_answers(300, item_count=60)
    fields = [
        f"{index % field_count} Reasoning about measures and their units" for index in range(60)
    ]
    info = pd.DataFrame({"text": "Explain a worked example in words. " * 9, "field": fields})
    data = om.read_responses(answers, item_info=info.set_axis(answers.columns))
    om.LatentRank(rank_count).fit(data).write_person_sheets(
        tmp_path / "all.html", answers[:4], title="Mock"
    )
    page.goto((tmp_path / "all.html").as_uri())
    for paper in "A4", "Letter":
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 4
