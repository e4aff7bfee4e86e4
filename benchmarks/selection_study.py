"""How often `select` finds the true number of classes, and the bootstrap test's level and power.

python benchmarks/selection_study.py [--replicates 100] [--tests 400] [--method map]
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import ordmix as om
from ordmix.parallel import run_all
from ordmix.selection import select_upwards

N_BOOTSTRAP = 19  # the fewest with which a test can have a level of exactly 5%
FAMILIES = {
    "ranks": partial(om.LatentRank, ability="discrete", item_blocks=None),
    "clusters": partial(om.OrdinalMixture, calibration=None),
}


def simulate(family, n_classes, n_people, n_items, gap, rng):
    """Classes of equal size, `gap` logits apart, with a tenth of the cells missing.

    Ranks answer binary items of assorted slopes. Clusters answer four-category items, with an
    interaction. The items' difficulties cover the range of the classes.
    """
    levels = gap * (np.arange(n_classes) - (n_classes - 1) / 2)
    effects = levels[:, None] - rng.uniform(-1, 1, n_items) * max(levels[-1], 1)
    if family == "ranks":
        effects, cutpoints = effects * rng.uniform(0.8, 1.2, n_items), [0]
    else:
        effects, cutpoints = effects + rng.normal(0, 0.5, effects.shape), [-1.5, 0, 1.5]
    latent = effects[rng.integers(n_classes, size=n_people)] + rng.logistic(
        size=(n_people, n_items)
    )
    return np.where(rng.random(latent.shape) < 0.1, np.nan, np.searchsorted(cutpoints, latent))


def choose_count(family, gap, n_classes, method, seed):
    """Whether each way of choosing finds the truth, in 1,000 people's answers."""
    n_items = 30 if family == "ranks" else 10
    data = simulate(family, n_classes, 1000, n_items, gap, np.random.default_rng(seed))
    models = [FAMILIES[family](n) for n in range(1, n_classes + 3)]
    options = {"method": method, "n_jobs": 1, "progress": False}
    selection = om.select(models, data, **options)
    table = selection.table.set_index("n_classes")
    chosen = {criterion: table[criterion].idxmin() for criterion in ("bic", "icl", "aic")}
    chosen["upwards"] = select_upwards(models[0], data, **options).best.classes.size
    found = {way: count == n_classes for way, count in chosen.items()}
    return {"accuracy": selection.fits[n_classes - 1].accuracy} | found


def choose_uneven(proportions, method, seed):
    """The count that BIC chooses for two ranks that hold 80% and 20% of 1,000 people."""
    truth = FAMILIES["ranks"](2, proportions=proportions)
    first_seed = int(seed.generate_state(1)[0])
    data, _ = truth.simulate(1000, n_items=30, proportions=[0.8, 0.2], random_seed=first_seed)
    count = select_upwards(truth, data, method=method, n_jobs=1, progress=False).best.classes.size
    return {"bic": count == 2, "mean count": count}


def compute_p_value(family, n_classes, n_true, method, seed):
    """The p-value of `n_classes` against one more, in 300 people's answers."""
    rng = np.random.default_rng(seed)
    data = simulate(family, n_true, 300, 12 if family == "ranks" else 6, 2.0, rng)
    result = om.bootstrap_test(
        FAMILIES[family](n_classes),
        data,
        n_replicates=N_BOOTSTRAP,
        method=method,
        random_seed=int(rng.integers(2**32)),
        n_jobs=1,
        progress=False,
    )
    return {"rejected at 5%": result.p_value <= 0.05, "mean p": result.p_value}


def average_results(function, cases, names, n_replicates, options):
    """The mean of what `function` returns, for each case."""
    cases = [case for case in cases for _ in range(n_replicates)]
    seeds = np.random.SeedSequence(options.seed).spawn(len(cases))
    pairs = zip(cases, seeds, strict=True)
    tasks = [partial(function, *case, options.method, seed) for case, seed in pairs]
    results = pd.DataFrame(
        run_all(tasks, progress=True), pd.MultiIndex.from_tuples(cases, names=names)
    )
    return results.groupby(names, sort=False).mean().round(3).to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100, help="for each true count")
    parser.add_argument(
        "--tests", type=int, default=400, help="for each level; a quarter for power"
    )
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--method", choices=["map", "ml"], default="map")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    if options.replicates:
        cases, n = product(options.families, (2.0, 3.0), range(1, 6)), options.replicates
        print("Share of data sets in which the true count was chosen")
        print(average_results(choose_count, cases, ["family", "gap", "true"], n, options))
    if options.replicates and "ranks" in options.families:
        print("\nTwo ranks of 80% and 20%")
        print(
            average_results(
                choose_uneven, [("equal",), ("estimated",)], ["proportions"], n, options
            )
        )
    if options.tests:
        names = ["family", "tested", "true"]
        for title, extra, n in (
            ("level", 0, options.tests),
            ("power", 1, max(options.tests // 4, 1)),
        ):
            cases = [
                (family, count, count + extra)
                for family, count in product(options.families, (1, 2))
            ]
            print(f"\nThe bootstrap test's {title}")
            print(average_results(compute_p_value, cases, names, n, options), flush=True)


if __name__ == "__main__":
    main()
