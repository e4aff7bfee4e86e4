"""A PyMC model in which the user's priors replace those that a specification creates."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
from pymc.distributions.shape_utils import change_dist_size, shape_from_dims
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Variable

from ordmix.common.formatting import format_values


class ModelWithPriors(pm.Model):  # type: ignore[misc]
    """`priors` maps a free variable's name to an unnamed distribution, or to a function.

    The function receives `name` and the keyword `dims`, and returns the variable that it creates.
    """

    def __init__(self, priors: Mapping[str, Any] | None, **kwargs: Any) -> None:
        if not isinstance(priors, Mapping | None):
            raise TypeError(f"`priors` must be a dict by variable name, not {priors!r}.")
        super().__init__(**kwargs)
        self._unused_priors, self._replaceable_names = dict(priors or {}), list[str]()

    def register_rv(self, rv_var: Any, name: str, **kwargs: Any) -> Any:
        self._replaceable_names.append(name)
        if name not in self._unused_priors:
            return super().register_rv(rv_var, name, **kwargs)
        prior, dims = self._unused_priors.pop(name), kwargs["dims"]
        if callable(prior):
            return prior(name, dims=dims)
        if not (
            isinstance(prior, Variable) and prior.owner and isinstance(prior.owner.op, MeasurableOp)
        ):
            raise TypeError(
                f"`priors[{name!r}]` is {prior!r}. Give a distribution such as "
                "`pm.Normal.dist(0, 1)`, or a function `(name, dims)` that creates the variable."
            )
        if prior in self.root.basic_RVs:
            raise TypeError(
                f"`priors[{name!r}]` is the model variable {prior.name!r}. Give its `.dist(...)`, "
                "or a function `(name, dims)` that returns the variable."
            )
        shape = shape_from_dims(dims, self)
        if (support_ndim := prior.owner.op.ndim_supp) > len(shape):
            raise ValueError(
                f"`priors[{name!r}]` has {support_ndim} dimensions in one draw, but the variable "
                f"has the dimensions {dims}."
            )
        # A transform that the specification gives is a constraint of the model, and stays.
        if hasattr(transform := kwargs.get("default_transform"), "with_exact_jacobian"):
            kwargs["default_transform"] = transform.with_exact_jacobian()  # type: ignore[union-attr]
        resized = change_dist_size(prior, shape[: len(shape) - support_ndim])
        return super().register_rv(resized, name, **kwargs)

    def check_priors_used(self) -> None:
        if self._unused_priors:
            raise ValueError(
                f"`priors` names {format_values(self._unused_priors)}, but the free variables of "
                f"this model are {format_values(dict.fromkeys(self._replaceable_names), 20)}."
            )
