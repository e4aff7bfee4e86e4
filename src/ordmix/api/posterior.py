"""`Posterior` and `compare`. Importing this module imports ArviZ."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

import pandas as pd
import xarray as xr

from ordmix.analysis import elpd
from ordmix.analysis.arviz_export import build_arviz_tree
from ordmix.analysis.membership_uncertainty import compute_profile_bands, summarize_memberships
from ordmix.analysis.predictive_checks import PredictiveChecks, compute_predictive_checks
from ordmix.analysis.profiles import ProfileKind
from ordmix.api.fit import Fit
from ordmix.api.result import Result
from ordmix.common.atomic_write import PathLike
from ordmix.common.exceptions import emit_warnings
from ordmix.common.validation import check_choice, check_count
from ordmix.data.encoding.options import Absent
from ordmix.estimation.mcmc_diagnostics import Diagnostics
from ordmix.estimation.state import get_state
from ordmix.storage.posterior_netcdf import save_posterior


class Posterior(Result):
    """Draws from a model's posterior. Its tables are posterior means."""

    @classmethod
    def from_pymc(cls, pm_model: Any, idata: xr.DataTree) -> Self:
        """Build the posterior of draws that PyMC made.

        Classes that neither labels nor order identify are matched in every draw, in each variable
        that has the class dimension. R-hat, the effective sample size and divergences are checked.

        Parameters
        ----------
        pm_model
            A model from `to_pymc`, with any additions; or any model with one observed
            `ResponseMixture`, whose classes are then unordered and numbered from 1.
        idata
            The result of `pm.sample`, which is not modified. Its variables and groups are kept.

        Returns
        -------
        Posterior
            Under `class_probabilities`, the fitted rows' memberships and LOO use each row's own
            probabilities, and `predict` uses their mean.
        """
        from ordmix.estimation.pymc_exchange import import_pymc_draws

        state = import_pymc_draws(pm_model, idata)
        emit_warnings(state.warnings)
        return cls(state)

    @property
    def idata(self) -> xr.DataTree:
        """The draws, with the variables of `to_pymc`. `to_arviz` adds the other groups."""
        return self._state.require_draws().idata

    @cached_property
    def fit(self) -> Fit:
        """The MAP fit, near which the chains started."""
        return Fit(self._state.point_estimate)

    @property
    def diagnostics(self) -> Diagnostics:
        """The worst `r_hat` and `ess` of any parameter, and the number of `divergences`."""
        return self._state.require_draws().diagnostics

    @property
    def pareto_k(self) -> float | None:
        """The Pareto k of the Laplace approximation's weights, or None if NUTS made the draws."""
        return self._state.require_draws().pareto_k

    def to_arviz(
        self,
        groups: Collection[str] | None = None,
        *,
        max_draws: int | None = None,
        random_seed: int | None = 0,
    ) -> xr.DataTree:
        """Build a DataTree for ArviZ's LOO, prior sensitivity and predictive plots.

        The observed and predictive groups have `answers`, by person and item, and `total_score`
        unless every item is nominal. A row with the frequency weight n appears n times.

        Parameters
        ----------
        groups
            Which of `"log_likelihood"`, `"log_prior"`, `"prior"`, `"prior_predictive"` and
            `"posterior_predictive"` to add to `idata`. By default, all that can be computed.
        max_draws
            The most draws to keep, over all chains. By default all are kept if they need at most
            2 GB and a quarter of the memory; otherwise they are thinned, with a warning.

        Raises
        ------
        MemoryError
            If thinning by default would leave fewer than 400 draws.
        """
        return build_arviz_tree(self._state, groups, max_draws, random_seed)

    def membership_summary(
        self,
        data: Any = None,
        *,
        prob: float = 0.9,
        covariates: Any = None,
        absent: Absent = "error",
    ) -> pd.DataFrame:
        """How sure each person's class is; with `data`, for new people (see `predict`).

        Returns
        -------
        DataFrame
            The assigned class, and `p_<class>`, each class's mean probability. Of the assigned
            class: its `probability`, that probability's credible interval from `lower` to `upper`,
            and the `win_share` of draws in which it is the most probable. The membership's
            `entropy`, in nats, and `parameter_entropy`, the part that more people's data would
            remove. For ranks, `p_at_least_<rank>`. Last, `credible_set`: the fewest classes that
            together have probability `prob`.
        """
        scored = self._score_optional(data, covariates, absent)
        return summarize_memberships(self._state, scored, prob)

    def profile_bands(self, kind: ProfileKind = "category", prob: float = 0.9) -> pd.DataFrame:
        """Credible intervals of the `"category"`, `"boundary"`, `"item"` or `"test"` profiles."""
        check_choice("kind", kind, ("category", "boundary", "item", "test"))
        return compute_profile_bands(self._state, kind, prob)

    def loo(self, max_patterns: int = 4_000) -> Any:
        """PSIS leave-one-person-out cross-validation, as ArviZ's `ELPDData`.

        With more than `max_patterns` distinct answer patterns, the most influential half of that
        number and a random sample of the others get PSIS; the rest get WAIC's term, corrected by
        the sample's mean difference, and no Pareto k. The result then has `subsample_size` and
        `subsampling_se`. It is computed once, and later calls return the same object.
        """
        return elpd.compute_loo(self._state, max_patterns)

    def waic(self) -> Any:
        """WAIC on the log scale, with a term per person, as ArviZ's `ELPDData`."""
        return elpd.compute_waic(self._state)

    def predictive_checks(
        self, n_replicates: int = 200, *, prob: float = 0.9, random_seed: int | None = 0
    ) -> PredictiveChecks:
        """Total scores, category frequencies and item pairs, beside replicates from the model."""
        check_count("n_replicates", n_replicates, minimum=10)
        return compute_predictive_checks(self._state, n_replicates, prob, random_seed)

    def save(self, path: PathLike) -> None:
        """Write the draws as netCDF, for `ordmix.load` or ArviZ.

        The file holds the people's IDs and answers, which LOO needs. `fit.save` writes none.
        """
        save_posterior(self._state, path)


def compare(posteriors: Mapping[str, Posterior], criterion: str = "loo") -> pd.DataFrame:
    """ArviZ's comparison of posteriors of the same people, best first, by `"loo"` or `"waic"`."""
    check_choice("criterion", criterion, ("loo", "waic"))
    if not isinstance(posteriors, Mapping) or len(posteriors) < 2:
        raise TypeError("`compare` takes a dict of two or more posteriors, by name.")
    for name, posterior in posteriors.items():
        if not isinstance(posterior, Posterior):
            raise TypeError(f"{name!r} is not a posterior. Use `sample`, or `select` for fits.")
    states = {name: get_state(posterior) for name, posterior in posteriors.items()}
    return elpd.compare_posteriors(states, criterion)
