"""Clusters on real labels: log loss beside logistic regression, and stated against true accuracy.

    python benchmarks/cluster_labels.py DATA_DIRECTORY [--splits 10] [--studies labels,shift,...]

Needs scikit-learn, for the comparison and for three of the data sets.
"""

import argparse
import time
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from selection_study import simulate
from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV

import ordmix as om

PAPER = {"unlabelled_weight": 1, "calibration": None}
MAIN_DATA = ("dermatology", "breast_cancer", "wine", "wdbc", "digits", "bfi", "pisa2009")
OTHER_DATA = ("iris", "election", "fims", "pirls_reading", "turkiye_evaluation")
SURVEY_FILE = "pisa2009_reading_survey.csv.gz"


@cache
def load_data(directory, name):
    """Return the answers, without empty rows or constant items, and each row's class from 0."""
    loaders = {"wine": "wine", "wdbc": "breast_cancer", "iris": "iris", "digits": "digits"}
    if name in loaders:
        values, labels = getattr(datasets, f"load_{loaders[name]}")(return_X_y=True, as_frame=True)
        if name == "digits":
            answers = values.apply(np.digitize, bins=[1, 6, 12])
        else:
            answers = values.apply(pd.qcut, q=4, labels=False, duplicates="drop")
    else:
        frame = pd.read_csv(directory / (SURVEY_FILE if name == "pisa2009" else f"{name}.csv"))
        answers, labels = select_columns(frame.drop(columns="id"), name)
    is_usable = answers.notna().any(axis=1) & labels.notna()
    answers = answers.loc[is_usable, answers.nunique() > 1].reset_index(drop=True)
    return answers, pd.factorize(labels[is_usable], sort=True)[0]


def select_columns(frame, name):
    match name:
        case "pisa2009":
            frame = frame.dropna(thresh=2).groupby("country").sample(1000, random_state=0)
            return frame.drop(columns="country"), frame["country"]
        case "bfi":
            return frame.iloc[:, :25], frame["gender"]
        case "election":
            return frame.iloc[:, :12], pd.cut(frame["PARTY"], [0, 2, 5, 7])
        case "fims":
            return frame.filter(like="M1"), frame["country"]
        case "pirls_reading":
            return frame.filter(like="R31").replace(9, 0), frame["country"]
        case "turkiye_evaluation":
            return frame.filter(regex=r"^Q\d"), frame["instructor"]
    return frame.drop(columns="label"), frame["label"]


def draw_labelled_rows(classes, counts, rng):
    """Return a mask of `counts[class]` random rows of each class."""
    is_labelled = np.zeros(len(classes), bool)
    for index, count in enumerate(counts):
        is_labelled[rng.choice(np.flatnonzero(classes == index), count, replace=False)] = True
    return is_labelled


def fit_clusters(answers, classes, is_labelled, class_count=None, **arguments):
    model = om.OrdinalMixture(int(class_count or classes.max() + 1), **arguments)
    return model.fit(answers, labels=np.where(is_labelled, classes + 1, np.nan), progress=False)


def score_probabilities(probabilities, classes):
    is_right, is_sure = probabilities.argmax(axis=1) == classes, probabilities.max(axis=1) > 0.99
    of_truth = np.maximum(probabilities[np.arange(len(classes)), classes], 1e-15)
    return {
        "log_loss": -np.log(of_truth).mean(),
        "stated": probabilities.max(axis=1).mean(),
        "true": is_right.mean(),
        "sure": is_sure.sum(),
        "sure_right": is_right[is_sure].sum(),
    }


def score_fit(fit, classes, is_scored):
    return score_probabilities(fit.membership.to_numpy()[is_scored], classes[is_scored])


