"""CPU time and peak memory of reading large, wide and over-long files. Each runs in a new process.

Usage: python benchmarks/reading.py
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

MEASUREMENT = """
import resource, sys, time
from ordmix.data import read_responses
start = time.process_time()
try:
    outcome = f"{read_responses(sys.argv[1]).n_people:,} rows"
except ValueError as error:
    outcome = str(error)[:60]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
print(f"{time.process_time() - start:6.2f} s {peak:6.0f} MB  {outcome}")
"""


def write_files(directory: Path) -> None:
    rng = np.random.default_rng(0)
    for row_count, item_count in (3_000, 30), (200_000, 30), (200, 5_000):
        frame = pd.DataFrame(rng.integers(1, 6, (row_count, item_count), np.int8)).add_prefix("Q")
        frame.rename_axis("id").to_csv(directory / f"{row_count}x{item_count}.csv")
    with (directory / "20000001-rows.csv").open("w") as file:
        file.writelines(["a,b\n", *["0,1\n1,0\n" * 100_000] * 100, "1,1\n"])
    member = gzip.compress(b"0," * 5_000_000)
    (directory / "2GB-line.csv.gz").write_bytes(member * 200)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory))
        for path in sorted(Path(directory).iterdir()):
            print(f"{path.name:20}", end=" ", flush=True)
            subprocess.run([sys.executable, "-W", "ignore", "-c", MEASUREMENT, path], check=True)


if __name__ == "__main__":
    main()
