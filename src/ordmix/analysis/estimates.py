"""Wald tests and intervals of shares, for the tables of the second-step analyses."""

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.estimation.survey_design import WaldTest

WALD_COLUMNS = ["wald_statistic", "wald_df", "wald_p_value"]


def add_wald_tests(table: pd.DataFrame, tests: list[WaldTest]) -> pd.DataFrame:
    """Add `WALD_COLUMNS`, from one test for the whole table or one for each row."""
    rows = tests * len(table) if len(tests) == 1 else tests
    return pd.concat([table, pd.DataFrame(rows, table.index, WALD_COLUMNS)], axis=1)


def compute_share_intervals(
    estimate: FloatArray,
    smoothed: FloatArray,
    variance: FloatArray,
    sample_size: FloatArray,
    critical_value: FloatArray | float,
) -> tuple[FloatArray, FloatArray]:
    """Wilson's score interval for a share, widened by the noise of classification.

    `variance` was evaluated at `smoothed`, a share off the boundary. Up to the binomial variance
    of `sample_size` people, it changes with the share as a binomial's does; the rest is constant.
    The interval therefore keeps its width at an `estimate` of 0 or 1.
    """
    binomial = np.maximum(smoothed * (1 - smoothed), 1e-300)
    factor = np.minimum(variance / binomial, 1 / np.maximum(sample_size, 1e-300))
    noise, factor = (critical_value**2 * v for v in (variance - factor * binomial, factor))
    discriminant = factor * (factor / 4 + estimate * (1 - estimate)) + (1 + factor) * noise
    center, radius = estimate + factor / 2, np.sqrt(np.maximum(discriminant, 0))
    lower, upper = (center - radius) / (1 + factor), (center + radius) / (1 + factor)
    return np.clip(lower, 0, estimate), np.clip(upper, estimate, 1)
