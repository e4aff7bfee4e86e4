"""The multistart search, with moves that reassign items to fields.

EM moves an item only if another field's present profile fits it better. That misses a move that
pays off once the profiles and the ranks have adapted, and it never replaces a whole field. So
partitions near the best one are ranked by their score on its counts, and each starts a run of EM.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.em import EMRun
from ordmix.inference.kernels.e_step import split_counts
from ordmix.inference.mixture import EMState
from ordmix.inference.multistart import OBJECTIVE_TOLERANCE, MultistartSearch, SearchBudget
from ordmix.models.fields.measurement import AssignmentMeasurement
from ordmix.models.fields.partition import (
    PartitionConstraints,
    partition_items,
    refine_partition,
)

_ITEM_MOVES = 6  # single-item moves that are tried from each optimum, the least costly first
_FIELD_MOVES = 20  # at most this many fields are dissolved and seeded again, from each optimum
_MAX_ROUNDS = 5  # of alternating moves of ranks and of fields


class FieldSearch(MultistartSearch):
    """A search whose measurement is an `AssignmentMeasurement`."""

    @property
    def measurement(self) -> AssignmentMeasurement:
        return cast(AssignmentMeasurement, self.mixture.measurement)

    def run_search(self, budget: SearchBudget) -> None:
        if self.measurement.constraints.fixed.min() >= 0:
            return super().run_search(budget)
        self.run_starts(budget)
        for run in self.best_runs[:]:
            self._run_reassignments(run)
        for _ in range(_MAX_ROUNDS if budget.max_moves else 0):
            threshold = self.best_runs[0].objective + OBJECTIVE_TOLERANCE
            self.run_moves(budget)
            self._run_reassignments(self.best_runs[0])
            if self.best_runs[0].objective < threshold:
                break
        return None

    def create_run(self, kind: str, counts: FloatArray) -> EMRun:
        """A move of ranks keeps the best run's fields. Any other start clusters the items anew."""
        if kind == "move":
            return super().create_run(kind, counts)
        fields = partition_items(self._get_item_counts(counts), self.measurement.constraints)
        return self.create_run_with_fields(counts, fields)

    def refit_from(self, counts: FloatArray, fields: IntArray) -> IntArray:
        """Return the fields of a short search that starts from a known optimum and at random."""
        self.best_runs, self.reference = [], None
        fields = refine_partition(
            self._get_item_counts(counts), fields, *self.measurement.constraints
        )[0]
        run = self.create_run_with_fields(counts, fields)
        self.add_run("first", run.run_iterations(self.stop))
        self.run_start("reassignment", run.state.counts)
        self.run_start("random", self.initializer.initialize_randomly(self.rng))
        refitted: IntArray = self.best_runs[0].state.measurement.parameters.fields
        return refitted

    def _run_reassignments(self, run: EMRun) -> None:
        """Accept the first partition that improves `run`, until none does."""
        while True:
            counts, threshold = run.state.counts, run.objective + OBJECTIVE_TOLERANCE
            for fields in self._propose_partitions(run.state):
                trial = self.create_run_with_fields(counts, fields)
                trial.run_iterations(self.stop, run.objective, OBJECTIVE_TOLERANCE / 2)
                self.add_run("reassignment", trial)
                if trial.objective > threshold:
                    run = trial
                    break
            else:
                return

    def _propose_partitions(self, state: EMState) -> Iterator[IntArray]:
        current = state.measurement.parameters.fields
        seen = {_build_partition_key(current)}
        counts, constraints = self._get_item_counts(state.counts), self.measurement.constraints
        for fields in _iterate_neighbors(counts, current, constraints, self.rng):
            if (key := _build_partition_key(fields)) not in seen:
                seen.add(key)
                yield fields

    def create_run_with_fields(self, counts: FloatArray, fields: IntArray) -> EMRun:
        source = self.reference or self.initializer
        start = self.measurement.build_start(fields, source.measurement.parameters.by_field)
        return EMRun(self.mixture, counts, start, self.initializer.structural)

    def _get_item_counts(self, counts: FloatArray) -> FloatArray:
        return split_counts(counts, self.initializer.shape)[0]


def _iterate_neighbors(
    counts: FloatArray,
    current: IntArray,
    constraints: PartitionConstraints,
    rng: np.random.Generator,
) -> Iterator[IntArray]:
    """Yield partitions near `current`, the most promising first."""
    fields, _, changes = refine_partition(counts, current, *constraints)
    yield fields
    yield partition_items(counts, constraints)

    free_fields = np.arange(constraints.fixed.max() + 1, constraints.field_count)
    relocations = [
        refine_partition(counts, relocated, *constraints)[:2]
        for field in rng.permutation(np.repeat(free_fields, 2))[:_FIELD_MOVES]
        if (relocated := _move_field(counts, fields, field, constraints, rng)) is not None
    ]
    yield from (fields for fields, _ in sorted(relocations, key=lambda pair: -pair[1]))

    for index in np.argsort(-changes, axis=None)[:_ITEM_MOVES]:
        item, field = divmod(index, constraints.field_count)
        if np.isfinite(changes[item, field]):
            yield np.where(np.arange(len(fields)) == item, field, fields)


def _move_field(
    counts: FloatArray,
    fields: IntArray,
    field: int,
    constraints: PartitionConstraints,
    rng: np.random.Generator,
) -> IntArray | None:
    """Merge `field` into the nearest other field, and seed it with one random item."""
    scales, fixed, field_count = constraints
    is_member = fields == field
    if not (is_candidate := ~is_member & (scales == scales[is_member][0])).any():
        return None
    frequencies = np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + 1e-12))
    distances = np.square(frequencies - frequencies[is_member].mean(axis=0)).sum(axis=(1, 2))
    merged = np.where(is_member, fields[np.where(is_candidate, distances, np.inf).argmin()], fields)
    is_movable = (fixed < 0) & (np.bincount(merged, minlength=field_count)[merged] > 1)
    merged[rng.choice(np.flatnonzero(is_movable))] = field
    return merged


def _build_partition_key(fields: IntArray) -> bytes:
    """Identify a partition, whatever the numbers of its fields."""
    return np.unique(fields, return_index=True)[1][fields].tobytes()
