"""The table of people."""

from typing import Any

import numpy as np
import pandas as pd

from ordmix.analysis.classification import compute_tail_columns
from ordmix.analysis.components import ComponentScores, score_components, score_training_components
from ordmix.analysis.flags import PERSON_RATE
from ordmix.analysis.input_findings import has_few_answers
from ordmix.analysis.membership_uncertainty import summarize_memberships
from ordmix.analysis.person_fit import compute_person_fit
from ordmix.analysis.user_columns import insert_kept_columns
from ordmix.common.array_types import FloatArray
from ordmix.common.numerics import compute_critical_z
from ordmix.estimation.scoring import ScoredResponses
from ordmix.estimation.state import FitState, cache_on_state
from ordmix.inference.kernels.patterns import Patterns
from ordmix.models.label_model import find_labelled_rows


def compute_pattern_fit(components: ComponentScores, patterns: Patterns) -> FloatArray:
    """Return the person-fit statistic of each distinct pattern. A block counts as one item."""
    scorer = components.scorer.collapse_items()
    codes = components.scorer.collapse_patterns(patterns).codes
    return compute_person_fit(codes, components.membership, scorer.mean_table, scorer.coding.scores)


@cache_on_state
def compute_training_fit(state: FitState) -> FloatArray:
    return compute_pattern_fit(score_training_components(state), state.scored.patterns)


def is_unlikely(fit: FloatArray) -> Any:
    return fit < -compute_critical_z(PERSON_RATE)


def assemble_person_table(state: FitState, scored: ScoredResponses | None = None) -> pd.DataFrame:
    """Build `person_table` for the fitted rows, or for new `scored` ones."""
    if scored is None:
        fit = compute_training_fit(state)
    else:
        fit = compute_pattern_fit(score_components(state, scored), scored.patterns)
    table = build_person_table(state, scored or state.scored, fit)
    if state.draws is None:
        return table
    summary = summarize_memberships(state, scored)
    sets = summary["credible_set"].map(lambda s: " | ".join(map(str, s)), na_action="ignore")
    extra_columns = summary.assign(credible_set=sets).drop(columns=table.columns, errors="ignore")
    return table.assign(**{str(name): column.array for name, column in extra_columns.items()})


def build_person_table(state: FitState, scored: ScoredResponses, fit: FloatArray) -> pd.DataFrame:
    responses, membership, class_indices = scored.responses, scored.membership, scored.class_indices
    rows, fit = np.arange(len(class_indices)), scored.expand_to_rows(fit)

    columns: dict[str, Any] = {
        state.specification.class_name: state.scorer.get_class_names(
            class_indices, responses.ids
        ).array
    }
    columns |= {f"p_{name}": p for name, p in zip(state.classes, membership.T, strict=True)}
    columns["probability"] = probability = membership[rows, class_indices]
    if state.specification.has_ordered_classes:
        for name, adjacent_indices in (
            ("rank_up_odds", class_indices + 1),
            ("rank_down_odds", class_indices - 1),
        ):
            inside = adjacent_indices.clip(0, len(state.classes) - 1)
            odds = membership[rows, inside] / probability
            columns[name] = np.where(inside == adjacent_indices, odds, np.nan)
    columns |= {
        "total_score": np.where(class_indices < 0, np.nan, responses.total_score),
        "n_answered": responses.n_answered,
        "person_fit": fit,
        "unlikely_pattern": is_unlikely(fit),
        "few_answers": has_few_answers(responses),
    }
    if state.coding.is_nominal.all():
        del columns["total_score"]
    if responses.labels is not None:
        columns["labelled"] = find_labelled_rows(responses)
    if state.specification.has_ordered_classes:
        columns["expected_rank"] = membership @ np.arange(1.0, len(state.classes) + 1)
        columns |= compute_tail_columns(membership, state.classes)
    ids = responses.ids
    table = pd.DataFrame(columns, ids.rename(f"{ids.name}_id") if ids.name in columns else ids)
    return insert_kept_columns(table, responses)
