import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import ordmix as om

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_wheel_contains_every_file_and_runs_standalone(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "notebooks")
    shutil.copytree(ROOT, source, symlinks=True, ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)

    def list_files(package):
        walk = os.walk(package, followlinks=True)
        return {
            Path(directory, name).relative_to(package)
            for directory, _, names in walk
            for name in names
        }

    assert list_files(site / "ordmix") == list_files(source / "src/ordmix")
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"ordmix"}

    om.LatentRank(2).simulate(100).answers.to_csv(tmp_path / "exam.csv", index=False)
    script = (
        "import ordmix.cli, ordmix.inference.em as em; print(em.__file__);"
        "raise SystemExit(ordmix.cli.main('rank exam.csv --ranks 2 --out out'.split()))"
    )
    process = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stdout.startswith(str(site))
    assert "compiling" in process.stderr
    assert (tmp_path / "out/report.html").exists()