def compute_logistic_loss(answers, classes, is_labelled):
    features = ((answers - answers.mean()) / answers.std()).fillna(0).to_numpy()
    model = LogisticRegressionCV(Cs=[0.01, 0.1, 1, 10], scoring="neg_log_loss", max_iter=500)
    model.fit(features[is_labelled], classes[is_labelled])
    probabilities = model.predict_proba(features[~is_labelled])
    return score_probabilities(probabilities, classes[~is_labelled])["log_loss"]


def average_rows(rows):
    table = pd.DataFrame(rows).groupby("data", sort=False).mean()
    if "sure" in table:
        table["sure_right"] /= table.pop("sure")
    return table


def measure_labels(directory, split_count, names=MAIN_DATA):
    """A tenth of each class is labelled, and the rest are scored."""
    rows = []
    for name in names:
        answers, classes = load_data(directory, name)
        for seed in range(split_count):
            counts = np.maximum(np.rint(0.1 * np.bincount(classes)), 2).astype(int)
            is_labelled = draw_labelled_rows(classes, counts, np.random.default_rng([1, seed]))
            start = time.process_time()
            fit = fit_clusters(answers, classes, is_labelled)
            row = score_fit(fit, classes, ~is_labelled) | {"seconds": time.process_time() - start}
            logistic = compute_logistic_loss(answers, classes, is_labelled)
            rows.append({"data": name, "logistic": logistic} | row)
    table = average_rows(rows)
    table.insert(2, "ratio", table["log_loss"] / table["logistic"])
    table.loc["geometric mean", "ratio"] = np.exp(np.log(table["ratio"]).mean())
    return table


def measure_other(directory, split_count):
    """The same, on further data."""
    return measure_labels(directory, split_count, OTHER_DATA)


