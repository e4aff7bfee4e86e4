"""`ordmix bicluster`."""

from argparse import BooleanOptionalAction, Namespace
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ordmix.cli.declarations import Command, Option, get_provided
from ordmix.cli.fit_options import build_option_groups
from ordmix.cli.rank_command import ABILITY_OPTIONS

if TYPE_CHECKING:
    from ordmix.data import Responses

_MODEL_OPTIONS = [
    Option(
        "n_fields",
        "how many fields of items (default: chosen from the data)",
        flag="--fields",
        type=int,
        metavar="N",
    ),
    *ABILITY_OPTIONS,
    Option(
        "monotone",
        "whether every field must get easier with rank (default: yes)",
        action=BooleanOptionalAction,
    ),
]
_FIXED_FIELDS_OPTION = Option(
    "fields",
    "the fields of some or all items, such as 'algebra=Q1:Q5;geometry=Q6,Q9'",
    flag="--fixed-fields",
    action="append",
    metavar="FIELDS",
)


def run_bicluster(options: Namespace) -> None:
    from ordmix.api.biclustering import Biclustering
    from ordmix.cli.fitting import run_fit

    model = Biclustering(**get_provided(options, _MODEL_OPTIONS, "n_ranks", "random_labels"))

    def assign_fields(data: Responses) -> Biclustering:
        return replace(model, fields=_parse_fields(options.fields, data.items))

    run_fit(options, model, uses_selection=False, complete_model=options.fields and assign_fields)


def _parse_fields(
    values: Sequence[str], items: Sequence[Hashable]
) -> list[tuple[int | str, list[Hashable]]]:
    """Return (field, items) pairs. Each field's items are written as `--items` is."""
    from ordmix.data.option_syntax import select_columns

    pairs: list[tuple[int | str, list[Hashable]]] = []
    for entry in filter(str.strip, ";".join(values).split(";")):
        name, _, members = map(str.strip, entry.partition("="))
        if not (name and members):
            raise ValueError(f"`fields` needs entries such as 'algebra=Q1:Q5', not {entry!r}.")
        field = int(name) if name.isdecimal() else name
        pairs.append((field, select_columns(members, items, "fields")))
    return pairs


_GROUPS = build_option_groups("n_ranks", ("map", "ml"), [*_MODEL_OPTIONS, _FIXED_FIELDS_OPTION])
_GROUPS["the model"] = [option for option in _GROUPS["the model"] if option.name != "criterion"]

COMMAND = Command(
    "bicluster",
    "sort people into ranks, and items into fields",
    "exam.csv --out results",
    _GROUPS,
    run_bicluster,
)
