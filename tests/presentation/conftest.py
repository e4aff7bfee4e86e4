"""Results of every shape that a report or a plot must handle."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

import ordmix as om


def simulate_graded(n_people=200, n_items=5):
    return om.LatentRank(3).simulate(n_people, n_items=n_items, n_categories=3)


def simulate_ragged():
    """Words, mixed scales, blanks, an empty row and a row of weight 0."""
    answers = simulate_graded().answers.astype(float)
    answers["Q1"] = answers["Q1"].map({0: "never", 1: "at times", 2: "often"})
    answers["Q2"] = answers["Q2"].clip(upper=1)
    answers = answers.mask(np.random.default_rng(0).random(answers.shape) < 0.1)
    answers.iloc[3] = np.nan
    categories = {"Q1": ["never", "at times", "often"]}
    return om.read_responses(answers, categories=categories, weights=np.arange(200) % 3)


def simulate_keyed():
    right = om.LatentRank(3).simulate(300, n_items=6).answers
    wrong = np.random.default_rng(0).choice(["A", "C"], right.shape)
    options = pd.DataFrame(np.where(right == 1, "B", wrong), columns=right.columns)
    return om.read_responses(options, key=["B"] * 6)


def build_labels(classes, proportion):
    return classes.map({1: "low", 2: "middle", 3: "high"}).where(classes.index < proportion * 200)


def fit_clusters(proportion, **roles):
    answers, classes = simulate_graded()
    return om.OrdinalMixture(3).fit(
        answers, labels=build_labels(classes, proportion), n_starts=1, **roles
    )


def sample_clusters():
    answers, classes = simulate_graded()
    model = om.OrdinalMixture(3, effects="cluster + item")
    return model.sample(
        answers, labels=build_labels(classes, 0.2), draws=100, chains=2, progress=False
    )


CASES = {
    "ranks": lambda: om.LatentRank(3).fit(simulate_graded().answers),
    "ragged": lambda: om.LatentRank(3).fit(simulate_ragged(), n_starts=1),
    "keyed": lambda: om.LatentRank(3).fit(simulate_keyed(), n_starts=1),
    "som": lambda: om.LatentRank(3).fit(simulate_graded().answers, method="som"),
    "one rank": lambda: om.LatentRank(1).fit(simulate_graded().answers),
    "one item": lambda: om.LatentRank(2).fit(simulate_graded(n_items=1).answers),
    "empty ranks": lambda: om.LatentRank(12).fit(simulate_graded(8, 3).answers, n_starts=1),
    "one cluster": lambda: om.OrdinalMixture(1).fit(simulate_ragged()),
    "some labels": lambda: fit_clusters(0.2),
    "all labels": lambda: fit_clusters(1),
    "covariates": lambda: fit_clusters(0.2, covariates=pd.DataFrame({"age": np.arange(200) % 7})),
    "nominal": lambda: om.LatentClass(2).fit(simulate_graded().answers, n_starts=1),
    "fields": lambda: om.Biclustering(3, 2).fit(simulate_graded().answers, n_starts=1),
    "posterior": sample_clusters,
}


@cache
def build_case(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", om.OrdmixWarning)
        return CASES[name]()


@pytest.fixture
def case():
    """Return a function from a case's name to its result."""
    return build_case


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name == "posterior")) for name in CASES]
)
def any_result(request):
    return build_case(request.param)


@pytest.fixture
def render(tmp_path):
    """Return a function from a result to its report's HTML."""

    def render_report(result, **options):
        return result.report(tmp_path / "report.html", **options).read_text(encoding="utf-8")

    return render_report
