"""A point fit to and from `model.json`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from ordmix.common import exceptions
from ordmix.common.atomic_write import PathLike, write_atomically
from ordmix.common.validation import check_choice
from ordmix.estimation.parameter_table import ESTIMATE_COLUMNS, ParameterTable
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.standard_errors import build_parameter_table
from ordmix.estimation.state import ClassificationSummary, FitRecord, FitState, SavedTables
from ordmix.inference.multistart import RunRecord
from ordmix.models.arguments import ModelArguments
from ordmix.models.specification import AnySpecification
from ordmix.storage import cluster_validation, schema_v1, schema_v2
from ordmix.storage.ability_scale import decode_population_design, decode_scale, encode_ability
from ordmix.storage.arrays import check_probabilities, decode_array, decode_table, encode_table
from ordmix.storage.codings import (
    decode_coding,
    decode_covariates,
    encode_coding,
    encode_covariates,
)
from ordmix.storage.fields import decode_fields, encode_fields
from ordmix.storage.item_blocks import decode_item_design, encode_item_design
from ordmix.storage.reliability import decode_reliability, encode_reliability
from ordmix.storage.schema_v1 import SavedWarning
from ordmix.storage.versions import add_checksum, read_version, verify_checksum

_WARNING_TYPES: dict[str, type[exceptions.OrdmixWarning]] = {
    "ConvergenceWarning": exceptions.ConvergenceWarning,
    "DataWarning": exceptions.DataWarning,
    "IdentificationWarning": exceptions.IdentificationWarning,
}


class ModelType(NamedTuple):
    """The classes that rebuild a model of one saved `kind`."""

    arguments: type[ModelArguments]
    specification: type[AnySpecification]


def save_fit(state: FitState, path: PathLike) -> None:
    text = json.dumps(add_checksum(encode_fit(state)), allow_nan=False, ensure_ascii=False)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8")


def parse_fit(content: dict[str, Any]) -> schema_v2.FitDocument:
    """Validate the JSON object of `model.json`, and upgrade it to the current format."""
    if read_version(content) == 1:
        return schema_v2.upgrade_fit(msgspec.convert(content, schema_v1.FitDocument))
    return msgspec.convert(verify_checksum(content), schema_v2.FitDocument)


def encode_fit(state: FitState) -> dict[str, Any]:
    """Return the JSON object of a point fit, which is checked against the schema."""
    record, (parameters, parameters_warning) = state.record, build_parameter_table(state)
    rows = parameters.astype(object).where(parameters.notna(), None).reset_index()
    content = {
        "format": "ordmix",
        "version": schema_v2.VERSION,
        "model": {"kind": state.specification.kind, **asdict(state.specification.model)},
        **_encode_scorer(state.scorer),
        "validation": cluster_validation.encode_validation(state.validation),
        "fields": encode_fields(state),
        "proportions": state.proportions.tolist(),
        "fully_labelled": record.fully_labelled,
        "method": record.method,
        "log_likelihood": record.log_likelihood,
        "objective": record.objective,
        "n_parameters": record.parameter_count,
        "n_people": record.person_count,
        "n_answered": state.answer_counts,
        "design_effect": record.design_effect,
        "stop_reason": record.stop_reason,
        "history": record.history,
        "runs": [
            (run.kind, run.objective, run.passes, run.outcome)
            for run in record.runs
            if np.isfinite(run.objective)
        ],
        "classification_table": state.classification.table.tolist(),
        "entropy": state.classification.entropy,
        "reliability": encode_reliability(state),
        "parameters": rows.to_numpy().tolist(),
        "parameters_warning": parameters_warning and encode_warning(parameters_warning),
        "warnings": [encode_warning(warning) for warning in state.warnings],
    }
    try:
        plain: dict[str, Any] = json.loads(json.dumps(content))
        msgspec.convert(plain, schema_v2.FitDocument)
    except (TypeError, msgspec.ValidationError) as error:
        raise ValueError(
            f"The model cannot be saved: {error}. Names of items, categories, classes and "
            "covariates must be text or numbers."
        ) from None
    return plain


def decode_fit(document: schema_v2.FitDocument, model_types: Mapping[str, ModelType]) -> FitState:
    specification = _decode_specification(dict(document.model), model_types)
    specification = decode_fields(specification, document)
    check_choice("method", document.method, specification.methods)
    class_count, warning = specification.class_count, document.parameters_warning
    columns = ["parameter", "level", *ESTIMATE_COLUMNS]
    parameters = pd.DataFrame(document.parameters, columns=columns).set_index(columns[:2])
    classification = decode_array(document.classification_table, class_count, class_count)
    scorer = _decode_scorer(document, specification)
    return FitState(
        specification=replace(specification, scale=scorer.scale),
        scorer=scorer,
        proportions=decode_array(document.proportions, class_count),
        problem=None,
        validation=cluster_validation.decode_validation(
            document.validation, pd.Index(document.classes)
        ),
        warnings=tuple(map(decode_warning, document.warnings)),
        record=FitRecord(
            method=document.method,
            log_likelihood=document.log_likelihood,
            objective=document.objective,
            parameter_count=document.n_parameters,
            person_count=document.n_people,
            design_effect=document.design_effect,
            stop_reason=document.stop_reason,
            history=tuple(document.history),
            runs=tuple(RunRecord(*run) for run in document.runs),
            fully_labelled=document.fully_labelled,
        ),
        saved=SavedTables(
            ParameterTable(parameters.astype(float), decode_warning(warning) if warning else None),
            ClassificationSummary(classification, document.entropy),
            decode_reliability(document.reliability, class_count),
            document.n_answered,
        ),
    )


def encode_warning(warning: exceptions.OrdmixWarning) -> SavedWarning:
    names = (name for name, kind in _WARNING_TYPES.items() if isinstance(warning, kind))
    return next(names, "OrdmixWarning"), str(warning)


def decode_warning(saved: SavedWarning) -> exceptions.OrdmixWarning:
    return _WARNING_TYPES.get(saved[0], exceptions.OrdmixWarning)(saved[1])


def _decode_specification(
    arguments: dict[str, Any], model_types: Mapping[str, ModelType]
) -> AnySpecification:
    model_type = model_types[arguments.pop("kind")]
    arguments["prior"] = type(model_type.arguments.prior)(**arguments["prior"])
    arguments = model_type.specification.decode_arguments(arguments)
    return model_type.specification(model_type.arguments(**arguments))


def _encode_scorer(scorer: Scorer) -> dict[str, Any]:
    fitted = scorer.collapse_items()
    return {
        "coding": encode_coding(scorer.coding),
        "classes": scorer.classes.tolist(),
        "profiles": encode_table(fitted.table, fitted.coding.n_categories),
        "item_blocks": encode_item_design(scorer.item_design),
        "class_map": None if scorer.class_map is None else scorer.class_map.tolist(),
        "ability": encode_ability(scorer),
        "logits": scorer.logits.tolist(),
        "covariates": scorer.covariates and encode_covariates(scorer.covariates),
        "random_labels": scorer.random_labels,
        **cluster_validation.encode_corrections(fitted),
    }


def _decode_scorer(document: schema_v2.FitDocument, specification: AnySpecification) -> Scorer:
    coding = decode_coding(document.coding)
    if (design := decode_item_design(document.item_blocks, coding)) is not None:
        coding = design.fitted_coding
    classes = pd.Index(document.classes, name=specification.class_name)
    if len(classes) != specification.class_count or classes.has_duplicates:
        raise ValueError("its classes do not match its model")
    class_map, component_count = None, len(document.class_map or classes)
    if document.class_map is not None:
        class_map = decode_array(document.class_map, component_count, len(classes))
        check_probabilities(class_map, "classes of the components")
    covariates = None if document.covariates is None else decode_covariates(document.covariates)
    term_count = len(covariates.terms) if covariates else 0
    population_design = decode_population_design(document.ability, term_count)
    term_count += population_design.column_count if population_design else 0
    table = decode_table(document.profiles, coding.n_categories, component_count)
    check_probabilities(table, "profiles", axis=-2)
    return Scorer(
        coding,
        classes,
        table,
        decode_array(document.logits, 1 + term_count, component_count),
        covariates,
        document.random_labels,
        specification.has_ordered_classes,
        class_map,
        label_model=cluster_validation.decode_label_model(document.label_model, len(classes)),
        calibration=cluster_validation.decode_calibration(
            document.calibration, coding.n_categories, (1 + term_count, component_count)
        ),
        scale=decode_scale(document.ability, class_map, component_count),
        population_design=population_design,
    ).expand_items(design)
