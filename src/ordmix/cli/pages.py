"""The pages, the can-do table and the workbook of a fitting command."""

import math
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from ordmix.analysis.can_do import check_threshold
from ordmix.api.estimator import Estimator, get_specification
from ordmix.api.result import Result
from ordmix.cli.declarations import get_provided
from ordmix.common.formatting import format_count, format_plural
from ordmix.common.validation import reject_unused_arguments
from ordmix.estimation.state import get_state
from ordmix.report.file_names import check_page_directory, warn_of_stale_pages
from ordmix.report.spreadsheets import open_csv, write_csv, write_workbook

CAN_DO_FILE, COMBINED_SHEETS_FILE = "can-do.csv", "sheets.html"
_DIRECTORIES = {"sheets": "person_sheets", "groups": "groups"}  # directory name -> its option
_MAX_COMBINED_SHEETS = 1_000  # a browser is slow to print more


def check_page_options(options: Namespace, model: Estimator) -> list[str]:
    """Validate the options before the fit, and return the names of the further output files."""
    specification = get_specification(model)
    for name in _get_requested_directories(options):
        check_page_directory(options.out / name)
    if not specification.has_ordered_classes:
        reason = f"with {format_plural(specification.class_name)}, which have no order"
        reject_unused_arguments(reason, **get_provided(options, "threshold", "pass_rank"))
        return []
    if options.threshold is not None:
        check_threshold(options.threshold)
    highest = getattr(options, "n_ranks", None) or math.inf
    if options.pass_rank is not None and not 2 <= options.pass_rank <= highest:
        raise ValueError(
            "`pass_rank` is the lowest rank that passes: from 2 to the number of ranks, "
            f"not {options.pass_rank}."
        )
    return [CAN_DO_FILE]


def write_documents(result: Result, options: Namespace, directory: Path, **content: Any) -> None:
    """Write the report, the page of people, the can-do table and any workbook into `directory`."""
    title, threshold = _get_title(options), get_provided(options, "threshold")
    content |= threshold
    # --pass-rank is a rank's number, whatever --class-names calls it.
    pass_rank = dict(enumerate(result.classes, 1)).get(options.pass_rank, options.pass_rank)
    result.report(directory / "report.html", title=title, pass_rank=pass_rank, **content)
    result.write_people_page(directory / "people.html", title=title)
    if get_state(result).specification.has_ordered_classes:
        is_graded = bool(result.coding.n_categories.max() > 2)
        with open_csv(directory / CAN_DO_FILE) as file:
            write_csv(result.build_can_do_table(**threshold, by_step=is_graded), file)
    if options.xlsx:
        write_workbook(result, directory / "tables.xlsx", **content)


def write_page_directories(
    result: Result, options: Namespace, groups: Any, directory: Path
) -> list[str]:
    """Write the requested sheets and groups' pages into `directory`, and describe them."""
    arguments: dict[str, Any] = {"title": _get_title(options), **get_provided(options, "threshold")}
    written = []
    for name in _get_requested_directories(options):
        if name == "groups":
            paths = result.write_group_pages(groups, directory / name, **arguments)
        else:
            paths = result.write_person_sheets(directory / name, **arguments)
            combined = options.out / COMBINED_SHEETS_FILE  # if it exists, it must not go stale
            if len(paths) <= _MAX_COMBINED_SHEETS or combined.exists():
                result.write_person_sheets(directory / COMBINED_SHEETS_FILE, **arguments)
                written.append(COMBINED_SHEETS_FILE)
        warn_of_stale_pages(options.out / name, map(os.path.basename, paths))
        written.append(f"{name}/ ({format_count(len(paths), 'page')})")
    return written


def list_omitted_pages(options: Namespace, names: list[str]) -> dict[str, str | None]:
    """Map this module's outputs that the run does not write to their options, if they have any."""
    optional = {COMBINED_SHEETS_FILE: "person_sheets", **_DIRECTORIES}
    omitted = {
        name: option for name, option in optional.items() if not get_provided(options, option)
    }
    return {**omitted} if CAN_DO_FILE in names else {**omitted, CAN_DO_FILE: None}


def _get_title(options: Namespace) -> str:
    return str(options.title or options.file.name)


def _get_requested_directories(options: Namespace) -> list[str]:
    return [name for name, option in _DIRECTORIES.items() if get_provided(options, option)]
