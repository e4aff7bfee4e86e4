"""What validation says about unordered classes, for the summary and the findings."""

import math
from collections.abc import Iterator
from itertools import product, starmap

import numpy as np

from ordmix.common.formatting import format_count, format_plural, format_values
from ordmix.estimation.block_estimation import collapse_state
from ordmix.estimation.clusters.class_count import MODERATE_STABILITY
from ordmix.estimation.clusters.features import ItemFeatures
from ordmix.estimation.clusters.records import EVIDENCE_MARGIN, LabelValidation, Validation
from ordmix.estimation.clusters.stacking import QUADRATURE_NODES, QUADRATURE_WEIGHTS
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.class_prior import softmax
from ordmix.inference.kernels.e_step import compute_memberships

_MIN_AXIS_SHARE = 0.9  # of the variance between the profiles, for them to lie on one line
#: Standard deviations within a class, over the distance between classes. Narrow slices of any
#: distribution have 0.29, and the halves of a normal one 0.38.
_SLICE_WIDTHS = (0.29, 0.38)
_SEPARATE_WIDTH = 0.2  # of classes that vary within, but have clear gaps between them
#: A fit with no variation within classes spreads them out to make up for it.
_SLICE_CONTRACTIONS = (1.0, 0.92)
_MAX_CONTINUUM_PATTERNS = 10_000
_FEW_LABELS = 30


def describe_validation(state: FitState) -> dict[str, str]:
    """Return the summary's lines on held-out labels and on stability."""
    validation, facts = state.validation or Validation(), {}
    if (labels := validation.labels) is not None and labels.n_labels:
        facts["Held-out accuracy"] = (
            f"{labels.accuracy:.1%} of {labels.n_labels:,.0f} labels; "
            f"always guessing the commonest gets {labels.baseline:.1%}"
        )
        if not labels.predicts_labels and len(labels.confusion) > 1:
            facts["Caution"] = "the answers do not predict the labels better than chance"
    if labels is not None:
        facts["Unlabelled rows"] = f"weight {labels.unlabelled_weight:g} in the profiles"
    if validation.stability is not None and len(state.classes) > 1:
        facts["Stability"] = f"{validation.stability:.2f} (1 if two halves of the people agree)"
    return facts


def describe_accuracy_basis(state: FitState) -> str:
    """Return what the expected accuracy rests on, as the end of a sentence."""
    labels = (state.validation or Validation()).labels
    if state.scorer.calibration is None:
        return "if this model is right"
    if labels is None:
        return "lowered to what fits to two halves of the people agree on"
    return (
        "calibrated on held-out labels" if labels.n_labels else "a guess: no label could be tested"
    )


def describe_cluster_findings(state: FitState) -> Iterator[str]:
    if (validation := state.validation) is None:
        return
    noun, plural = state.specification.class_name, format_plural(state.specification.class_name)
    if validation.labels is not None:
        yield from _describe_labels(validation.labels)
        yield from _describe_unsupported_classes(state)
    if (share := validation.further_class_proportion) is not None:
        yield (
            f"About {share:.0%} of the unlabelled people answer unlike any labelled group. They "
            f"may be a further {noun}: try {len(state.classes) + 1} {plural}, or label a few."
        )
    yield from _describe_replication(state, validation)
    if validation.labels is None and state.problem is not None and is_continuum(state):
        yield (
            f"These {plural} look like mere slices of one continuum: people differ by degree, "
            "within them as between them. Ranks describe that (`LatentRank`, or `ordmix rank`)."
        )


