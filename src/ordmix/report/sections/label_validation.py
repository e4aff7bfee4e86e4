"""Held-out labels, replication, suspect labels, rows to label and the choice of items."""

from collections.abc import Iterator

import pandas as pd

from ordmix.analysis.item_labels import format_item
from ordmix.analysis.labelling import find_suspect_labels, suggest_rows_to_label
from ordmix.analysis.validation import get_label_validation
from ordmix.charts.label_reliability import build_reliability_panel
from ordmix.charts.panels import Panel, Series
from ordmix.estimation.clusters.class_count import MIN_STABILITY
from ordmix.estimation.clusters.records import CountTrial, LabelValidation, Validation
from ordmix.report.blocks import Aside, Block, Chart, Columns, Heading, KeyFigure, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import format_integer, format_percent, format_probability
from ordmix.report.tables import ColumnFormats, build_column_table, build_shaded_table

_SUGGESTION_COUNT = 20
_SHEET_NAMES = {
    "suspect_labels": "Suspect labels",
    "rows_to_label": "Rows to label",
    "selected_items": "Selected items",
}


def iter_sections(context: ReportContext) -> Iterator[Section]:
    validation = context.state.validation or Validation()
    if (labels := _get_tested_labels(context)) is not None:
        yield _build_label_section(context, labels)
    if validation.stability is not None and (
        validation.count_trials or len(context.state.classes) > 1
    ):
        yield _build_stability_section(context, validation.stability, validation.count_trials)
    if (items := context.tables.get("selected_items")) is not None:
        items = items.rename(lambda item: format_item(context.state.coding, item))
        yield _build_item_section(items, has_labels=labels is not None)


def iter_people_sections(context: ReportContext) -> Iterator[Section]:
    if (suspects := _get_suspects(context)) is not None and len(suspects):
        columns: ColumnFormats = {
            "label": ("Label", str),
            "predicted": ("The answers suggest", str),
            "error_probability": ("Chance of a mistake", format_probability),
        }
        blocks: list[Block] = [
            "These people's answers are much more like another group's. Check their labels.",
            build_column_table(suspects, "ID", columns),
        ]
        yield Section("suspect-labels", "Labels to check", blocks)
    if _get_tested_labels(context) is None:
        return
    if len(rows := suggest_rows_to_label(context.state, _SUGGESTION_COUNT)):
        columns = {
            context.noun: (f"Likeliest {context.noun}", str),
            "probability": ("Chance", format_probability),
            "alternative": ("Or else", str),
            "alternative_probability": ("Chance", format_probability),
        }
        blocks = [
            "Labels for these people would improve the results most. The best come first.",
            build_column_table(rows, "ID", columns),
        ]
        yield Section("rows-to-label", "Whom to label next", blocks)


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    if (labels := _get_tested_labels(context)) is not None:
        yield "Held-out labels", labels.confusion
        yield "Label reliability", labels.reliability
        yield "Classifiers", labels.candidates
    if (validation := context.state.validation) is not None and validation.stability is not None:
        own = CountTrial(len(context.state.classes), context.state.record.bic, validation.stability)
        yield "Stability", _build_trial_table(validation.count_trials or (own,))
    tables = {**context.tables, "suspect_labels": _get_suspects(context)}
    for key, name in _SHEET_NAMES.items():
        if (table := tables.get(key)) is not None:
            yield name, table


def _get_tested_labels(context: ReportContext) -> LabelValidation | None:
    labels = get_label_validation(context.state)
    return labels if labels is not None and len(labels.confusion) > 1 else None


def _get_suspects(context: ReportContext) -> pd.DataFrame | None:
    if "suspect_labels" in context.tables:
        suspects: pd.DataFrame = context.tables["suspect_labels"]
        return suspects
    if context.has_people and _get_tested_labels(context) is not None:
        return find_suspect_labels(context.state, min_probability=0.5)
    return None


