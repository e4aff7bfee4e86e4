"""Simulated answers, with and without the departures from Cui's model that real data have."""

import numpy as np
import pandas as pd

PAPER = {"unlabelled_weight": 1, "calibration": None}


def simulate_clusters(classes, effects, item_count=10, seed=0):
    """Cui's additive model: three categories, and `effects[class]` on every item."""
    rng = np.random.default_rng(seed)
    latent = np.take(effects, classes)[:, None] + np.linspace(-1, 1, item_count)
    codes = np.digitize(latent + rng.logistic(size=latent.shape), [-1, 1])
    return pd.DataFrame(codes).add_prefix("Q")


def simulate_nuisance(classes, seed=0):
    """A strong factor that is unrelated to the two classes, which move Q0 and Q1 apart."""
    rng = np.random.default_rng(seed)
    latent = 2 * rng.normal(size=(len(classes), 1)) + rng.logistic(size=(len(classes), 12))
    latent[:, :2] += np.outer(2 * classes - 1, [1.5, -1.5])
    return pd.DataFrame(np.digitize(latent, [-1.5, 0, 1.5])).add_prefix("Q")


def draw_classes(count, proportions, seed=0):
    return np.random.default_rng([seed, 1]).choice(len(proportions), count, p=proportions)


def label_first_rows(classes, count):
    """Labels from 1 for the first `count` rows."""
    return pd.Series(classes + 1).where(np.arange(len(classes)) < count)


def measure_fit(fit, classes, labels):
    """The log loss and the accuracy on the unlabelled rows."""
    is_unlabelled = labels.isna().to_numpy()
    membership, truth = fit.membership.to_numpy()[is_unlabelled], classes[is_unlabelled]
    log_loss = -np.log(membership[np.arange(len(truth)), truth]).mean()
    return log_loss, (membership.argmax(axis=1) == truth).mean()
