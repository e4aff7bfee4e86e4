"""What goes with each class: covariates' odds ratios, outcomes, and transitions between waves."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from ordmix.analysis.regression import INTERCEPT
from ordmix.analysis.transitions import NO_CHANGE_RATE
from ordmix.report.blocks import Aside, Block, Heading, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import (
    format_optional,
    format_p_value,
    format_people,
    format_percent,
)
from ordmix.report.study_tables import (
    get_outcome_tables,
    get_study_table,
    iter_exclusion_note,
    stack_outcome_tables,
)
from ordmix.report.tables import Cell, build_interval_table

_SIGNIFICANCE = 0.05


def iter_sections(context: ReportContext) -> Iterator[Section]:
    noun = context.noun
    if (odds := get_study_table(context, "odds_ratios")) is not None:
        blocks = list(_iter_odds_blocks(context, odds))
        yield Section("odds-ratios", f"Who is in each {noun}", blocks, "Covariates")
    if outcomes := get_outcome_tables(context):
        blocks = [b for pair in outcomes.items() for b in _iter_outcome_blocks(context, *pair)]
        note = Aside(
            f"The smaller figures are 95% ranges. All allow for people placed in the wrong {noun}. "
            f"A difference does not show that the {noun} causes it."
        )
        yield Section("outcomes", f"Outcomes by {noun}", [*blocks, note], "Outcomes")
    if (transitions := get_study_table(context, "transitions")) is not None:
        blocks = list(_iter_transition_blocks(context, transitions))
        yield Section("transitions", "Change between waves", blocks, "Change")


def _iter_odds_blocks(context: ReportContext, odds: pd.DataFrame) -> Iterator[Block]:
    reference = next(name for name in context.state.classes if name not in odds.index.unique(0))
    yield (
        f"How each characteristic multiplies the odds of being in a {context.noun}, against "
        f"{context.format_class(reference)}, with the others held fixed. Above 1 means more "
        "likely. A number counts per unit, and a category against the first of its kind."
    )
    slopes = odds.drop(INTERCEPT, level=1).rename(context.format_class, level=0).swaplevel()
    table = build_interval_table(slopes, "Characteristic", _format_odds_ratio)
    p_values = slopes["wald_p_value"].groupby(level=0, sort=False).first()
    for (_, cells), p_value in zip(table.rows, p_values, strict=False):
        cells.append(Cell(format_optional(p_value, format_p_value)))
    yield table._replace(headings=[*table.headings, "p"])
    yield Aside(
        "The smaller figures are 95% ranges. p tests that the characteristic, with all its "
        f"categories, is unrelated to every {context.noun}."
    )
    yield from iter_exclusion_note(odds, "characteristic")


def _format_odds_ratio(ratio: float) -> str:
    if not 0.001 <= ratio <= 1_000:
        return "<0.001" if ratio < 1 else ">1,000"
    return f"{ratio:#.3g}".rstrip(".")


def _iter_outcome_blocks(
    context: ReportContext, name: Hashable, table: pd.DataFrame
) -> Iterator[Block]:
    yield Heading(str(name))
    p_value = table["wald_p_value"].iloc[0]
    if not np.isnan(p_value):
        finding = "differ" if p_value < _SIGNIFICANCE else "differ no more than chance explains"
        sign = "" if p_value < 0.001 else "= "
        yield f"The {context.plural_noun} {finding} (p {sign}{format_p_value(p_value)})."
    if table.index.nlevels == 2:
        shares = table.rename(context.format_class, level=0).swaplevel()
        yield build_interval_table(shares, "Share with", format_percent, is_shaded=True)
    else:  # the smallest standard error sets the number of decimals
        error = max(table["std_error"].min(), 1e-6)
        value_format = f"{{:,.{max(-int(np.floor(np.log10(error))), 0)}f}}"
        means = pd.concat({"Mean": table}).rename(context.format_class, level=1)
        yield build_interval_table(means, "", value_format)
    yield from iter_exclusion_note(table, "outcome")


def _iter_transition_blocks(context: ReportContext, transitions: pd.DataFrame) -> Iterator[Block]:
    noun = context.noun
    for wave, step in transitions.groupby(level=0, sort=False):
        first = step.iloc[0]
        interval = (
            f"{format_percent(first['movers_lower'])} to {format_percent(first['movers_upper'])}"
        )
        yield Heading(f"Into wave {wave}")
        if first["change_p_value"] > NO_CHANGE_RATE:
            finding = f"There is no clear sign that anybody changed {noun}"
        else:
            finding = f"About {format_percent(first['movers'])} of people changed {noun}"
        yield (
            f"{finding} (95% range: {interval}). "
            f"{format_people(first['n_people'])} answered both this wave and the one before."
        )
        named = step.droplevel(0).rename(context.format_class)
        yield build_interval_table(named, "Was in", format_percent, is_shaded=True)
    yield Aside(
        f"Each row shows where the people of one {noun} went. Comparing each person's two "
        "placements would show more change, because either placement can be wrong."
    )


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    if (odds := get_study_table(context, "odds_ratios")) is not None:
        yield "Odds ratios", odds
    if outcomes := get_outcome_tables(context):
        yield "Outcomes", stack_outcome_tables(outcomes)
    if (transitions := get_study_table(context, "transitions")) is not None:
        yield "Transitions", transitions


EXTENSION = ReportExtension(
    iter_sections, iter_worksheets, table_names=("odds_ratios", "outcomes", "transitions")
)
