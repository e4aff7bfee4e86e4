"""How often the warning about codes out of order is right, on samples of real questionnaires.

Usage: python benchmarks/code_order.py DATA_DIRECTORY
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ordmix as om
from ordmix.data.encoding.code_order import find_misordered_codes

ITEMS_BY_FILE = {
    "bfi.csv": "A1:O5",
    "science.csv": "Comfort:Benefit",
    "turkiye_evaluation.csv": "Q1:Q28",
    "election.csv": "MORALG:INTELB",
    "J15S3810.csv": "V1:V15",
    "nhanes_diet.csv": "citrus:drinks",
    "dermatology.csv": "erythema:band_like_infiltrate",
    "breast_cancer.csv": "clump_thickness:mitoses",
    "pisa2009_reading_survey.csv.gz": "ST24Q01:ST42Q05",
}
SAMPLE_COUNT = 20
MISSING_RATE = 0.05


def has_warning(answers: np.ndarray) -> bool:
    data = om.Responses(answers, items=range(answers.shape[1]))
    return bool(find_misordered_codes(data.codes, data.coding))


def measure_rates(answers: np.ndarray, row_count: int, rng: np.random.Generator) -> pd.Series:
    """Warning rates: as published; with 5% of cells coded just below the scale; with a swap."""
    results = []
    for _ in range(SAMPLE_COUNT):
        sample = answers[rng.choice(len(answers), min(row_count, len(answers)), replace=False)]
        miscoded = np.where(rng.random(sample.shape) < MISSING_RATE, np.nanmin(sample) - 1, sample)
        low, high = np.unique(sample[np.isfinite(sample)])[[1, 2]]
        swapped = np.select([sample == low, sample == high], [high, low], sample)
        results.append([has_warning(x) for x in (sample, miscoded, swapped)])
    return pd.Series(np.mean(results, axis=0), ["as published", "missing code", "swapped codes"])


def main() -> None:
    warnings.simplefilter("ignore")
    rng, rates = np.random.default_rng(0), {}
    for name, items in ITEMS_BY_FILE.items():
        answers = (
            om.read_responses(Path(sys.argv[1]) / name, items=items).to_frame().to_numpy(float)
        )
        for row_count in 150, 1000:
            rates[name, min(row_count, len(answers))] = measure_rates(answers, row_count, rng)
    print(pd.DataFrame(rates).T.to_string())


if __name__ == "__main__":
    main()
