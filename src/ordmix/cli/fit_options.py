"""The options that every fitting command has."""

from collections.abc import Sequence
from pathlib import Path

from ordmix.cli.declarations import Option
from ordmix.cli.label_options import LABEL_TABLE_OPTIONS
from ordmix.cli.page_options import PAGE_OPTIONS
from ordmix.cli.reading_options import CODING_OPTIONS, FILE_OPTIONS
from ordmix.cli.study_options import STUDY_OPTIONS
from ordmix.cli.table_options import TABLE_OPTIONS

OUTPUT_OPTIONS = [
    Option(
        "file",
        "a row per person: CSV, Excel, Parquet, SPSS or Stata",
        flag="file",
        type=Path,
        metavar="FILE",
    ),
    Option(
        "out",
        "the directory for people.csv, items.csv, model.json, report.html and people.html",
        type=Path,
        required=True,
        metavar="DIR",
    ),
    Option("xlsx", "also write the tables as tables.xlsx", action="store_true"),
    Option("title", "the report's heading (default: the file's name)"),
]
SAMPLING_OPTIONS = [
    Option("draws", "per chain, with --sample", type=int, metavar="N"),
    Option("target_accept", "NUTS's acceptance rate, with --sample", type=float, metavar="P"),
    Option("sampler", "with --sample (default: auto)", choices=("auto", "nuts", "laplace")),
    Option("arviz", "with --sample, also write arviz.nc for ArviZ", action="store_true"),
]


def build_option_groups(
    count_argument: str, methods: Sequence[str], model_options: Sequence[Option]
) -> dict[str | None, Sequence[Option]]:
    """Return a fitting command's options. `count_argument` is a name such as "n_ranks"."""
    count_flag = "--" + count_argument.removeprefix("n_")
    return {
        None: OUTPUT_OPTIONS,
        "the model": [
            Option(
                count_argument,
                "how many (default: chosen from the data)",
                flag=count_flag,
                type=int,
                metavar="N",
            ),
            Option(
                "criterion",
                "choose it by this criterion instead",
                choices=("bic", "aic", "adjusted_bic", "caic", "icl", "cv"),
            ),
            Option("random_labels", "the labelled rows are a random sample", action="store_true"),
            *model_options,
        ],
        "fitting": [
            Option(
                "sample",
                "sample the posterior, for intervals; adds posterior.nc",
                action="store_true",
            ),
            *SAMPLING_OPTIONS,
            Option("method", "for a point fit (default: map)", choices=methods),
            Option(
                "n_starts",
                "starts of EM (default: a search)",
                flag="--starts",
                type=int,
                metavar="N",
            ),
            Option("max_iterations", "of each run of EM", type=int, metavar="N"),
            Option(
                "random_seed", "the random seed (default: 0)", flag="--seed", type=int, metavar="N"
            ),
        ],
        "pages to hand over": PAGE_OPTIONS,
        "tables for a paper": TABLE_OPTIONS,
        "labels and items": LABEL_TABLE_OPTIONS,
        "groups, outcomes and change": STUDY_OPTIONS,
        "reading the file": [*CODING_OPTIONS, *FILE_OPTIONS],
    }
