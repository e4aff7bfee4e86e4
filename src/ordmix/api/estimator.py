"""`Estimator`, the verbs that every model has."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from ordmix.api.fit import Fit
from ordmix.common.exceptions import emit_warning, emit_warnings
from ordmix.estimation.block_estimation import estimate_with_blocks
from ordmix.estimation.options import FitOptions
from ordmix.estimation.prepare import prepare_problem
from ordmix.estimation.state import FitState
from ordmix.inference.som import SOM
from ordmix.models.arguments import ModelArguments
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification

if TYPE_CHECKING:
    import pymc as pm

    from ordmix.api.posterior import Posterior


class Estimator(ModelArguments):
    """An immutable description of a mixture. Data goes to its verbs.

    `data` is a `Responses`, a DataFrame whose index holds the IDs, or a 2-D array. `labels` (known
    classes, missing where unknown), `weights` (row frequencies) and `covariates` (predictors of
    the class) are column names or values.
    """

    _specification_type: ClassVar[type[AnySpecification]]
    _estimate: ClassVar[Callable[..., FitState]]  # (specification, problem, options): `fit`

    def fit(
        self,
        data: Any,
        *,
        labels: Any = None,
        weights: Any = None,
        covariates: Any = None,
        method: str | SOM = "map",
        n_starts: int | None = None,
        random_seed: int | None = 0,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        progress: bool = True,
    ) -> Fit:
        """Estimate the parameters.

        Parameters
        ----------
        method
            `"map"`, the mode under the model's weak prior, or `"ml"`, maximum likelihood. For
            ranks also the paper's `"som"`, or an `ordmix.SOM`, and the textbook's `"gtm"`.
        n_starts
            By default, a search that goes on until its starts agree or its budget is spent.
            1 is the one deterministic start; a larger number fixes how many the search makes.
        tolerance
            EM has converged when three steps together gain less than this per person: 1e-10.
        max_iterations
            The most iterations of one run: 5,000, or 20,000 for up to 10,000 distinct cells.
        progress
            Whether a long search shows a progress bar.
        """
        specification = get_specification(self)
        options = FitOptions(method, n_starts, random_seed, tolerance, max_iterations, progress)
        options.check_method(specification)
        responses = specification.encode_data(
            data, labels=labels, weights=weights, covariates=covariates
        )
        state = estimate_problem(specification, prepare_problem(specification, responses), options)
        return Fit(_emit_state_warnings(state))

    def sample(
        self,
        data: Any,
        *,
        labels: Any = None,
        weights: Any = None,
        covariates: Any = None,
        method: str = "auto",
        draws: int | None = None,
        chains: int = 4,
        tune: int = 300,
        target_accept: float | None = None,
        random_seed: int | None = 0,
        progress: bool = True,
    ) -> "Posterior":
        """Sample the posterior of the model that `to_pymc` gives.

        Chains start near the best MAP fit. R-hat, the effective sample size and divergences are
        checked, and give a `ConvergenceWarning` when they are bad.

        Parameters
        ----------
        method
            `"nuts"`, by nutpie, or `"laplace"`, a normal approximation corrected by importance
            resampling. `"auto"` tries the approximation on 20,000 or more distinct rows, and keeps
            it only if its weights, by Pareto k and their effective number, show that it holds.
        draws
            Draws to keep from each chain. By default 1,000, and a run that fails its checks is
            repeated in coordinates learnt from its draws. A number means one run.
        tune
            Warm-up draws in each chain, which are discarded.
        target_accept
            NUTS's target acceptance rate. Nearer to 1 is slower, and diverges less.
        """
        from ordmix.api.posterior import Posterior
        from ordmix.estimation.sampling import SamplingOptions, sample_posterior

        options = SamplingOptions(
            method=method,
            draws=draws,
            chains=chains,
            tune=tune,
            target_accept=target_accept,
            random_seed=random_seed,
            progress=progress,
        )
        specification = get_specification(self)
        responses = specification.encode_data(
            data, labels=labels, weights=weights, covariates=covariates
        )
        problem = prepare_problem(specification, responses)
        fit_options = FitOptions(random_seed=random_seed, progress=progress)
        point_estimate = estimate_problem(specification, problem, fit_options)
        return Posterior(_emit_state_warnings(sample_posterior(point_estimate, options)))

    def to_pymc(
        self,
        data: Any,
        *,
        labels: Any = None,
        weights: Any = None,
        covariates: Any = None,
        class_probabilities: Any = None,
        priors: Mapping[str, Any] | None = None,
    ) -> "pm.Model":
        """Build a PyMC model, with named dimensions and the class summed out.

        It is the model that `fit` chooses, and its log density is MAP's objective. Its variable
        `answers` observes the `pm.Data` named `answer_codes`: category numbers from 0, with -1 for
        a blank, of the people who answered anything. Inside `with pm.Model()`, the variables join
        that model. `Posterior.from_pymc` turns its draws into tables.

        Parameters
        ----------
        class_probabilities
            A PyTensor expression with a row for each row of `data` and a column for each class,
            or a function without arguments that builds one. It replaces the proportions.
        priors
            By variable name, a distribution such as `pm.Normal.dist(0, 1)`, or a function
            `(name, dims)` that creates the variable.
        """
        from ordmix.estimation.design_posterior import check_pymc_design
        from ordmix.estimation.pymc_exchange import export_pymc_model

        specification = get_specification(self)
        responses = specification.encode_data(
            data, labels=labels, weights=weights, covariates=covariates
        )
        if warning := check_pymc_design(responses):
            emit_warning(warning)
        problem = prepare_problem(specification, responses)
        point_estimate = estimate_problem(specification, problem, FitOptions())
        return export_pymc_model(point_estimate, class_probabilities, priors)


def get_specification(model: Estimator) -> AnySpecification:
    if not isinstance(model, Estimator):
        raise TypeError(f"A model is an ordmix.LatentRank or OrdinalMixture, not {model!r}.")
    return model._specification_type(model)


def estimate_problem(
    specification: AnySpecification, problem: Problem, options: FitOptions
) -> FitState:
    """Run the steps of the model's `fit` on a prepared problem, without emitting warnings."""
    model_type: type[Estimator] = type(specification.model)
    return estimate_with_blocks(model_type._estimate, specification, problem, options)


def _emit_state_warnings(state: FitState) -> FitState:
    emit_warnings(state.warnings)
    return state
