"""The option `--item-blocks`."""

from collections.abc import Hashable, Sequence

from ordmix.cli.declarations import Option

ITEM_BLOCKS_OPTION = Option(
    "item_blocks",
    "dependent items that count as one, such as 'Q1:Q3;Q7,Q9', or 'none' (ranks find them)",
    metavar="BLOCKS",
    action="append",
)


def parse_item_blocks(
    values: Sequence[str], items: Sequence[Hashable]
) -> str | list[list[Hashable]] | None:
    """Return the argument `item_blocks`. Each block is written as `--items` is."""
    from ordmix.data.option_syntax import select_columns

    if list(values) in (["none"], ["auto"]):
        return None if values[0] == "none" else "auto"
    blocks = [block for value in values for block in value.split(";") if block.strip()]
    return [select_columns(block, items, "item_blocks") for block in blocks]
