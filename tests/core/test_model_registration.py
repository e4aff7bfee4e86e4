"""A model defined here, and only registered, gets every table, storage, a report and a command."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordmix as om
from ordmix.api import loading
from ordmix.api.estimator import Estimator
from ordmix.cli import main, registry
from ordmix.cli.declarations import Command
from ordmix.cli.fit_options import build_option_groups
from ordmix.cli.fitting import run_fit
from ordmix.estimation.point_estimation import estimate_by_em
from ordmix.models.ordinal.links import LINKS
from ordmix.models.ordinal.measurement import OrdinalMeasurement, Structure
from ordmix.models.problem import build_numbered_classes
from ordmix.models.specification import ModelSpecification
from ordmix.models.variables import Variable
from ordmix.storage.fit_json import ModelType


class ShiftSpecification(ModelSpecification):
    """Each type shifts all the items alike."""

    kind = class_name = "type"

    def describe_model(self, coding):
        return f"Shift model with {self.class_count} types"

    def build_classes(self, responses):
        return build_numbered_classes(self.class_count, self.class_name)

    def build_measurement(self, problem, use_prior):
        sizes, link = problem.responses.coding.n_categories, LINKS["proportional-odds"]
        structure = Structure(shared_cutpoints=True, item_effect=False, interaction=False)
        return OrdinalMeasurement(
            sizes, self.class_count, link, structure, self.model.prior, use_prior
        )

    def build_pymc_table(self, measurement):
        raise NotImplementedError

    def declare_measurement_variables(self, problem):
        return [Variable("cluster_effect", (problem.classes,), "shift")]

    def find_exchangeable_classes(self, problem):
        return problem.unlabelled_classes

    def compute_sort_key(self, coding, variables, table):
        return variables["cluster_effect"]


@dataclass(frozen=True, repr=False)
class ShiftModel(Estimator):
    n_types: int
    _: KW_ONLY
    prior: om.MixturePrior = om.MixturePrior()  # noqa: RUF009 (it is frozen)
    random_labels: bool = False

    _specification_type = ShiftSpecification
    _estimate = staticmethod(estimate_by_em)


def run_shift(options):
    run_fit(options, ShiftModel(options.n_types), uses_selection=False)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(loading.MODEL_TYPES, "type", ModelType(ShiftModel, ShiftSpecification))
    groups = build_option_groups("n_types", ("map",), [])
    command = Command("shift", "fit shifts", "", groups, run_shift)
    monkeypatch.setattr(registry, "COMMANDS", [*registry.COMMANDS, command])


def test_registered_model_needs_no_other_edit(registered, tmp_path):
    equivalent = om.OrdinalMixture(2, effects="cluster")
    answers, _ = equivalent.simulate(
        300, cutpoints=[-1, 1], cluster_effect=[-1.5, 1.5], item_effect=np.zeros(6)
    )
    answers.to_csv(tmp_path / "survey.csv", index=False)
    out = tmp_path / "out"
    arguments = ["shift", str(tmp_path / "survey.csv"), "--types", "2", "--xlsx", "--out", str(out)]
    assert main(arguments) == 0

    loaded, expected = om.load(out / "model.json"), equivalent.fit(answers, method="map")
    assert loaded.model == ShiftModel(2)
    assert_allclose(loaded.profiles, expected.profiles, atol=1e-5)
    assert_allclose(
        loaded.parameters.loc["shift"], expected.parameters.loc["cluster_effect"], atol=1e-4
    )
    assert pd.read_csv(out / "people.csv").columns[1] == "type"
    assert "2 types" in (out / "report.html").read_text()
    assert "Types" in pd.read_excel(out / "tables.xlsx", sheet_name=None, engine="openpyxl")
