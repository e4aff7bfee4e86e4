"""`load`, and the registry of the models that saved files may hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from ordmix.api.biclustering import Biclustering
from ordmix.api.estimator import Estimator, estimate_problem
from ordmix.api.fit import Fit
from ordmix.api.latent_class import LatentClass
from ordmix.api.latent_rank import LatentRank
from ordmix.api.ordinal_mixture import OrdinalMixture
from ordmix.common.atomic_write import PathLike
from ordmix.storage.fit_json import ModelType
from ordmix.storage.loading import load_state

if TYPE_CHECKING:
    from ordmix.api.posterior import Posterior

ESTIMATORS: list[type[Estimator]] = [
    Biclustering,
    LatentRank,
    OrdinalMixture,
    LatentClass,
]

MODEL_TYPES: Mapping[str, ModelType] = {
    estimator._specification_type.kind: ModelType(estimator, estimator._specification_type)
    for estimator in ESTIMATORS
}


def load(path: PathLike) -> "Fit | Posterior":
    """Open a fit or a posterior that `save` wrote. Nothing in the file is run."""
    state = load_state(path, MODEL_TYPES)
    if state.draws is None:
        return Fit(state)
    from ordmix.api.posterior import Posterior

    point_estimate = replace(state.draws.point_estimate, estimator=estimate_problem)
    return Posterior(replace(state, draws=state.draws._replace(point_estimate=point_estimate)))
