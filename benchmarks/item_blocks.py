"""How often blocks of dependent items are found, in simulations and on real tests.

python benchmarks/item_blocks.py DATA_DIRECTORY [--replicates N]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ordmix as om

ITEM_COUNT, BLOCK_SIZE = 30, 5
#: Arguments of `simulate_test`. The first seven designs have independent items.
DESIGNS = {
    "40 people": {"row_count": 40},
    "300 people": {"row_count": 300},
    "3,000 people": {},
    "3,000, with guessing": {"guessing": 0.2},
    "3,000, skewed ability, steep items": {"is_skewed": True, "slope": 2.0},
    "3,000, 30% blanks": {"blank_rate": 0.3},
    "1,000, five categories": {"row_count": 1000, "category_count": 5},
    "300, one question, SD 2": {"row_count": 300, "block_count": 1, "block_sd": 2.0},
    "3,000, one question, SD 1": {"block_count": 1, "block_sd": 1.0},
    "3,000, one question, SD 2": {"block_count": 1, "block_sd": 2.0},
    "the same, 30% blanks": {"block_count": 1, "block_sd": 2.0, "blank_rate": 0.3},
    "3,000, six questions, SD 1": {"block_count": 6, "block_sd": 1.0},
}


def simulate_test(
    rng,
    row_count=3000,
    category_count=2,
    slope=1.0,
    guessing=0.0,
    is_skewed=False,
    blank_rate=0.0,
    block_count=0,
    block_sd=0.0,
):
    """A graded response test, whose first questions have five parts that share an ability."""
    ability = (rng.gamma(4, size=row_count) - 4) / 2 if is_skewed else rng.normal(size=row_count)
    logits = ability[:, None] * slope * rng.lognormal(0, 0.3, ITEM_COUNT)
    logits += rng.normal(size=ITEM_COUNT) + rng.logistic(size=logits.shape)
    effects = rng.normal(0, block_sd, (row_count, block_count))
    logits[:, : block_count * BLOCK_SIZE] += effects.repeat(BLOCK_SIZE, axis=1)
    codes = np.digitize(logits, np.arange(category_count - 1) - (category_count - 2) / 2)
    codes[rng.random(codes.shape) < guessing] = category_count - 1
    return pd.DataFrame(codes).mask(rng.random(codes.shape) < blank_rate)


def count_block_items(blocks, block_count):
    """Return the items joined to parts of their own question, and whether any block is false."""
    questions = [{item // BLOCK_SIZE for item in block} for block in blocks]
    is_true = [len(found) == 1 and min(found) < block_count for found in questions]
    return sum(len(b) for b, true in zip(blocks, is_true, strict=True) if true), not all(is_true)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--replicates", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore", om.OrdmixWarning)
    print("| Design | Tests with a false block | Parts found |\n|---|--:|--:|")
    for index, (name, design) in enumerate(DESIGNS.items()):
        rng, block_count = np.random.default_rng(index), design.get("block_count", 0)
        replicate_count = max(options.replicates // 4, 1) if block_count else options.replicates
        fits = (om.LatentRank().fit(simulate_test(rng, **design)) for _ in range(replicate_count))
        found, false = np.mean([count_block_items(f.item_blocks, block_count) for f in fits], 0)
        share = f"{found / block_count / BLOCK_SIZE:.0%}" if block_count else ""
        print(f"| {name} | {false * replicate_count:.0f} of {replicate_count} | {share} |")

    frame = pd.read_csv(options.data_directory / "pirls_reading.csv", index_col=0)
    answers = frame.filter(like="R31").replace(9, 0)
    fit = om.LatentRank(6).fit(answers)
    totals = answers.sum(axis=1).groupby(fit.assignments).mean()
    print(f"\npirls_reading: {fit.item_blocks}\nMean totals by rank: {totals.round(1).tolist()}")


if __name__ == "__main__":
    main()
