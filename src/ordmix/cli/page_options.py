"""The options of the can-do chart, the pass mark and the people's sheets."""

from pathlib import Path

from ordmix.cli.declarations import Option

_THRESHOLD_OPTION = Option(
    "threshold",
    "the share of a rank that must manage an item to master it (default: 0.65)",
    flag="--mastery",
    type=float,
    metavar="P",
)
PAGE_OPTIONS = [
    Option(
        "person_sheets",
        "also write a printable page for each person, in sheets/",
        action="store_true",
    ),
    _THRESHOLD_OPTION,
    Option(
        "pass_rank",
        "the number of the lowest rank that passes; the report says how sure a pass is",
        type=int,
        metavar="N",
    ),
]
SCORE_PAGE_OPTIONS = [
    Option(
        "person_sheets",
        "also write a printable page for each person into DIR",
        type=Path,
        metavar="DIR",
    ),
    Option("title", "the test's name, for those pages"),
    _THRESHOLD_OPTION,
]
