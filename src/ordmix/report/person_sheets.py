"""A printable sheet for each person.

Jinja renders the frame once and each distinct fragment once, so a sheet costs only look-ups.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from ordmix.analysis.can_do import DEFAULT_THRESHOLD, Mastery, check_threshold, compute_mastery
from ordmix.analysis.field_scores import FieldScores, compute_field_scores
from ordmix.analysis.item_labels import build_field_groups
from ordmix.common.array_types import BoolArray, FloatArray, IntArray
from ordmix.common.atomic_write import PathLike, write_atomically
from ordmix.common.formatting import format_display_name
from ordmix.estimation.scoring import ScoredResponses
from ordmix.estimation.state import FitState
from ordmix.report.class_descriptions import build_step_entry, describe_classes
from ordmix.report.file_names import build_file_names, write_pages
from ordmix.report.rendering import get_environment

_MASTERED_COUNT, _NEXT_COUNT = 6, 5  # entries in the two lists
_MAX_FIELDS = 12  # with more, a sheet shows the person's strongest and weakest, to fit one page
_MIN_ALTERNATIVE_PERCENT = 10
_BATCH_CELLS = 1_000_000


def write_person_sheets(
    state: FitState,
    path: PathLike,
    scored: ScoredResponses | None = None,
    *,
    title: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
) -> pd.Series:
    """See `Result.write_person_sheets`. `scored` is None for the fitted rows."""
    path, scored = Path(path), state.scored if scored is None else scored
    renderer, ids = _SheetRenderer(state, title, check_threshold(threshold)), scored.responses.ids
    sheets = renderer.iter_sheets(scored)
    if path.suffix.lower() == ".html":
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", errors="replace") as file,
        ):
            opening, closing = renderer.split_document(escape("Sheets"))
            file.writelines([opening, *(sheet for _, sheet in sheets), closing])
        return pd.Series(str(path), ids, name="path")
    names = build_file_names(ids.tolist())
    write_pages(path, names, (sheet.join(renderer.split_document(name)) for name, sheet in sheets))
    return pd.Series([os.path.join(path, name) for name in names], ids, name="path")


class _SheetRenderer:
    def __init__(self, state: FitState, title: str | None, threshold: float) -> None:
        self.state, noun = state, state.specification.class_name
        is_ordered = state.specification.has_ordered_classes
        self.mastery = compute_mastery(state, threshold) if is_ordered else None
        self.fields = build_field_groups(state).categories.tolist()
        variables = {
            "title": title,
            "noun": noun,
            "is_ordered": is_ordered,
            "classes": state.classes.tolist(),
            "class_names": [format_display_name(noun, name) for name in state.classes],
            "fields": self.fields,
            "max_fields": _MAX_FIELDS,
        }
        template: Any = get_environment().get_template("sheet.html")
        self.macros = template.make_module(variables)
        self.document = _split_at_slots(self.macros.render_document, 2)
        self.frame = _split_at_slots(self.macros.render_sheet, 2)
        self.body = _split_at_slots(self.macros.render_body, 5)
        self.render_result, self.render_bar, self.render_score, self.render_field = (
            _cache_macro(getattr(self.macros, f"render_{name}"))
            for name in ("result", "bar", "score", "field")
        )
        self.field_table = _split_at_slots(self.macros.render_field_table, 1)
        self.empty_body = str(self.macros.render_empty_body())
        self.trait_lists = (
            []
            if is_ordered
            else [
                str(self.macros.render_traits(each.lists))
                for each in describe_classes(state, threshold)
            ]
        )

    def split_document(self, name: str) -> tuple[str, str]:
        """Return the HTML before and after the sheets, for the escaped `name` in the title."""
        return f"{self.document[0]}{name}{self.document[1]}", self.document[2]

    def iter_sheets(self, scored: ScoredResponses) -> Iterator[tuple[str, str]]:
        """Yield each row's escaped ID and its sheet."""
        data, membership, class_indices = scored.responses, scored.membership, scored.class_indices
        is_labelled = scored.patterns.labels[scored.patterns.of_row] >= 0
        batch_size = max(_BATCH_CELLS // data.n_items, 1)
        for start in range(0, len(data), batch_size):
            rows = slice(start, start + batch_size)
            codes, indices = data.codes[rows], class_indices[rows]
            scores = compute_field_scores(self.state, codes, indices)
            percents = np.rint(100 * np.nan_to_num(membership[rows])).astype(int)
            parts = zip(
                self._render_results(percents, indices, is_labelled[rows]),
                self._render_scores(scores, (codes >= 0).sum(axis=1)),
                self._render_bars(percents, indices),
                self._render_lists(codes, indices),
                self._render_fields(scores),
                strict=True,
            )
            for name, index, values in zip(
                data.ids[rows].tolist(), indices.tolist(), parts, strict=True
            ):
                body = self.empty_body if index < 0 else _fill_slots(self.body, values)
                name = str(escape(name))
                yield name, _fill_slots(self.frame, (name, body))

    def _render_results(
        self, percents: IntArray, indices: IntArray, is_labelled: BoolArray
    ) -> Iterator[str]:
        rows, others = np.arange(len(indices)), percents.copy()
        others[rows, indices] = -1
        alternatives = np.where(
            others.max(axis=1) >= _MIN_ALTERNATIVE_PERCENT, others.argmax(axis=1), -1
        )
        columns = indices, percents[rows, indices], alternatives, is_labelled
        return map(self.render_result, *(column.tolist() for column in columns), strict=True)

    def _render_scores(self, scores: FieldScores, answer_counts: IntArray) -> Iterator[str]:
        minimum = scores.minimum.sum(axis=1)
        totals = (minimum + points.sum(axis=1) for points in (scores.points, scores.available))
        blank_counts = len(self.state.coding.items) - answer_counts
        columns = *(total.round(9) for total in totals), answer_counts, blank_counts
        return map(self.render_score, *(column.tolist() for column in columns), strict=True)

    def _render_bars(self, percents: IntArray, indices: IntArray) -> Iterator[str]:
        positions = np.arange(percents.shape[1])
        is_assigned = (indices[:, None] == positions).tolist()
        classes, render = positions.tolist(), self.render_bar
        for row in zip(percents.tolist(), is_assigned, strict=True):
            yield "".join(map(render, classes, *row, strict=True))

    def _render_lists(self, codes: IntArray, indices: IntArray) -> Iterator[str]:
        if (mastery := self.mastery) is None:
            yield from (self.trait_lists[index] for index in indices.tolist())
            return
        mastered, upcoming = _select_steps(self.state, mastery, codes, indices)
        entries = {-1: ""}
        for step in np.union1d(mastered[mastered >= 0], upcoming[upcoming >= 0]).tolist():
            entries[step] = str(
                self.macros.render_step(build_step_entry(self.state, mastery, step))
            )
        frame = _split_at_slots(self.macros.render_step_lists, 2)
        no_mastered = str(self.macros.render_no_mastered())
        no_upcoming = str(self.macros.render_no_upcoming())
        for first, second in zip(mastered.tolist(), upcoming.tolist(), strict=True):
            lists = (
                "".join(map(entries.__getitem__, first)) or no_mastered,
                "".join(map(entries.__getitem__, second)) or no_upcoming,
            )
            yield _fill_slots(frame, lists)

    def _render_fields(self, scores: FieldScores) -> Iterator[str]:
        if not self.fields:
            yield from [""] * len(scores.points)
            return
        available = np.maximum(scores.available, 1e-300)
        is_shown = scores.available > 0
        order = np.argsort(
            np.where(is_shown, scores.points / available, np.inf), axis=1, kind="stable"
        )
        positions, counts = order.argsort(axis=1), is_shown.sum(axis=1, keepdims=True)
        is_shown &= (positions < _MAX_FIELDS // 2) | (positions >= counts - _MAX_FIELDS // 2)
        columns = (
            np.where(is_shown, np.arange(len(self.fields)), -1),
            scores.minimum.round(9),
            scores.points.round(9),
            scores.available.round(9),
            np.rint(100 * scores.expected / available).astype(int),
        )
        for row in zip(*(column.tolist() for column in columns), strict=True):
            rows = "".join(map(self.render_field, *row, strict=True))
            yield rows and rows.join(self.field_table)


def _select_steps(
    state: FitState, mastery: Mastery, codes: IntArray, rank_indices: IntArray
) -> tuple[IntArray, IntArray]:
    """Return each row's mastered steps, hardest first, and its next steps, easiest first.

    A step is mastered if the person reached it and their rank masters it. An item's next step is
    the lowest that the person missed; a blank item has none. Both arrays are padded with -1.
    """
    step_counts = state.coding.n_categories - 1
    offsets, ranks = step_counts.cumsum() - step_counts, rank_indices[:, None]
    levels = np.zeros((len(step_counts), len(state.classes)), int)
    np.add.at(levels, mastery.item_indices, mastery.is_mastered)
    reached = np.minimum(codes, levels.T[rank_indices])

    def select_lowest(steps: IntArray, keys: FloatArray, count: int) -> IntArray:
        order = np.argsort(np.where(steps >= 0, keys[steps, ranks], np.inf), axis=1, kind="stable")
        return np.take_along_axis(steps, order[:, :count], axis=1)

    mastered = np.where(reached > 0, offsets + reached - 1, -1)
    upcoming = np.where((codes >= 0) & (codes < step_counts), offsets + codes, -1)
    return (
        select_lowest(mastered, mastery.probabilities, _MASTERED_COUNT),
        select_lowest(upcoming, -mastery.probabilities, _NEXT_COUNT),
    )


def _cache_macro(macro: Callable[..., Markup]) -> Callable[..., str]:
    return cache(lambda *arguments: str(macro(*arguments)))


def _split_at_slots(macro: Callable[..., Markup], slot_count: int) -> list[str]:
    """Render a macro that prints each argument once, in order, and return the text between them."""
    token = secrets.token_hex(16)  # so that no user text can imitate a slot
    return str(macro(*[token] * slot_count)).split(token)


def _fill_slots(frame: list[str], values: tuple[str, ...]) -> str:
    parts = [""] * (2 * len(frame) - 1)
    parts[::2], parts[1::2] = frame, values
    return "".join(parts)
