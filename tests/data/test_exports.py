"""Exports of survey and quiz tools, and columns beside the items."""

import re

import numpy as np
import pandas as pd
import pytest

from ordmix.common.formatting import format_values
from ordmix.data import iter_responses, read_responses

pytestmark = pytest.mark.filterwarnings("error")

AGREEMENT = [
    "Strongly disagree",
    "Disagree",
    "Neither agree nor disagree",
    "Agree",
    "Strongly agree",
]
ROWS = np.arange(150)
TIMES = [f"2026-05-04 {9 + i // 60:02}:{i % 60:02}:00" for i in ROWS]
EMAILS = [f"user{i}@example.org" for i in ROWS]


def join_rows(*rows, body):
    return pd.DataFrame([*rows, *body.to_numpy().tolist()]).to_csv(header=False, index=False)


def build_qualtrics(quiz, ratings):
    words = ratings.map(dict(enumerate(AGREEMENT, 1)).get)
    words.iloc[3, 2] = "Prefer not to say"
    metadata = {"StartDate": TIMES, "Status": "IP Address", "Progress": 100 - 50 * (ROWS % 50 == 7)}
    metadata |= {
        "Duration (in seconds)": 60 + ROWS,
        "Finished": ROWS % 50 != 7,
        "RecipientEmail": None,
    }
    metadata |= {"ResponseId": [f"R_{i}" for i in ROWS], "UserLanguage": "EN"}
    body = pd.concat([pd.DataFrame(metadata, ratings.index), words], axis=1)
    body = body.assign(Q7_TEXT=["Too long", None, "Fine"] + [None] * 147)
    texts, ids = [f"About {x}?" for x in body], [f'{{"ImportId":"{x}"}}' for x in body]
    expected = (ratings - 1).mask(words == "Prefer not to say")
    return join_rows(list(body), texts, ids, body=body), expected


def build_old_qualtrics(quiz, ratings):
    body = ratings.reset_index(names="ResponseID")
    ids = [f"{{'ImportId': '{x}'}}" for x in body]
    return join_rows(list(body), [f"About {x}?" for x in body], ids, body=body), ratings


def build_two_header_rows(quiz, ratings):
    body = ratings.map(dict(enumerate(AGREEMENT, 1)).get).reset_index()
    return join_rows(list(body), [f"About {x}?" for x in body], body=body), ratings - 1


def build_surveymonkey(quiz, ratings):
    words = ratings.map(dict(enumerate(AGREEMENT, 1)).get)
    body = pd.concat(
        [pd.DataFrame({0: 11400 + 7 * ROWS, 1: 4021, 2: TIMES}, ratings.index), words], axis=1
    )
    questions = ["Respondent ID", "Collector ID", "Start Date", "How far, if at all, do you agree?"]
    return join_rows(questions + [""] * 5, ["", "", "", *"abcdef"], body=body), ratings - 1


def build_moodle(quiz, ratings):
    marks = quiz.assign(Q1=(ratings["Q1"] - 1) * 0.42)
    cells = marks.map("{:.2f}".format).mask((marks == 0) & (ROWS % 3 == 1)[:, None], "-")
    cells.iloc[:, 0] = marks["Q1"].map("{:.2f}".format)
    cells.columns = ["Q. 1 /1.68"] + [f"Q. {j} /1.00" for j in range(2, 11)]
    people = {"Surname": "Lee", "Email address": EMAILS, "Grade/10.68": marks.sum(axis=1).round(2)}
    body = pd.concat([pd.DataFrame(people, quiz.index), cells], axis=1)
    return body.to_csv(index=False) + "Overall average,,5.12" + ",0.54" * 10 + "\n", marks


def build_google_quiz(quiz, ratings):
    columns = {"Timestamp": TIMES, "Total score": quiz.sum(axis=1).map("{:.2f} / 10".format)}
    columns |= {"Name": EMAILS, "Name [Score]": "-- / 0", "Name [Feedback]": None}
    for name, marks in quiz.items():
        columns[name] = marks.map({0: "south", 1: "north"})
        columns |= {
            f"{name} [Score]": (2 * marks).map("{:.2f} / 2".format),
            f"{name} [Feedback]": None,
        }
    return pd.DataFrame(columns).to_csv(index=False), 2 * quiz


def build_canvas(quiz, ratings):
    header, columns = ["name", "id"], [EMAILS, 500 + ROWS]
    for j, (name, marks) in enumerate(quiz.items()):
        header += [f"{70 + j}: {name}", "1.0"]
        columns += [marks.map({0: "south", 1: "north"}).tolist(), (marks * 1.0).tolist()]
    body = pd.DataFrame([*columns, quiz.sum(axis=1).tolist()]).T
    return join_rows([*header, "n correct"], body=body), quiz


def build_limesurvey(quiz, ratings):
    answers = ratings.map("AO{:02}".format).rename(columns="G01[SQ0{}]".format)
    metadata = {
        "id": ROWS + 1,
        "submitdate": TIMES,
        "lastpage": 2,
        "startlanguage": "en",
        "seed": ROWS**2,
    }
    return pd.concat([pd.DataFrame(metadata, ratings.index), answers], axis=1).to_csv(
        index=False
    ), ratings - 1


