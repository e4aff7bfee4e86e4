"""The map between the observed items and the fitted ones, in which each block is one item."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.common.formatting import format_values
from ordmix.data import Coding, Responses
from ordmix.inference.kernels.e_step import PatternScores
from ordmix.inference.kernels.patterns import Patterns, replace_codes
from ordmix.models.item_block import MAX_BLOCK_ITEMS, ItemBlock

type BlockNames = tuple[tuple[Hashable, ...], ...]
type BlockArgument = Literal["auto"] | BlockNames | None


@dataclass(frozen=True, eq=False)
class ItemDesign:
    """The fitted items are those outside any block, in order, and then the blocks' sums."""

    coding: Coding  # of the observed items
    blocks: tuple[ItemBlock, ...]

    @cached_property
    def block_names(self) -> BlockNames:
        return tuple(tuple(self.coding.items[j] for j in block.indices) for block in self.blocks)

    @cached_property
    def block_of_item(self) -> IntArray:
        """The index of each observed item's block, or -1."""
        block_indices = np.full(len(self.coding.items), -1)
        for index, block in enumerate(self.blocks):
            block_indices[block.indices] = index
        return block_indices

    @cached_property
    def single_indices(self) -> IntArray:
        """The indices of the observed items that are in no block."""
        return np.flatnonzero(self.block_of_item < 0)

    @cached_property
    def fitted_coding(self) -> Coding:
        singles = self.coding.select(self.coding.items[j] for j in self.single_indices)
        return replace(
            singles,
            items=(*singles.items, *map(format_block_name, self.block_names)),
            categories=(*singles.categories, *(tuple(range(b.sum_count)) for b in self.blocks)),
        )

    def collapse_codes(self, codes: IntArray) -> IntArray:
        """Return the fitted items' codes. A block that is answered in part is missing."""
        sums = [block.compute_sums(codes).astype(np.int8) for block in self.blocks]
        return np.ascontiguousarray(np.column_stack([codes[:, self.single_indices], *sums]))

    def collapse_patterns(self, patterns: Patterns) -> Patterns:
        """Return the same patterns, in the same order, on the fitted items."""
        codes = self.collapse_codes(patterns.codes)
        return replace_codes(patterns, codes, self.fitted_coding.n_categories)

    def collapse_responses(self, responses: Responses) -> Responses:
        fields: dict[str, Any] = dict.fromkeys(_PER_ITEM_FIELDS)
        fields |= {"coding": self.fitted_coding, "codes": self.collapse_codes(responses.codes)}
        return replace(responses, **fields)

    def expand_table(self, fitted_table: FloatArray) -> FloatArray:
        """Return each observed item's marginal table, (..., item, category, component)."""
        *leading, _, _, component_count = fitted_table.shape
        table = np.zeros((*leading, *self.coding.scores.shape, component_count))
        singles = fitted_table[..., : len(self.single_indices), : table.shape[-2], :]
        table[..., self.single_indices, : singles.shape[-2], :] = singles
        for block, sum_table in self.iter_sum_tables(fitted_table):
            for j, marginal in zip(block.indices, block.compute_marginals(sum_table), strict=True):
                table[..., j, : marginal.shape[-2], :] = marginal
        return table

    def draw_codes(self, fitted_codes: IntArray, rng: np.random.Generator) -> IntArray:
        """Draw the observed items' codes given the fitted items' codes."""
        single_count = len(self.single_indices)
        codes = np.empty((len(fitted_codes), len(self.coding.items)), np.int8)
        codes[:, self.single_indices] = fitted_codes[:, :single_count]
        for block, sums in zip(self.blocks, fitted_codes.T[single_count:], strict=True):
            codes[:, block.indices] = block.draw_codes(sums, rng)
        return codes

    def expand_scores(
        self, scores: PatternScores, codes: IntArray, fitted_table: FloatArray
    ) -> PatternScores:
        """Turn component scores of the fitted items into those of the observed `codes`, in place.

        That adds the answers' probability given their sums, and the partly answered blocks.
        """
        membership, log_likelihood = scores
        for block, sum_table in self.iter_sum_tables(fitted_table):
            log_likelihood += block.compute_log_conditionals(codes)
            rows, likelihoods = block.compute_partial_likelihoods(codes)
            joint = membership[..., rows, :] * (likelihoods @ sum_table)
            total = joint.sum(axis=-1)
            membership[..., rows, :] = joint / total[..., None]
            log_likelihood[..., rows] += np.log(total)
        return scores

    def iter_sum_tables(self, fitted_table: FloatArray) -> Iterable[tuple[ItemBlock, FloatArray]]:
        """Yield each block, and its P(sum), (..., sum, component)."""
        for index, block in enumerate(self.blocks, start=len(self.single_indices)):
            yield block, fitted_table[..., index, : block.sum_count, :]


_PER_ITEM_FIELDS = ("choices", "gaps", "measurements")  # of `Responses`, besides the codes


def restore_items(fitted: Responses, observed: Responses) -> Responses:
    """Return the rows of `fitted`, with their labels and covariates, on the `observed` items."""
    names = ("coding", "codes", *_PER_ITEM_FIELDS)
    return replace(fitted, **{name: getattr(observed, name) for name in names})


def format_block_name(items: Iterable[Hashable]) -> str:
    return " + ".join(map(str, items))


def validate_item_blocks(value: Any, allows_auto: bool) -> BlockArgument:
    """Return the argument `item_blocks` as a hashable value; no blocks is None."""
    if value is None or (allows_auto and isinstance(value, str) and value == "auto"):
        return None if value is None else "auto"
    if not _is_list(value) or not all(map(_is_list, blocks := list(value))):
        raise TypeError(
            f"`item_blocks` must be {"'auto', " * allows_auto}None, or lists of items such as "
            f"[['Q1', 'Q2'], ['Q7', 'Q8', 'Q9']], not {value!r}."
        )
    names = tuple(
        tuple(item.item() if isinstance(item, np.generic) else item for item in block)
        for block in blocks
    )
    for block in names:
        if not 2 <= len(block) <= MAX_BLOCK_ITEMS:
            raise ValueError(
                f"Each of the `item_blocks` needs 2 to {MAX_BLOCK_ITEMS} items, but "
                f"[{format_values(block)}] has {len(block)}."
            )
    items = [item for block in names for item in block]
    if repeated := [item for item in dict.fromkeys(items) if items.count(item) > 1]:
        raise ValueError(f"`item_blocks` lists {format_values(repeated)} more than once.")
    return names or None


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