def measure_shift(directory, split_count):
    """The two largest classes, at 80% and 20%, with equal numbers labelled: a tenth in all."""
    rows = []
    for name in MAIN_DATA:
        answers, classes = load_data(directory, name)
        larger, smaller = np.argsort(-np.bincount(classes), kind="stable")[:2]
        sizes = np.zeros(classes.max() + 1, int)
        sizes[smaller] = min((classes == larger).sum() // 4, (classes == smaller).sum())
        sizes[larger] = 4 * sizes[smaller]
        for seed in range(split_count):
            rng = np.random.default_rng([2, seed])
            is_kept = draw_labelled_rows(classes, sizes, rng)
            binary = (classes[is_kept] == smaller).astype(int)
            is_labelled = draw_labelled_rows(binary, [max(len(binary) // 20, 5)] * 2, rng)
            fit = fit_clusters(answers[is_kept].reset_index(drop=True), binary, is_labelled)
            rows.append({"data": name} | score_fit(fit, binary, ~is_labelled))
    return average_rows(rows)


def measure_few(directory, split_count):
    """15 labels at random, so that a class may have one label or none."""
    rows = []
    for name in ("dermatology", "breast_cancer", "wine", "wdbc", "bfi", "pisa2009"):
        answers, classes = load_data(directory, name)
        for seed in range(split_count):
            is_labelled = np.random.default_rng([3, seed]).permutation(len(classes)) < 15
            fit, paper = (fit_clusters(answers, classes, is_labelled, **a) for a in ({}, PAPER))
            paper_loss = score_fit(paper, classes, ~is_labelled)["log_loss"]
            rows.append({"data": name, "paper": paper_loss} | score_fit(fit, classes, ~is_labelled))
    return average_rows(rows)


def measure_suggestions(directory, split_count):
    """Three labels in each class, then as many more as make a tenth: suggested, or at random."""
    rows = []
    for name in MAIN_DATA:
        answers, classes = load_data(directory, name)
        for seed in range(split_count):
            rng = np.random.default_rng([4, seed])
            is_labelled = draw_labelled_rows(classes, [3] * (classes.max() + 1), rng)
            count = max(len(classes) // 10 - int(is_labelled.sum()), 10)
            fit = fit_clusters(answers, classes, is_labelled)
            masks = {"suggested": is_labelled.copy(), "random": is_labelled.copy()}
            masks["suggested"][fit.suggest_rows_to_label(count).index] = True
            masks["random"][rng.choice(np.flatnonzero(~is_labelled), count, replace=False)] = True
            is_scored, row = ~(masks["suggested"] | masks["random"]), {"data": name}
            for kind, mask in masks.items():
                scores = score_fit(fit_clusters(answers, classes, mask), classes, is_scored)
                row |= {f"{kind} {key}": scores[key] for key in ("true", "stated", "log_loss")}
            rows.append(row)
    return average_rows(rows)


def simulate_cui(item_count, classes, rng):
    effects = 2.0 * (classes[:, None] - 1) + np.resize([-2.0, -1.5, 0.3, 1.0, 2.2], item_count)
    return np.searchsorted([-0.693, 1.307], effects + rng.logistic(size=effects.shape))


def measure_suspects(directory, split_count):
    """Cui's design with 15 items and 1,000 people; 15% of the labels are wrong."""
    rows = []
    for label_count in 100, 300, 1000:
        for seed in range(split_count):
            rng = np.random.default_rng([5, seed])
            classes, is_labelled = rng.integers(3, size=1000), np.arange(1000) < label_count
            is_wrong = np.arange(1000) < 0.15 * label_count
            noisy = np.where(is_wrong, (classes + rng.integers(1, 3, 1000)) % 3, classes)
            fit = fit_clusters(simulate_cui(15, classes, rng), noisy, is_labelled)
            listed, ranked = fit.find_suspect_labels().index, fit.find_suspect_labels(0).index
            rows.append(
                {
                    "data": f"{label_count} labels",
                    "real among listed": is_wrong[listed].mean(),
                    "mistakes listed": is_wrong[listed].sum() / is_wrong.sum(),
                    "real among top 15%": is_wrong[ranked[: is_wrong.sum()]].mean(),
                }
            )
    return average_rows(rows)


def measure_count(directory, split_count):
    """No labels and no count. `ari` compares fits to the odd and the even rows."""
    rows = []
    for name, items in ("bfi.csv", "A1:O5"), (SURVEY_FILE, "ST*"):
        start = time.process_time()
        data = om.read_responses(directory / name, items=items)
        read = time.process_time()
        fit = om.OrdinalMixture().fit(data, progress=False)
        row = {"read seconds": read - start, "fit seconds": time.process_time() - read}
        halves = (data.take(np.arange(first, len(data), 2)) for first in (0, 1))
        ari = om.agreement(*(fit.model.fit(half).predict(data) for half in halves)).ari
        row |= {"clusters": len(fit.classes), "stability": fit.stability, "ari": ari}
        rows.append({"data": name} | row)
    return average_rows(rows)


def measure_separated(directory, split_count):
    """How often the count is right, with no labels: the clusters of `selection_study.py`."""
    rows = []
    for gap, count, seed in product((3.0, 2.0), range(1, 6), range(split_count)):
        answers = simulate("clusters", count, 1000, 10, gap, np.random.default_rng([6, seed]))
        fit = om.OrdinalMixture().fit(answers, progress=False)
        rows.append({"data": f"gap {gap:g}, {count} clusters", "right": len(fit.classes) == count})
    return average_rows(rows)


STUDIES = {
    "labels": measure_labels,
    "other": measure_other,
    "shift": measure_shift,
    "few": measure_few,
    "suggestions": measure_suggestions,
    "suspects": measure_suspects,
    "count": measure_count,
    "separated": measure_separated,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--studies", default=",".join(STUDIES), help="default: %(default)s")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    classes, rng = np.arange(99) % 3, np.random.default_rng(0)
    fit_clusters(simulate_cui(5, classes, rng), classes, classes < 2)  # loads the compiled code
    for name in options.studies.split(","):
        table = STUDIES[name](options.directory, options.splits)
        print(f"\n{STUDIES[name].__doc__}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
