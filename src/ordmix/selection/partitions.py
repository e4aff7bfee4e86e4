"""How far two clusterings of the same people agree."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ordmix.api.result import Result
from ordmix.data import align_by_id
from ordmix.data.encoding.weights import is_integral
from ordmix.estimation.clusters.stability import compute_ari_from_sizes
from ordmix.estimation.scoring import compute_entropy, find_most_probable


@dataclass(frozen=True, eq=False)
class Agreement:
    """Three measures of agreement, none of which depends on the classes' names or order.

    Attributes
    ----------
    ari
        The adjusted Rand index: 1 for the same clustering, and about 0 for unrelated ones.
    nvi, nid
        The normalised variation of information, 1 - I(a; b) / H(a, b), and the normalised
        information distance, 1 - I(a; b) / max(H(a), H(b)). Both are 0 for the same clustering,
        and 1 for independent ones.
    n_people
        Those who have a class in both, by weight.
    counts
        Those people, by the pairs of classes that occur.
    """

    ari: float
    nvi: float
    nid: float
    n_people: float
    counts: pd.Series = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """People by their class in `a` (rows) and in `b` (columns)."""
        return self.counts.unstack(fill_value=0)


def agreement(a: Any, b: Any, *, weights: Any = None) -> Agreement:
    """Compare two clusterings by ARI, NVI and NID, on the people who have a class in both.

    Parameters
    ----------
    a, b
        Each is a fit, a posterior, a class for each person, or memberships (person x class), of
        which the most probable counts. Rows match by ID if both have IDs, and else by position.
    weights
        The frequency of each row of `a`. By default, those that a fit was given.

    Examples
    --------
    >>> agreement([1, 1, 2, 2], ["x", "x", "y", "y"])
    Agreement(ari=1.0, nvi=0.0, nid=0.0, n_people=4.0)
    """
    first = _extract_classes(a, "a")

    def align_rows(values: pd.Series, source: Any, name: str) -> Any:
        """The values, in the order of the rows of `a`."""
        if _is_indexed(a) and _is_indexed(source):
            values = align_by_id(values, first.index, name, coverage="any", allow_positional=True)
        if len(values) != len(first):
            raise ValueError(f"`a` has {len(first):,} rows, but `{name}` has {len(values):,}.")
        return values.array

    people = pd.DataFrame(
        {"a": first.array, "b": align_rows(_extract_classes(b, "b"), b, "b"), "weight": 1.0}
    )
    if weights is not None:
        people["weight"] = align_rows(pd.Series(weights, dtype=float), weights, "weights")
    elif fits := [x for x in (a, b) if isinstance(x, Result) and x.responses.weights is not None]:
        given = fits[0].responses
        people["weight"] = align_rows(pd.Series(given.weights, given.ids), fits[0], "b")
    people = people.dropna(subset=["a", "b"])
    if not people["weight"].between(0, np.inf, inclusive="left").all():
        raise ValueError("`weights` must be finite and 0 or more, for every compared row.")
    if not people["weight"].any():
        raise ValueError("No row has a class in both `a` and `b`. Check that their IDs match.")
    # Whole-number weights count people. With any others, each row is one person.
    self_pairs = (people["weight"] ** (1 if is_integral(people["weight"].to_numpy()) else 2)).sum()
    return _compute_measures(
        people.groupby(["a", "b"])["weight"].sum().rename("people"), float(self_pairs)
    )


def _compute_measures(counts: pd.Series, self_pairs: float) -> Agreement:
    """`self_pairs` is the weight of the pairs of a person with themselves, which ARI leaves out."""
    n = float(counts.sum())
    tables = [counts, counts.groupby(level="a").sum(), counts.groupby(level="b").sum()]
    if len({np.count_nonzero(sizes) for sizes in tables}) == 1:  # the same clustering; maybe 0 / 0
        return Agreement(1.0, 0.0, 0.0, n, counts)

    joint, entropy_a, entropy_b = (float(compute_entropy(sizes.to_numpy() / n)) for sizes in tables)
    mutual_information = max(entropy_a + entropy_b - joint, 0.0)
    return Agreement(
        ari=compute_ari_from_sizes([sizes.to_numpy() for sizes in tables], self_pairs),
        nvi=1 - mutual_information / joint,
        nid=1 - mutual_information / max(entropy_a, entropy_b),
        n_people=n,
        counts=counts,
    )


def _extract_classes(clustering: Any, name: str) -> pd.Series:
    """Each row's class, missing where it has none."""
    if isinstance(clustering, Result):
        return clustering.assignments
    if np.ndim(clustering) == 1:
        return pd.Series(clustering)
    if np.ndim(clustering) == 2:
        frame = pd.DataFrame(clustering)
        if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
            values = frame.to_numpy(float, na_value=np.nan)
            sums = values.sum(axis=1)
            if not (abs(sums - 1) > 0.05).any() and not (values < 0).any():
                assignments = pd.Series(frame.columns[find_most_probable(values)], frame.index)
                return assignments.where(~np.isnan(sums))
    raise TypeError(
        f"`{name}` must be a fit, a class for each person, or memberships whose rows sum to 1; "
        f"this {type(clustering).__name__} is none of them."
    )


def _is_indexed(values: Any) -> bool:
    return isinstance(values, Result | pd.Series | pd.DataFrame)
