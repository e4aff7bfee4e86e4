"""Jobs of extreme size, at default options. Each function prepares one and returns its call."""

import numpy as np
import pandas as pd

import ordmix as om

from .datasets import simulate_graded_responses
from .worker import measure_best_time

_PERSON_COUNT = 20_000


def _compute_tables(fit):
    return fit.person_table(), fit.item_table(), fit.local_dependence(), fit.findings()


def bind_people_job(model, size):
    frame = simulate_graded_responses(size, 100, 2, 0)
    return lambda: _compute_tables(model.fit(frame))


def bind_items_job(model, size):
    frame = simulate_graded_responses(5_000, size, 2, 0.95)
    return lambda: _compute_tables(model.fit(frame))


def bind_groups_job(model, size):
    fit = model.fit(simulate_graded_responses(20 * size, 30, 2, 0))
    groups = np.arange(20 * size) % size
    return lambda: (fit.compare_groups(groups), fit.check_invariance(groups))


def bind_replicates_job(model, size):
    frame, rng = simulate_graded_responses(_PERSON_COUNT, 30, 2, 0), np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, len(frame))
    replicates = weights[:, None] * rng.choice([0.5, 1.5], (len(frame), size))

    def estimate_with_replicates():
        fit = model.fit(om.Responses(frame, weights=weights, replicate_weights=replicates))
        return fit.parameters, fit.compare_groups(np.arange(len(frame)) % 3)

    return estimate_with_replicates


def bind_waves_job(model, size):
    """The ability is autoregressive, with a correlation of 0.8 between adjacent waves."""
    rng, waves = np.random.default_rng(1), []
    ability, difficulties = rng.normal(size=(5_000, 1)), rng.normal(0, 0.8, 30)
    for _ in range(size):
        logits = 1.4 * (ability - difficulties)
        is_correct = logits > rng.logistic(size=logits.shape)
        waves.append(pd.DataFrame(is_correct.astype(np.int8)).add_prefix("Q"))
        ability = 0.8 * ability + 0.6 * rng.normal(size=ability.shape)
    fit = model.fit(waves[0])
    return lambda: fit.estimate_transitions(waves)


def time_job(dimension, model, size, warm_up_size):
    """`model` holds the arguments of `LatentRank` or of `OrdinalMixture`."""
    bind_job = globals()[f"bind_{dimension}_job"]
    model = (om.LatentRank if "n_ranks" in model else om.OrdinalMixture)(**model)
    bind_job(model, warm_up_size)()  # loads the kernels
    return measure_best_time(bind_job(model, size), max_repeats=1)[0]
