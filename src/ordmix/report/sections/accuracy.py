"""How often people are assigned to their true class, and to the same class on a retest."""

import math
from collections.abc import Iterator

import numpy as np

from ordmix.analysis.classification import build_classification_table
from ordmix.analysis.cluster_findings import describe_accuracy_basis
from ordmix.analysis.reliability import build_pass_table, compute_reliability, summarize_reliability
from ordmix.analysis.validation import get_label_validation
from ordmix.charts.can_do import build_information_panel
from ordmix.report.blocks import Aside, Block, Chart, Columns, Heading, KeyFigure, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import format_optional, format_probability
from ordmix.report.tables import FormattedTable, build_column_table, build_shaded_table

_TITLE = "How far to trust it"
_MIN_PEOPLE_FOR_ADVICE = 200
_MIN_INFORMATION_RATIO = 1.5  # of the highest to the lowest, for a sentence about the difference


def iter_sections(context: ReportContext) -> Iterator[Section]:
    if len(context.state.classes) == 1:
        overview = f"With 1 {context.noun}, the model tells nobody apart."
        yield Section("accuracy", _TITLE, [], overview=overview)
    elif context.is_ordered:
        yield _build_rank_section(context)
    else:
        yield _build_unordered_section(context)


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    yield "Reliability", compute_reliability(context.state).to_frame("value")
    if context.is_ordered:
        yield "Pass marks", build_pass_table(context.state)


def _build_rank_section(context: ReportContext) -> Section:
    state, noun = context.state, context.noun
    values, table = compute_reliability(state, context.pass_rank), state.classification.table
    accuracy, consistency = map(format_probability, values[["accuracy", "consistency"]])
    within_one = format_probability(sum(table.trace(offset) for offset in (-1, 0, 1)) / table.sum())
    figures = [KeyFigure(accuracy, f"are in their true {noun}")]
    introduction = (
        f"No test is exact. About {accuracy.lstrip('>')} of people are in their true {noun}"
    )
    if len(state.classes) > 2:
        figures.append(KeyFigure(within_one, f"are at most one {noun} out"))
        introduction += f", and {within_one.replace('>', 'over ')} are at most one {noun} out"
    figures.append(KeyFigure(consistency, f"would get the same {noun} on a retest"))
    if not math.isnan(values["alpha"]):
        figures.append(KeyFigure(f"{values['alpha']:.2f}", "reliability of the score (alpha)"))
    alpha, marginal = (format_optional(values[name], "{:.2f}") for name in ("alpha", "marginal"))

    passing = build_pass_table(state).rename(lambda name: f"{context.format_class(name)} or above")
    columns = {
        "pass_accuracy": ("Right decision", format_probability),
        "pass_consistency": ("Same on a retest", format_probability),
    }
    blocks: list[Block] = [
        f"{introduction}. If they sat a test like this one again, {consistency} would get the same "
        f"{noun}. {_describe_classification(context)}",
        _build_classification_table(context),
        Heading("Pass marks, and where the test tells most"),
        f"Deciding who passes is surer than giving a {noun}. " * (len(state.classes) > 2)
        + _describe_information(context),
        Columns(
            build_column_table(passing, "To pass", columns),
            Chart(
                build_information_panel(state), "How much the test tells", "Higher is more exact."
            ),
        ),
        Aside(
            f"Reliability is {alpha} for the total score (Cronbach's alpha) and {marginal} for the "
            f"ability behind the {context.plural_noun} (marginal reliability); 1 is perfect. The "
            "other figures are the model's estimates, for a retest with no learning in between."
        ),
    ]
    overview = ""
    if context.pass_rank is not None:
        overview = (
            f"With a pass at {noun} {context.pass_rank}, "
            f"{format_probability(values['pass_accuracy'])} of decisions are right, and "
            f"{format_probability(values['pass_consistency'])} would be the same on a retest."
        )
    return Section("accuracy", _TITLE, blocks, "Trust", overview, figures)


def _build_unordered_section(context: ReportContext) -> Section:
    state, noun = context.state, context.noun
    accuracy = format_probability(state.classification.accuracy)
    if state.record.fully_labelled:
        introduction = (
            f"Everyone's {noun} was given. From answers alone, the model expects to place "
            f"{accuracy} rightly."
        )
    else:
        is_labelled = context.has_people and state.responses.labels is not None
        people = "the people without a label" if is_labelled else "people"
        introduction = f"The model expects {accuracy} of {people} to be in their true {noun}."
    figures = [KeyFigure(accuracy, f"expected to be in their true {noun}")]
    labels = get_label_validation(state)
    if labels is not None and len(labels.confusion) == len(state.classes):
        # The section on held-out labels has the same table, counted instead of estimated.
        return Section(
            "accuracy", _TITLE, [], key_figures=figures * (not state.record.fully_labelled)
        )
    blocks: list[Block] = [
        f"{introduction} {_describe_classification(context)}",
        _build_classification_table(context),
        Aside(f"This estimate is {describe_accuracy_basis(state)}.")
        if state.scorer.calibration
        else Aside("This is the model's own estimate. It is too hopeful if the model fits badly."),
    ]
    return Section("accuracy", _TITLE, blocks, "Trust", key_figures=figures)


def _describe_classification(context: ReportContext) -> str:
    return (
        f"Each row below takes the people placed in one {context.noun}, and shows where they are "
        "likely to belong."
    )


def _build_classification_table(context: ReportContext) -> FormattedTable:
    table = build_classification_table(context.state).T
    proportions = table.div(table.sum(axis=1), axis=0)
    proportions = proportions.rename(context.format_class)
    proportions.columns = context.class_headings
    return build_shaded_table(proportions, "Placed in", _format_unless_rare, proportions.to_numpy())


def _describe_information(context: ReportContext) -> str:
    information, noun = summarize_reliability(context.state).information, context.noun
    if context.state.record.person_count < _MIN_PEOPLE_FOR_ADVICE:
        return "With so few people, the chart of where the test tells most is only rough."
    if not np.ptp(information) > (_MIN_INFORMATION_RATIO - 1) * information.min():
        return f"The test tells about equally much in every {noun}."
    best, worst = int(information.argmax()), int(information.argmin())
    advice = {0: ": easier items would help", len(information) - 1: ": harder items would help"}
    names = context.state.classes
    return (
        f"The test tells most about people in {noun} {names[best]}, and least about those in "
        f"{noun} {names[worst]}{advice.get(worst, '')}."
    )


def _format_unless_rare(proportion: float) -> str:
    return format_probability(proportion) if proportion > 0.005 else ""


EXTENSION = ReportExtension(iter_sections, iter_worksheets)
