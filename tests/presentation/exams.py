"""Simulated exams with a continuous ability, for the tests of can-do charts and pages."""

from functools import cache

import numpy as np
import pandas as pd

import ordmix as om

FIELDS = ["Number", "Algebra", "Shape"]


def draw_answers(abilities, rng, item_count=18):
    """Draw 0/1 answers from a 2PL whose items get harder from first to last."""
    logits = 1.4 * (abilities[:, None] - np.linspace(-2, 2, item_count))
    ids = pd.Index([f"pupil{row:04}" for row in range(len(abilities))], name="id")
    names = [f"Q{number}" for number in range(1, item_count + 1)]
    return pd.DataFrame((rng.logistic(size=logits.shape) < logits) * 1, ids, names)


def simulate_answers(person_count, item_count=18, seed=0):
    rng = np.random.default_rng(seed)
    return draw_answers(rng.normal(size=person_count), rng, item_count)


def build_item_info(items):
    fields = [FIELDS[index % len(FIELDS)] for index in range(len(items))]
    return pd.DataFrame({"text": [f"Skill of {item}." for item in items], "field": fields}, items)


def mask_booklets(answers):
    """Leave each row two thirds of the items, in three booklets."""
    rows, columns = np.indices(answers.shape)
    return answers.mask(rows % 3 == columns % 3)


@cache
def fit_exam():
    answers = simulate_answers(120)
    return om.LatentRank(3).fit(
        om.read_responses(answers, item_info=build_item_info(answers.columns))
    )
