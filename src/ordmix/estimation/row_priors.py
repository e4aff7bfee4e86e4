"""Scoring fitted rows that have their own class probabilities, from a user's PyMC expression.

Rows with equal probabilities in every draw form a *prior group*. The patterns' design is one
column, the index of that group. New rows have no such column, and get the mean probabilities.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.scoring import Scorer
from ordmix.inference.kernels.patterns import Patterns, pack_patterns
from ordmix.models.problem import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class RowPriorScorer(Scorer):
    group_probabilities: FloatArray  # (draw, prior group, component)

    @classmethod
    def from_scorer(cls, scorer: Scorer, group_probabilities: FloatArray) -> Self:
        values = {field.name: getattr(scorer, field.name) for field in fields(Scorer)}
        # These describe the class probabilities that the user's expression replaces.
        values |= dict.fromkeys(values.keys() & {"calibration", "population_design"})
        return cls(**values, group_probabilities=group_probabilities)

    def compute_prior(self, patterns: Patterns, *_: Any, **__: Any) -> FloatArray:
        if not patterns.group_design.shape[1]:
            return super().compute_prior(patterns)
        probabilities = self.group_probabilities[:, patterns.group_design[:, 0].astype(int)]
        prior: FloatArray = self._build_masks(patterns).build_prior(probabilities)
        return prior


def assign_prior_groups(problem: Problem, prior_groups: IntArray) -> Problem:
    """Pack the rows again, with each row's prior group as its design."""
    responses, previous = problem.responses, problem.patterns
    patterns = pack_patterns(
        responses.codes,
        responses.coding.n_categories,
        responses.weights,
        previous.labels[previous.of_row],
        prior_groups[:, None].astype(float),
    )
    return replace(problem, patterns=replace(patterns, label_table=previous.label_table))
