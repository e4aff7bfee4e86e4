"""The steps that every fitting command takes: read, fit, write and print."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ordmix.api.estimator import Estimator
from ordmix.api.fit import Fit
from ordmix.api.loading import load
from ordmix.cli import pages
from ordmix.cli.block_options import parse_item_blocks
from ordmix.cli.declarations import get_provided
from ordmix.cli.fit_options import SAMPLING_OPTIONS
from ordmix.cli.label_options import LABEL_FILES
from ordmix.cli.label_tables import check_label_options, compute_label_tables
from ordmix.cli.messages import format_as_flags
from ordmix.cli.output import check_output_directory, check_output_files, stage_output
from ordmix.cli.reading_options import CODING_OPTIONS, FILE_OPTIONS
from ordmix.cli.study import iter_study_files, list_kept_columns, read_study
from ordmix.cli.study_options import STUDY_FILES
from ordmix.cli.table_options import (
    TABLE_FILES,
    apply_class_names,
    check_table_options,
    compute_standard_tables,
)
from ordmix.common.validation import reject_unused_arguments
from ordmix.data import Responses, read_responses
from ordmix.report.spreadsheets import open_csv, write_csv
from ordmix.selection import Selection, select_upwards

if TYPE_CHECKING:
    from ordmix.api.posterior import Posterior

#: Suffixes that promise another format than CSV.
OTHER_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".sav",
    ".dta",
    ".gz",
    ".html",
    ".json",
    ".tsv",
)

_OUTPUT_FILES = ("people.csv", "items.csv", "model.json", "report.html", "people.html")
#: File name -> its option.
_OPTIONAL_FILES = {
    "posterior.nc": "sample",
    "arviz.nc": "arviz",
    "tables.xlsx": "xlsx",
    **STUDY_FILES,
    **LABEL_FILES,
    **TABLE_FILES,
}


def run_fit(
    options: Namespace,
    model: Estimator,
    uses_selection: bool,
    complete_model: Callable[[Responses], Estimator] | None = None,
) -> None:
    """With `uses_selection`, `select_upwards` replaces the number of classes in `model`.

    `complete_model` returns `model` with the arguments that name items.
    """
    requested = [name for name, option in _OPTIONAL_FILES.items() if getattr(options, option)]
    names = [*_OUTPUT_FILES, *pages.check_page_options(options, model), *requested]
    inputs = [
        Path(path) for path in get_provided(options, "file", "key", "item_info", "anchors").values()
    ]
    check_output_files([*inputs, *(options.waves or ())], [options.out / name for name in names])
    if options.out.suffix.lower() in (".csv", *OTHER_SUFFIXES) and not options.out.is_dir():
        raise ValueError(f"--out must be a directory, such as {options.out.with_suffix('')}.")
    omitted = {name: option for name, option in _OPTIONAL_FILES.items() if name not in names}
    check_output_directory(options.out, omitted | pages.list_omitted_pages(options, names))
    _reject_unused_options(options, uses_selection)
    check_table_options(options, model)

    reading = get_provided(options, FILE_OPTIONS, CODING_OPTIONS)
    reading |= list_kept_columns(options)
    reading |= {name: load_model(path) for name, path in get_provided(options, "anchors").items()}
    data = read_responses(options.file, **reading)
    print(f"Read {repr(data).strip('<>').removeprefix('Responses: ')}.")
    _print_lines((note for note in data.notes if note not in data.warnings), options)
    model = model if complete_model is None else complete_model(data)
    if (item_blocks := getattr(options, "item_blocks", None)) is not None:
        model = replace(model, item_blocks=parse_item_blocks(item_blocks, data.items))
    check_label_options(options, data)
    study = read_study(options, data)
    result, selection = _estimate_model(options, model, study.data, uses_selection)
    result = apply_class_names(result, options)
    tables = study.compute_tables(result)
    names = [name for name in names if tables or name not in STUDY_FILES]
    tables |= compute_label_tables(result, options, data) | compute_standard_tables(result, options)
    with stage_output(options.out) as temporary_directory:
        _write_outputs(result, selection, tables, temporary_directory, options)
        groups = study.columns.get("groups")
        names += pages.write_page_directories(result, options, groups, temporary_directory)
    print("", result.summary().strip_warnings(), sep="\n")
    _print_lines((f"\nNote: {finding}" for finding in result.findings()), options)
    print(f"\nWrote to {options.out}{os.sep}: {', '.join(names)}")


def load_model(path: Path) -> "Fit | Posterior":
    if path.is_dir():
        raise ValueError(f"{path} is a directory. Name the model, such as {path / 'model.json'}.")
    return load(path)


def _reject_unused_options(options: Namespace, uses_selection: bool) -> None:
    if options.sample:
        unused = get_provided(options, "method", "n_starts", "max_iterations")
        reject_unused_arguments("with --sample", **unused)
    else:
        reject_unused_arguments("without --sample", **get_provided(options, SAMPLING_OPTIONS))
    if uses_selection:
        reason = "while the number of classes is chosen"
        reject_unused_arguments(reason, max_iterations=options.max_iterations)
    else:
        reason = "when the number of classes is given"
        reject_unused_arguments(reason, **get_provided(options, "criterion"))


def _estimate_model(
    options: Namespace, model: Estimator, data: Responses, uses_selection: bool
) -> "tuple[Fit | Posterior, Selection | None]":
    fitting, selection = get_provided(options, "method", "n_starts", "random_seed"), None
    if uses_selection:
        selection = select_upwards(model, data, **fitting, **get_provided(options, "criterion"))
        print("", selection, sep="\n")
        model = selection.best.model
    if options.sample:
        sampling = get_provided(options, "draws", "target_accept", "random_seed")
        return model.sample(data, method=options.sampler or "auto", **sampling), selection
    if selection is not None:
        return selection.best, selection
    return model.fit(data, max_iterations=options.max_iterations, **fitting), None


def _write_outputs(
    result: "Fit | Posterior",
    selection: Selection | None,
    tables: dict[str, Any],
    directory: Path,
    options: Namespace,
) -> None:
    for name, build_table in ("people.csv", result.person_table), ("items.csv", result.item_table):
        with open_csv(directory / name) as file:
            write_csv(build_table(), file)
    for name, table in iter_study_files(tables):
        with open_csv(directory / name) as file:
            write_csv(table, file)
    if isinstance(result, Fit):
        result.save(directory / "model.json")
    else:
        result.fit.save(directory / "model.json")
        result.save(directory / "posterior.nc")
        if options.arviz:
            result.to_arviz().to_netcdf(directory / "arviz.nc", engine="h5netcdf")
    pages.write_documents(result, options, directory, selection=selection, tables=tables)


def _print_lines(lines: Iterable[str], options: Namespace) -> None:
    for line in lines:
        print(format_as_flags(line, options.flags))
