"""Short, distinct names for the models of a selection."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from ordmix.api.estimator import get_specification
from ordmix.common.formatting import format_count


def build_model_names(models: Sequence[Any]) -> list[str]:
    """Such as "3 clusters, stereotype": the count, and what sets a model apart in its family."""
    names, seen = [], Counter[str]()
    for model in models:
        specification = get_specification(model)
        parts = [format_count(specification.class_count, specification.class_name)]
        for field in fields(model)[1:]:
            value = getattr(model, field.name)
            if any(getattr(m, field.name) != value for m in models if type(m) is type(model)):
                parts.append(_describe_argument(field.name, value))
        seen[name := ", ".join(filter(None, parts))] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _describe_argument(option: str, value: Any) -> str:
    if option in ("effects", "link"):
        return str(value)
    if option == "prior":
        default = vars(type(value)())
        return ", ".join(f"prior {k} {v:g}" for k, v in vars(value).items() if v != default[k])
    if option == "anchors":
        return "" if value is None else "anchored"
    if isinstance(value, bool):
        return option if value else f"not {option}"
    return f"{value} {option}"
