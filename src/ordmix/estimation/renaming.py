"""The same result under other class names."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ordmix.common.formatting import format_values
from ordmix.estimation.state import FitState
from ordmix.models.problem import Problem

# Where the class stands in the levels of a saved table of parameters.
_CLASS_FIRST = ("proportion", "intercept", "cluster_effect", "interaction")
_CLASS_LAST = ("covariate_effect", "probability")


def rename_classes(state: FitState, mapping: Mapping[Any, Any]) -> FitState:
    """Return `state` with the classes in `mapping` renamed, and no number changed."""
    return apply_class_names(state, _validate_mapping(state.classes, mapping))


def _validate_mapping(classes: pd.Index, mapping: Mapping[Any, Any]) -> pd.Index:
    if not isinstance(mapping, Mapping | pd.Series):
        raise TypeError(
            f"`mapping` must be a dict from current names to new ones, not {mapping!r}."
        )
    mapping, current = dict(mapping), classes.tolist()
    if unknown := [name for name in mapping if name not in current]:
        raise ValueError(
            f"`mapping` has the keys {format_values(unknown)}, which are not among the current "
            f"names, {format_values(current, 20)}."
        )
    names = [mapping.get(name, name) for name in current]
    for name in names:
        is_text = isinstance(name, str) and name == name.strip() != ""
        if not is_text and (not isinstance(name, Integral) or isinstance(name, bool)):
            raise ValueError(
                f"`mapping` has the new name {name!r}. Use an integer, or text that is not empty "
                "and has no leading or trailing space."
            )
    if len({str(name) for name in names}) < len(names):
        raise ValueError(f"`mapping` gives the names {format_values(names, 20)}; they must differ.")
    return pd.Index([n if isinstance(n, str) else int(n) for n in names], name=classes.name)


def apply_class_names(state: FitState, classes: pd.Index) -> FitState:
    """Return `state` with the names `classes`, in its own order."""
    changes: dict[str, Any] = {"scorer": replace(state.scorer, classes=classes)}
    if state.problem is not None:
        changes["problem"] = _rename_problem(state.problem, classes)
    if (optimum := state.optimum) is not None:
        changes["optimum"] = optimum._replace(problem=_rename_problem(optimum.problem, classes))
    if (saved := state.saved) is not None:
        frame = _rename_levels(saved.parameters.frame, state.classes, classes)
        changes["saved"] = saved._replace(parameters=saved.parameters._replace(frame=frame))
    if (validation := state.validation) is not None and validation.labels is not None:
        names = dict(zip(state.classes, classes, strict=True))
        confusion = validation.labels.confusion.rename(index=names, columns=names)
        labels = replace(validation.labels, confusion=confusion)
        changes["validation"] = replace(validation, labels=labels)
    if (draws := state.draws) is not None:
        dim = str(classes.name)
        idata = draws.idata.map_over_datasets(
            lambda group: group.assign_coords({dim: classes}) if dim in group.dims else group
        )
        point_estimate = apply_class_names(draws.point_estimate, classes)
        changes["draws"] = draws._replace(idata=idata, point_estimate=point_estimate)
    return replace(state, **changes)


def _rename_problem(problem: Problem, classes: pd.Index) -> Problem:
    """The patterns hold class indices, so only the rows' labels need the new names."""
    responses = problem.responses
    if (labels := responses.labels) is not None:
        indices = problem.classes.get_indexer(labels.categories)
        if len(indices) == len(classes) and (indices < 0).all():  # ordered names of the ranks
            indices = np.arange(len(classes))
        names, likelihood = classes.rename(None), responses.label_likelihood
        labels = pd.Categorical.from_codes(np.append(indices, -1)[labels.codes], names)
        if likelihood is not None:
            likelihood = likelihood.set_axis(indices, axis=1).loc[:, indices >= 0]
            likelihood = likelihood.reindex(columns=range(len(names)), fill_value=0.0)
            likelihood = likelihood.set_axis(names, axis=1)
        responses = replace(responses, labels=labels, label_likelihood=likelihood)
    return replace(problem, responses=responses, classes=classes)


def _rename_levels(frame: pd.DataFrame, old: pd.Index, new: pd.Index) -> pd.DataFrame:
    # The longest name is tried first, since one name may end with a colon and another.
    pairs = sorted(zip(old.tolist(), new.tolist(), strict=True), key=lambda p: -len(str(p[0])))

    def rename_level(parameter: str, level: Hashable) -> Hashable:
        text = str(level)
        for before, after in pairs:
            if parameter in _CLASS_FIRST and level == before:
                return after  # type: ignore[no-any-return]
            if parameter in _CLASS_FIRST and text.startswith(f"{before}:"):
                return f"{after}{text.removeprefix(str(before))}"
            if parameter in _CLASS_LAST and text.endswith(f":{before}"):
                return f"{text.removesuffix(str(before))}{after}"
        return level

    rows = [(parameter, rename_level(parameter, level)) for parameter, level in frame.index]
    return frame.set_axis(pd.MultiIndex.from_tuples(rows, names=frame.index.names))
