"""Point fits and single EM iterations, by ordmix and by its peers in Python."""

from .datasets import read_dataset
from .worker import measure_best_time

_ITERATION_COUNT = 10


def time_ordmix_fit(path, model, method="map", n_starts=None, epochs=None):
    """`model` holds the arguments of `LatentRank` or of `OrdinalMixture`."""
    import ordmix as om

    data = read_dataset(path)
    model = (om.LatentRank if "n_ranks" in model else om.OrdinalMixture)(**model)
    method = om.SOM(epochs=epochs) if epochs else method
    model.fit(data.iloc[:200, :10], method=method, n_starts=n_starts)  # loads the kernels
    times, fit = measure_best_time(lambda: model.fit(data, method=method, n_starts=n_starts))
    return times | {"log_likelihood": fit.log_likelihood}


def time_ordmix_iteration(path, n_classes):
    """Time EM iterations from the default start, where the M-steps are slowest."""
    import ordmix as om
    from ordmix.api.estimator import get_specification
    from ordmix.estimation.prepare import prepare_problem
    from ordmix.inference.initialization import Initializer

    model = om.LatentRank(n_classes, ability="discrete", item_blocks=None)
    specification = get_specification(model)
    problem = prepare_problem(specification, om.Responses(read_dataset(path)))
    mixture = specification.build_mixture(problem, problem.patterns, use_prior=True)
    starts = Initializer(mixture)
    first = mixture.run_iteration(
        starts.initialize_by_score(), starts.measurement, starts.structural
    )

    def run_iterations(state=first):
        for _ in range(_ITERATION_COUNT):
            state = mixture.run_iteration(state.counts, state.measurement, state.structural)

    return {
        name: seconds / _ITERATION_COUNT
        for name, seconds in measure_best_time(run_iterations)[0].items()
    }


def _build_stepmix(n_classes, **options):
    from stepmix import StepMix

    return StepMix(n_classes, measurement="binary", random_state=0, progress_bar=0, **options)


def time_stepmix_fit(path, n_classes):
    data = read_dataset(path)
    times, fit = measure_best_time(lambda: _build_stepmix(n_classes).fit(data))
    return times | {"log_likelihood": fit.score(data) * len(data)}


def time_stepmix_iteration(path, n_classes):
    import numpy as np

    data = read_dataset(path).to_numpy(float)
    fit = _build_stepmix(n_classes, max_iter=1).fit(data)
    return measure_best_time(lambda: fit._m_step(data, np.exp(fit._e_step(data)[1])))[0]


def _bind_polca_fit(path, n_classes):
    import polars
    import pypolca

    data = polars.read_csv(path).drop("id") + 1
    formula = f"cbind({', '.join(data.columns)}) ~ 1"
    return lambda **options: pypolca.fit(formula, data, n_classes, seed=0, calc_se=False, **options)


def time_polca_fit(path, n_classes):
    times, fit = measure_best_time(_bind_polca_fit(path, n_classes))
    return times | {"log_likelihood": fit.loglik}


def time_polca_iteration(path, n_classes):
    """polca exposes no single iteration, so this is the difference between two short fits."""
    fit = _bind_polca_fit(path, n_classes)
    short_times, first = measure_best_time(lambda: fit(maxiter=1))
    long_times, last = measure_best_time(lambda: fit(maxiter=6))
    n_iterations = last.iterations - first.iterations
    return {name: (long_times[name] - short_times[name]) / n_iterations for name in long_times}
