"""The options about labels and the choice of items."""

from argparse import ArgumentTypeError, Namespace
from typing import Any

from ordmix.cli.declarations import Option, get_provided


def _parse_weight(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"must be auto or a number from 0 to 1, not {text!r}") from None


#: Arguments of the models of unordered classes.
LABEL_OPTIONS = [
    Option(
        "unlabelled_weight",
        "how much an unlabelled row counts, from 0 to 1 (default: auto, chosen by the labels)",
        type=_parse_weight,
        metavar="W",
    ),
    Option(
        "calibration",
        "none gives the model's own probabilities (default: auto)",
        choices=("auto", "none"),
    ),
    Option("label_error", "the chance that a label is wrong (default: 0)", type=float, metavar="P"),
]
#: Further tables, which every fitting command can write.
LABEL_TABLE_OPTIONS = [
    Option("suspect_labels", "list likely mistakes in suspect_labels.csv", action="store_true"),
    Option(
        "n_rows",
        "suggest N rows to label next, in rows_to_label.csv",
        flag="--rows-to-label",
        type=int,
        metavar="N",
    ),
    Option(
        "n_items",
        "choose the N most useful items, in selected_items.csv",
        flag="--select-items",
        type=int,
        metavar="N",
    ),
    Option(
        "costs", "for --select-items, of items that do not cost 1: 'Q1=5;Q2=20'", metavar="COSTS"
    ),
]
#: File name -> its option.
LABEL_FILES = {
    "suspect_labels.csv": "suspect_labels",
    "rows_to_label.csv": "n_rows",
    "selected_items.csv": "n_items",
}


def get_label_arguments(options: Namespace) -> dict[str, Any]:
    """Return the model's arguments among `LABEL_OPTIONS`."""
    arguments = get_provided(options, LABEL_OPTIONS)
    return arguments | {"calibration": None} if options.calibration == "none" else arguments
