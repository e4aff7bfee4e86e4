"""Sequences of compiled kernels that run without the interpreter.

A `KernelCall` binds a kernel to its arguments, among them the arrays that it writes. A sequence of
calls runs either from Python (`run_calls`) or from native code (`NativeProgram`). The native form
calls each kernel through its address, so kernels compose at run time and each is cached separately.
"""

import ctypes
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, is_jitted

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.kernels.jit import jit_compile

_WORD, _DOUBLE = ir.IntType(64), ir.DoubleType()
_TRAMPOLINE = ir.FunctionType(_DOUBLE, [_WORD.as_pointer()])
_PythonTrampoline = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)


class KernelCall(NamedTuple):
    """A function that returns a float or None, and its arguments."""

    kernel: Callable[..., float | None]
    arguments: tuple[Any, ...]


def bind_kernel(kernel: Callable[..., float | None], *arguments: Any) -> KernelCall:
    """Bind `kernel` to arrays, ints, floats, bools, and tuples of them.

    Arrays are bound by reference, and scalars by value. `kernel` may be a plain Python function,
    which a native program calls with the GIL held.
    """
    return KernelCall(kernel, arguments)


def run_calls(calls: Sequence[KernelCall]) -> float:
    """Run `calls` in order from Python, and return the sum of their results."""
    total = 0.0
    for kernel, arguments in calls:
        total += kernel(*arguments) or 0.0
    return total


@jit_compile
def copy_array(source: FloatArray, destination: FloatArray) -> None:
    """Copy the elements of `source` to `destination`, of the same size, in row-major order."""
    for index, value in enumerate(source.flat):
        destination.flat[index] = value


@jit_compile
def fill_array(destination: FloatArray, value: float) -> None:
    destination.fill(value)


@jit_compile
def add_constant(value: float) -> float:
    """Add `value` to the result of a program."""
    return value


class NativeProgram:
    """Calls in a form that `run_instructions` executes. One thread at a time may run it."""

    def __init__(self, calls: Sequence[KernelCall]) -> None:
        self.errors: list[BaseException] = []  # raised by calls of Python functions
        self._references: list[Any] = [calls]  # whatever `instructions` points to
        rows = [self._link_call(call) for call in calls]
        self.instructions: IntArray = np.array(rows, np.int64).reshape(-1, 2)

    def raise_errors(self) -> None:
        """Raise the first exception of a Python function, which native code saw as NaN."""
        if self.errors:
            raise self.errors[0]

    def _link_call(self, call: KernelCall) -> tuple[int | None, int]:
        """Return the address of a trampoline, and that of the words that encode its arguments."""
        if not is_jitted(call.kernel):
            callback = _PythonTrampoline(lambda _: self._run_python_call(call))
            self._references.append(callback)
            return ctypes.cast(callback, ctypes.c_void_p).value, 0
        with global_compiler_lock:
            address, _ = _compile_trampoline(call.kernel, tuple(map(numba.typeof, call.arguments)))
        words = np.fromiter(_encode_words(call.arguments), np.int64)
        self._references.append(words)
        return address, words.ctypes.data

    def _run_python_call(self, call: KernelCall) -> float:
        try:
            with np.errstate(all="ignore"):
                return run_calls([call])
        except BaseException as error:
            self.errors.append(error)
            return math.nan


@jit_compile
def run_instructions(instructions: IntArray) -> float:
    """Run `NativeProgram.instructions`: the sum of the results, or NaN if a call raised."""
    total = 0.0
    for index in range(len(instructions)):
        total += _call_trampoline(instructions[index, 0], instructions[index, 1])
    return total


def _encode_words(value: Any) -> Iterator[int]:
    if isinstance(value, tuple):
        for element in value:
            yield from _encode_words(element)
    elif isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape, *value.strides)
    elif isinstance(value, float):
        yield int(np.float64(value).view(np.int64))
    else:
        yield int(value)


def _decode_words(context: Any, builder: Any, words: Iterator[Any], value_type: Any) -> Any:
    """Emit the inverse of `_encode_words`. Arrays own no memory, and have no reference count."""
    if isinstance(value_type, types.BaseTuple):
        elements = [_decode_words(context, builder, words, element) for element in value_type]
        return context.make_tuple(builder, value_type, elements)
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder)
        element_type = context.get_data_type(value_type.dtype)
        context.populate_array(
            array,
            data=builder.inttoptr(next(words), element_type.as_pointer()),
            shape=[next(words) for _ in range(value_type.ndim)],
            strides=[next(words) for _ in range(value_type.ndim)],
            itemsize=context.get_abi_sizeof(element_type),
            meminfo=None,
        )
        return array._getvalue()
    if value_type == types.float64:
        return builder.bitcast(next(words), _DOUBLE)
    return builder.trunc(next(words), context.get_value_type(value_type))


@cache
def _compile_trampoline(kernel: Any, argument_types: tuple[Any, ...]) -> tuple[int, Any]:
    """Compile `double(words)`, which decodes the arguments and calls `kernel`.

    Returns its address, and the library that must outlive its use.
    """
    kernel.compile(argument_types)
    compiled, context = kernel.overloads[argument_types], kernel.targetctx
    return_type = compiled.signature.return_type
    if return_type not in (types.float64, types.none):
        raise TypeError(f"{kernel.__name__} must return a float or None, not {return_type}.")
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    name = f"ordmix_trampoline_{address}"
    library = context.codegen().create_library(name)
    function = ir.Function(library.create_ir_module(name), _TRAMPOLINE, name)
    builder = ir.IRBuilder(function.append_basic_block())
    words = (builder.load(builder.gep(function.args[0], [_WORD(i)])) for i in itertools.count())
    arguments = [_decode_words(context, builder, words, each) for each in argument_types]
    kernel_type = context.call_conv.get_function_type(return_type, argument_types)
    callee = builder.inttoptr(_WORD(address), kernel_type.as_pointer())
    status, result = context.call_conv.call_function(
        builder, callee, return_type, argument_types, arguments
    )
    result = result if return_type == types.float64 else _DOUBLE(0.0)
    builder.ret(builder.select(status.is_error, _DOUBLE(math.nan), result))
    library.add_ir_module(function.module)
    return library.get_pointer_to_function(name), library


@intrinsic  # type: ignore[untyped-decorator]
def _call_trampoline(_: Any, address: Any, words: Any) -> Any:
    def emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        callee = builder.inttoptr(args[0], _TRAMPOLINE.as_pointer())
        return builder.call(callee, [builder.inttoptr(args[1], _WORD.as_pointer())])

    return types.float64(types.int64, types.int64), emit_call
