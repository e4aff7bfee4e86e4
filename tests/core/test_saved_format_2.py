"""Format 2 detects any change to a saved model, and returns the user's IDs with their types."""

import datetime
import json
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordmix as om

SAVED = Path(__file__).with_name("saved")
ROW_COUNT = 60
DAYS = [datetime.date(2026, 1, 1) + datetime.timedelta(days) for days in range(ROW_COUNT)]
IDS = {
    "nullable integers": pd.Index(range(2**60, 2**60 + ROW_COUNT), "Int64", name="id"),
    "dates": pd.Index(DAYS, name="day"),
    "timestamps": pd.date_range("2026-01-01", periods=ROW_COUNT, tz="Asia/Tokyo", name="time"),
    "UUIDs": pd.Index([uuid.UUID(int=number) for number in range(ROW_COUNT)]),
    "two levels": pd.MultiIndex.from_arrays([DAYS, range(ROW_COUNT)], names=["day", "seat"]),
}
MODEL = om.OrdinalMixture(2, effects="cluster")

pytestmark = pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")


@pytest.fixture(scope="module")
def answers():
    parameters = {"cutpoints": [-1, 1], "cluster_effect": [-2, 2], "item_effect": [0] * 5}
    return MODEL.simulate(ROW_COUNT, **parameters).answers


@pytest.mark.parametrize("name", ["continuous", "calibrated", "classes", "fields"])
def test_format_2_files_predict_as_the_fits_that_wrote_them(name):
    """Release 0.2.0 wrote these files. Never write them again: add others for a new format."""
    expected = json.loads((SAVED / "format-2-predictions.json").read_text())[name]
    fit = om.load(SAVED / f"{name}-format-2.json")
    membership = fit.predict(pd.DataFrame(expected["answers"]))
    np.testing.assert_allclose(membership, expected["membership"], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", IDS)
def test_posterior_ids_round_trip(name, answers, tmp_path):
    posterior = MODEL.sample(answers.set_axis(IDS[name]), draws=50, tune=50, chains=1)
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    pd.testing.assert_index_equal(loaded.membership.index, IDS[name], check_freq=False)
    assert len(om.compare({"saved": posterior, "loaded": loaded})) == 2


def test_checksum_detects_valid_but_changed_numbers_and_ignores_layout(answers, tmp_path):
    fit, path = MODEL.fit(answers), tmp_path / "model.json"
    fit.save(path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content, indent=2, sort_keys=True))
    assert np.array_equal(om.load(path).predict(answers), fit.predict(answers))
    content["logits"][0][0] += 1
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="checksum"):
        om.load(path)


def test_unsupported_item_names_are_rejected_before_writing(answers, tmp_path):
    data = om.Responses(answers)
    coding = replace(data.coding, items=tuple(DAYS[: data.n_items]))
    fit = MODEL.fit(om.Responses.from_codes(data.codes, coding))
    with pytest.raises(ValueError, match="must be text or numbers"):
        fit.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
