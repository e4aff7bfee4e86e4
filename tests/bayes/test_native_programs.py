"""A native program gives the results of the same calls made from Python."""

import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ordmix.inference.kernels.programs import (
    NativeProgram,
    add_constant,
    bind_kernel,
    copy_array,
    run_calls,
    run_instructions,
)


def test_native_program_passes_every_argument_type():
    @numba.njit
    def combine_arguments(pair, flag, index, codes, output):
        output[0] = pair[0][1, index] * pair[1] + codes[index]
        return 1.5 if flag else -1.5

    matrix, codes = np.arange(12.0).reshape(3, 4), np.array([3, -1], np.int8)
    output, copied = np.zeros(1), np.zeros(6)
    calls = [
        bind_kernel(combine_arguments, (matrix[:, ::2], -0.25), False, 1, codes, output),
        bind_kernel(copy_array, matrix[:, 1:3], copied),
        bind_kernel(add_constant, 10.0),
        bind_kernel(lambda values: float(values[0]), output),
    ]
    program = NativeProgram(calls)
    matrix *= 2  # arrays are bound by reference
    assert run_instructions(program.instructions) == -1.5 + 10 - 4
    assert_array_equal(copied, matrix[:, 1:3].ravel())
    assert run_calls(calls) == -1.5 + 10 - 4


def test_python_exception_gives_nan_and_is_raised_later():
    program = NativeProgram([bind_kernel(divmod, 1, 0)])
    assert math.isnan(run_instructions(program.instructions))
    with pytest.raises(ZeroDivisionError):
        program.raise_errors()
