"""The multistart search for the global optimum.

A mixture's likelihood has many local optima. Random starts find those with large basins. The others
are adjacent to a good fit, with one class removed and another split in two, so those split-merge
moves are tried too. A run is abandoned once it improves too slowly to reach the best objective, and
only the best runs are refined to convergence.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray
from ordmix.inference.em import EMRun, StoppingCriteria
from ordmix.inference.initialization import Initializer
from ordmix.inference.kernels.patterns import Patterns
from ordmix.inference.kernels.threads import get_thread_count, map_in_threads
from ordmix.inference.mixture import EMState, Mixture
from ordmix.inference.split_merge import Move, rank_moves

OBJECTIVE_TOLERANCE = 0.02  # objectives this close count as one optimum
_COARSE_STOP = StoppingCriteria(tolerance=2e-3, max_passes=400)  # for comparing runs
_REFINEMENT_MARGIN = 0.3  # a coarsely converged run this close to the best may still exceed it
_N_BEST_RUNS = 4
_RANKED_MOVES = 8  # from each optimum
_MIN_THREADED_LOOKUPS = 400_000  # by class: 0.2 ms in each pass, beside 0.05 ms that hold the GIL
_SUBSAMPLE_SIZE = 40_000  # with over twice as many patterns, the search runs on this many

#: The kind of a start, and the function that builds its counts.
type _Start = tuple[str, Callable[[np.random.Generator], FloatArray]]


class SearchBudget(NamedTuple):
    """Limits on the numbers of starts and of split-merge moves."""

    min_starts: int
    max_starts: int
    required_hits: int  # no further start once this many have reached the best objective
    cheap_moves: int  # up to this many possible moves, all are tried unless every start agreed
    max_moves: int
    n_move_origins: int  # how many of the best optima the moves start from
    always_moves: bool = False  # whether unordered classes get all moves even if the starts agree


#: A prior removes most local optima, so maximum likelihood needs the larger budget.
MAP_BUDGET = SearchBudget(
    min_starts=7, max_starts=20, required_hits=7, cheap_moves=30, max_moves=100, n_move_origins=1
)
ML_BUDGET = SearchBudget(
    min_starts=24,
    max_starts=300,
    required_hits=16,
    cheap_moves=400,
    max_moves=400,
    n_move_origins=3,
    always_moves=True,
)


class RunRecord(NamedTuple):
    """The result of one start."""

    kind: str  # "first", "tail", "random" or "move"
    objective: float
    passes: int
    outcome: str


class SearchResult(NamedTuple):
    best: EMRun
    runs: list[RunRecord]
    alternative_modes: list[EMState]  # the next best optima


def search_optimum(
    build_mixture: Callable[[Patterns], Mixture],
    mixture: Mixture,
    budget: SearchBudget | None,
    stop: StoppingCriteria,
    seed: int | None,
    report_progress: Callable[[], object],
    search_type: type[MultistartSearch] | None = None,
) -> SearchResult:
    """Find the best optimum; with no `budget`, the one reached from the deterministic start.

    `build_mixture` returns the same model on other patterns. `search_type` is a subclass for a
    model that has starts or moves of its own.
    """
    search_type, rng = search_type or MultistartSearch, np.random.default_rng(seed)
    if budget is None:
        search = search_type(mixture, stop, rng, report_progress)
        best = search.create_run("first", search.initializer.initialize_by_score())
        return SearchResult(best.run_to_convergence(stop), [record_run("first", best)], [])

    is_large = len(mixture.patterns) > 2 * _SUBSAMPLE_SIZE
    searched = build_mixture(_subsample_patterns(mixture.patterns, rng)) if is_large else mixture
    coarse_stop = _COARSE_STOP._replace(max_passes=min(_COARSE_STOP.max_passes, stop.max_passes))
    search = search_type(searched, coarse_stop, rng, report_progress)
    search.run_search(budget)
    best_runs, margin = search.best_runs, _REFINEMENT_MARGIN
    if is_large:
        best_runs, margin = [create_run_from_state(run.state, mixture) for run in best_runs], np.inf
    best = best_runs[0].run_to_convergence(stop)
    for run in best_runs[1:]:
        is_close = run.objective > best.objective - margin
        if is_close and run.run_iterations(stop, best.objective).objective > best.objective:
            best = run.run_to_convergence(stop)
        report_progress()
    modes = [run.state for run in best_runs if _is_distinct(best.state, run.state)]
    return SearchResult(best, search.records, modes)


def record_run(kind: str, run: EMRun) -> RunRecord:
    return RunRecord(kind, run.objective, run.passes, run.outcome)


class MultistartSearch:
    """Keeps a record of every run, and the best few distinct runs."""

    def __init__(
        self,
        mixture: Mixture,
        stop: StoppingCriteria,
        rng: np.random.Generator,
        report_progress: Callable[[], object],
    ) -> None:
        self.mixture, self.stop, self.rng = mixture, stop, rng
        self.initializer, self.report_progress = Initializer(mixture), report_progress
        self.records: list[RunRecord] = []
        self.best_runs: list[EMRun] = []
        self.reference: EMState | None = None  # the best state, but for negligible improvements

    def run_search(self, budget: SearchBudget) -> None:
        self.run_starts(budget)
        self.run_moves(budget)

    def run_starts(self, budget: SearchBudget) -> None:
        initializer = self.initializer
        self.run_start("first", initializer.initialize_by_score())
        starts: list[_Start] = []
        if self.mixture.structural.size and budget.max_starts > 3:
            starts.append(("tail", lambda _: initializer.initialize_extreme_class(0)))
            starts.append(("tail", lambda _: initializer.initialize_extreme_class(-1)))
        # With many classes, moves repair a poor start for less than a good start costs.
        max_starts = budget.max_starts if self._has_all_moves(budget) else budget.min_starts
        starts += [("random", initializer.initialize_randomly)] * (max_starts - 1 - len(starts))

        def is_done() -> bool:
            has_minimum = len(self.records) >= budget.min_starts
            return has_minimum and self._count_hits() >= budget.required_hits

        self._run_until(starts, is_done)

    def run_moves(self, budget: SearchBudget) -> None:
        """Try moves from the best optimum, and again from each better one that they find."""
        max_runs, explored_objectives = len(self.records) + budget.max_moves, [-np.inf]
        has_consensus = self._has_consensus(budget)
        while len(self.records) < max_runs:
            origins = [
                run.state
                for run in self.best_runs[: budget.n_move_origins]
                if min(abs(run.objective - o) for o in explored_objectives) > OBJECTIVE_TOLERANCE
            ]
            if not origins:
                return
            explored_objectives.append(origins[0].objective)
            moves = self._list_moves(origins[0], budget, has_consensus)
            self._run_moves_from(origins[0], moves[: max_runs - len(self.records)])

    def create_run(self, kind: str, counts: FloatArray) -> EMRun:
        # The first M-step has one solution, and reaches it sooner from a fitted estimate.
        measurement = (self.reference or self.initializer).measurement
        return EMRun(self.mixture, counts, measurement, self.initializer.structural)

    def run_start(self, kind: str, counts: FloatArray) -> None:
        self.add_run(kind, self._execute_run(kind, counts))

    def add_run(self, kind: str, run: EMRun) -> None:
        self.records.append(record_run(kind, run))
        ranked = sorted([*self.best_runs, run], key=lambda run: -run.objective)
        distinct = [b for a, b in pairwise(ranked) if _is_distinct(a.state, b.state)]
        self.best_runs = [ranked[0], *distinct][:_N_BEST_RUNS]
        if not run.objective <= self._get_reference_objective() + OBJECTIVE_TOLERANCE / 4:
            self.reference = ranked[0].state
        self.report_progress()

    def _list_moves(self, origin: EMState, budget: SearchBudget, has_consensus: bool) -> list[Move]:
        """List the ranked moves, then the others in random order: all, some or none of them."""
        initializer, ranked = self.initializer, []
        if not self.mixture.ordered:
            count = min(initializer.n_classes, _RANKED_MOVES)
            ranked = rank_moves(self.mixture.patterns, origin, initializer.scores, count)
        if has_consensus:
            return ranked
        others = [initializer.moves[i] for i in self.rng.permutation(len(initializer.moves))]
        if self._has_all_moves(budget):
            return ranked + others
        return ranked + [move._replace(tilt=None) for move in ranked] + others[:_RANKED_MOVES]

    def _run_moves_from(self, origin: EMState, moves: list[Move]) -> None:
        initialize = partial(self.initializer.initialize_split_merge, origin)
        threshold = self.best_runs[0].objective + OBJECTIVE_TOLERANCE
        starts: list[_Start] = [("move", partial(initialize, move)) for move in moves]
        self._run_until(starts, lambda: self.best_runs[0].objective > threshold)

    def _run_until(self, starts: list[_Start], is_done: Callable[[], bool]) -> None:
        """Run `starts` in order until `is_done`, with the same results on any number of threads.

        Threads run the next starts ahead. A result is discarded if an earlier start has meanwhile
        changed `reference`, the only state of the search that a run reads.
        """
        seed, index = int(self.rng.integers(2**63)), 0
        batch_size = get_thread_count() if self._is_worth_threads() else 1

        def execute_start(start_index: int) -> EMRun:
            kind, initialize = starts[start_index]
            return self._execute_run(kind, initialize(np.random.default_rng([seed, start_index])))

        while index < len(starts) and not is_done():
            reference, batch = self.reference, range(index, min(index + batch_size, len(starts)))
            for run in map_in_threads(execute_start, batch):
                if self.reference is not reference or is_done():
                    break
                self.add_run(starts[index][0], run)
                index += 1

    def _execute_run(self, kind: str, counts: FloatArray) -> EMRun:
        run, best_objective = self.create_run(kind, counts), self._get_reference_objective()
        return run.run_iterations(self.stop, best_objective, OBJECTIVE_TOLERANCE / 2)

    def _get_reference_objective(self) -> float:
        return -np.inf if self.reference is None else self.reference.objective

    def _is_worth_threads(self) -> bool:
        lookup_count = len(self.mixture.patterns.packed.cells) * max(self.initializer.n_classes, 4)
        return lookup_count >= _MIN_THREADED_LOOKUPS

    def _has_all_moves(self, budget: SearchBudget) -> bool:
        """Return whether every move may be tried. Ordered classes have no ranking of moves."""
        return self.mixture.ordered or len(self.initializer.moves) <= budget.cheap_moves

    def _has_consensus(self, budget: SearchBudget) -> bool:
        """Return whether enough starts reached the best objective to skip the random moves."""
        if budget.always_moves and not self.mixture.ordered:
            return False
        is_cheap = len(self.initializer.moves) <= budget.cheap_moves
        return self._count_hits() >= len(self.records) * (1.0 if is_cheap else 0.5)

    def _count_hits(self) -> int:
        threshold = self.best_runs[0].objective - OBJECTIVE_TOLERANCE
        return sum(record.objective > threshold for record in self.records)


def _is_distinct(first: EMState, second: EMState) -> bool:
    """Return whether two states are different optima, up to a permutation of their classes."""
    if abs(first.objective - second.objective) > OBJECTIVE_TOLERANCE:
        return True
    return bool(
        np.abs(np.sort(first.measurement.table) - np.sort(second.measurement.table)).max() > 0.2
    )


def _subsample_patterns(patterns: Patterns, rng: np.random.Generator) -> Patterns:
    """Sample the labelled and the unlabelled patterns separately, preserving their weight ratio."""
    labels, weights = patterns.labels, patterns.weights.copy()
    samples = []
    for stratum in (np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)):
        if len(stratum) > _SUBSAMPLE_SIZE:
            weights[stratum] *= len(stratum) / _SUBSAMPLE_SIZE
            stratum = rng.choice(stratum, _SUBSAMPLE_SIZE, replace=False)
        samples.append(stratum)
    rows = np.concatenate(samples)
    return patterns.take_patterns(rows, weights[rows] * len(rows) / len(patterns))


def create_run_from_state(state: EMState, mixture: Mixture) -> EMRun:
    """Start a run on the patterns of `mixture` from an optimum on other patterns."""
    structural = mixture.structural.compute_density(
        mixture.structural.compute_coordinates(state.structural), False
    ).estimate
    return EMRun(
        mixture, mixture.e_step(state.measurement, structural).counts, state.measurement, structural
    )
