"""`Result`, the members that a point fit and a posterior have in common."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from ordmix.analysis import classification, fit_indices, profiles, scale
from ordmix.analysis.dependence import compute_local_dependence
from ordmix.analysis.distances import build_distance_table, find_nearest_classes
from ordmix.analysis.distractors import build_distractor_table
from ordmix.analysis.drift import compute_anchor_drift
from ordmix.analysis.fields import build_field_table
from ordmix.analysis.findings import Findings, collect_findings
from ordmix.analysis.items import build_item_table
from ordmix.analysis.parameters import summarize_parameters
from ordmix.analysis.people import assemble_person_table
from ordmix.analysis.summary import Summary, build_summary
from ordmix.api.label_methods import LabelMethods
from ordmix.api.page_methods import PageMethods
from ordmix.api.result_base import copy_table
from ordmix.api.study_methods import StudyMethods
from ordmix.api.table_methods import TableMethods
from ordmix.common.exceptions import OrdmixWarning
from ordmix.data import Coding, Responses
from ordmix.data.encoding.options import Absent
from ordmix.estimation.simulation import Simulation, simulate_from_fit


class Result(TableMethods, StudyMethods, PageMethods, LabelMethods):
    """A model with values for its parameters. A posterior's tables are posterior means.

    Every table uses the answered cells only, and counts a row as often as its weight.
    """

    @property
    def model(self) -> Any:
        """The model that was fitted."""
        return self._state.specification.model

    @property
    def warnings(self) -> tuple[OrdmixWarning, ...]:
        """Every warning that the fit gave."""
        return self._state.warnings

    @property
    def classes(self) -> pd.Index:
        """Ranks 1..R, lowest first, or the clusters' names."""
        return self._state.classes

    @property
    def coding(self) -> Coding:
        """The fitted items, their categories, and the rules that encode new answers."""
        return self._state.coding

    @property
    def responses(self) -> Responses:
        """The fitted answers, without the items that told nothing."""
        return self._state.responses

    @property
    def ability(self) -> str | None:
        """`"continuous"` if the ranks are bands of an ability, `"discrete"`, or else None."""
        if not self._state.specification.has_ordered_classes:
            return None
        scale = self._state.scorer.scale
        return "continuous" if scale is not None and scale.is_continuous else "discrete"

    @property
    def item_blocks(self) -> list[list[Hashable]]:
        """The blocks of dependent items, each of which was fitted as one item."""
        design = self._state.scorer.item_design
        return [] if design is None else list(map(list, design.block_names))

    # People

    @property
    def membership(self) -> pd.DataFrame:
        """Person x class probabilities (Shojima's eq. 25, 26); NaN for a row with no answers."""
        return pd.DataFrame(self._state.scored.membership, self.responses.ids, self.classes)

    @property
    def assignments(self) -> pd.Series:
        """The most probable class; the lowest on a tie; missing for a row with no answers."""
        return classification.get_assignments(self._state)

    def confident_assignments(self, threshold: float = 0.9) -> pd.Series:
        """`assignments`, missing where their probability is lower: `labels` for another fit."""
        if not 0 <= threshold <= 1:
            raise ValueError(f"`threshold` must be a probability, not {threshold!r}.")
        return self.assignments.where(self.membership.max(axis=1).to_numpy() >= threshold)

    def predict(
        self, data: Any, *, labels: Any = None, covariates: Any = None, absent: Absent = "error"
    ) -> pd.DataFrame:
        """The memberships of new people. `person_table(data)` has their classes too.

        Items match by name, and so do covariates unless their values are given. Known classes
        count only if `labels` is given here. `absent="missing"` treats the items that `data`
        lacks as not shown.
        """
        scored = self._state.scorer.score_data(
            data, labels=labels, covariates=covariates, absent=absent
        )
        return pd.DataFrame(scored.membership, scored.responses.ids, self.classes)

    def score(
        self, data: Any, *, labels: Any = None, covariates: Any = None, absent: Absent = "error"
    ) -> pd.Series:
        """Each new person's log-likelihood, with the class summed out. See `predict`."""
        scored = self._state.scorer.score_data(
            data, labels=labels, covariates=covariates, absent=absent
        )
        values = scored.scores.log_likelihood[scored.patterns.of_row]
        values[scored.responses.n_answered == 0] = 0.0
        return pd.Series(values, scored.responses.ids, name="log_likelihood")

    def person_table(
        self, data: Any = None, *, covariates: Any = None, absent: Absent = "error"
    ) -> pd.DataFrame:
        """A row for each fitted person, or for each new one in `data` (see `predict`).

        Returns
        -------
        DataFrame
            `rank` or `cluster`; the memberships `p_<class>`; the assigned class's `probability`;
            for ranks `rank_up_odds` and `rank_down_odds`, the next rank's probability over that;
            `total_score`; `n_answered`; `person_fit`, standard normal under the model and negative
            for an unlikely pattern; `unlikely_pattern`, which chance raises for about 5% of
            people; `few_answers`; `labelled`, if any labels were given; and for ranks
            `expected_rank` and `p_at_least_<rank>`. `keep_columns` come first. A posterior adds the
            other columns of `membership_summary`.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(3).simulate(300)
        >>> LatentRank(3).fit(answers).person_table().columns[:5].tolist()
        ['rank', 'p_1', 'p_2', 'p_3', 'probability']
        """
        return assemble_person_table(self._state, self._score_optional(data, covariates, absent))

    def distances(self, data: Any = None, *, absent: Absent = "error") -> pd.DataFrame:
        """Person x class squared distances per answered item: Shojima's RMP-ED2, eq. 29 and 30.

        A graded item counts the mean over its boundaries, as in eq. 3.
        """
        return build_distance_table(self._state, self._encode_optional(data, absent))

    def distance_ranks(self, data: Any = None, *, absent: Absent = "error") -> pd.Series:
        """The nearest class by `distances` (Shojima's eq. 1 and 3); the lowest on a tie."""
        return find_nearest_classes(self._state, self._encode_optional(data, absent))

    def simulate(self, n_people: int, *, random_seed: int | None = 0) -> Simulation:
        """Draw new people from the fitted proportions and profiles."""
        return simulate_from_fit(self._state, n_people, random_seed)

    # Classes

    @property
    def proportions(self) -> pd.Series:
        """The share of each class in the population, averaged over any covariates."""
        return classification.get_proportions(self._state)

    @property
    def distribution(self) -> pd.DataFrame:
        """People by class: `assigned` to it, and `expected` in it (Shojima's eq. 28).

        These are the latent rank distribution and the rank membership distribution.
        """
        return classification.build_distribution_table(self._state)

    @property
    def classification_table(self) -> pd.DataFrame:
        """The expected number of unlabelled people by true class and assigned class."""
        return classification.build_classification_table(self._state)

    @property
    def accuracy(self) -> float:
        """The share of unlabelled people whom the model expects to have assigned rightly."""
        return self._state.classification.accuracy

    @property
    def relative_entropy(self) -> float:
        """1 when every membership is certain, 0 when none tells anything."""
        return self._state.classification.relative_entropy

    @property
    def profiles(self) -> pd.DataFrame:
        """P(answer = category | class): the category reference profiles, Shojima's eq. 8."""
        return profiles.build_profile_frame(self._state, "category")

    @property
    def boundary_profiles(self) -> pd.DataFrame:
        """P(answer is this category or above | class), for each category but the lowest."""
        return profiles.build_profile_frame(self._state, "boundary")

    @property
    def item_profiles(self) -> pd.DataFrame:
        """Each item's expected score by class; for a 0/1 item, its item reference profile."""
        return profiles.build_profile_frame(self._state, "item")

    @property
    def test_profile(self) -> pd.Series:
        """The expected total score by class: the test reference profile."""
        return profiles.compute_test_profile(self._state)

    @property
    def parameters(self) -> pd.DataFrame:
        """Estimates by (parameter, level), with standard errors and 95% intervals.

        A fit's come from the observed information of the marginal likelihood (for MAP, with the
        prior's), jointly for all parameters. An unidentified one gets none, and a warning. A
        posterior has means, standard deviations and credible intervals.
        """
        return copy_table(summarize_parameters(self._state))

    # Items

    def item_table(self) -> pd.DataFrame:
        """A row for each item. A loaded fit has only the columns that need no people.

        Returns
        -------
        DataFrame
            `n_answered`; `classical_difficulty`, the mean score from 0 to 1, so higher is easier;
            `item_rest_correlation`; the expected scores `expected_<class>`; for ranks the profile
            indices `steepest_rank` (Alpha), `steepest_rise` (A), `halfway_rank` (Beta),
            `halfway_score` (B), `share_falling` (Gamma) and `total_fall` (C), and
            `discrimination`, in logits per standard deviation of ability; `misfit`, the root
            mean square gap between answers and profile; `looks_reversed`, which chance raises for
            about 1% of the items that are unrelated to the rest; and with a key, `suggested_key`.
        """
        return build_item_table(self._state).copy()

    def local_dependence(self) -> pd.DataFrame:
        """The pairs of items that anyone answered together, the most dependent first.

        Returns
        -------
        DataFrame
            By (`item_a`, `item_b`): `n_answered`, the `residual_correlation` within classes, its
            `z` and `p_value`, and `flagged`: at least 0.1 in size, and so significant that at
            most 5% of clean tests have any flag. Very large data are sampled.
        """
        return compute_local_dependence(self._state).copy()

    def distractors(self) -> pd.DataFrame:
        """By (item, option), for answers that were scored by a key.

        Returns
        -------
        DataFrame
            `is_key`, `n_chosen`, the `share` among those who chose any option, the
            `rest_correlation` of choosing it, and `share_<class>`.
        """
        return build_distractor_table(self._state)

    def anchor_drift(self, n_anchor_people: float | None = None) -> pd.DataFrame:
        """The anchored items, the worst first; no rows if there are none.

        Parameters
        ----------
        n_anchor_people
            The number of people from whom the anchors were estimated. By default each item's own
            count in the anchors' fit or, for anchors given as a table, as many as answered it now.

        Returns
        -------
        DataFrame
            `n_answered`; the `expected` and `observed` mean score from 0 to 1; their difference
            `drift`, positive if the item got easier; `tilt`, the gain in its rise per rank;
            `misfit`; `p_value`; and `flagged`, so that about 5% of equatings with sound anchors
            have any flag. `expected` allows for a change that the anchors share.
        """
        return compute_anchor_drift(self._state, n_anchor_people)

    def fit_indices(self) -> pd.DataFrame:
        """The textbook's chi-squares, NFI, RFI, IFI, TLI, CFI and RMSEA of each item."""
        return fit_indices.compute_item_indices(self._state)

    # Fields: each is None unless the model is a `Biclustering`

    @property
    def fields(self) -> pd.Series | None:
        """Each item's field."""
        return self._state.specification.item_fields

    @property
    def field_membership(self) -> pd.DataFrame | None:
        """Item x field probabilities, from refitting the fields to resampled people."""
        return build_field_table(self._state, "membership")

    @property
    def field_profiles(self) -> pd.DataFrame | None:
        """The expected score of each field's items by rank: the field reference profiles."""
        return build_field_table(self._state, "profiles")

    @property
    def field_selection(self) -> pd.DataFrame | None:
        """The `criterion` of each (`n_ranks`, `n_fields`) that was compared, the best first."""
        return build_field_table(self._state, "selection")

    # The test

    def overall_fit(self) -> pd.Series:
        """`fit_indices` for the whole test. They describe, and can look poor for a true model.

        To test the model, use `compute_goodness_of_fit`; to compare models, `bic`.
        """
        return fit_indices.compute_overall_indices(self._state)

    @property
    def alignment(self) -> scale.Alignment:
        """Whether the expected score never falls with rank: `weak` in total, `strong` by item."""
        return scale.compute_alignment(self._state)

    def score_by_class(self) -> pd.DataFrame:
        """The number of people by total score and assigned class."""
        return scale.count_scores_by_class(self._state)

    @property
    def rank_correlation(self) -> float:
        """Spearman's correlation of the total score with the assigned class's position."""
        return scale.compute_rank_correlation(self.score_by_class())

    # Output

    def findings(self) -> Findings:
        """What the tables show that needs attention, in plain sentences, most important first."""
        return collect_findings(self._state)

    def summary(self) -> Summary:
        """A printable overview."""
        return build_summary(self._state)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.model!r} to {len(self.coding.items):,} items>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
