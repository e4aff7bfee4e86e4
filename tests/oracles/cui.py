"""Cui (2024), and the two other links that it names, in the terms of `fit.parameters`."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
from oracles import mixture
from scipy.linalg import null_space
from statsmodels.tools.numdiff import approx_fprime, approx_hess


def compute_theta(link, cutpoints, scores, effect):
    """One item's category probabilities in one cluster."""
    if link == "proportional-odds":  # logit P(Y <= k) = mu_k - effect
        cumulative = [0, *(1 / (1 + math.exp(effect - mu)) for mu in cutpoints), 1]
        return [high - low for low, high in pairwise(cumulative)]
    if link == "adjacent-category":  # log P(Y = k) / P(Y = k + 1) = mu_k - effect
        odds = [1.0]
        for mu in cutpoints:
            odds.append(odds[-1] * math.exp(effect - mu))
    else:  # Anderson (1984): log P(Y = k) / P(Y = 1) = mu_k + phi_k * effect
        mus = [-sum(cutpoints[:k]) for k in range(len(cutpoints) + 1)]
        odds = [math.exp(mu + phi * effect) for mu, phi in zip(mus, scores, strict=True)]
    return [value / sum(odds) for value in odds]


def build_profiles(link, values, categories, clusters):
    """The table like `fit.profiles` that `values`, by (parameter, level), give."""

    def get_scale_value(name, item, code):
        return values.get((name, f"{item}:{code}"), values.get((name, code)))

    rows = {}
    for item, codes in categories.items():
        cutpoints = [get_scale_value("cutpoint", item, code) for code in codes[:-1]]
        scores = [get_scale_value("score", item, code) for code in codes]
        effects = [
            values["cluster_effect", r]
            + values.get(("item_effect", item), 0)
            + values.get(("interaction", f"{r}:{item}"), 0)
            for r in clusters
        ]
        by_cluster = [compute_theta(link, cutpoints, scores, effect) for effect in effects]
        rows |= {(item, code): [p[k] for p in by_cluster] for k, code in enumerate(codes)}
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), tupleize_cols=False), clusters)


class Likelihood:
    """The paper's log-likelihood, as a function of the vector of reported parameters."""

    def __init__(self, fit, answers, labels=None):
        self.model, self.clusters = fit.model, fit.classes.tolist()
        self.names, self.estimate = fit.parameters.index.tolist(), fit.parameters["estimate"].values
        self.categories = {
            item: sorted(answers[item].dropna().unique().astype(int)) for item in answers
        }
        self.indicators = np.column_stack(
            [answers[item] == code for item, codes in self.categories.items() for code in codes]
        )
        self.known = mixture.compute_class_weights(np.nan, self.clusters, len(answers), labels)

    def __call__(self, vector):
        values = dict(zip(self.names, vector, strict=True))
        table = build_profiles(self.model.link, values, self.categories, self.clusters).to_numpy()
        pi = np.array([values["proportion", r] for r in self.clusters])
        labelled = self.known * (pi if self.model.random_labels else 1)
        weights = np.where(np.isnan(self.known), pi, labelled)
        return np.log((weights * np.exp(self.indicators @ np.log(table))).sum(axis=1)).sum()

    def build_constraints(self):
        """A row for each sum, or single score, that the model holds constant."""
        sums = [[(name, level) for kind, level in self.names if kind == name]
                for name in ("cluster_effect", "item_effect", "proportion")]  # fmt: skip
        items = self.categories
        sums += [[("interaction", f"{r}:{item}") for item in items] for r in self.clusters]
        sums += [[("interaction", f"{r}:{item}") for r in self.clusters] for item in items]
        for item, codes in items.items():
            sums += [[("score", end), ("score", f"{item}:{end}")] for end in (codes[0], codes[-1])]
        return np.array([[name in names for name in self.names] for names in sums], float)

    def find_free_directions(self):
        return null_space(self.build_constraints())

    def _project_to_directions(self, directions):
        return lambda step: self(self.estimate + directions @ step)

    def compute_gradient(self):
        directions = self.find_free_directions()
        zero = np.zeros(directions.shape[1])
        return approx_fprime(zero, self._project_to_directions(directions), 1e-5, centered=True)

    def compute_standard_errors(self):
        directions = self.find_free_directions()
        hessian = approx_hess(
            np.zeros(directions.shape[1]), self._project_to_directions(directions), 1e-4
        )
        return np.sqrt(np.abs(np.diag(directions @ np.linalg.inv(-hessian) @ directions.T)))
