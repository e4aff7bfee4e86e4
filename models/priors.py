"""The priors. MAP and sampling use the same ones; `docs/models.md` explains each."""

import math
from dataclasses import dataclass, fields
from numbers import Real


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The hyperparameters that every model has: those of the class proportions."""

    proportions: float
    covariate_effect: float = 2.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise ValueError(f"The prior's `{field.name}` must be positive, not {value!r}.")
            object.__setattr__(self, field.name, float(value))
        if self.proportions <= 1:
            raise ValueError(
                "The prior's `proportions` must be above 1, so that every class has a mode."
            )


@dataclass(frozen=True, kw_only=True)
class RankPrior(Prior):
    """The prior of `LatentRank`.

    Parameters
    ----------
    smoothing
        Pseudo-counts that hold each probability of discrete ranks off 0, and each rank off its
        neighbour: 0.5 by default. Giving it selects discrete ranks.
    proportions
        The Dirichlet concentration of estimated proportions.
    covariate_effect
        The standard deviation of a covariate's effects, per standard deviation of the covariate.
    """

    smoothing: float | None = None
    proportions: float = 5.0


@dataclass(frozen=True, kw_only=True)
class MixturePrior(Prior):
    """The prior of `OrdinalMixture`: centred normal distributions, and a Dirichlet.

    Parameters
    ----------
    cluster_effect, item_effect, interaction
        Standard deviations of the effects, in logits.
    cutpoint
        That of the mean of ordered cutpoints, or of each cutpoint where they have no order.
    log_gap
        That of the logarithm of the distance between ordered cutpoints.
    score
        That of the logarithms of the steps between the stereotype model's scores.
    smoothing
        Of nominal items, as in `ClassPrior`.
    proportions
        The Dirichlet concentration of the proportions.
    covariate_effect
        The standard deviation of a covariate's effects, per standard deviation of the covariate.
    """

    cluster_effect: float = 3.0
    item_effect: float = 3.0
    interaction: float = 2.0
    cutpoint: float = 5.0
    log_gap: float = 1.5
    score: float = 1.0
    smoothing: float = 1.0
    proportions: float = 2.0


@dataclass(frozen=True, kw_only=True)
class ClassPrior(Prior):
    """The prior of `LatentClass`: Dirichlet distributions.

    Parameters
    ----------
    smoothing
        Pseudo-answers to each item, spread evenly over its categories and the classes. They keep
        each probability above 0.
    proportions
        The Dirichlet concentration of the proportions.
    covariate_effect
        The standard deviation of a covariate's effects, per standard deviation of the covariate.
    """

    smoothing: float = 1.0
    proportions: float = 2.0
