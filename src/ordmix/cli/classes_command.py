"""`ordmix classes`."""

from argparse import Namespace

from ordmix.cli.declarations import Command, get_provided
from ordmix.cli.fit_options import build_option_groups
from ordmix.cli.label_options import LABEL_OPTIONS, get_label_arguments


def run_classes(options: Namespace) -> None:
    from ordmix.api.latent_class import LatentClass
    from ordmix.cli.fitting import run_fit

    count, arguments = options.n_classes, get_provided(options, "random_labels")
    model = LatentClass(count, **arguments, **get_label_arguments(options))
    options.nominal = options.profile_errors = True
    run_fit(options, model, uses_selection=count is None and options.criterion is not None)


COMMAND = Command(
    "classes",
    "sort people into latent classes, from answers that need no order",
    "survey.csv --classes 3 --weights weight --out results",
    build_option_groups("n_classes", ("map", "ml"), LABEL_OPTIONS),
    run_classes,
)
