"""A digest of everything that is compiled into a kernel."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

_SCALAR_TYPES = int, float, complex, str, bytes, np.generic, type(None)


def compute_cache_key(kernel: Any) -> str:
    """Hash the bytecode, options and global constants of `kernel` and of all that it calls.

    The key does not depend on comments, line numbers, or kernels that `kernel` never reaches.
    """
    return hashlib.sha256(repr(list(_iterate_tokens(kernel, set()))).encode()).hexdigest()[:12]


def _iterate_tokens(value: Any, visited_ids: set[int]) -> Iterator[object]:
    """Yield values with a reproducible `repr` that determine how `value` is compiled."""
    if isinstance(value, _SCALAR_TYPES):
        yield value
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple | list):
        yield len(value)
        for element in value:
            yield from _iterate_tokens(element, visited_ids)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _iterate_tokens(value.co_consts, visited_ids)
    elif isinstance(value, type):
        yield value.__qualname__, getattr(value, "_fields", None)
    elif is_jitted(value):
        yield value.__name__
        if id(value) not in visited_ids:
            visited_ids.add(id(value))
            inputs = sorted(value.targetoptions.items()), _list_dependencies(value.py_func)
            yield from _iterate_tokens(inputs, visited_ids)
    elif callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        # An intrinsic or an overload, which also depends on the types that its module registers.
        yield _hash_file(function.__code__.co_filename)


def _list_dependencies(function: FunctionType) -> list[Any]:
    """Return the code, defaults, closure values, globals and module attributes of `function`."""
    names = list(dict.fromkeys(_iterate_names(function.__code__)))
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    namespaces = [function.__globals__]
    for namespace in namespaces:  # grows with each module that the function refers to
        for value in (namespace[name] for name in names if name in namespace):
            if not isinstance(value, ModuleType):
                values.append(value)
            elif _is_own_module(value, function) and not any(vars(value) is n for n in namespaces):
                namespaces.append(vars(value))
    return [function.__code__, function.__defaults__, values]


def _is_own_module(module: ModuleType, function: FunctionType) -> bool:
    return module.__name__.partition(".")[0] == function.__module__.partition(".")[0]


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)


@cache
def _hash_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
