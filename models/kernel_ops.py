"""PyTensor operations that run a compiled kernel, or an equivalent graph where none can run.

The numba backend and Python call the kernel. JAX, PyTorch, MLX and Hessians use the graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import node_rewriter, out2in
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from ordmix.inference.kernels.cache_key import compute_cache_key


class KernelOp(Op):  # type: ignore[misc]
    """Calls `kernel(*constants, *inputs)`, which returns a tuple of new arrays, or one array."""

    __props__: tuple[str, ...] = ("constants",)

    kernel: Any  # a static method
    output_types: ClassVar[tuple[Any, ...]]

    def __init__(self, *constants: Any) -> None:
        self.constants = constants

    def build_graph(self, *inputs: Any) -> list[Any] | None:
        """Return the outputs as a graph, or None if only other kernels read them."""
        return None

    def make_node(self, *inputs: Any) -> Any:
        outputs = [output_type() for output_type in self.output_types]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Arrays get one memory layout, since numba compiles a kernel again for each."""
        results = self.kernel(*self.constants, *(np.require(x, None, ["C", "W"]) for x in inputs))
        for output, result in zip(outputs, results if outputs[1:] else [results], strict=True):
            output[0] = result


class DifferentiableKernelOp(KernelOp):
    """Its leading inputs are differentiable, one for each output of its `gradient_type`."""

    gradient_type: ClassVar[type[GradientKernelOp]]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        count = len(self.gradient_type.output_types)
        return [[index < count] * len(node.outputs) for index in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        count = self.gradient_type.cotangent_count
        operation = self.gradient_type(self)
        gradients = operation(
            *inputs, *outputs, *_fill_cotangents(outputs, cotangents)[:count], return_list=True
        )
        return [*gradients, *(DisconnectedType()() for _ in inputs[len(gradients) :])]


class GradientKernelOp(KernelOp):
    """Its inputs are those of `forward`, then its outputs, then the leading outputs' cotangents."""

    __props__ = ("forward",)

    cotangent_count: ClassVar[int]

    def __init__(self, forward: DifferentiableKernelOp) -> None:
        super().__init__(*forward.constants)
        self.forward = forward

    def build_graph(self, *inputs: Any) -> list[Any]:
        input_count = len(inputs) - len(self.forward.output_types) - self.cotangent_count
        indices, cotangents = range(len(self.output_types)), inputs[-self.cotangent_count :]
        return _differentiate_graph(self.forward, inputs[:input_count], indices, cotangents)

    def infer_shape(self, node: Any, shapes: Any) -> Any:
        return shapes[: len(self.output_types)]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        count, input_count = len(self.output_types), len(node.inputs)
        connected = {*range(count), *range(input_count - self.cotangent_count, input_count)}
        return [[index in connected] * count for index in range(input_count)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        pattern = self.connection_pattern(outputs[0].owner)
        indices = [index for index, row in enumerate(pattern) if any(row)]
        gradients = _differentiate_graph(
            self, inputs, indices, _fill_cotangents(outputs, cotangents)
        )
        by_index = dict(zip(indices, gradients, strict=True))
        return [by_index.get(index, DisconnectedType()()) for index in range(len(inputs))]


def _fill_cotangents(outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
    return [
        pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
        for output, cotangent in zip(outputs, cotangents, strict=True)
    ]


def _differentiate_graph(
    operation: KernelOp, inputs: Sequence[Any], indices: Sequence[int], cotangents: Sequence[Any]
) -> list[Any]:
    """Pull `cotangents` back through the graph of `operation`, to the inputs at `indices`."""
    roots = {index: inputs[index].type() for index in indices}
    outputs = operation.build_graph(*(roots.get(i, value) for i, value in enumerate(inputs)))
    assert outputs is not None
    # One output may depend on another, which `known_grads` would treat as independent.
    pairs = zip(outputs, cotangents, strict=False)
    cost = sum((output * cotangent).sum() for output, cotangent in pairs)
    gradients = pt.grad(cost, list(roots.values()), disconnected_inputs="ignore")
    replacements = {root: inputs[index] for index, root in roots.items()}
    return list(graph_replace(gradients, replacements, strict=False))


@node_rewriter([KernelOp])  # type: ignore[untyped-decorator]
def _replace_kernel_with_graph(fgraph: Any, node: Any) -> list[Any] | None:
    outputs = node.op.build_graph(*node.inputs)
    if outputs is None:
        return None
    return [new.astype(old.dtype) for old, new in zip(node.outputs, outputs, strict=True)]


optdb.register(
    "ordmix_kernel_graphs",
    out2in(_replace_kernel_with_graph),
    "jax",
    "pytorch",
    "mlx",
    position=-1,
)


@register_funcify_default_op_cache_key(KernelOp)  # type: ignore[untyped-decorator]
def _compile_operation(op: KernelOp, node: Any, **_: Any) -> tuple[Callable[..., Any], int]:
    """PyTensor's cache identifies the kernel only by the returned integer."""
    kernel, constants = op.kernel, op.constants

    def call_kernel(*inputs: np.ndarray) -> Any:
        return kernel(*constants, *inputs)

    return numba_njit(call_kernel), int(compute_cache_key(kernel), 16)
