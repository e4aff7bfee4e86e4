"""Unrestricted latent classes, by their definitions. Nothing here uses ordmix."""

from itertools import combinations, product

import numpy as np
import pandas as pd
from statsmodels.tools.numdiff import approx_fprime, approx_hess

#: Stouffer and Toby (1951): 216 people's answers to four role conflicts, from 1111 to 2222.
VALUES_COUNTS = [20, 2, 9, 2, 6, 1, 4, 1, 38, 7, 24, 6, 25, 6, 23, 42]


def build_values_data():
    patterns = pd.DataFrame(product([1, 2], repeat=4), columns=list("ABCD"))
    return patterns.loc[patterns.index.repeat(VALUES_COUNTS)].reset_index(drop=True)


def simulate_nominal(row_count, sizes, proportions=(0.5, 0.3, 0.2), blank=0.0, seed=0):
    """Return answers 0, 1, ... with no order, the true classes 1, 2, ..., and the true tables."""
    table_rng, rng = np.random.default_rng(len(sizes)), np.random.default_rng(seed)
    tables = [
        0.8 * table_rng.dirichlet(np.full(size, 0.5), len(proportions)) + 0.2 / size
        for size in sizes
    ]
    truth = rng.choice(len(proportions), row_count, p=proportions)
    answers = pd.DataFrame(
        {
            f"Q{j + 1}": (rng.random((row_count, 1)) > table.cumsum(axis=1)[truth, :-1]).sum(axis=1)
            for j, table in enumerate(tables)
        }
    )
    if blank:
        answers = answers.mask(rng.random(answers.shape) < blank)
    return answers, pd.Series(truth + 1), tables


class Likelihood:
    """A fit's model, in its probabilities and proportions without the last of each set."""

    def __init__(self, fit):
        self.class_count = len(fit.classes)
        self.categories = dict(zip(fit.coding.items, fit.coding.categories, strict=True))
        parts = [fit.profiles.loc[item].to_numpy()[:-1].ravel() for item in self.categories]
        self.estimate = np.concatenate([*parts, fit.proportions.to_numpy()[:-1]])

    def compute_probabilities(self, vector, answers):
        """The probability of each row's answers; a blank is summed out."""
        joint, offset = np.ones((len(answers), self.class_count)), 0
        for item, codes in self.categories.items():
            size = (len(codes) - 1) * self.class_count
            free = vector[offset : offset + size].reshape(-1, self.class_count)
            for code, row in zip(codes, [*free, 1 - free.sum(axis=0)], strict=True):
                joint[np.asarray(answers[item]) == code] *= row
            offset += size
        return joint @ np.append(vector[offset:], 1 - vector[offset:].sum())

    def compute_information(self, answers, weights):
        totals = pd.Series(weights).groupby([answers[item].fillna(-1) for item in answers]).sum()
        patterns, weights = totals.index.to_frame().to_records(index=False), totals.to_numpy()

        def compute_log_likelihood(vector):
            return weights @ np.log(self.compute_probabilities(vector, patterns))

        return -approx_hess(self.estimate, compute_log_likelihood, 1e-5)

    def compute_jacobian(self, answers):
        return approx_fprime(self.estimate, self.compute_probabilities, 1e-6, (answers,), {}, True)

    def compute_scores(self, answers):
        probabilities = self.compute_probabilities(self.estimate, answers)
        return self.compute_jacobian(answers) / probabilities[:, None]

    def list_patterns(self):
        return pd.DataFrame(product(*self.categories.values()), columns=list(self.categories))

    def compute_m2(self, answers):
        """Maydeu-Olivares and Joe's statistic and df, summed over the patterns of blanks."""
        events = [
            dict(zip(items, codes, strict=True))
            for order in (1, 2)
            for items in combinations(self.categories, order)
            for codes in product(*(self.categories[item][:-1] for item in items))
        ]

        def compute_event_terms(rows):
            """Products of indicators less the observed proportions; 0 if an item is blank."""
            columns = np.ones((len(events), len(rows)))
            for column, event in zip(columns, events, strict=True):
                for item, code in event.items():
                    center = (answers[item].dropna() == code).mean()
                    column *= (((rows[item] == code) - center) * rows[item].notna()).to_numpy()
            return columns

        patterns = self.list_patterns()
        pi, jacobian = (
            self.compute_probabilities(self.estimate, patterns),
            self.compute_jacobian(patterns),
        )
        complete, residuals, xi, delta = compute_event_terms(patterns), 0, 0, 0
        for mask, count in answers.notna().value_counts().items():
            answered = set(answers.columns[list(mask)])
            operator = complete * np.array([set(event) <= answered for event in events])[:, None]
            residuals -= count * operator @ pi
            xi += count * operator @ (np.diag(pi) - np.outer(pi, pi)) @ operator.T
            delta += count * operator @ jacobian
        residuals += compute_event_terms(answers).sum(axis=1)
        vectors, values, _ = np.linalg.svd(delta)
        complement = vectors[:, np.count_nonzero(values > 1e-7 * values[0]) :]
        projected = residuals @ complement
        statistic = projected @ np.linalg.solve(complement.T @ xi @ complement, projected)
        return statistic, complement.shape[1]


def compute_design_covariance(totals, strata, psu):
    """The covariance of the sum of the rows of `totals`, with PSUs drawn with replacement."""
    by_psu, covariance = pd.DataFrame(totals).groupby([strata, psu]).sum(), 0
    for _, stratum in by_psu.groupby(level=0):
        centred = (stratum - stratum.mean()).to_numpy()
        covariance += len(stratum) / (len(stratum) - 1) * centred.T @ centred
    return covariance
