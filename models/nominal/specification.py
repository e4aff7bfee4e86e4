"""The arguments and the specification of the unrestricted latent class model."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_count
from ordmix.data import Coding, Responses, as_responses
from ordmix.models.arguments import ModelArguments, check_common_arguments
from ordmix.models.nominal.measurement import NominalMeasurement
from ordmix.models.nominal.mixed_items import declare_nominal_variables
from ordmix.models.priors import ClassPrior
from ordmix.models.problem import Problem
from ordmix.models.unordered import UnlabelledWeight, UnorderedSpecification, check_label_arguments
from ordmix.models.variables import Variable


@dataclass(frozen=True, repr=False)
class ClassArguments(ModelArguments):
    """The validated arguments of `ordmix.LatentClass`, which documents them."""

    n_classes: int | None = None
    _: KW_ONLY
    unlabelled_weight: UnlabelledWeight = "auto"
    calibration: Literal["auto"] | None = "auto"
    label_error: float = 0.0
    prior: ClassPrior = ClassPrior()  # noqa: RUF009 (it is frozen)
    random_labels: bool = False

    def __post_init__(self) -> None:
        check_common_arguments(self)
        check_label_arguments(self)


class ClassSpecification(UnorderedSpecification[ClassArguments]):
    kind = class_name = "class"
    nominal_items = "all"

    def describe_model(self, coding: Coding) -> str:
        return f"Latent class model: {format_count(self.class_count, 'class')}, nominal items"

    def align_responses(self, responses: Responses) -> Responses:
        return as_responses(responses, nominal=True)

    def build_measurement(self, problem: Problem, use_prior: bool) -> NominalMeasurement:
        smoothing = self.model.prior.smoothing if use_prior else None
        return NominalMeasurement(
            problem.responses.coding.n_categories, self.class_count, smoothing
        )

    def build_pymc_table(self, measurement: Any) -> Any:
        from ordmix.models.nominal.pymc_graph import build_pymc_table

        return build_pymc_table(measurement, self.class_name)

    def declare_measurement_variables(self, problem: Problem) -> list[Variable]:
        return declare_nominal_variables(problem.responses.coding, problem.classes)

    def compute_sort_key(
        self, coding: Coding, variables: dict[str, FloatArray], table: FloatArray
    ) -> FloatArray:
        return -variables["proportions"]
