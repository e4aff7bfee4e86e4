"""`ordmix demo`."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from ordmix.cli.declarations import Command, Option


def run_demo(options: Namespace) -> None:
    from ordmix.api.ordinal_mixture import OrdinalMixture
    from ordmix.cli.demo_exam import simulate_exam

    directory = options.out
    exam, items = simulate_exam()
    survey, truth = OrdinalMixture(3).simulate(
        1000,
        cutpoints=[-0.693, 1.307],
        cluster_effect=[-2, 0, 2],
        item_effect=[-2, -1.5, 0.3, 1.0, 2.2],
    )
    survey["health"] = truth.map({1: "poor", 2: "fair", 3: "good"})[:100]
    tables = {
        "exam.csv": _add_ids(exam.drop(columns="class")),
        "exam-with-classes.csv": _add_ids(exam),
        "exam-items.csv": items,
        "survey.csv": _add_ids(survey),
    }
    _write_demo_files(tables, directory)
    commands = {
        "exam": [
            *("rank", directory / "exam-with-classes.csv", "--title", "Year 9 mathematics"),
            *("--item-info", directory / "exam-items.csv", "--by", "class", "--person-sheets"),
        ],
        "survey": ["cluster", directory / "survey.csv", "--labels", "health"],
    }
    for name, command in commands.items():
        arguments = list(map(str, [*command, "--out", directory / name]))
        print("$ ordmix", shlex.join(arguments), end="\n\n")
        command_options = options.parser.parse_args(arguments)
        command_options.run(command_options)
        print()
    print("The answers were simulated. A class's page and a pupil's sheet:")
    print(
        *(f"  {directory / 'exam' / name}" for name in ("groups/9A.html", "sheets/p0001.html")),
        sep="\n",
    )
    print("Open the reports:")
    print(*(f"  {directory / name / 'report.html'}" for name in commands), sep="\n")


def _add_ids(answers: Any) -> Any:
    return answers.set_axis([f"p{index + 1:04}" for index in range(len(answers))]).rename_axis("id")


def _write_demo_files(tables: dict[str, Any], directory: Path) -> None:
    """Write each table as CSV, unless a file of its name has other content."""
    from ordmix.cli.output import stage_output

    contents = {name: table.to_csv(lineterminator="\n").encode() for name, table in tables.items()}
    for name, content in contents.items():
        if (path := directory / name).exists() and path.read_bytes() != content:
            raise ValueError(f"{path} exists and is not this demo's. Remove it, or change --out.")
    with stage_output(directory) as temporary_directory:
        for name, content in contents.items():
            (temporary_directory / name).write_bytes(content)


COMMAND = Command(
    "demo",
    "run both models on simulated data",
    "--out ordmix-demo",
    {None: [Option("out", "the directory", type=Path, default="ordmix-demo", metavar="DIR")]},
    run_demo,
)
