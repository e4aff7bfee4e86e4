"""Reading the draws of `pm.sample`, and evaluating a model's tensors in each."""

from typing import Any

import numpy as np
import pytensor
import xarray as xr
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors

from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_values
from ordmix.estimation.posterior_state import SAMPLE_DIMS, flatten_draws

_BATCH_DRAWS = 200


def read_posterior_group(idata: xr.DataTree) -> xr.Dataset:
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError(
            "`idata` must be a DataTree with the group `posterior`, as `pm.sample` returns, not "
            f"{type(idata).__name__}."
        )
    posterior = idata["posterior"].to_dataset().transpose(*SAMPLE_DIMS, ...)
    if posterior.sizes["draw"] < 10:
        raise ValueError(
            f"`idata` has {posterior.sizes['draw']} draws per chain; the minimum is 10."
        )
    return posterior


def evaluate_draws(pymc_model: Any, tensor: Any, posterior: xr.Dataset) -> FloatArray:
    """Evaluate `tensor` in every draw. The graph runs in NumPy, which is quicker than compiling."""
    draw_count = posterior.sizes["chain"] * posterior.sizes["draw"]
    reached = set(ancestors([tensor], blockers=pymc_model.free_RVs))
    variables = [rv for rv in pymc_model.free_RVs if rv in reached]
    if not variables:
        return np.repeat(tensor.eval(mode="FAST_COMPILE")[None].astype(float), draw_count, axis=0)
    if absent := [rv.name for rv in variables if rv.name not in posterior]:
        raise ValueError(
            f"`idata` has no draws of {format_values(absent)}. Sample `pm_model` itself, and keep "
            "all its free variables."
        )
    draws = [flatten_draws(posterior[rv.name]).astype(rv.dtype) for rv in variables]
    inputs = [rv.type.clone(shape=(None, *rv.type.shape))() for rv in variables]
    output = vectorize_graph(tensor, dict(zip(variables, inputs, strict=True)))
    function = pytensor.function(inputs, output, mode="FAST_COMPILE", on_unused_input="ignore")
    batches: list[FloatArray] = []
    for start in range(0, draw_count, _BATCH_DRAWS):
        batches.append(function(*(values[start : start + _BATCH_DRAWS] for values in draws)))
        limits.require_memory(24 * draw_count * batches[0][0].size, "`from_pymc`")
    return np.concatenate(batches, dtype=float)
