"""Encode known classes: definite, vague (one of a set) or soft (probabilities)."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import (
    Code,
    casefold_code,
    factorize_cells,
    is_blank,
    normalize_text,
    parse_code,
    sort_codes,
)
from ordmix.data.encoding.numbers import parse_numbers
from ordmix.data.option_syntax import as_list, parse_mapping
from ordmix.data.readers.raw_table import RawTable

_UNLABELLED_MARKS = (-1, -9, -99, -999, "?", "-", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?")
_PROBABILITY_TOLERANCE = 0.02

type EncodedLabels = tuple[pd.Categorical, pd.DataFrame | None]
"""The definite labels, and the (row, class) likelihood if any label is vague or soft."""


def encode_labels(
    column: pd.Series, table: RawTable, missing: Collection[Code], label_sets: Any
) -> EncodedLabels:
    """Encode one column of labels under the user's names. An empty cell is an unlabelled row."""
    labels = encode_names(column, "`labels`", missing)
    class_sets = _parse_label_sets(label_sets)
    names = [name for name in labels.categories.tolist() if name not in class_sets]
    limits.require_at_most(len(names), limits.MAX_CLASSES, "different `labels`")
    if (code := next((x for x in _UNLABELLED_MARKS if x in names), None)) is not None:
        raise ValueError(
            f"`labels` has {code!r} in {table.describe_row(int((labels == code).argmax()))}. If it "
            "means unlabelled, leave those cells empty or name it in `missing`; if it is a class, "
            "rename it."
        )
    cells = column[labels.isna()].dropna().unique()
    if dropped := sort_codes({code for code in map(parse_code, cells) if code is not None}):
        table.notes.add_warning(
            f"Rows with the label {format_values(dropped)} count as unlabelled."
        )
    if not class_sets:
        return labels, None
    return _apply_label_sets(
        labels, names, class_sets, isinstance(column.dtype, pd.CategoricalDtype)
    )


def _parse_label_sets(spec: Any) -> dict[Code, list[Code]]:
    if spec is None:
        return {}
    if (mapping := parse_mapping(spec)) is None:
        raise ValueError(
            "`label_sets` must map each vague label to its classes, as in 'unsure=a,b;ill=b,c', "
            f"not {spec!r}."
        )
    class_sets = {}
    for label, classes in mapping.items():
        if isinstance(classes, str):
            classes = classes.split("|" if "|" in classes else ",")
        names = map(_parse_name, as_list(classes))
        members = [name for name in dict.fromkeys(names) if name is not None]
        if not members or (name := _parse_name(label)) is None:
            raise ValueError(f"`label_sets` gives the label {format_value(label)} no class.")
        class_sets[name] = members
    return class_sets


def _apply_label_sets(
    labels: pd.Categorical,
    names: list[Code],
    class_sets: Mapping[Code, list[Code]],
    keep_order: bool,
) -> EncodedLabels:
    if unknown := [label for label in class_sets if label not in labels.categories]:
        raise ValueError(
            f"`label_sets` names {format_values(unknown)}, which no row has. The `labels` are "
            f"{format_values(labels.categories, 20)}."
        )
    classes = list(
        dict.fromkeys([*names, *(x for members in class_sets.values() for x in members)])
    )
    if nested := [x for x in classes if x in class_sets and x not in class_sets[x]]:
        raise ValueError(
            f"`label_sets` has {format_values(nested)} both as a label and as a class."
        )
    _reject_similar_names(classes, "`label_sets`, with `labels`,")
    limits.require_at_most(len(classes), limits.MAX_CLASSES, "different `labels`")
    index = pd.Index(classes if keep_order else list(sort_codes(classes)))
    is_member = np.array([index.isin(class_sets.get(x, [x])) for x in labels.categories])
    likelihood = np.vstack([is_member, np.full(len(index), np.nan)])[labels.codes]
    return _split_definite_rows(likelihood, index, bool(labels.ordered))


def encode_soft_labels(columns: Mapping[Hashable, pd.Series], table: RawTable) -> EncodedLabels:
    """Encode a column of probabilities for each class. A row of empty cells is unlabelled."""
    limits.require_at_most(len(columns), limits.MAX_CLASSES, "columns of `labels`")
    classes = [_parse_name(name) for name in columns]
    _reject_similar_names(classes, "`labels`")
    probabilities = np.column_stack(
        [
            parse_numbers(x, table, f"`labels` column {format_value(name)}")
            for name, x in columns.items()
        ]
    )
    is_labelled = ~np.isnan(probabilities).all(axis=1)
    probabilities[is_labelled] = np.nan_to_num(probabilities[is_labelled])
    sums = probabilities.sum(axis=1)
    is_invalid = (abs(sums - 1) > _PROBABILITY_TOLERANCE) | (probabilities < 0).any(axis=1)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise ValueError(
            f"`labels` has {format_values(probabilities[row].tolist())} in "
            f"{table.describe_row(row)}. "
            "Several columns of `labels` are the classes' probabilities, which must be 0 or more "
            "and sum to 1. Leave a row empty if it is unlabelled."
        )
    return _split_definite_rows(probabilities / sums[:, None], pd.Index(classes), is_ordered=False)


def _split_definite_rows(likelihood: Any, classes: pd.Index, is_ordered: bool) -> EncodedLabels:
    is_possible = likelihood > 0
    is_definite = is_possible.sum(axis=1) == 1
    codes = np.where(is_definite, is_possible.argmax(axis=1), -1)
    labels: Any = pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(classes, is_ordered))
    if is_possible.sum(axis=1).max(initial=0) < 2:
        return labels, None
    return labels, pd.DataFrame(np.nan_to_num(likelihood), columns=classes)


def encode_names(column: pd.Series, description: str, missing: Collection[Code]) -> pd.Categorical:
    """Return trimmed names, in a Categorical's own order or else sorted."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical:
        indices, cells = column.cat.codes.to_numpy(), [*column.cat.categories.tolist(), None]
    else:
        indices, cells = factorize_cells(column)
    names = [
        None if code in missing or (is_blank(code) and not is_categorical) else _parse_name(cell)
        for cell, code in zip(cells, map(parse_code, cells), strict=True)
    ]
    present = [name for name in dict.fromkeys(names) if name is not None]
    order = present if is_categorical else list(sort_codes(present))
    _reject_similar_names(order, description)
    index_by_name = {name: k for k, name in enumerate(order)}
    codes = np.array([-1 if name is None else index_by_name[name] for name in names])[indices]
    dtype = pd.CategoricalDtype(
        pd.Index(order), ordered=is_categorical and bool(column.cat.ordered)
    )
    return pd.Categorical.from_codes(codes, dtype=dtype)


def _reject_similar_names(names: Collection[Code | None], description: str) -> None:
    spellings: dict[str, Code | None] = {}
    for name in names:
        if (other := spellings.setdefault(casefold_code(str(name)).rstrip(".,"), name)) != name:
            raise ValueError(
                f"{description} has both {other!r} and {name!r}, which differ only by case or "
                "punctuation. Spell them alike, or rename one if they are different."
            )


def _parse_name(cell: object) -> Code | None:
    """A number becomes a number, but True, "TRUE" and "007" are names as they stand."""
    if isinstance(cell, bool):
        return cell
    if isinstance(cell, str):
        text = normalize_text(cell)
        if text.isalpha() or (text.isdigit() and len(text) > 1 and text[0] == "0"):
            return text
    return parse_code(cell)
