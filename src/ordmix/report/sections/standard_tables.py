"""The survey design, the tests of fit, and the sheets of the standard tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ordmix.analysis.goodness_of_fit import compute_goodness_of_fit
from ordmix.analysis.standard_tables import compute_information_criteria, estimate_profiles
from ordmix.estimation.linearization import get_survey_design
from ordmix.report.blocks import Aside, Block, Facts, Section
from ordmix.report.context import ReportContext, ReportExtension, Worksheet
from ordmix.report.formatting import format_p_value
from ordmix.report.tables import ColumnFormats, build_column_table

_MAX_UNREQUESTED_CATEGORIES = 60  # of all items; M2 then takes a fraction of a second
_MAX_UNREQUESTED_ROWS = 20_000
_SIGNIFICANCE = 0.05
_CLOSE_RMSEA = 0.05  # Maydeu-Olivares and Joe's (2014) limit for a close fit
_TEST_NAMES = {"g2": "Whole patterns, G²", "x2": "Whole patterns, X²", "m2": "Pairs of items, M2"}


def iter_sections(context: ReportContext) -> Iterator[Section]:
    if context.has_people and get_survey_design(context.state).is_complex:
        yield _build_design_section(context)
    if (tests := _get_tests(context)) is not None:
        yield _build_test_section(context, tests)


def iter_worksheets(context: ReportContext) -> Iterator[Worksheet]:
    state = context.state
    yield "Criteria", compute_information_criteria(state).rename_axis("criterion").to_frame("value")
    if "profiles" in context.tables:
        yield "Profile errors", context.tables["profiles"]
    elif state.draws is None and state.optimum is not None and state.coding.nominal:
        yield "Profile errors", estimate_profiles(state).frame
    if "covariance" in context.tables:
        covariance = context.tables["covariance"]
        names = [" ".join(map(str, np.atleast_1d(name))) for name in covariance.columns]
        yield "Covariance", covariance.set_axis(names, axis=1)
    if (tests := _get_tests(context)) is not None:
        yield "Goodness of fit", tests


def _get_tests(context: ReportContext) -> pd.DataFrame | None:
    """The table that was passed or, for a small model of nominal items, one without a bootstrap."""
    state = context.state
    if "goodness_of_fit" in context.tables:
        table: pd.DataFrame = context.tables["goodness_of_fit"]
        return table
    if state.optimum is None or not state.coding.nominal:
        return None
    is_small = state.coding.n_categories.sum() <= _MAX_UNREQUESTED_CATEGORIES
    if not is_small or len(state.responses) > _MAX_UNREQUESTED_ROWS:
        return None
    return compute_goodness_of_fit(state, n_replicates=0)


def _build_design_section(context: ReportContext) -> Section:
    design, record = get_survey_design(context.state), context.state.record
    facts = {"Design": design.describe_units()}
    blocks: list[Block] = [
        "The intervals of the estimates allow for how the people were sampled.",
        Facts(facts),
    ]
    if design.has_sampling_weights:
        facts["Effective sample"] = (
            f"{record.effective_person_count:,.0f} of {record.person_count:,.0f} people, "
            "because their weights are unequal"
        )
        blocks.append(
            "Shares describe the population. Numbers of people are weighted, and add up to the "
            "size of the sample."
        )
    if design.single_psu_stratum_count:
        blocks.append(
            Aside(
                "A stratum with one PSU is compared with the whole sample, which makes the "
                "intervals a little too wide."
            )
        )
    return Section("design", "The sample", blocks, "Sample")


def _build_test_section(context: ReportContext, tests: pd.DataFrame) -> Section:
    p_values, rmsea = tests["p_value"].dropna(), tests["rmsea"].max()
    if p_values.empty:
        conclusion = "These data allow no test: there are too few items for a model of this size."
    elif p_values.min() >= _SIGNIFICANCE:
        conclusion = (
            "The answers are in line with the model: no test finds more misfit than chance."
        )
    else:
        conclusion = "The answers differ from what the model expects by more than chance."
        if rmsea < _CLOSE_RMSEA:
            conclusion += f" The gap is small (RMSEA {rmsea:.3f}), and large samples find any gap."
        else:
            conclusion += f" More {context.plural_noun} may be needed, or some items may overlap."
    columns: ColumnFormats = {
        "statistic": ("Statistic", "{:,.1f}"),
        "df": ("df", "{:,.0f}"),
        "p_value": ("p", format_p_value),
        "rmsea": ("RMSEA", "{:.3f}"),
    }
    shown = tests[tests["p_value"].notna()].rename(_TEST_NAMES)
    blocks: list[Block] = [conclusion]
    if len(shown):
        blocks.append(build_column_table(shown, "Compares", columns))
    if replicate_count := tests["n_replicates"].max():
        blocks.append(
            Aside(f"The p-values of G² and X² come from {replicate_count:,} simulations.")
        )
    elif pd.isna(tests["p_value"]["g2"]) and len(shown):
        blocks.append(Aside("G² and X² are left out: most answer patterns are too rare for them."))
    return Section("fit", "Does the model fit?", blocks, "Fit")


EXTENSION = ReportExtension(
    iter_sections, iter_worksheets, table_names=("profiles", "covariance", "goodness_of_fit")
)
