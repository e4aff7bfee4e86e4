"""`ordmix rank`."""

from argparse import BooleanOptionalAction, Namespace
from pathlib import Path

from ordmix.cli.block_options import ITEM_BLOCKS_OPTION
from ordmix.cli.declarations import Command, Option, get_provided
from ordmix.cli.fit_options import build_option_groups

ABILITY_OPTIONS = [
    Option(
        "ability",
        "ranks as bands of a continuous ability, or discrete (default: as the data favour)",
        choices=("auto", "discrete", "continuous"),
    ),
    Option(
        "covariate_effects",
        "free: for each rank, and part of a person's rank (default: one ordered shift)",
        choices=("auto", "free"),
    ),
    Option("proportions", "of the ranks (default: equal)", choices=("equal", "estimated")),
]
_MODEL_OPTIONS = [
    *ABILITY_OPTIONS,
    Option("anchors", "a saved model whose items keep their profiles", type=Path, metavar="MODEL"),
    Option(
        "monotone",
        "whether every item must get easier with rank (default: yes)",
        action=BooleanOptionalAction,
    ),
]


def run_rank(options: Namespace) -> None:
    from ordmix.api.latent_rank import LatentRank
    from ordmix.cli.fitting import load_model, run_fit
    from ordmix.estimation.state import get_state
    from ordmix.models.rank.specification import RankSpecification

    arguments = get_provided(options, _MODEL_OPTIONS, "random_labels")
    if options.anchors is not None:
        arguments["anchors"] = anchors = load_model(options.anchors)
        if not get_state(anchors).specification.has_ordered_classes:
            raise ValueError(f"--anchors needs ranks, but {options.anchors} holds clusters.")
    model = LatentRank(options.n_ranks, **arguments)
    # Discrete ranks are counted by a criterion, and the output shows its table.
    has_resolution = RankSpecification(model).allows_continuous_ability(options.method or "map")
    uses_selection = model.n_ranks is None and bool(options.criterion or not has_resolution)
    run_fit(options, model, uses_selection)


COMMAND = Command(
    "rank",
    "sort people into ordered ranks",
    "exam.csv --ranks 5 --out results",
    build_option_groups(
        "n_ranks", ("map", "ml", "som", "gtm"), [*_MODEL_OPTIONS, ITEM_BLOCKS_OPTION]
    ),
    run_rank,
)