def build_redcap(quiz, ratings):
    answers = ratings.mask((ratings == 3) & (ROWS % 9 == 0)[:, None], 99)
    frame = answers.reset_index(names="record_id").assign(
        redcap_event_name="baseline_arm_1", sex=1 + ROWS % 2, mood_complete=2 * (ROWS % 30 > 0)
    )
    return frame.to_csv(index=False), ratings.mask(answers == 99)


@pytest.mark.parametrize(
    "build_export",
    [
        *(build_qualtrics, build_old_qualtrics, build_two_header_rows, build_surveymonkey),
        *(build_moodle, build_google_quiz, build_canvas, build_limesurvey, build_redcap),
    ],
)
def test_export_fits_with_the_suggested_command(
    build_export, quiz, ratings, write_file, run_with_suggestion
):
    text, expected = build_export(quiz, ratings)
    people = run_with_suggestion(write_file(text))
    assert people["total_score"].tolist() == pytest.approx(expected.sum(axis=1).tolist())
    assert people["n_answered"].tolist() == expected.count(axis=1).tolist()


def test_quiz_export_can_be_keyed_or_chosen_by_pattern_and_number(quiz, ratings, write_file):
    path = write_file(build_google_quiz(quiz, ratings)[0])
    for options in {"items": "Q*[Score]"}, {"key": ["north"] * 10}:
        assert np.array_equal(read_responses(path, **options).codes, quiz)
    assert read_responses(path, items="#7,#10").items == ("Q1 [Score]", "Q2 [Score]")


def test_repeated_names_matter_only_among_the_chosen_columns(quiz, write_file):
    path = write_file(quiz.set_axis(["a", "b", "note", "note", *"cdefgh"], axis=1))
    assert read_responses(path, items="a,b,c:h").n_items == 8
    by_number = read_responses(path, items="#2:#5")
    assert by_number.items == ("a", "b", "note (#4)", "note (#5)")
    assert np.array_equal(next(iter_responses(path, by_number.coding)).codes, quiz.iloc[:, :4])
    for items in None, "note", "a:c":
        with pytest.raises(ValueError, match="repeated: 'note'"):
            read_responses(path, items=items)


def test_shortened_names_stay_distinct():
    names = [
        f"{'How often, ' * 9}{word}{' to work' * n}" for word in ("bus", "tram") for n in (0, 9)
    ]
    assert len(set(format_values(names).split("', '"))) == 4
    assert len(format_values(names[::2])) < 130


@pytest.mark.parametrize("template", ["{},{}", "{} {}"])
def test_answer_strings_are_split_into_items(quiz, write_file, template):
    letters = quiz.map({0: "C", 1: "A"}.get)
    letters.iloc[1, [0, 4]], letters.iloc[2, 9] = " ", "."
    lines = [template.format(1000 + i, "".join(row)) for i, row in enumerate(letters.to_numpy())]
    header = ["id,answers"] if "," in template else []
    path = write_file("\n".join([*header, *lines, ""]))
    data = read_responses(path, key="A" * 10)
    assert np.array_equal(data.codes, quiz.mask(letters.isin([" ", "."]), -1))
    assert (data.ids[0], data.items[-1]) == ("1000", "Q10")
    assert np.array_equal(next(iter_responses(path, data.coding)).codes, data.codes)
    lines[5] = lines[5][:-1]
    with pytest.raises(ValueError, match=f"`skip_rows` {6 + len(header)}"):
        read_responses(write_file("\n".join([*header, *lines, ""])), key="A" * 10)


@pytest.mark.parametrize(
    ("name", "build_column"),
    [
        ("grade", lambda total: 1 + total // 4),
        ("Passed", lambda total: (total + ROWS % 2 > 5).astype(int)),
        ("bestanden", lambda total: (total > 5).astype(int)),
        ("niveau", lambda total: total // 4),
        ("SEX", lambda total: ROWS % 2),
        ("geslacht", lambda total: 1 + ROWS % 2),
        ("Q11_gender", lambda total: ROWS % 2),
        ("Sex (1 = male)", lambda total: ROWS % 2),
        ("school", lambda total: ROWS % 2),
        ("tutor", lambda total: ROWS % 4),
    ],
)
def test_background_column_is_named_with_the_items(quiz, name, build_column):
    frame = quiz.assign(**{name: build_column(quiz.sum(axis=1))})
    with pytest.raises(ValueError, match=f"(?s){re.escape(repr(name))}.*`items`.*items='Q1:Q10'"):
        read_responses(frame)
    assert read_responses(frame, items="*").n_items == 11


def test_items_with_other_names_or_scales_are_read(quiz, ratings):
    assert (
        read_responses(quiz.assign(essay=ratings["Q1"], composition=ratings["Q2"] - 1)).n_items
        == 12
    )
    domains = (ratings - 1).set_axis(
        ["school", "family", "friends", "sleep", "money", "health"], axis=1
    )
    assert read_responses(domains.assign(smoker=quiz["Q1"])).n_items == 7
