"""What a rank model's ability scale says: its resolution, its booklets, its items' slopes."""

import numpy as np
import pandas as pd

from ordmix.analysis.components import compute_component_counts, score_training_components
from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.formatting import format_count
from ordmix.common.numerics import cast_integral_counts, divide_or_default
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.cumulative import to_boundaries
from ordmix.models.ability_scale import AbilityScale, compute_strata
from ordmix.models.population_design import MIN_ANSWER_RATE, sum_by_booklet


def get_strata(state: FitState) -> float | None:
    """Return the number of levels that the test resolves, if the ranks are bands."""
    scale = state.scorer.scale
    return compute_strata(scale.reliability) if scale and scale.reliability else None


def describe_ability(state: FitState) -> dict[str, str]:
    """Return the summary's lines about the kind of ability and the test's resolution."""
    if not state.specification.has_ordered_classes or len(state.classes) == 1:
        return {}
    if (scale := state.scorer.scale) is None or not scale.is_continuous:
        return {"Ability": "discrete: everybody in a rank is taken to be alike"}
    shares = "of the anchors' group" if state.specification.anchored_items else "of the people"
    bands = format_count(len(state.classes), "band")
    facts = {"Ability": f"continuous, in {bands} with equal shares {shares}"}
    if (strata := get_strata(state)) is not None:
        facts["Resolution"] = f"{strata:.1f} levels, from a reliability of {scale.reliability:.2f}"
    return facts


def build_booklet_table(state: FitState) -> pd.DataFrame | None:
    """Return a row for each booklet that has its own ability distribution."""
    design = state.scorer.population_design
    if design is None or not design.booklets or state.problem is None:
        return None
    responses, ranks = state.responses, state.scored.class_indices + 1
    indices, weights = design.find_booklets(responses), responses.frequencies * (ranks > 0)
    sizes = np.bincount(indices, weights, len(design.booklets))
    answer_counts = sum_by_booklet(indices, len(sizes), weights, responses.codes >= 0)
    columns = {
        "items": [
            _format_item_runs(responses.items, row > MIN_ANSWER_RATE * size)
            for row, size in zip(answer_counts, sizes, strict=True)
        ],
        "n_people": cast_integral_counts(sizes),
        "mean_rank": divide_or_default(np.bincount(indices, weights * ranks, len(sizes)), sizes),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(sizes) + 1, name="booklet"))


@cache_on_state
def estimate_discrimination(state: FitState) -> tuple[FloatArray, FloatArray]:
    """Return each item's slope, in logits per standard deviation of ability, and its error.

    By Stein's identity, a logistic item's slope is the covariance of its category number with the
    ability, over the mean of the sum of p (1 - p) of its boundaries. That does not depend on how
    easy the item is. The fitted rows' expected counts, where there are any, give a slope that the
    prior has not shrunk; a loaded fit has only its table, and errors of 0.
    """
    scorer = state.scorer if state.problem is None else score_training_components(state).scorer
    population = scorer.mean_baseline
    abilities = (scorer.scale or AbilityScale.from_proportions(population)).abilities
    table = scorer.mean_table
    counts = table * population if state.problem is None else compute_component_counts(state)
    sizes, totals = counts.sum(axis=1), np.arange(counts.shape[1]) @ counts
    centered = abilities - divide_or_default(sizes @ abilities, sizes.sum(axis=1), 0.0)[:, None]
    variances = divide_or_default((sizes * centered**2).sum(axis=1), sizes.sum(axis=1))
    boundaries = to_boundaries(table)
    information = (sizes * (boundaries * (1 - boundaries)).sum(axis=1)).sum(axis=1) * variances
    slopes = divide_or_default((totals * centered).sum(axis=1), information)
    has_rows = np.full(len(slopes), state.problem is not None)
    return slopes, divide_or_default(has_rows, information) ** 0.5


def _format_item_runs(items: tuple[object, ...], is_included: BoolArray) -> str:
    """Return text such as "Q1 to Q12, Q20", with at most three runs."""
    edges = np.flatnonzero(np.diff(is_included, prepend=False, append=False)).reshape(-1, 2)
    runs = [
        f"{items[start]}" if stop == start + 1 else f"{items[start]} to {items[stop - 1]}"
        for start, stop in edges.tolist()
    ]
    return ", ".join(runs[:3]) + (" and others" if runs[3:] else "")
