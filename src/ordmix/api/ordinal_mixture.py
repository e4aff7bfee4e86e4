"""`OrdinalMixture`."""

from typing import Any

from ordmix.api.estimator import Estimator
from ordmix.estimation.clusters.cutpoints import estimate_ordinal_mixture
from ordmix.estimation.simulation import Simulation, build_default_coding, simulate_people
from ordmix.models.ordinal.explicit_parameters import build_table_from_parameters
from ordmix.models.ordinal.specification import MixtureArguments, MixtureSpecification
from ordmix.models.problem import build_numbered_classes


class OrdinalMixture(MixtureArguments, Estimator):
    """Cui's semi-supervised mixture: clusters that shift an ordinal regression.

    With the default link, `logit P(Y <= k) = cutpoint_k - cluster_r - item_j - interaction_rj`.
    The effects, and the interaction's rows and columns, sum to zero. Under every link a larger
    effect means higher answers. Labelled clusters keep their names; the rest are sorted by effect.

    Parameters
    ----------
    n_clusters
        R in the paper; at least the number of distinct labels. By default there is one cluster for
        each label or, without labels, the best count by BIC among those that replicate.
    effects
        `"cluster * item"`, with the interaction; `"cluster + item"`; or `"cluster"`, under which
        `cutpoints="auto"` always shares them.
    link
        `"proportional-odds"`, `"stereotype"` or `"adjacent-category"`.
    cutpoints
        `"shared"` by all items, on the union of their categories; one set per `"item"`, which takes
        the place of the item effect; or `"auto"`: shared if all items have the same categories,
        except that up to a tenth of them may lack the top ones, and otherwise per item. MAP
        also turns to `"item"` if shared cutpoints expect many answers in an unused category.
    unlabelled_weight
        How much an unlabelled row counts beside a labelled one, from 0 to 1. `"auto"` lets
        cross-validation on the labelled rows choose.
    calibration
        `"auto"` corrects the memberships where held-out labels, or fits to halves of the people,
        contradict the model's certainty. None gives the model's own. With `unlabelled_weight=1`
        that is Cui's model, as `method="ml"` always is.
    label_error
        The probability that a label is wrong. Above 0, a labelled row may be assigned elsewhere.
    item_blocks
        Lists of dependent items, such as `[["Q1", "Q2"]]`, each of which counts as one item.
    prior
        An `ordmix.MixturePrior`.
    random_labels
        Whether labelled rows are a random sample, so that they inform the proportions too. In
        Cui's likelihood they do not.

    Examples
    --------
    >>> model = OrdinalMixture(2, effects="cluster")
    >>> answers, truth = model.simulate(
    ...     900, cutpoints=[-1, 1], cluster_effect=[-1.5, 1.5], item_effect=[0] * 6
    ... )
    >>> fit = model.fit(answers, labels=truth.where(truth.index < 90))
    >>> fit.parameters.loc["cluster_effect", "estimate"].round(1).tolist()
    [-1.5, 1.5]
    """

    _specification_type = MixtureSpecification
    _estimate = staticmethod(estimate_ordinal_mixture)

    def simulate(
        self,
        n_people: int,
        *,
        cutpoints: Any,
        cluster_effect: Any,
        item_effect: Any = None,
        interaction: Any = None,
        scores: Any = None,
        proportions: Any = None,
        random_seed: int | None = 0,
    ) -> Simulation:
        """Draw people from given parameters. Categories are 1..K, and clusters 1..R.

        Parameters
        ----------
        cutpoints
            K - 1 values, or a row of them for each item.
        cluster_effect, item_effect, interaction
            Shapes (cluster,), (item,) and (cluster, item). One of the last two, or the rows of
            `cutpoints`, tells how many items there are.
        scores
            The stereotype model's K scores, rising from 0 to 1.
        proportions
            Of the clusters; equal by default.
        """
        table = build_table_from_parameters(
            self, cutpoints, cluster_effect, item_effect, interaction, scores
        )
        coding = build_default_coding([table.shape[1]] * len(table), first=1)
        clusters = build_numbered_classes(table.shape[-1], "cluster")
        return simulate_people(coding, clusters, table, proportions, n_people, random_seed)
