"""The members of `Result` that relate the classes to groups, covariates, outcomes and time."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from ordmix.analysis.groups import compare_groups
from ordmix.analysis.invariance import check_invariance
from ordmix.analysis.outcomes import estimate_outcome
from ordmix.analysis.regression import regress_membership
from ordmix.analysis.transitions import estimate_transitions
from ordmix.api.result_base import ResultBase
from ordmix.data.encoding.options import Absent


class StudyMethods(ResultBase):
    """Second-step analyses. The classes stay as they were fitted.

    Standard errors carry the uncertainty of the fit, and follow its weights and survey design. A
    row with a missing value is left out of that analysis alone, with a `DataWarning`, and counted
    in the table's ``attrs["n_excluded"]``.
    """

    def compare_groups(self, groups: Any) -> pd.DataFrame:
        """Estimate each group's class shares, without shrinking them towards the overall shares.

        Parameters
        ----------
        groups
            The name of a kept column, or a value for each row, matched as `labels` are.

        Returns
        -------
        DataFrame
            By (group, class): `estimate`, `std_error`, the 95% interval `lower` to `upper`, and
            the group's `n_people`.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(2).simulate(400)
        >>> shares = LatentRank(2).fit(answers).compare_groups(["north", "south"] * 200)
        >>> shares.loc["north", "estimate"].sum().round(6).item()
        1.0
        """
        return compare_groups(self._state, groups)

    def check_invariance(self, groups: Any) -> pd.DataFrame:
        """Test whether people of the same class answer each item alike in every group.

        `ordmix.split_items` gives a fit in which the flagged items differ by group.

        Parameters
        ----------
        groups
            As in `compare_groups`.

        Returns
        -------
        DataFrame
            By item: `effect_size`, the difference between two groups in the item's expected score
            as a fraction of its range, less sampling noise (with more groups, its root mean
            square); `p_value`, which combines `uniform_p_value` (a shift in all classes) and
            `nonuniform_p_value`; `flagged`, so that about 5% of data sets with invariant items
            have any flag; the `highest_group` on an ordinal item; and `n_answered`.
        """
        return check_invariance(self._state, groups)

    def regress_membership(
        self,
        covariates: Any,
        reference: Hashable | None = None,
        *,
        interactions: Sequence[Sequence[Hashable] | str] = (),
    ) -> pd.DataFrame:
        """Estimate how covariates change the odds of each class, by Bakk and Kuha's two steps.

        Ranks get one ordered shift for each term. Other classes get a multinomial logit.

        Parameters
        ----------
        covariates
            Names of kept columns, or a table of values. Numbers enter linearly; words and
            Categoricals get a term for each level but the first.
        reference
            The class against which odds are stated. By default the first.
        interactions
            Products of covariates, each as ``"age:sex"`` or ``("age", "sex")``.

        Returns
        -------
        DataFrame
            By (class, term): the odds ratio's `estimate`, `std_error`, `lower` and `upper`; its
            `p_value`; `log_odds` and `log_odds_std_error`; and `wald_statistic`, `wald_df` and
            `wald_p_value`, which test the term's covariate or interaction over all its levels
            and all classes. The term ``"intercept"`` holds the odds where every term is 0.
        """
        return regress_membership(self._state, covariates, reference, interactions)

    def estimate_outcome(self, outcome: Any, *, categorical: bool | None = None) -> pd.DataFrame:
        """Estimate an outcome by class, free of classification bias, by the BCH method.

        Parameters
        ----------
        outcome
            The name of a kept column, or a value for each row, matched as `labels` are.
        categorical
            Whether its values are categories. By default, unless they are numbers.

        Returns
        -------
        DataFrame
            The mean by class, or the shares by (class, level): `estimate`, `std_error`, `lower`
            and `upper`. In every row, `wald_statistic`, `wald_df` and `wald_p_value` test that
            the outcome is the same in all classes.
        """
        return estimate_outcome(self._state, outcome, categorical)

    def estimate_transitions(
        self, waves: Sequence[Any] | Mapping[Any, Any], *, absent: Absent = "error"
    ) -> pd.DataFrame:
        """Estimate how people move between classes over time, free of classification error.

        Parameters
        ----------
        waves
            Two or more data sets in time order, the first wave included, or a dict of them by
            name. People match by ID, and may be missing from any wave.
        absent
            ``"missing"`` treats the items that a wave lacks as not shown.

        Returns
        -------
        DataFrame
            By (wave, from_class, to_class), where `wave` is the later of two consecutive waves,
            numbered from 1: `estimate`, `std_error`, `lower` and `upper` of the probability of
            `to_class` given `from_class`, and the `from_share` of people in `from_class`. For the
            whole step: the share of `movers`, from `movers_lower` to `movers_upper`;
            `change_p_value`, which tests that nobody changed; and the `n_people` in both waves.
            Unless that p-value is under 0.01, `estimate` and `movers` say that nobody moved. The
            intervals and `unrestricted_estimate` never assume that.
        """
        return estimate_transitions(self._state, waves, absent)
