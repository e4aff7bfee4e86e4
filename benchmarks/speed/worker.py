"""One job: `python -m benchmarks.speed.worker MODULE.FUNCTION JSON`. Prints metrics as JSON."""

import json
import resource
import sys
import time
import warnings
from importlib import import_module


def get_cpu_seconds():
    """Not `time.process_time`, which has tick resolution while `ITIMER_PROF` is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def measure_best_time(call, prepare=tuple, max_repeats=30, single_run_seconds=5.0):
    """The minimum CPU and wall time of `call(*prepare())`, and its value. `peers.R` does the same.

    Repeats for 3 calls or 1 s, up to `max_repeats`; once if it exceeds `single_run_seconds`.
    """
    cpu, wall = [], []
    while len(cpu) < max_repeats and (len(cpu) < 3 or sum(cpu[1:]) < 1):
        arguments = prepare()
        cpu_start, wall_start = get_cpu_seconds(), time.perf_counter()
        value = call(*arguments)
        cpu.append(get_cpu_seconds() - cpu_start)
        wall.append(time.perf_counter() - wall_start)
        if min(cpu) > single_run_seconds:
            break
    return {"seconds": min(cpu), "wall_seconds": min(wall)}, value


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    module, function = sys.argv[1].split(".")
    job = getattr(import_module(f"{__package__}.{module}"), function)
    print(f"\n{json.dumps(job(**json.loads(sys.argv[2])))}")
