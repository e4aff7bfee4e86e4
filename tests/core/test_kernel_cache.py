"""The cache key of compiled kernels, the compilation notice, and running without numba's JIT."""

import os
import subprocess
import sys

import numpy as np
import pytest

from ordmix.inference.kernels import e_step, simd
from ordmix.inference.kernels.cache_key import compute_cache_key
from ordmix.inference.kernels.jit import jit_compile

HEADER = "from ordmix.inference.kernels.jit import jit_compile\n"
CALLER = """
from kernels import helper

@jit_compile
def compute_outer(x):
    return compute_middle(x)

@jit_compile
def compute_middle(x):
    return helper.compute_inner(x)

@jit_compile
def compute_unrelated(x):
    return x
"""
SCRIPT = """
from kernels.caller import compute_outer, compute_unrelated
print(compute_outer(1), compute_unrelated(1))
print(len(compute_outer.stats.cache_hits), len(compute_unrelated.stats.cache_hits))
"""


def run_python(script, directory, **environment):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **environment}
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run


def test_changed_callee_invalidates_only_its_callers(tmp_path):
    package = tmp_path / "kernels"
    package.mkdir()
    (package / "caller.py").write_text(HEADER + CALLER)
    runs = []
    for addend in 10, 20, 20:
        helper = f"@jit_compile\ndef compute_inner(x):\n    return x + {addend}\n"
        (package / "helper.py").write_text(HEADER + helper)
        runs.append(run_python(SCRIPT, tmp_path, ORDMIX_QUIET=""))
    results_and_cache_hits = [run.stdout.split() for run in runs]
    assert results_and_cache_hits == [
        ["11", "1", "0", "0"],
        ["21", "1", "0", "1"],
        ["21", "1", "1", "1"],
    ]
    assert [run.stderr.count("ordmix is compiling") for run in runs] == [1, 1, 0]


@pytest.mark.parametrize(
    ("before", "after"), [(1, 2), (1, 1.0), ((1, 2), (1, 3)), (np.zeros(3), np.ones(3))], ids=repr
)
def test_key_depends_on_constants_of_callees(before, after):
    namespace = {"jit_compile": jit_compile, "__name__": "kernels"}
    exec("inner = jit_compile(lambda: CONSTANT); outer = jit_compile(lambda: inner())", namespace)
    keys = []
    for namespace["CONSTANT"] in before, after, before:
        keys.append(compute_cache_key(namespace["outer"]))
    assert keys[0] == keys[2] != keys[1]


def test_key_of_e_step_depends_on_simd_helpers(monkeypatch):
    key = compute_cache_key(e_step.process_chunk)
    monkeypatch.setattr(simd, "_CACHE_LINE", 16)
    assert compute_cache_key(e_step.process_chunk) != key


def test_package_imports_with_jit_disabled(tmp_path):
    script = "import ordmix as om; print(om.LatentRank(3), om.OrdinalMixture(3), om.SOM())"
    assert "LatentRank" in run_python(script, tmp_path, NUMBA_DISABLE_JIT="1").stdout
