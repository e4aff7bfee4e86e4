"""What an analyst should hear first, in plain sentences."""

import html
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ordmix.analysis.ability import build_booklet_table, estimate_discrimination
from ordmix.analysis.cluster_findings import describe_cluster_findings
from ordmix.analysis.dependence import compute_local_dependence
from ordmix.analysis.drift import compute_anchor_drift, is_anchored
from ordmix.analysis.flags import PERSON_RATE
from ordmix.analysis.input_findings import describe_input_problems
from ordmix.analysis.item_labels import insert_message_texts
from ordmix.analysis.items import (
    build_item_table,
    compute_unit_profiles,
)
from ordmix.analysis.people import compute_training_fit, is_unlikely
from ordmix.analysis.profiles import (
    compute_test_profile,
)
from ordmix.analysis.scale import compute_alignment
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_value, format_values
from ordmix.common.numerics import compute_critical_z
from ordmix.estimation.state import FitState

_MAX_NAMED_ITEMS = 5
_COUNT_SIGNIFICANCE = 1e-3  # how often chance may give a sentence about a count of people
_MIN_MEAN_SHIFT = 0.2  # standard deviations from the middle rank to the mean rank
_MAX_NAMED_BOOKLETS = 8
_VERY_LOW_SLOPE, _LOW_SLOPE = 0.35, 0.65  # logits per standard deviation of ability
_MIN_PROFILE_RANGE = (
    0.1  # of an item's range, from its lowest rank's expected score to its highest's
)


class Findings(tuple[str, ...]):
    """A tuple of sentences, which prints and shows in a notebook as a list."""

    def __repr__(self) -> str:
        return "\n".join(f"- {sentence}" for sentence in self) or "No findings."

    def _repr_html_(self) -> str:
        lines = (re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text)) for text in self)
        items = "".join(f"<li>{line}</li>" for line in lines)
        # The classes stop Jupyter from reading what lies between two dollars as mathematics.
        return f'<ul class="tex2jax_ignore mathjax_ignore">{items}</ul>' if self else repr(self)


def collect_findings(state: FitState) -> Findings:
    """Return the findings of every table, the most important first."""
    table, sentences = build_item_table(state), list[str]()
    is_ranked = state.specification.has_ordered_classes and len(state.classes) > 1
    if state.problem is not None:
        sentences += describe_reversed_items(state, table)
        sentences += describe_input_problems(state)
        if is_anchored(state).any():
            sentences += describe_drifting_anchors(state, compute_anchor_drift(state))
            sentences += describe_proportion_mismatch(state)
    sentences += describe_cluster_findings(state)
    if is_ranked and not compute_alignment(state).weak:
        sentences += describe_disordered_ranks(state)
    sentences += [*describe_booklets(state), *describe_item_blocks(state)]
    if state.problem is not None:
        sentences += describe_dependent_pairs(state, compute_local_dependence(state), table)
        weights = state.problem.patterns.weights
        sentences += describe_unlikely_patterns(compute_training_fit(state), weights)
    if is_ranked:
        sentences += describe_flat_items(state, table)
    return Findings(insert_message_texts(state.coding, sentence) for sentence in sentences)


def _select_reversed_items(state: FitState, items: pd.DataFrame) -> pd.DataFrame:
    """The reversed items to name. Known clusters need not lie along one scale, keys aside."""
    flagged_items = items[items["looks_reversed"]]
    if not state.specification.has_ordered_classes and state.responses.labels is not None:
        return flagged_items[flagged_items.index.isin(list(state.coding.key))]
    return flagged_items


def describe_reversed_items(state: FitState, items: pd.DataFrame) -> Iterator[str]:
    key, flagged_items = state.coding.key, _select_reversed_items(state, items)
    keyed = [item for item in flagged_items.index if item in key]
    for item in keyed[:_MAX_NAMED_ITEMS]:
        option = flagged_items["suggested_key"].loc[item]
        evidence = (
            f"weaker people choose its key, {format_value(key[item])}, "
            "more often than stronger ones"
            if option is None
            else f"option {format_value(option)} goes with high scores more than its key, "
            f"{format_value(key[item])}, does"
        )
        yield f"Item {format_value(item)} looks mis-keyed: {evidence}. Check the key."
    if more := keyed[_MAX_NAMED_ITEMS:]:
        yield f"{_format_item_subject(more, 'also looks', 'also look')} mis-keyed."
    for is_declared, remedy in (
        (False, "If the wording is reversed, name {} in `reverse`"),
        (True, "Take {} out of `reverse`"),
    ):
        others = [item for item in flagged_items.index if item not in key]
        if names := [item for item in others if (item in state.coding.reverse) == is_declared]:
            them = "it" if len(names) == 1 else "them"
            yield (
                f"{_format_item_subject(names, 'looks', 'look')} reversed: people who score high "
                f"on the rest score low on {them}. {remedy.format(them)}."
            )


def describe_drifting_anchors(state: FitState, drift: pd.DataFrame) -> Iterator[str]:
    if flagged := drift.index[drift["flagged"]].tolist():
        subject = _format_item_subject(
            flagged, "no longer fits its anchor", "no longer fit their anchors"
        )
        remedy = "give the item a new name in the data"
        if state.scorer.class_map is None:  # a table of profiles anchors discrete ranks only
            remedy += (
                f", or in Python use `anchors=fit.profiles.drop({flagged[0]!r}, level='item')`"
            )
        yield (
            f"{subject}. Set {format_value(flagged[0])} free and fit again. If `anchors` is an "
            f"earlier fit, {remedy}."
        )


