"""NUTS, by nutpie, in coordinates where the posterior is close to a standard normal.

There nutpie's integrator follows the normal part of the Hamiltonian exactly and discretises only
the remainder, so a few long steps give an independent draw.
"""

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.common.progress import create_progress_bar
from ordmix.inference.kernels.threads import get_thread_count
from ordmix.inference.log_density import LogDensity, evaluate_log_density
from ordmix.inference.nutpie_interface import run_chain
from ordmix.inference.preconditioning import Preconditioner, estimate_preconditioner

_MAX_STEP_SIZE = 1.2  # three steps then pass the U-turn of a standard normal, at time pi
_INITIAL_RADIUS = 0.5  # standard deviations, in every coordinate
_MIN_PILOT_DRAWS = 100  # over all chains; fewer do not improve on the Laplace approximation
_MAX_FITTED_DRAWS = 2_000
_PILOT_MAX_DEPTH = 7


@dataclass(frozen=True, kw_only=True)
class ChainSettings:
    draws: int
    chains: int
    tune: int
    target_accept: float = 0.8
    thin: int = 1
    max_depth: int = 10
    assumes_normal: bool = True  # whether the integrator is exact for a normal, or plain leapfrog
    progress: bool = False


class Chains(NamedTuple):
    x: FloatArray  # (chain, draw, coordinate)
    statistics: dict[str, np.ndarray]  # each (chain, draw)


def run_adaptive_chains(
    log_density: LogDensity,
    preconditioner: Preconditioner,
    settings: ChainSettings,
    rng: np.random.Generator,
) -> tuple[Chains, Preconditioner]:
    """Spend two thirds of the warm-up on fitting a preconditioner, and then sample with it."""
    pilot = replace(settings, tune=settings.tune // 6, draws=settings.tune // 2, thin=1)
    if pilot.draws * pilot.chains < _MIN_PILOT_DRAWS or pilot.tune < 15:
        return run_chains(log_density, preconditioner, None, settings, rng), preconditioner
    pilot = replace(pilot, max_depth=_PILOT_MAX_DEPTH)
    x = run_chains(log_density, preconditioner, None, pilot, rng, "Warming up").x
    preconditioner = refit_preconditioner(log_density, preconditioner, x)
    settings = replace(settings, tune=settings.tune - pilot.tune - pilot.draws)
    return run_chains(log_density, preconditioner, x[:, -1], settings, rng), preconditioner


def refit_preconditioner(
    log_density: LogDensity, previous: Preconditioner, x: FloatArray
) -> Preconditioner:
    """Fit a preconditioner to the draws `x`, (chain, draw, coordinate)."""
    draws = x.reshape(-1, x.shape[-1])
    draws = draws[:: -(-len(draws) // _MAX_FITTED_DRAWS)]
    return estimate_preconditioner(previous, draws, evaluate_log_density(log_density, draws)[1])


def run_chains(
    log_density: LogDensity,
    preconditioner: Preconditioner,
    initial_points: FloatArray | None,
    settings: ChainSettings,
    rng: np.random.Generator,
    title: str = "Sampling",
) -> Chains:
    """Run the chains in threads, from `initial_points` or from around the preconditioner's mean."""
    if initial_points is None:
        # nutpie takes its first metric from the gradient, so equal magnitudes make it isotropic.
        signs = rng.choice([-1.0, 1.0], (settings.chains, len(preconditioner.mean)))
        starts = _INITIAL_RADIUS * signs
    else:
        starts = preconditioner.whiten_points(initial_points)
    seeds = rng.integers(2**62, size=settings.chains).tolist()
    target = preconditioner.transform_density(log_density)
    finished_counts, cancelled, lock = [0] * settings.chains, threading.Event(), threading.Lock()

    def sample_chain(chain: int) -> tuple[FloatArray, dict[str, np.ndarray]]:
        def report_progress(finished_count: int) -> None:
            if cancelled.is_set():
                raise CancelledError
            with lock:
                progress_bar.update(finished_count - finished_counts[chain])
                finished_counts[chain] = finished_count

        z, statistics = run_chain(
            target,
            starts[chain],
            report_progress,
            seed=seeds[chain],
            draws=settings.draws * settings.thin,
            tune=settings.tune,
            target_accept=settings.target_accept,
            maxdepth=settings.max_depth,
            exact_normal_trajectory=settings.assumes_normal,
            max_step_size=_MAX_STEP_SIZE,
        )
        thinned = {name: values[:: settings.thin] for name, values in statistics.items()}
        thinned["diverging"] = statistics["diverging"].reshape(-1, settings.thin).any(axis=1)
        return preconditioner.transform_points(z[:: settings.thin]), thinned

    total = settings.chains * (settings.tune + settings.draws * settings.thin)
    with (
        create_progress_bar(title, "draws", total, settings.progress) as progress_bar,
        ThreadPoolExecutor(min(settings.chains, get_thread_count())) as executor,
    ):
        futures = [executor.submit(sample_chain, chain) for chain in range(settings.chains)]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            cancelled.set()
            executor.shutdown(cancel_futures=True)
            raise
    draws, statistics = zip(*(future.result() for future in futures), strict=True)
    stacked = {name: np.stack([chain[name] for chain in statistics]) for name in statistics[0]}
    return Chains(np.stack(draws), stacked)
