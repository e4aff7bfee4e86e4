"""`ResponseMixture`'s kernels, and its graph for other backends, against the literal formula."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from scipy.special import logsumexp

import ordmix as om
from ordmix.models.kernel_ops import KernelOp

TABLE = np.array([[[0.7, 0.2], [0.3, 0.8], [0, 0]], [[0.5, 0.1], [0.3, 0.3], [0.2, 0.6]]])
MODES = {
    "kernel": "FAST_COMPILE",
    "graph": Mode("py", RewriteDatabaseQuery(["fast_compile", "ordmix_kernel_graphs"])),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("last_row", [[2, 0], [0, 3], [-2, 0]])
def test_impossible_answer_gives_minus_infinity(mode, dtype, last_row):
    values = np.array([[0, 2], [1, -1], [-1, -1], last_row])
    expected = [0.25 * 0.7 * 0.2 + 0.75 * 0.2 * 0.6, 0.25 * 0.3 + 0.75 * 0.8, 1]
    with pytensor.config.change_flags(floatX=dtype):
        distribution = om.ResponseMixture.dist(TABLE.astype(dtype), np.array([0.25, 0.75], dtype))
        log_density = pm.logp(distribution, values).eval(mode=MODES[mode])
    assert_allclose(log_density, [*np.log(expected), -np.inf], atol=1e-6)


@pytest.mark.parametrize(
    ("row_count", "item_count", "category_count", "lowest_code"),
    [(1_100, 19, 2, 0), (1_100, 7, 3, -1), (3, 900, 4, -1)],
    ids=["complete", "missing", "underflow"],
)
def test_kernels_equal_formula_and_graph_gradient(
    row_count, item_count, category_count, lowest_code
):
    rng = np.random.default_rng(0)
    codes = rng.integers(lowest_code, category_count, (row_count, item_count))
    table = rng.dirichlet(np.ones(category_count), (item_count, 3)).mT.copy()
    prior, weights = rng.dirichlet(np.ones(3), row_count), rng.random(row_count)
    prior[0] = 0, 1, 0
    factors = np.where(codes[:, :, None] < 0, 1, table[np.arange(item_count), codes])
    expected = weights * logsumexp(np.log(factors).sum(axis=1), axis=1, b=prior)

    inputs = [pt.tensor(shape=table.shape), pt.tensor(shape=prior.shape)]
    terms = pm.logp(om.ResponseMixture.dist(*inputs, weights=weights), codes)
    outputs = [terms, *pt.grad(terms.sum(), inputs)]
    functions = {name: pytensor.function(inputs, outputs, mode) for name, mode in MODES.items()}
    for name, function in functions.items():
        has_kernel = any(isinstance(n.op, KernelOp) for n in function.maker.fgraph.apply_nodes)
        assert has_kernel == (name == "kernel")
    by_kernel, by_graph = (function(table, prior) for function in functions.values())
    assert_allclose(by_kernel[0], expected)
    for kernel_value, graph_value in zip(by_kernel, by_graph, strict=True):
        assert_allclose(kernel_value, graph_value, rtol=1e-8, atol=1e-12)


@pytest.mark.usefixtures("uncompiled_graphs")
def test_rank_model_has_equal_graph_and_exact_hessian():
    model = om.LatentRank(3, ability="discrete", item_blocks=None)
    answers = np.random.default_rng(0).integers(0, [2, 3], (40, 2))
    pymc_model = model.to_pymc(answers)
    (x,), log_density = pymc_model.value_vars, pymc_model.logp()
    gradient, rng = pt.grad(log_density, x), np.random.default_rng(1)
    point, direction = rng.normal(size=(2, 9))
    by_kernel, by_graph = (
        pytensor.function([x], [log_density, gradient], mode) for mode in MODES.values()
    )
    assert_allclose(np.hstack(by_kernel(point)), np.hstack(by_graph(point)))
    difference = by_kernel(point + 1e-5 * direction)[1] - by_kernel(point - 1e-5 * direction)[1]
    product = pt.grad(gradient @ direction, x).eval({x: point})
    assert_allclose(product, difference / 2e-5, atol=1e-6)


def test_random_draws_follow_the_mixture():
    distribution = om.ResponseMixture.dist(TABLE, [0.25, 0.75], size=20_000)
    draws = pm.draw(distribution, random_seed=0, mode="FAST_COMPILE")
    frequencies = [[(draws == [a, b]).all(axis=1).mean() for b in range(3)] for a in range(3)]
    assert_allclose(frequencies, TABLE[0] * [0.25, 0.75] @ TABLE[1].T, atol=0.01)
