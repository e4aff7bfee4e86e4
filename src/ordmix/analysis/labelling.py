"""Which labels are probably wrong, and which rows to label next."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from ordmix.analysis.validation import get_held_out_folds
from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.numerics import MIN_PROBABILITY
from ordmix.common.validation import check_count
from ordmix.estimation.block_estimation import collapse_state
from ordmix.estimation.clusters.calibration import rescale_probabilities
from ordmix.estimation.clusters.features import ItemFeatures
from ordmix.estimation.scoring import find_most_probable
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.class_prior import softmax

#: Evenly spaced quantiles of Beta(1, 9), a prior under which a tenth of the labels are wrong.
_ERROR_RATES = 1 - np.linspace(0.98, 0.02, 25) ** (1 / 9)
#: Predictions of noisy labels are flatter than those of the true classes, by an unknown power.
_LOG_SHARPNESS = np.linspace(-0.5, 1.0, 7)
_LOG_SHARPNESS_SD = 0.4
_MAX_POOL_ROWS, _MAX_CENTRES = 10_000, 500  # of k-means; further suggestions are drawn at random
_K_MEANS_ITERATIONS = 10


def find_suspect_labels(state: FitState, min_probability: float) -> pd.DataFrame:
    """See `Result.find_suspect_labels`."""
    if not (isinstance(min_probability, Real) and 0 <= min_probability <= 1):
        raise ValueError(f"`min_probability` must be from 0 to 1, not {min_probability!r}.")
    table = _rank_labels(state)
    return table[table["error_probability"] >= min_probability].copy()


def suggest_rows_to_label(state: FitState, row_count: int) -> pd.DataFrame:
    """See `Result.suggest_rows_to_label`."""
    check_count("n_rows", row_count)
    problem, noun = state.require_problem(), state.specification.class_name
    patterns, responses = problem.patterns, problem.responses
    if len(state.classes) < 2:
        raise ValueError(f"`suggest_rows_to_label` needs a model with at least 2 {noun} values.")
    rows = np.flatnonzero((patterns.labels[patterns.of_row] < 0) & (responses.frequencies > 0))
    membership = state.scored.scores.membership[patterns.of_row[rows]]
    order = np.argsort(-membership, axis=1, kind="stable")[:, :2]
    first, second = np.take_along_axis(membership, order, axis=1).T
    priority = responses.frequencies[rows] * np.sqrt(1 - first + second + 1e-9)

    # A class with no label gains most from one clear member, which gives it a name.
    unnamed = np.flatnonzero(problem.unlabelled_classes & bool(len(rows)))
    typical = list(dict.fromkeys(int(membership[:, r].argmax()) for r in unnamed))[:row_count]
    rng = np.random.default_rng(0)
    drawn = np.argsort(rng.exponential(size=len(rows)) / priority)  # in proportion to priority
    pool = rng.permutation(len(rows))[:_MAX_POOL_ROWS]
    features = ItemFeatures.from_patterns(patterns, responses.coding)
    matrix = features.build_matrix(responses.codes[rows[pool]])
    centre_count = min(row_count - len(typical), _MAX_CENTRES, len(pool))
    # Each assigned class gets centres by its weight, not by its spread, so that the labelled rows
    # keep about the mix of the others.
    assigned, weights = order[pool, 0], priority[pool]
    quotas = np.bincount(assigned, weights, len(state.classes)).cumsum() / max(
        weights.sum(), 1e-300
    )
    counts = np.diff(np.rint(centre_count * quotas).astype(int), prepend=0)
    central, positions = np.empty(0, int), np.empty(0)
    for index in np.flatnonzero(counts):
        members = np.flatnonzero(assigned == index)
        found = _find_central_rows(matrix[members], weights[members], counts[index], rng)
        central = np.append(central, pool[members[found]])
        positions = np.append(positions, (np.arange(len(found)) + 0.5) / len(found))
    central = central[np.argsort(positions, kind="stable")]
    chosen = pd.unique(np.concatenate([np.array(typical, int), central, drawn]))[:row_count]

    ids = responses.ids[rows[chosen]]
    columns = {
        noun: state.scorer.get_class_names(order[chosen, 0], ids).array,
        "probability": first[chosen],
        "alternative": state.scorer.get_class_names(order[chosen, 1], ids).array,
        "alternative_probability": second[chosen],
    }
    return pd.DataFrame(columns, ids)


def _find_central_rows(
    matrix: FloatArray, weights: FloatArray, centre_count: int, rng: np.random.Generator
) -> IntArray:
    """The row nearest to each centre of weighted k-means, the heaviest cell first.

    The most uncertain rows themselves are outliers, and are less informative than random ones.
    """
    norms = np.vecdot(matrix, matrix)

    def compute_squared_distances(centres: FloatArray) -> FloatArray:
        squares: FloatArray = np.maximum(
            norms[:, None] - 2 * matrix @ centres.T + np.vecdot(centres, centres), 0
        )
        return squares

    seeds, nearest = [], np.full(len(matrix), 4 * norms.max() + 1)
    for _ in range(centre_count):  # k-means++
        odds = weights * nearest + 1e-300
        seeds.append(rng.choice(len(matrix), p=odds / odds.sum()))
        nearest = np.minimum(nearest, compute_squared_distances(matrix[seeds[-1:]])[:, 0])
    centres = matrix[seeds]
    for _ in range(_K_MEANS_ITERATIONS):
        cells = compute_squared_distances(centres).argmin(axis=1)
        members = (cells == np.arange(centre_count)[:, None]) * weights
        totals = members.sum(axis=1, keepdims=True)
        centres = np.where(totals > 0, members @ matrix / np.maximum(totals, 1e-300), centres)
    central: IntArray = compute_squared_distances(centres).argmin(axis=0)
    ordered: IntArray = central[np.argsort(-totals[:, 0], kind="stable")]
    return ordered


@cache_on_state
def _rank_labels(state: FitState) -> pd.DataFrame:
    """Every labelled row, by the posterior probability that its label is a random other class."""
    problem, point_estimate = state.require_problem(), state.point_estimate
    responses, patterns = problem.responses, problem.patterns
    rows = np.flatnonzero((patterns.labels[patterns.of_row] >= 0) & (responses.frequencies > 0))
    if not len(rows):
        raise ValueError("`find_suspect_labels` needs a fit with `labels`.")
    predictions = _predict_without_labels(point_estimate, rows)
    as_given = problem.with_encoding(label_model=None)
    table = as_given.patterns.label_table
    table = np.eye(len(state.classes)) if table is None else table
    likelihood = table[as_given.patterns.labels[as_given.patterns.of_row[rows]]]
    error_probability = _compute_error_probability(
        predictions, likelihood, responses.frequencies[rows], problem.label_counts
    )

    ids, predicted = responses.ids[rows], find_most_probable(predictions)
    names = state.scorer.get_class_names(likelihood.argmax(axis=1), ids).astype(object)
    for index in np.flatnonzero(likelihood.sum(axis=1) > 1.5):
        names.iloc[int(index)] = " or ".join(map(str, state.classes[likelihood[index] > 0]))
    columns = {
        "label": names.infer_objects().array,
        "predicted": state.scorer.get_class_names(predicted, ids).array,
        "probability": predictions.max(axis=1),
        "error_probability": error_probability,
    }
    return pd.DataFrame(columns, ids).iloc[np.argsort(-error_probability, kind="stable")]


def _predict_without_labels(state: FitState, rows: IntArray) -> FloatArray:
    """Held-out predictions where there are any; elsewhere the fit's own, from the answers alone."""
    patterns = state.scorer.pack_responses(replace(state.responses.take(rows), labels=None))
    predictions = state.scorer.score_patterns(patterns).membership[patterns.of_row]
    fitted = collapse_state(state).require_problem().patterns
    by_pattern = np.full((len(fitted), len(state.classes)), np.nan)
    for fold in get_held_out_folds(state):
        by_pattern[fold.indices] = fold.probabilities
    held_out = by_pattern[fitted.of_row[rows]]
    return np.where(np.isnan(held_out), predictions, held_out)


def _compute_error_probability(
    predictions: FloatArray, likelihood: FloatArray, weights: FloatArray, label_counts: FloatArray
) -> FloatArray:
    """Average over a grid of the error rate and of the predictions' sharpness."""
    proportions = (label_counts + 0.5) / (label_counts + 0.5).sum()
    others = (likelihood.sum(axis=1, keepdims=True) - likelihood) / max(len(proportions) - 1, 1)
    log_posterior, conditional = [], []
    for log_sharpness in _LOG_SHARPNESS:
        sharpened = rescale_probabilities(
            predictions, np.exp(log_sharpness), proportions, proportions
        )
        wrong = np.outer(_ERROR_RATES, np.vecdot(sharpened, others))
        total = wrong + np.outer(1 - _ERROR_RATES, np.vecdot(sharpened, likelihood))
        total = np.maximum(total, MIN_PROBABILITY)
        log_posterior.append(np.log(total) @ weights - (log_sharpness / _LOG_SHARPNESS_SD) ** 2 / 2)
        posterior = softmax(log_posterior[-1])
        conditional.append(posterior @ (wrong / total))
    marginal = softmax(np.logaddexp.reduce(log_posterior, axis=1))
    probability: FloatArray = marginal @ np.array(conditional)
    return probability
