"""`LatentClass`."""

from typing import Any

from ordmix.api.estimator import Estimator
from ordmix.estimation.clusters.pipeline import estimate_clusters
from ordmix.estimation.simulation import Simulation, simulate_people
from ordmix.models.nominal.explicit_parameters import parse_profiles
from ordmix.models.nominal.specification import ClassArguments, ClassSpecification
from ordmix.models.problem import build_numbered_classes


class LatentClass(ClassArguments, Estimator):
    """Lazarsfeld and Goodman's latent class model: free answer probabilities in every class.

    Every item is nominal, so its codes may be any numbers or words, in any order. Labelled classes
    keep their names; the others are numbered from the largest. With `method="ml"`, this is the
    model of poLCA and of Mplus's categorical LCA.

    Parameters
    ----------
    n_classes
        At least the number of distinct labels. By default it is chosen as for `OrdinalMixture`.
    unlabelled_weight, calibration, label_error, random_labels
        How labels are used, as in `OrdinalMixture`.
    prior
        An `ordmix.ClassPrior`.

    Examples
    --------
    >>> journey = {"car": [0.8, 0.1], "bus": [0.1, 0.2], "foot": [0.1, 0.7]}
    >>> profiles = dict.fromkeys(["work", "shops", "school", "sport"], journey)
    >>> answers, _ = LatentClass(2).simulate(2000, profiles=profiles, proportions=[0.7, 0.3])
    >>> LatentClass(2).fit(answers).proportions.round(1).tolist()
    [0.7, 0.3]
    """

    _specification_type = ClassSpecification
    _estimate = staticmethod(estimate_clusters)

    def simulate(
        self, n_people: int, *, profiles: Any, proportions: Any = None, random_seed: int | None = 0
    ) -> Simulation:
        """Draw people from given answer probabilities. The classes are 1..R.

        Parameters
        ----------
        profiles
            A table like a fit's `profiles`, or `{item: {category: probabilities by class}}`.
        proportions
            Of the classes; equal by default.
        """
        coding, table = parse_profiles(profiles)
        if self.n_classes not in (None, table.shape[-1]):
            raise ValueError(
                f"`profiles` has {table.shape[-1]} classes, but `n_classes` is {self.n_classes}."
            )
        classes = build_numbered_classes(table.shape[-1], "class")
        return simulate_people(coding, classes, table, proportions, n_people, random_seed)
