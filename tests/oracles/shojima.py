"""Shojima (2007), line by line, and the GTM method of Shojima (2022).

An answer is a category number from 0, or -1 for a blank. `V[j]` is item j's (boundary, rank) part
of the reference matrix.
"""

import math

import numpy as np


def initialize_boundaries(sizes, Q):
    """q / (Q + 1), spread evenly over a graded item's boundaries."""
    q = np.arange(1, Q + 1)
    return [np.array([(q / (Q + 1) + C - 1 - k) / (C - 1) for k in range(1, C)]) for C in sizes]


def compute_pi(v):
    """Eq. 8-10: (category, rank) probabilities."""
    rho = np.vstack([np.ones(v.shape[1]), v, np.zeros(v.shape[1])])
    return rho[:-1] - rho[1:]


def encode_answer(x, v):
    """Eq. 15, as a column."""
    return np.array([[float(x >= k)] for k in range(1, len(v) + 1)])


def compute_log_likelihoods(V, x):
    """Eq. 6 and 21, for each rank."""
    return sum(np.log(compute_pi(v)[x_j]) for v, x_j in zip(V, x, strict=True) if x_j >= 0)


def compute_distances(V, x):
    """Eq. 2 and 4, for each rank."""
    answered = [(v, x_j) for v, x_j in zip(V, x, strict=True) if x_j >= 0]
    return sum(((v - encode_answer(x_j, v)) ** 2).sum(axis=0) / len(v) for v, x_j in answered)


def run_som(epochs, sizes, Q, winner, monotone, alpha_1=0.1, sigma_1=10.0, sigma_0=1.0):
    """L1-L8. `epochs` holds each period's rows, in the order in which they are presented."""
    V, T = initialize_boundaries(sizes, Q), len(epochs)
    for t, X in enumerate(epochs, start=1):  # L1, L2
        alpha = (T - t + 1) / T * alpha_1  # eq. 23
        sigma = ((T - t) * sigma_1 + (t - 1) * sigma_0) / (T - 1)  # eq. 24
        for x in X:  # L3
            objective = (
                compute_log_likelihoods(V, x)
                if winner == "likelihood"
                else -compute_distances(V, x)
            )
            w = int(np.argmax(objective))  # L6: the lowest on a tie
            h = np.array([alpha * math.exp(-((q - w) ** 2) / (2 * sigma**2)) for q in range(Q)])
            V = [
                v + h * (encode_answer(x_j, v) - v) if x_j >= 0 else v
                for v, x_j in zip(V, x, strict=True)
            ]
        if monotone:
            V = [np.sort(v, axis=1) for v in V]
    return V


def build_rank_filter(Q):
    f = 1.05 - 0.05 * Q if Q <= 4 else 1.00 - 0.04 * Q if Q <= 9 else 0.80 - 0.02 * Q
    F = np.array([[{0: f, 1: (1 - f) / 2}.get(abs(a - b), 0) for b in range(Q)] for a in range(Q)])
    return F / F.sum(axis=0)


def run_gtm(X, sizes, Q, monotone, n_cycles):
    V = initialize_boundaries(sizes, Q)
    for _ in range(n_cycles):
        m = np.ones((len(X), Q))
        for v, x in zip(V, X.T, strict=True):
            m[x >= 0] *= compute_pi(v)[x[x >= 0]]
        s = m / m.sum(axis=1, keepdims=True) @ build_rank_filter(Q)
        V = [
            np.array([s[x >= k].sum(axis=0) / s[x >= 0].sum(axis=0) for k in range(1, C)])
            for C, x in zip(sizes, X.T, strict=True)
        ]
        if monotone:
            V = [np.sort(v, axis=1) for v in V]
    return V
