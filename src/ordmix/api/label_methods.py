"""The members of `Result` about labels, replication and the choice of items."""

from typing import Any

import pandas as pd

from ordmix.analysis import item_selection, labelling, validation
from ordmix.api.result_base import ResultBase
from ordmix.estimation.clusters.records import LabelValidation


class LabelMethods(ResultBase):
    """A posterior's results are those of its MAP fit, but for `suggest_rows_to_label`."""

    @property
    def label_validation(self) -> LabelValidation | None:
        """Held-out results on the labelled rows: `accuracy`, `baseline`, `log_loss` and more.

        None without labels, and for ranks, which `ordmix.label_accuracy` tests. A fit that chose
        nothing by its labels computes it on first use, and does not save it.
        """
        return validation.get_label_validation(self._state)

    @property
    def stability(self) -> float | None:
        """How well the clusters replicate, from 0 to 1. From 0.8, other people give the same ones.

        It is the adjusted Rand index between the assignments of fits to two random halves of the
        people. None if every cluster has labels, and for ranks. A fit that did not need it computes
        it on first use, and does not save it.
        """
        return validation.get_stability(self._state)

    def find_suspect_labels(self, min_probability: float = 0.5) -> pd.DataFrame:
        """The labels that are probably mistakes, the most suspect first.

        Parameters
        ----------
        min_probability
            The least `error_probability` to list; 0 lists every labelled row.

        Returns
        -------
        DataFrame
            By ID: the `label`; the class `predicted` without it, and that class's `probability`;
            and `error_probability`, under an error rate that is estimated from all the labels.

        Examples
        --------
        >>> from ordmix import OrdinalMixture
        >>> answers, labels = OrdinalMixture(2).simulate(
        ...     200, cutpoints=[0], cluster_effect=[-2, 2], item_effect=[0] * 12
        ... )
        >>> labels[7] = 3 - labels[7]
        >>> OrdinalMixture().fit(answers, labels=labels).find_suspect_labels().index.tolist()
        [7]
        """
        return labelling.find_suspect_labels(self._state, min_probability)

    def suggest_rows_to_label(self, n_rows: int) -> pd.DataFrame:
        """Up to `n_rows` unlabelled rows whose labels would improve the fit most, the best first.

        First comes one clear member of each class that has no label. The rest represent the
        unlabelled rows, with more weight on those whose class is uncertain.

        Returns
        -------
        DataFrame
            By ID: the assigned `cluster` or `rank` and its `probability`, and the `alternative`
            with its `alternative_probability`.
        """
        return labelling.suggest_rows_to_label(self._state, n_rows)

    def select_items(self, n_items: int, costs: Any = None) -> pd.DataFrame:
        """Choose `n_items` items, one at a time, that together classify people best.

        For clusters with labels, the results are those of held-out labels, and each fold makes its
        own choice of items. Otherwise the items form a short form of the model, and the results are
        those expected for the fitted people when scored by the short form alone.

        Parameters
        ----------
        costs
            A positive number for each item, by name or in order. Each step then takes the item that
            adds most for its cost.

        Returns
        -------
        DataFrame
            By item, in the order of choice: the `accuracy` and `log_loss` of the items so far, and
            with `costs`, the item's `cost` and the `total_cost`.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(3).simulate(500, n_items=20)
        >>> LatentRank(3).fit(answers).select_items(5).shape
        (5, 2)
        """
        return item_selection.select_items(self._state, n_items, costs)
