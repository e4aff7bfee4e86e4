"""A latent Markov chain over waves, on each wave's component likelihoods."""

from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray


class ChainTables(NamedTuple):
    """The probabilities of a chain, or a gradient in them."""

    initial: FloatArray  # (component,)
    transitions: FloatArray  # (step, from component, to component)


class ChainPosterior(NamedTuple):
    log_likelihood: FloatArray  # (person,)
    membership: FloatArray  # (wave, component, person), given all of the person's waves
    gradient: ChainTables  # of the weighted sum of `log_likelihood`


def run_forward_backward(
    tables: ChainTables, likelihoods: FloatArray, weights: FloatArray
) -> ChainPosterior:
    """The scaled forward and backward recursions.

    `likelihoods` is (wave, component, person), and is 1 where a person is missing from a wave.
    """
    n_waves, _, n_people = likelihoods.shape
    membership, scales = np.empty_like(likelihoods), np.empty((n_waves, n_people))
    for wave in range(n_waves):
        if wave:
            np.matmul(tables.transitions[wave - 1].T, membership[wave - 1], out=membership[wave])
        else:
            membership[wave] = tables.initial[:, None]
        membership[wave] *= likelihoods[wave]
        scales[wave] = np.maximum(membership[wave].sum(axis=0), 1e-300)
        membership[wave] *= 1 / scales[wave]

    transition_gradient = np.empty_like(tables.transitions)
    evidence = likelihoods[-1] * (1 / scales[-1])
    for wave in reversed(range(n_waves - 1)):
        transition_gradient[wave] = (membership[wave] * weights) @ evidence.T
        evidence = tables.transitions[wave] @ evidence
        membership[wave] *= evidence
        evidence *= likelihoods[wave]
        evidence *= 1 / scales[wave]
    gradient = ChainTables(evidence @ weights, transition_gradient)
    return ChainPosterior(np.log(scales).sum(axis=0), membership, gradient)
