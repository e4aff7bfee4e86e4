"""Codes that look like answers, and marks that do not."""

import numpy as np
import pandas as pd
import pytest

import ordmix as om
from ordmix.common.exceptions import DataWarning
from ordmix.data import iter_responses, read_responses

pytestmark = pytest.mark.filterwarnings("error")


def insert_codes(frame, codes, rate=0.08):
    """Return the frame with `codes` in random cells, and with those cells empty."""
    rng = np.random.default_rng(1)
    is_replaced = rng.random(frame.shape) < rate
    is_replaced[0] = True
    replacements = np.array(codes, dtype=object)[rng.integers(len(codes), size=frame.shape)]
    return frame.astype(object).mask(is_replaced, replacements), frame.mask(is_replaced)


def get_suggestion(source, **options):
    with pytest.raises(ValueError, match=r"om\.read_responses\(source") as caught:
        read_responses(source, **options)
    return caught.value.suggested_options


@pytest.mark.parametrize(
    ("offset", "codes"),
    [
        (0, [7, 8, 9]),
        (1, [8, 9]),
        (0, [-5, -4, -2, -1]),
        (-1, [-9, 7, 77, 99]),
        (0, [97, 98, 99]),
        (-1, [6, 7, 8, 9]),
        (-1, [6]),
        (0, ["Don't know", "Refused"]),
    ],
)
def test_one_error_lists_every_missing_code(ratings, write_file, offset, codes):
    coded, expected = insert_codes(ratings + offset, codes)
    path = write_file(coded)
    assert get_suggestion(path) == {"missing": ",".join(map(str, codes))}
    assert read_responses(path, **get_suggestion(path)).to_frame().equals(expected)


@pytest.mark.parametrize(
    "scale",
    [(-2, -1, 0, 1, 2), (-3, -1, 0, 1, 3), (-2, -1, -1, 1, 2), (1, 3, 5, 7, 9), (1, 2, 2, 4, 5)],
)
def test_even_symmetric_and_sparse_scales_are_read(ratings, scale):
    assert set(read_responses(np.array(scale)[ratings - 1]).categories[0]) == set(scale)


