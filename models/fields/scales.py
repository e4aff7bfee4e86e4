"""Aligning the categories of items, so that an unused category does not shift the others."""

from ordmix.common import limits
from ordmix.common.array_types import IntArray
from ordmix.data import Coding
from ordmix.data.cells import Code

type Scale = tuple[Code, ...]


def expand_scales(coding: Coding) -> Coding:
    """Give each item the longest of the items' scales that contains its own, in the same order.

    The union of the graded numeric scales counts as a scale. Two categories need no alignment if
    no item has more.
    """
    if len(set(coding.categories)) == 1 or coding.n_categories.max() == 2:
        return coding
    scales = list(dict.fromkeys(coding.categories))
    graded = [s for s in scales if len(s) > 2 and not any(isinstance(code, str) for code in s)]
    if len(union := {code for scale in graded for code in scale}) <= limits.MAX_CATEGORIES:
        scales.append(tuple(sorted(union)))
    candidates = sorted([*scales, *(scale[::-1] for scale in scales)], key=len, reverse=True)
    widest = {own: next(c for c in candidates if _is_subsequence(own, c)) for own in scales}
    pairs = zip(coding.items, coding.categories, strict=True)
    return coding.with_categories({item: widest[own] for item, own in pairs})


def find_field_categories(coding: Coding, widened: Coding, fields: IntArray) -> list[list[int]]:
    """Return, for each item, the indices in `widened` of the categories that its field has."""
    indices: dict[int, set[int]] = {}
    for own, wide, field in zip(coding.categories, widened.categories, fields, strict=True):
        indices.setdefault(field, set()).update(map(wide.index, own))
    return [sorted(indices[field]) for field in fields]


def _is_subsequence(scale: Scale, other: Scale) -> bool:
    return tuple(code for code in other if code in scale) == scale
