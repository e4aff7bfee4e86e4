"""`Fit`."""

import pandas as pd

from ordmix.api.result import Result
from ordmix.common.atomic_write import PathLike
from ordmix.storage.fit_json import save_fit


class Fit(Result):
    """A model fitted by EM, the SOM or GTM."""

    @property
    def method(self) -> str:
        """`"map"`, `"ml"`, `"som"` or `"gtm"`."""
        return self._state.record.method

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood at the returned parameters, without the prior."""
        return self._state.record.log_likelihood

    @property
    def objective(self) -> float:
        """What EM maximised: the log-likelihood plus, for MAP, the log prior."""
        return self._state.record.objective

    @property
    def n_parameters(self) -> float:
        """The free parameters. An order constraint removes none; GTM counts its filter's trace."""
        return self._state.record.parameter_count

    @property
    def n_people(self) -> float:
        """The total weight of the rows that have an answer: BIC's n."""
        return self._state.record.person_count

    @property
    def converged(self) -> bool:
        """Whether the best run ended by its stopping rule, and not at the iteration limit."""
        return self._state.record.converged

    @property
    def stop_reason(self) -> str:
        """`"converged"`, `"iteration limit"`, or for the SOM `"schedule complete"`."""
        return self._state.record.stop_reason

    @property
    def history(self) -> tuple[float, ...]:
        """The objective after each step of the best run."""
        return self._state.record.history

    @property
    def starts(self) -> pd.DataFrame:
        """Every run of the search. On very large data the search runs on a sample."""
        columns = ["kind", "objective", "passes", "outcome"]
        return pd.DataFrame(self._state.record.runs, columns=columns).rename_axis("run")

    @property
    def n_reached(self) -> int:
        """How many of the search's runs reached the best optimum."""
        return self._state.record.best_run_count

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return self._state.record.aic

    @property
    def aicc(self) -> float:
        """AIC with its small-sample correction; infinite if there are too few people."""
        return self._state.record.aicc

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return self._state.record.bic

    @property
    def adjusted_bic(self) -> float:
        """Sclove's sample-size-adjusted BIC, with (n + 2) / 24 in place of n."""
        return self._state.record.adjusted_bic

    @property
    def caic(self) -> float:
        """Bozdogan's consistent AIC: BIC plus the number of parameters."""
        return self._state.record.caic

    @property
    def icl(self) -> float:
        """BIC plus twice the entropy of the memberships."""
        return self._state.icl

    def save(self, path: PathLike) -> None:
        """Write the model, and none of its people, as JSON for `ordmix.load`."""
        save_fit(self._state, path)
