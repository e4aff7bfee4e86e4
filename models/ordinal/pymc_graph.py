"""The ordinal mixture's prior and table, in PyMC."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from ordmix.models.ordinal.measurement import OrdinalMeasurement
from ordmix.models.priors import MixturePrior


def build_pymc_table(measurement: OrdinalMeasurement, prior: MixturePrior, item_dim: str) -> Any:
    scales, structure = measurement.scales, measurement.structure

    spacing = pm.Normal("cutpoint_spacing", 0, measurement.cutpoint_sd, dims="boundary")
    cutpoints, _ = scales.compute_cutpoints(spacing, pt)
    pm.Deterministic("cutpoint", cutpoints[scales.inside.nonzero()], dims="boundary")

    slopes = pt.as_tensor(scales.even_slopes)
    if scales.n_scores:
        slopes = scales.compute_slopes(
            pm.Normal("score_spacing", 0, prior.score, dims="inner_category"), pt
        )
        pm.Deterministic("score", scales.compute_scores(slopes), dims="scored_category")

    effects = pt.zeros((measurement.item_count, len(measurement.basis)))
    if len(measurement.basis) > 1:
        effects += pm.ZeroSumNormal("cluster_effect", prior.cluster_effect, dims="cluster")
    if structure.item_effect:
        effects += pm.ZeroSumNormal("item_effect", prior.item_effect, dims=item_dim)[:, None]
    if structure.interaction:
        dims = ("cluster", item_dim)
        effects += pm.ZeroSumNormal("interaction", prior.interaction, n_zerosum_axes=2, dims=dims).T
    return scales.compute_table(cutpoints, slopes, effects, pt)
