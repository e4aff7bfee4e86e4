"""Saved format 2, the one that is written, and the upgrade from format 1."""

from typing import Any, Literal

import msgspec

from ordmix.storage import schema_v1
from ordmix.storage.cluster_validation import SavedCalibration, SavedLabelModel, SavedValidation
from ordmix.storage.schema_v1 import (
    Code,
    Count,
    Matrix,
    Name,
    ParameterRow,
    Record,
    SavedRun,
    SavedWarning,
)

VERSION: Literal[2] = 2

#: The arguments that format 1 lacks, with the values under which its models were fitted.
_FORMAT_1_ARGUMENTS: dict[str, dict[str, Any]] = {
    "rank": {
        "ability": "discrete",
        "covariate_effects": "free",
        "item_blocks": None,
    },
    "cluster": {
        "unlabelled_weight": 1.0,
        "calibration": None,
    },
}


class Item(schema_v1.Item, kw_only=True, omit_defaults=True):
    alternative_keys: list[Code] | None = None
    reverse_ranges: tuple[float, float] | None = None
    item_texts: str | None = None
    item_fields: str | None = None
    value_labels: list[tuple[Code, str]] | None = None


class Coding(Record, kw_only=True):
    items: list[Item]
    reverse: list[Code]
    skipped: Literal["missing", "wrong"]
    id_column: Code | None
    nominal: tuple[Code, ...] = ()


class ItemBlock(Record, kw_only=True):
    items: list[Code]
    reversed: list[bool]
    weights: Matrix  # by item, and by the value that it adds to the block's sum


class Fields(Record, kw_only=True):
    names: list[int | str]
    indices: list[int]  # by item, into `names`
    membership: Matrix  # by item and field
    candidates: list[tuple[int, int, float, float]]  # ranks, fields, log-likelihood, criterion


class Ability(Record, kw_only=True):
    abilities: list[float]  # by component
    weights: list[float]
    reliability: float | None
    booklets: list[list[Code]] | None  # None if the design has neither booklets nor a constant
    projection: Matrix | None


class Reliability(Record, kw_only=True):
    alpha: float | None
    marginal: float | None
    retest_table: Matrix
    information: list[float | None]
    score_ranges: list[list[float | None]]
    has_percent_scores: bool


class FitDocument(Record, kw_only=True):
    """The content of `model.json`. A key that format 1 lacks has a default."""

    format: Literal["ordmix"]
    version: Literal[2]
    model: dict[str, Any]  # `kind`, and the model's public arguments
    coding: Coding
    classes: list[Name]
    profiles: list[Matrix]  # by fitted item, category and component
    item_blocks: tuple[ItemBlock, ...] = ()
    class_map: Matrix | None = None
    label_model: SavedLabelModel | None = None
    calibration: SavedCalibration | None = None
    validation: SavedValidation | None = None
    fields: Fields | None = None
    ability: Ability | None = None
    proportions: list[float]
    logits: Matrix
    covariates: schema_v1.Covariates | None
    random_labels: bool
    fully_labelled: bool
    method: str
    log_likelihood: float
    objective: float
    n_parameters: Count | float
    n_people: float
    n_answered: list[float] | None = None  # by item
    design_effect: float = 1.0
    stop_reason: str
    history: list[float]
    runs: list[SavedRun]
    classification_table: Matrix
    entropy: float
    reliability: Reliability | None = None
    parameters: list[ParameterRow]
    parameters_warning: SavedWarning | None
    warnings: list[SavedWarning]


class Values(Record, kw_only=True):
    """A column or an index level. `storage.values` describes the encoding."""

    name: Any = None
    dtype: str | None = None
    levels: list[Any] | None = None  # of a Categorical
    values: list[Any]


class PosteriorDocument(Record, kw_only=True):
    """The JSON in the group `ordmix` of `posterior.nc`, beside the arrays of the responses."""

    fit: FitDocument
    diagnostics: tuple[float, float, int, int]  # R-hat, ESS, divergences, chains
    warnings: list[SavedWarning]
    ids: list[Values]  # one for each level
    labels: tuple[list[Name], list[int]] | None  # categories, codes
    are_labels_ordered: bool = False
    weight_type: Literal["frequency", "sampling"] | None = "frequency"
    replicate_scale: float | None = None
    notes: list[tuple[str, bool]]  # the text, and whether it was a warning
    frames: dict[str, list[Values]]
    coords: list[tuple[str, str, list[Any]]]  # group, name, values that netCDF holds as text


def upgrade_fit(document: schema_v1.FitDocument) -> FitDocument:
    content = msgspec.to_builtins(document)
    model = content["model"] | _FORMAT_1_ARGUMENTS[content["model"]["kind"]]
    return msgspec.convert(content | {"version": VERSION, "model": model}, FitDocument)


def upgrade_posterior(document: schema_v1.PosteriorDocument) -> PosteriorDocument:
    levels = zip(*document.ids, strict=True) if len(document.id_names) > 1 else [document.ids]
    return PosteriorDocument(
        fit=upgrade_fit(document.fit),
        diagnostics=document.diagnostics,
        warnings=document.warnings,
        ids=[
            Values(name=name, dtype=document.id_type, values=list(values))
            for name, values in zip(document.id_names, levels, strict=True)
        ],
        labels=document.labels,
        notes=document.notes,
        frames={
            frame: [Values(name=name, levels=kept, values=values) for name, kept, values in columns]
            for frame, columns in document.frames.items()
        },
        coords=document.coords,
    )