def test_suggestion_excludes_columns_that_use_the_code(ratings):
    coded, expected = insert_codes(ratings, [8, 9])
    frame = coded.assign(Q7=np.arange(150) % 11, Q8=np.arange(150) // 14)
    assert get_suggestion(frame) == {"missing": "Q1:Q6=8,9"}
    labelled = coded.assign(group=[8, 9, 10] * 50)
    data = read_responses(labelled, labels="group", **get_suggestion(labelled, labels="group"))
    assert data.labels.notna().all()
    assert data.to_frame().equals(expected)


def test_non_sentinel_outlier_gets_no_suggestion(ratings):
    ratings.iloc[5, 2] = 44
    with pytest.raises(ValueError, match="'Q3' has 44 in row 'p5'") as caught:
        read_responses(ratings)
    assert not hasattr(caught.value, "suggested_options")


def test_a_missing_code_next_to_the_scale_is_the_first_finding(ratings):
    assert not read_responses(ratings).warnings
    with pytest.warns(DataWarning, match="do not fit.*0 in 'Q"):
        data = read_responses(insert_codes(ratings, [0])[0])
    assert om.OrdinalMixture(1).fit(data).findings()[0] == data.warnings[0]


def test_words_declared_in_the_wrong_order_are_flagged(ratings):
    words = ratings.map(dict(enumerate(["never", "rarely", "sometimes", "often", "always"], 1)).get)
    assert get_suggestion(words) == {"categories": "never,rarely,sometimes,often,always"}
    with pytest.warns(DataWarning, match="do not fit.*'always'"):
        read_responses(words, categories="always,never,rarely,sometimes,often")


def test_no_order_is_suggested_for_unknown_words(ratings, quiz):
    words = ratings.map(dict(enumerate(["nie", "selten", "manchmal", "oft", "immer"], 1)).get)
    assert get_suggestion(words) == {"categories": "LOWEST,...,HIGHEST"}
    assert get_suggestion(quiz.map({0: "A", 1: "C"}.get)) == {"key": "KEY"}


def test_fractional_marks_keep_their_values(quiz, ratings):
    marks = quiz.assign(Q1=(ratings["Q1"] - 1) / 2, Q2=quiz["Q2"] * 5, Q3=quiz["Q3"] * 0.75)
    data = read_responses(marks)
    assert data.total_score.tolist() == marks.sum(axis=1).tolist()
    assert data.categories[:4] == ((0, 0.5, 1, 1.5, 2), (0, 5), (0, 0.75), (0, 1))


@pytest.mark.parametrize(("value", "row_count"), [(0.5, 1), (0.47, 20)])
def test_a_lone_or_imputed_fraction_is_an_error(quiz, value, row_count):
    quiz = quiz.astype(float)
    quiz.iloc[:row_count, 3] = value
    with pytest.raises(ValueError, match=f"'Q4' has {value} in row 'p0'"):
        read_responses(quiz)


@pytest.mark.parametrize("categories", [None, "0.00 / 1,1.00 / 1,0.00 / 3,2.00 / 3,3.00 / 3"])
def test_scores_with_a_maximum_keep_it_though_unreached(quiz, categories):
    marks = quiz.map("{:.2f} / 1".format).assign(Q1=(2 * quiz["Q1"]).map("{:.2f} / 3".format))
    data = read_responses(marks, categories=categories)
    assert data.categories[:2] == ((0, 2, 3), (0, 1))
    assert data.total_score.tolist() == (quiz.sum(axis=1) + quiz["Q1"]).tolist()
    assert np.array_equal(next(iter_responses(marks, data.coding)).codes, data.codes)


def test_a_reversed_item_is_mirrored_within_the_shared_scale(ratings, quiz, tmp_path):
    frame = ratings.assign(Q2=(6 - ratings["Q2"]).clip(upper=3), Q7=1 - quiz["Q1"])
    data = read_responses(frame, reverse="Q2,Q7")
    expected = frame.assign(Q2=6 - frame["Q2"], Q7=quiz["Q1"]).sum(axis=1).tolist()
    assert data.total_score.tolist() == expected
    om.OrdinalMixture(1).fit(data).save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").person_table(frame)["total_score"].tolist() == expected


@pytest.mark.parametrize("key", [{"a": "A|c", "b": "B"}, {"a": ["A", "C"], "b": "B"}, "A|C,B"])
def test_an_item_may_have_several_right_options(key):
    frame = pd.DataFrame({"a": [*"ABCB"], "b": [*"BBCA"]})
    data = read_responses(frame, key=key)
    assert data.codes.tolist() == [[1, 1], [0, 1], [1, 0], [0, 0]]
    assert data.coding.get_correct_options("a") == ("A", "C")


def test_a_key_with_a_comma_may_be_one_answer():
    data = read_responses(pd.DataFrame({"a": ["A,C", "A", "C"]}), key={"a": "A,C"})
    assert data.codes[:, 0].tolist() == [1, 0, 0]


def test_a_class_from_few_answers_is_flagged(quiz):
    quiz = quiz.astype(float)
    quiz.iloc[0, 1:], quiz.iloc[1, 5:] = np.nan, np.nan
    fit = om.OrdinalMixture(2).fit(quiz)
    assert fit.person_table().query("few_answers").index.tolist() == ["p0"]
    assert fit.findings()[0].startswith("1 person answered fewer than 5 of the 10 items")
    assert fit.person_table(quiz[:1])["few_answers"].all()


class TestAnchorRules:
    @pytest.fixture
    def sitting(self, quiz):
        skipped = quiz.mask((quiz == 0) & (np.arange(10) % 2 == 0))
        return skipped.assign(Q2=1 - quiz["Q2"], Q4=quiz["Q4"].replace(0, 9))

    @pytest.fixture
    def anchors(self, sitting):
        data = read_responses(sitting, skipped="wrong", omitted=9, reverse="Q2")
        return om.OrdinalMixture(1).fit(data)

    def test_reading_inherits_them(self, quiz, sitting, anchors):
        data = read_responses(sitting.assign(Q11=sitting["Q4"]), anchors=anchors)
        assert np.array_equal(data.codes, quiz.assign(Q11=quiz["Q4"]))

    def test_a_frame_fitted_with_anchors_inherits_them(self, quiz, sitting):
        model = om.LatentRank(2, ability="discrete", item_blocks=None)
        fit = model.fit(read_responses(sitting, skipped="wrong", omitted=9, reverse="Q2"))
        anchored = om.LatentRank(2, anchors=fit).fit(sitting)
        assert np.array_equal(anchored.responses.codes, quiz)
        assert anchored.assignments.equals(fit.assignments)

    def test_encoded_answers_adopt_them(self, quiz, sitting, anchors):
        data = read_responses(sitting, categories={"Q4": [0, 1, 9], "Q1,Q3,Q5:Q10": [0, 1]})
        assert np.array_equal(
            data.apply_scoring_rules(anchors.coding.extract_scoring_rules()).codes, quiz
        )

    @pytest.mark.parametrize(
        "options",
        [{"skipped": "missing", "omitted": 9}, {"missing": 9}, {"reverse": "Q6", "omitted": 9}],
    )
    def test_a_contradiction_raises_value_error(self, sitting, anchors, options):
        with pytest.raises(ValueError, match="when the `anchors` were fitted"):
            read_responses(sitting, anchors=anchors, **options)
        with pytest.raises(ValueError, match="when the `anchors` were fitted"):
            read_responses(sitting, **options).apply_scoring_rules(
                anchors.coding.extract_scoring_rules()
            )
