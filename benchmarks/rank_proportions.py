"""How often 90% posterior intervals of estimated rank proportions hold the truth.

python benchmarks/rank_proportions.py [--data-sets 50] [--smoothing W]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import special
from speed.markdown import print_table

import ordmix as om


def draw_logistic_boundaries(rng, item_count, category_count, rank_count):
    slopes = rng.uniform(0.8, 2.0, (item_count, 1, 1))
    steps = np.linspace(-1.6, 1.6, category_count + 1)[1:-1, None]
    difficulties = rng.uniform(-1.2, 1.2, slopes.shape) + steps
    return special.expit(slopes * (np.linspace(-1.5, 1.5, rank_count) - difficulties))


def draw_irregular_boundaries(rng, item_count, category_count, rank_count):
    """Sorted uniform probabilities, which follow no curve."""
    values = rng.uniform(0.03, 0.97, (item_count, category_count - 1, rank_count))
    return np.sort(np.sort(values, axis=2), axis=1)[:, ::-1]


# The profiles, the people, the items, their categories, and the numbers of ranks in turn.
DESIGNS = {
    "Logistic, binary": (draw_logistic_boundaries, 1000, 20, 2, (3, 4)),
    "Logistic, graded": (draw_logistic_boundaries, 1000, 10, 4, (3, 4)),
    "Logistic, few people": (draw_logistic_boundaries, 300, 15, 2, (2, 3)),
    "Irregular, binary": (draw_irregular_boundaries, 1000, 30, 2, (3, 4)),
    "Irregular, graded": (draw_irregular_boundaries, 1000, 15, 3, (3, 4)),
}


def measure_coverage(design, prior, data_set_count):
    draw_boundaries, person_count, item_count, category_count, rank_counts = design
    is_covered = []
    for seed in range(data_set_count):
        rng, rank_count = np.random.default_rng([2, seed]), rank_counts[seed % 2]
        boundaries = draw_boundaries(rng, item_count, category_count, rank_count)
        table = -np.diff(boundaries, axis=1, prepend=1, append=0).reshape(-1, rank_count)
        names = [f"Q{item + 1}" for item in range(item_count)]
        profiles = pd.DataFrame(table, pd.MultiIndex.from_product([names, range(category_count)]))
        truth = rng.permutation(np.arange(1.0, rank_count + 1))
        truth /= truth.sum()
        model = om.LatentRank(rank_count, proportions="estimated", prior=prior)
        answers, _ = model.simulate(
            person_count, profiles=profiles, proportions=truth, random_seed=seed
        )
        data = om.Responses(answers, categories=range(category_count))
        posterior = model.sample(data, draws=400, chains=2, tune=150, progress=False)
        draws = posterior.idata["posterior"]["proportions"]
        lower, upper = draws.quantile([0.05, 0.95], ("chain", "draw")).to_numpy()
        is_covered += ((lower <= truth) & (truth <= upper)).tolist()
    return f"{np.mean(is_covered):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=50)
    parser.add_argument("--smoothing", type=float, help="a fixed prior, for comparison")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    prior = om.RankPrior(smoothing=arguments.smoothing)
    rows = ([name, measure_coverage(DESIGNS[name], prior, arguments.data_sets)] for name in DESIGNS)
    print_table("90% intervals of the proportions", ["Profiles", "Coverage"], rows)


if __name__ == "__main__":
    main()
