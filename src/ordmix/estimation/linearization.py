"""A fit to first order: its covariance, and each row's influence on its parameters."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.estimation.refitting import get_optimum
from ordmix.estimation.state import FitState, Optimum, cache_on_state
from ordmix.estimation.survey_design import DesignVariance
from ordmix.inference.covariance import (
    InformationFactor,
    factorize_information,
    find_unidentified_directions,
)
from ordmix.inference.information import MixtureDerivatives
from ordmix.inference.kernels.patterns import pack_patterns
from ordmix.inference.mixture import Mixture
from ordmix.inference.table_jacobian import TableJacobian

MAX_PARAMETERS = 2_000  # factorising the information matrix takes cubic time
_MAX_ENUMERATED_PATTERNS = 2_000


@dataclass(frozen=True, eq=False)
class Linearization:
    """Derivatives at an optimum, in unconstrained coordinates. Each is computed on first use."""

    optimum: Optimum
    design: DesignVariance

    @property
    def mixture(self) -> Mixture:
        return self.optimum.mixture

    @property
    def coordinates(self) -> FloatArray:
        return self.derivatives.x

    @cached_property
    def derivatives(self) -> MixtureDerivatives:
        return MixtureDerivatives(self.mixture, self.optimum.coordinates)

    @property
    def table_jacobian(self) -> TableJacobian:
        return self.derivatives.table_jacobian

    @cached_property
    def information(self) -> tuple[FloatArray, FloatArray]:
        """The observed information of the log posterior, and the prior's part of it."""
        return self.derivatives.compute_information()

    @cached_property
    def factor(self) -> InformationFactor:
        factor = factorize_information(*self.information)
        flat = np.hstack([factor.flat_directions, self._find_structurally_unidentified()])
        return factor._replace(flat_directions=flat)

    @cached_property
    def inverse_information(self) -> FloatArray:
        """The pseudo-inverse: a parameter on its boundary counts as known."""
        return self.factor.root @ self.factor.root.T

    @cached_property
    def design_effects(self) -> FloatArray:
        """The design-based covariance in the axes of `factor.root`, where the model's is 1.

        The prior's curvature is added to the scores' covariance, so that a simple random sample
        has the model's covariance whatever the prior's strength.
        """
        blocks = self.derivatives.iter_scores(self.mixture.patterns.of_row)
        weighted = ((rows, scores * self._row_scales[rows, None]) for rows, scores in blocks)
        root = self.factor.root
        return root.T @ (self.design.accumulate_covariance(weighted) + self.information[1]) @ root

    @cached_property
    def covariance(self) -> FloatArray:
        """The inverse information or, under a survey design, the sandwich."""
        if not self.design.is_complex:
            return self.inverse_information
        return self.factor.root @ self.design_effects @ self.factor.root.T

    @property
    def effective_parameter_count(self) -> float:
        """The sum of the design effects; a parameter on its boundary counts as 1."""
        return float(self.design_effects.trace()) + len(self.coordinates) - len(self.design_effects)

    def compute_influence(self, jacobian: FloatArray) -> FloatArray:
        """One person's influence in each row, (row, quantity), on `jacobian @ coordinates`."""
        root = self.factor.root
        influence = self.derivatives.project_scores(root @ (jacobian @ root).T)
        return influence[self.mixture.patterns.of_row] * self._row_scales[:, None]

    def compute_standard_errors(self, jacobian: FloatArray, uses_prior: bool = False) -> FloatArray:
        """The delta method for a (quantity, coordinate) Jacobian; NaN for an unidentified one."""
        whitened = jacobian @ self.factor.root
        scaled = whitened @ self.design_effects if self.design.is_complex else whitened
        errors = np.sqrt(np.maximum(np.einsum("qr,qr->q", whitened, scaled), 0.0))
        return np.where(self.factor.find_unidentified(jacobian, uses_prior), np.nan, errors)

    @cached_property
    def _row_scales(self) -> FloatArray:
        """The factor by which the fit multiplied each row's weight, as for unlabelled rows."""
        patterns = self.mixture.patterns
        totals = np.bincount(patterns.of_row, self.design.weights, len(patterns))
        scales = np.divide(patterns.weights, totals, out=np.zeros(len(totals)), where=totals > 0)
        return scales[patterns.of_row]

    def _find_structurally_unidentified(self) -> FloatArray:
        """The directions that no data could identify, if all patterns can be enumerated."""
        problem, patterns = self.optimum.problem, self.mixture.patterns
        sizes, labels = patterns.packed.n_categories, np.unique(patterns.group_labels)
        pattern_count = math.prod(sizes[:64].tolist())
        if problem.covariates is not None or pattern_count > _MAX_ENUMERATED_PATTERNS:
            return np.empty((len(self.coordinates), 0))
        rows = np.indices([len(labels), *sizes]).reshape(1 + len(sizes), -1).T
        all_patterns = pack_patterns(rows[:, 1:], sizes, labels=labels[rows[:, 0]])
        all_patterns = replace(all_patterns, label_table=patterns.label_table)
        mixture = self.optimum.specification.build_mixture(problem, all_patterns, use_prior=False)
        return find_unidentified_directions(mixture, self.coordinates)


@cache_on_state
def get_survey_design(state: FitState) -> DesignVariance:
    return DesignVariance.from_responses(state.responses)


@cache_on_state
def linearize_fit(state: FitState) -> Linearization | None:
    """Linearise a fit, or a posterior's MAP fit.

    Returns None for a fit loaded from JSON, for the SOM and GTM, and above `MAX_PARAMETERS`.
    """
    if state.draws is not None:
        return linearize_fit(state.point_estimate)
    if (optimum := get_optimum(state)) is None:
        return None
    if optimum.mixture.measurement.size + optimum.mixture.structural.size > MAX_PARAMETERS:
        return None
    return Linearization(optimum, get_survey_design(state))


def require_optimum(state: FitState, purpose: str) -> Optimum:
    """Return EM's optimum, or raise a ValueError that says why `purpose` is not available."""
    state.require_problem()
    if (optimum := get_optimum(state)) is not None:
        return optimum
    if state.record.method in ("map", "ml"):
        raise ValueError(f"`{purpose}` is not available for a loaded result. Fit the model again.")
    raise ValueError(
        f"`{purpose}` needs an optimum of the likelihood, which `method={state.record.method!r}` "
        "does not give. Use `method='map'` or `method='ml'`."
    )
