"""A fitted model as a plain record, which analyses, charts, reports and storage read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import OrdmixWarning
from ordmix.data import Coding, Responses
from ordmix.estimation.clusters.records import Validation
from ordmix.estimation.mcmc_diagnostics import Diagnostics
from ordmix.estimation.parameter_table import ParameterTable
from ordmix.estimation.reliability_record import ReliabilityRecord
from ordmix.estimation.scoring import ScoredResponses, Scorer, compute_entropy, find_most_probable
from ordmix.inference.mixture import EMState, Mixture
from ordmix.inference.multistart import OBJECTIVE_TOLERANCE, RunRecord
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification

if TYPE_CHECKING:
    import xarray as xr


class ClassificationSummary(NamedTuple):
    """How well the classes separate the rows that have no label."""

    table: FloatArray  # expected weight by (true class, assigned class)
    entropy: float  # of their memberships, in total

    @classmethod
    def from_membership(cls, membership: FloatArray, weights: FloatArray) -> Self:
        assigned = np.eye(membership.shape[1])[find_most_probable(membership)]
        entropy = float(weights @ compute_entropy(membership))
        return cls((membership.T * weights) @ assigned, entropy)

    @property
    def accuracy(self) -> float:
        return float(self.table.trace() / self.table.sum())

    @property
    def relative_entropy(self) -> float:
        maximum = self.table.sum() * np.log(len(self.table))
        return float(1 - self.entropy / maximum) if maximum else 1.0


@dataclass(frozen=True, kw_only=True)
class FitRecord:
    """The outcome of a point estimation. A posterior has that of its MAP fit."""

    method: str
    log_likelihood: float
    objective: float
    parameter_count: float
    person_count: float
    stop_reason: str
    history: tuple[float, ...]
    runs: tuple[RunRecord, ...]
    fully_labelled: bool
    design_effect: float = 1.0  # Kish's, of sampling weights; it scales the criteria's penalties

    @property
    def converged(self) -> bool:
        return self.stop_reason in ("converged", "schedule complete")

    @property
    def best_run_count(self) -> int:
        """The number of runs that reached the best objective."""
        best = max((run.objective for run in self.runs), default=0.0)
        return sum(run.objective > best - OBJECTIVE_TOLERANCE for run in self.runs)

    @property
    def effective_person_count(self) -> float:
        return self.person_count / self.design_effect

    @property
    def aic(self) -> float:
        return self._compute_criterion(2)

    @property
    def aicc(self) -> float:
        degrees_of_freedom = self.effective_person_count - self.parameter_count - 1
        penalty = 2 * self.design_effect * self.parameter_count * (self.parameter_count + 1)
        return self.aic + penalty / degrees_of_freedom if degrees_of_freedom > 0 else math.inf

    @property
    def bic(self) -> float:
        return self._compute_criterion(math.log(self.effective_person_count))

    @property
    def adjusted_bic(self) -> float:
        return self._compute_criterion(math.log((self.effective_person_count + 2) / 24))

    @property
    def caic(self) -> float:
        return self._compute_criterion(math.log(self.effective_person_count) + 1)

    def _compute_criterion(self, penalty: float) -> float:
        return self.design_effect * self.parameter_count * penalty - 2 * self.log_likelihood


class Optimum(NamedTuple):
    """EM's result as the likelihood sees it, for derivatives and for sampling. It is not saved.

    Its items and patterns agree with each other, but need not be those of its `FitState`.
    """

    specification: AnySpecification
    problem: Problem
    mixture: Mixture
    state: EMState
    alternative_modes: list[EMState]

    @property
    def coordinates(self) -> FloatArray:
        return self.mixture.compute_coordinates(self.state)


class SavedTables(NamedTuple):
    """The tables of a loaded fit that could be computed only from the fitted rows."""

    parameters: ParameterTable
    classification: ClassificationSummary
    reliability: ReliabilityRecord | None = None  # None in a file of format 1
    answer_counts: list[float] | None = None  # likewise


class PosteriorDraws(NamedTuple):
    idata: "xr.DataTree"
    diagnostics: Diagnostics
    point_estimate: "FitState"  # the MAP fit

    @property
    def pareto_k(self) -> float | None:
        """Of the importance weights, if the draws come from the Laplace approximation."""
        value = self.idata["posterior"].attrs.get("pareto_k")
        return None if value is None else float(value)

    @property
    def method_name(self) -> str:
        if self.pareto_k is not None:
            return f"Laplace approximation (Pareto k {self.pareto_k:.2f})"
        return "PyMC" if self.idata["posterior"].attrs.get("source") == "pymc" else "NUTS"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitState:
    """A model with values for its parameters: one value, or draws from their posterior."""

    specification: AnySpecification
    scorer: Scorer
    proportions: FloatArray  # (class,), averaged over any covariates and draws
    problem: Problem | None  # None for a fit loaded from a file
    warnings: tuple[OrdmixWarning, ...]
    record: FitRecord
    optimum: Optimum | None = None  # None if loaded, or fitted by the SOM or GTM
    #: Only for a loaded posterior's MAP fit: (specification, problem, options) to a new state.
    estimator: "Callable[..., FitState] | None" = None
    validation: Validation | None = None  # of unordered classes
    saved: SavedTables | None = None
    draws: PosteriorDraws | None = None
    cache: dict[str, Any] = field(default_factory=dict, init=False)  # see `cache_on_state`

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the cache, whose values may hold closures."""
        return self.__dict__ | {"cache": {}}

    @property
    def classes(self) -> pd.Index:
        return self.scorer.classes

    @property
    def coding(self) -> Coding:
        return self.scorer.coding

    @property
    def responses(self) -> Responses:
        return self.require_problem().responses

    @property
    def answer_counts(self) -> list[float]:
        """The number of people who answered each item."""
        if self.problem is not None:
            return list(map(float, self.responses.frequencies @ (self.responses.codes >= 0)))
        saved_counts = self.saved and self.saved.answer_counts
        return saved_counts or [self.record.person_count] * len(self.coding.items)

    @property
    def point_estimate(self) -> "FitState":
        """This state, or a posterior's MAP fit."""
        return self if self.draws is None else self.draws.point_estimate

    @property
    def icl(self) -> float:
        entropy = 0.0 if self.record.fully_labelled else self.classification.entropy
        return self.record.bic + 2 * entropy

    @cached_property
    def scored(self) -> ScoredResponses:
        """The fitted rows, with their labels."""
        problem = self.require_problem()
        scores = self.scorer.score_patterns(problem.patterns)
        return ScoredResponses(problem.responses, problem.patterns, scores)

    @cached_property
    def classification(self) -> ClassificationSummary:
        """Of the unlabelled rows or, if there are none, of all rows scored without labels."""
        if self.saved is not None:
            return self.saved.classification
        _, patterns, scores = self.scored
        weights = patterns.weights * (patterns.labels < 0)
        if not weights.any():
            _, patterns, scores = self.scorer.score_data(self.responses)
            weights = patterns.weights
        return ClassificationSummary.from_membership(scores.membership, weights)

    def require_problem(self) -> Problem:
        if self.problem is None:
            raise ValueError("A saved model holds no people. Pass their answers to `predict`.")
        return self.problem

    def require_draws(self) -> PosteriorDraws:
        if self.draws is None:
            raise TypeError("This needs a posterior. Use `sample` instead of `fit`.")
        return self.draws


class StateHolder(Protocol):
    """A `Fit` or a `Posterior`, as the layers below `api` see it."""

    @property
    def _state(self) -> FitState: ...


def get_state(result: StateHolder) -> FitState:
    if not isinstance(state := getattr(result, "_state", None), FitState):
        raise TypeError(f"Expected a fit or a posterior, not {type(result).__name__}.")
    return state


def cache_on_state[T](function: Callable[[FitState], T]) -> Callable[[FitState], T]:
    """Compute `function(state)` once for each state. Callers must not modify the value."""
    key = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def wrapper(state: FitState) -> T:
        if key not in state.cache:
            state.cache[key] = function(state)
        value: T = state.cache[key]
        return value

    return wrapper
