"""The command, the report, the workbook and the plot of latent classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.cases import simulate_survey
from oracles.latent_class import simulate_nominal

import ordmix as om
from ordmix.cli import main

WORDS = dict(enumerate(["tram", "bus", "car", "walk"]))


@pytest.fixture
def survey_path(tmp_path):
    answers, _, _ = simulate_nominal(600, (3, 4, 3, 3, 4), (0.6, 0.4))
    weights = np.random.default_rng(0).lognormal(5, 0.3, 600)
    table = answers.map(WORDS.get).assign(weight=weights, school=np.arange(600) // 15)
    table.to_csv(tmp_path / "survey.csv", index=False)
    return tmp_path / "survey.csv"


def run_classes(path, *options):
    design = ["--weights", "weight", "--psu", "school"]
    return main(["classes", str(path), *design, "--out", str(path.parent / "out"), *options])


def test_command_writes_the_tables_that_python_gives(survey_path):
    options = "--classes 2 --class-names <many>,few --goodness-of-fit --covariance --xlsx"
    assert run_classes(survey_path, *options.split()) == 0
    data = om.read_responses(survey_path, nominal=True, weights="weight", psu="school")
    fit = om.LatentClass(2).fit(data).rename_classes({1: "<many>", 2: "few"})
    directory = survey_path.parent / "out"

    profiles = pd.read_csv(directory / "profiles.csv", index_col=[0, 1, 2])
    pd.testing.assert_frame_equal(profiles, fit.estimate_profiles())
    tests = pd.read_csv(directory / "goodness_of_fit.csv", index_col=0)
    assert_allclose(tests, fit.compute_goodness_of_fit())
    covariance = pd.read_csv(directory / "covariance.csv", index_col=[0, 1])
    assert_allclose(covariance, fit.compute_covariance(), atol=1e-12)
    assert om.load(directory / "model.json").predict(data).equals(fit.membership)

    sheets = pd.read_excel(directory / "tables.xlsx", None, index_col=0, engine="calamine")
    assert {"Profile errors", "Covariance", "Goodness of fit"} <= set(sheets)
    assert_allclose(sheets["Criteria"]["value"], fit.compute_information_criteria())
    page = (directory / "report.html").read_text()
    assert "40 PSUs" in page
    assert f"{tests.loc['m2', 'statistic']:,.1f}" in page
    assert "<many>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--class-names a,b", "number of classes"),
        ("--classes 2 --class-names a,a", "2 different names"),
        ("--bootstrap 9", "without --goodness-of-fit"),
        ("--classes 2 --goodness-of-fit --bootstrap 9", "--psu"),
    ],
)
def test_invalid_table_option_writes_nothing(survey_path, options, message, capsys):
    assert run_classes(survey_path, *options.split()) != 0
    assert message in capsys.readouterr().err
    assert not (survey_path.parent / "out" / "model.json").exists()


def test_profile_plot_draws_a_line_for_each_class():
    answers, _ = simulate_survey(sizes=(3, 3, 3, 2, 3))
    fit = om.OrdinalMixture(2).fit(om.Responses(answers, nominal=["Q3", "Q4"]))
    (axes,) = om.plots.class_profiles(fit, ["Q1", "Q4", "Q3"]).axes
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert labels == ["Q1", "Q4: 1", "", "Q3: 0", "Q3: 1", "Q3: 2"]
    for line, name in zip(axes.lines, fit.classes, strict=True):
        column = fit.profiles[name]
        expected = [fit.item_profiles[name]["Q1"] / 2, column["Q4", 1], np.nan, *column["Q3"]]
        assert_allclose(line.get_ydata(), expected)

    assert len(om.plots.item_profiles(fit).axes) == 3
    with pytest.raises(ValueError, match="nominal"):
        om.plots.boundary_profiles(fit, "Q3")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ordmix.ConvergenceWarning")
@pytest.mark.parametrize("nominal", [True, ["Q2", "Q4"]])
def test_posterior_of_nominal_items_can_be_checked_saved_and_reported(nominal, tmp_path):
    answers, _ = simulate_survey(sizes=(3, 4, 3, 2, 3), n_classes=2, gap=3)
    model = om.LatentClass(2) if nominal is True else om.OrdinalMixture(2)
    posterior = model.sample(om.Responses(answers, nominal=nominal), draws=300, progress=False)
    assert_allclose(posterior.profiles, posterior.fit.profiles, atol=0.03)
    checks = posterior.predictive_checks(20)
    assert not checks.pairs.index.isin(["Q2"], level=0).any()
    assert checks.scores.empty == (nominal is True)
    posterior.save(tmp_path / "posterior.nc")
    loaded = om.load(tmp_path / "posterior.nc")
    assert loaded.estimate_profiles().equals(posterior.estimate_profiles())
    page = loaded.report(tmp_path / "report.html").read_text()
    assert ("Links between pairs" in page) == (nominal is not True)
    assert om.plots.predictive_checks(loaded).axes[0].get_visible() == (nominal is not True)
    assert ("total_score" in posterior.to_arviz()["observed_data"]) == (nominal is not True)
