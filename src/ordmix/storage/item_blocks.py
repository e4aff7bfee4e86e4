"""Blocks of dependent items, to and from their saved records."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ordmix.data import Coding
from ordmix.models.item_block import ItemBlock
from ordmix.models.item_design import ItemDesign, validate_item_blocks
from ordmix.storage import schema_v2
from ordmix.storage.arrays import check_probabilities, decode_array


def encode_item_design(design: ItemDesign | None) -> list[dict[str, Any]]:
    if design is None:
        return []
    return [
        {
            "items": names,
            "reversed": block.is_reversed.tolist(),
            "weights": [weights.tolist() for weights in block.weights],
        }
        for names, block in zip(design.block_names, design.blocks, strict=True)
    ]


def decode_item_design(saved: Sequence[schema_v2.ItemBlock], coding: Coding) -> ItemDesign | None:
    if validate_item_blocks([block.items for block in saved], allows_auto=False) is None:
        return None
    return ItemDesign(coding, tuple(_decode_block(block, coding) for block in saved))


def _decode_block(saved: schema_v2.ItemBlock, coding: Coding) -> ItemBlock:
    indices = np.array([coding.items.index(item) for item in saved.items])
    pairs = zip(saved.weights, coding.n_categories[indices], strict=True)
    weights = tuple(decode_array(values, size) for values, size in pairs)
    for values in weights:
        check_probabilities(values, "weights of a block")
    return ItemBlock(indices, decode_array(saved.reversed, len(indices)).astype(bool), weights)
