"""The mixture that both papers share, by its definition, from a result's public tables."""

import numpy as np
import pandas as pd


def compute_class_log_likelihoods(profiles, answers):
    """P(a person's answers | class), as logs, (person, class). A blank contributes nothing."""
    result = np.zeros((len(answers), profiles.shape[1]))
    for (item, category), probabilities in zip(profiles.index, profiles.to_numpy(), strict=True):
        is_chosen = (answers[item] == category).to_numpy()
        if is_chosen.any():
            result[is_chosen] += np.log(probabilities)
    return result


def compute_class_weights(proportions, classes, n_people, labels=None, random_labels=False):
    """Cui's: the proportions if unlabelled, else 1 in the known class and 0 elsewhere."""
    weights = np.array(np.broadcast_to(proportions, (n_people, len(classes))))
    for i, label in enumerate([] if labels is None else labels):
        if pd.notna(label):
            known = np.array([name == label for name in classes])
            weights[i] = known * (weights[i] if random_labels else 1)
    return weights


def score_rows(profiles, proportions, answers, labels=None, random_labels=False):
    """Each person's log-likelihood, and membership."""
    logs = compute_class_log_likelihoods(profiles, answers)
    maximum = logs.max(axis=1, keepdims=True)
    prior = compute_class_weights(
        proportions, profiles.columns, len(answers), labels, random_labels
    )
    joint = prior * np.exp(logs - maximum)
    return np.log(joint.sum(axis=1)) + maximum[:, 0], joint / joint.sum(axis=1, keepdims=True)


def compute_logit_proportions(effects, design, average, row_weights):
    """A multinomial logit's probabilities, with the intercepts at which they have this average."""
    odds = np.exp(design @ effects)
    for _ in range(2_000):
        proportions = odds / odds.sum(axis=1, keepdims=True)
        odds = odds * average / np.average(proportions, axis=0, weights=row_weights)
    return proportions


def compute_row_proportions(fit, labels=None, weights=None, covariates=None):
    """Each person's class probabilities before answering, from `fit.parameters`."""
    if covariates is None:
        return fit.proportions.to_numpy()
    effects = fit.parameters.loc["covariate_effect", "estimate"].to_numpy()
    design = pd.get_dummies(covariates, drop_first=True).to_numpy(float)
    row_weights = (fit.responses.n_answered > 0) * (1.0 if weights is None else weights)
    if labels is not None and not fit.model.random_labels:
        row_weights = row_weights * pd.isna(np.asarray(labels, object))
    effects = effects.reshape(design.shape[1], -1)
    return compute_logit_proportions(effects, design, fit.proportions.to_numpy(), row_weights)
