"""A submodel's table, log prior and gradient, as kernel calls that native code can run.

A submodel opts in by implementing `CompiledSubmodel`, from which it may inherit `compute_density`.
Any other submodel is sampled through its own `compute_density`, with the GIL held.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.programs import KernelCall, add_constant, bind_kernel, run_calls
from ordmix.inference.mixture import Density, Estimate, Submodel


class DensityProgram(NamedTuple):
    """Calls over preallocated arrays. They must overwrite their outputs, as they run repeatedly."""

    parameters: Any  # `Estimate.parameters`, in arrays that `forward` fills; None if not available
    table: FloatArray  # C-contiguous; the output of `forward`
    counts: FloatArray  # C-contiguous, of the shape of `table`; the input of `backward`
    forward: Sequence[KernelCall]  # x -> table; the results sum to the log prior
    backward: Sequence[KernelCall]  # counts -> gradient of sum(counts * log(table)) + log prior


@runtime_checkable
class CompiledSubmodel(Protocol):
    def build_density_program(
        self, x: FloatArray, gradient: FloatArray, jacobian: bool
    ) -> DensityProgram:
        """Bind kernels that read `x` and write `gradient`, each a contiguous vector of `size`.

        With `jacobian`, the log prior is a density of `x`. Every call allocates its own
        intermediate arrays, so that programs can run in different threads.
        """

    def compute_density(self, x: FloatArray, jacobian: bool) -> Density:
        """Implement `Submodel.compute_density` by running the program from Python."""
        gradient = np.zeros(len(x))
        program = self.build_density_program(np.array(x, float), gradient, jacobian)
        log_prior = run_calls(program.forward)

        def compute_gradient(counts: FloatArray) -> FloatArray:
            program.counts[...] = counts
            run_calls(program.backward)
            return gradient.copy()

        return Density(Estimate(program.parameters, program.table, log_prior), compute_gradient)


def build_density_program(
    submodel: Submodel, x: FloatArray, gradient: FloatArray, jacobian: bool
) -> DensityProgram:
    """Return the program of any submodel. One that wraps others extends their programs."""
    if isinstance(submodel, CompiledSubmodel):
        return submodel.build_density_program(x, gradient, jacobian)
    table, counts = np.zeros((2, *submodel.initialize_estimate().table.shape))
    if not submodel.size:
        parameters, table[...], log_prior = submodel.compute_density(x, jacobian).estimate
        constant = bind_kernel(add_constant, float(log_prior))
        return DensityProgram(parameters, table, counts, [constant], [])
    densities: list[Density] = []

    def run_forward() -> float:
        densities[:] = [submodel.compute_density(x.copy(), jacobian)]
        table[...] = densities[0].estimate.table
        return float(densities[0].estimate.log_prior)

    def run_backward() -> None:
        gradient[:] = densities[0].gradient(counts)

    forward, backward = [bind_kernel(run_forward)], [bind_kernel(run_backward)]
    return DensityProgram(None, table, counts, forward, backward)
