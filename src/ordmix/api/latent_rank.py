"""`LatentRank`."""

from typing import Any

from ordmix.api.estimator import Estimator
from ordmix.estimation.ranks.pipeline import estimate_ranks
from ordmix.estimation.ranks.simulation import simulate_ranks
from ordmix.estimation.simulation import Simulation
from ordmix.models.rank.specification import RankArguments, RankSpecification


class LatentRank(RankArguments, Estimator):
    """Shojima's latent rank model: ordered ranks, and each person's probability of each.

    Parameters
    ----------
    n_ranks
        Q in the paper. Ranks are 1..`n_ranks`, lowest first. None chooses the number that the test
        can tell apart.
    ability
        `"continuous"` makes the ranks bands of a continuous ability, each with an equal share of
        the people. `"discrete"` is the paper's model, in which everybody in a rank is alike.
        `"auto"` is continuous unless the data favour discrete ranks, or an argument needs them.
    monotone
        Whether every P(answer >= k) must rise with rank. If not, EM fits an unordered latent class
        model and sorts it by expected score.
    proportions
        `"equal"`, as in the paper's eq. 25 and 26, or `"estimated"`, which suits skewed groups.
    anchors
        Profiles to hold fixed: a fitted model, for the items that it shares with the data; a table
        like its `profiles`; or for binary items a table of P(right) by item and rank.
    item_blocks
        Dependent items, such as the parts of one question, each block of which counts as one item:
        `"auto"` finds them, None has none, and lists of items such as `[["Q1", "Q2"]]` give them.
    prior
        An `ordmix.RankPrior`.
    random_labels
        Whether labelled rows are a random sample, so that they inform the proportions too.
    covariate_effects
        `"auto"` gives each covariate one ordered shift of the population, which never enters a
        person's rank. `"free"` is a multinomial logit for discrete ranks, which does.

    Examples
    --------
    >>> answers, truth = LatentRank(3).simulate(500, n_items=20)
    >>> fit = LatentRank(3).fit(answers)
    >>> bool((fit.assignments == truth).mean() > 0.8)
    True
    """

    _specification_type = RankSpecification
    _estimate = staticmethod(estimate_ranks)

    def simulate(
        self,
        n_people: int,
        *,
        profiles: Any = None,
        proportions: Any = None,
        n_items: int | None = None,
        n_categories: int | None = None,
        random_seed: int | None = 0,
    ) -> Simulation:
        """Draw people from given profiles, or from synthetic logistic ones.

        Parameters
        ----------
        profiles
            A table like a fit's `profiles`, or binary items' P(right) as (item, rank).
        proportions
            Of the ranks; equal by default.
        n_items, n_categories
            Of the synthetic profiles, 20 and 2 by default, if `profiles` is not given.
        """
        return simulate_ranks(
            self, n_people, profiles, proportions, n_items, n_categories, random_seed
        )
