"""`ordmix cluster`."""

from argparse import Namespace

from ordmix.cli.block_options import ITEM_BLOCKS_OPTION
from ordmix.cli.declarations import Command, Option, get_provided
from ordmix.cli.fit_options import build_option_groups
from ordmix.cli.label_options import LABEL_OPTIONS, get_label_arguments

_MODEL_OPTIONS = [
    Option("effects", "'cluster * item' (default), 'cluster + item' or 'cluster'"),
    Option("link", "proportional-odds (default), stereotype or adjacent-category"),
    Option("cutpoints", "one set, or one per item", choices=("auto", "shared", "item")),
]


def run_cluster(options: Namespace) -> None:
    from ordmix.api.ordinal_mixture import OrdinalMixture
    from ordmix.cli.fitting import run_fit

    arguments, count = get_provided(options, _MODEL_OPTIONS, "random_labels"), options.n_clusters
    model = OrdinalMixture(count, **arguments, **get_label_arguments(options))
    run_fit(options, model, uses_selection=count is None and options.criterion is not None)


COMMAND = Command(
    "cluster",
    "sort people into clusters, some of them perhaps known",
    "survey.csv --labels diagnosis --out results",
    build_option_groups(
        "n_clusters", ("map", "ml"), [*_MODEL_OPTIONS, *LABEL_OPTIONS, ITEM_BLOCKS_OPTION]
    ),
    run_cluster,
)
