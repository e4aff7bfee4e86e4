"""Encode the columns beside the items: labels, weights, covariates, design and kept columns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_value, format_values
from ordmix.data.alignment import align_values, is_default_index
from ordmix.data.cells import CodesByColumn, parse_code
from ordmix.data.encoding.covariate_values import encode_variable
from ordmix.data.encoding.labels import encode_labels, encode_soft_labels
from ordmix.data.encoding.lexicon import is_non_answer
from ordmix.data.encoding.options import ReadOptions
from ordmix.data.encoding.weights import encode_survey_design, encode_weights, resolve_weight_type
from ordmix.data.messages import RecoverableError
from ordmix.data.option_syntax import parse_codes_by_column, select_column, select_columns
from ordmix.data.readers.frames import convert_to_table
from ordmix.data.readers.raw_table import RawTable

type Roles = dict[str, list[Hashable]]
type Columns = dict[Hashable, pd.Series]

ROLES = ("keep_columns", "labels", "weights", "covariates", "strata", "psu", "replicate_weights")
_SINGLE_COLUMN_ROLES = ("weights", "strata", "psu")


def is_column_selector(spec: Any) -> bool:
    """Return whether an argument that takes several columns names them, or holds their values."""
    if isinstance(spec, list | tuple):
        return all(isinstance(x, str | int) for x in spec) and len(set(spec)) == len(spec)
    return isinstance(spec, str | int | pd.Index)


def get_role_columns(options: ReadOptions, columns: Sequence[Hashable]) -> Roles:
    """Return the columns that each role's option names; none where it holds values."""
    roles: Roles = {role: [] for role in ROLES}
    for role in ROLES:
        if (spec := getattr(options, role)) is None:
            continue
        if role in _SINGLE_COLUMN_ROLES or role == "labels":
            if not pd.api.types.is_list_like(spec):
                is_selector = role == "labels" and isinstance(spec, str)
                roles[role] = (
                    select_columns(spec, columns, role)
                    if is_selector
                    else [select_column(spec, columns, role)]
                )
        elif is_column_selector(spec):
            roles[role] = select_columns(spec, columns, role)
    # A pattern such as "w*" may match the full weights too.
    roles["replicate_weights"] = [
        x for x in roles["replicate_weights"] if x not in roles["weights"]
    ]
    return roles


def find_source_columns(options: ReadOptions, table: RawTable) -> list[Hashable]:
    """Find the columns that values were taken from, as in ``labels=frame["health"]``."""
    return [
        name
        for values in (getattr(options, role) for role in ROLES)
        if isinstance(values, pd.Series | pd.DataFrame) and values.index.equals(table.frame.index)
        for name, column in (
            values.items() if isinstance(values, pd.DataFrame) else [(values.name, values)]
        )
        if name in table.columns
        and (is_present := column.notna().to_numpy()).any()
        and column[is_present].tolist() == table.get_column(name)[is_present].tolist()
    ]


def encode_role_columns(
    table: RawTable, options: ReadOptions, roles: Roles, ids: pd.Index, *, has_ids: bool = False
) -> dict[str, Any]:
    """Return the fields of `Responses` that the options give, by column name or by value."""
    # One list of missing codes is meant for the items, and holds for a column of labels too.
    missing = parse_codes_by_column(options.missing, table.columns, (), "missing")
    columns = {
        role: _get_columns(table, getattr(options, role), role, roles[role], ids, missing)
        for role in ROLES
        if not _is_absent(getattr(options, role))
    }
    for option, role in ("label_sets", "labels"), ("weight_type", "weights"):
        if getattr(options, option) not in (None, "auto") and role not in columns:
            raise ValueError(f"`{option}` has no effect without `{role}`.")
    fields: dict[str, Any] = {}
    if design := encode_survey_design(columns, options.replicate_scale, table):
        fields["survey_design"] = design
    if "labels" in columns:
        labels, likelihood = _encode_label_columns(
            table, columns["labels"], options, bool(roles["labels"])
        )
        fields["labels"] = labels
        fields["label_likelihood"] = None if likelihood is None else likelihood.set_axis(ids)
    if "weights" in columns:
        ((name, column),) = columns["weights"].items()
        fields["weights"] = encode_weights(column, table)
        has_ids |= not is_default_index(ids) and ids.name != "row" and ids.nlevels == 1
        fields["weight_type"] = resolve_weight_type(
            options.weight_type,
            fields["weights"],
            name=name,
            has_design=bool(design),
            has_ids=has_ids,
        )
    if "covariates" in columns:
        values = {
            name: encode_variable(column, f"Covariate {name!r}", table, missing.get(name, ()))
            for name, column in columns["covariates"].items()
        }
        fields["covariates"] = pd.DataFrame(values, index=ids) if values else None
        _warn_of_missing_codes(values, options, table)
    if kept := columns.get("keep_columns"):
        fields["kept_columns"] = pd.DataFrame(
            {name: x.array for name, x in kept.items()}, index=ids
        )
    return fields


