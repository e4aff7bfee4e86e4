"""`ordmix score`."""

from argparse import Namespace
from pathlib import Path

from ordmix.cli.declarations import Command, Option, get_provided
from ordmix.cli.page_options import SCORE_PAGE_OPTIONS
from ordmix.cli.reading_options import FILE_OPTIONS

_READING_OPTIONS = [
    *FILE_OPTIONS,
    Option(
        "absent",
        "'missing' treats items that FILE lacks as not shown",
        choices=("error", "missing"),
    ),
]


def run_score(options: Namespace) -> None:
    from ordmix.analysis.item_splitting import find_split_items, split_items
    from ordmix.cli.fitting import OTHER_SUFFIXES, load_model
    from ordmix.cli.output import check_output_files
    from ordmix.common.atomic_write import write_atomically
    from ordmix.common.formatting import format_count
    from ordmix.common.validation import reject_unused_arguments
    from ordmix.data import iter_responses
    from ordmix.estimation.state import get_state
    from ordmix.report.spreadsheets import open_csv, write_csv

    check_output_files([options.model, options.file], [options.out])
    if options.out.suffix.lower() in OTHER_SUFFIXES:
        raise ValueError(f"--out is written as CSV. Name it {options.out.with_suffix('.csv')}.")
    result, row_count = load_model(options.model), 0
    covariates = get_state(result).scorer.covariates
    reading = get_provided(options, _READING_OPTIONS)
    reading["covariates"] = covariates and list(covariates.columns)
    split = find_split_items(result.coding, covariates)
    sheet_arguments = get_provided(options, "title", "threshold")
    if options.person_sheets is None:
        reject_unused_arguments("without --person-sheets", **sheet_arguments)
    else:
        reading["chunk_rows"] = 10**9  # file names must be distinct among all rows
    with write_atomically(options.out) as temporary_path, open_csv(temporary_path) as file:
        for chunk in iter_responses(
            options.file, split.coding if split else result.coding, **reading
        ):
            if split:
                copies = split_items(chunk, split.items, split.groups)
                chunk = copies.recode(result.coding, "missing")
            write_csv(result.person_table(chunk), file, header=not row_count)
            row_count += chunk.n_people
            if options.person_sheets is not None:
                result.write_person_sheets(options.person_sheets, chunk, **sheet_arguments)
        if not row_count:
            raise ValueError(f"{options.file} holds no people.")
    print(f"Scored {format_count(row_count, 'person', 'people')}: {options.out}")


COMMAND = Command(
    "score",
    "score new people with a saved model",
    "results/model.json new.csv --out new-ranks.csv",
    {
        None: [
            Option("model", "model.json or posterior.nc", flag="model", type=Path, metavar="MODEL"),
            Option("file", "the new people's answers", flag="file", type=Path, metavar="FILE"),
            Option("out", "the CSV file to write", type=Path, required=True, metavar="FILE"),
        ],
        "pages to hand over": SCORE_PAGE_OPTIONS,
        "reading the file": _READING_OPTIONS,
    },
    run_score,
)
