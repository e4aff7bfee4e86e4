"""The options of the standard tables, which every fitting command has."""

from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from ordmix.cli.declarations import Option, get_provided
from ordmix.common.validation import reject_unused_arguments

if TYPE_CHECKING:
    from ordmix.api.estimator import Estimator
    from ordmix.api.result import Result

TABLE_OPTIONS = [
    Option("class_names", "your own names, in order, such as low,middle,high", metavar="NAMES"),
    Option(
        "profile_errors",
        "write profiles.csv: the answer probabilities with errors (classes: always)",
        action="store_true",
    ),
    Option("covariance", "write covariance.csv, of the parameters", action="store_true"),
    Option("goodness_of_fit", "test the model by G2, X2 and M2", action="store_true"),
    Option(
        "n_replicates",
        "replicates for --goodness-of-fit (default: 199 for a sparse table)",
        flag="--bootstrap",
        type=int,
        metavar="N",
    ),
]

#: File name -> its option.
TABLE_FILES = {
    "profiles.csv": "profile_errors",
    "covariance.csv": "covariance",
    "goodness_of_fit.csv": "goodness_of_fit",
}


def check_table_options(options: Namespace, model: "Estimator") -> None:
    """Reject before the fit what would fail after it."""
    class_count = getattr(model, fields(model)[0].name)
    if options.method in ("som", "gtm"):
        requested = get_provided(options, *TABLE_FILES.values())
        reject_unused_arguments(f"with --method {options.method}", **requested)
    if options.n_replicates is not None:
        if not options.goodness_of_fit:
            raise ValueError("--bootstrap has no effect without --goodness-of-fit.")
        if options.n_replicates < 0:
            raise ValueError(f"--bootstrap must be at least 0, not {options.n_replicates}.")
    if options.class_names is not None:
        if class_count is None:
            raise ValueError("--class-names needs the number of classes to be given too.")
        names = _split_names(options)
        if len(set(names)) != class_count or len(names) != class_count or not all(names):
            raise ValueError(
                f"--class-names needs {class_count} different names, separated by commas, "
                f"not {options.class_names!r}."
            )


def apply_class_names[R: "Result"](result: R, options: Namespace) -> R:
    """Return `result` under the names of --class-names, if that was given."""
    if options.class_names is None:
        return result
    return result.rename_classes(dict(zip(result.classes, _split_names(options), strict=True)))


def compute_standard_tables(result: "Result", options: Namespace) -> dict[str, Any]:
    """Return the requested tables, by their keys in the argument `tables` of `report`."""
    tables = {}
    if options.profile_errors:
        tables["profiles"] = result.estimate_profiles()
    if options.covariance:
        covariance = result.compute_covariance()
        names = [" ".join(map(str, name)) for name in covariance.columns]
        tables["covariance"] = covariance.set_axis(names, axis=1)
    if options.goodness_of_fit:
        arguments = get_provided(options, "n_replicates", "random_seed")
        tables["goodness_of_fit"] = result.compute_goodness_of_fit(**arguments)
    return tables


def _split_names(options: Namespace) -> list[str]:
    return [name.strip() for name in options.class_names.split(",")]
