"""What the models of unordered classes share: label arguments and class names."""

from dataclasses import replace
from itertools import count, islice
from numbers import Real
from typing import Literal, Protocol

import pandas as pd

from ordmix.common.array_types import BoolArray
from ordmix.common.formatting import format_plural, format_values
from ordmix.data import Responses
from ordmix.models.arguments import ModelArguments
from ordmix.models.label_model import LabelModel, get_label_names
from ordmix.models.problem import Problem, build_numbered_classes
from ordmix.models.specification import ModelSpecification

type UnlabelledWeight = float | Literal["auto"]


class LabelArguments(Protocol):
    """The arguments that `estimation.clusters` reads."""

    @property
    def unlabelled_weight(self) -> UnlabelledWeight: ...

    @property
    def calibration(self) -> Literal["auto"] | None: ...

    @property
    def label_error(self) -> float: ...


def check_label_arguments(model: LabelArguments) -> None:
    """Validate a frozen model's label arguments, and store its numbers as floats."""
    weight, error_rate = model.unlabelled_weight, model.label_error
    if not (isinstance(weight, str) and weight == "auto"):
        if not _is_fraction(weight):
            raise ValueError(
                f"`unlabelled_weight` must be 'auto' or a number from 0 to 1, not {weight!r}."
            )
        object.__setattr__(model, "unlabelled_weight", float(weight))
    if not (isinstance(model.calibration, str | None) and model.calibration in ("auto", None)):
        raise ValueError(f"`calibration` must be 'auto' or None, not {model.calibration!r}.")
    if not (_is_fraction(error_rate) and error_rate < 0.5):
        raise ValueError(f"`label_error` must be at least 0 and below 0.5, not {error_rate!r}.")
    object.__setattr__(model, "label_error", float(error_rate))


def add_label_errors(problem: Problem, error_rate: float) -> Problem:
    """Let each label of a newly packed problem be wrong with probability `error_rate`."""
    if not (error_rate and problem.label_counts.any()):
        return problem
    label_model = LabelModel(error_rate, (problem.label_counts > 0).astype(float))
    patterns = label_model.apply_to_patterns(problem.patterns)
    return replace(problem, patterns=patterns, label_model=label_model)


class UnorderedSpecification[A: ModelArguments](ModelSpecification[A]):
    """A model whose arguments are also `LabelArguments`."""

    def build_classes(self, responses: Responses) -> pd.Index:
        return _build_class_names(responses, self.given_class_count, self.class_name)

    def find_exchangeable_classes(self, problem: Problem) -> BoolArray:
        return problem.unlabelled_classes


def _build_class_names(responses: Responses, class_count: int | None, class_name: str) -> pd.Index:
    """Return the labels, then new names for the classes that have none.

    With no `class_count`, there is one class for each label, or one in all.
    """
    names = [] if responses.labels is None else get_label_names(responses).tolist()
    class_count = max(len(names), 1) if class_count is None else class_count
    numbers = build_numbered_classes(class_count, class_name)
    is_numeric = all(type(name) is int for name in names)
    if is_numeric and set(names) <= set(numbers):
        return numbers
    if len(names) > class_count:
        noun = format_plural(class_name)
        raise ValueError(
            f"The `labels` name {len(names)} {noun} ({format_values(names, 12)}), "
            f"but the model has {class_count}. Ask for at least {len(names)} {noun}."
        )
    text_names = (f"{class_name} {number}" for number in count(len(names) + 1))
    new_names = count(max(names) + 1) if is_numeric else text_names
    extra = islice((name for name in new_names if name not in names), class_count - len(names))
    return pd.Index([*names, *extra], name=class_name)


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
