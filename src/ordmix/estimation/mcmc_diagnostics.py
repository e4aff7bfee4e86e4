"""Convergence diagnostics of posterior draws. PyMC computes none under nutpie."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ordmix.common.exceptions import ConvergenceWarning
from ordmix.inference.chain_statistics import compute_chain_statistics

if TYPE_CHECKING:
    import xarray as xr

MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100


class Diagnostics(NamedTuple):
    """The worst value of each check over all variables."""

    r_hat: float  # rank-normalised and split; NaN for one chain
    ess: float  # the bulk effective sample size
    divergences: int
    chains: int


def compute_diagnostics(idata: "xr.DataTree") -> Diagnostics:
    variables = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    shape = variables.sizes["chain"], variables.sizes["draw"], -1
    arrays = [variable.to_numpy().reshape(shape) for variable in variables.data_vars.values()]
    draws = np.concatenate(arrays, axis=2)
    r_hat, ess = compute_chain_statistics(draws[:, :, np.ptp(draws, axis=(0, 1)) > 1e-12])
    diverging = idata["sample_stats"].get("diverging") if "sample_stats" in idata else None
    return Diagnostics(
        r_hat=float(r_hat.max(initial=0.0)) if shape[0] > 1 else math.nan,
        ess=float(ess.min()) if len(ess) else 0.0,
        divergences=0 if diverging is None else int(diverging.to_numpy().sum()),
        chains=shape[0],
    )


def compute_length_factor(diagnostics: Diagnostics) -> float:
    """Return how many times longer the chains must be to pass, if R-hat - 1 falls as 1 / length."""
    by_r_hat = (diagnostics.r_hat - 1) / (MAX_R_HAT - 1) if diagnostics.r_hat > 1 else 0.0
    return max(by_r_hat, MIN_ESS_PER_CHAIN * diagnostics.chains / max(diagnostics.ess, 1.0))


def check_diagnostics(diagnostics: Diagnostics) -> list[ConvergenceWarning]:
    r_hat, ess, divergences, chains = diagnostics
    messages = []
    if r_hat > MAX_R_HAT:
        messages.append(
            f"The chains disagree: R-hat is {r_hat:.3f}, above the limit of {MAX_R_HAT}. Raise "
            "`draws`. If R-hat stays high, the posterior has several modes: use fewer classes."
        )
    if ess < MIN_ESS_PER_CHAIN * chains:
        messages.append(
            f"The effective sample size is {ess:.0f}, below the minimum of "
            f"{MIN_ESS_PER_CHAIN * chains}, so the intervals are imprecise. Raise `draws`."
        )
    if divergences:
        messages.append(
            f"The sampler diverged {divergences} times, so it may have missed part of the "
            "posterior. Raise `target_accept` towards 1, or use fewer classes."
        )
    return [ConvergenceWarning(message) for message in messages]
