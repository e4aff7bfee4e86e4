"""M2 for a fit, with Rao and Scott's corrections where its rows are not a simple sample.

They are needed under a survey design, and where blanks depend on the answers. In the second case
the people who answered an item are atypical, so each blank's expected term is added to the margins.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import compute_critical_z, divide_or_default
from ordmix.estimation.linearization import get_survey_design, require_optimum
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.estimation.survey_design import DesignVariance
from ordmix.inference.group_sums import sum_by_answer
from ordmix.inference.information import MixtureDerivatives
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.limited_information import MAX_MARGINS, MarginResiduals
from ordmix.inference.mixture import Submodel

_BLOCK_SIZE = 4_000_000  # terms held at once
_MAX_COVARIANCE_PRODUCTS = 6e10  # patterns x margins squared; beyond it, patterns are sampled
_DEPENDENCE_LEVEL = 0.05  # of the test that blanks are unrelated to the answers
_MIN_EXPECTED_COUNT = 5  # in a cell of that test


class MarginTest(NamedTuple):
    """M2 before any correction, and the corrections."""

    statistic: float
    df: float
    design_effect: float = 1.0  # the mean eigenvalue of the residuals' covariance
    df_ratio: float = 1.0  # Satterthwaite's degrees of freedom over `df`


def sum_pattern_weights(patterns: Patterns, design: DesignVariance) -> FloatArray:
    """Each pattern's total weight. The fit may have counted some less, as unlabelled ones."""
    return np.bincount(patterns.of_row, design.weights, len(patterns)) * (patterns.n_answers > 0)


@cache_on_state
def has_answer_dependent_blanks(state: FitState) -> bool:
    """Whether any answer is significantly more common among those who left some item blank."""
    patterns = require_optimum(state, "compute_goodness_of_fit").mixture.patterns
    weights = sum_pattern_weights(patterns, get_survey_design(state)) / state.record.design_effect
    is_blank = patterns.codes < 0
    columns = np.column_stack([weights, is_blank[:, is_blank.any(axis=0)] * weights[:, None]])
    sums = sum_by_answer(patterns.codes, columns, int(patterns.packed.n_categories.max()))
    totals, observed = sums[..., :1], sums[..., 1:]  # (item, category, item with blanks)
    sizes = totals.sum(axis=1, keepdims=True)
    proportions = divide_or_default(totals, sizes, 0.0)
    rates = divide_or_default(observed.sum(axis=1, keepdims=True), sizes, 0.0)
    variances = totals * (1 - proportions) * rates * (1 - rates)
    is_tested = variances > _MIN_EXPECTED_COUNT / 2
    if not is_tested.any():
        return False
    z = (observed - totals * rates)[is_tested] / np.sqrt(variances[is_tested])
    return bool(np.abs(z).max() > compute_critical_z(_DEPENDENCE_LEVEL / 2 / len(z)))


@cache_on_state
def compute_margin_test(state: FitState) -> MarginTest:
    optimum, design = require_optimum(state, "compute_goodness_of_fit"), get_survey_design(state)
    mixture, patterns = optimum.mixture, optimum.mixture.patterns
    one_way_count = int((patterns.packed.n_categories - 1).sum())
    if max(mixture.measurement.size, one_way_count) >= MAX_MARGINS:
        return MarginTest(math.nan, math.nan, state.record.design_effect)
    derivatives = MixtureDerivatives(mixture, optimum.coordinates)
    priors, weights = optimum.state.structural.table, sum_pattern_weights(patterns, design)
    priors = (priors / priors.sum(axis=1, keepdims=True))[patterns.packed.groups]
    margins = MarginResiduals.from_tables(
        patterns.codes,
        weights,
        optimum.state.measurement.table,
        priors,
        derivatives.table_jacobian,
        has_free_proportions=bool(mixture.structural.size or patterns.group_labels.max() >= 0),
        prior_scales=_compute_prior_scales(state, mixture.measurement),
    )
    residuals, fills_blanks = margins.residuals, has_answer_dependent_blanks(state)
    if not (margins.df and (design.is_complex or fills_blanks)):
        return MarginTest(float(residuals @ residuals), margins.df, state.record.design_effect)

    def iter_terms(indices: IntArray) -> Iterator[tuple[slice, FloatArray]]:
        step = max(_BLOCK_SIZE // len(margins.residuals), 1)
        for rows in (slice(first, first + step) for first in range(0, len(indices), step)):
            block = indices[rows]
            membership = derivatives.membership[block] if fills_blanks else None
            yield rows, margins.compute_terms(patterns.codes[block], priors[block], membership)

    if fills_blanks:
        totals = [weights[rows] @ terms for rows, terms in iter_terms(np.arange(len(patterns)))]
        residuals = margins.project_residuals(np.sum(totals, axis=0))
    if design.is_complex:
        covariance = design.accumulate_covariance(iter_terms(patterns.of_row))
        sample_df = design.degrees_of_freedom
    else:
        stride = math.ceil(len(patterns) * len(residuals) ** 2 / _MAX_COVARIANCE_PRODUCTS)
        sample = DesignVariance(weights[::stride] * (weights.sum() / weights[::stride].sum()))
        covariance = sample.accumulate_covariance(iter_terms(np.arange(0, len(patterns), stride)))
        sample_df = float(weights[::stride].sum())
    covariance = margins.project_residuals(margins.project_residuals(covariance).T)
    corrections = _compute_corrections(covariance, margins.df, max(sample_df, 2))
    return MarginTest(float(residuals @ residuals), margins.df, *corrections)


def _compute_prior_scales(state: FitState, measurement: Submodel) -> FloatArray | None:
    """Return the standard deviations of the curves' centered normal prior; None without curves."""
    if (scale := state.scorer.scale) is None or not scale.is_continuous:
        return None
    density = measurement.compute_density(np.ones(measurement.size), False)
    precisions = -density.gradient(np.zeros_like(density.estimate.table))
    return precisions**-0.5


def _compute_corrections(covariance: FloatArray, df: int, sample_df: float) -> tuple[float, float]:
    """The mean eigenvalue, and Satterthwaite's degrees of freedom as a fraction of `df`."""
    trace = float(covariance.trace())
    # Srivastava's (2005) unbiased estimate of the sum of the squared eigenvalues.
    square = (float(np.square(covariance).sum()) - trace**2 / sample_df) * sample_df**2
    square /= (sample_df - 1) * (sample_df + 2)
    return trace / df, max(trace**2 / max(square, trace**2 / df), 1.0) / df
