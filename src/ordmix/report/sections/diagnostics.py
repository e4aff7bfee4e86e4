"""The last section: how the model was chosen and fitted, and how well it fits."""

from collections.abc import Iterator

from ordmix.analysis.dependence import compute_local_dependence
from ordmix.analysis.fit_indices import compute_overall_indices
from ordmix.analysis.item_labels import format_item
from ordmix.analysis.items import build_item_table
from ordmix.analysis.parameters import summarize_parameters
from ordmix.analysis.scale import compute_alignment, compute_rank_correlation, count_scores_by_class
from ordmix.analysis.summary import describe_point_fit
from ordmix.charts import panels
from ordmix.charts.selection import get_criterion_label
from ordmix.common.formatting import format_count
from ordmix.estimation.state import FitState, get_state
from ordmix.report.blocks import Aside, Block, Chart, Columns, Facts, Heading, Section
from ordmix.report.context import ReportContext, ReportExtension
from ordmix.report.formatting import format_integer, format_optional, format_percent
from ordmix.report.tables import ColumnFormats, build_column_table

_MAX_PARAMETERS = 300  # with more, the standard errors take longer than the rest of the page
_PARAMETER_NAMES = {
    "cluster_effect": "Effect",
    "proportion": "Proportion",
    "covariate_effect": "Covariate",
}


def iter_sections(context: ReportContext) -> Iterator[Section]:
    blocks = [
        *_iter_selection_blocks(context),
        *_iter_dependence_blocks(context),
        *_iter_predictive_blocks(context.state),
        *_iter_parameter_blocks(context),
        Heading("The fit"),
        Facts(_describe_fit(context.state)),
    ]
    yield Section("diagnostics", "For the statistician", blocks, "Diagnostics")


def _iter_selection_blocks(context: ReportContext) -> Iterator[Block]:
    if (selection := context.selection) is None or len(selection.table) < 2:
        return
    label = get_criterion_label(selection.criterion)
    is_best = get_state(selection.best).specification == context.state.specification
    columns: ColumnFormats = {
        selection.criterion: (label, format_integer),
        "smallest_class": (f"Smallest {context.noun}", format_percent),
        "best": ("", lambda best: "best" if best else ""),
    }
    yield Heading("The models that were tried")
    yield (
        f"Of the {len(selection.fits)} models tried, {'this one' if is_best else 'another'} did "
        f"best by {label}, which weighs how well a model fits against how much it could fit by "
        "chance. Lower is better. Where the line is nearly flat, the models are about as good as "
        "each other."
    )
    yield Columns(
        Chart(panels.build_selection_panel(selection, selection.criterion)),
        build_column_table(selection.table, "Model", columns),
    )


def _iter_dependence_blocks(context: ReportContext) -> Iterator[Block]:
    state, plural = context.state, context.plural_noun
    if not context.has_people or len(state.coding.items) < 2:
        return
    pairs = compute_local_dependence(state)
    yield Heading("Items that overlap")
    if not pairs["flagged"].any():
        yield f"No pair of items was found to be related beyond what the {plural} explain."
        return
    yield (
        f"These pairs are related beyond what the {plural} explain: they may ask the same thing, "
        f"or there may be more to tell apart than {format_count(len(state.classes), context.noun)} "
        "can."
    )
    columns = {"residual_correlation": ("Leftover correlation", "{:.2f}")}
    flagged = pairs[pairs["flagged"]].rename(lambda item: format_item(state.coding, item))
    yield build_column_table(flagged, "Items", columns, max_rows=10)
    if build_item_table(state)["looks_reversed"].any():
        yield Aside("This table also counts pairs with an item that runs against the others.")


def _iter_predictive_blocks(state: FitState) -> Iterator[Block]:
    if state.draws is None:
        return
    from ordmix.analysis.predictive_checks import compute_predictive_checks  # loads xarray

    checks = compute_predictive_checks(state)
    names = "Total scores", "Answers to single items", "Links between pairs of items"
    counts = {
        name: f"{panels.is_within_interval(table).sum():,} of {len(table):,} within the band"
        for name, table in zip(names, checks, strict=False)
        if len(table)
    }
    yield Heading("Does the model give data like these?")
    yield (
        "New answers were drawn from the model many times. If it fits, about nine in ten observed "
        "values lie within the band that holds 90% of the drawn ones."
    )
    if checks.scores.empty:  # every item is nominal
        yield Facts(counts)
    else:
        yield Columns(Chart(panels.build_score_check_panel(checks.scores)), Facts(counts))


def _iter_parameter_blocks(context: ReportContext) -> Iterator[Block]:
    """The parameters that describe the classes. Those of the items are in the workbook."""
    state = context.state
    if context.is_ordered and state.scorer.covariates is None:
        return
    if state.draws is None and state.record.parameter_count > _MAX_PARAMETERS:
        return
    table = summarize_parameters(state).frame
    table = table[table.index.isin(_PARAMETER_NAMES, level=0)]
    if table.empty:
        return
    yield Heading("Estimates")
    if "cluster_effect" in table.index.get_level_values(0):
        yield "A larger effect means higher answers. The effects sum to zero."
    headings = {"estimate": "Estimate", "lower": "95% from", "upper": "to"}
    columns = {key: (heading, "{:.2f}") for key, heading in headings.items()}
    yield build_column_table(table.rename(_PARAMETER_NAMES, level=0), "", columns)


def _describe_fit(state: FitState) -> dict[str, str]:
    facts = {"Model": state.specification.describe_model(state.coding)}
    if state.draws is None:
        facts |= describe_point_fit(state, digits=1)
    else:
        checks = state.draws.diagnostics
        facts["Method"] = f"{state.draws.method_name}, {len(state.scorer.table):,} draws"
        facts["Worst R-hat"] = f"{format_optional(checks.r_hat, '{:.3f}')} (at most 1.01 is good)"
        facts["Effective draws"] = f"at least {checks.ess:,.0f}"
        facts["Divergences"] = format_integer(checks.divergences)
    entropy = state.classification.relative_entropy
    facts["Relative entropy"] = f"{entropy:.2f} (1 is no doubt at all)"
    if state.specification.has_ordered_classes and len(state.classes) > 1:
        facts |= _describe_ordering(state)
    return facts


def _describe_ordering(state: FitState) -> dict[str, str]:
    alignment = compute_alignment(state)
    kind = "strong: no item's score falls" if alignment.strong else "weak: the total never falls"
    facts = {"Ordinal alignment": kind if alignment.weak else "none: the total falls somewhere"}
    if state.problem is not None:
        correlation = compute_rank_correlation(count_scores_by_class(state))
        facts["Rank and score"] = format_optional(correlation, "Spearman's rho {:.3f}")
        indices = compute_overall_indices(state)
        values = (format_optional(indices[name], "{:.3f}") for name in ("CFI", "TLI", "RMSEA"))
        facts["CFI, TLI, RMSEA"] = f"{'; '.join(values)} (descriptive only)"
    return facts


EXTENSION = ReportExtension(iter_sections)
