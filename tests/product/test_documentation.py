"""The examples in the README and the manual run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from ordmix.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def format_page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo") / "ordmix-demo"
    assert main(["demo", "--out", str(directory)]) == 0
    return directory


@pytest.fixture
def after_demo(demo_directory, tmp_path, monkeypatch):
    shutil.copytree(demo_directory, tmp_path / demo_directory.name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python")], ids=format_page_name
)
def test_python_examples_run(page, after_demo):
    names = {}
    for block in find_code_blocks(page, "python"):
        exec(block, names)
    assert "om" in names


def test_readme_commands_run(after_demo):
    lines = "".join(find_code_blocks(ROOT / "README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("ordmix ")]
    assert len(commands) >= 3
    assert [main(command[1:]) for command in commands] == [0] * len(commands)


@pytest.mark.parametrize("page", PAGES, ids=format_page_name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
