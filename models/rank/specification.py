"""The arguments and the specification of the latent rank model."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from ordmix.common import limits
from ordmix.common.array_types import BoolArray, FloatArray
from ordmix.common.formatting import format_count
from ordmix.common.validation import check_choice, check_flag
from ordmix.data import Coding, Responses
from ordmix.inference.class_prior import compute_class_probabilities, softmax
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.mixture import Estimate, Mixture, Submodel
from ordmix.models.ability_scale import AbilityScale
from ordmix.models.arguments import ModelArguments, check_common_arguments
from ordmix.models.item_design import BlockNames, format_block_name, validate_item_blocks
from ordmix.models.priors import RankPrior
from ordmix.models.problem import Problem, build_boundary_names, build_numbered_classes
from ordmix.models.rank import population_effects
from ordmix.models.rank.ability_distribution import AbilityDistribution
from ordmix.models.rank.anchors import Anchors
from ordmix.models.rank.curves import MAX_SLOPE_TERMS, CurveMeasurement
from ordmix.models.rank.measurement import RankMeasurement
from ordmix.models.specification import ModelSpecification
from ordmix.models.variables import Variable

DEFAULT_SMOOTHING = 0.5  # half an answer in each gap: the Haldane-Anscombe correction
_CONFLICT = "`ability='continuous'` cannot be used with {}, which needs discrete ranks."


@dataclass(frozen=True, repr=False)
class RankArguments(ModelArguments):
    """The validated arguments of `ordmix.LatentRank`, which documents them."""

    n_ranks: int | None = None
    _: KW_ONLY
    ability: Literal["auto", "discrete", "continuous"] = "auto"
    monotone: bool = True
    proportions: Literal["equal", "estimated"] = "equal"
    anchors: Any = None
    item_blocks: Any = "auto"
    prior: RankPrior = RankPrior()  # noqa: RUF009 (it is frozen)
    random_labels: bool = False
    covariate_effects: Literal["auto", "free"] = "auto"

    def __post_init__(self) -> None:
        check_common_arguments(self)
        check_choice("ability", self.ability, ("auto", "discrete", "continuous"))
        check_choice("covariate_effects", self.covariate_effects, ("auto", "free"))
        check_flag("monotone", self.monotone)
        check_choice("proportions", self.proportions, ("equal", "estimated"))
        object.__setattr__(self, "item_blocks", validate_item_blocks(self.item_blocks, True))
        if self.anchors is not None:
            object.__setattr__(self, "anchors", Anchors.from_source(self.anchors))
            object.__setattr__(self, "n_ranks", self.n_ranks or self.anchors.rank_count)
            self.anchors.check_profiles(self.n_ranks, self.monotone)
        if self.ability == "continuous" and (argument := _find_discrete_argument(self)):
            raise ValueError(_CONFLICT.format(argument))


def _find_discrete_argument(model: RankArguments) -> str | None:
    """Name an argument that has a meaning only for discrete ranks."""
    has_curves = model.anchors is not None and model.anchors.curves is not None
    conflicts = {
        "`monotone=False`": not model.monotone,
        "`anchors` from a table or a discrete fit": model.anchors is not None and not has_curves,
        "`proportions='estimated'` without `anchors`": (
            model.proportions == "estimated" and not has_curves
        ),
        "`covariate_effects='free'`": model.covariate_effects == "free",
        "the prior's `smoothing`": model.prior.smoothing is not None,
    }
    return next((name for name, is_given in conflicts.items() if is_given), None)


@dataclass(frozen=True)
class RankSpecification(ModelSpecification[RankArguments]):
    """Without a `scale`, Shojima's model. A fit sets `scale` and the hyperparameters below."""

    item_scales: FloatArray | None = field(default=None, compare=False)  # of `CurveMeasurement`
    adjustment: FloatArray | None = field(default=None, compare=False)  # of `AbilityDistribution`
    rise_exponent: float | None = field(default=None, compare=False)  # of `RankMeasurement`
    #: The decision of `ability="auto"`, if it is already made.
    favors_discrete: bool | None = field(default=None, compare=False)

    kind = class_name = "rank"
    methods = ("map", "ml", "som", "gtm")
    has_ordered_classes = True

    @property
    def is_continuous(self) -> bool:
        return self.scale is not None and self.scale.is_continuous

    @property
    def derives_boundaries(self) -> bool:
        return self.has_curves

    @property
    def has_curves(self) -> bool:
        """Whether the measurement is pooled curves, and not free profiles."""
        return self.is_continuous or self.item_scales is not None

    @property
    def has_ordered_effects(self) -> bool:
        return self.model.monotone and self.model.covariate_effects != "free"

    @property
    def anchor_scale(self) -> AbilityScale | None:
        """The grid and bands of the continuous fit that the anchors come from."""
        return None if self.model.anchors is None else self.model.anchors.build_scale()

    def require_scale(self) -> AbilityScale:
        assert self.scale is not None
        return self.scale

    def allows_continuous_ability(self, method: object) -> bool:
        """Raise `ValueError` if `ability="continuous"` conflicts with `method`."""
        model = self.model
        if model.ability == "continuous" and method != "map":
            raise ValueError(_CONFLICT.format(f"`method={method!r}`"))
        is_possible = method == "map" and model.n_ranks != 1 and not _find_discrete_argument(model)
        is_possible &= not self.favors_discrete
        return model.ability == "continuous" or (model.ability == "auto" and is_possible)

    @property
    def has_order_constraint(self) -> bool:
        return self.model.monotone

    @property
    def anchored_items(self) -> tuple[Hashable, ...]:
        items = () if self.model.anchors is None else self.model.anchors.items
        return (*items, *map(format_block_name, self.anchored_blocks))

    @property
    def anchor_sample_sizes(self) -> dict[Hashable, float]:
        anchors = self.model.anchors
        return dict(zip(anchors.items, anchors.sample_sizes, strict=False)) if anchors else {}

    @property
    def anchored_blocks(self) -> BlockNames:
        anchors = self.model.anchors
        return () if anchors is None else tuple(items for items, _, _ in anchors.blocks)

    @property
    def fixed_proportions(self) -> FloatArray | None:
        """Against continuous anchors, a group always has its own distribution."""
        is_equated = self.is_continuous and self.model.anchors is not None
        is_equal = self.model.proportions == "equal" and not is_equated
        return np.full(self.class_count, 1 / self.class_count) if is_equal else None

    def describe_model(self, coding: Coding) -> str:
        shape = "monotone" if self.model.monotone else "free"
        text = f"Latent rank model: {format_count(self.class_count, 'rank')}, {shape} profiles, "
        text += f"{'estimated' if self.fixed_proportions is None else 'equal'} proportions"
        anchor_count = len(set(self.anchored_items).intersection(coding.items))
        return text + (f", {anchor_count} anchored items" if anchor_count else "")

    @classmethod
    def decode_arguments(cls, saved_arguments: dict[str, Any]) -> dict[str, Any]:
        if (anchors := saved_arguments.get("anchors")) is None:
            return saved_arguments
        return saved_arguments | {"anchors": Anchors.from_saved(anchors)}

    def encode_data(self, data: Any, **roles: Any) -> Responses:
        rules = () if self.model.anchors is None else self.model.anchors.scoring_rules
        return super().encode_data(data, **roles, scoring_rules=rules)

    def align_responses(self, responses: Responses) -> Responses:
        return (
            responses
            if self.model.anchors is None
            else self.model.anchors.align_responses(responses)
        )

    def build_classes(self, responses: Responses) -> pd.Index:
        """Without `n_ranks`, known ranks give the count: their levels, or the highest number."""
        count, labels = self.class_count, responses.labels
        if self.model.n_ranks is None and labels is not None and len(labels.categories):
            count = len(labels.categories)
            if pd.api.types.is_integer_dtype(labels.categories):
                count = int(max(labels.categories.max(), 1))
            limits.require_at_most(count, limits.MAX_CLASSES, "ranks in `labels`")
        return build_numbered_classes(count, self.class_name)

    def build_class_map(self) -> FloatArray | None:
        return None if self.scale is None else self.scale.class_map

    def build_anchor_table(self, coding: Coding) -> FloatArray:
        """Return the anchors' table, (item, category, component), with zeros for the free items."""
        count = self.class_count if self.scale is None else len(self.scale.abilities)
        if self.model.anchors is None:
            return np.zeros((len(coding.items), coding.n_categories.max(), count))
        table: FloatArray = self.model.anchors.build_table(coding, self.is_continuous)
        return table

    def get_profile_coding(self, problem: Problem) -> Coding:
        """Return the items that each have a profile of their own."""
        return problem.responses.coding

    def build_measurement(self, problem: Problem, use_prior: bool) -> Submodel:
        coding = self.get_profile_coding(problem)
        anchor_table = self.build_anchor_table(coding)
        if self.has_curves:
            abilities = self.require_scale().abilities
            return CurveMeasurement(coding.n_categories, anchor_table, abilities, self.item_scales)
        smoothing = self.model.prior.smoothing or DEFAULT_SMOOTHING if use_prior else None
        return RankMeasurement(
            coding.n_categories, anchor_table, self.model.monotone, smoothing, self.rise_exponent
        )

    def build_structural(self, problem: Problem, patterns: Patterns, use_prior: bool) -> Submodel:
        if self.scale is None:
            return super().build_structural(problem, patterns, use_prior)
        return self.build_distribution(problem, patterns, use_prior)

    def build_distribution(
        self, problem: Problem, patterns: Patterns, use_prior: bool = True
    ) -> AbilityDistribution:
        scale, prior = self.require_scale(), self.model.prior
        offset = np.zeros((1 + patterns.group_design.shape[1], len(scale.abilities)))
        offset[0] = np.log(scale.weights)
        if self.adjustment is not None:
            offset[-1] = self.adjustment
        effects = population_effects.build_term_effects(scale, problem, prior, use_prior)
        if self.fixed_proportions is None:
            effects += population_effects.build_population_effects(scale, prior, use_prior)
        random_labels = self.uses_labels_in_proportions(problem)
        return AbilityDistribution(patterns, scale, offset, effects, random_labels)

    def build_pymc_table(self, measurement: Any) -> Any:
        from ordmix.models.rank.curve_pymc_graph import build_curve_table
        from ordmix.models.rank.pymc_graph import build_pymc_table

        return (build_curve_table if self.has_curves else build_pymc_table)(measurement)

    def build_pymc_logits(self, problem: Problem, structural: Any) -> Any:
        from ordmix.models.rank.curve_pymc_graph import build_distribution_logits

        if self.scale is None:
            return super().build_pymc_logits(problem, structural)
        return build_distribution_logits(structural, problem)

    def declare_measurement_variables(self, problem: Problem) -> list[Variable]:
        coding = self.get_profile_coding(problem)
        free = coding.select(item for item in coding.items if item not in self.anchored_items)
        if not self.has_curves:
            return [Variable("boundaries", (build_boundary_names(free), problem.classes))]
        terms = pd.RangeIndex(MAX_SLOPE_TERMS if free.items else 0, name="slope_term")
        curves = pd.Index(free.items, name="curve")
        gaps = build_boundary_names(free, slice(1, -1)).rename("threshold_gap")
        return [
            Variable("shared_log_slope", (terms,)),
            Variable("item_log_slope", (curves, terms)),
            Variable("mean_threshold", (curves,)),
            Variable("log_threshold_gap", (gaps,)),
        ]

    def declare_variables(self, problem: Problem) -> list[Variable]:
        if self.scale is None:
            return super().declare_variables(problem)
        structural = population_effects.declare_population_variables(problem)
        return self.declare_measurement_variables(problem) + structural

    def compute_variables(
        self, problem: Problem, mixture: Mixture, measurement: Estimate, structural: Estimate
    ) -> dict[str, FloatArray]:
        if not isinstance(distribution := mixture.structural, AbilityDistribution):
            return super().compute_variables(problem, mixture, measurement, structural)
        values, logits = distribution.get_variables(structural), structural.parameters
        if distribution.size:
            probabilities = compute_class_probabilities(logits, distribution.design)
            values |= population_effects.derive_population_variables(
                distribution, problem, values, softmax(logits[0]), probabilities
            )
        return mixture.measurement.get_variables(measurement) | values

    def find_exchangeable_classes(self, problem: Problem) -> BoolArray:
        if self.model.monotone or self.model.anchors is not None:
            return np.zeros(len(self.scale.abilities) if self.scale else self.class_count, bool)
        return problem.unlabelled_classes

    def compute_sort_key(
        self, coding: Coding, variables: dict[str, FloatArray], table: FloatArray
    ) -> FloatArray:
        expected_score: FloatArray = np.einsum("jkr,jk->r", table, coding.scores)
        return expected_score
