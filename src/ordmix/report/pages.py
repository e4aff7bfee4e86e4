"""The report, which names nobody, and the page of people."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ordmix.analysis.can_do import DEFAULT_THRESHOLD
from ordmix.analysis.findings import collect_findings
from ordmix.charts.selection import SelectionView
from ordmix.common.atomic_write import PathLike, write_atomically
from ordmix.common.formatting import format_count
from ordmix.estimation.state import FitState
from ordmix.report.blocks import Section
from ordmix.report.context import ReportContext
from ordmix.report.extensions import build_context, load_extensions
from ordmix.report.formatting import format_people
from ordmix.report.redaction import REDACTED, mask_ids
from ordmix.report.rendering import render_page

NAMES_NOTICE = "This page names people by their IDs: share it as you would their results."


def write_report(
    state: FitState,
    path: PathLike,
    *,
    title: str | None = None,
    selection: SelectionView | None = None,
    tables: Mapping[str, Any] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    pass_rank: Hashable | None = None,
) -> Path:
    """Write the report, and return its path. See `Result.report`."""
    context = build_context(state, selection, tables, threshold, pass_rank)
    with write_atomically(path) as temporary_path:
        sections = [part for each in load_extensions() for part in each.iter_sections(context)]
        warnings = mask_ids(state, _collect_warnings(context, sections))
        if context.has_people and any(REDACTED in warning for warning in warnings):
            warnings.append(f"Names are {REDACTED} here. The page of people has these in full.")
        html = render_page(
            title or get_default_title(context),
            _describe_result(context),
            sections,
            warnings,
            "This page names nobody.",
            leads_with_overview=not context.is_ordered,
        )
        temporary_path.write_text(html, encoding="utf-8", errors="replace")
    return Path(path)


def write_people_page(state: FitState, path: PathLike, *, title: str | None = None) -> Path:
    """Write the page of people, and return its path. See `Result.write_people_page`."""
    context, warnings = ReportContext(state), state.responses.warnings
    with write_atomically(path) as temporary_path:
        sections = [
            section for each in load_extensions() for section in each.iter_people_sections(context)
        ]
        pairs = zip(warnings, mask_ids(state, warnings), strict=True)
        html = render_page(
            f"{title or get_default_title(context)}: people",
            _describe_result(context),
            sections,
            [warning for warning, redacted in pairs if warning != redacted],
            NAMES_NOTICE,
        )
        temporary_path.write_text(html, encoding="utf-8", errors="replace")
    return Path(path)


def get_default_title(context: ReportContext) -> str:
    plural = context.plural_noun
    return f"Latent {plural}" if context.is_ordered else plural.capitalize()


def _describe_result(context: ReportContext) -> str:
    state = context.state
    return (
        f"{format_people(state.record.person_count)} sorted into "
        f"{format_count(len(state.classes), context.noun)} by their answers to "
        f"{format_count(len(state.coding.items), 'item')}."
    )


def _collect_warnings(context: ReportContext, sections: Sequence[Section]) -> list[str]:
    state, selection = context.state, context.selection
    return [
        *(state.responses.warnings if context.has_people else ()),
        *map(str, state.warnings),
        *collect_findings(state),
        *([selection.note] if selection is not None and selection.note else []),
        *(warning for section in sections for warning in section.warnings),
    ]
