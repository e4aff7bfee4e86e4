"""Tests of absolute fit: G2 and X2 on the whole table of patterns, and M2 on its margins."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from ordmix.analysis.margin_test import (
    compute_margin_test,
    has_answer_dependent_blanks,
    sum_pattern_weights,
)
from ordmix.common import limits
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.validation import check_count
from ordmix.estimation.linearization import get_survey_design, require_optimum
from ordmix.estimation.state import FitState, Optimum
from ordmix.estimation.survey_design import DesignVariance
from ordmix.inference.em import EMRun, StoppingCriteria
from ordmix.inference.kernels.e_step import compute_memberships
from ordmix.inference.kernels.patterns import Patterns, pack_patterns
from ordmix.inference.mixture import EMState
from ordmix.inference.random_draws import draw_answers, draw_classes
from ordmix.inference.saturated_model import (
    SaturatedModel,
    compute_chi_squares,
    fit_saturated_model,
)

DEFAULT_REPLICATE_COUNT = 199
_MIN_PEOPLE_PER_CELL = 10  # below this mean, a table is sparse
_MAX_DEFAULT_BOOTSTRAP_SIZE = 1_000_000  # people x items x components
_REFIT_CRITERIA = StoppingCriteria(1e-3, 1_000)  # a statistic needs two decimals


class TableFit(NamedTuple):
    g2: float
    x2: float
    saturated: SaturatedModel


def compute_goodness_of_fit(
    state: FitState, n_replicates: int | None = None, random_seed: int | None = 0
) -> pd.DataFrame:
    """See `Result.compute_goodness_of_fit`."""
    if n_replicates is not None:
        check_count("n_replicates", n_replicates, minimum=0)
    state = state.point_estimate
    optimum, design = require_optimum(state, "compute_goodness_of_fit"), get_survey_design(state)
    patterns = optimum.mixture.patterns
    weights = sum_pattern_weights(patterns, design)
    table, margins = _measure_table(patterns, weights, optimum.state), compute_margin_test(state)

    term_count = patterns.group_design.shape[1]
    df = table.saturated.parameter_count - _count_table_parameters(state, optimum)
    # G2 and X2 borrow M2's corrections for a design, and need none for blanks.
    is_corrected = np.array([design.is_complex, design.is_complex, True])
    effects, df_ratios = (np.where(is_corrected, value, 1.0) for value in margins[2:])
    statistics = np.array([table.g2, table.x2, margins.statistic]) / effects
    dfs = np.array([df, df, margins.df], float)
    p_values = _compute_tail_probabilities(statistics, dfs, df_ratios, design)

    person_count = weights.sum() / state.record.design_effect
    is_sparse = person_count < _MIN_PEOPLE_PER_CELL * table.saturated.cell_count
    obstacle = _find_bootstrap_obstacle(design)
    is_biased = table.saturated.splits_blanks and has_answer_dependent_blanks(state)
    if is_biased:
        obstacle = "blanks depend on the answers, and there are too many patterns to allow for that"
    if n_replicates is None:
        is_irregular = term_count > 0 or state.specification.has_ordered_classes
        size = weights.sum() * patterns.codes.shape[1] * optimum.state.measurement.table.shape[-1]
        is_feasible = obstacle is None and df > 0 and size <= _MAX_DEFAULT_BOOTSTRAP_SIZE
        n_replicates = DEFAULT_REPLICATE_COUNT * bool(is_feasible and (is_sparse or is_irregular))
    if n_replicates and obstacle:
        raise ValueError(f"`n_replicates={n_replicates}` is not possible: {obstacle}. Use 0.")
    if n_replicates:
        replicates = _bootstrap_statistics(state, optimum, n_replicates, random_seed)
        larger_counts = (replicates >= np.array([table.g2, table.x2]) - 1e-6).sum(axis=0)
        p_values[:2] = (1 + larger_counts) / (1 + n_replicates)
    elif is_sparse or is_biased:
        p_values[:2] = np.nan

    excess = (statistics[2] - dfs[2]) * margins.design_effect / weights.sum()
    columns = {
        "statistic": statistics,
        "df": dfs,
        "p_value": p_values,
        "rmsea": [np.nan, np.nan, math.sqrt(max(excess, 0) / dfs[2]) if dfs[2] > 0 else np.nan],
        "n_replicates": [n_replicates, n_replicates, 0],
    }
    return pd.DataFrame(columns, pd.Index(["g2", "x2", "m2"], name="test"))


def _count_table_parameters(state: FitState, optimum: Optimum) -> float:
    """The parameters of the table of the fitted items, pooled over the covariates."""
    count, item_design = state.record.parameter_count, state.scorer.item_design
    if item_design is not None:
        count -= sum(block.parameter_count for block in item_design.blocks)
    if state.scorer.covariates is not None:
        count -= optimum.mixture.structural.size
        count += (len(state.classes) - 1) * (optimum.specification.fixed_proportions is None)
    return count


def _measure_table(patterns: Patterns, weights: FloatArray, state: EMState) -> TableFit:
    """The rows of each label form one table, which is pooled over the covariates."""
    labels = patterns.definite_labels
    pooled = pack_patterns(patterns.codes, patterns.packed.n_categories, weights, labels)
    priors = state.structural.table[patterns.packed.groups]
    totals = np.column_stack([np.bincount(labels + 1, weights * prior) for prior in priors.T])
    prior = totals[pooled.group_labels + 1] + 1e-300
    prior /= prior.sum(axis=1, keepdims=True)
    fitted = compute_memberships(pooled.packed, state.measurement.table, prior).log_likelihood
    saturated = fit_saturated_model(pooled)
    statistics = compute_chi_squares(pooled.weights, saturated.log_probabilities, fitted)
    return TableFit(*statistics, saturated)


def _compute_tail_probabilities(
    statistics: FloatArray, dfs: FloatArray, df_ratios: FloatArray, design: DesignVariance
) -> FloatArray:
    """Chi-square tails or, under a design, Thomas and Rao's F. NaN without degrees of freedom."""
    dfs, statistics = np.where(dfs > 0, dfs, np.nan), np.maximum(statistics, 0)
    effective = dfs * df_ratios
    if not design.is_complex:
        return np.array(scipy.special.chdtrc(effective, statistics * df_ratios))
    return np.array(
        scipy.special.fdtrc(effective, effective * design.degrees_of_freedom, statistics / dfs)
    )


