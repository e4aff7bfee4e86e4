"""The analyst's tables against reference outputs, real tests and simulations, and their speed.

python benchmarks/item_analysis.py DATA_DIRECTORY [--only reference,flags,...]
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ordmix as om
from ordmix.estimation.state import get_state

PROFILE_INDICES = {
    "Alpha": "steepest_rank",
    "A": "steepest_rise",
    "Beta": "halfway_rank",
    "B": "halfway_score",
    "Gamma": "share_falling",
    "C": "total_fall",
}
FIT_INDICES = ["NFI", "RFI", "IFI", "TLI", "CFI", "RMSEA"]


def read_data(data_directory, name):
    return pd.read_csv(data_directory / f"{name}.csv", index_col=0)


def simulate_answers(n_people, n_items, n_categories=2, n_ranks=5, blank=0.0, seed=0):
    model = om.LatentRank(n_ranks)
    answers, _ = model.simulate(
        n_people, n_items=n_items, n_categories=n_categories, random_seed=seed
    )
    return mask_answers(answers, blank, np.random.default_rng([seed, 1])) if blank else answers


def mask_answers(frame, share, rng):
    return frame.mask(rng.random(frame.shape, dtype=np.float32) < share)


def compare_reference(data_directory):
    """The largest differences from the reference GTM outputs, which stopped at cycle 69."""
    items, people = (
        read_data(data_directory, f"reference/J15S500_gtm6_{name}") for name in ("item", "student")
    )
    test = read_data(data_directory, "reference/J15S500_gtm6_test").iloc[:, 0]
    odds, columns = people[["Rank-Up Odds", "Rank-Down Odds"]].to_numpy(), {}
    for name, cycles in {"fixed point": None, "69 cycles": 69}.items():
        model = om.LatentRank(6, monotone=False)
        fit = model.fit(read_data(data_directory, "J15S500"), method="gtm", max_iterations=cycles)
        ours, indices = fit.person_table(), fit.fit_indices()
        pairs = {
            "profiles": (fit.item_profiles, items.filter(like="IRP")),
            "memberships": (fit.membership, people.filter(like="Membership")),
            "ranks": (ours["rank"], people["Latent Rank Estimate"]),
            "odds, relative": (ours[["rank_up_odds", "rank_down_odds"]] / odds, odds / odds),
            "profile indices": (
                fit.item_table()[[*PROFILE_INDICES.values()]],
                items[[*PROFILE_INDICES]],
            ),
            "item fit indices": (indices[FIT_INDICES], items[FIT_INDICES]),
            "item chi-squares": (indices["chi_square"], items["Chi-square(Analysis Model)"]),
            "overall fit indices": (fit.overall_fit()[FIT_INDICES], test[FIT_INDICES]),
        }
        columns[name] = {
            what: np.nanmax(np.abs(np.asarray(a, float) - np.asarray(b, float)))
            for what, (a, b) in pairs.items()
        } | {"cycles": len(fit.history)}
    return pd.DataFrame(columns).map("{:.2g}".format)


def measure_reversal(data_directory):
    """The items flagged as reversed or mis-keyed."""
    scale = read_data(data_directory, "bfi")[["A1", "A2", "A3", "A4", "A5"]]
    sets = {
        "sat12": om.read_responses(
            data_directory / "sat12.csv", id_column="id", key=data_directory / "sat12_key.csv"
        ),
        "Agreeableness": scale,
        "Agreeableness, A1 reversed": om.Responses(scale, reverse=["A1"]),
    }
    rows = {}
    for name, data in sets.items():
        flagged = om.LatentRank(5).fit(data).item_table().query("looks_reversed")
        rows[name] = flagged.index.tolist(), list(flagged.get("suggested_key", []))
    return pd.DataFrame(rows, ["flagged", "suggested key"]).T


def measure_flags(_, n_tests=100):
    """How often each flag is raised, on clean data and on data with a planted fault."""
    rows = {}
    for design in [
        (1000, 20, 2, 5, 0.0),
        (1000, 40, 2, 5, 0.0),
        (1000, 40, 2, 5, 0.3),
        (150, 30, 2, 4, 0.0),
        (1000, 20, 5, 5, 0.3),
        (1000, 5, 5, 4, 0.0),
    ]:
        trials = [_run_flag_trial(*design, seed) for seed in range(n_tests)]
        rows[design] = pd.DataFrame(trials).mean()
    names = ["people", "items", "categories", "ranks", "blank"]
    return pd.DataFrame(rows).T.rename_axis(names).round(3)


def _run_flag_trial(n_people, n_items, n_categories, n_ranks, blank, seed):
    rng, model = np.random.default_rng([seed, 2]), om.LatentRank(n_ranks, item_blocks=None)
    both = simulate_answers(2 * n_people, n_items, n_categories, n_ranks, blank, seed)
    clean, new = both.iloc[:n_people], both.iloc[n_people:]
    random = mask_answers(
        clean.notna() * 0 + rng.integers(n_categories, size=clean.shape), blank, rng
    )
    guessing = np.arange(n_people) < n_people // 20
    copy = clean.iloc[:, 2].where(rng.random(n_people) < 0.9, random.iloc[:, 0])
    fit, with_guessers, with_faults = (
        model.fit(data, n_starts=1)
        for data in (
            clean,
            pd.concat([random[guessing], clean[~guessing]]),
            clean.assign(copy=copy, noise=random.iloc[:, 1]),
        )
    )
    pairs, worst = fit.local_dependence(), with_faults.local_dependence().iloc[0]
    return {
        "people": fit.person_table()["unlikely_pattern"].mean(),
        "new people": fit.person_table(new)["unlikely_pattern"].mean(),
        "new random people": fit.person_table(random)["unlikely_pattern"].mean(),
        "random people": with_guessers.person_table()["unlikely_pattern"][guessing].mean(),
        "pairs p<.05": (pairs["p_value"] < 0.05).mean(),
        "any pair": pairs["flagged"].any(),
        "copy on top": worst["flagged"] and worst.name == (clean.columns[2], "copy"),
        "sound items": fit.item_table()["looks_reversed"].mean(),
        "noise item": with_faults.item_table()["looks_reversed"]["noise"],
    }


def measure_equating(_, n_trials=30):
    """Two forms of 30 items with 10 in common; the second group is one rank stronger."""
    rows = {
        (n_first, n_second, proportions): pd.DataFrame(
            _run_equating_trial(n_first, n_second, proportions, seed) for seed in range(n_trials)
        ).mean()
        for n_first, n_second in [(2000, 2000), (500, 500), (500, 3000)]
        for proportions in ("equal", "estimated")
    }
    return pd.DataFrame(rows).T.rename_axis(["first", "second", "proportions"]).round(3)


def _run_equating_trial(n_first, n_second, proportions, seed):
    rng, ranks = np.random.default_rng(seed), om.LatentRank(5, ability="discrete")
    logits = rng.uniform(0.9, 1.9, (50, 1)) * (
        np.linspace(-1.6, 1.6, 5) - rng.uniform(-1.5, 1.5, (50, 1))
    )

    def simulate_form(n_people, items, shares, seed, easier=0.0):
        profiles = pd.DataFrame(1 / (1 + np.exp(-logits - easier))).rename("q{}".format)
        return ranks.simulate(
            n_people, profiles=profiles.iloc[items], proportions=shares, random_seed=seed
        )

    stronger = [0.04, 0.08, 0.16, 0.28, 0.44]
    first, _ = simulate_form(n_first, slice(30), None, 1000 + seed)
    second, truth = simulate_form(n_second, slice(20, 50), stronger, 2000 + seed)
    leak = 0.8 * (np.arange(50) == 20)[:, None]
    drifted, _ = simulate_form(n_second, slice(20, 50), stronger, 3000 + seed, leak)

    model = om.LatentRank(5, ability="discrete", proportions=proportions)
    anchored = replace(model, anchors=ranks.fit(first, n_starts=1))
    equated = anchored.fit(second, n_starts=1)
    together = model.fit(pd.concat([first, second], ignore_index=True), n_starts=1).assignments[
        n_first:
    ]
    errors = [
        found.to_numpy(int) - truth.to_numpy(int) for found in (equated.assignments, together)
    ]
    return {
        "right, equated": (errors[0] == 0).mean(),
        "right, together": (errors[1] == 0).mean(),
        "bias, equated": errors[0].mean(),
        "bias, together": errors[1].mean(),
        "any false drift": equated.anchor_drift()["flagged"].any(),
        "drift found": anchored.fit(drifted, n_starts=1).anchor_drift()["flagged"]["q20"],
    }


def measure_blanks(data_directory, n_trials=50):
    """The largest move of a rank's expected score when 30% of J15S500 is blanked."""
    frame, rows = read_data(data_directory, "J15S500"), {}
    for method, n_ranks in ("map", 6), ("ml", 6), ("gtm", 6), ("map", 4):
        model = om.LatentRank(n_ranks)
        whole = model.fit(frame, method=method).test_profile
        thinned = (
            mask_answers(frame, 0.3, np.random.default_rng(seed)) for seed in range(n_trials)
        )
        moves = pd.DataFrame(
            model.fit(data, method=method).test_profile - whole for data in thinned
        )
        largest = moves.abs().max(axis=1)
        rows[method, n_ranks] = {
            "median": largest.median(),
            "worst": largest.max(),
            "share within 0.5": (largest <= 0.5).mean(),
            "largest mean move": moves.mean().abs().max(),
        }
    return pd.DataFrame(rows).T.round(2)


