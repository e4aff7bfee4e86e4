"""The textbook's fit indices (Shojima 2022), which place a model between two others.

The *null* model gives everyone the same answer probabilities. The *benchmark* gives each total
score its own. It does not contain the model, so the chi-squares describe and do not test.
Nominal items have no score, and are left out.
"""

from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.components import compute_component_counts, score_training_components
from ordmix.analysis.drift import is_anchored
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_log, divide_or_default
from ordmix.estimation.refitting import get_optimum
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.group_sums import sum_by_answer, sum_by_row

#: The name of `overall_fit()`, which pandas prints under its values.
OVERALL_TITLE = "textbook's descriptive indices, not a test; see compute_goodness_of_fit()"


@cache_on_state
def compute_item_terms(state: FitState) -> pd.DataFrame:
    """Each item's log-likelihoods, chi-squares and degrees of freedom, which add up over items."""
    counts, is_ordinal = compute_component_counts(state), ~state.coding.is_nominal
    patterns, answers = state.scored.patterns, counts.sum(axis=2)
    groups = _group_by_total_score(patterns.codes.compress(is_ordinal, axis=1), answers[is_ordinal])
    order = np.argsort(groups)
    benchmark, group_counts = np.zeros((2, len(counts)))
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        weights = patterns.weights[rows, None]
        in_group = sum_by_answer(patterns.codes[rows], weights, answers.shape[1])[..., 0]
        benchmark += _compute_multinomial_log_likelihood(in_group)
        group_counts += in_group.any(axis=1)

    table = score_training_components(state).scorer.mean_table
    model = (counts * compute_log(table)).sum(axis=(1, 2))
    null = _compute_multinomial_log_likelihood(answers)
    boundary_counts = state.coding.n_categories - 1
    columns = {
        "model_log_likelihood": model,
        "benchmark_log_likelihood": benchmark,
        "null_log_likelihood": null,
        "chi_square": 2 * (benchmark - model),
        "df": boundary_counts * group_counts - _count_item_parameters(state),
        "null_chi_square": 2 * (benchmark - null),
        "null_df": boundary_counts * np.maximum(group_counts - 1, 0),
    }
    return pd.DataFrame(columns, pd.Index(state.coding.items, name="item"))[is_ordinal]


def compute_item_indices(state: FitState) -> pd.DataFrame:
    terms = compute_item_terms(state)
    return terms.assign(**_compute_indices(terms, _count_answers(state)))


def compute_overall_indices(state: FitState) -> "pd.Series[float]":
    """RMSEA's n is the mean over the items, so that blanks do not lower it."""
    totals = compute_item_terms(state).sum(min_count=1).to_frame().T
    counts = _count_answers(state)
    mean_count = counts.sum(keepdims=True) / max(len(counts), 1)
    return totals.assign(**_compute_indices(totals, mean_count)).iloc[0].rename(OVERALL_TITLE)


def _count_answers(state: FitState) -> FloatArray:
    counts: FloatArray = compute_component_counts(state)[~state.coding.is_nominal].sum(axis=(1, 2))
    return counts


def _compute_indices(terms: pd.DataFrame, n: FloatArray) -> dict[str, Any]:
    x, df, x0, df0 = terms[["chi_square", "df", "null_chi_square", "null_df"]].to_numpy().T
    with np.errstate(divide="ignore", invalid="ignore"):
        per_df, null_per_df = divide_or_default(x, df), divide_or_default(x0, df0)
        misfits = {
            "NFI": x / x0,
            "RFI": per_df / null_per_df,
            "IFI": (x - df) / (x0 - df),
            "TLI": (per_df - 1) / (null_per_df - 1),
            "CFI": (x - df) / (x0 - df0),
        }
    indices = {name: 1 - misfit.clip(0, 1) for name, misfit in misfits.items()}
    return indices | {"RMSEA": np.sqrt(divide_or_default(np.maximum(per_df - 1, 0), n - 1))}


def _group_by_total_score(codes: IntArray, answers: FloatArray) -> IntArray:
    """The sum of the category numbers. With blanks, the sum that the given answers point to."""
    numbers = np.arange(answers.shape[1], dtype=float)
    means = divide_or_default(answers @ numbers, answers.sum(axis=1), 0.0)
    centred = numbers - means[:, None]
    total, n = sum_by_row(codes, np.dstack([centred, np.ones_like(centred)])).T
    prorated = means.sum() + len(means) * divide_or_default(total, n, 0.0)
    highest = ((answers > 0) * numbers).max(axis=1).sum()
    groups: IntArray = prorated.round(6).round().clip(0, highest).astype(np.int64)
    return groups


def _compute_multinomial_log_likelihood(counts: FloatArray) -> FloatArray:
    """Of counts by (item, category), under their own proportions."""
    proportions = divide_or_default(counts, counts.sum(axis=1, keepdims=True), 1.0)
    terms = counts * np.log(np.where(counts > 0, proportions, 1.0))
    log_likelihood: FloatArray = terms.sum(axis=1)
    return log_likelihood


def _count_item_parameters(state: FitState) -> FloatArray:
    """The measurement parameters, divided in proportion to the free items' boundaries."""
    boundary_counts = (state.coding.n_categories - 1.0) * ~is_anchored(state)
    count = state.record.parameter_count  # effective, for smoothed curves and GTM
    if (optimum := get_optimum(state.point_estimate)) is not None:
        count -= optimum.mixture.structural.size
    elif state.record.method in ("map", "ml"):  # a loaded posterior, refitted to another optimum
        problem = state.require_problem()
        count -= state.specification.build_structural(problem, problem.patterns, True).size
    return boundary_counts * (count / max(float(boundary_counts.sum()), 1.0))
