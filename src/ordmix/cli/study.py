"""The second-step analyses of a fitting command: reading their inputs, and writing their tables."""

from argparse import Namespace
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ordmix.analysis.item_splitting import split_items
from ordmix.api.result import Result
from ordmix.cli.declarations import get_provided
from ordmix.cli.reading_options import FILE_OPTIONS
from ordmix.common.exceptions import IdentificationWarning, emit_warning
from ordmix.common.validation import reject_unused_arguments
from ordmix.data import Coding, Responses, iter_responses
from ordmix.data.option_syntax import select_columns
from ordmix.report.study_tables import stack_outcome_tables

_ALL_ROWS = 10**9


@dataclass(frozen=True)
class Study:
    """The inputs of the analyses that `options` requests. They are read before the fit."""

    options: Namespace
    data: Responses  # to be fitted
    columns: Mapping[str, pd.DataFrame]  # by option
    later_waves: list[Responses]

    def compute_tables(self, result: Result) -> dict[str, Any]:
        """Return the argument `tables` of `report`."""
        options, columns = self.options, self.columns
        tables: dict[str, Any] = {}
        if len(result.classes) == 1 and (columns or self.later_waves):
            message = "With 1 class there is nothing to relate to groups, outcomes or waves."
            emit_warning(IdentificationWarning(message))
            return tables
        if "groups" in columns:
            tables["groups"] = result.compare_groups(columns["groups"])
        if options.invariance:
            tables["invariance"] = result.check_invariance(columns["groups"])
        if "regress_on" in columns:
            interactions = options.interactions.split(",") if options.interactions else []
            # An error about `covariates` concerns this option, not the fit's.
            flag, options.flags["covariates"] = options.flags["covariates"], "--regress-on"
            tables["odds_ratios"] = result.regress_membership(
                columns["regress_on"], options.reference, interactions=interactions
            )
            options.flags["covariates"] = flag
        if "outcome" in columns:
            outcomes = columns["outcome"].items()
            tables["outcomes"] = {name: result.estimate_outcome(v) for name, v in outcomes}
        if self.later_waves:
            waves = [self.data, *self.later_waves]
            tables["transitions"] = result.estimate_transitions(waves, absent="missing")
        return tables


def list_kept_columns(options: Namespace) -> dict[str, str]:
    """Return the reading option `keep_columns`, with the columns that the analyses name."""
    if options.groups is None:
        unused = get_provided(options, "invariance", "split_items")
        reject_unused_arguments("without --by", **unused)
    if options.regress_on is None:
        unused = get_provided(options, "interactions", "reference")
        reject_unused_arguments("without --regress-on", **unused)
    if options.waves is None:
        reject_unused_arguments("without --waves", absent=options.absent)
    names = get_provided(options, "keep_columns", "groups", "regress_on", "outcome").values()
    return {"keep_columns": ",".join(dict.fromkeys(names))} if names else {}


def read_study(options: Namespace, data: Responses) -> Study:
    columns = {
        name: data.resolve_columns(spec, name)
        for name, spec in get_provided(options, "groups", "regress_on", "outcome").items()
    }
    if options.categorical is not None:
        frames = [columns[name] for name in ("regress_on", "outcome") if name in columns]
        names: list[Hashable] = [name for frame in frames for name in frame]
        for name in select_columns(options.categorical, list(dict.fromkeys(names)), "categorical"):
            for frame in frames:
                if name in frame:
                    frame[name] = frame[name].convert_dtypes().astype("category")

    reading = get_provided(options, FILE_OPTIONS, "absent") | {"chunk_rows": _ALL_ROWS}
    if options.split_items is not None:
        reading["keep_columns"] = options.groups
    waves = [_read_wave(path, data.coding, reading) for path in options.waves or ()]
    if options.split_items is not None:
        items = select_columns(options.split_items, data.items, "split_items")
        data, *waves = (split_items(wave, items, options.groups) for wave in [data, *waves])
    return Study(options, data, columns, waves)


def _read_wave(path: Path, coding: Coding, reading: dict[str, Any]) -> Responses:
    if not (chunks := list(iter_responses(path, coding, **reading))):
        raise ValueError(f"--waves names {path}, which holds no people.")
    return chunks[0]


def iter_study_files(tables: Mapping[str, Any]) -> Iterator[tuple[str, pd.DataFrame]]:
    for name, table in tables.items():
        yield f"{name}.csv", stack_outcome_tables(table) if name == "outcomes" else table
