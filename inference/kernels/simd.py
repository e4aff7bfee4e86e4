"""A row of floats, one per class, that numba treats as a single value.

numba does not vectorise a loop as short as the one over classes. These few operations map
to LLVM's portable vector type, which becomes the widest instructions that the processor has.

A vector's width is fixed when a kernel is compiled. A kernel takes it from the type of its
`lanes` argument, a tuple of that length, and is compiled once for each width.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile

type Lanes = tuple[int, ...]

_CACHE_LINE = 8  # floats


@cache
def get_lanes(n_classes: int) -> Lanes:
    """Round `n_classes` up to a power of two, so that few vector widths are compiled."""
    return (0,) * max(1 << (n_classes - 1).bit_length(), 4)


@jit_compile
def allocate_aligned_rows(n_rows: int, width: int) -> FloatArray:
    """An uninitialised matrix that starts on a cache line, which no row then straddles."""
    buffer = np.empty(n_rows * width + _CACHE_LINE)
    offset = -np.int64(buffer.ctypes.data // 8) % _CACHE_LINE
    return buffer[offset : offset + n_rows * width].reshape(n_rows, width)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


register_model(_Vector)(
    lambda manager, vector_type: models.PrimitiveModel(
        manager, vector_type, ir.VectorType(ir.DoubleType(), vector_type.width)
    )
)


def _define_intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _get_row_pointer(context: Any, builder: Any, signature: Any, args: Any, vector: _Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    rows = builder.bitcast(data, context.get_value_type(vector).as_pointer())
    return builder.gep(rows, [args[1]])


@_define_intrinsic
def load_vector(_: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """`matrix.reshape(-1, len(lanes))[row]`, of a C-contiguous array."""
    vector = _Vector(len(lanes))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, args, vector), align=8)

    return vector(matrix, types.intp, lanes), codegen


@_define_intrinsic
def store_vector(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    """`matrix[row] = vector`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_row_pointer(context, builder, signature, args, vector), align=8)

    return types.void(matrix, types.intp, vector), codegen


@_define_intrinsic
def broadcast_scalar(_: Any, value: Any, lanes: Any) -> Any:
    """One number in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        undefined, index = context.get_value_type(signature.return_type)(None), ir.IntType(32)
        first = builder.insert_element(undefined, args[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, len(lanes))(None))

    return _Vector(len(lanes))(types.float64, lanes), codegen


@_define_intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        reduce = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(double, [double, args[0].type]),
            f"llvm.vector.reduce.fadd.v{vector.width}f64",
        )
        return builder.call(reduce, [double(-0.0), args[0]], fastmath=("reassoc",))

    return types.float64(vector), codegen


def _register_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @_define_intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return left(left, left), codegen

    overload(symbol)(
        lambda a, b: (lambda a, b: apply_instruction(a, b)) if isinstance(a, _Vector) else None
    )


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
