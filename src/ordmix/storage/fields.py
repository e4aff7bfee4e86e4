"""The fields of a biclustering, to and from their saved form."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordmix.estimation.fields.membership import compute_field_membership
from ordmix.estimation.state import FitState
from ordmix.models.fields.specification import (
    BiclusteringSpecification,
    CountCandidate,
    FieldSolution,
    get_field_solution,
)
from ordmix.models.specification import AnySpecification
from ordmix.storage import schema_v2
from ordmix.storage.arrays import check_probabilities, decode_array
from ordmix.storage.codings import decode_coding


def encode_fields(state: FitState) -> dict[str, Any] | None:
    if (solution := get_field_solution(state.specification)) is None:
        return None
    return {
        "names": solution.names,
        "indices": solution.indices.tolist(),
        "membership": compute_field_membership(state).tolist(),
        "candidates": solution.candidates,
    }


def decode_fields(
    specification: AnySpecification, document: schema_v2.FitDocument
) -> AnySpecification:
    """Return `specification` with the saved fields, if it is a model that has any."""
    if not isinstance(specification, BiclusteringSpecification):
        return specification
    saved, items = document.fields, decode_coding(document.coding).items
    field_count = specification.model.n_fields or 0
    if (
        saved is None
        or not len(saved.names) == len(set(saved.names)) == field_count
        or len(saved.indices) != len(items)
        or set(saved.indices) != set(range(field_count))
    ):
        raise ValueError("its fields do not match its model")
    membership = decode_array(saved.membership, len(items), field_count)
    check_probabilities(membership, "fields of the items")
    candidates = tuple(CountCandidate(*row) for row in saved.candidates)
    solution = FieldSolution(
        items, tuple(saved.names), np.array(saved.indices), candidates, membership
    )
    return replace(specification, solution=solution)
