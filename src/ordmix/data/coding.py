"""The rules that turn a user's answers into category numbers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ordmix.common import limits
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.formatting import format_value, format_values
from ordmix.common.numerics import build_category_mask
from ordmix.data.cells import Code, sort_codes

_ITEM_MAPPINGS = (
    *("key", "alternative_keys", "options", "missing", "omitted", "cuts", "reverse_ranges"),
    *("item_texts", "item_fields", "value_labels"),
)


class ItemRules(NamedTuple):
    """How one item was scored, as plain values that compare, hash and save."""

    item: Hashable
    skipped: Literal["missing", "wrong"]
    missing: tuple[Code, ...]
    omitted: tuple[Code, ...]
    key: tuple[Code, ...]
    options: tuple[Code, ...]
    is_reversed: bool
    word_order: tuple[Code, ...]


@dataclass(frozen=True, repr=False)
class Coding:
    """All that is needed to encode new rows exactly as the fitted ones.

    Attributes
    ----------
    items
        The user's column names.
    categories
        Each item's codes, lowest first. A keyed item has (0, 1), and an item cut at
        quantiles has 1, 2, ...
    key, options
        The right option of each keyed item, and the options that it offers.
    reverse
        The items whose categories run against the user's codes.
    missing
        By item, the codes that mean no answer.
    omitted
        By item, the codes that count as the lowest category.
    skipped
        Whether an empty cell is ``"missing"`` or ``"wrong"``, the lowest category.
    cuts
        By item, the largest measurement in each category but the last.
    id_column
        The column that held the IDs, if any did.
    alternative_keys
        By item, the options that are right as well as its `key`.
    reverse_ranges
        By reversed item, the lowest and highest code of its scale, where it lacks one of them.
    nominal
        The items whose categories have no order.
    item_texts, item_fields, value_labels
        By item, its text, its field, and the names of its codes.
    """

    items: tuple[Hashable, ...]
    categories: tuple[tuple[Code, ...], ...]
    key: Mapping[Hashable, Code] = field(default_factory=dict, hash=False)
    options: Mapping[Hashable, tuple[Code, ...]] = field(default_factory=dict, hash=False)
    reverse: tuple[Hashable, ...] = ()
    missing: Mapping[Hashable, tuple[Code, ...]] = field(default_factory=dict, hash=False)
    omitted: Mapping[Hashable, tuple[Code, ...]] = field(default_factory=dict, hash=False)
    skipped: Literal["missing", "wrong"] = "missing"
    cuts: Mapping[Hashable, tuple[float, ...]] = field(default_factory=dict, hash=False)
    id_column: Hashable | None = None
    alternative_keys: Mapping[Hashable, tuple[Code, ...]] = field(default_factory=dict, hash=False)
    reverse_ranges: Mapping[Hashable, tuple[float, float]] = field(default_factory=dict, hash=False)
    nominal: tuple[Hashable, ...] = ()
    item_texts: Mapping[Hashable, str] = field(default_factory=dict, hash=False)
    item_fields: Mapping[Hashable, str] = field(default_factory=dict, hash=False)
    value_labels: Mapping[Hashable, Mapping[Code, str]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.skipped not in ("missing", "wrong"):
            raise ValueError(f"`skipped` must be 'missing' or 'wrong', not {self.skipped!r}.")
        if not len(self.items) == len(set(self.items)) == len(self.categories):
            raise ValueError("A coding needs distinct items, each with its categories.")
        limits.require_at_most(len(self.items), limits.MAX_ITEMS, "items")
        for item, codes in [*zip(self.items, self.categories, strict=True), *self.options.items()]:
            if len(set(codes)) < len(codes):
                raise ValueError(
                    f"The `categories` of {format_value(item)} repeat: {format_values(codes)}."
                )
            if len(codes) > limits.MAX_CATEGORIES:
                limits.require_at_most(len(codes), limits.MAX_CATEGORIES, f"codes in {item!r}")

    def __repr__(self) -> str:
        rules = [f"{len(self.items):,} items", self.describe_scale()]
        kinds = {
            "keyed": self.key,
            "reversed": self.reverse,
            "cut": self.cuts,
            "nominal": self.nominal,
        }
        for kind, items in kinds.items():
            if items:
                rules.append(f"{len(items)} {kind}")
        return f"<Coding: {'; '.join(rules)}>"

    def describe_scale(self) -> str:
        """Describe the categories if all items have the same, otherwise how many they have."""
        scales = set(self._get_forward_categories())
        if len(scales) == 1:
            return f"categories {format_values(scales.pop(), max_count=11)}"
        counts = sorted({len(scale) for scale in scales}) or [0]
        return " to ".join(map(str, sorted({counts[0], counts[-1]}))) + " categories each"

    @cached_property
    def n_categories(self) -> IntArray:
        """The number of categories of each item, shape (J,)."""
        return np.array([len(codes) for codes in self.categories], dtype=np.int64)

    @cached_property
    def has_category(self) -> BoolArray:
        """Whether each item has each category, shape (J, K_max)."""
        return build_category_mask(self.n_categories, int(self.n_categories.max(initial=0)))

    @cached_property
    def is_nominal(self) -> BoolArray:
        """Whether each item is nominal, shape (J,)."""
        nominal = set(self.nominal)
        return np.array([item in nominal for item in self.items], dtype=np.bool_)

    @cached_property
    def scores(self) -> FloatArray:
        """What each category counts in a total score, shape (J, K_max), padded with 0.

        Numeric codes count as themselves, mirrored if they descend; words count 0, 1, ...; and
        a nominal item counts 0.
        """
        by_scale = {codes: _compute_scores(codes) for codes in set(self.categories)}
        scores = np.zeros((len(self.items), self.n_categories.max(initial=0)))
        for row, codes in zip(scores, self.categories, strict=True):
            row[: len(codes)] = by_scale[codes]
        for j, item in enumerate(self.items if self.reverse_ranges else ()):
            if item in self.reverse_ranges:
                codes = self.categories[j]
                scores[j, : len(codes)] = sum(self.reverse_ranges[item]) - np.array(codes, float)
        scores[self.is_nominal] = 0
        return scores

    def get_correct_options(self, item: Hashable) -> tuple[Code, ...]:
        """Return every right option of a keyed item."""
        return (self.key[item], *self.alternative_keys.get(item, ()))

    def extract_scoring_rules(self) -> tuple[ItemRules, ...]:
        """Return the rules that anchors carry to another sitting."""
        return tuple(
            ItemRules(
                item,
                self.skipped,
                self.missing.get(item, ()),
                self.omitted.get(item, ()),
                self.get_correct_options(item) if item in self.key else (),
                self.options.get(item, ()),
                item in self.reverse,
                codes if any(isinstance(code, str) for code in codes) else (),
            )
            for item, codes in zip(self.items, self._get_forward_categories(), strict=True)
        )

    def get_item_indices(self, items: Iterable[Hashable]) -> list[int]:
        """Return the indices of some of the items."""
        items, index_by_item = list(items), {item: j for j, item in enumerate(self.items)}
        if unknown := [item for item in items if item not in index_by_item]:
            raise ValueError(
                f"There is no item {format_values(unknown)} among {format_values(self.items)}."
            )
        return [index_by_item[item] for item in items]

    def select(self, items: Iterable[Hashable]) -> Self:
        """Return the coding of some of the items, in the given order."""
        indices = self.get_item_indices(items)
        kept = {self.items[j] for j in indices}
        rules: dict[str, Any] = {
            rule: {item: value for item, value in getattr(self, rule).items() if item in kept}
            for rule in _ITEM_MAPPINGS
        }
        return replace(
            self,
            items=tuple(self.items[j] for j in indices),
            categories=tuple(self.categories[j] for j in indices),
            reverse=tuple(item for item in self.reverse if item in kept),
            nominal=tuple(item for item in self.nominal if item in kept),
            **rules,
        )

    def with_categories(self, categories: Mapping[Any, Sequence[Code]]) -> Self:
        """Return the coding with more categories for some items, given lowest first."""
        widened = list(self.categories)
        for j, codes in zip(self.get_item_indices(categories), categories.values(), strict=True):
            codes = tuple(code.item() if isinstance(code, np.generic) else code for code in codes)
            if tuple(code for code in codes if code in widened[j]) != widened[j]:
                raise ValueError(
                    f"Item {format_value(self.items[j])} has the categories "
                    f"{format_values(widened[j])}, "
                    f"which are not all among {format_values(codes)} in that order. "
                    "Read these answers as the others were, with the same `key` and `reverse`."
                )
            widened[j] = codes
        return replace(self, categories=tuple(widened))

    def with_shared_categories(self) -> Self:
        """Return the coding with every ordinal item on the union of those items' categories."""
        ordinal = self.select(item for item in self.items if item not in self.nominal)
        union = _merge_scales(set(ordinal._get_forward_categories()))
        return self.with_categories(
            {item: union[::-1] if item in self.reverse else union for item in ordinal.items}
        )

    def _get_forward_categories(self) -> list[tuple[Code, ...]]:
        pairs = zip(self.items, self.categories, strict=True)
        return [codes[::-1] if item in self.reverse else codes for item, codes in pairs]


def _compute_scores(codes: tuple[Code, ...]) -> FloatArray:
    if codes and not any(isinstance(code, str) for code in codes):
        values = np.array(codes, dtype=np.float64)
        if (np.diff(values) > 0).all():
            return values
        if (np.diff(values) < 0).all():
            return np.asarray(values[0] + values[-1] - values)
    return np.arange(len(codes), dtype=np.float64)


def _merge_scales(scales: set[tuple[Code, ...]]) -> tuple[Code, ...]:
    """Return the one order of all codes that keeps every scale's own."""
    union = sort_codes(set().union(*scales))
    if not any(isinstance(code, str) for code in union):
        for order in union, union[::-1]:
            if all(scale == tuple(code for code in order if code in scale) for scale in scales):
                return order
    steps = {step for scale in scales for step in pairwise(scale)}
    below = {code: [low for low, high in steps if high == code] for code in union}
    try:
        order = tuple(TopologicalSorter(below).static_order())
        if steps.issuperset(pairwise(order)):
            return order
    except CycleError:
        pass
    raise ValueError(
        f"The items cannot share one scale, because their categories ({format_values(union)}) have "
        "no "
        "single order. Declare the same `categories` for all, or give each item its own cutpoints."
    )
