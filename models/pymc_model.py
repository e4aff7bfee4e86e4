"""The PyMC model: the specification's table and class probabilities, and the observed answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.inference.class_prior import softmax
from ordmix.inference.mixture import Mixture
from ordmix.models.datatree_layout import (
    ProfileLayout,
    build_observed_data,
    compute_boundary_values,
)
from ordmix.models.distribution import ResponseMixture
from ordmix.models.problem import Problem, build_boundary_names
from ordmix.models.proportions_pymc_graph import build_class_probabilities
from ordmix.models.pymc_priors import ModelWithPriors
from ordmix.models.specification import AnySpecification


class MixtureGraph(NamedTuple):
    """The tensors that a `Scorer` needs. Exactly one of the last two is None."""

    table: Any  # (item, category, component)
    logits: Any  # (1 + term, component)
    row_probabilities: Any  # (row, component), for every row of the data


def build_pymc_model(
    specification: AnySpecification,
    problem: Problem,
    mixture: Mixture,
    class_probabilities: Any = None,
    priors: Mapping[str, Any] | None = None,
) -> tuple[Any, MixtureGraph]:
    """Build a new model or, inside the context of one, add the variables to that."""
    responses, class_map = problem.responses, specification.build_class_map()
    layout, observed = ProfileLayout.from_coding(responses.coding), build_observed_data(responses)
    variables = specification.declare_variables(problem)
    axes = [axis for variable in variables for axis in variable.axes if len(axis)]
    axes += [problem.classes, *layout.axes, *observed.indexes.values()]
    if specification.derives_boundaries:
        axes.append(build_boundary_names(responses.coding))
    coords = {axis.name: _build_coordinate(axis) for axis in axes}
    rows = responses.n_answered > 0

    with ModelWithPriors(priors, coords=coords) as pymc_model:
        table = specification.build_pymc_table(mixture.measurement)
        if class_probabilities is None:
            logits = specification.build_pymc_logits(problem, mixture.structural)
            graph = MixtureGraph(table, logits, None)
            population = pt.special.softmax(logits[0], axis=-1)
            probabilities = _build_person_probabilities(mixture, logits, rows)
        else:
            by_class = _build_user_probabilities(class_probabilities, problem, pymc_model.root)
            population = softmax(mixture.structural.initialize_estimate().parameters[0])
            graph = MixtureGraph(
                table, None, _convert_to_components(by_class, population, class_map)
            )
            probabilities = (
                graph.row_probabilities[rows.nonzero()[0]]
                if not rows.all()
                else graph.row_probabilities
            )
        pymc_model.check_priors_used()

        class_table = table
        if class_map is not None:
            reference = population if specification.scale is None else specification.scale.weights
            class_table = table @ _compute_component_weights(reference, class_map)
        dims = (*(axis.name for axis in layout.axes), specification.class_name)
        pm.Deterministic("profiles", class_table[layout.cells], dims=dims)
        if specification.derives_boundaries:
            boundaries = compute_boundary_values(responses.coding, class_table)
            pm.Deterministic("boundaries", boundaries, dims=("boundary", dims[-1]))
        codes = pm.Data("answer_codes", observed.to_numpy(), dims=("person", "item"))
        ResponseMixture(
            "answers",
            table,
            _apply_labels(mixture, probabilities, rows),
            shown=codes >= 0,
            weights=_build_weights(problem, mixture, rows),
            observed=codes,
            dims=("person", "item"),
        )
    return pymc_model.root, graph


def _build_coordinate(index: pd.Index) -> list[Any]:
    """nutpie takes coordinates that are all numbers or all text, so any others become text."""
    values = index.tolist()
    if index.inferred_type in ("integer", "floating", "string"):
        return values
    texts = [":".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values]
    return texts if len(set(texts)) == len(set(values)) else list(map(repr, values))


def _select_by_person(mixture: Mixture, by_group: FloatArray, rows: BoolArray) -> FloatArray:
    patterns = mixture.patterns
    return by_group[patterns.packed.groups[patterns.of_row[rows]]]


def _build_person_probabilities(mixture: Mixture, logits: Any, rows: BoolArray) -> Any:
    design = _select_by_person(mixture, mixture.patterns.group_design, rows)
    if not design.shape[1]:
        return pt.special.softmax(logits[0], axis=-1)
    return build_class_probabilities(logits, pm.Data("design", design, dims=("person", "term")))


def _apply_labels(mixture: Mixture, probabilities: Any, rows: BoolArray) -> Any:
    masks = mixture.structural.masks  # type: ignore[attr-defined]
    if (masks.free == 1).all() and not masks.fixed.any():
        return probabilities
    data = (
        pm.Data(name, _select_by_person(mixture, mask, rows), dims=("person", "component"))
        for name, mask in zip(("label_factor", "label_prior"), masks, strict=True)
    )
    return type(masks)(*data).build_prior(probabilities)


def _build_weights(problem: Problem, mixture: Mixture, rows: BoolArray) -> Any:
    """The mixture's weights may be a multiple of the rows', such as for unlabelled rows."""
    frequencies, of_row = problem.responses.frequencies, mixture.patterns.of_row
    totals = np.bincount(of_row, frequencies, len(mixture.patterns))
    weights = frequencies * (mixture.patterns.weights / np.where(totals > 0, totals, 1))[of_row]
    return 1.0 if (weights[rows] == 1).all() else pm.Data("weights", weights[rows], dims="person")


def _compute_component_weights(population: Any, class_map: FloatArray) -> Any:
    """Return P(component | class), (component, class)."""
    joint = population[:, None] * class_map
    return joint / joint.sum(axis=0)


def _convert_to_components(
    by_class: Any, population: FloatArray, class_map: FloatArray | None
) -> Any:
    if class_map is None:
        return by_class
    return by_class @ _compute_component_weights(population, class_map).T


def _build_user_probabilities(expression: Any, problem: Problem, pymc_model: Any) -> Any:
    """Check `class_probabilities` at the model's initial point, and return it as (row, class)."""
    if problem.covariates is not None:
        raise ValueError(
            "`covariates` has no effect with `class_probabilities`. Put them in that expression."
        )
    probabilities = pt.as_tensor(expression() if callable(expression) else expression)
    (graph,) = pymc_model.replace_rvs_by_values([probabilities])
    if pm.pytensorf.rvs_in_graph(graph):
        raise ValueError(
            "`class_probabilities` has random variables of another model. Give a function that "
            "creates them, or call `to_pymc` inside that model's `with` block."
        )
    function = pytensor.function(
        pymc_model.value_vars, graph, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    values = function(**pymc_model.initial_point(0))
    shape = (len(problem.responses), len(problem.classes))
    if values.shape not in (shape, shape[1:]):
        raise ValueError(
            f"`class_probabilities` has the shape {values.shape}. It must have the shape {shape}: "
            f"a row for each row of `data`, and a column for each {problem.classes.name}."
        )
    if not ((values >= 0).all() and np.allclose(values.sum(axis=-1), 1)):
        raise ValueError(
            "Each row of `class_probabilities` must be non-negative and sum to 1, but the sums "
            f"range from {values.sum(axis=-1).min():.3g} to {values.sum(axis=-1).max():.3g}. "
            "Apply `pm.math.softmax(logits, axis=-1)`."
        )
    return probabilities if values.ndim == 2 else pt.broadcast_to(probabilities, shape)
