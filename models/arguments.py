"""The base of the immutable records that hold a model's user-facing arguments."""

from dataclasses import fields
from typing import Any, ClassVar

from ordmix.common import limits
from ordmix.common.validation import check_count, check_flag
from ordmix.models.priors import Prior


class ModelArguments:
    """A frozen dataclass whose first field is the number of classes."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    prior: Prior
    random_labels: bool

    def __repr__(self) -> str:
        count_field, *other_fields = fields(self)
        changed = [field for field in other_fields if getattr(self, field.name) != field.default]
        arguments = (
            f"{field.name}={getattr(self, field.name)!r}" for field in [count_field, *changed]
        )
        return f"{type(self).__name__}({', '.join(arguments)})"


def check_common_arguments(model: ModelArguments) -> None:
    """Validate the number of classes, `random_labels` and `prior`. The number becomes an int."""
    name, prior_type = fields(model)[0].name, type(type(model).prior)
    if (count := getattr(model, name)) is not None:
        object.__setattr__(model, name, check_count(name, count, maximum=limits.MAX_CLASSES))
    check_flag("random_labels", model.random_labels)
    if not isinstance(model.prior, prior_type):
        raise TypeError(f"`prior` must be an ordmix.{prior_type.__name__}, not {model.prior!r}.")
