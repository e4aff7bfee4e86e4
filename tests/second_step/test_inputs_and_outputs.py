"""Missing and invalid arguments, and the second steps on the command line and in the report."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordmix as om
from ordmix.cli import main


def test_missing_values_leave_rows_out_of_that_analysis_alone(fit, study):
    # Missingness depends on the class, so the remaining rows have other class shares.
    is_missing = (study.classes == 0) & (np.arange(1_500) % 4 > 0)
    columns, message = study.columns.mask(pd.Series(is_missing, study.columns.index), axis=0), "out"
    with pytest.warns(om.DataWarning, match=f"{message} {is_missing.sum()} rows with a missing"):
        tables = [
            fit.estimate_outcome(columns["outcome"]),
            fit.compare_groups(columns["group"]),
            fit.regress_membership(columns[["x"]]),
            fit.check_invariance(columns["group"].dropna()),
        ]
    assert [table.attrs["n_excluded"] for table in tables] == [is_missing.sum()] * 4
    means = tables[0].sort_values("estimate")
    assert (abs(means["estimate"] - [0, 1, 2]) < 2.5 * means["std_error"]).all()


def test_values_are_matched_by_id(fit, study):
    shuffled = study.columns["group"].sample(frac=1, random_state=0)
    assert_allclose(fit.compare_groups(shuffled), fit.compare_groups("group"))


def test_separation_warns_and_gives_unbounded_interval(fit):
    is_extreme = fit.membership[1] > 0.9
    with pytest.warns(om.IdentificationWarning, match="not determined"):
        table = fit.regress_membership(is_extreme.to_frame("extreme").astype(int))
    assert (table.xs("extreme", level="term")["upper"] > 1).all()


def test_loaded_fit_estimates_transitions_with_known_profiles(fit, study, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded, waves = om.load(tmp_path / "model.json"), [study.answers, study.later]
    with pytest.warns(om.OrdmixWarning, match="treat the item profiles as known"):
        table = loaded.estimate_transitions(waves)
    assert_allclose(table["estimate"], fit.estimate_transitions(waves)["estimate"], atol=1e-6)
    with pytest.raises(ValueError, match="holds no people"):
        loaded.compare_groups("group")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, s: fit.compare_groups("schol"), "schol"),
        (lambda fit, s: fit.compare_groups(np.zeros(7)), "7 values for 1,500 rows"),
        (lambda fit, s: fit.compare_groups(np.full(1_500, np.nan)), "missing in every"),
        (lambda fit, s: fit.check_invariance(np.zeros(1_500)), "at least 2 values"),
        (lambda fit, s: fit.regress_membership("x", reference=9), "one of 1, 2, 3, not 9"),
        (lambda fit, s: fit.regress_membership("x", interactions=["x:y"]), "`interactions`"),
        (
            lambda fit, s: fit.regress_membership(s.columns[["x"]].assign(y=lambda f: -f.x)),
            "collin",
        ),
        (lambda fit, s: fit.estimate_outcome("x", categorical=True), "limit is 50"),
        (lambda fit, s: fit.estimate_outcome("group", categorical=False), "not a finite number"),
        (lambda fit, s: fit.estimate_transitions([s.later]), "2 to 50 data sets"),
        (lambda fit, s: fit.estimate_transitions([s.answers[:9], s.later[9:]]), "No ID has"),
        (
            lambda fit, s: fit.estimate_transitions([s.answers, s.later.reset_index(drop=True)]),
            "row numbers",
        ),
    ],
)
def test_invalid_argument_raises_value_error(fit, study, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit, study)


def test_report_hides_small_groups_and_escapes_names(fit, study, tmp_path):
    groups = study.columns["group"].replace("a", "<i>a</i>")
    groups.iloc[:2] = "tiny school"
    path = fit.report(tmp_path / "report.html", tables={"groups": fit.compare_groups(groups)})
    html = path.read_text(encoding="utf-8")
    assert "&lt;i&gt;a&lt;/i&gt;" in html
    assert "tiny school" not in html
    assert "1 group of fewer than 5 people" in html
    with pytest.raises(TypeError, match="what `compare_groups` returned"):
        fit.report(path, tables={"groups": fit.item_table()})


def test_command_writes_each_table_as_python_computes_it(study, tmp_path):
    data = study.answers.astype("Int8").join(study.columns)
    data.to_csv(first := tmp_path / "first.csv")
    study.later.astype("Int8").to_csv(second := tmp_path / "second.csv")
    options = (
        "--clusters 3 --starts 1 --xlsx --by group --invariance --regress-on x,group "
        "--interactions x:group --reference 2 --outcome outcome,school --categorical school"
    )
    arguments = [str(first), "--waves", str(second), "--out", str(tmp_path), *options.split()]
    assert main(["cluster", *arguments]) == 0

    responses = om.Responses(data, keep_columns=list(study.columns))
    fit = om.OrdinalMixture(3).fit(responses, n_starts=1)
    outcomes = [fit.estimate_outcome("outcome"), fit.estimate_outcome("school", categorical=True)]
    expected = {
        "Groups": fit.compare_groups("group"),
        "Invariance": fit.check_invariance("group"),
        "Odds ratios": fit.regress_membership(["x", "group"], 2, interactions=["x:group"]),
        "Outcomes": pd.concat(outcomes, ignore_index=True),
        "Transitions": fit.estimate_transitions([responses, study.later]),
    }
    sheets = pd.read_excel(tmp_path / "tables.xlsx", list(expected), engine="calamine")
    for name, table in expected.items():
        written = pd.read_csv(tmp_path / f"{name.lower().replace(' ', '_')}.csv")
        for frame in written, sheets[name]:
            assert_allclose(frame[table.columns[:2]], table.iloc[:, :2], rtol=1e-5, atol=1e-7)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for anchor in "groups", "invariance", "odds-ratios", "outcomes", "transitions":
        assert f'id="{anchor}"' in html


def test_model_with_split_items_scores_an_unsplit_file(study, tmp_path):
    study.answers.astype("Int8").join(study.columns["group"]).to_csv(path := tmp_path / "all.csv")
    options = f"--clusters 2 --starts 1 --by group --split-items A,B --out {tmp_path}".split()
    assert main(["cluster", str(path), *options]) == 0
    assert "A[group=b]" in pd.read_csv(tmp_path / "items.csv")["item"].tolist()
    pd.read_csv(path).query("group == 'b'").to_csv(path, index=False)
    scored = tmp_path / "scored.csv"
    assert main(["score", str(tmp_path / "model.json"), str(path), "--out", str(scored)]) == 0
    fitted = pd.read_csv(tmp_path / "people.csv").query("group == 'b'")
    assert_allclose(pd.read_csv(scored)["p_1"], fitted["p_1"], atol=1e-9)


@pytest.mark.parametrize("options", ["--invariance", "--reference 1", "--by absent_column"])
def test_command_rejects_incomplete_options_before_fitting(study, tmp_path, options, capsys):
    study.answers.to_csv(path := tmp_path / "first.csv")
    assert main(["cluster", str(path), "--out", str(tmp_path / "out"), *options.split()]) == 1
    assert options.split()[-1 if "absent" in options else 0] in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
