"""The warnings about a point fit."""

import math

from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import ConvergenceWarning, IdentificationWarning, OrdmixWarning
from ordmix.common.formatting import format_plural
from ordmix.estimation.state import FitRecord
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification


def collect_fit_warnings(
    specification: AnySpecification, problem: Problem, record: FitRecord, class_sizes: FloatArray
) -> tuple[OrdmixWarning, ...]:
    """Return the problem's warnings, then those of a fit with these expected `class_sizes`."""
    warnings = (
        *problem.warnings,
        _check_convergence(problem, record),
        check_parameter_count(problem, record.parameter_count),
        _check_class_sizes(problem, class_sizes),
        _check_unlabelled_count(specification, problem),
    )
    return tuple(warning for warning in warnings if warning is not None)


def check_parameter_count(problem: Problem, parameter_count: float) -> OrdmixWarning | None:
    """Return a warning if the model has more parameters than the data have degrees of freedom."""
    category_counts = problem.responses.coding.n_categories.tolist()
    group_count = len(problem.patterns.group_labels)
    degrees_of_freedom = (math.prod(category_counts[:64]) - 1) * group_count
    if parameter_count <= degrees_of_freedom:
        return None
    return IdentificationWarning(
        f"The model is not identified: it has {parameter_count:g} parameters, but these items can "
        f"determine at most {degrees_of_freedom}. Use fewer {_format_classes(problem)} or more "
        "items."
    )


def _check_convergence(problem: Problem, record: FitRecord) -> OrdmixWarning | None:
    if record.converged:
        return None
    return ConvergenceWarning(
        f"The fit did not converge ({record.stop_reason}). Raise `max_iterations`, "
        f"or use fewer {_format_classes(problem)}."
    )


def _check_class_sizes(problem: Problem, class_sizes: FloatArray) -> OrdmixWarning | None:
    if not (is_empty := class_sizes < min(0.9, 0.05 * class_sizes.mean())).any():
        return None
    noun = _format_classes(problem)
    return IdentificationWarning(
        f"Some {noun} are empty, with less than one person expected: "
        f"{problem.classes[is_empty].tolist()}. Use fewer {noun}."
    )


def _check_unlabelled_count(
    specification: AnySpecification, problem: Problem
) -> OrdmixWarning | None:
    """Return a warning if most rows are labelled, and the few others determine the proportions."""
    labelled_count = problem.label_counts.sum()
    unlabelled_count = problem.person_count - labelled_count
    if (
        specification.uses_labels_in_proportions(problem)
        or specification.fixed_proportions is not None
        or problem.fully_labelled
        or unlabelled_count >= min(labelled_count, 20 * specification.class_count)
    ):
        return None
    return IdentificationWarning(
        f"The proportions rest on the unlabelled people alone, who number {unlabelled_count:g}. If "
        "the labelled ones are typical of everybody, use `random_labels` to count them too."
    )


def _format_classes(problem: Problem) -> str:
    return format_plural(str(problem.classes.name))
