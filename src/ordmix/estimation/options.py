"""The arguments of `fit` that are not data, validated once."""

import math
from dataclasses import dataclass
from numbers import Real

from ordmix.common.validation import check_choice, check_count, reject_unused_arguments
from ordmix.inference.em import StoppingCriteria
from ordmix.inference.multistart import MAP_BUDGET, ML_BUDGET, SearchBudget
from ordmix.inference.som import SOM
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification


@dataclass(frozen=True)
class FitOptions:
    method: str | SOM = "map"
    n_starts: int | None = None
    random_seed: int | None = 0
    tolerance: float | None = None
    max_iterations: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        for name, minimum in ("n_starts", 1), ("max_iterations", 1), ("random_seed", 0):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), minimum)
        if self.tolerance is not None and not (
            isinstance(self.tolerance, Real) and 0 < self.tolerance < math.inf
        ):
            raise ValueError(f"`tolerance` must be a positive number, not {self.tolerance!r}.")

    def check_method(self, specification: AnySpecification) -> None:
        """Raise `ValueError` if the model lacks `method`, or an argument has no effect with it."""
        name = "som" if isinstance(self.method, SOM) else self.method
        check_choice("method", name, specification.methods)
        if name not in ("map", "ml"):
            reason = "with the SOM or GTM, which have one start"
            reject_unused_arguments(reason, n_starts=self.n_starts)
        model = specification.model
        if name != "map" and model.prior != type(model).prior:
            reject_unused_arguments("unless `method` is 'map'", prior=model.prior)

    def build_stopping_criteria(self, problem: Problem) -> StoppingCriteria:
        tolerance = (self.tolerance or 1e-10) * problem.person_count
        # Few answers let estimates drift slowly towards infinity, and make each iteration cheap.
        default_limit = 20_000 if problem.patterns.codes.size <= 10_000 else 5_000
        return StoppingCriteria(tolerance, self.max_iterations or default_limit)

    def choose_search_budget(self, class_count: int) -> SearchBudget | None:
        """Return None for the one deterministic start."""
        if self.n_starts == 1 or class_count == 1:
            return None
        budget = MAP_BUDGET if self.method == "map" else ML_BUDGET
        if self.n_starts is None:
            return budget
        return budget._replace(min_starts=self.n_starts, max_starts=self.n_starts)
