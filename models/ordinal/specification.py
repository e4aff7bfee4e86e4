"""The arguments and the specification of the ordinal mixture."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import compress
from typing import Any, Literal

import pandas as pd

from ordmix.common.array_types import FloatArray
from ordmix.common.formatting import format_count
from ordmix.common.validation import check_choice
from ordmix.data import Coding, Responses
from ordmix.inference.mixture import Submodel
from ordmix.models.arguments import ModelArguments, check_common_arguments
from ordmix.models.item_design import validate_item_blocks
from ordmix.models.nominal.mixed_items import (
    ORDINAL_DIM,
    add_nominal_items,
    declare_nominal_variables,
    select_ordinal_items,
)
from ordmix.models.ordinal.links import LINKS
from ordmix.models.ordinal.measurement import OrdinalMeasurement, Structure
from ordmix.models.priors import MixturePrior
from ordmix.models.problem import Problem, build_boundary_names
from ordmix.models.unordered import UnlabelledWeight, UnorderedSpecification, check_label_arguments
from ordmix.models.variables import Variable

EFFECTS = ("cluster * item", "cluster + item", "cluster")


@dataclass(frozen=True, repr=False)
class MixtureArguments(ModelArguments):
    """The validated arguments of `ordmix.OrdinalMixture`, which documents them."""

    n_clusters: int | None = None
    _: KW_ONLY
    effects: str = "cluster * item"
    link: str = "proportional-odds"
    cutpoints: Literal["auto", "shared", "item"] = "auto"
    unlabelled_weight: UnlabelledWeight = "auto"
    calibration: Literal["auto"] | None = "auto"
    label_error: float = 0.0
    item_blocks: Any = None
    prior: MixturePrior = MixturePrior()  # noqa: RUF009 (it is frozen)
    random_labels: bool = False

    def __post_init__(self) -> None:
        check_common_arguments(self)
        check_label_arguments(self)
        canonical_effects = {effects.replace(" ", ""): effects for effects in EFFECTS}
        effects = canonical_effects.get(str(self.effects).replace(" ", ""), self.effects)
        object.__setattr__(self, "effects", effects)
        check_choice("effects", self.effects, EFFECTS)
        check_choice("link", self.link, LINKS)
        check_choice("cutpoints", self.cutpoints, ("auto", "shared", "item"))
        object.__setattr__(self, "item_blocks", validate_item_blocks(self.item_blocks, False))
        if self.item_blocks and self.cutpoints == "shared":
            raise ValueError(
                "A block's sum has its own categories, so `item_blocks` cannot be combined with "
                "`cutpoints='shared'`. Leave `cutpoints` out."
            )
        if self.item_blocks and self.effects == "cluster" and self.cutpoints == "auto":
            raise ValueError(
                "A block's sum has its own cutpoints, which are an item effect, so `item_blocks` "
                "cannot be combined with `effects='cluster'`. Use `effects='cluster + item'`."
            )


class MixtureSpecification(UnorderedSpecification[MixtureArguments]):
    kind = class_name = "cluster"
    nominal_items = "some"

    def determine_structure(self, coding: Coding) -> Structure:
        """Return which terms the model has on the ordinal ones of these items."""
        effects, coding = self.model.effects, select_ordinal_items(coding)
        shared = self.model.cutpoints != "item" and _find_common_scale(coding) is not None
        has_multiple_items = len(coding.items) > 1
        return Structure(
            shared_cutpoints=shared,
            item_effect=shared and has_multiple_items and effects != "cluster",
            interaction=has_multiple_items and self.class_count > 1 and effects == "cluster * item",
        )

    def describe_model(self, coding: Coding) -> str:
        is_shared = self.determine_structure(coding).shared_cutpoints
        return (
            f"Ordinal mixture: {format_count(self.class_count, 'cluster')}, {self.model.effects}, "
            f"{self.model.link} link, {'shared' if is_shared else "each item's own"} cutpoints"
            + (f", {format_count(len(coding.nominal), 'nominal item')}" if coding.nominal else "")
        )

    def finalize_responses(self, responses: Responses) -> Responses:
        """Put the items on the union of their categories, if they must share cutpoints."""
        model, coding = self.model, responses.coding
        if model.cutpoints == "shared":
            return responses.recode(coding.with_shared_categories())
        # Each item's own cutpoints would be an item effect, which `effects="cluster"` excludes.
        must_share = model.cutpoints == "auto" and model.effects == "cluster"
        if must_share and not self.determine_structure(coding).shared_cutpoints:
            return responses.recode(coding.with_shared_categories())
        return responses

    def build_measurement(self, problem: Problem, use_prior: bool) -> Submodel:
        coding = problem.responses.coding
        structure, link = self.determine_structure(coding), LINKS[self.model.link]
        sizes, prior = coding.n_categories[~coding.is_nominal], self.model.prior
        ordinal = OrdinalMeasurement(sizes, self.class_count, link, structure, prior, use_prior)
        smoothing = prior.smoothing if use_prior else None
        return add_nominal_items(ordinal, coding, self.class_count, smoothing)

    def build_pymc_table(self, measurement: Any) -> Any:
        from ordmix.models.nominal.pymc_graph import build_mixed_table
        from ordmix.models.ordinal.pymc_graph import build_pymc_table

        build_ordinal = partial(build_pymc_table, prior=self.model.prior)
        return build_mixed_table(measurement, build_ordinal, self.class_name)

    def declare_measurement_variables(self, problem: Problem) -> list[Variable]:
        mixed, clusters = problem.responses.coding, problem.classes
        coding = select_ordinal_items(mixed)
        items = pd.Index(coding.items, name=ORDINAL_DIM if mixed.nominal else "item")
        # A cutpoint takes the name of the category below it, and a score that of its own.
        if self.determine_structure(coding).shared_cutpoints:
            codes = _find_common_scale(coding) or ()
            below, own, inner = pd.Index(codes[:-1]), pd.Index(codes), pd.Index(codes[1:-1])
        else:
            below, own, inner = (
                build_boundary_names(coding, part)
                for part in (slice(-1), slice(None), slice(1, -1))
            )
        return [
            Variable("cutpoint", (below.rename("boundary"),), "cutpoint"),
            Variable("cutpoint_spacing", (below.rename("boundary"),)),
            Variable("score", (own.rename("scored_category"),), "score", is_probability=True),
            Variable("score_spacing", (inner.rename("inner_category"),)),
            Variable("cluster_effect", (clusters,), "cluster_effect"),
            Variable("item_effect", (items,), "item_effect"),
            Variable("interaction", (clusters, items), "interaction"),
            *declare_nominal_variables(
                mixed.select(compress(mixed.items, mixed.is_nominal)), clusters
            ),
        ]

    def compute_sort_key(
        self, coding: Coding, variables: dict[str, FloatArray], table: FloatArray
    ) -> FloatArray:
        return variables["cluster_effect"]


def _find_common_scale(coding: Coding) -> tuple[Any, ...] | None:
    """The categories that the items have in common, if they can share cutpoints."""
    step = [-1 if item in coding.reverse else 1 for item in coding.items]
    widest = int(coding.n_categories.argmax())
    scale = coding.categories[widest][:: step[widest]]
    pairs = zip(coding.categories, step, strict=True)
    are_prefixes = all(codes == scale[::direction][: len(codes)] for codes, direction in pairs)
    short_item_count = sum(len(codes) < len(scale) for codes in coding.categories)
    return scale if are_prefixes and 10 * short_item_count <= len(step) else None
