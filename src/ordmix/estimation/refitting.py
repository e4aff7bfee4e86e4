"""The optimum of a loaded posterior's MAP fit, which its file omits and its rows determine."""

import numpy as np

from ordmix.estimation.options import FitOptions
from ordmix.estimation.renaming import apply_class_names
from ordmix.estimation.state import FitState, Optimum, cache_on_state
from ordmix.models.problem import build_numbered_classes

_TABLE_TOLERANCE = 1e-3  # between the probabilities of two EM runs that reach one optimum


@cache_on_state
def refit_state(state: FitState) -> FitState:
    """Repeat the estimation of a point estimate that has an `estimator`, or return `state`."""
    if state.estimator is None:
        return state
    estimator, classes = state.estimator, state.classes
    if state.specification.has_ordered_classes:  # their estimation expects rank numbers
        state = apply_class_names(state, build_numbered_classes(len(classes), str(classes.name)))
    refitted = estimator(state.specification, state.require_problem(), FitOptions(progress=False))
    return apply_class_names(refitted, classes)


def get_optimum(state: FitState) -> Optimum | None:
    """Return EM's optimum. It is None without rows, or if `refit_state` reaches another one."""
    if state.optimum is not None:
        return state.optimum
    refitted = refit_state(state)
    table, expected = refitted.scorer.table, state.scorer.table
    is_equal = table.shape == expected.shape and np.allclose(table, expected, 0, _TABLE_TOLERANCE)
    return refitted.optimum if is_equal else None
