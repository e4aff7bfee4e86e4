"""`Biclustering`."""

from typing import Any

from ordmix.api.estimator import Estimator
from ordmix.estimation.fields.pipeline import estimate_fields
from ordmix.estimation.fields.simulation import simulate_fields
from ordmix.estimation.simulation import Simulation
from ordmix.models.fields.specification import BiclusteringArguments, BiclusteringSpecification


class Biclustering(BiclusteringArguments, Estimator):
    """Shojima's Ranklustering: people fall into ranks, and items into fields that share a profile.

    `fit` estimates the fields with the rest. `sample` and `to_pymc` hold them at their MAP value.

    Parameters
    ----------
    n_ranks, n_fields
        The numbers of ranks and of fields. By default they are chosen from the data.
    monotone
        Whether every P(answer >= k) must rise with rank. If not, the ranks are unordered classes,
        numbered by their expected score.
    fields
        The fields of some or all of the items, as `{item: field}`, `{field: [items]}` or a Series.
        Any other item joins one of them, or a new field.
    ability, proportions, covariate_effects
        As in `LatentRank`. The fields are found with discrete ranks. With `ability="auto"`, MAP
        then makes the ranks bands of a continuous ability, unless the data favour discrete ones.
    prior
        An `ordmix.RankPrior`, which applies to each field's profile.
    random_labels
        Whether labelled rows are a random sample, so that they inform the proportions too.

    Examples
    --------
    >>> answers, _ = Biclustering(3, 2).simulate(400, n_items=8)
    >>> Biclustering(n_ranks=3).fit(answers).fields.tolist()
    [1, 1, 1, 1, 2, 2, 2, 2]
    """

    _specification_type = BiclusteringSpecification
    _estimate = staticmethod(estimate_fields)

    def simulate(
        self,
        n_people: int,
        *,
        n_items: int | None = None,
        n_categories: int = 2,
        proportions: Any = None,
        random_seed: int | None = 0,
    ) -> Simulation:
        """Draw people from logistic profiles. The fields are equal runs of items, easiest first.

        Parameters
        ----------
        n_items
            Five for each field by default.
        proportions
            Of the ranks; equal by default.
        """
        return simulate_fields(self, n_people, n_items, n_categories, proportions, random_seed)
