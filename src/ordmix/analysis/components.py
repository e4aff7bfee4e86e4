"""The mixture's components, on which every check of the model conditions.

Ability varies within a band of a continuous ability. A check that conditioned on the bands would
report that variation as misfit.
"""

from typing import NamedTuple

from ordmix.common.array_types import FloatArray
from ordmix.estimation.scoring import ScoredResponses, Scorer
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.group_sums import sum_by_answer


class ComponentScores(NamedTuple):
    scorer: Scorer  # whose `mean_table` the memberships belong to
    membership: FloatArray  # (pattern, component)


def score_components(state: FitState, scored: ScoredResponses) -> ComponentScores:
    """A posterior with a scale uses its MAP fit, which saves a second pass over the draws."""
    if state.draws is not None and state.scorer.scale is None and state.scorer.class_map is None:
        return ComponentScores(state.scorer, scored.scores.membership)
    scorer = state.point_estimate.scorer
    scores = scorer.score_patterns(scored.patterns, by_component=True)
    return ComponentScores(scorer, scores.membership)


@cache_on_state
def score_training_components(state: FitState) -> ComponentScores:
    return score_components(state, state.scored)


@cache_on_state
def compute_component_counts(state: FitState) -> FloatArray:
    """Return the expected number of each answer in each component, (item, category, component)."""
    patterns = state.scored.patterns
    weighted = score_training_components(state).membership * patterns.weights[:, None]
    return sum_by_answer(patterns.codes, weighted, state.coding.scores.shape[1])
