"""A saved fit holds no people, opens in later releases, and is refused when damaged."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import mixture
from oracles.cases import CASES, select_first_labels, simulate_covariates, simulate_survey

import ordmix as om
from ordmix.api.estimator import get_specification

SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize(
    ("file", "name"),
    [("rank-format-1.json", "rank anchored"), ("cluster-format-1.json", "stereotype ragged")],
)
def test_format_1_still_loads(file, name):
    """Release 0.1.0 wrote these files. Never write them again: add others for a new format."""
    (model, answers, roles), fit = CASES[name], om.load(SAVED / file)
    content = json.loads((SAVED / file).read_text())
    assert (type(fit.model), len(fit.classes)) == (
        type(model),
        get_specification(model).class_count,
    )
    assert_allclose(fit.profiles, np.vstack(content["profiles"]), rtol=0)
    assert fit.score(answers, **roles).sum() == pytest.approx(content["log_likelihood"], abs=1e-8)
    assert "converged" in fit.summary()


def test_saved_fit_contains_no_row_data(tmp_path):
    sizes = []
    for n_people in 300, 6_000:
        answers, truth = simulate_survey(n_people)
        frame = answers.join(simulate_covariates(truth)).assign(
            known=select_first_labels(truth), note="remark"
        )
        frame["who"] = [f"private{i}" for i in range(n_people)]
        data = om.Responses(
            frame, id_column="who", items=list(answers), labels="known", covariates=["age", "site"]
        )
        om.LatentRank(3).fit(data).save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert "private" not in text
        assert "remark" not in text
        sizes.append(len(text))
    assert sizes[1] < 1.5 * sizes[0]
    with pytest.raises(ValueError, match="`predict`"):
        _ = om.load(tmp_path / "model.json").membership


@pytest.mark.filterwarnings("ignore::ordmix.OrdmixWarning")
@pytest.mark.parametrize(
    ("items", "names"),
    [
        (["問1", 'a "b"', "=1+1", "1", 1], {1: "病気", 2: "007"}),
        (range(5), {1: False, 2: True}),
        (["0.5", "01", "True", "nan", "a:b"], {1: 0.5, 2: "other"}),
        (list("abcde"), {2: True}),
    ],
)
def test_names_round_trip(items, names, tmp_path):
    answers, truth = simulate_survey(n_classes=2)
    answers.columns = items
    labels = select_first_labels(truth).map(names)
    fit = om.OrdinalMixture(2).fit(answers, labels=labels)
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert set(names.values()) <= set(loaded.classes)
    for table in "profiles", "parameters":
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(fit, table))
    _, membership = mixture.score_rows(loaded.profiles, loaded.proportions, answers, labels)
    assert_allclose(loaded.predict(answers, labels=labels), membership, atol=1e-12)


@pytest.mark.parametrize("method", ["som", "gtm"])
def test_som_and_gtm_fits_round_trip(method, tmp_path):
    answers, _ = simulate_survey(80)
    fit = om.LatentRank(3).fit(answers, method=method)
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert (loaded.method, loaded.bic) == (method, fit.bic)
    assert loaded.predict(answers).equals(fit.predict(answers))


def test_numpy_scalar_arguments_round_trip(tmp_path):
    model = om.LatentRank(np.int64(2), prior=om.RankPrior(smoothing=np.int64(2)))
    model.fit(simulate_survey()[0]).save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").model == model


def test_truncated_file_raises_value_error(tmp_path):
    original, path = (SAVED / "rank-format-1.json").read_bytes(), tmp_path / "model.json"
    for content in [original[:n] for n in range(0, len(original) - 2, 97)] + [
        b"a,b\n1,2\n",
        b"[{}]",
        b"{}",
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            om.load(path)


@pytest.mark.parametrize("file", ["rank-format-1.json", "cluster-format-1.json"])
def test_damaged_field_raises_or_changes_no_score(file, tmp_path):
    """Whatever loads must score as the whole file does, and print."""
    content, path = json.loads((SAVED / file).read_text()), tmp_path / "model.json"
    answers, roles = CASES["rank anchored" if "rank" in file else "stereotype ragged"][1:]
    covariates = roles.get("covariates")
    expected = om.load(SAVED / file).predict(answers, covariates=covariates)
    for key, value in content.items():
        shorter = value[:-1] if isinstance(value, list) else []
        for damage in None, "text", shorter:
            path.write_text(json.dumps(content | {key: damage}))
            try:
                fit = om.load(path)
            except ValueError as error:
                assert "damaged" in str(error)  # noqa: PT017
                continue
            assert np.array_equal(fit.predict(answers, covariates=covariates), expected), key
            assert "Log-likelihood" in fit.summary(), key


def test_invalid_probabilities_raise_value_error(tmp_path):
    content = json.loads((SAVED / "rank-format-1.json").read_text())
    for value in 0.999, -0.1, float("nan"):
        content["profiles"][3][0][0] = value
        (tmp_path / "model.json").write_text(json.dumps(content))
        with pytest.raises(ValueError, match="damaged"):
            om.load(tmp_path / "model.json")


def test_newer_format_raises_upgrade_error(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": "ordmix", "version": 999}))
    with pytest.raises(ValueError, match="Upgrade"):
        om.load(tmp_path / "model.json")


def test_failed_save_preserves_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(path, text, **_):
        path.write_bytes(text[:10].encode())
        raise OSError("no space left")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        om.load(SAVED / "rank-format-1.json").save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
