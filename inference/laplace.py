"""A Laplace approximation of the posterior, corrected by Pareto-smoothed importance resampling.

Proposals come in pairs, `z` and `-z`, and one of each pair is kept with probability proportional
to its density. That corrects the posterior's skew exactly, which is the leading error of a normal
approximation. The kept point's importance weight is the mean of the pair's two weights.
"""

import math
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import expit

from ordmix.common.array_types import FloatArray
from ordmix.common.progress import create_progress_bar
from ordmix.inference.log_density import LogDensity, evaluate_log_density
from ordmix.inference.preconditioning import Preconditioner

MAX_PARETO_K = 0.7  # Vehtari et al. (2024): above it, the weights' error cannot be controlled
MIN_EFFICIENCY = 0.5  # effective draws per pair; below it, NUTS is about as cheap
_CENTRING_PAIRS = (32, 128)
_BATCH_PAIRS = 250
_ESS_TOLERANCE = 0.95  # nearly equal weights then need no further batch


class Approximation(NamedTuple):
    x: FloatArray  # (draw, coordinate); repeats are adjacent, so that an ESS accounts for them
    log_density: FloatArray  # (draw,)
    pareto_k: float
    efficiency: float  # the weights' effective sample size, per proposal

    @property
    def is_reliable(self) -> bool:
        return self.pareto_k <= MAX_PARETO_K and self.efficiency >= MIN_EFFICIENCY


def center_preconditioner(
    log_density: LogDensity, laplace: Preconditioner, rng: np.random.Generator
) -> Preconditioner:
    """Move the mean from the mode to where the expected gradient is zero, by Newton steps."""
    for pair_count in _CENTRING_PAIRS:
        z = rng.standard_normal((pair_count, len(laplace.mean)))
        evaluations = evaluate_log_density(
            laplace.transform_density(log_density), np.vstack([z, -z])
        )
        step = evaluations.gradients.mean(axis=0)
        # A step that is long beside the typical set shows that the posterior is far from normal.
        if not step @ step < len(step):
            break
        laplace = laplace._replace(mean=laplace.transform_points(step[None])[0])
    return laplace


def approximate_posterior(
    log_density: LogDensity,
    proposal: Preconditioner,
    draw_count: int,
    rng: np.random.Generator,
    *,
    stop_if_unreliable: bool,
    progress: bool,
) -> Approximation:
    """Propose until the weights are worth `draw_count` draws, and resample that many."""
    target, size = proposal.transform_density(log_density), len(proposal.mean)
    points, values, log_ratios = [], [], []
    title = "Laplace approximation"
    with create_progress_bar(title, "draws", draw_count, progress) as progress_bar:
        for batch in range(1, math.ceil(draw_count / MIN_EFFICIENCY / _BATCH_PAIRS) + 1):
            z = rng.standard_normal((_BATCH_PAIRS, size))
            densities = evaluate_log_density(
                target, np.vstack([z, -z]), with_gradients=False
            ).values
            plus, minus = np.nan_to_num(densities, nan=-1e100, neginf=-1e100).reshape(2, -1)
            is_plus = rng.random(len(z)) < expit(plus - minus)
            points.append(np.where(is_plus[:, None], z, -z))
            values.append(np.where(is_plus, plus, minus))
            log_ratios.append(np.logaddexp(plus, minus) + np.square(z).sum(axis=1) / 2)

            # ArviZ's `psislw` negates its argument, which is a log-likelihood in LOO.
            log_weights, pareto_k = array_stats.psislw(-np.concatenate(log_ratios), 1.0, axis=-1)
            weights = np.exp(log_weights)
            ess = 1 / (weights @ weights)
            efficiency = ess / (batch * _BATCH_PAIRS)
            progress_bar.update(min(int(ess), draw_count) - progress_bar.n)
            if ess >= _ESS_TOLERANCE * draw_count or (
                stop_if_unreliable and efficiency < MIN_EFFICIENCY
            ):
                break

    positions = (np.arange(draw_count) + rng.random()) / draw_count
    indices = weights.cumsum()[:-1].searchsorted(positions)
    x = proposal.transform_points(np.concatenate(points)[indices])
    return Approximation(x, np.concatenate(values)[indices], float(pareto_k), float(efficiency))
