"""Saved format 1, as typed records. It is frozen: never change a key, a type or a tuple's order."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

type Code = int | float | str
type Name = bool | int | float | str
type Count = Annotated[int, Meta(ge=0, le=2**53)]
type Matrix = list[list[float]]
type SavedWarning = tuple[str, str]  # the warning class's name, and the message
type SavedRun = tuple[str, float, int, str]  # kind, objective, passes, outcome
# parameter, level, estimate, std_error, lower, upper
type ParameterRow = tuple[str, Name, float | None, float | None, float | None, float | None]


class Record(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class RankPrior(Record, kw_only=True):
    proportions: float
    covariate_effect: float
    smoothing: float | None


class MixturePrior(Record, kw_only=True):
    proportions: float
    covariate_effect: float
    cluster_effect: float
    item_effect: float
    interaction: float
    cutpoint: float
    log_gap: float
    score: float


class Anchors(Record, kw_only=True):
    items: list[Code]
    categories: list[list[Code] | None]
    profiles: list[Matrix]
    optional: bool
    cuts: list[tuple[Code, list[float]]] = []


class RankModel(Record, kw_only=True, tag_field="kind", tag="rank"):
    n_ranks: int
    monotone: bool
    proportions: Literal["equal", "estimated"]
    anchors: Anchors | None
    prior: RankPrior
    random_labels: bool


class ClusterModel(Record, kw_only=True, tag_field="kind", tag="cluster"):
    n_clusters: int
    effects: str
    link: str
    cutpoints: Literal["auto", "shared", "item"]
    prior: MixturePrior
    random_labels: bool


class Item(Record, kw_only=True, omit_defaults=True):
    name: Code
    categories: list[Code]
    key: Code | None = None
    options: list[Code] | None = None
    missing: list[Code] | None = None
    omitted: list[Code] | None = None
    cuts: list[float] | None = None


class Coding(Record, kw_only=True):
    items: list[Item]
    reverse: list[Code]
    skipped: Literal["missing", "wrong"]
    id_column: Code | None


class Covariates(Record, kw_only=True):
    columns: list[Code]
    levels: list[list[Name] | None]
    centre: list[float]
    scale: list[float]


class FitDocument(Record, kw_only=True):
    """The content of `model.json`."""

    format: Literal["ordmix"]
    version: Literal[1]
    model: RankModel | ClusterModel
    coding: Coding
    classes: list[Name]
    profiles: list[Matrix]  # by item, category and class
    proportions: list[float]
    logits: Matrix
    covariates: Covariates | None
    random_labels: bool
    fully_labelled: bool
    method: str
    log_likelihood: float
    objective: float
    n_parameters: Count | float
    n_people: float
    stop_reason: str
    history: list[float]
    runs: list[SavedRun]
    classification_table: Matrix
    entropy: float
    parameters: list[ParameterRow]
    parameters_warning: SavedWarning | None
    warnings: list[SavedWarning]


class PosteriorDocument(Record, kw_only=True):
    """The JSON in the group `ordmix` of `posterior.nc`, beside the arrays of the responses."""

    fit: FitDocument
    diagnostics: tuple[float, float, int, int]  # R-hat, ESS, divergences, chains
    warnings: list[SavedWarning]
    ids: list[Any]
    id_type: str | None = None  # the dtype, for timestamps and durations
    id_names: list[Any]
    labels: tuple[list[Name], list[int]] | None  # categories, codes
    notes: list[tuple[str, bool]]  # the text, and whether it was a warning
    frames: dict[str, list[tuple[Any, list[Any] | None, list[Any]]]]  # name, levels, values
    coords: list[tuple[str, str, list[Any]]]  # group, name, values that netCDF holds as text
