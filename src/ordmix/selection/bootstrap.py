"""The parametric bootstrap likelihood-ratio test of R classes against R + 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordmix.api.estimator import Estimator, estimate_problem, get_specification
from ordmix.api.fit import Fit
from ordmix.common import limits
from ordmix.common.array_types import FloatArray
from ordmix.common.exceptions import emit_warnings
from ordmix.common.formatting import format_plural
from ordmix.common.validation import check_count
from ordmix.data import Responses
from ordmix.estimation.clusters.pipeline import disable_corrections
from ordmix.estimation.folds import count_pattern_frequencies
from ordmix.estimation.options import FitOptions
from ordmix.estimation.prepare import prepare_problem
from ordmix.estimation.scoring import Scorer
from ordmix.estimation.state import FitState, get_state
from ordmix.inference.random_draws import draw_classes
from ordmix.inference.som import SOM
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification
from ordmix.parallel import run_all
from ordmix.selection.rank_counts import require_discrete_ranks

_TIE_TOLERANCE = 1e-4  # statistics this close differ only by where EM stopped


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTest:
    """Whether one more class improves the fit by more than it does by chance.

    Attributes
    ----------
    null, alternative
        The fits with R and with R + 1 classes.
    replicates
        The statistic in each data set that was drawn from `null`.
    """

    null: Fit
    alternative: Fit
    replicates: FloatArray

    @property
    def statistic(self) -> float:
        """Twice the gain in log-likelihood. A prior or equal proportions can make it negative."""
        return _compute_statistic(get_state(self.null), get_state(self.alternative))

    @property
    def p_value(self) -> float:
        """The share of data sets, the real one among them, with a statistic at least as large."""
        larger_count = np.count_nonzero(self.replicates >= self.statistic - _TIE_TOLERANCE)
        return (1 + int(larger_count)) / (1 + len(self.replicates))

    def __repr__(self) -> str:
        classes = self.null.classes
        return (
            f"Bootstrap test of {len(classes)} against {len(classes) + 1} "
            f"{format_plural(str(classes.name))}: statistic {self.statistic:,.2f}, p = "
            f"{self.p_value:.3g} ({len(self.replicates):,} replicates)"
        )


def bootstrap_test(
    model: Estimator,
    data: Any,
    *,
    n_replicates: int = 199,
    labels: Any = None,
    weights: Any = None,
    covariates: Any = None,
    method: str | SOM = "map",
    n_starts: int | None = None,
    random_seed: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> BootstrapTest:
    """Test `model` against the same model with one more class. A small p-value favours more.

    The likelihood ratio of mixtures is not chi-squared, so its distribution is simulated. Each
    replicate keeps the people's missing cells, labels and covariates, draws their answers from the
    smaller fit, and is fitted both ways exactly as the data were.

    Parameters
    ----------
    n_replicates
        The smallest possible p-value is 1 / (`n_replicates` + 1).
    weights
        Whole numbers, since each person is drawn anew. See `ordmix.select` for the rest.

    Examples
    --------
    >>> import ordmix as om
    >>> answers, _ = om.LatentRank(2).simulate(300)
    >>> om.bootstrap_test(om.LatentRank(1), answers, n_replicates=19).p_value
    0.05
    """
    specification = require_discrete_ranks(disable_corrections(get_specification(model)))
    options = FitOptions(method, n_starts, random_seed)
    options.check_method(specification)
    if specification.given_class_count is None:
        name = specification.count_argument
        raise ValueError(f"`bootstrap_test` needs a model with `{name}`, the count that it tests.")
    check_count("n_replicates", n_replicates)
    responses = specification.encode_data(
        data, labels=labels, weights=weights, covariates=covariates
    )
    models = specification, specification.with_class_count(specification.class_count + 1)
    problems = [prepare_problem(one, responses) for one in models]
    if (counted := count_pattern_frequencies(problems[0].responses, problems[0].patterns)) is None:
        raise ValueError("The bootstrap draws people, so `weights` must be whole numbers.")
    n_cells = int(problems[0].person_count) * responses.n_items
    limits.require_memory(6 * n_cells + 200 * problems[0].person_count, "The bootstrap")

    null, alternative = (
        estimate_problem(one, p, options) for one, p in zip(models, problems, strict=True)
    )
    emit_warnings(null.warnings)

    # A row for each person, so that a weight of 2 gives two independent draws.
    people = replace(problems[0].responses.take(np.repeat(*counted)), weights=None)
    problems = [problem.with_responses(people) for problem in problems]
    seeds = np.random.SeedSequence(random_seed).spawn(n_replicates)
    tasks = [
        partial(_run_replicate, null.scorer, models, problems, options, seed) for seed in seeds
    ]
    replicates = run_all(tasks, n_jobs=n_jobs, n_cells=n_cells, progress=progress)
    return BootstrapTest(Fit(null), Fit(alternative), np.array(replicates))


def simulate_responses(truth: Scorer, problem: Problem, rng: np.random.Generator) -> Responses:
    """The same people with new answers, and blanks where they had blanks."""
    patterns, people = problem.patterns, problem.responses
    prior = truth.compute_prior(patterns)[patterns.packed.groups[patterns.of_row]]
    codes = truth.draw_codes(draw_classes(prior, rng), rng)
    codes[people.codes < 0] = -1
    return replace(people, codes=np.asarray(codes, np.int8))


def _run_replicate(
    truth: Scorer,
    models: Sequence[AnySpecification],
    problems: Sequence[Problem],
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> float:
    people = simulate_responses(truth, problems[0], np.random.default_rng(seed))
    pairs = zip(models, problems, strict=True)
    return _compute_statistic(
        *(estimate_problem(model, p.with_responses(people), options) for model, p in pairs)
    )


def _compute_statistic(null: FitState, alternative: FitState) -> float:
    return 2 * (alternative.record.log_likelihood - null.record.log_likelihood)
