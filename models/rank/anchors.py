"""Items whose profiles are held fixed, so that another test lands on the same ranks."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.data import Coding, Responses
from ordmix.inference.cumulative import to_boundaries
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.item_design import format_block_name

_SUM_TOLERANCE = 5e-3  # a printed table's probabilities may sum to 1 only this closely


@runtime_checkable
class FittedModel(Protocol):
    """What anchors read from a fit or a posterior."""

    @property
    def profiles(self) -> pd.DataFrame: ...

    @property
    def coding(self) -> Coding: ...

    @property
    def _state(self) -> Any: ...


type Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, repr=False)
class Anchors:
    """Fixed profiles, as plain values that compare, hash and save."""

    items: tuple[Hashable, ...]
    categories: tuple[tuple[Any, ...] | None, ...]  # None: a binary item, whatever its two codes
    profiles: tuple[Matrix, ...]  # by item, category and rank
    optional: bool = False  # whether the data may lack some items, as with last year's whole model
    cuts: tuple[tuple[Hashable, tuple[float, ...]], ...] = ()  # of the items that are measurements
    curves: tuple[Matrix, ...] | None = None  # of a continuous fit: by item, category and node
    bands: Matrix | None = None  # its class map
    scoring_rules: tuple[Any, ...] = ()  # of a fit, from `Coding.extract_scoring_rules`
    # Of a fit's blocks: the items, and the table of their sum by rank and by component
    blocks: tuple[tuple[tuple[Hashable, ...], Matrix, Matrix], ...] = ()
    sample_sizes: tuple[float, ...] = ()  # of a fit: the effective people behind each profile

    @property
    def rank_count(self) -> int:
        return len(self.profiles[0][0])

    @classmethod
    def from_source(cls, source: Any) -> Self:
        """From a fit or a posterior, its `profiles`, or binary items' P(right) by rank."""
        if isinstance(source, cls):
            return source
        if isinstance(source, FittedModel):
            cuts = tuple(source.coding.cuts.items())
            anchors = replace(cls._from_profiles(source.profiles), optional=True, cuts=cuts)
            anchors = replace(anchors, scoring_rules=source.coding.extract_scoring_rules())
            scorer = source._state.scorer
            sample_sizes = _extract_sample_sizes(source._state)
            anchors = replace(anchors, blocks=_extract_blocks(scorer), sample_sizes=sample_sizes)
            if scorer.scale is None or not scorer.scale.is_continuous:
                return anchors
            tables = zip(scorer.mean_table, scorer.coding.n_categories, strict=True)
            curves = _to_tuples([table[:size].tolist() for table, size in tables])
            return replace(anchors, curves=curves, bands=_to_tuples(scorer.class_map.tolist()))
        if isinstance(source, Mapping):
            source = pd.DataFrame.from_dict(dict(source), orient="index")
        if not isinstance(source, pd.DataFrame):
            raise TypeError(
                "`anchors` must be a fitted model (see `ordmix.load`), a table like its "
                f"`profiles`, or a table of binary items by ranks, not {type(source)}."
            )
        source = source.dropna(how="all")
        if set(source.columns) == set(ranks := range(1, source.shape[1] + 1)):
            source = source[list(ranks)]
        if source.index.has_duplicates or source.empty:
            raise ValueError("`anchors` must list at least one item, and each only once.")
        if source.index.nlevels == 2:
            return cls._from_profiles(source)
        profiles = [_validate_profile(item, np.array([1 - p, p])) for item, p in _list_rows(source)]
        return cls(tuple(source.index.tolist()), (None,) * len(source), tuple(profiles))

    @classmethod
    def from_saved(cls, content: Mapping[str, Any]) -> Self:
        """Rebuild the anchors from a saved model's JSON object, whose keys are the fields."""
        return cls(**{name: _to_tuples(value) for name, value in content.items()})

    @classmethod
    def _from_profiles(cls, frame: pd.DataFrame) -> Self:
        by_item: dict[Hashable, dict[Any, FloatArray]] = {}
        for (item, category), row in _list_rows(frame):
            by_item.setdefault(item, {})[category] = row
        profiles = [
            _validate_profile(item, np.array([*rows.values()])) for item, rows in by_item.items()
        ]
        return cls(tuple(by_item), tuple(map(tuple, by_item.values())), tuple(profiles))

    def check_profiles(self, n_ranks: int | None, monotone: bool) -> None:
        for item, profile in zip(self.items, self.profiles, strict=True):
            if len(profile[0]) != n_ranks:
                raise ValueError(f"The `anchors` have {len(profile[0])} ranks, not {n_ranks}.")
            if monotone and (np.diff(to_boundaries(np.array(profile))) < -1e-9).any():
                raise ValueError(
                    f"The anchor {item!r} falls as the rank rises, which a monotone model cannot "
                    "hold. Leave it out of `anchors`, or use `monotone=False`."
                )

    def align_responses(self, responses: Responses) -> Responses:
        """Give the anchored items the anchors' categories, and measurements their cuts."""
        responses = responses.apply_scoring_rules(self.scoring_rules)
        absent = [item for item in self.items if item not in responses.items]
        if len(absent) == len(self.items) or (absent and not self.optional):
            raise ValueError(f"The data lack items that `anchors` names: {absent[:10]}.")
        data_categories = dict(zip(responses.items, responses.categories, strict=True))
        anchor_categories = {}
        for item, codes in zip(self.items, self.categories, strict=True):
            if codes is None and len(data_categories[item]) != 2:
                raise ValueError(
                    f"The anchor {item!r} gives one probability per rank, but the item has "
                    f"{len(data_categories[item])} categories. Give a row for each "
                    "(item, category)."
                )
            if item in data_categories and codes is not None:
                anchor_categories[item] = codes
        coding = responses.coding
        cuts = {item: values for item, values in self.cuts if item in coding.cuts}
        if uncut := [item for item in self.items if item in coding.cuts and item not in cuts]:
            raise ValueError(
                f"The `anchors` do not say where {uncut[0]!r} was cut, and this group's own "
                "`quantiles` would hide how it differs. Give the fitted model as `anchors`."
            )
        if cuts:
            categories = tuple(
                anchor_categories[item] if item in cuts else data_categories[item]
                for item in data_categories
            )
            coding = replace(coding, cuts={**coding.cuts, **cuts}, categories=categories)
        return responses.recode(coding.with_categories(anchor_categories))

    def build_scale(self) -> AbilityScale | None:
        """Return the grid and the bands of a continuous source."""
        if self.bands is None:
            return None
        return replace(AbilityScale.from_grid(len(self.bands)), class_map=np.array(self.bands))

    def build_table(self, coding: Coding, use_curves: bool = False) -> FloatArray:
        """Return (item, category, component), with zeros for the free items."""
        values = self.curves if use_curves and self.curves else self.profiles
        table = np.zeros((*coding.scores.shape, len(values[0][0])))
        profiles = dict(zip(self.items, values, strict=True))
        for items, by_rank, by_component in self.blocks:
            profiles[format_block_name(items)] = by_component if use_curves else by_rank
        for j, item in enumerate(coding.items):
            if item in profiles:
                table[j, : len(profiles[item])] = profiles[item]
        return table

    def __repr__(self) -> str:
        return f"<{len(self.items)} anchored items>"


