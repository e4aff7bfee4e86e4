"""A posterior to and from netCDF: its DataTree, and a group with the MAP fit and the rows."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import xarray as xr

from ordmix.common.atomic_write import PathLike, write_atomically
from ordmix.data import Coding, Responses, SurveyDesign
from ordmix.data.messages import WarningNote
from ordmix.estimation.mcmc_diagnostics import Diagnostics
from ordmix.estimation.posterior_state import build_posterior_state
from ordmix.estimation.state import FitState
from ordmix.models.problem import Problem
from ordmix.storage import schema_v1, schema_v2
from ordmix.storage.arrays import check_probabilities
from ordmix.storage.fit_json import (
    ModelType,
    decode_fit,
    decode_warning,
    encode_fit,
    encode_warning,
)
from ordmix.storage.values import decode_value, decode_values, encode_value, encode_values
from ordmix.storage.versions import add_checksum, read_version, verify_checksum

_GROUP = "ordmix"
_ARRAYS = ("codes", "weights", "choices", "gaps")  # fields of `Responses`
_FRAMES = ("covariates", "measurements", "kept_columns", "label_likelihood")
_DESIGN_ARRAYS = ("strata", "psu", "replicate_weights")  # fields of `SurveyDesign`


def save_posterior(state: FitState, path: PathLike) -> None:
    draws, responses = state.require_draws(), state.responses
    tree, labels, ids = draws.idata.copy(), responses.labels, responses.ids
    # A netCDF coordinate has one type, and the user's names may mix numbers and text.
    coords = [
        (node.path, name, list(map(encode_value, coord.to_numpy().tolist())))
        for node in tree.subtree
        for name, coord in node.coords.items()
        if coord.dtype == object and not all(isinstance(x, str) for x in coord.to_numpy())
    ]
    for node, name, _ in coords:
        tree[node].coords[name] = list(map(str, tree[node].coords[name].to_numpy()))
    content = {
        "fit": encode_fit(draws.point_estimate),
        "diagnostics": tuple(draws.diagnostics),
        "warnings": [encode_warning(warning) for warning in state.warnings],
        "ids": [encode_values(ids.get_level_values(level)) for level in range(ids.nlevels)],
        "labels": None if labels is None else [labels.categories.tolist(), labels.codes.tolist()],
        "are_labels_ordered": labels is not None and bool(labels.ordered),
        "weight_type": responses.weight_type,
        "replicate_scale": responses.survey_design and responses.survey_design.replicate_scale,
        "notes": [(str(note), note in responses.warnings) for note in responses.notes],
        "frames": {
            name: [encode_values(column) for _, column in frame.items()]
            for name in _FRAMES
            if (frame := getattr(responses, name)) is not None
        },
        "coords": coords,
    }
    arrays = {
        name: (("row", "column")[: array.ndim], array)
        for name in _ARRAYS
        if (array := getattr(responses, name)) is not None
    }
    arrays |= {
        name: (("row", "replicate")[: array.ndim], array)
        for name in _DESIGN_ARRAYS
        if (array := getattr(responses.survey_design, name, None)) is not None
    }
    group = xr.Dataset(arrays)
    plain = json.loads(json.dumps(content, default=msgspec.structs.asdict))
    text = json.dumps(add_checksum(plain, _iter_buffers(tree, group)))
    group["json"] = ("byte",), np.frombuffer(text.encode(), np.uint8)
    tree[_GROUP] = xr.DataTree(group)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def load_posterior(path: PathLike, model_types: Mapping[str, ModelType]) -> FitState:
    with xr.open_datatree(path, engine="h5netcdf") as opened:
        tree = opened.load().copy()
    group = tree[_GROUP].to_dataset()
    del tree[_GROUP]
    document = _parse_document(json.loads(group["json"].to_numpy().tobytes()), tree, group)
    for node, name, values in document.coords:
        index = pd.Index(list(map(decode_value, values)), tupleize_cols=False)
        tree[node].coords[name] = index.to_numpy()

    fit = decode_fit(document.fit, model_types)
    responses, scorer = _decode_responses(document, group, fit.coding), fit.scorer
    patterns = scorer.pack_responses(responses)
    problem = Problem(
        responses,
        scorer.classes,
        scorer.covariates,
        patterns,
        scorer.has_ordered_classes,
        label_model=scorer.label_model,
        population_design=scorer.population_design,
    )
    state = build_posterior_state(
        replace(fit, problem=problem), tree, Diagnostics(*document.diagnostics)
    )
    check_probabilities(state.scorer.table, "draws of the profiles", axis=-2)
    if not np.isfinite(state.scorer.logits).all():
        raise ValueError("its draws of the proportions are not probabilities")
    return replace(state, warnings=tuple(map(decode_warning, document.warnings)))


def _parse_document(
    content: dict[str, Any], tree: xr.DataTree, group: xr.Dataset
) -> schema_v2.PosteriorDocument:
    if read_version(content["fit"]) == 1:
        return schema_v2.upgrade_posterior(msgspec.convert(content, schema_v1.PosteriorDocument))
    verified = verify_checksum(content, _iter_buffers(tree, group.drop_vars("json")))
    return msgspec.convert(verified, schema_v2.PosteriorDocument)


def _iter_buffers(tree: xr.DataTree, group: xr.Dataset) -> Iterator[bytes]:
    """Yield the values that scoring and LOO depend on: the draws and the responses."""
    draws = [tree[name].to_dataset() for name in ("posterior", "mixture") if name in tree.children]
    for dataset in *draws, group:
        for name in sorted(map(str, dataset.data_vars)):
            array = dataset[name].to_numpy()
            yield name.encode()
            yield array.astype(array.dtype.newbyteorder("<")).tobytes()


def _decode_responses(
    document: schema_v2.PosteriorDocument, group: xr.Dataset, coding: Coding
) -> Responses:
    levels = list(map(decode_values, document.ids))
    ids = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    fields: dict[str, Any] = {name: group[name].to_numpy() for name in _ARRAYS if name in group}
    for name, saved_columns in document.frames.items():
        columns = map(decode_values, saved_columns)
        fields[name] = pd.DataFrame({column.name: column.array for column in columns}, ids)
    if document.labels is not None:
        categories, codes = document.labels
        fields["labels"] = pd.Categorical.from_codes(
            codes, pd.Index(categories), document.are_labels_ordered
        )
    if design := {name: group[name].to_numpy() for name in _DESIGN_ARRAYS if name in group}:
        fields["survey_design"] = SurveyDesign(**design, replicate_scale=document.replicate_scale)
    checked = Responses.from_codes(fields.pop("codes"), coding, ids)
    notes = tuple(WarningNote(note) if is_warning else note for note, is_warning in document.notes)
    return replace(checked, ids=ids, notes=notes, weight_type=document.weight_type, **fields)
