"""Fitting ranks by the SOM or by GTM, which maximise nothing."""

import numpy as np

from ordmix.common.validation import check_count, reject_unused_arguments
from ordmix.estimation.options import FitOptions
from ordmix.estimation.point_estimation import build_fit_state
from ordmix.estimation.state import FitState
from ordmix.inference import gtm
from ordmix.inference.mixture import Estimate
from ordmix.inference.som import SOM, fit_som
from ordmix.models.problem import Problem
from ordmix.models.rank.specification import RankSpecification


def fit_som_or_gtm(
    specification: RankSpecification, problem: Problem, options: FitOptions
) -> FitState:
    model = specification.model
    method = "gtm" if options.method == "gtm" else "som"
    reason = f"with `method={method!r}`"
    estimated = None if model.proportions == "equal" else model.proportions
    reject_unused_arguments(reason, proportions=estimated, covariates=problem.covariates)

    patterns, coding, n_ranks = problem.patterns, problem.responses.coding, len(problem.classes)
    mixture = specification.build_mixture(problem, patterns, use_prior=False)
    anchored = specification.build_anchor_table(coding)
    classes, proportions = mixture.structural.initialize_estimate(), np.full(n_ranks, 1 / n_ranks)
    n_boundaries = int((coding.n_categories - 1)[~anchored.any(axis=(1, 2))].sum())
    if method == "gtm":
        check_count("n_ranks", n_ranks, maximum=gtm.MAX_RANKS)
        table, history, converged = gtm.fit_gtm(
            patterns,
            classes.table,
            anchored,
            model.monotone,
            options.build_stopping_criteria(problem),
        )
        outcome = "converged" if converged else "iteration limit"
        parameter_count = n_boundaries * float(gtm.build_rank_filter(n_ranks).trace())
    else:
        reject_unused_arguments(
            reason,
            labels=problem.responses.labels,
            anchors=model.anchors,
            tolerance=options.tolerance,
            max_iterations=options.max_iterations,
        )
        som = options.method if isinstance(options.method, SOM) else SOM()
        rng = np.random.default_rng(options.random_seed)
        table, history = fit_som(patterns, n_ranks, model.monotone, som, rng), []
        outcome, parameter_count = "schedule complete", n_boundaries * n_ranks

    # Both methods keep neighbours alike, but nothing in them says which end is the top.
    expected = specification.compute_sort_key(coding, {}, table)
    if specification.find_exchangeable_classes(problem).all() and expected[0] > expected[-1]:
        table = table[:, :, ::-1]
    return build_fit_state(
        specification,
        problem,
        mixture.e_step(Estimate(None, np.ascontiguousarray(table), 0.0), classes),
        proportions,
        method=method,
        parameter_count=parameter_count,
        stop_reason=outcome,
        history=tuple(history),
        runs=(),
    )
