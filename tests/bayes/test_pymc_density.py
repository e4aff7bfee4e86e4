"""The PyMC model, EM and the sampler's native program have one density, for every option."""

import numpy as np
import pytensor
import pytest
from numpy.testing import assert_allclose
from oracles import hooks
from oracles.cases import CASES, RAGGED, Case, build_anchor_table, build_case, simulate_survey

import ordmix as om
from ordmix.estimation.pymc_exchange import export_pymc_model
from ordmix.estimation.state import get_state
from ordmix.inference.log_density import build_log_density, evaluate_log_density

EXTRA_CASES = {
    "all anchored": build_case(
        om.LatentRank(3, proportions="estimated", anchors=build_anchor_table()), (2, 4)
    ),
    "free anchored": build_case(
        om.LatentRank(3, monotone=False, anchors=build_anchor_table()), RAGGED
    ),
    "known ranks": build_case(
        om.LatentRank(5, proportions="estimated"), (4, 2), "all labels", "covariates"
    ),
    "one stereotype": build_case(om.OrdinalMixture(1, link="stereotype"), (4, 4, 4), "covariates"),
    "mixed items": Case(
        om.OrdinalMixture(2),
        om.Responses(simulate_survey(sizes=RAGGED)[0], nominal=["Q1", "Q3"]),
        {},
    ),
}


def build_function(inputs, outputs):
    return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


@pytest.mark.parametrize("name", CASES | EXTRA_CASES)
def test_pymc_em_and_native_densities_are_equal(name):
    model, answers, roles = (CASES | EXTRA_CASES)[name]
    density = hooks.Density(model, answers, **roles)
    graph = export_pymc_model(get_state(density.fit), None, None)  # with the same learnt prior
    natural = [rv.type() for rv in graph.free_RVs]
    transformed = [
        value if (transform := graph.rvs_to_transforms[rv]) is None
        else transform.forward(value, *rv.owner.inputs)
        for rv, value in zip(graph.free_RVs, natural, strict=True)
    ]  # fmt: skip
    transform_values = build_function(natural, transformed)
    derived = graph.replace_rvs_by_values(graph.deterministics)
    outputs = [graph.logp(jacobian=False), graph.logp(jacobian=True), *derived]
    evaluate_values = build_function(graph.value_vars, outputs)

    def compute_values(x):
        variables = density.compute_variables(x)
        return transform_values(*(variables[rv.name] for rv in graph.free_RVs))

    values = compute_values(density.mode)
    objective, _, *tables = evaluate_values(*values)
    assert objective == pytest.approx(density.fit.objective, abs=1e-7)
    assert sum(value.size for value in values) == len(density.mode)
    profiles = density.fit.profiles
    by_item = profiles.groupby(level=0, sort=False)
    tails = [item.to_numpy()[k:].sum(axis=0) for _, item in by_item for k in range(1, len(item))]
    expected = density.compute_variables(density.mode)
    expected |= {"profiles": profiles.to_numpy(), "boundaries": np.array(tails)}
    for variable, table in zip(graph.deterministics, tables, strict=True):
        assert_allclose(table.ravel(), expected[variable.name].ravel(), atol=1e-9)

    points = density.mode + np.random.default_rng(0).normal(0, 0.7, (4, len(density.mode)))
    by_pymc = np.array([evaluate_values(*compute_values(x))[:2] for x in points])
    by_python = [density(x, jacobian=True) for x in points]
    native = evaluate_log_density(build_log_density(density._optimum.mixture), points)
    assert_allclose(
        by_pymc[:, 0], [density(x, jacobian=False)[0] for x in points], atol=1e-7, rtol=0
    )
    assert np.ptp(by_pymc[:, 1] - native.values) < 1e-7
    assert_allclose(native.values, [value for value, _ in by_python])
    assert_allclose(native.gradients, [gradient for _, gradient in by_python], atol=1e-9)
