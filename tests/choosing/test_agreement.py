"""ARI, NVI and NID."""

from collections import Counter
from itertools import combinations
from math import log

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import ordmix as om


def compute_scores(*arguments, **options):
    result = om.agreement(*arguments, **options)
    return result.ari, result.nvi, result.nid, result.n_people


def compute_entropy(values):
    return -sum(n / len(values) * log(n / len(values)) for n in Counter(values).values())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("xyz")), min_size=5, max_size=25))
def test_measures_match_counting_every_pair(people):
    a, b = zip(*people, strict=True)
    assume(len(set(people)) > 1)
    pairs = Counter((p[0] == q[0], p[1] == q[1]) for p, q in combinations(people, 2))
    both, only_a, only_b, neither = (pairs[x, y] for x in (True, False) for y in (True, False))
    scale = (both + only_a) * (only_a + neither) + (both + only_b) * (only_b + neither)
    assume(scale)
    shared = compute_entropy(a) + compute_entropy(b) - compute_entropy(people)
    expected = (
        2 * (both * neither - only_a * only_b) / scale,
        1 - shared / compute_entropy(people),
        1 - shared / max(compute_entropy(a), compute_entropy(b)),
        len(people),
    )
    assert compute_scores(a, b) == pytest.approx(expected)
    assert compute_scores(b, a) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [[1], [1, 1, 1], [1, 2, 3]])
def test_trivial_clusterings_agree_with_themselves(classes):
    assert compute_scores(classes, classes) == (1, 0, 0, len(classes))


def test_fits_memberships_and_assignments_are_interchangeable():
    data, truth = om.LatentRank(3).simulate(200, n_items=8)
    data.iloc[0] = np.nan
    fit = om.LatentRank(3).fit(data)
    expected = compute_scores(fit.assignments[1:].tolist(), truth[1:].tolist())
    for clustering in fit, fit.membership, fit.membership.to_numpy(), fit.assignments[::-1]:
        assert compute_scores(clustering, truth) == pytest.approx(expected)
    table = om.agreement(fit, truth).table
    assert table.to_numpy().tolist() == pd.crosstab(fit.assignments, truth).to_numpy().tolist()


def test_rows_match_by_id():
    a = pd.Series({"ann": 1, "bo": 1, "cy": 2, "di": 2, "ed": 1})
    b = pd.Series({"cy": "x", "ann": "y", "flo": "x", "di": "x", "bo": "y"}, dtype="category")
    assert compute_scores(a, b) == (1, 0, 0, 4)


def test_weights_equal_repeated_rows():
    data, truth = om.LatentRank(3).simulate(100, n_items=8)
    weights = np.random.default_rng(0).integers(4, size=100)
    fit = om.LatentRank(3).fit(data, weights=weights)
    expected = compute_scores(
        fit.assignments.repeat(weights).tolist(), truth.repeat(weights).tolist()
    )
    assert compute_scores(fit, truth) == pytest.approx(expected)
    assert compute_scores(truth[::-1], fit) == pytest.approx(expected)
    assert compute_scores(fit.assignments, truth, weights=weights) == pytest.approx(expected)


def test_fractional_weights_have_no_scale():
    a, b = np.random.default_rng(0).integers(3, size=(2, 50))
    assert compute_scores(a, b, weights=[1 / 50] * 50)[:3] == pytest.approx(
        compute_scores(a, b)[:3]
    )


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1, 2], [1, 2, 3], "2 rows"),
        (pd.Series({"ann": 1}), pd.Series({"bo": 1}), "No row"),
        (pd.Series([1, 2], ["ann", "ann"]), pd.Series({"ann": 1}), "IDs repeat"),
        ([1, 2], [[1, 3], [2, 2]], "`b` must be"),
        ("ranks", [1, 2], "`a` must be"),
    ],
)
def test_bad_arguments_are_named(a, b, message):
    with pytest.raises((TypeError, ValueError), match=message):
        om.agreement(a, b)
