"""The only module in which the tests of the core use internal names."""

import numpy as np

from ordmix.api.estimator import estimate_problem, get_specification
from ordmix.api.fit import Fit
from ordmix.estimation.options import FitOptions
from ordmix.estimation.prepare import prepare_problem
from ordmix.inference import multistart


def prepare_data(model, answers, **roles):
    specification = get_specification(model)
    return prepare_problem(specification, specification.encode_data(answers, **roles))


def list_som_epochs(model, answers, n_epochs, seed):
    """The rows, as category numbers, in the order in which each epoch presents them."""
    patterns, rng = prepare_data(model, answers).patterns, np.random.default_rng(seed)
    people = np.repeat(np.arange(len(patterns)), patterns.weights.astype(int))
    return [patterns.codes[rng.permutation(people)] for _ in range(n_epochs)]


def count_chunks(model, answers, **roles):
    """How many pieces the threads can share."""
    return len(prepare_data(model, answers, **roles).patterns.packed.chunk_patterns) - 1


def uses_subsample(model, answers, **roles):
    return len(prepare_data(model, answers, **roles).patterns) > 2 * multistart._SUBSAMPLE_SIZE


class Density:
    """The log posterior that EM maximises and NUTS samples, in unconstrained coordinates."""

    def __init__(self, model, answers, **roles):
        problem = prepare_data(model, answers, **roles)
        state = estimate_problem(get_specification(model), problem, FitOptions(tolerance=1e-13))
        self._optimum, self.fit, self.mode = state.optimum, Fit(state), state.optimum.coordinates

    def __call__(self, x, jacobian):
        """Its value and gradient."""
        return self._optimum.mixture.compute_log_posterior(x, jacobian)

    def compute_variables(self, x):
        """The point under the names that it has in the PyMC model."""
        specification, problem, mixture, *_ = self._optimum
        estimates = (density.estimate for density in mixture.compute_densities(x))
        return specification.compute_variables(problem, mixture, *estimates)
