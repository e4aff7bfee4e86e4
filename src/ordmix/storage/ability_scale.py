"""A rank model's ability scale and population design, to and from `model.json`."""

from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.estimation.scoring import Scorer
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.population_design import PopulationDesign
from ordmix.storage import schema_v2
from ordmix.storage.arrays import check_probabilities, decode_array


def encode_ability(scorer: Scorer) -> dict[str, Any] | None:
    if (scale := scorer.scale) is None:
        return None
    design = scorer.population_design
    projection = None if design is None else design.projection
    return {
        "abilities": scale.abilities.tolist(),
        "weights": scale.weights.tolist(),
        "reliability": scale.reliability,
        "booklets": None if design is None else design.booklets,
        "projection": None if projection is None else projection.tolist(),
    }


def decode_scale(
    saved: schema_v2.Ability | None, class_map: FloatArray | None, component_count: int
) -> AbilityScale | None:
    if saved is None:
        return None
    weights = decode_array(saved.weights, component_count)
    check_probabilities(weights[None], "weights of the abilities")
    abilities = decode_array(saved.abilities, component_count)
    is_reliability = saved.reliability is None or 0 <= saved.reliability < 1
    if not (is_reliability and (np.diff(abilities) > 0).all() and weights.all()):
        raise ValueError("its ability scale is not valid")
    return AbilityScale(abilities, weights, class_map, saved.reliability)


def decode_population_design(
    saved: schema_v2.Ability | None, term_count: int
) -> PopulationDesign | None:
    if saved is None or saved.booklets is None:
        return None
    if not saved.booklets:
        return PopulationDesign()
    projection = decode_array(saved.projection or [], 1 + term_count, len(saved.booklets))
    return PopulationDesign(tuple(map(tuple, saved.booklets)), projection)
