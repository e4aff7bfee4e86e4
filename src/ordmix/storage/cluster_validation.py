"""A fit's calibration, label model and validation results, to and from saved records."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.clusters import records
from ordmix.estimation.clusters.calibration import Calibration, Candidate
from ordmix.estimation.scoring import Scorer
from ordmix.models.label_model import LabelModel
from ordmix.storage.arrays import check_probabilities, decode_array, decode_table, encode_table
from ordmix.storage.schema_v1 import Matrix, Record

type _Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
type _Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
type _NamedRow = tuple[str, float | None, float | None, float | None]


class SavedCandidate(Record, kw_only=True):
    scores: list[Matrix] | None  # by fitted item, category and class; None for the model itself
    logits: Matrix


class SavedCalibration(Record, kw_only=True):
    candidates: list[SavedCandidate]
    score_scales: list[list[_Positive]]
    weights: list[list[_Fraction]]
    sharpness: _Positive
    prior_weight: _Fraction
    source_proportions: list[_Fraction]
    target_proportions: list[_Fraction]
    label_groups: list[Annotated[int, msgspec.Meta(ge=0, le=10_000)]]
    unlabelled_class_scales: list[_Fraction]


class SavedLabelModel(Record, kw_only=True):
    error_rate: _Fraction
    class_weights: list[_Fraction]


class SavedLabelValidation(Record, kw_only=True):
    confusion: Matrix  # by label and predicted class
    n_folds: int
    log_loss: float | None
    baseline_log_loss: float | None
    reliability: list[_NamedRow]
    candidates: list[_NamedRow]
    unlabelled_weight: _Fraction
    is_calibrated: bool


class SavedValidation(Record, kw_only=True):
    labels: SavedLabelValidation | None
    full_weight_log_likelihood: float | None
    stability: _Fraction | None
    half_agreement: float | None
    count_trials: list[tuple[int, float, float | None]]
    further_class_proportion: float | None


def encode_corrections(scorer: Scorer) -> dict[str, Any]:
    """Return the label model and the calibration of a scorer of the fitted items."""
    content: dict[str, Any] = {}
    if (label_model := scorer.label_model) is not None:
        weights = label_model.class_weights.tolist()
        content["label_model"] = {"error_rate": label_model.error_rate, "class_weights": weights}
    if scorer.calibration is not None:
        content["calibration"] = _encode_calibration(scorer.calibration, scorer.coding.n_categories)
    return content


def _encode_calibration(calibration: Calibration, category_counts: IntArray) -> dict[str, Any]:
    candidates = [
        {
            "scores": None if c.log_table is None else encode_table(c.log_table, category_counts),
            "logits": c.logits.tolist(),
        }
        for c in calibration.candidates
    ]
    arrays = {k: np.asarray(v).tolist() for k, v in vars(calibration).items() if k != "candidates"}
    return {"candidates": candidates, **arrays}


def decode_calibration(
    saved: SavedCalibration | None, category_counts: IntArray, logits_shape: tuple[int, ...]
) -> Calibration | None:
    """`category_counts` are those of the fitted items, and `logits_shape` is (1 + term, class)."""
    if saved is None:
        return None
    class_count, candidates = logits_shape[1], []
    for candidate in saved.candidates:
        table = None
        if candidate.scores is not None:
            table = decode_table(candidate.scores, category_counts, class_count)
        candidates.append(Candidate(table, decode_array(candidate.logits, *logits_shape)))
    shape = len(candidates), max(map(len, saved.weights), default=0)
    calibration = Calibration(
        tuple(candidates),
        decode_array(saved.score_scales, *shape),
        decode_array(saved.weights, *shape),
        saved.sharpness,
        saved.prior_weight,
        decode_array(saved.source_proportions, class_count),
        decode_array(saved.target_proportions, class_count),
        decode_array(saved.label_groups, class_count).astype(np.int64),
        decode_array(saved.unlabelled_class_scales, class_count),
    )
    check_probabilities(calibration.weights.ravel(), "calibration's weights")
    for proportions in calibration.source_proportions, calibration.target_proportions:
        check_probabilities(proportions, "calibration's proportions")
    return calibration


def decode_label_model(saved: SavedLabelModel | None, class_count: int) -> LabelModel | None:
    if saved is None:
        return None
    return LabelModel(saved.error_rate, decode_array(saved.class_weights, class_count))


def encode_validation(validation: records.Validation | None) -> dict[str, Any] | None:
    """The held-out rows are people, and are left out."""
    if validation is None:
        return None
    content = {name: value for name, value in vars(validation).items() if name != "folds"}
    if (labels := validation.labels) is not None:
        confusion = labels.confusion.reindex(labels.confusion.columns, fill_value=0.0)
        content["labels"] = vars(labels) | {
            "confusion": confusion.to_numpy().tolist(),
            "log_loss": _encode_number(labels.log_loss),
            "baseline_log_loss": _encode_number(labels.baseline_log_loss),
            "reliability": _encode_rows(labels.reliability),
            "candidates": _encode_rows(labels.candidates),
        }
    return content


def decode_validation(
    saved: SavedValidation | None, classes: pd.Index
) -> records.Validation | None:
    if saved is None:
        return None
    content = msgspec.structs.asdict(saved)
    content["count_trials"] = tuple(records.CountTrial(*trial) for trial in saved.count_trials)
    if (labels := saved.labels) is not None:
        counts: FloatArray = decode_array(labels.confusion, len(classes), len(classes))
        content["labels"] = records.LabelValidation(
            records.build_confusion_frame(counts, classes),
            labels.n_folds,
            math.nan if labels.log_loss is None else labels.log_loss,
            math.nan if labels.baseline_log_loss is None else labels.baseline_log_loss,
            _decode_rows(labels.reliability, "band", records.RELIABILITY_COLUMNS),
            _decode_rows(labels.candidates, "candidate", records.CANDIDATE_COLUMNS),
            labels.unlabelled_weight,
            labels.is_calibrated,
        )
    return records.Validation(**content)


def _encode_number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _encode_rows(frame: pd.DataFrame) -> list[list[Any]]:
    return [[name, *map(_encode_number, values)] for name, *values in frame.itertuples()]


def _decode_rows(rows: list[_NamedRow], index_name: str, columns: pd.Index) -> pd.DataFrame:
    values = np.array([row[1:] for row in rows], float).reshape(-1, len(columns))
    return pd.DataFrame(values, pd.Index([row[0] for row in rows], name=index_name), columns)
