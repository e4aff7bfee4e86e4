"""Draws from any model's prior, by NUTS on its density without the likelihood."""

import numpy as np
import xarray as xr

from ordmix.estimation.draw_recording import record_draws
from ordmix.estimation.posterior_state import attach_draws, build_variable_dataset
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitState
from ordmix.inference import nuts
from ordmix.inference.log_density import build_log_density
from ordmix.inference.preconditioning import build_diagonal_preconditioner

_WARM_UP_DRAWS = 150


def sample_prior(
    point_estimate: FitState, draw_count: int, rng: np.random.Generator
) -> tuple[xr.Dataset, Scorer]:
    """Return one chain of the variables, and a scorer with its tables."""
    optimum = point_estimate.optimum
    assert optimum is not None
    chains = nuts.run_chains(
        build_log_density(optimum.mixture, use_likelihood=False),
        build_diagonal_preconditioner(np.zeros(len(optimum.coordinates)), 1.0),
        None,
        nuts.ChainSettings(draws=draw_count, chains=1, tune=_WARM_UP_DRAWS),
        rng,
    )
    draws = record_draws(optimum, chains.x[0], align_classes=False)
    scorer = attach_draws(point_estimate.scorer, draws.table, draws.logits)
    return build_variable_dataset(optimum, scorer.collapse_items(), draws.variables, 1), scorer