@cache_on_state
def is_continuum(state: FitState) -> bool:
    """Whether the classes lie on one line, and fit better when spread out to touch."""
    state = collapse_state(state.point_estimate)
    coding = state.coding
    patterns = state.require_problem().patterns
    class_count = len(state.classes)
    if class_count < 2 or len(coding.items) < 3 or coding.is_nominal.any():
        return False
    table, proportions = state.scorer.table, state.proportions
    features = ItemFeatures.from_patterns(patterns, coding)
    means = np.einsum("jk,jkr->rj", features.values[:, :-1], table)
    means -= proportions @ means
    _, singular_values, axes = np.linalg.svd(means * np.sqrt(proportions)[:, None], False)
    if not singular_values[0] ** 2 > _MIN_AXIS_SHARE * (singular_values**2).sum():
        return False

    order = np.argsort(positions := means @ axes[0])
    positions, proportions, table = positions[order], proportions[order], table[..., order]
    gaps, log_table = np.maximum(np.diff(positions), 1e-12), np.log(np.maximum(table, 1e-6))
    indices = np.arange(0, len(patterns), math.ceil(len(patterns) / _MAX_CONTINUUM_PATTERNS))
    sample = patterns.take_patterns(indices, patterns.weights[indices])
    prior = np.tile(
        np.outer(proportions, QUADRATURE_WEIGHTS).ravel(), (len(sample.group_labels), 1)
    )

    def compute_log_likelihood(width: float, contraction: float) -> float:
        """Spread each class along the line, interpolating the log probabilities."""
        spread = width * np.gradient(positions)[:, None] * QUADRATURE_NODES
        nodes = (contraction * positions[:, None] + spread).ravel()
        lower = np.searchsorted(positions[1:-1], nodes)
        fractions = (nodes - positions[lower]) / gaps[lower]
        logs = log_table[..., lower] * (1 - fractions) + log_table[..., lower + 1] * fractions
        node_table = softmax(np.where(table[..., :1] > 0, logs, -np.inf), axis=1)
        scores = compute_memberships(sample.packed, node_table, prior)
        return float(sample.weights @ scores.log_likelihood)

    best = max(starmap(compute_log_likelihood, product(_SLICE_WIDTHS, _SLICE_CONTRACTIONS)))
    # Any two classes lie on a line, so the evidence against a gap between them must be direct.
    if class_count == 2 and best < compute_log_likelihood(_SEPARATE_WIDTH, 1.0):
        return False
    return best > compute_log_likelihood(0.0, 1.0) + EVIDENCE_MARGIN


def _describe_labels(labels: LabelValidation) -> Iterator[str]:
    if not labels.n_labels:
        yield "No two people have the same label, so the probabilities could not be tested."
        return
    if len(labels.confusion) < 2:
        return
    comparison = (
        f"{labels.accuracy:.0%} of the held-out labels were predicted, and always guessing the "
        f"commonest gets {labels.baseline:.0%}"
    )
    standard_error = math.sqrt(labels.accuracy * (1 - labels.accuracy) / labels.n_labels)
    if not labels.predicts_labels:
        advice = " More labels may show a link." if labels.n_labels < _FEW_LABELS else ""
        yield f"The answers do not predict the labels: {comparison}.{advice}"
    elif labels.accuracy - labels.baseline < max(standard_error, (1 - labels.baseline) / 5):
        yield f"The answers say little about the labels: {comparison}."


def _describe_unsupported_classes(state: FitState) -> Iterator[str]:
    if (calibration := state.scorer.calibration) is None:
        return
    is_weak = calibration.unsupported_classes
    if is_weak.any():
        yield (
            f"Labelled people fall in {format_values(state.classes[is_weak])} about as often as "
            "others do, so that is part of the labelled groups and not a new one. Its people are "
            "assigned to the labelled groups; `calibration=None` keeps them apart."
        )


def _describe_replication(state: FitState, validation: Validation) -> Iterator[str]:
    noun = state.specification.class_name
    count = len(state.classes)
    trials = validation.count_trials
    plural = format_plural(noun)
    rejected = [t for t in trials if t.class_count > count and t.stability is not None]
    if rejected:
        best = max(rejected, key=lambda trial: trial.stability or 0.0)
        opening = (
            f"No division into {plural} replicates"
            if count == 1
            else (f"More than {count} {plural} fit the answers better, but do not replicate")
        )
        yield (
            f"{opening}: with {format_count(best.class_count, noun)}, fits to two halves of the "
            f"people agree only to {best.stability:.2f}, on a scale from 0 to 1."
        )
    elif trials and count == 1:
        yield f"There is no sign of {plural}: one group describes the answers best."
    stability = validation.stability
    if stability is not None and stability < MODERATE_STABILITY:
        yield (
            f"These {count} {plural} do not replicate: fits to two halves of the people agree only "
            f"to {stability:.2f}, on a scale from 0 to 1. Other people would give other {plural}. "
            "Ask for fewer, or leave the number out."
        )
