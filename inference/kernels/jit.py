"""The numba decorator that compiles every ordmix kernel."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher

from ordmix.common.progress import is_quiet
from ordmix.inference.kernels.cache_key import compute_cache_key

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    # Otherwise a caller runs a callee's own code just after compiling, and its embedded copy when
    # loaded from the cache. Their sums are ordered differently, so the last bits would differ.
    "forceinline": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}


def jit_compile[F: Callable[..., object]](function: F) -> F:
    """Compile `function` with numba on first use, cached on disk and without the GIL.

    Sums may be reordered, which lets them use SIMD; infinities and NaN keep their meaning.
    numba's own threading is never used, because it aborts under nutpie's threads.
    """
    if numba.config.DISABLE_JIT:
        return function
    return cast(F, _Kernel(function, targetoptions=dict(_OPTIONS)))


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A dispatcher whose cache files are specific to the code that it calls.

    numba validates a cache against the function's own source file, although the compiled code
    includes its callees. It names cache files after `__qualname__`, so the key is appended there.
    That happens on first use, when all callees are defined, and costs nothing at import.
    """

    _listener: event.Listener | None = None

    def compile(self, sig: Any) -> Any:
        if self._listener is None:
            self._listener = _CompilationListener(self._enable_keyed_cache())
        with event.install_listener("numba:compile", self._listener):
            return super().compile(sig)

    def _enable_keyed_cache(self) -> bool:
        """Return whether a writable cache directory exists."""
        self.py_func.__qualname__ = f"{self.py_func.__name__}_{compute_cache_key(self)}"
        try:
            self.enable_caching()
        except RuntimeError:  # neither the installation nor the user's cache directory is writable
            return False
        return True


class _CompilationListener(event.Listener):  # type: ignore[misc]
    def __init__(self, is_cached: bool) -> None:
        self.is_cached = is_cached

    def on_start(self, _: event.Event) -> None:
        _print_compilation_notice(self.is_cached)

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _print_compilation_notice(is_cached: bool) -> None:
    remedy = "Later runs start at once."
    if not is_cached:
        remedy = "Set NUMBA_CACHE_DIR to a writable directory, and later runs start at once."
    if not is_quiet():
        print("ordmix is compiling for this computer.", remedy, file=sys.stderr)
