"""`OrdinalMixture.fit`: the cluster pipeline, and a check of automatically shared cutpoints."""

from dataclasses import replace

import numpy as np

from ordmix.common.exceptions import DataWarning
from ordmix.common.formatting import format_value, format_values
from ordmix.estimation.clusters.pipeline import estimate_clusters
from ordmix.estimation.options import FitOptions
from ordmix.estimation.state import FitState
from ordmix.inference.group_sums import sum_by_answer
from ordmix.models.ordinal.specification import MixtureSpecification
from ordmix.models.problem import Problem

# An unused category contradicts the fit if the fit expects this many answers in it (which chance
# leaves empty with probability 2e-9), and matters if they are this share of the item's answers.
_MIN_EXPECTED_COUNT = 20
_MIN_EXPECTED_PROPORTION = 0.05


def estimate_ordinal_mixture(
    specification: MixtureSpecification, problem: Problem, options: FitOptions
) -> FitState:
    """Refit with `cutpoints="item"` if shared ones put many answers in an unused category."""
    state, model = estimate_clusters(specification, problem, options), specification.model
    if not specification.determine_structure(problem.responses.coding).shared_cutpoints:
        return state
    if not (unused := _find_unused_categories(state)):
        return state
    text = f"No row has the answer {format_values(unused, formatter=str)}"
    if model.cutpoints == "auto" and model.effects != "cluster" and options.method == "map":
        state = estimate_clusters(specification.with_arguments(cutpoints="item"), problem, options)
        text += ", which shared cutpoints cannot describe, so each item has its own."
    else:
        text += ", but shared cutpoints give it a large probability. Consider `cutpoints='item'`."
    return replace(state, warnings=(*state.warnings, DataWarning(text)))


def _find_unused_categories(state: FitState) -> list[str]:
    patterns, coding = state.require_problem().patterns, state.coding
    expected = state.scorer.table @ state.proportions
    counts = sum_by_answer(patterns.codes, patterns.weights, expected.shape[1])
    expected_counts = expected * counts.sum(axis=1, keepdims=True)
    is_unused = (counts == 0) & (expected > _MIN_EXPECTED_PROPORTION)
    cells = np.argwhere(is_unused & (expected_counts > _MIN_EXPECTED_COUNT))
    return [
        f"{format_value(coding.categories[j][k])} to {format_value(coding.items[j])}"
        for j, k in cells
    ]
