"""The number of classes when none is given."""

from dataclasses import replace

import numpy as np

from ordmix.common.progress import create_progress_bar
from ordmix.estimation.clusters.calibration import MIN_CLASS_SUPPORT
from ordmix.estimation.clusters.label_validation import LabelValidator
from ordmix.estimation.clusters.records import EVIDENCE_MARGIN, CountTrial
from ordmix.estimation.clusters.stability import Stability, measure_stability
from ordmix.estimation.folds import select_weighted_rows, split_patterns
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.estimation.prepare import build_problem
from ordmix.estimation.state import FitState
from ordmix.models.problem import Problem
from ordmix.models.specification import AnySpecification

MAX_CLASS_COUNT = 20
MIN_STABILITY = 0.8  # the usual ARI threshold for a good recovery
#: The threshold for a moderate one, which is enough where BIC has its minimum, since the model
#: then describes the data, and where the only alternative is a single class.
MODERATE_STABILITY = 0.65
_MAX_FAILURES = 3  # consecutive counts that neither replicate nor promise a better one
_MIN_SAMPLE_ROWS, _SAMPLE_CELLS = 5_000, 400_000  # larger data are sampled for the search


def with_class_count(
    specification: AnySpecification, problem: Problem, class_count: int
) -> tuple[AnySpecification, Problem]:
    """Return the model with `class_count` classes, and its problem on the same rows."""
    specification = specification.with_class_count(class_count)
    if len(problem.classes) == class_count:
        return specification, problem
    if problem.label_counts.any():
        return specification, build_problem(specification, problem.responses, problem.warnings)
    return specification, replace(problem, classes=specification.build_classes(problem.responses))


class CountSearch:
    """Tries counts upwards, and chooses the best by BIC among those that replicate."""

    def __init__(
        self, specification: AnySpecification, problem: Problem, options: FitOptions
    ) -> None:
        self.specification, self.options = specification, options
        self.problem = _sample_problem(problem, options.random_seed)
        self.is_sampled = self.problem is not problem
        self.states: dict[int, FitState] = {}
        self.stabilities: dict[int, Stability] = {}

    @property
    def trials(self) -> tuple[CountTrial, ...]:
        aris = {count: stability.ari for count, stability in self.stabilities.items()}
        return tuple(CountTrial(n, s.record.bic, aris.get(n)) for n, s in self.states.items())

    def choose_count(self) -> int:
        """Stop once BIC has turned, or several counts in a row have failed.

        Equally distant classes have no stable coarser grouping, but each one added gains about as
        much as the last. Slices of a continuum gain less and less: the second cut of a normal
        variable explains 27% of what the first did. So an unstable count is no failure while its
        gain holds up.
        """
        gains: list[float] = []
        failure_count, best_count = 0, 1
        with create_progress_bar("Counting", "fits", show=self.options.progress) as bar:
            self._fit_count(1)
            self.stabilities[1] = Stability(1.0, 1.0)
            for count in range(2, MAX_CLASS_COUNT + 1):
                state = self._fit_count(count)
                bar.update()
                gain = self.states[best_count].record.bic - state.record.bic
                if gain <= 0:
                    if count - best_count >= 2:
                        break
                    continue
                self.stabilities[count] = measure_stability(state, self.options.random_seed)
                holds_up = not gains or gain >= min(max(gains) / 3, 0.9 * gains[-1])
                is_failure = self.stabilities[count].ari < MIN_STABILITY and not holds_up
                failure_count, best_count = (failure_count + 1) * is_failure, count
                gains.append(gain)
                if failure_count == _MAX_FAILURES:
                    break
        is_minimum = best_count < max(self.states)
        if is_minimum and self.stabilities[best_count].ari >= MODERATE_STABILITY:
            return best_count
        aris = {count: value.ari for count, value in self.stabilities.items() if count > 1}
        if stable := [count for count, ari in aris.items() if ari >= MIN_STABILITY]:
            return max(stable)
        moderate = [count for count, ari in aris.items() if ari >= MODERATE_STABILITY]
        return max(moderate, key=aris.__getitem__, default=1)

    def _fit_count(self, count: int) -> FitState:
        options = replace(self.options, method="map", progress=False)
        if self.is_sampled:
            options = replace(options, tolerance=1e-6)
        specification, problem = with_class_count(self.specification, self.problem, count)
        self.states[count] = estimate_by_em(specification, problem, options)
        return self.states[count]


def find_further_class(state: FitState, options: FitOptions) -> float | None:
    """The share of the unlabelled rows in a class that no label names, if there is evidence of one.

    One more class must lower BIC, and held-out labelled rows must fall in it clearly less often
    than unlabelled rows do. A mere subdivision of a labelled class fails the second test.
    """
    problem = _sample_problem(state.require_problem(), options.random_seed)
    if problem.fully_labelled or problem.unlabelled_classes.any():
        return None
    options = replace(options, method="map", n_starts=3, tolerance=1e-6, progress=False)
    smaller, larger = (
        estimate_by_em(*with_class_count(state.specification, problem, count), options)
        for count in (len(problem.classes), len(problem.classes) + 1)
    )
    if larger.record.bic >= smaller.record.bic:
        return None
    with np.errstate(all="ignore"):
        validator = LabelValidator(larger, 1.0, options.random_seed)
    scale = float(validator.class_scales.max())
    size = float(larger.proportions[validator.class_scales.argmax()])
    # The binomial log-likelihood ratio of the held-out rate against the unlabelled rows' rate.
    rate = np.clip(size * (1 - scale) / (1 - size * scale), 1e-12, 1 - 1e-12)
    divergence = rate * np.log(rate / size) + (1 - rate) * np.log((1 - rate) / (1 - size))
    is_supported = (
        scale > MIN_CLASS_SUPPORT
        and validator.labels.weights.sum() * divergence > 2 * EVIDENCE_MARGIN
    )
    return scale * size if is_supported else None


def _sample_problem(problem: Problem, random_seed: int | None) -> Problem:
    """Return the problem, or one random fold of its people if it is large."""
    responses, patterns = problem.responses, problem.patterns
    fold_count = int(len(patterns) / max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS / responses.n_items))
    if fold_count < 2:
        return problem
    rng = np.random.default_rng(random_seed)
    rows, _, weights = split_patterns(responses, patterns, min(fold_count, 40), rng)[0]
    sample = select_weighted_rows(responses, rows, weights)
    sampled = problem.with_responses(sample)
    return sampled if (sampled.unlabelled_classes == problem.unlabelled_classes).all() else problem
