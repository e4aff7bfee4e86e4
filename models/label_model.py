"""How a label bears on a row's class, when labels are vague or sometimes wrong.

`Patterns.label_table` has a row for each distinct label: first the classes themselves, then sets of
classes (entries 0 or 1) and probabilities (entries that sum to 1).
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.formatting import format_plural, format_values
from ordmix.data import Responses
from ordmix.inference.kernels.patterns import Patterns


@dataclass(frozen=True, eq=False)
class LabelModel:
    """The probability that a label is wrong, and the mix of classes among the labelled rows."""

    error_rate: float
    class_weights: FloatArray  # (class,); 0 for a class that no label names

    def apply_to_patterns(self, patterns: Patterns) -> Patterns:
        """Replace each row of a newly packed `label_table` by P(class | label), up to a factor.

        A wrong label is any other named class, at random. Probabilities are posteriors already, so
        `class_weights` does not multiply them.
        """
        class_count, is_named = len(self.class_weights), self.class_weights > 0
        table = np.eye(class_count) if patterns.label_table is None else patterns.label_table
        is_set = find_set_labels(table)
        if (other_count := is_named.sum() - 1) > 0:
            errors = (table @ is_named)[:, None] - table
            table = (
                1 - self.error_rate
            ) * table + self.error_rate / other_count * errors * is_named
        weights = np.where(is_named, self.class_weights, 1.0)
        return replace(patterns, label_table=np.where(is_set[:, None], table * weights, table))


def find_set_labels(label_table: FloatArray) -> BoolArray:
    """Return which rows of a newly packed `label_table` name one class or a set of classes."""
    is_set: BoolArray = np.asarray(((label_table == 0) | (label_table == 1)).all(axis=1))
    return is_set


def find_labelled_rows(responses: Responses) -> BoolArray:
    """Return which rows have a label of any kind."""
    if responses.label_likelihood is not None:
        return np.asarray(responses.label_likelihood.to_numpy().any(axis=1))
    labels = responses.labels
    return np.zeros(len(responses), bool) if labels is None else np.asarray(labels.codes >= 0)


def get_label_names(responses: Responses) -> pd.Index:
    """Return the classes that any row's label names or allows."""
    if (likelihood := responses.label_likelihood) is not None:
        return likelihood.columns[likelihood.to_numpy().any(axis=0)]
    labels = responses.labels
    return pd.Index([]) if labels is None else labels.remove_unused_categories().categories


def index_labels(
    likelihood: pd.DataFrame, labels: IntArray, class_indices: IntArray, classes: pd.Index
) -> tuple[IntArray, FloatArray]:
    """Return `labels` with an index for each distinct vague or soft label, and the label table.

    `class_indices` holds the index in `classes` of each column of `likelihood`, or -1.
    """
    values, is_known = likelihood.to_numpy(), class_indices >= 0
    if (is_unknown := ~is_known & values.any(axis=0)).any():
        raise ValueError(
            f"The `labels` allow {format_values(likelihood.columns[is_unknown])}, but the "
            f"{format_plural(str(classes.name))} are {classes.tolist()}."
        )
    rows = np.flatnonzero((labels < 0) & values.any(axis=1))
    distinct, inverse = np.unique(values[rows], axis=0, return_inverse=True)
    table = np.eye(len(classes) + len(distinct), len(classes))
    table[len(classes) :, class_indices[is_known]] = distinct[:, is_known]
    labels = labels.copy()
    labels[rows] = len(classes) + inverse
    return labels, table
