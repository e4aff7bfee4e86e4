"""What was read: the size and the coding of the data, and the reader's notes."""

from collections.abc import Iterator

import numpy as np

from ordmix.common.formatting import format_count
from ordmix.data import Coding, Responses
from ordmix.models.label_model import find_labelled_rows
from ordmix.report.blocks import Aside, Block, Facts, Section
from ordmix.report.context import ReportContext, ReportExtension
from ordmix.report.formatting import format_integer, format_names, format_people, format_percent
from ordmix.report.redaction import mask_ids


def iter_sections(context: ReportContext) -> Iterator[Section]:
    state = context.state
    facts = {"People": format_integer(state.record.person_count)} | _describe_coding(state.coding)
    notes = ["This is a saved model. It holds nobody's answers or results."]
    if context.has_people:
        data = state.responses
        facts |= _describe_responses(data)
        notes = mask_ids(state, (note for note in data.notes if note not in data.warnings))
    blocks: list[Block] = [Facts(facts), *map(Aside, notes)]
    yield Section("data", "What was read", blocks, "Data")


def _describe_coding(coding: Coding) -> dict[str, str]:
    facts = {"Items": format_integer(len(coding.items)), "Scale": coding.describe_scale()}
    if any(isinstance(code, str) for codes in coding.categories for code in codes):
        facts["Scores"] = "words count 0, 1, ... from the lowest"
    if coding.key:
        facts["Key"] = f"marks {format_count(len(coding.key), 'item')} right (1) or wrong (0)"
    if coding.skipped == "wrong":
        facts["Skipped"] = "counts as wrong"
    if omitted := dict.fromkeys(code for codes in coding.omitted.values() for code in codes):
        facts["Counted as wrong"] = f"the code {format_names(omitted)}"
    if coding.nominal:
        facts["Unordered"] = format_count(len(coding.nominal), "item")
    if coding.reverse:
        facts["Reversed"] = format_names(coding.reverse)
    if coding.cuts:
        facts["Cut"] = f"{format_count(len(coding.cuts), 'measurement')}, at quantiles"
    return facts


def _describe_responses(data: Responses) -> dict[str, str]:
    """Rows count by their weights."""
    weights = np.ones(len(data)) if data.weights is None else data.weights
    has_answers = data.n_answered > 0
    missing_count = float(weights[has_answers] @ (data.n_items - data.n_answered[has_answers]))
    facts = {"Missing": "none"}
    if missing_count:
        proportion = format_percent(missing_count / (weights[has_answers].sum() * data.n_items))
        facts["Missing"] = f"{format_count(round(missing_count), 'cell')} ({proportion})"
    if empty_count := weights[~has_answers].sum():
        people = format_count(round(empty_count), "more person", "more people")
        facts["No answers"] = f"{people}, not placed"
    if data.labels is not None:
        facts["Labelled"] = format_people(weights[has_answers & find_labelled_rows(data)].sum())
    if data.weights is not None:
        facts["Weights"] = f"{data.weight_type} weights, on {format_count(len(data), 'row')}"
    if data.kept_columns is not None:
        facts["Kept"] = format_names(data.kept_columns.columns)
    if data.covariates is not None:
        facts["Covariates"] = format_names(data.covariates.columns)
    facts["Left out"] = format_names(data.left_out) or "no columns"
    return facts


EXTENSION = ReportExtension(iter_sections)