def _extract_sample_sizes(state: Any) -> tuple[float, ...]:
    """An item that was an anchor in the source keeps the sample size of its own source."""
    inherited, design_effect = state.specification.anchor_sample_sizes, state.record.design_effect
    counts = zip(state.coding.items, state.answer_counts, strict=True)
    return tuple(inherited.get(item, count / design_effect) for item, count in counts)


def _extract_blocks(scorer: Any) -> Any:
    """Return `Anchors.blocks`. A block with a reversed item is anchored item by item instead."""
    if (design := scorer.item_design) is None:
        return ()
    fitted = scorer.collapse_items()
    sums = (design.iter_sum_tables(table) for table in (fitted.mean_class_table, fitted.mean_table))
    return tuple(
        _to_tuples([items, by_rank.tolist(), by_component.tolist()])
        for items, (block, by_rank), (_, by_component) in zip(
            design.block_names, *sums, strict=True
        )
        if not block.is_reversed.any()
    )


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list | tuple) else value


def _list_rows(frame: pd.DataFrame) -> list[tuple[Any, FloatArray]]:
    try:
        return list(zip(frame.index.tolist(), frame.to_numpy(float), strict=True))
    except TypeError, ValueError:
        raise ValueError("`anchors` must hold only probabilities, a column per rank.") from None


def _validate_profile(item: Hashable, profile: FloatArray) -> tuple[tuple[float, ...], ...]:
    if not ((profile > 0) & (profile <= 1)).all() or len(profile) < 2:
        raise ValueError(
            f"The anchor {item!r} needs a probability above 0 and below 1 for every rank and "
            "category: an answer with probability 0 could never be scored."
        )
    sum_error = np.abs(profile.sum(axis=0) - 1).max()
    if sum_error > _SUM_TOLERANCE:
        raise ValueError(f"The probabilities of the anchor {item!r} do not sum to 1 in every rank.")
    return tuple(
        map(tuple, (profile / profile.sum(axis=0) if sum_error > 1e-9 else profile).tolist())
    )
