"""A result's overview, as text or as HTML."""

from html import escape
from typing import Self

import pandas as pd

from ordmix.analysis.ability import describe_ability
from ordmix.analysis.classification import build_distribution_table, get_proportions
from ordmix.analysis.cluster_findings import describe_accuracy_basis, describe_validation
from ordmix.analysis.profiles import compute_test_profile
from ordmix.common.formatting import format_values
from ordmix.estimation.linearization import get_survey_design
from ordmix.estimation.state import FitState
from ordmix.models.item_design import format_block_name

METHOD_NAMES = {
    "map": "EM to the posterior mode (MAP)",
    "ml": "EM to the maximum likelihood",
    "som": "self-organising map",
    "gtm": "generative topographic mapping",
}


class Summary(str):
    """Text that a terminal prints as it is, and a notebook as tables."""

    _html: str

    @classmethod
    def from_facts(cls, state: FitState, facts: dict[str, str]) -> Self:
        title = state.specification.describe_model(state.coding)
        basis = describe_accuracy_basis(state)
        facts = facts | {
            "Expected accuracy": f"{state.classification.accuracy:.1%}, {basis}",
            "Relative entropy": f"{state.classification.relative_entropy:.3f}",
        }
        classes = pd.concat([get_proportions(state), compute_test_profile(state)], axis=1)
        classes = classes.dropna(axis=1)  # nominal items have no score
        if state.problem is not None:
            classes["people"] = build_distribution_table(state)["assigned"].round().astype(int)
        notes = [str(warning) for warning in state.warnings]

        width = max(map(len, facts))
        lines = [title, "", *(f"{name:<{width}}  {value}" for name, value in facts.items())]
        lines += ["", classes.reset_index().to_string(index=False, float_format="{:.3f}".format)]
        summary = cls("\n".join([*lines, *(f"\nWarning: {note}" for note in notes)]))
        summary._html = (
            f"<div class='tex2jax_ignore mathjax_ignore'><p><b>{escape(title)}</b></p>"
            + "".join(f"<p><b>Warning:</b> {escape(note)}</p>" for note in notes)
            + pd.Series(facts).to_frame().to_html(header=False, border=0)
            + classes.to_html(float_format="{:.3f}".format, border=0)
            + "</div>"
        )
        return summary

    def strip_warnings(self) -> str:
        return self.partition("\n\nWarning: ")[0]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def build_summary(state: FitState) -> Summary:
    facts = {"Data": f"{state.record.person_count:,.0f} people, {len(state.coding.items):,} items"}
    facts |= describe_validation(state)
    facts |= describe_ability(state)
    if (design := state.scorer.item_design) is not None:
        facts["Item blocks"] = format_values(design.block_names, formatter=format_block_name)
    if state.problem is not None and (survey := get_survey_design(state)).is_complex:
        facts["Design"] = survey.describe_units()
    facts |= describe_point_fit(state) if state.draws is None else _describe_sampling(state)
    return Summary.from_facts(state, facts)


def describe_point_fit(state: FitState, digits: int = 3) -> dict[str, str]:
    """Return the method, the search and the criteria, with `digits` in the log-likelihood."""
    record = state.record
    facts = {"Method": f"{METHOD_NAMES[record.method]}; {record.stop_reason}"}
    if len(record.runs) > 1:
        facts["Search"] = (
            f"{record.best_run_count} of {len(record.runs)} runs reached the best optimum"
        )
    facts["Log-likelihood"] = (
        f"{record.log_likelihood:,.{digits}f} ({record.parameter_count:g} parameters)"
    )
    facts["AIC, BIC, ICL"] = f"{record.aic:,.1f}; {record.bic:,.1f}; {state.icl:,.1f}"
    return facts


def _describe_sampling(state: FitState) -> dict[str, str]:
    draws = state.require_draws()
    (r_hat, ess, divergences, chains), method = draws.diagnostics, draws.method_name
    return {
        "Method": f"{method}, {chains} chains of {len(state.scorer.table) // chains:,} draws",
        "Checks": f"R-hat {r_hat:.3f}, effective draws {ess:,.0f}, {divergences} divergences",
    }
