"""One chain of nutpie's NUTS on a native program, with no Python in the loop.

nutpie calls compiled PyMC models through two C function pointers and a pointer to user data. The
same entry points take any `NativeProgram`.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow as pa
from numba import types
from numba.extending import intrinsic
from nutpie.compile_pymc import CompiledPyMCModel

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import NativeProgram, run_instructions
from ordmix.inference.log_density import LogDensity

_POLL_SECONDS = 0.2
_INITIAL_RETRY_SCALE = 0.1
_NON_FINITE_DENSITY = 4  # a positive status makes nutpie record a divergence and continue
_DOUBLES, _WORDS = types.CPointer(types.float64), types.CPointer(types.int64)
_DENSITY_SIGNATURE = (types.int64, _DOUBLES, _DOUBLES, _DOUBLES, _WORDS)
_RECORD_SIGNATURE = (types.int64, types.int64, _DOUBLES, _DOUBLES, _WORDS)


def run_chain(
    log_density: LogDensity,
    initial_point: FloatArray,
    report_progress: Callable[[int], None],
    **settings: Any,
) -> tuple[FloatArray, dict[str, np.ndarray]]:
    """Return the draws after warm-up, (draw, coordinate), and their scalar statistics.

    `settings` go to `nutpie.sample`. `report_progress` receives the number of finished iterations,
    and may raise an exception to cancel the chain.
    """
    size = len(initial_point)
    position, gradient = np.zeros((2, size))
    program = NativeProgram(log_density(position, gradient))
    arrays = program.instructions, position, gradient
    user_data = np.array([*(array.ctypes.data for array in arrays), len(program.instructions)])
    finished_count, attempted_seeds = 0, list[int]()

    def get_initial_point(seed: int) -> FloatArray:
        """nutpie asks again if the density or its gradient is not finite."""
        scale = _INITIAL_RETRY_SCALE if attempted_seeds else 0.0
        attempted_seeds.append(seed)
        return np.random.default_rng(seed).normal(0 if scale else initial_point, scale, size)

    def record_progress(chains: list[Any]) -> None:
        nonlocal finished_count
        finished_count = chains[0].finished_draws

    model = CompiledPyMCModel(
        compiled_logp_func=_get_c_function(_evaluate_density, _DENSITY_SIGNATURE),
        compiled_expand_func=_get_c_function(_record_position, _RECORD_SIGNATURE),
        initial_point_func=get_initial_point,
        user_data=user_data,
        n_expanded=size,
        shape_info=(["z"], None, [(size,)]),
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=program,  # keeps the program alive for as long as nutpie holds the model
        expand_func=None,
    )
    sampler = nutpie.sample(
        model,
        chains=1,
        cores=1,
        progress_bar=False,
        progress_callback=record_progress,
        return_raw_trace=True,
        blocking=False,
        **settings,
    )
    try:
        while (trace := _wait_for_sampler(sampler, program)) is None:
            report_progress(finished_count)
    except BaseException:
        sampler.cancel()
        raise
    (draws,), (statistics,) = trace.get_arrow_trace()
    report_progress(draws.num_rows)
    tune = settings["tune"]
    z = pa.array(draws.column("z")).flatten().to_numpy().reshape(-1, size)
    return z[tune:], _read_statistics(pa.record_batch(statistics).slice(tune))


def _wait_for_sampler(sampler: Any, program: NativeProgram) -> Any:
    """Return the trace, or None if the chain is still running."""
    try:
        return sampler.wait(timeout=_POLL_SECONDS)
    except TimeoutError:
        return None
    finally:
        program.raise_errors()


def _read_statistics(batch: Any) -> dict[str, np.ndarray]:
    return {
        name: column.to_numpy(zero_copy_only=False)
        for name, column in zip(batch.column_names, batch.columns, strict=True)
        if pa.types.is_primitive(column.type)
        and name not in ("chain", "draw")
        and not name.startswith(("divergence_", "transformation_"))
    }


def _get_c_function(kernel: Any, argument_types: tuple[Any, ...]) -> Any:
    """Return an object whose `address` is that of `kernel`, in the C calling convention."""
    kernel.compile(argument_types)
    return types.CompileResultWAP(kernel.overloads[argument_types])


@jit_compile
def _evaluate_density(size: int, position: Any, gradient: Any, value: Any, user_data: Any) -> int:
    instructions = numba.carray(_as_pointer(user_data[0]), (user_data[3], 2), np.int64)
    program_position = numba.carray(_as_pointer(user_data[1]), size, np.float64)
    program_gradient = numba.carray(_as_pointer(user_data[2]), size, np.float64)
    for i in range(size):
        program_position[i] = position[i]
    value[0] = checksum = run_instructions(instructions)
    for i in range(size):
        gradient[i] = program_gradient[i]
        checksum += program_gradient[i]
    return 0 if math.isfinite(checksum) else _NON_FINITE_DENSITY


@jit_compile
def _record_position(
    size: int, output_size: int, position: Any, output: Any, user_data: Any
) -> int:
    for i in range(size):
        output[i] = position[i]
    return 0


@intrinsic  # type: ignore[untyped-decorator]
def _as_pointer(_: Any, address: Any) -> Any:
    def emit_cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit_cast
