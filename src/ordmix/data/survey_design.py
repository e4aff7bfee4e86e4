"""The design of a complex survey."""

from dataclasses import dataclass, replace
from typing import Self

from ordmix.common.array_types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """How the rows were sampled.

    Attributes
    ----------
    strata, psu
        Shape (N,): the index of each row's stratum and primary sampling unit, from 0. The same
        `psu` index in two strata means two units.
    replicate_weights
        Shape (N, R): full replicate weights, on the scale of `Responses.weights`.
    replicate_scale
        The factor of the replicates' sum of squared deviations in a variance, if the user gave it.
    """

    strata: IntArray | None = None
    psu: IntArray | None = None
    replicate_weights: FloatArray | None = None
    replicate_scale: float | None = None

    def take(self, rows: IntArray) -> Self:
        """Return the design of some of the rows."""
        return replace(
            self,
            strata=None if self.strata is None else self.strata[rows],
            psu=None if self.psu is None else self.psu[rows],
            replicate_weights=(
                None if self.replicate_weights is None else self.replicate_weights[rows]
            ),
        )

    def scale_weights(self, factor: float) -> Self:
        """Return the design with its replicate weights multiplied by `factor`."""
        if self.replicate_weights is None:
            return self
        return replace(self, replicate_weights=self.replicate_weights * factor)