def _build_label_section(context: ReportContext, labels: LabelValidation) -> Section:
    accuracy, baseline = format_percent(labels.accuracy), format_percent(labels.baseline)
    shares = labels.confusion.div(labels.confusion.sum(axis=1), axis=0).to_numpy()
    blocks: list[Block] = [
        f"{format_integer(labels.n_labels)} labelled people were hidden from the fit, a fifth at a "
        f"time, and then placed by their answers alone. {accuracy} were placed rightly. Always "
        f"guessing the commonest label gets {baseline}.",
        build_shaded_table(labels.confusion, "Label, then placed in", _format_count, shares),
    ]
    if len(labels.reliability):
        columns: ColumnFormats = {
            "n_people": ("People", format_integer),
            "stated": ("Stated", format_probability),
            "observed": ("Right", format_percent),
        }
        blocks += [
            Heading("Are the probabilities true?"),
            "Of the people who are given 80%, about 80% should be placed rightly. The band shows "
            "how far chance alone could move each point.",
            Columns(
                Chart(build_reliability_panel(labels)),
                build_column_table(labels.reliability, "Stated probability", columns),
            ),
        ]
    correction = (
        "The probabilities were corrected by these tests."
        if labels.is_calibrated
        else "The probabilities are the model's own."
    )
    weight = f"{labels.unlabelled_weight:g}"
    blocks.append(
        Aside(f"{correction} In the profiles, an unlabelled person has the weight {weight}.")
    )
    figures = [
        KeyFigure(accuracy, "placed rightly when their label was hidden"),
        KeyFigure(baseline, "by always guessing the commonest label"),
    ]
    title = "Do the answers predict the labels?"
    return Section("label-validation", title, blocks, "Labels", key_figures=figures)


def _build_stability_section(
    context: ReportContext, stability: float, trials: tuple[CountTrial, ...]
) -> Section:
    plural, has_classes = context.plural_noun, len(context.state.classes) > 1
    blocks: list[Block] = [
        f"The people were split in two at random, and {plural} were found in each half. Stability "
        f"is 1 if both halves sort everybody alike, and 0 if they are unrelated. From "
        f"{MIN_STABILITY}, other people would give much the same {plural}."
        + (f" Here it is {stability:.2f}." if has_classes else "")
    ]
    if trials:
        columns: ColumnFormats = {
            "bic": ("BIC (lower fits better)", format_integer),
            "stability": ("Stability", "{:.2f}"),
        }
        blocks += [
            f"The number of {plural} is the one that fits best, among those that are stable.",
            build_column_table(_build_trial_table(trials), plural.capitalize(), columns),
        ]
    figures = [KeyFigure(f"{stability:.2f}", "stability, from 0 to 1")] * has_classes
    title = f"Would other people give the same {plural}?"
    return Section("stability", title, blocks, "Stability", key_figures=figures)


def _build_item_section(items: pd.DataFrame, has_labels: bool) -> Section:
    series = Series("", items["accuracy"].to_numpy(), mark="line" if len(items) > 1 else "point")
    panel = Panel("", range(1, len(items) + 1), [series], "Items", "Placed rightly", (0, 1))
    columns: ColumnFormats = {
        "accuracy": ("Placed rightly", format_percent),
        "total_cost": ("Cost so far", "{:g}"),
    }
    source = "labelled people who were hidden from the choice" if has_labels else "the model"
    blocks: list[Block] = [
        "Each item is the one that adds most to those above it. Each figure is for that item and "
        f"all above it together, and comes from {source}.",
        Columns(Chart(panel), build_column_table(items, "Item", columns)),
    ]
    return Section("selected-items", "Which few items are enough?", blocks, "Short form")


def _build_trial_table(trials: tuple[CountTrial, ...]) -> pd.DataFrame:
    table = pd.DataFrame(trials, columns=["n_classes", "bic", "stability"])
    return table.set_index("n_classes").astype(float)


def _format_count(count: float) -> str:
    return format_integer(count) if count else ""


EXTENSION = ReportExtension(
    iter_sections, iter_worksheets, iter_people_sections, tuple(_SHEET_NAMES)
)
