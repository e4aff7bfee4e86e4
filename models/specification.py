"""What a model declares about itself. Every layer above works through this interface."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.data import Coding, Responses, as_responses
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.mixture import Estimate, Mixture, Submodel
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.arguments import ModelArguments
from ordmix.models.item_design import BlockArgument, BlockNames
from ordmix.models.problem import Problem
from ordmix.models.proportions import ProportionsSubmodel, rescale_effects
from ordmix.models.variables import Variable, declare_proportion_variables

type AnySpecification = ModelSpecification[Any]


@dataclass(frozen=True)
class ModelSpecification[A: ModelArguments](ABC):
    """A model's traits, variables and submodels, for the user's arguments in `model`."""

    model: A
    scale: AbilityScale | None = None  # of a fitted model whose components are ordered abilities

    kind: ClassVar[str]  # identifies the model in saved files
    class_name: ClassVar[str]  # what output calls a class, such as "rank"
    methods: ClassVar[tuple[str, ...]] = ("map", "ml")
    has_ordered_classes: ClassVar[bool] = False  # whether the classes are levels 1..R of one scale
    nominal_items: ClassVar[Literal["none", "some", "all"]] = "none"  # "all" reads every item so

    # Traits

    @property
    def count_argument(self) -> str:
        """The name of the argument that holds the number of classes, such as "n_ranks"."""
        return fields(self.model)[0].name

    @property
    def given_class_count(self) -> int | None:
        class_count: int | None = getattr(self.model, self.count_argument)
        return class_count

    @property
    def class_count(self) -> int:
        """The number of classes; 1 while it is still to be chosen."""
        return self.given_class_count or 1

    @property
    def derives_boundaries(self) -> bool:
        """Whether the variable `boundaries` is computed from the profiles."""
        return False

    @property
    def has_order_constraint(self) -> bool:
        """Whether the order of the classes constrains the answer probabilities."""
        return False

    @property
    def anchored_items(self) -> tuple[Hashable, ...]:
        """The items whose answer probabilities are given, not estimated."""
        return ()

    @property
    def anchor_sample_sizes(self) -> dict[Hashable, float]:
        """The number of people from whom each anchored item was estimated, where it is known."""
        return {}

    @property
    def item_fields(self) -> pd.Series | None:
        """Each item's field, in a fitted model whose items share profiles."""
        return None

    @property
    def anchored_blocks(self) -> BlockNames:
        """The blocks whose sums are anchored. Their names are among `anchored_items`."""
        return ()

    @property
    def item_blocks(self) -> BlockArgument:
        """The blocks of dependent items, or "auto" if they are to be found."""
        blocks: BlockArgument = getattr(self.model, "item_blocks", None)
        return blocks

    @property
    def fixed_proportions(self) -> FloatArray | None:
        """The class proportions, if they are not estimated."""
        return None

    def find_anchored_items(self, coding: Coding) -> BoolArray:
        """Return a mask of the items of `coding` that are among `anchored_items`."""
        anchored_items = set(self.anchored_items)
        return np.array([item in anchored_items for item in coding.items])

    def uses_labels_in_proportions(self, problem: Problem) -> bool:
        """Whether labelled rows inform the proportions. Covariates need some rows that do."""
        is_only_source = problem.covariates is not None and problem.fully_labelled
        return self.model.random_labels or is_only_source

    def with_arguments(self, **changes: Any) -> Self:
        return replace(self, model=replace(self.model, **changes))

    def with_class_count(self, class_count: int) -> Self:
        return self.with_arguments(**{self.count_argument: class_count})

    @abstractmethod
    def describe_model(self, coding: Coding) -> str:
        """Return one line for the summary and the report."""

    @classmethod
    def decode_arguments(cls, saved_arguments: dict[str, Any]) -> dict[str, Any]:
        """Rebuild those saved arguments whose annotations do not determine their type."""
        return saved_arguments

    # Data

    def encode_data(self, data: Any, **roles: Any) -> Responses:
        """Return the responses that a verb's data arguments describe."""
        return as_responses(data, **roles, nominal=self.nominal_items == "all")

    def align_responses(self, responses: Responses) -> Responses:
        """Recode the responses before constant items are dropped."""
        return responses

    def finalize_responses(self, responses: Responses) -> Responses:
        """Recode the responses after constant items are dropped."""
        return responses

    @abstractmethod
    def build_classes(self, responses: Responses) -> pd.Index:
        """Return the class names, in an index named `class_name`."""

    def build_class_map(self) -> FloatArray | None:
        """Return P(class | component), (component, class), or None if they are the same."""
        return None

    # Submodels

    @abstractmethod
    def build_measurement(self, problem: Problem, use_prior: bool) -> Submodel:
        """Build the submodel of the table (item, category, component)."""

    def build_structural(self, problem: Problem, patterns: Patterns, use_prior: bool) -> Submodel:
        """Build the submodel of the prior (group, component)."""
        fixed, random_labels = self.fixed_proportions, self.uses_labels_in_proportions(problem)
        if fixed is None and problem.fully_labelled:
            problem.require_labels_in_every_class()
            fixed = None if random_labels else problem.label_counts / problem.person_count
        return ProportionsSubmodel(
            patterns, self.class_count, fixed, random_labels, self.model.prior, use_prior
        )

    def build_mixture(self, problem: Problem, patterns: Patterns, use_prior: bool) -> Mixture:
        """Bind the model to the problem's patterns, or to a sample of them."""
        structural = self.build_structural(problem, patterns, use_prior)
        measurement = self.build_measurement(problem, use_prior)
        coding = problem.responses.coding
        is_nominal = coding.is_nominal if coding.nominal else None
        return Mixture(patterns, measurement, structural, self.has_order_constraint, is_nominal)

    @abstractmethod
    def build_pymc_table(self, measurement: Any) -> Any:
        """Inside a PyMC model, create the prior of `measurement` and return its table."""

    def build_pymc_logits(self, problem: Problem, structural: Any) -> Any:
        """Inside a PyMC model, create the prior of `structural` and return its logits."""
        from ordmix.models.proportions_pymc_graph import build_proportion_logits

        return build_proportion_logits(problem, structural, self.model.prior)

    # Variables

    @abstractmethod
    def declare_measurement_variables(self, problem: Problem) -> list[Variable]:
        """Declare every variable that the measurement submodel may have."""

    def declare_variables(self, problem: Problem) -> list[Variable]:
        """Declare every variable that the model may have, in the order of `parameters`."""
        return self.declare_measurement_variables(problem) + declare_proportion_variables(problem)

    def compute_variables(
        self, problem: Problem, mixture: Mixture, measurement: Estimate, structural: Estimate
    ) -> dict[str, FloatArray]:
        """Return the variables' values by name, with covariate effects in the user's units."""
        values = mixture.measurement.get_variables(measurement)
        values |= mixture.structural.get_variables(structural)
        if problem.covariates is not None:
            values |= rescale_effects(
                values["baseline_proportions"],
                values["standard_covariate_effect"],
                problem.covariates,
            )
        return values

    # Label switching

    @abstractmethod
    def find_exchangeable_classes(self, problem: Problem) -> BoolArray:
        """Return a mask of the components that neither the model nor the labels distinguish."""

    @abstractmethod
    def compute_sort_key(
        self, coding: Coding, variables: dict[str, FloatArray], table: FloatArray
    ) -> FloatArray:
        """Return the value by which each exchangeable component is sorted."""
