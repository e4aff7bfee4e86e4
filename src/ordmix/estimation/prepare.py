"""From a specification and responses to a `Problem`."""

from collections.abc import Iterable

from ordmix.common import limits
from ordmix.common.exceptions import OrdmixWarning
from ordmix.common.formatting import format_values
from ordmix.data import CovariateCoding, Responses
from ordmix.models.problem import Problem, drop_constant_items, to_patterns
from ordmix.models.specification import AnySpecification
from ordmix.models.unordered import add_label_errors


def prepare_problem(specification: AnySpecification, responses: Responses) -> Problem:
    """Recode the responses for the model, drop uninformative items, and pack the rows."""
    if specification.nominal_items == "none" and (nominal := responses.coding.nominal):
        raise ValueError(
            f"This model needs ordered answers, but {format_values(nominal)} are `nominal`. Leave "
            "them out of `items`, or use ordmix.OrdinalMixture or ordmix.LatentClass."
        )
    responses = specification.align_responses(responses)
    responses, warnings = drop_constant_items(responses, keep=specification.anchored_items)
    return build_problem(specification, specification.finalize_responses(responses), warnings)


def build_problem(
    specification: AnySpecification, responses: Responses, warnings: Iterable[OrdmixWarning] = ()
) -> Problem:
    """Name the classes and pack the rows of responses whose items are already screened."""
    bytes_per_row = 3 * responses.n_items + 24 * specification.class_count + 100
    limits.require_memory(responses.n_people * bytes_per_row, "This fit")
    classes, covariates = specification.build_classes(responses), None
    if responses.covariates is not None:
        covariates = CovariateCoding.from_frame(responses.covariates, responses.frequencies)
    is_ordered = specification.has_ordered_classes
    patterns = to_patterns(responses, classes, covariates, is_ordered)
    if not patterns.weights.any():
        raise ValueError("All rows with `weights` > 0 have only missing responses.")
    problem = Problem(responses, classes, covariates, patterns, is_ordered, tuple(warnings))
    return add_label_errors(problem, getattr(specification.model, "label_error", 0.0))
