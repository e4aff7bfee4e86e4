"""The methods of `Result` that give the standard tables of a latent class analysis."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from ordmix.analysis import standard_tables
from ordmix.analysis.goodness_of_fit import compute_goodness_of_fit
from ordmix.api.result_base import ResultBase, copy_table
from ordmix.estimation.renaming import rename_classes


class TableMethods(ResultBase):
    """Errors, tests and criteria. Under a survey design, errors and tests are design-based."""

    def estimate_profiles(self) -> pd.DataFrame:
        """`profiles` with standard errors and 95% intervals.

        A fit's come from the delta method, with intervals that are symmetric in logits. A
        probability that maximum likelihood puts at 0 or 1 has an error of 0. A posterior has means,
        standard deviations and credible intervals.

        Returns
        -------
        DataFrame
            By (item, category, class): `estimate`, `std_error`, `lower` and `upper`.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(3).simulate(300)
        >>> LatentRank(3).fit(answers).estimate_profiles().index.names
        FrozenList(['item', 'category', 'rank'])
        """
        return copy_table(standard_tables.estimate_profiles(self._state))

    def compute_covariance(self) -> pd.DataFrame:
        """The covariance matrix of the estimates in `parameters`.

        Returns
        -------
        DataFrame
            With the index of `parameters` on both axes. It is singular, since proportions sum to 1
            and effects to 0. An estimate without a standard error has NaN.
        """
        return copy_table(standard_tables.compute_parameter_covariance(self._state))

    def compute_goodness_of_fit(
        self, n_replicates: int | None = None, *, random_seed: int | None = 0
    ) -> pd.DataFrame:
        """Test whether the model could have produced the data. A small p-value says no.

        G2 and X2 compare the frequencies of whole answer patterns, and suit a few items. M2
        compares the one- and two-way margins, and suits many. A posterior tests its MAP fit.

        Parameters
        ----------
        n_replicates
            Parametric bootstrap replicates for G2 and X2; 0 for none. By default 199 where the
            chi-square distribution does not hold, if the data are small enough: with fewer than
            10 people for each possible pattern, with covariates, and for ranks. A sparse table
            without a bootstrap has no p-value for G2 and X2, nor has a very large one whose blanks
            depend on the answers.
        random_seed
            Of the bootstrap.

        Returns
        -------
        DataFrame
            By `g2`, `x2` and `m2`: `statistic`, `df`, `p_value`, M2's `rmsea`, and the
            `n_replicates` behind the p-value.
        """
        return compute_goodness_of_fit(self._state, n_replicates, random_seed)

    def compute_information_criteria(self) -> pd.Series:
        """The criteria by which models are compared; lower is better. A posterior's are of its MAP.

        Returns
        -------
        Series
            `log_likelihood`, `n_parameters`, `aic`, `aicc`, `bic`, `adjusted_bic`, `caic` and
            `icl`. Under a survey design also `effective_n_people` (Kish's), `design_n_parameters`
            (the sum of the parameters' design effects) and Lumley and Scott's `design_aic`.
        """
        return standard_tables.compute_information_criteria(self._state)

    def rename_classes(self, mapping: Mapping[Any, Any]) -> Self:
        """Return the same result under other class names. This result is not changed.

        Parameters
        ----------
        mapping
            From current names to new ones, which are text or integers. Other classes keep theirs.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(2).simulate(300)
        >>> LatentRank(2).fit(answers).rename_classes({1: "basic", 2: "fluent"}).classes.tolist()
        ['basic', 'fluent']
        """
        return type(self)(rename_classes(self._state, mapping))
