"""Sampling, by ordmix and by plain PyMC: the model as a user would write it, run by nutpie."""

from functools import partial
from unittest import mock

import numpy as np

from .datasets import read_dataset
from .worker import get_cpu_seconds

N_CLUSTERS, N_RANKS = 3, 10
SAMPLING_OPTIONS = {"chains": 4, "tune": 400}


def build_plain_mixture(data):
    """ordmix's priors. Chains start with the clusters in the labels' order, or some would swap."""
    import pymc as pm
    import pytensor.tensor as pt

    answers = data.drop(columns="label").to_numpy() - 1
    known = data["label"].notna().to_numpy()
    labels = data["label"][known].to_numpy(int) - 1
    ordered = pm.distributions.transforms.ordered
    with pm.Model() as model:
        cutpoint = pm.Normal("cutpoint", 0, 5, shape=2, transform=ordered, initval=[-1, 1])
        cluster = pm.ZeroSumNormal("cluster", 3, shape=N_CLUSTERS, initval=[-2, 0, 2])
        item = pm.ZeroSumNormal("item", 3, shape=answers.shape[1])
        proportions = pm.Dirichlet("proportions", np.full(N_CLUSTERS, 2))
        answer = pm.OrderedLogistic.dist(cluster[:, None] + item, cutpoint)
        by_class = pm.logp(answer, answers[:, None, :]).sum(axis=-1)
        pm.Potential("labelled", by_class[np.flatnonzero(known), labels].sum())
        mixed = by_class[np.flatnonzero(~known)] + pt.log(proportions)
        pm.Potential("unlabelled", pm.math.logsumexp(mixed, axis=1).sum())
    return model


def build_plain_ranks(data):
    """Ordered logits, and equal proportions."""
    import pymc as pm

    start = np.tile(np.linspace(-2, 2, N_RANKS), (data.shape[1], 1))
    ordered = pm.distributions.transforms.ordered
    with pm.Model() as model:
        logit = pm.Normal("logit", 0, 2, shape=start.shape, transform=ordered, initval=start)
        by_rank = pm.logp(pm.Bernoulli.dist(logit_p=logit), data.to_numpy()[:, :, None]).sum(axis=1)
        pm.Potential("answers", pm.math.logsumexp(by_rank - np.log(N_RANKS), axis=1).sum())
    return model


def _prepare_plain(data):
    """Compiles, and returns the call that samples, with the names of the variables to judge."""
    import nutpie

    model = build_plain_mixture(data) if "label" in data else build_plain_ranks(data)
    compiled = nutpie.compile_pymc_model(model)
    sample = partial(
        nutpie.sample, compiled, cores=1, seed=0, progress_bar=False, **SAMPLING_OPTIONS
    )
    return sample, [variable.name for variable in model.free_RVs]


def _prepare_ordmix(data):
    import ordmix as om

    if "label" in data:
        model, labels = (
            om.OrdinalMixture(
                N_CLUSTERS, effects="cluster + item", unlabelled_weight=1, calibration=None
            ),
            "label",
        )
        names = ["cutpoint", "cluster_effect", "item_effect", "proportions"]
    else:
        model, labels, names = (
            om.LatentRank(N_RANKS, ability="discrete", item_blocks=None),
            None,
            ["profiles"],
        )
    return (
        lambda draws: model.sample(data, labels=labels, draws=draws, **SAMPLING_OPTIONS).idata,
        names,
    )


_PROGRAMS = {"ordmix": _prepare_ordmix, "plain PyMC": _prepare_plain}


def measure_efficiency(path, program, draws):
    """The CPU time of sampling, without imports or compiling, and the worst ESS and R-hat."""
    import arviz as az

    data = read_dataset(path)
    if program == "ordmix":
        _prepare_ordmix(data.iloc[::20, -4:])[0](draws=10)  # loads the modules and the kernels
    sample, names = _PROGRAMS[program](data)
    start = get_cpu_seconds()
    idata = sample(draws=draws)
    seconds = get_cpu_seconds() - start
    ess, r_hat = az.ess(idata, var_names=names), az.rhat(idata, var_names=names)
    return {
        "seconds": seconds,
        "ess": min(float(ess[name].min()) for name in names),
        "r_hat": max(float(r_hat[name].max()) for name in names),
    }


class _SamplerReached(BaseException):
    pass


def measure_wait(path, program):
    """The CPU time from the start of this process until it hands over to nutpie's sampler."""
    with mock.patch("nutpie.sample", side_effect=_SamplerReached):
        try:
            _PROGRAMS[program](read_dataset(path))[0](draws=1000)
        except _SamplerReached:
            return {"seconds": get_cpu_seconds()}
    raise RuntimeError(f"{program} never called nutpie.sample.")
