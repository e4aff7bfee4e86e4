"""One simulated study with a known truth, shared by the tests of the second steps."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import ordmix as om

N_PEOPLE = 1_500
PROFILES = np.repeat([[0.15, 0.15], [0.85, 0.15], [0.85, 0.85]], 3, axis=1)
TRANSITIONS = np.array([[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.1, 0.2, 0.7]])


class Study:
    """Three classes, six binary items with blanks, a second wave, and other columns."""

    def __init__(self):
        self.rng = rng = np.random.default_rng(0)
        ids = pd.Index([f"p{row}" for row in range(N_PEOPLE)], name="id")
        group, x = rng.integers(3, size=N_PEOPLE), rng.normal(size=N_PEOPLE)
        self.classes = self.draw_classes(
            softmax(np.outer(0.5 * x + 0.5 * (group - 1), [-1, 0, 1]), 1)
        )
        self.columns = pd.DataFrame(
            {
                "group": np.array(["a", "b", "c"])[group],
                "x": x,
                "outcome": self.classes + rng.normal(size=N_PEOPLE),
                "school": np.arange(N_PEOPLE) % 12,
            },
            ids,
        )
        self.answers = self.draw_answers(self.classes)
        self.later = self.draw_answers(self.draw_classes(TRANSITIONS[self.classes]))

    def draw_classes(self, probabilities):
        return (self.rng.random((N_PEOPLE, 1)) > probabilities.cumsum(axis=1)[:, :2]).sum(axis=1)

    def draw_answers(self, classes, shifts=0.0):
        values = self.rng.random((N_PEOPLE, 6)) < PROFILES[classes] + shifts
        answers = pd.DataFrame(values, self.columns.index, list("ABCDEF"), dtype=float)
        return answers.mask(self.rng.random(answers.shape) < 0.03)


@pytest.fixture
def study():
    return Study()


@pytest.fixture(scope="session")
def fit_classes():
    def fit_model(data, **options):
        model = om.LatentClass(3, calibration=None)
        return model.fit(data, method="ml", n_starts=1, tolerance=1e-13, **options)

    return fit_model


@pytest.fixture(scope="session")
def fit(fit_classes):
    study = Study()
    columns = list(study.columns)
    return fit_classes(om.Responses(study.answers.join(study.columns), keep_columns=columns))