def describe_proportion_mismatch(state: FitState) -> Iterator[str]:
    """With anchors, nothing can move to make the ranks equally large."""
    if state.specification.fixed_proportions is None or (
        state.scorer.covariates and state.scorer.scale is None
    ):
        return
    _, patterns, people = state.scored
    sizes = (patterns.weights * (patterns.labels < 0)) @ people.membership
    ranks = np.linspace(-1, 1, len(sizes))
    shift = float(sizes @ ranks / ranks.std()) if len(sizes) > 1 else 0.0
    if abs(shift) > max(
        _MIN_MEAN_SHIFT * sizes.sum(),
        compute_critical_z(_COUNT_SIGNIFICANCE) * math.sqrt(sizes.sum()),
    ):
        level, direction = ("higher", "down") if shift > 0 else ("lower", "up")
        yield (
            f"These people score {level} than equal proportions assume, which pulls their ranks "
            f"{direction}. Fit with `proportions='estimated'`."
        )


def describe_dependent_pairs(
    state: FitState, pairs: pd.DataFrame, items: pd.DataFrame
) -> Iterator[str]:
    """Except those with a reversed item, which is their cause and has been named."""
    correlations = pairs["residual_correlation"].iloc[: pairs["flagged"].sum()]
    flagged_items = _select_reversed_items(state, items).index
    correlations = correlations[
        ~(correlations.index.isin(flagged_items, 0) | correlations.index.isin(flagged_items, 1))
    ]
    if n_flagged := len(correlations):
        named = [
            f"{format_value(a)} and {format_value(b)} ({value:.2f})"
            for (a, b), value in zip(correlations.index[:3], correlations, strict=False)
        ]
        count = "One pair of items is" if n_flagged == 1 else f"{n_flagged:,} pairs of items are"
        lead = "The largest residual correlations" if n_flagged > 3 else "Residual correlation"
        yield (
            f"{count} related in a way that the model does not explain, so memberships may look "
            f"surer than they are. {lead}: {'; '.join(named)}."
        )


def describe_unlikely_patterns(fit: FloatArray, weights: FloatArray) -> Iterator[str]:
    """Only if there are half as many again as chance gives, and significantly more."""
    scored_count, n_unlikely = weights @ np.isfinite(fit), weights @ is_unlikely(fit)
    expected_count = PERSON_RATE * scored_count
    if n_unlikely > max(
        1.5 * expected_count,
        (math.sqrt(expected_count) + compute_critical_z(_COUNT_SIGNIFICANCE) / 2) ** 2,
    ):
        yield (
            f"{n_unlikely:,.0f} people ({n_unlikely / scored_count:.1%}) gave unlikely answer "
            f"patterns, where chance gives about {PERSON_RATE:.0%}. See `unlikely_pattern`."
        )


def describe_disordered_ranks(state: FitState) -> Iterator[str]:
    steps = np.diff(compute_test_profile(state).to_numpy())
    rank = int(steps.argmin()) + 1
    yield (
        f"The ranks are out of order: rank {rank + 1} has a lower expected score than rank {rank}. "
        "Use fewer ranks, or `monotone=True`."
    )


def describe_booklets(state: FitState) -> Iterator[str]:
    if (table := build_booklet_table(state)) is None:
        return
    named = [
        f"booklet {booklet} ({row['items']}; {row['n_people']:,.0f} people) {row['mean_rank']:.1f}"
        for booklet, row in table.iloc[:_MAX_NAMED_BOOKLETS].iterrows()
    ]
    yield (
        f"People took {len(table)} different booklets, and each group has its own spread of "
        f"ability on one scale. Mean ranks: {'; '.join(named)}"
        f"{'; and others' if len(named) < len(table) else ''}."
    )


def describe_item_blocks(state: FitState) -> Iterator[str]:
    if (design := state.scorer.item_design) is None:
        return
    blocks = [format_values(names, max_count=12) for names in design.block_names]
    if state.specification.item_blocks == "auto":
        yield (
            "Some items are answered alike, as the parts of one question are. So that they do not "
            "count several times over, each such block counts as one item, by its total: "
            f"{'; '.join(blocks[:12])}{'; and others' if blocks[12:] else ''}. "
            "`item_blocks` changes this."
        )


def describe_flat_items(state: FitState, items: pd.DataFrame) -> Iterator[str]:
    """Name the items whose slope is very low, and significantly below moderate (Baker 2001)."""
    slopes, errors = estimate_discrimination(state)
    flat = (slopes < _VERY_LOW_SLOPE) & (slopes + compute_critical_z(0.05) * errors < _LOW_SLOPE)
    if not state.specification.has_order_constraint:  # a profile may fall, or rise and fall
        flat &= np.ptp(compute_unit_profiles(state), axis=1) < _MIN_PROFILE_RANGE
    if names := items.index[flat & ~np.asarray(items.get("looks_reversed", False))].tolist():
        yield f"{_format_item_subject(names, 'hardly tells', 'hardly tell')} the ranks apart."


def _format_item_subject(names: Sequence[object], singular: str, plural: str) -> str:
    text = format_values(names, max_count=12)
    return f"Item {text} {singular}" if len(names) == 1 else f"Items {text} {plural}"