def _is_absent(spec: Any) -> bool:
    return spec is None or (isinstance(spec, list | tuple) and not spec)


def _get_columns(
    table: RawTable,
    spec: Any,
    role: str,
    names: list[Hashable],
    ids: pd.Index,
    missing: CodesByColumn,
) -> Columns:
    if names:
        has_levels = role in ("keep_columns", "labels", "covariates")
        missing = {} if role == "labels" else missing
        return {
            x: table.get_column(x, missing.get(x, ()), use_value_labels=has_levels) for x in names
        }
    indexes = [ids] if table.is_from_file else [table.frame.index, ids]
    frame = align_values(spec, indexes, role, "subset" if role == "labels" else "all")
    if role in _SINGLE_COLUMN_ROLES and frame.shape[1] != 1:
        raise ValueError(f"`{role}` must be one column, not {frame.shape[1]}.")
    if role == "labels" and frame.shape[1] > 1 and not isinstance(spec, pd.DataFrame | dict):
        frame = frame.set_axis(range(1, frame.shape[1] + 1), axis=1)
    return dict(convert_to_table(frame).frame.items())


def _encode_label_columns(
    table: RawTable, columns: Columns, options: ReadOptions, is_named: bool
) -> tuple[pd.Categorical, pd.DataFrame | None]:
    if len(columns) > 1:
        if options.label_sets is not None:
            raise ValueError("`label_sets` has no effect on `labels` that are probabilities.")
        return encode_soft_labels(columns, table)
    ((name, column),) = columns.items()
    missing = parse_codes_by_column(options.missing, table.columns, [name], "missing").get(name, ())
    if is_named and (value_labels := table.get_metadata(name).value_labels):
        codes = set(
            map(parse_code, table.get_column(name, use_value_labels=False).dropna().unique())
        )
        declared = parse_codes_by_column(options.categories, table.columns, (), "categories")
        dropped = [x for x in value_labels if x in codes and {x, value_labels[x]} & set(missing)]
        for code in codes.difference(dropped, declared.get(name, ())):
            if code is not None and is_non_answer(label := value_labels.get(code, "")):
                raise RecoverableError(
                    f"`labels` has the code {code}, whose value label is {format_value(label)}. "
                    "Name it in `missing` if it means unlabelled, or list it in the column's "
                    "`categories` if it is a class.",
                    {"missing": {name: [code]}},
                )
        if dropped:
            table.notes.add_warning(
                f"Rows with the label {format_values(dropped)} count as unlabelled."
            )
        column = table.get_column(name, missing)
    return encode_labels(column, table, missing, options.label_sets)


def _warn_of_missing_codes(
    covariates: dict[Hashable, Any], options: ReadOptions, table: RawTable
) -> None:
    missing = parse_codes_by_column(options.missing, table.columns, covariates, "missing")
    for name, codes in missing.items():
        if name in covariates and (found := [x for x in codes if (covariates[name] == x).any()]):
            table.notes.add_warning(
                f"Covariate {format_value(name)} has {format_values(found)}, which is taken as a "
                "real value: one list of `missing` codes does not apply to covariates."
            )


def normalize_role_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Responses` that change when those given as raw values are encoded."""
    ids, labels, weights, covariates = (
        fields[x] for x in ("ids", "labels", "weights", "covariates")
    )
    is_encoded = {
        "labels": isinstance(labels, pd.Categorical) and len(labels) == len(ids),
        "weights": isinstance(weights, np.ndarray)
        and weights.dtype == np.float64
        and weights.shape == (len(ids),)
        and bool(weights.any() and 0 <= weights.min() <= weights.max() < np.inf),
        "covariates": isinstance(covariates, pd.DataFrame) and covariates.index.equals(ids),
    }
    changes: dict[str, Any] = {}
    if raw := {
        x: fields[x] for x, is_done in is_encoded.items() if not is_done and fields[x] is not None
    }:
        options = ReadOptions(**raw, weight_type="frequency" if "weights" in raw else "auto")
        table, roles = RawTable(pd.DataFrame(index=ids)), get_role_columns(options, [])
        changes = dict.fromkeys(raw) | encode_role_columns(table, options, roles, ids)
    if labels is None:
        changes["label_likelihood"] = None
    weights, weight_type = changes.get("weights", weights), fields["weight_type"]
    if weights is None or weight_type not in ("frequency", "sampling"):
        has_design = fields["survey_design"] is not None
        weight_type = (
            None
            if weights is None
            else resolve_weight_type(weight_type, weights, has_design=has_design)
        )
    return changes | {"weight_type": weight_type}
