"""Runs each job in a process of its own, and measures it.

A child's peak memory starts at its parent's, so the parent loads neither data nor pandas.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from .markdown import format_duration, format_number, get_package_version

_THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
]
_PACKAGE_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Measurement:
    """The metrics of a job, or the `error` that prevented their measurement."""

    seconds: float | None = None  # of CPU
    megabytes: float | None = None
    log_likelihood: float | None = None
    wall_seconds: float | None = None
    ess: float | None = None
    r_hat: float | None = None
    error: str | None = None

    @classmethod
    def from_process(cls, status, usage, timeout):
        code = os.waitstatus_to_exitcode(status)
        if code == -signal.SIGPROF:
            return cls(error=f"over {timeout:g} s")
        if code == -signal.SIGALRM:
            return cls(error="stalled")
        if code:
            return cls(error="failed")
        unit = 1 if sys.platform == "darwin" else 1024
        return cls(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)

    def format_cells(self):
        if self.error:
            return self.error, "", ""
        log_likelihood = "" if self.log_likelihood is None else f"{self.log_likelihood:.3f}"
        return format_duration(self.seconds), f"{format_number(self.megabytes)} MB", log_likelihood

    def __str__(self):
        return self.error or ", ".join(self.format_cells()[:2])


NOT_INSTALLED = Measurement(error="absent")


def set_timeout(seconds):
    """Terminate this process after `seconds` of CPU time, or 10 times that of wall time."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.alarm(10 * seconds)


def select_fastest(runs):
    return min(runs, key=lambda run: float("inf") if run.error else run.seconds)


class BenchmarkRunner:
    """The directories and executables of the jobs. R jobs and data sets are cached."""

    def __init__(
        self, data_directory, temporary_directory, rscript, timeout, feature_timeout, excluded_names
    ):
        self.excluded_names = excluded_names
        self.data_directory, self.temporary_directory, self.rscript = (
            data_directory,
            temporary_directory,
            rscript,
        )
        self.timeout, self.feature_timeout = timeout, feature_timeout
        self.get_r_version, self.prepare_csv, self.run_r_job = (
            cache(self._get_r_version),
            cache(self._prepare_csv),
            cache(self._run_r_job),
        )

    def filter_cases(self, cases):
        """Drop the cases whose first element names an excluded data set."""
        return [case for case in cases if case[0] not in self.excluded_names]

    def run_command(self, *command_arguments, cores=1, timeout=None, **environment):
        """Return the metrics and the standard output of a subprocess."""
        timeout = timeout or self.timeout
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(cores)) | environment
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            process = subprocess.Popen(
                list(map(str, command_arguments)),
                stdout=output,
                stderr=errors,
                env=environment,
                preexec_fn=lambda: set_timeout(timeout),
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            measurement = Measurement.from_process(status, usage, timeout)
            output.seek(0)
            errors.seek(0)
            if measurement.error == "failed" or "Traceback" in errors.read():
                errors.seek(0)
                print("Failed:", *command_arguments, "\n", errors.read()[-5000:], file=sys.stderr)
            return measurement, output.read()

    def run_ordmix(self, *command_arguments, **options):
        return self.run_command(sys.executable, "-m", "ordmix", *command_arguments, **options)[0]

    def build_worker_command(self, job, **arguments):
        """The command that calls `job`, a "module.function" of this package."""
        arguments = json.dumps(arguments, default=str)
        return sys.executable, "-m", f"{__package__}.worker", job, arguments

    def run_python_job(self, job, name, *, required_package="ordmix", cores=1, **arguments):
        """A job that times itself on the data set `name`."""
        if not get_package_version(required_package):
            return NOT_INSTALLED
        return self.run_worker(job, cores=cores, path=self.prepare_csv(name), **arguments)

    def run_worker(self, job, *, cores=1, **arguments):
        """A job that times itself."""
        command_arguments = self.build_worker_command(job, **arguments)
        return _parse_job_output(*self.run_command(*command_arguments, cores=cores))

    def _run_r_job(self, package, job, name, *arguments):
        if not self.get_r_version(package):
            return NOT_INSTALLED
        command_arguments = (
            self.rscript,
            _PACKAGE_DIRECTORY / "peers.R",
            job,
            self.prepare_csv(name),
            *arguments,
        )
        return _parse_job_output(*self.run_command(*command_arguments))

    def _get_r_version(self, package):
        if not self.rscript:
            return None
        return (
            self.run_command(self.rscript, _PACKAGE_DIRECTORY / "peers.R", "version", package)[1]
            or None
        )

    def _prepare_csv(self, name):
        path = self.temporary_directory / f"{name}.csv"
        command_arguments = self.build_worker_command(
            "datasets.write_dataset", data_directory=self.data_directory, name=name, path=path
        )
        if self.run_command(*command_arguments)[0].error:
            sys.exit(f"Could not prepare the data set {name} from {self.data_directory}.")
        return path


def _parse_job_output(process, output):
    """Merge the metrics on the last line of `output` with the peak memory of `process`."""
    return process if process.error else replace(process, **json.loads(output.splitlines()[-1]))