def measure_speed(_):
    """Milliseconds for each table in turn, on a fit that has made none yet."""
    tables = "person_table item_table local_dependence fit_indices overall_fit score_by_class"
    columns = {}
    for n_people, n_items, blank in (2000, 40, 0), (5000, 2000, 0.95), (1_000_000, 100, 0):
        fit = om.LatentRank(6).fit(simulate_answers(n_people, n_items, blank=blank), n_starts=1)
        runs = []
        for _ in range(9 if n_people < 5000 else 1):
            fresh, times = type(fit)(replace(get_state(fit))), {}  # without cached tables
            for name in [*tables.split(), "distances", "findings"]:
                start = time.process_time()
                getattr(fresh, name)()
                times[name] = 1000 * (time.process_time() - start)
            runs.append(times | {"all": sum(times.values())})
        columns[f"{n_people} x {n_items}, {blank:.0%} blank"] = pd.DataFrame(runs).median()
    return pd.DataFrame(columns).round(1)


def main():
    parts = {
        f.__name__.partition("_")[2]: f
        for f in (
            compare_reference,
            measure_reversal,
            measure_flags,
            measure_equating,
            measure_blanks,
            measure_speed,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--only", default=",".join(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    for name in arguments.only.split(","):
        print(
            f"\n{parts[name].__doc__}\n{parts[name](arguments.data_directory).to_string()}",
            flush=True,
        )


if __name__ == "__main__":
    main()
