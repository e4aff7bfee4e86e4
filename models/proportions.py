"""The class proportions: fixed, estimated, or a multinomial logit in covariates."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.data import CovariateCoding
from ordmix.inference.class_prior import build_label_masks, compute_class_probabilities, softmax
from ordmix.inference.density_program import (
    CompiledSubmodel,
    DensityProgram,
)
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.kernels.programs import add_constant, bind_kernel
from ordmix.inference.mixture import ML_PRIOR_WEIGHT, Estimate
from ordmix.inference.multinomial_newton import MultinomialSystem
from ordmix.models import proportions_kernels as kernels
from ordmix.models.contrasts import build_contrasts
from ordmix.models.priors import Prior

_MAX_NEWTON_STEPS = 25
_MAX_DENSE_SIZE = 100  # coordinates; conjugate gradients solve a larger Newton system sooner


class ProportionsSubmodel(CompiledSubmodel):
    """The prior over classes of each group of rows. Its parameters are logits, (1 + term, class).

    The first row is the log of the *baseline*, the proportions at average covariates, which has a
    Dirichlet prior unless it is `fixed`. The other rows are the standardised covariates' effects.
    """

    def __init__(
        self,
        patterns: Patterns,
        n_classes: int,
        fixed: FloatArray | None,
        random_labels: bool,
        prior: Prior,
        use_prior: bool,
    ) -> None:
        self.fixed = np.ones(1) if n_classes == 1 else fixed
        self.random_labels = random_labels
        self.design = patterns.group_design
        self.n_classes, self.n_terms = n_classes, self.design.shape[1]
        self.basis = build_contrasts(n_classes)
        self.masks = build_label_masks(
            patterns.group_labels, n_classes, random_labels, label_table=patterns.label_table
        )
        self.counted = self.masks.free.any(axis=1).astype(float)  # groups that depend on the logits
        self.weights = patterns.group_weights * self.counted
        self.first_row = int(self.fixed is not None)
        self.size = (1 + self.n_terms - self.first_row) * (n_classes - 1)

        prior_weight = 1.0 if use_prior else ML_PRIOR_WEIGHT
        self.pseudo_count = prior_weight * (prior.proportions - 1) * (self.fixed is None)
        self.precision = prior_weight / prior.covariate_effect**2
        self.constant = 0.0
        if use_prior:
            n_effects = self.n_terms * (n_classes - 1)
            self.constant = n_effects * math.log(self.precision / math.tau) / 2
            if self.fixed is None:
                self.constant += math.lgamma(n_classes * prior.proportions)
                self.constant -= n_classes * math.lgamma(prior.proportions)

    def initialize_estimate(self) -> Estimate:
        logits = np.zeros((1 + self.n_terms, self.n_classes))
        if self.fixed is not None:
            logits[0] = np.log(self.fixed)
        return self._build_estimate(logits)

    def m_step(self, counts: FloatArray, previous: Estimate) -> Estimate:
        if not self.size:
            return previous
        if self.n_terms:
            return self._run_newton(counts, previous)
        logits, table = np.empty((1, self.n_classes)), np.empty(counts.shape)
        inputs = self.counted, *self.masks, self.pseudo_count, counts
        log_prior = kernels.maximize_proportions(*inputs, logits, table)
        return Estimate(logits, table, self.constant + log_prior)

    def permute_classes(self, estimate: Estimate, order: IntArray) -> Estimate:
        return self._build_estimate(estimate.parameters[:, order])

    def compute_coordinates(self, estimate: Estimate) -> FloatArray:
        x: FloatArray = (estimate.parameters[self.first_row :] @ self.basis).ravel()
        return x

    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        logits = self._build_logits(np.zeros(self.size))
        table, counts = np.zeros((2, len(self.design), self.n_classes))
        probabilities = np.zeros((len(table) + 1, self.n_classes))
        # The Jacobian of the softmax is a pseudo-count of 1 in each class.
        prior = self.pseudo_count + (jacobian and self.fixed is None), self.precision
        contrasts, state = (self.basis, self.first_row), (*prior, logits, probabilities)
        forward = [
            bind_kernel(kernels.fill_logits, *contrasts, x, logits),
            bind_kernel(kernels.fill_probabilities, self.design, *self.masks, *state, table),
            bind_kernel(add_constant, self.constant),
        ]
        inputs = self.design, self.counted, *contrasts, *state, counts
        backward = [bind_kernel(kernels.fill_gradient, *inputs, gradient)]
        return DensityProgram(logits, table, counts, forward, backward)

    def get_variables(self, estimate: Estimate) -> dict[str, FloatArray]:
        logits = estimate.parameters
        baseline, probabilities = self._compute_probabilities(logits)
        if not self.n_terms:
            return {"proportions": baseline}
        return {
            "proportions": self.weights @ probabilities / self.weights.sum(),
            "baseline_proportions": baseline,
            "standard_covariate_effect": logits[1:],
        }

    def _build_logits(self, x: FloatArray) -> FloatArray:
        logits = x.reshape(1 + self.n_terms - self.first_row, self.n_classes - 1) @ self.basis.T
        return logits if self.fixed is None else np.concatenate([np.log(self.fixed)[None], logits])

    def _compute_probabilities(self, logits: FloatArray) -> tuple[FloatArray, FloatArray]:
        baseline = softmax(logits[0])
        return baseline, compute_class_probabilities(
            logits, self.design
        ) if self.n_terms else baseline

    def _build_estimate(self, logits: FloatArray) -> Estimate:
        return self._assemble_estimate(
            logits, *self._compute_probabilities(logits), self.pseudo_count
        )

    def _assemble_estimate(
        self,
        logits: FloatArray,
        baseline: FloatArray,
        probabilities: FloatArray,
        pseudo_count: float,
    ) -> Estimate:
        log_prior = self.constant + pseudo_count * sum(np.log(baseline).tolist())
        if self.n_terms:
            log_prior -= self.precision * np.square(logits[1:]).sum() / 2
        return Estimate(logits, self.masks.build_prior(probabilities), log_prior)

    @cached_property
    def _terms(self) -> FloatArray:
        """The intercept and the design, (1 + term, group); zero for groups that do not count."""
        return np.ascontiguousarray(np.vstack([self.counted, self.design.T * self.counted]))

    @cached_property
    def _all_terms(self) -> FloatArray:
        """The estimated rows of `_terms`. The Dirichlet prior is one more group, at the average."""
        return np.hstack([self._terms, np.eye(1 + self.n_terms, 1)])[self.first_row :]

    @cached_property
    def _system(self) -> MultinomialSystem:
        sizes = np.append(self.weights, self.n_classes * self.pseudo_count)
        precision = np.where(np.arange(self.first_row, 1 + self.n_terms) > 0, self.precision, 0.0)
        return MultinomialSystem(self._all_terms, sizes, self.basis, precision)

    def _solve_newton_step(
        self, counts: FloatArray, logits: FloatArray, gradient: FloatArray
    ) -> FloatArray:
        baseline, probabilities = self._compute_probabilities(logits)
        terms, probabilities = self._all_terms, np.vstack([probabilities, baseline])
        sizes = np.append(counts @ np.ones(self.n_classes), self.n_classes * self.pseudo_count)
        if self.size > _MAX_DENSE_SIZE:
            return self._system.solve_step(sizes, probabilities, gradient)
        probabilities = np.ascontiguousarray(probabilities.T)
        means = (terms[:, None] * (self.basis.T @ probabilities)).reshape(self.size, -1)
        squares = np.stack([(terms * expected) @ terms.T for expected in probabilities * sizes])
        information = np.einsum("rpq,ra,rb->paqb", squares, self.basis, self.basis)
        information = information.reshape(self.size, self.size) - (means * sizes) @ means.T
        effects = np.arange(self.size) >= self.size - self.n_terms * (self.n_classes - 1)
        return np.linalg.solve(information + np.diag(self.precision * effects), gradient)

    def _run_newton(self, counts: FloatArray, estimate: Estimate) -> Estimate:
        def compute_objective(candidate: Estimate) -> float:
            table = np.maximum(candidate.table, 1e-300)
            return float(np.vdot(counts, np.log(table))) + candidate.log_prior

        for _ in range(_MAX_NEWTON_STEPS):
            x = self.compute_coordinates(estimate)
            gradient = self.compute_density(x, jacobian=False).gradient(counts)
            step = self._solve_newton_step(counts, estimate.parameters, gradient)
            improvement, objective = gradient @ step / 2, compute_objective(estimate)
            step /= max(1.0, np.abs(step).max() / 3)
            for step_length in 0.5 ** np.arange(20):
                candidate = self._build_estimate(self._build_logits(x + step_length * step))
                if compute_objective(candidate) >= objective - 1e-9:
                    estimate = candidate
                    break
            if improvement < 0.5:
                break
        return estimate


def rescale_effects(
    baseline: Any, standard_effect: Any, covariates: CovariateCoding, xp: Any = np
) -> dict[str, Any]:
    """Return `covariate_effect` per unit and `intercept` at zero; `xp` is NumPy or PyTensor."""
    effect, logits = standard_effect / covariates.scale[:, None], xp.log(baseline)
    intercept = logits - logits.mean() - xp.dot(covariates.centre, effect)
    return {"covariate_effect": effect, "intercept": intercept}
