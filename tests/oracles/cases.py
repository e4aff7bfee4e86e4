"""Small data sets, made without ordmix, and a list of models that covers every option."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ordmix as om
from ordmix.api.estimator import get_specification

LINKS = ("proportional-odds", "stereotype", "adjacent-category")
EFFECTS = ("cluster * item", "cluster + item", "cluster")
EVEN, RAGGED, BINARY = (3, 3, 3, 3, 3), (2, 4, 3, 2, 3), (2,) * 7


def simulate_survey(n_people=300, sizes=EVEN, n_classes=3, blank=0.0, seed=0, gap=2.0):
    """Answers 0, 1, ... to items Q1, Q2, ..., and the true classes 1, 2, ..."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n_people)
    ability = gap * (truth - (n_classes - 1) / 2)
    columns = {}
    for j, size in enumerate(sizes):
        steps = 4 * (np.arange(1, size) / size - 0.5) + rng.uniform(-0.7, 0.7)
        latent = rng.uniform(0.8, 1.2) * ability + rng.logistic(size=n_people)
        columns[f"Q{j + 1}"] = np.searchsorted(steps, latent)
    answers = pd.DataFrame(columns)
    if blank:
        is_missing = rng.random(answers.shape) < blank
        answers = answers.mask(is_missing & ~is_missing.all(axis=1, keepdims=True))
    return answers, pd.Series(truth + 1)


def select_first_labels(truth, fraction=0.2):
    """Labels for the first rows."""
    return truth.where(np.arange(len(truth)) < fraction * len(truth))


def simulate_covariates(truth, seed=1):
    rng = np.random.default_rng(seed)
    age = 40 + 4 * truth.to_numpy() + 8 * rng.normal(size=len(truth))
    site = np.where(rng.random(len(truth)) < 0.2 * truth, "south", "north")
    return pd.DataFrame({"age": age.round(), "site": site}, truth.index)


def build_anchor_table():
    """For the first two `RAGGED` items and three ranks."""
    rows = {
        ("Q1", 0): [0.85, 0.5, 0.125],
        ("Q1", 1): [0.15, 0.5, 0.875],
        ("Q2", 0): [0.6, 0.25, 0.05],
        ("Q2", 1): [0.2, 0.25, 0.15],
        ("Q2", 2): [0.15, 0.25, 0.2],
        ("Q2", 3): [0.05, 0.25, 0.6],
    }
    index = pd.MultiIndex.from_tuples(rows, names=["item", "category"])
    return pd.DataFrame(list(rows.values()), index, pd.Index([1, 2, 3], name="rank"))


class Case(NamedTuple):
    model: Any
    answers: pd.DataFrame
    roles: dict[str, Any]

    def fit(self, **settings):
        return self.model.fit(self.answers, **self.roles, **settings)


def build_case(model, sizes, *roles, blank=0.0):
    answers, truth = simulate_survey(
        300, sizes, max(get_specification(model).class_count, 2), blank
    )
    values = {
        "labels": ("labels", select_first_labels(truth)),
        "all labels": ("labels", truth),
        "weights": ("weights", 1.0 + np.arange(len(truth)) % 3),
        "covariates": ("covariates", simulate_covariates(truth)),
    }
    return Case(model, answers, dict(values[role] for role in roles))


Rank = om.LatentRank
Mixture = partial(om.OrdinalMixture, unlabelled_weight=1, calibration=None)  # Cui's likelihood
Classes = partial(om.LatentClass, unlabelled_weight=1, calibration=None)
CASES = {
    "rank": build_case(Rank(3, ability="discrete"), BINARY),
    "rank graded": build_case(
        Rank(4, proportions="estimated"), RAGGED, "labels", "weights", blank=0.1
    ),
    "rank free": build_case(Rank(2, monotone=False, proportions="estimated"), RAGGED, "covariates"),
    "rank anchored": build_case(
        Rank(3, anchors=build_anchor_table(), covariate_effects="free"),
        RAGGED,
        "covariates",
        "labels",
        blank=0.1,
    ),
    "rank own prior": build_case(
        Rank(
            2,
            proportions="estimated",
            random_labels=True,
            prior=om.RankPrior(smoothing=2, proportions=3),
        ),
        EVEN,
        "labels",
    ),
    "fields": build_case(om.Biclustering(3, 2, ability="discrete"), BINARY, "labels"),
    "fields graded": build_case(om.Biclustering(2, 3, False), RAGGED, "weights", blank=0.1),
    "one rank": build_case(Rank(1), RAGGED),
    "odds": build_case(Mixture(3), EVEN, "labels", blank=0.1),
    "odds additive": build_case(
        Mixture(2, effects="cluster + item"), EVEN, "weights", "covariates"
    ),
    "odds ragged": build_case(Mixture(2, effects="cluster"), RAGGED, "all labels"),
    "odds short item": build_case(Mixture(2, effects="cluster + item"), (3,) * 9 + (2,)),
    "odds forced to share": build_case(Mixture(2, cutpoints="shared"), (3, 3, 2, 3, 3), "labels"),
    "stereotype": build_case(
        Mixture(2, link="stereotype", effects="cluster + item"), (4,) * 4, "weights"
    ),
    "stereotype ragged": build_case(Mixture(2, link="stereotype"), RAGGED, "labels", blank=0.1),
    "adjacent": build_case(
        Mixture(3, link="adjacent-category", effects="cluster", random_labels=True),
        EVEN,
        "labels",
        "covariates",
    ),
    "adjacent own cutpoints": build_case(
        Mixture(
            2,
            link="adjacent-category",
            cutpoints="item",
            prior=om.MixturePrior(cluster_effect=1, interaction=0.5, cutpoint=2),
        ),
        EVEN,
    ),
    "classes": build_case(Classes(3), RAGGED, "labels", "weights", blank=0.1),
    "classes own prior": build_case(
        Classes(2, prior=om.ClassPrior(smoothing=6, proportions=3)), EVEN, "covariates"
    ),
    "one cluster": build_case(Mixture(1), EVEN, blank=0.1),
}
