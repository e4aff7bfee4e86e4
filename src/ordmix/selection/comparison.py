"""`Selection`: the comparison of fitted models by a criterion, and its table."""

from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd

from ordmix.analysis.ability import get_strata
from ordmix.api.fit import Fit
from ordmix.charts.selection import CRITERIA
from ordmix.common.formatting import format_plural
from ordmix.estimation.clusters.records import EVIDENCE_MARGIN
from ordmix.estimation.state import get_state
from ordmix.selection import rank_counts
from ordmix.selection.model_names import build_model_names

_FORMATS = dict.fromkeys(["log_likelihood", *CRITERIA], "{:,.1f}") | {
    "n_parameters": "{:g}",
    "relative_entropy": "{:.3f}",
    "smallest_class": "{:.1%}",
}


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Several models fitted to the same people, and the best of them.

    Attributes
    ----------
    fits
        One for each model, in the given order.
    criterion
        The column of `table` that is minimised.
    deviances
        For cross-validation, -2 times each model's held-out log-likelihood.
    """

    fits: tuple[Fit, ...]
    criterion: str
    deviances: tuple[float, ...] = ()

    @cached_property
    def _best_index(self) -> int:
        """Of models that tie to rounding error, the first with the fewest parameters."""
        values = np.array(self._get_values(self.criterion))
        if self.criterion == "labels":
            is_supported = np.array([_has_supported_classes(fit) for fit in self.fits])
            values = np.where(is_supported | ~is_supported.any(), values, np.inf)
            is_tied = values <= values.min() + 2 * EVIDENCE_MARGIN
            values = np.where(is_tied, self._get_values("bic"), np.inf)
        tied = np.flatnonzero(values <= np.nanmin(values) + 1e-6).tolist()
        index = min(tied, key=lambda index: self.fits[index].n_parameters)
        return rank_counts.find_best_resolution([get_state(fit) for fit in self.fits], index)

    def _get_values(self, column: str) -> list[float]:
        if column == "cv":
            return list(self.deviances)
        return [_get_criterion(fit, column) for fit in self.fits]

    @property
    def best(self) -> Fit:
        """The fit with the lowest criterion."""
        return self.fits[self._best_index]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model. `smallest_class` is the share of the people expected in it."""
        names = pd.Index(build_model_names([fit.model for fit in self.fits]), name="model")
        table = pd.DataFrame({"n_classes": [len(fit.classes) for fit in self.fits]}, names)
        for column in "log_likelihood", "n_parameters", "aic", "aicc", "bic", "icl":
            table[column] = self._get_values(column)
        if self.criterion not in table:
            table[self.criterion] = self._get_values(self.criterion)
        return table.assign(
            relative_entropy=[fit.relative_entropy for fit in self.fits],
            smallest_class=[fit.distribution["expected"].min() / fit.n_people for fit in self.fits],
            converged=[fit.converged for fit in self.fits],
            best=np.arange(len(self.fits)) == self._best_index,
        )

    @property
    def note(self) -> str | None:
        """A caution if several numbers of classes were tried, and the largest was selected."""
        counts, classes = {len(fit.classes) for fit in self.fits}, self.best.classes
        if len(counts) > 1 and (strata := get_strata(get_state(self.best))):
            return (
                "Ability is continuous here, so every number of ranks fits equally well. The best "
                f"is the nearest to the {strata:.1f} levels that the test can tell apart."
            )
        if len(counts) == 1 or len(classes) < max(counts):
            return None
        return (
            f"The best model has the most {format_plural(str(classes.name))} tried, "
            f"{len(classes)}, so more might do better still."
        )

    def _format_table(self) -> tuple[str, pd.DataFrame]:
        table = self.table
        title = (
            f"Best by {CRITERIA[self.criterion]} (lower is better): {table.index[self._best_index]}"
        )
        text = {
            name: table[name].map(form.format) for name, form in _FORMATS.items() if name in table
        }
        formatted = table.assign(**text, best=np.where(table["best"], "*", "")).rename_axis(None)
        hidden_columns = ["n_classes", "converged"] if table["converged"].all() else ["n_classes"]
        return title, formatted.drop(columns=hidden_columns)

    def __repr__(self) -> str:
        title, table = self._format_table()
        return "\n\n".join(filter(None, [title, table.to_string(), self.note]))

    def _repr_html_(self) -> str:
        title, table = self._format_table()
        note = f"<p>{escape(self.note)}</p>" if self.note else ""
        return f"<div><p><b>{escape(title)}</b></p>{table.to_html(border=0)}{note}</div>"


def _get_criterion(fit: Fit, column: str) -> float:
    """Likelihood criteria are those of the fit in which unlabelled rows count in full."""
    if column == "labels":
        labels = fit.label_validation
        assert labels is not None
        return 2 * labels.n_labels * labels.log_loss
    value: float = getattr(fit, column)
    validation = get_state(fit).validation
    if validation is None or validation.full_weight_log_likelihood is None:
        return value
    factor = {"log_likelihood": 1, "n_parameters": 0}.get(column, -2)
    return value + factor * (validation.full_weight_log_likelihood - fit.log_likelihood)


def _has_supported_classes(fit: Fit) -> bool:
    """Whether each class with no label is more than a part of the labelled ones."""
    calibration = get_state(fit).scorer.calibration
    return calibration is None or not calibration.unsupported_classes.any()
