"""The distribution of one person's answers, with the class summed out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import constant_fold, normalize_rng_param
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.random.utils import normalize_size_param

from ordmix.inference.kernels import row_likelihood
from ordmix.inference.kernels.simd import get_lanes
from ordmix.models.kernel_ops import DifferentiableKernelOp, GradientKernelOp, KernelOp


class _ResponseMixtureRV(SymbolicRandomVariable):  # type: ignore[misc]
    name = "response_mixture"
    extended_signature = "[rng],[size],(j,k,r),(r),(j),()->[rng],(j)"
    _print_name = ("ResponseMixture", "\\operatorname{ResponseMixture}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        table, proportions, shown, _ = inputs = [pt.as_tensor(p) for p in parameters]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*inputs, ndims_params=cls.ndims_params)
        normalized = proportions / proportions.sum(axis=-1, keepdims=True)
        next_rng, classes = pt.random.categorical(
            normalized, size=size, rng=rng, return_next_rng=True
        )
        indicator = pt.eq(classes[..., None], pt.arange(table.shape[-1])).astype(table.dtype)
        probabilities = pt.matvec(table, indicator[..., None, :])
        next_rng, codes = pt.random.categorical(probabilities, rng=next_rng, return_next_rng=True)
        op = cls(inputs=[rng, size, *inputs], outputs=[next_rng, pt.switch(shown, codes, -1)])
        return op(rng, size, *inputs)


class ResponseMixture(pm.Discrete):  # type: ignore[misc]
    """A PyMC distribution of answers to items that are independent given a latent class.

    A value is a vector of category numbers, from 0, with -1 for a missing answer. Its probability
    is `sum_r proportions[r] * prod_j table[j, value[j], r]`, over the answered items. With one
    `table` for all people, the log density and its gradient run in the compiled E-step.

    Parameters
    ----------
    table
        (item, category, class) answer probabilities, 0 for a category that an item lacks.
    proportions
        (class,) or (person, class). A row that is 1 in one class is a known label.
    shown
        (item,) or (person, item): random draws leave the other cells missing. By default, all.
    weights
        Multiplies each person's log probability.
    """

    rv_type = _ResponseMixtureRV
    rv_op = _ResponseMixtureRV.rv_op

    @classmethod
    def dist(
        cls, table: Any, proportions: Any, shown: Any = None, weights: Any = 1.0, **kwargs: Any
    ) -> Any:
        table = _set_static_class_count(pt.as_tensor(table))
        shown = pt.ones(table.shape[-3], bool) if shown is None else shown
        return super().dist([table, pt.as_tensor(proportions), shown, weights], **kwargs)

    # PyMC registers these two as functions of the variable, not as methods.

    def support_point(rv: Any, size: Any, table: Any, *_: Any) -> Any:
        return pt.zeros_like(rv)

    def logp(value: Any, table: Any, proportions: Any, shown: Any, weights: Any) -> Any:
        *_, category_count, class_count = table.type.shape
        is_small = class_count and (category_count or 0) <= row_likelihood.MAX_CATEGORIES
        if table.ndim == 3 and value.ndim == 2 and proportions.ndim <= 2 and is_small:
            encoded = _EncodeRows()(value, table.shape[1])
            inputs = table.astype("float64"), pt.atleast_2d(proportions).astype("float64")
            log_likelihood, _ = _RowLikelihood(get_lanes(class_count))(*inputs, value, *encoded)
            log_likelihood = log_likelihood.astype(pytensor.config.floatX)
        else:
            log_likelihood = _build_log_likelihood(table, proportions, value)
        return check_parameters(
            weights * pt.switch(pt.eq(weights, 0), 0, log_likelihood),
            table >= 0,
            pt.isclose(table.sum(axis=-2), 1),
            proportions >= 0,
            msg="table holds probabilities that sum to 1 over categories; proportions >= 0",
        )


def _set_static_class_count(table: Any) -> Any:
    """The kernels are compiled for a number of classes, which named dimensions leave symbolic."""
    if table.type.shape[-1] is not None:
        return table
    count = pt.as_tensor(constant_fold([table.shape[-1]], raise_not_constant=False)[0])
    if any(explicit_graph_inputs([count])):
        return table
    return pt.specify_shape(table, (*table.type.shape[:-1], int(count.eval(mode="FAST_COMPILE"))))


def _build_log_likelihood(table: Any, prior: Any, codes: Any) -> Any:
    """Build the graph of `_RowLikelihood`. Logarithms avoid zeros, to keep the gradient finite."""
    indicators = pt.eq(codes[..., None], pt.arange(table.shape[-2])).astype(table.dtype)
    indicators, cells = pt.join_dims(indicators, -2, 2), pt.join_dims(table, -3, 2)
    terms = pt.vecmat(indicators, pt.log(pt.switch(cells > 0, cells, 1)))
    terms += pt.log(pt.switch(prior > 0, prior, 1))
    is_possible = pt.eq(pt.vecmat(indicators, (cells <= 0).astype(table.dtype)), 0) & (prior > 0)
    is_valid = pt.all((codes >= -1) & (codes < table.shape[-2]), axis=-1)
    return pt.switch(is_valid, pt.logsumexp(pt.switch(is_possible, terms, -np.inf), -1), -np.inf)


class _EncodeRows(KernelOp):
    """A separate operation, so that constant answers are encoded once, at compile time."""

    kernel = staticmethod(row_likelihood.encode_rows)
    output_types = pt.TensorType("uint32", (None, None)), pt.lscalar


class _RowLikelihoodGradient(GradientKernelOp):
    kernel = staticmethod(row_likelihood.backpropagate_row_likelihoods)
    output_types = pt.dtensor3, pt.dmatrix
    cotangent_count = 1


class _RowLikelihood(DifferentiableKernelOp):
    kernel = staticmethod(row_likelihood.compute_row_likelihoods)
    output_types = pt.dvector, pt.dmatrix
    gradient_type = _RowLikelihoodGradient

    def build_graph(self, *inputs: Any) -> list[Any]:
        """Only the gradient's kernel reads the second output, so its value does not matter."""
        return [_build_log_likelihood(*inputs[:3]), pt.zeros((0, 0))]

    def infer_shape(self, node: Any, shapes: Any) -> Any:
        row_count = shapes[2][0]
        return [(row_count,), (row_count, len(self.constants[0]))]
