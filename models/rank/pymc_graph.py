"""The discrete rank model's prior and table in PyMC, with the sampler's own transform."""

from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.models.kernel_ops import DifferentiableKernelOp, GradientKernelOp
from ordmix.models.rank.measurement import RankMeasurement
from ordmix.models.rank.prior_sampling import draw_boundaries
from ordmix.models.rank.transform import (
    Layout,
    backpropagate_nodes,
    constrain_nodes,
    unconstrain_nodes,
)

_END_VALUES = np.array([1.0, 0.0])


def build_pymc_table(measurement: RankMeasurement) -> Any:
    if not measurement.size:
        return pt.as_tensor(measurement.anchored)
    nodes = measurement.nodes

    def compute_log_prior(boundaries: Any) -> Any:
        value = measurement.log_prior(_build_node_values(nodes, boundaries), pt)
        return pt.switch(pt.isnan(value), -np.inf, value)

    def draw_random(rng: Any, size: Any) -> Any:
        draws = [draw_boundaries(measurement, rng) for _ in np.ndindex(size or ())]
        return np.reshape(draws, (*(size or ()), *nodes.shape))

    boundaries = pm.CustomDist(
        "boundaries",
        logp=compute_log_prior,
        random=draw_random,
        support_point=lambda rv, size: pt.as_tensor(measurement.centre[nodes]),
        signature="->({},{})".format(*nodes.shape),
        default_transform=NestedTransform(measurement.layout),
        dims=("boundary", "rank"),
    )
    return measurement.build_table(_build_node_values(nodes, boundaries))


def _build_node_values(nodes: np.ndarray, boundaries: Any) -> Any:
    return pt.concatenate([boundaries.ravel()[nodes.ravel().argsort()], _END_VALUES])


class NestedTransform(Transform):  # type: ignore[misc]
    """Between (boundary, rank) probabilities and a vector of unconstrained coordinates."""

    name = "nested"

    def __init__(self, layout: Layout) -> None:
        self.layout, self.nodes = layout, layout[4]

    def with_exact_jacobian(self) -> Self:
        """Return the transform for a prior that is a density of the probabilities themselves."""
        return type(self)((*self.layout[:5], np.empty(0)))

    def forward(self, value: Any, *_: Any) -> Any:
        x = unconstrain_nodes(self.layout, _build_node_values(self.nodes, value), pt)
        return pt.specify_shape(x, self.nodes.size).astype(value.dtype)

    def backward(self, value: Any, *_: Any) -> Any:
        values, _ = _ConstrainNodes()(value.astype("float64"), *self.layout)
        return values[self.nodes].astype(value.dtype)

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return _ConstrainNodes()(value.astype("float64"), *self.layout)[1].astype(value.dtype)


@jit_compile
def _constrain_nodes(x: FloatArray, *layout: Any) -> tuple[FloatArray, FloatArray]:
    values = np.empty(len(x) + 2)
    return values, np.asarray(constrain_nodes(layout, 1.0, x, values))


@jit_compile
def _backpropagate_nodes(x: FloatArray, *inputs: Any) -> FloatArray:
    values, _, node_gradient, jacobian_weight = inputs[6:]
    gradient = np.empty(len(x))
    backpropagate_nodes(inputs[:6], jacobian_weight.item(), values, node_gradient.copy(), gradient)
    return gradient


class _ConstrainNodesGradient(GradientKernelOp):
    kernel = staticmethod(_backpropagate_nodes)
    output_types = (pt.dvector,)
    cotangent_count = 2


class _ConstrainNodes(DifferentiableKernelOp):
    kernel = staticmethod(_constrain_nodes)
    output_types = pt.dvector, pt.dscalar
    gradient_type = _ConstrainNodesGradient

    def build_graph(self, *inputs: Any) -> list[Any]:
        """Compute in one step all nodes that are equally deep in the order of the bounds."""
        x, (node, lower, upper, other_upper, nodes, rise_power) = (
            inputs[0],
            [constant.data for constant in inputs[1:]],
        )
        depths = np.zeros(len(node) + 2, int)
        for index, *bounds in zip(node, lower, upper, other_upper, strict=True):
            depths[index] = 1 + depths[bounds].max()
        values = pt.as_tensor(np.append(np.zeros(len(node)), _END_VALUES))
        log_jacobian = -(pt.softplus(x) + pt.softplus(-x)).sum()
        for depth in range(1, depths.max() + 1):
            level = np.flatnonzero(depths[node] == depth)
            low = values[lower[level]]
            width = pt.minimum(values[upper[level]], values[other_upper[level]]) - low
            values = values[node[level]].set(low + pt.sigmoid(x[level]) * width)
            log_jacobian += pt.log(width).sum()
        if len(rise_power):
            log_jacobian -= pt.dot(rise_power, pt.log(values[nodes[:, -1]] - values[nodes[:, 0]]))
        return [values, log_jacobian]

    def infer_shape(self, node: Any, shapes: Any) -> Any:
        return [(shapes[0][0] + 2,), ()]
