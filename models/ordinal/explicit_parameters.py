"""The ordinal mixture's table at parameters that a user gives."""

from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.common.validation import reject_unused_arguments
from ordmix.models.ordinal.links import LINKS
from ordmix.models.ordinal.specification import MixtureArguments
from ordmix.models.ordinal.thresholds import ThresholdTransform


def build_table_from_parameters(
    model: MixtureArguments,
    cutpoints: Any,
    cluster_effect: Any,
    item_effect: Any,
    interaction: Any,
    scores: Any,
) -> FloatArray:
    if model.n_clusters is None:
        raise ValueError("`simulate` needs a model with `n_clusters`, such as OrdinalMixture(3).")
    link, cutpoints = LINKS[model.link], np.atleast_2d(np.asarray(cutpoints, float))
    n_clusters, category_count = model.n_clusters, cutpoints.shape[1] + 1
    item_count = len(cutpoints) if interaction is None else np.shape(interaction)[-1]
    item_count = item_count if item_effect is None else len(item_effect)
    if len(cutpoints) not in (1, item_count) or not np.isfinite(cutpoints).all():
        raise ValueError(f"`cutpoints` must be one row of numbers, or {item_count} rows.")
    if link.ordered and (np.diff(cutpoints) <= 0).any():
        raise ValueError("`cutpoints` must rise.")
    if model.effects != "cluster * item":
        reject_unused_arguments(f"with `effects={model.effects!r}`", interaction=interaction)
    effects = (
        _validate_array_shape("cluster_effect", cluster_effect, (n_clusters,))
        + _validate_array_shape("item_effect", item_effect, (item_count,))[:, None]
        + _validate_array_shape("interaction", interaction, (n_clusters, item_count)).T
    )

    scales = ThresholdTransform(np.array([category_count]), True, link, scored=False)
    slopes = scales.even_slopes
    if not link.scored:
        reject_unused_arguments(f"with `link={model.link!r}`", scores=scores)
    elif scores is not None:
        scores = _validate_array_shape("scores", scores, (category_count,))
        if scores[0] != 0 or scores[-1] != 1 or (np.diff(scores) < 0).any():
            raise ValueError("`scores` must rise from 0 to 1.")
        slopes = np.pad(np.diff(scores), 1)[None]
    table: FloatArray = scales.compute_table(np.pad(cutpoints, [(0, 0), (1, 1)]), slopes, effects)
    return table


def _validate_array_shape(name: str, value: Any, shape: tuple[int, ...]) -> FloatArray:
    array = np.zeros(shape) if value is None else np.asarray(value, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"`{name}` must be numbers of shape {shape}, not {array.shape}.")
    return array
