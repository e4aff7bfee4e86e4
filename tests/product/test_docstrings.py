import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import ordmix

MODULES = [
    module.name
    for module in pkgutil.walk_packages(ordmix.__path__, "ordmix.")
    if not module.ispkg
    and ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted > 0
    assert failed == 0


def list_public_objects():
    objects = {name: getattr(ordmix, name) for name in ordmix.__all__ if name[0] != "_"}
    objects |= {f"plots.{name}": getattr(ordmix.plots, name) for name in ordmix.plots.__all__}
    for name, value in list(objects.items()):
        if inspect.isclass(value) and name != "ResponseMixture" and not issubclass(value, Warning):
            members = inspect.getmembers(
                value, lambda m: inspect.isroutine(m) or hasattr(m, "fget")
            )
            objects |= {f"{name}.{key}": member for key, member in members if key[0] != "_"}
    return objects


def test_every_public_name_has_a_docstring():
    objects = list_public_objects()
    assert "Fit.predict" in objects
    assert [name for name, value in objects.items() if not inspect.getdoc(value)] == []


def test_the_reference_lists_every_public_name():
    reference = (Path(__file__).parents[2] / "docs" / "reference.rst").read_text()
    listed = set(re.findall(r":: ordmix\.(\w+)$", reference, re.MULTILINE))
    assert listed == set(ordmix.__all__) - {"__version__"}
