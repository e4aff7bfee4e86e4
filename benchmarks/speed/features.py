"""Every public feature of the library, with default options, on data of five shapes.

A feature's arguments name its inputs, which are made once and not timed. Each measurement is a fork
of a warm process, with a time limit and a fresh copy of its inputs, so nothing cached carries over.
"""

import inspect
import io
import os
import pickle
import traceback
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import ordmix as om
from ordmix.report.spreadsheets import write_workbook

from .datasets import read_dataset
from .runner import Measurement, set_timeout
from .worker import measure_best_time

RANKS, CLUSTERS, CLASSES = om.LatentRank(5), om.OrdinalMixture(4), om.LatentClass(4)
BICLUSTERING = om.Biclustering(n_ranks=5, n_fields=3)
SHORT_SAMPLING = {"chains": 2, "tune": 100, "draws": 100}


def _write_file(write, path):
    write(path)
    return path


INPUTS = {
    "frame": lambda path: read_dataset(path),
    "ranks": lambda frame: RANKS.fit(frame, n_starts=1),
    "clusters": lambda frame: CLUSTERS.fit(frame, n_starts=1),
    "classes": lambda frame: CLASSES.fit(frame, n_starts=1),
    "fields": lambda frame: BICLUSTERING.fit(frame, n_starts=1),
    "labelled": lambda frame, labels: CLUSTERS.fit(frame, labels=labels),
    "keyed": lambda frame: RANKS.fit(
        om.read_responses(frame, key=frame.mode().iloc[0]), n_starts=1
    ),
    "labels": lambda clusters: clusters.assignments.sample(frac=0.1, random_state=0).reindex(
        clusters.assignments.index
    ),
    "noise": lambda frame: np.random.default_rng(0).uniform(0.5, 2, (len(frame), 2)),
    "anchored": lambda frame, ranks: om.LatentRank(5, anchors=ranks).fit(frame, n_starts=1),
    "estimates": lambda frame: CLUSTERS.fit(frame.iloc[:, :5], n_starts=1).parameters.head(20),
    "posterior": lambda frame: RANKS.sample(frame, chains=2, tune=20, draws=50),
    "selection": lambda frame: om.select([om.LatentRank(2), om.LatentRank(3)], frame, n_starts=1),
    "parquet": lambda frame, path: _write_file(frame.reset_index().to_parquet, f"{path}.parquet"),
    "workbook": lambda frame, path: _write_file(
        frame.head(100_000 // frame.shape[1]).to_excel, f"{path}.xlsx"
    ),
    "long": lambda frame: (
        frame.stack().dropna().rename_axis(["id", "item"]).reset_index(name="answer")
    ),
}


def _bind_fit(model, **options):
    return lambda frame: model.fit(frame, **options)


def _render_png(figure):
    figure.savefig(io.BytesIO(), format="png")


def _bind_plot(name):
    return lambda ranks: _render_png(getattr(om.plots, name)(ranks))


def _bind_item_plot(name):
    return lambda ranks: _render_png(getattr(om.plots, name)(ranks, ranks.coding.items[:20]))


def _bind_field_plot(name):
    return lambda fields: _bind_plot(name)(fields)


_FIELD_PLOTS = ["plot_answer_array", "plot_field_profiles"]
_ITEM_PLOTS = ["item_profiles", "boundary_profiles", "category_profiles"]
_OTHER_PLOTS = [
    *["test_profile", "distribution", "membership_profiles", "distance_profiles"],
    *["distance_ranks", "score_by_class", "classification_table"],
    *["plot_can_do_chart", "plot_information"],
]

GROUPS = {
    "reading": {
        "CSV": lambda path: om.read_responses(path),
        "DataFrame": lambda frame: om.read_responses(frame),
        "Parquet": lambda parquet: om.read_responses(parquet),
        "Excel, at most 100,000 cells": lambda workbook: om.read_responses(workbook),
        "Long form": lambda long: om.read_responses(long, long=("id", "item", "answer")),
    },
    "fitting": {
        "5 ranks": _bind_fit(RANKS),
        "5 ranks, discrete": _bind_fit(replace(RANKS, ability="discrete", item_blocks=None)),
        "5 ranks, 2 covariates": lambda frame, noise: RANKS.fit(frame, covariates=noise),
        "5 ranks, anchored": lambda frame, ranks: om.LatentRank(5, anchors=ranks).fit(frame),
        "5 ranks, ML": _bind_fit(RANKS, method="ml"),
        "5 ranks, SOM": _bind_fit(RANKS, method="som"),
        "5 ranks, GTM": _bind_fit(RANKS, method="gtm"),
        "5 ranks, estimated proportions": _bind_fit(om.LatentRank(5, proportions="estimated")),
        "5 ranks, not monotone": _bind_fit(om.LatentRank(5, monotone=False)),
        "20 ranks": _bind_fit(om.LatentRank(20)),
        "4 clusters": _bind_fit(CLUSTERS),
        "4 clusters, ML": _bind_fit(CLUSTERS, method="ml"),
        "4 clusters, cluster + item": _bind_fit(replace(CLUSTERS, effects="cluster + item")),
        "4 clusters, stereotype": _bind_fit(replace(CLUSTERS, link="stereotype")),
        "4 clusters, adjacent-category": _bind_fit(replace(CLUSTERS, link="adjacent-category")),
        "4 clusters, 10% labelled": lambda frame, labels: CLUSTERS.fit(frame, labels=labels),
        "4 clusters, weights": lambda frame, noise: CLUSTERS.fit(frame, weights=noise[:, 0]),
        "4 clusters, 2 covariates": lambda frame, noise: CLUSTERS.fit(frame, covariates=noise),
        "4 latent classes": _bind_fit(CLASSES),
        "4 latent classes, 2 covariates": lambda frame, noise: CLASSES.fit(frame, covariates=noise),
        "Biclustering, 5 ranks, 3 fields": _bind_fit(BICLUSTERING),
    },
    "tables": {
        "Standard errors, ranks": lambda ranks: ranks.parameters,
        "Standard errors, clusters": lambda clusters: clusters.parameters,
        "`estimate_profiles`, classes": lambda classes: classes.estimate_profiles(),
        "`compute_goodness_of_fit`, classes": lambda classes: classes.compute_goodness_of_fit(),
        "`stability`": lambda clusters: clusters.stability,
        "`find_suspect_labels`": lambda labelled: labelled.find_suspect_labels(),
        "`suggest_rows_to_label`, 20 rows": lambda labelled: labelled.suggest_rows_to_label(20),
        "`select_items`, 5 items, with labels": lambda labelled: labelled.select_items(5),
        "`compute_reliability`": lambda ranks: ranks.compute_reliability(),
        "`build_can_do_table`": lambda ranks: ranks.build_can_do_table(),
        "`predict`": lambda ranks, frame: ranks.predict(frame),
        "`person_table`": lambda ranks: ranks.person_table(),
        "`item_table`": lambda ranks: ranks.item_table(),
        "`local_dependence`": lambda ranks: ranks.local_dependence(),
        "`distractors`": lambda keyed: keyed.distractors(),
        "`anchor_drift`": lambda anchored: anchored.anchor_drift(),
        "`compare_groups`, 2 groups": lambda ranks, noise: ranks.compare_groups(noise[:, 0] > 1),
        "`check_invariance`": lambda ranks, noise: ranks.check_invariance(noise[:, 0] > 1),
        "`regress_membership`, 2 terms": lambda ranks, noise: ranks.regress_membership(noise),
        "`estimate_outcome`": lambda ranks, noise: ranks.estimate_outcome(noise[:, 0]),
        "`estimate_transitions`": lambda ranks, frame: ranks.estimate_transitions([frame, frame]),
        "`fit_indices`": lambda ranks: ranks.fit_indices(),
        "`distances`": lambda ranks: ranks.distances(),
        "`findings`": lambda ranks: ranks.findings(),
        "`summary`": lambda ranks: str(ranks.summary()),
        "`simulate`, 10,000 people": lambda ranks: ranks.simulate(10_000),
        "`save` and `load`": lambda ranks, path: om.load(_write_file(ranks.save, f"{path}.json")),
    },
    "choosing": {
        "Ranks, with no count": _bind_fit(om.LatentRank()),
        "Clusters, with no count": _bind_fit(om.OrdinalMixture()),
        "Latent classes, with no count": _bind_fit(om.LatentClass()),
        "Biclustering, with no counts": _bind_fit(om.Biclustering()),
        "2 to 4 clusters, by BIC": lambda frame: om.select(
            map(om.OrdinalMixture, (2, 3, 4)), frame
        ),
        "2 to 4 ranks, by cross-validation": lambda frame: om.select(
            map(om.LatentRank, (2, 3, 4)), frame, criterion="cv"
        ),
        "Bootstrap, 2 against 3 clusters, 19 replicates": lambda frame: om.bootstrap_test(
            om.OrdinalMixture(2), frame, n_replicates=19
        ),
        "`label_accuracy`": lambda frame, labels: om.label_accuracy(CLUSTERS, frame, labels=labels),
        "`agreement`": lambda ranks, clusters: om.agreement(
            ranks.assignments, clusters.assignments
        ),
    },
    "sampling": {
        "5 ranks, 2 chains of 100 + 100": lambda frame: RANKS.sample(frame, **SHORT_SAMPLING),
        "4 clusters, the same": lambda frame: CLUSTERS.sample(frame, **SHORT_SAMPLING),
        "`membership_summary`, of 100 draws, as below": lambda posterior: (
            posterior.membership_summary()
        ),
        "`profile_bands`": lambda posterior: posterior.profile_bands(),
        "`loo`": lambda posterior: posterior.loo(),
        "`waic`": lambda posterior: posterior.waic(),
        "`compare`": lambda posterior: om.compare({"a": posterior, "b": posterior}, "waic"),
        "`predictive_checks`, plotted": lambda posterior: _render_png(
            om.plots.predictive_checks(posterior)
        ),
        "`report`": lambda posterior, path: posterior.report(f"{path}.html"),
        "`save` and `load`": lambda posterior, path: om.load(
            _write_file(posterior.save, f"{path}.nc")
        ),
        "`to_pymc`": lambda frame: RANKS.to_pymc(frame),
    },
    "presenting": {
        "`report`, ranks": lambda ranks, path: ranks.report(f"{path}.html"),
        "`report`, clusters": lambda clusters, path: clusters.report(f"{path}.html"),
        "`report`, classes": lambda classes, path: classes.report(f"{path}.html"),
        "`write_workbook`": lambda ranks, path: write_workbook(ranks, f"{path}.xlsx"),
        "`write_people_page`": lambda ranks, path: ranks.write_people_page(f"{path}.html"),
        "`write_person_sheets`": lambda ranks, path: ranks.write_person_sheets(f"{path}.sheets"),
        "`write_group_pages`, 15 groups": lambda ranks, noise, path: ranks.write_group_pages(
            (10 * noise[:, 0]).astype(int), f"{path}.groups"
        ),
        **{f"`plots.{name}`, 20 items": _bind_item_plot(name) for name in _ITEM_PLOTS},
        "`plots.distractors`, 20 items": lambda keyed: _bind_item_plot("distractors")(keyed),
        **{f"`plots.{name}`": _bind_plot(name) for name in _OTHER_PLOTS},
        "`plots.class_profiles`": lambda classes: _bind_plot("class_profiles")(classes),
        "`plots.plot_label_reliability`": lambda labelled: _bind_plot("plot_label_reliability")(
            labelled
        ),
        **{f"`plots.{name}`": _bind_field_plot(name) for name in _FIELD_PLOTS},
        "`plots.parameters`, 20 estimates": lambda estimates: _render_png(
            om.plots.parameters(estimates)
        ),
        "`plots.selection_curve`": lambda selection: _render_png(
            om.plots.selection_curve(selection)
        ),
        "`plots.measurements`": lambda clusters, frame: _render_png(
            om.plots.measurements(clusters, frame.iloc[:, :4])
        ),
    },
}


class InputCache:
    """One data set's inputs, pickled beside its file. An empty pickle marks a failure."""

    def __init__(self, path, timeout):
        self.path, self.timeout = path, timeout

    def create_inputs(self, function):
        """Create the arguments of `function`, and return whether that succeeded."""
        return all(
            self._create_input(name) for name in _get_input_names(function) if name != "path"
        )

    def load_inputs(self, function):
        return [
            self.path if name == "path" else pickle.loads(self._get_pickle_path(name).read_bytes())
            for name in _get_input_names(function)
        ]

    def _create_input(self, name):
        file, factory = self._get_pickle_path(name), INPUTS[name]
        if not file.exists():
            file.touch()
            if self.create_inputs(factory):
                _run_in_fork(
                    lambda: file.write_bytes(pickle.dumps(factory(*self.load_inputs(factory)))),
                    4 * self.timeout,
                )
        return file.stat().st_size > 0

    def _get_pickle_path(self, name):
        return Path(f"{self.path}.{name}.pickle")


def _get_input_names(function):
    return inspect.signature(function).parameters


def _run_in_fork(call, timeout):
    """Return the metrics of a child process that runs `call`, and its return value."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            set_timeout(timeout)
            os.write(writer, pickle.dumps(call()))
            os._exit(0)
        except BaseException:
            traceback.print_exc(limit=-3)
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        payload = pipe.read()
    process = Measurement.from_process(*os.wait4(child, 0)[1:], timeout)
    return process, None if process.error else pickle.loads(payload)


def _measure_feature(feature, inputs):
    if not inputs.create_inputs(feature):
        return Measurement(error="no input")

    def time_feature():
        times, value = measure_best_time(
            feature, lambda: inputs.load_inputs(feature), max_repeats=3, single_run_seconds=0.2
        )
        return times | {
            "log_likelihood": value.log_likelihood if isinstance(value, om.Fit) else None
        }

    process, metrics = _run_in_fork(time_feature, inputs.timeout)
    return replace(process, **metrics or {})


def measure_group(group, warm_up_path, paths, timeout):
    """For each feature of the group, its metrics on each file."""
    warm_up = InputCache(warm_up_path, 3 * timeout)  # long enough to compile
    for feature in GROUPS[group].values():
        try:
            if warm_up.create_inputs(feature):
                feature(*warm_up.load_inputs(feature))
        except Exception:
            traceback.print_exc(limit=-3)
    return {
        name: [asdict(_measure_feature(feature, InputCache(path, timeout))) for path in paths]
        for name, feature in GROUPS[group].items()
    }