def _find_bootstrap_obstacle(design: DesignVariance) -> str | None:
    has_clusters = design.psu is not None and design.psu.max() + 1 < len(design.psu)
    if has_clusters or design.replicate_deviations is not None:
        return "the bootstrap draws independent people, which `psu` or `replicate_weights` rule out"
    if not design.has_sampling_weights and (design.weights % 1).any():
        return "the bootstrap draws people, so frequency `weights` must be whole numbers"
    return None


def _bootstrap_statistics(
    state: FitState, optimum: Optimum, replicate_count: int, random_seed: int | None
) -> FloatArray:
    """(replicate, 2) G2 and X2 of data with the same blanks, labels, covariates and weights."""
    patterns, fitted = optimum.mixture.patterns, optimum.state
    row_patterns, weights = _list_people(patterns, get_survey_design(state))
    totals = np.bincount(row_patterns, weights, len(patterns))
    fit_weights = weights * patterns.weights[row_patterns] / totals[row_patterns]
    groups, is_blank = patterns.packed.groups[row_patterns], patterns.codes[row_patterns] < 0
    rng, statistics = np.random.default_rng(random_seed), np.empty((replicate_count, 2))
    for replicate in statistics:
        components = draw_classes(fitted.structural.table[groups], rng)
        codes = np.where(is_blank, -1, draw_answers(fitted.measurement.table, components, rng))
        simulated = pack_patterns(
            codes,
            patterns.packed.n_categories,
            fit_weights,
            patterns.group_labels[groups],
            patterns.group_design[groups],
        )
        simulated = replace(simulated, label_table=patterns.label_table)
        refit = _refit_patterns(optimum, simulated, use_prior=state.record.method == "map")
        counts = np.bincount(simulated.of_row, weights).astype(float)
        replicate[:] = _measure_table(simulated, counts, refit)[:2]
    return statistics


def _list_people(patterns: Patterns, design: DesignVariance) -> tuple[IntArray, FloatArray]:
    """Each person's pattern and weight, in an order that does not depend on that of the rows."""
    rows = np.flatnonzero(design.weights * patterns.n_answers[patterns.of_row])
    rows = rows[np.lexsort([design.weights[rows], patterns.of_row[rows]])]
    if design.has_sampling_weights:
        return patterns.of_row[rows], design.weights[rows]
    limits.require_memory(design.weights.sum() * (12 * patterns.codes.shape[1] + 200), "The test")
    row_patterns = patterns.of_row[rows].repeat(design.weights[rows].astype(np.int64))
    return row_patterns, np.ones(len(row_patterns))


def _refit_patterns(optimum: Optimum, patterns: Patterns, use_prior: bool) -> EMState:
    """Run EM from the fitted parameters, which generated `patterns`."""
    mixture = optimum.specification.build_mixture(optimum.problem, patterns, use_prior)
    x = optimum.mixture.structural.compute_coordinates(optimum.state.structural)
    estimates = optimum.state.measurement, mixture.structural.compute_density(x, False).estimate
    with np.errstate(all="ignore"):
        run = EMRun(mixture, mixture.e_step(*estimates).counts, *estimates)
        return run.run_iterations(_REFIT_CRITERIA).state
