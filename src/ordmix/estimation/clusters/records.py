"""What validation found: plain records, which a `FitState` holds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.estimation.clusters.calibration import Calibration

#: Held-out log scores that differ by less than this, in nats over all rows, count as equal. It is
#: a likelihood-ratio test at about the 5% level.
EVIDENCE_MARGIN = 2.0

CANDIDATE_COLUMNS = pd.Index(["log_loss", "temperature", "weight"])
RELIABILITY_COLUMNS = pd.Index(["n_people", "stated", "observed"])


@dataclass(frozen=True, eq=False, repr=False)
class LabelAccuracy:
    """How well the answers predict the labels of people who were left out of the fit.

    Attributes
    ----------
    confusion
        People by their label and their predicted class.
    """

    confusion: pd.DataFrame
    n_folds: int

    @property
    def n_labels(self) -> float:
        """The number of labelled people who were held out."""
        return float(self.confusion.to_numpy().sum())

    @property
    def recall(self) -> pd.Series:
        """For each label, the share of its people who were predicted rightly."""
        correct_counts = np.diag(self.confusion[self.confusion.index])
        return pd.Series(correct_counts / self.confusion.sum(axis=1), name="recall")

    @property
    def accuracy(self) -> float:
        """The share of all labelled people who were predicted rightly."""
        return float((self.recall * self._label_proportions).sum(min_count=1))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall. Guessing gets one over the number of labels."""
        return float(self.recall.mean())

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the commonest label."""
        return float(self._label_proportions.max())

    @property
    def _label_proportions(self) -> pd.Series:
        return self.confusion.sum(axis=1) / self.n_labels

    def _format_headline(self) -> str:
        if not self.n_labels:
            return "No label could be held out, since no two people have the same one."
        return (
            f"{self.accuracy:.1%} of {self.n_labels:,.0f} labels were predicted in "
            f"{self.n_folds}-fold cross-validation; always guessing the commonest gets "
            f"{self.baseline:.1%}."
        )

    def __repr__(self) -> str:
        table = self.confusion.to_string(float_format="{:g}".format)
        return f"{self._format_headline()}\n\n{table}"

    def _repr_html_(self) -> str:
        headline = self._format_headline()
        table = self.confusion.to_html(float_format="{:g}".format, border=0)
        return f"<div class='tex2jax_ignore mathjax_ignore'><p>{headline}</p>{table}</div>"


@dataclass(frozen=True, eq=False, repr=False)
class LabelValidation(LabelAccuracy):
    """A fit's held-out results on its labelled rows, and what it chose from them.

    It has the members of `LabelAccuracy` too. All figures describe the labelled people's own mix of
    classes. A vague label counts as predicted if it includes the predicted class.

    Attributes
    ----------
    log_loss, baseline_log_loss
        The mean of -log P(label) for the held-out predictions, and for the labels' shares alone.
    reliability
        By band of the stated probability: `n_people`, the mean `stated` probability of the
        predicted class, and the `observed` share of right predictions.
    candidates
        By classifier: its held-out `log_loss`, its `temperature` (above 1 softens it), and its
        `weight` in the memberships.
    unlabelled_weight
        How much an unlabelled row counted in `profiles` and `parameters`.
    is_calibrated
        False if the memberships are those of the model itself.
    """

    log_loss: float
    baseline_log_loss: float
    reliability: pd.DataFrame
    candidates: pd.DataFrame
    unlabelled_weight: float
    is_calibrated: bool

    @property
    def predicts_labels(self) -> bool:
        """Whether the answers predict the labels better than their shares do, beyond chance."""
        return (self.baseline_log_loss - self.log_loss) * self.n_labels > EVIDENCE_MARGIN


class HeldOutFold(NamedTuple):
    """One fold of labelled patterns, and the classifier that was fitted without it."""

    indices: IntArray  # of the patterns of the fitted items
    weights: FloatArray
    probabilities: FloatArray  # (index, class), at the labelled rows' proportions
    calibration: Calibration  # every candidate has its own table


class CountTrial(NamedTuple):
    """One number of classes that was tried."""

    class_count: int
    bic: float
    stability: float | None  # None where BIC had already rejected the count


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation:
    """All that `estimate_clusters` checked. Every field but `folds` is saved."""

    labels: LabelValidation | None = None
    folds: tuple[HeldOutFold, ...] | None = None  # None if loaded
    full_weight_log_likelihood: float | None = None  # if unlabelled rows were weighted below 1
    stability: float | None = None
    half_agreement: float | None = None  # the share of people whom two half fits classify alike
    count_trials: tuple[CountTrial, ...] = ()
    further_class_proportion: float | None = None  # of the unlabelled rows, if there is evidence


def build_confusion_frame(counts: FloatArray, classes: pd.Index) -> pd.DataFrame:
    """Label a (class, class) array, without the rows of labels that were never held out."""
    is_tested = counts.any(axis=1)
    return pd.DataFrame(
        counts[is_tested], classes[is_tested].rename("label"), classes.rename("predicted")
    )
