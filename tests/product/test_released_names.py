"""Every name and import path that the README and the manual of release 0.1.0 show."""

import inspect
from importlib import import_module
from operator import attrgetter

import pytest

import ordmix as om
from ordmix.cli.registry import COMMANDS

DATA = "labels weights covariates"
SEARCH = f"{DATA} method n_starts random_seed n_jobs progress"
READING = (
    "id_column items labels weights covariates categories missing reverse key skipped omitted "
    "quantiles long sheet encoding separator header_row skip_rows"
)
VERBS = {
    "fit": f"data {DATA} method n_starts random_seed tolerance max_iterations progress",
    "sample": f"data {DATA} draws chains tune target_accept random_seed progress",
    "to_pymc": f"data {DATA}",
    "simulate": "n_people proportions random_seed",
}
RESULT_METHODS = {
    "confident_assignments": "threshold",
    "predict": "data absent",
    "score": "data absent",
    "person_table": "data",
    "distances": "data",
    "distance_ranks": "data",
    "simulate": "n_people",
    "report": "path title selection",
    "save": "path",
} | dict.fromkeys(
    "item_table findings distractors local_dependence anchor_drift fit_indices overall_fit "
    "score_by_class summary".split(),
    "",
)
PLOTS = {
    "item_profiles": "result items prob",
    "boundary_profiles": "result items prob",
    "category_profiles": "result items prob",
    "test_profile": "result prob",
    "distribution": "result prob",
    "score_by_class": "result",
    "distance_ranks": "result",
    "membership_profiles": "result people prob",
    "distance_profiles": "result people",
    "parameters": "result names truth",
    "measurements": "result data",
    "distractors": "result items",
    "classification_table": "result",
    "selection_curve": "selection",
    "predictive_checks": "posterior prob",
}
#: "module:name", and the arguments that it takes.
CALLABLES = {
    "ordmix:read_responses": f"source {READING}",
    "ordmix:Responses.from_long": "frame person item answer",
    "ordmix:LatentRank": "n_ranks monotone proportions anchors prior random_labels",
    "ordmix:OrdinalMixture": "n_clusters effects link cutpoints prior random_labels",
    "ordmix:RankPrior": "smoothing proportions covariate_effect",
    "ordmix:MixturePrior": "cluster_effect item_effect interaction cutpoint log_gap score "
    "proportions covariate_effect",
    "ordmix:SOM": "epochs learning_rate first_width last_width",
    "ordmix:ResponseMixture.dist": "table proportions",
    "ordmix:load": "path",
    "ordmix:compare": "posteriors",
    "ordmix:select": f"models data criterion n_folds {SEARCH}",
    "ordmix:bootstrap_test": f"model data n_replicates {SEARCH}",
    "ordmix:label_accuracy": f"model data {SEARCH}",
    "ordmix:agreement": "a b",
    "ordmix:Posterior.membership_summary": "prob",
    "ordmix:Posterior.profile_bands": "kind",
    "ordmix:Posterior.loo": "max_patterns",
    "ordmix:Posterior.waic": "",
    "ordmix:Posterior.predictive_checks": "",
    "ordmix.data:iter_responses": "coding",
    "ordmix.parallel:run_all": "tasks n_jobs",
    "ordmix.selection:select_upwards": f"model data criterion {SEARCH}",
    "ordmix.report.spreadsheets:write_workbook": "result path selection",
    "ordmix.report.spreadsheets:write_csv": "frame file header",
    **{f"ordmix:plots.{name}": arguments for name, arguments in PLOTS.items()},
    **{f"ordmix:{m}.{n}": a for m in ("LatentRank", "OrdinalMixture") for n, a in VERBS.items()},
    **{f"ordmix:{r}.{n}": a for r in ("Fit", "Posterior") for n, a in RESULT_METHODS.items()},
}
RESULT_ATTRIBUTES = (
    "membership assignments proportions distribution profiles boundary_profiles item_profiles "
    "test_profile parameters classification_table accuracy relative_entropy alignment "
    "rank_correlation model responses warnings coding"
)
FIT_ATTRIBUTES = (
    "log_likelihood objective n_parameters n_people aic aicc bic icl converged stop_reason "
    "history starts n_reached"
)
FITTING_FLAGS = (
    f"{READING} out sample xlsx title criterion method starts seed draws target_accept "
    "max_iterations random_labels no_id_column"
)
FLAGS = {
    "demo": "out",
    "rank": f"{FITTING_FLAGS} ranks anchors proportions monotone",
    "cluster": f"{FITTING_FLAGS} clusters effects link cutpoints",
    "score": "out absent id_column missing omitted long sheet encoding separator header_row "
    "skip_rows",
}


def find_absent(owner, names):
    return [name for name in names.split() if not hasattr(owner, name)]


@pytest.mark.parametrize("path", CALLABLES)
def test_callable_keeps_its_path_and_arguments(path):
    module, name = path.split(":")
    parameters = inspect.signature(attrgetter(name)(import_module(module))).parameters
    assert set(CALLABLES[path].split()) <= set(parameters)


def test_result_types_keep_their_attributes():
    assert find_absent(om.Fit, f"{RESULT_ATTRIBUTES} {FIT_ATTRIBUTES}") == []
    assert find_absent(om.Posterior, f"{RESULT_ATTRIBUTES} idata diagnostics fit") == []
    for name in "DataWarning", "ConvergenceWarning", "IdentificationWarning":
        assert issubclass(getattr(om, name), om.OrdmixWarning)


def test_returned_objects_keep_their_attributes_and_columns():
    model = om.LatentRank(2)
    answers, truth = model.simulate(80, n_items=8)
    selection = om.select([model], answers)
    fit, labels = selection.best, truth.where(truth.index < 40)
    attributes = [
        (om.read_responses(answers), "to_frame notes n_answered n_skipped"),
        (model.simulate(5), "answers classes"),
        (selection, "table best note fits"),
        (fit.coding, "cuts"),
        (fit.alignment, "weak strong"),
        (om.agreement(fit, truth), "ari nvi nid table n_people"),
        (om.bootstrap_test(om.LatentRank(1), answers, n_replicates=1), "statistic p_value"),
        (
            om.label_accuracy(model, answers, labels=labels, n_starts=1),
            "accuracy baseline confusion recall balanced_accuracy",
        ),
        (selection.table, "relative_entropy smallest_class converged"),
        (fit.parameters, "estimate std_error lower upper"),
        (fit.distribution, "assigned expected"),
        (fit.local_dependence(), "n_answered residual_correlation z flagged"),
        (fit.anchor_drift(), "observed expected drift tilt flagged"),
        (
            fit.person_table(),
            "p_1 probability rank_up_odds rank_down_odds total_score n_answered person_fit "
            "unlikely_pattern",
        ),
        (
            fit.item_table(),
            "n_answered classical_difficulty item_rest_correlation expected_1 steepest_rank "
            "steepest_rise halfway_rank halfway_score share_falling total_fall misfit "
            "looks_reversed",
        ),
    ]
    assert [name for owner, names in attributes for name in find_absent(owner, names)] == []


@pytest.mark.parametrize("name", FLAGS)
def test_command_keeps_its_flags(name):
    [command] = [command for command in COMMANDS if command.name == name]
    flags = {option.flag for options in command.groups.values() for option in options}
    assert {"--" + flag.replace("_", "-") for flag in FLAGS[name].split()} <= flags
